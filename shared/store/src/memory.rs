//! A store and an outbox in memory, whose futures are always ready.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    pin::pin,
    task::{Context, Poll, Waker},
};

use crate::{
    Capacity, Commit, Item, Key, Outbox, Outgoing, Scan, SendError, Store, StoreError, Transaction,
    Write,
};

#[derive(Clone, Debug)]
pub struct MemoryStore {
    items: RefCell<BTreeMap<Key, Item>>,
    capacity: Capacity,
}

impl MemoryStore {
    pub fn new(capacity: Capacity) -> Self {
        Self { items: RefCell::default(), capacity }
    }

    fn apply(&self, write: &Write) {
        match write {
            Write::Put(item) => self.items.borrow_mut().insert(item.key.clone(), item.clone()),
            Write::Delete(key) => self.items.borrow_mut().remove(key),
        };
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Capacity::UNLIMITED)
    }
}

impl Store for MemoryStore {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        Ok(keys.iter().map(|key| self.items.borrow().get(key).cloned()).collect())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        let first = Key::new(&scan.partition, scan.from.clone().unwrap_or_default());
        let items = self.items.borrow();
        let mut found: Vec<_> =
            items.range(first..).take_while(|(key, _)| scan.contains(key)).collect();
        if scan.descending {
            found.reverse();
        }
        found.truncate(scan.limit.unwrap_or(usize::MAX));
        Ok(found.into_iter().map(|(_, item)| item.clone()).collect())
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        Ok(self.items.borrow().values().cloned().collect())
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        if transaction.writes.len() >= self.capacity.items {
            return Commit::Unknown(StoreError("too many items for one transaction".into()));
        }
        let stored = self.items.borrow().get(&transaction.guard.key).map(|item| item.version);
        if stored != transaction.expected {
            return Commit::Refused;
        }
        self.apply(&Write::Put(transaction.guard.clone()));
        transaction.writes.iter().for_each(|write| self.apply(write));
        Commit::Applied
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        writes.iter().for_each(|write| self.apply(write));
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct MemoryOutbox(RefCell<Vec<Outgoing>>);

impl MemoryOutbox {
    /// What was sent since the last call.
    pub fn take(&self) -> Vec<Outgoing> {
        self.0.take()
    }
}

impl Outbox for MemoryOutbox {
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), SendError>> {
        self.0.borrow_mut().extend_from_slice(messages);
        vec![Ok(()); messages.len()]
    }
}

/// The result of a future that uses only this module's store and outbox.
///
/// # Panics
/// If the future waits.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("a future over memory waited"),
    }
}
