//! Rows that a turn has read on demand, and those that it will write.
//!
//! Invariant: a read sees the turn's own writes.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use tidegate_model::Instant;
use tidegate_store::{Changes, Key, Row, codec, damaged, keys};

use crate::{Halt, Step};

#[derive(Clone, Debug, Default)]
pub struct Rows {
    read: BTreeMap<Key, Option<Vec<u8>>>,
    changes: Changes,
}

impl Rows {
    pub(crate) fn supply(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.read.insert(key, value);
    }

    pub fn bytes(&self, key: &Key) -> Step<Option<&[u8]>> {
        if let Some(row) = self.changes.get(key) {
            return Ok(row.as_ref().map(|row| &row.value[..]));
        }
        self.read.get(key).map(Option::as_deref).ok_or_else(|| Halt::Missing(vec![key.clone()]))
    }

    pub fn json<T: DeserializeOwned>(&self, key: &Key) -> Step<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| codec::from_json(key, bytes)).transpose()?)
    }

    pub fn compact<T: DeserializeOwned>(&self, key: &Key) -> Step<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| codec::from_compact(key, bytes)).transpose()?)
    }

    pub(crate) fn definition<T: DeserializeOwned>(&self, digest: &str) -> Step<T> {
        let key = keys::definition(digest);
        Ok(self.json(&key)?.ok_or_else(|| damaged(&key, "it is missing"))?)
    }

    /// Takes over rows that the monitor wants written.
    pub(crate) fn extend(&mut self, changes: Changes) {
        self.changes.extend(changes);
    }

    pub(crate) fn put(&mut self, key: Key, value: Vec<u8>, expires_at: Option<Instant>) {
        self.changes.insert(key, Some(Row { value, expires_at }));
    }

    pub(crate) fn put_json(&mut self, key: Key, value: &impl Serialize) {
        self.put(key, codec::to_json(value), None);
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.changes.insert(key, None);
    }

    /// They stay readable until [`Self::forget`].
    pub(crate) fn take_changes(&mut self) -> Changes {
        for (key, row) in &self.changes {
            self.read.insert(key.clone(), row.as_ref().map(|row| row.value.clone()));
        }
        std::mem::take(&mut self.changes)
    }

    /// Leases change behind the scheduler's back, so nothing read outlives its turn.
    pub(crate) fn forget(&mut self) {
        self.read.clear();
    }
}
