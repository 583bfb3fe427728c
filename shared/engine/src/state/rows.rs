//! Rows that a turn has read on demand, and the ones that it will write.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use tidegate_model::Instant;

use crate::{
    codec,
    error::{Halt, Step},
    ports::Key,
    table::{Changes, Row},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    read: BTreeMap<Key, Option<Vec<u8>>>,
    changes: Changes,
}

impl Rows {
    pub(crate) fn supply(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.read.insert(key, value);
    }

    pub(crate) fn bytes(&self, key: &Key) -> Step<Option<&[u8]>> {
        if let Some(row) = self.changes.get(key) {
            return Ok(row.as_ref().map(|row| &row.value[..]));
        }
        self.read.get(key).map(Option::as_deref).ok_or_else(|| Halt::Missing(vec![key.clone()]))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, key: &Key) -> Step<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| codec::from_json(key, bytes)).transpose()?)
    }

    pub(crate) fn compact<T: DeserializeOwned>(&self, key: &Key) -> Step<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| codec::from_compact(key, bytes)).transpose()?)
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

pub(crate) fn damaged(key: &Key, why: &str) -> Halt {
    crate::table::damaged(key, why).into()
}
