//! What the simulated table really holds.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use tidegate_model::Instant;
use tidegate_store::{
    Capacity, Item, Key, Store,
    memory::{MemoryStore, at_once},
};

pub(crate) struct Disk {
    /// What has been committed.
    pub truth: MemoryStore,
    /// Items whose new value readers cannot see yet: until when, and what they see instead.
    pub(crate) lagging: RefCell<BTreeMap<Key, (Instant, Option<Item>)>>,
    /// The table of lease extensions.
    extensions: RefCell<BTreeMap<Key, Item>>,
    /// The scheduler's state changed in this step.
    pub committed: Cell<bool>,
}

impl Disk {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self {
            truth: MemoryStore::new(capacity),
            lagging: RefCell::default(),
            extensions: RefCell::default(),
            committed: Cell::new(false),
        }
    }

    pub(crate) fn stored(&self, key: &Key) -> Option<Item> {
        let extension = || self.extensions.borrow().get(key).cloned();
        at_once(self.truth.get(std::slice::from_ref(key))).ok()?.pop()?.or_else(extension)
    }

    pub(crate) fn extend(&self, item: Item) {
        if self.stored(&item.key).is_none_or(|stored| stored.version <= item.version) {
            self.extensions.borrow_mut().insert(item.key.clone(), item);
        }
    }

    pub(crate) fn is_lagging(&self, key: &Key, now: Instant) -> bool {
        self.lagging.borrow().get(key).is_some_and(|(until, _)| *until > now)
    }

    pub(crate) fn visible(&self, key: &Key, now: Instant) -> Option<Item> {
        self.lagging.borrow_mut().retain(|_, (until, _)| *until > now);
        let old = self.lagging.borrow().get(key).map(|(_, old)| old.clone());
        old.unwrap_or_else(|| self.stored(key))
    }
}
