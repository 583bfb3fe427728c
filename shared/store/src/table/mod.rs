//! Rows over a [`Store`]: values of any size, and commits of any size that are all or nothing.
//!
//! Every commit rewrites the head, conditional on its revision, and stamps its items with the new
//! revision. So an item newer than the head shows that another writer has been at work.

mod carried;
pub mod chunks;
mod commit;
mod copies;

use std::collections::BTreeMap;

use tidegate_model::{Instant, Millis};

use self::carried::Versions;
use crate::{
    Error, FORMAT_VERSION, HeadBody, Item, Key, Scan, Store, Write, codec, damaged, keys,
    rows::head::Head,
};

/// A transaction this old is fully visible, and its items may have begun to expire.
const SETTLED_AFTER: Millis = Millis::hours(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub value: Vec<u8>,
    pub expires_at: Option<Instant>,
}

/// Rows to write, or with `None` to delete.
pub type Changes = BTreeMap<Key, Option<Row>>;

#[derive(Clone, Debug, Default)]
pub struct Table {
    revision: Option<u64>,
    /// That of the head, as it was read.
    pub format: Option<u16>,
    head: Head,
    /// The writes of the journal, or the rows that the head carries, by key. Reads see them in place
    /// of the stored items.
    overlay: Vec<Write>,
    versions: Versions,
    /// Rows known to have further items, which must go when the row shrinks.
    long_rows: BTreeMap<Key, u16>,
    /// Accept items newer than the head. Readers do, or a busy writer would make them reload for
    /// ever.
    tolerant: bool,
}

impl Table {
    /// Reads only the head.
    pub async fn peek(store: &impl Store) -> Result<Self, Error> {
        let Some(item) = store.get(&[keys::head()]).await?.pop().flatten() else {
            return Ok(Self::default());
        };
        // Every release looks for the format here, before it reads anything else.
        let (format, rest) =
            item.value.split_first_chunk().ok_or_else(|| damaged(&item.key, "too short"))?;
        let format = u16::from_le_bytes(*format);
        if format > FORMAT_VERSION {
            return Err(Error::NewerFormat(format));
        }
        let head = codec::from_compact(&item.key, rest)?;
        Ok(Self { revision: Some(item.version), format: Some(format), head, ..Self::default() })
    }

    pub async fn open(store: &impl Store, now: Instant, tolerant: bool) -> Result<Self, Error> {
        let mut table = Self { tolerant, ..Self::peek(store).await? };
        table.overlay = table.head.carried.iter().cloned().map(Write::Put).collect();
        if !tolerant {
            table.check_last_transaction(store, now).await?;
            table.forget_written(store).await?;
        }
        if let Some(journal) = &table.head.journal {
            let key = keys::journal(&journal.name);
            // Gone means that another writer has just finished it.
            let bytes = table.get_one(store, &key).await?.ok_or(Error::Moved)?;
            table.overlay = codec::from_compact(&key, &bytes)?;
        }
        Ok(table)
    }

    /// The head can become visible before the rest of its transaction.
    async fn check_last_transaction(&self, store: &impl Store, now: Instant) -> Result<(), Error> {
        if self.head.last.is_empty() || now - self.head.committed_at >= SETTLED_AFTER {
            return Ok(());
        }
        // A late write can bring back an attempt's record, so its deletion may never be seen.
        let last =
            self.head.last.iter().filter(|(key, written)| *written || !keys::is_attempt(key));
        let keys: Vec<_> = last.clone().map(|(key, _)| key.clone()).collect();
        let items = store.get(&keys).await?;
        let visible = |((_, written), item): (&(Key, bool), Option<Item>)| {
            item.map(|item| item.version) == self.revision.filter(|_| *written)
        };
        if last.zip(items).all(visible) { Ok(()) } else { Err(Error::Moved) }
    }

    /// The engine's part of the head; `None` before the first commit.
    pub fn body(&self) -> Result<Option<HeadBody>, Error> {
        let body = self.revision.map(|_| postcard::from_bytes(&self.head.body)).transpose();
        body.map_err(|error| damaged(&keys::head(), &error.to_string()))
    }

    pub fn revision(&self) -> Option<u64> {
        self.revision
    }

    /// By the clock of whoever committed last; `None` before the first commit.
    pub fn committed_at(&self) -> Option<Instant> {
        self.revision.map(|_| self.head.committed_at)
    }

    /// Fails with [`Error::Moved`] if anyone else has committed.
    pub async fn check(&self, store: &impl Store) -> Result<(), Error> {
        let stored = store.get(&[keys::head()]).await?.pop().flatten();
        if stored.map(|head| head.version) == self.revision { Ok(()) } else { Err(Error::Moved) }
    }

    pub async fn get_one(
        &mut self,
        store: &impl Store,
        key: &Key,
    ) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.get(store, std::slice::from_ref(key)).await?.pop().flatten())
    }

    pub async fn get(
        &mut self,
        store: &impl Store,
        keys: &[Key],
    ) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let mut rows = Vec::with_capacity(keys.len());
        for item in self.items(store, keys).await? {
            rows.push(match item {
                Some(item) => Some(self.join(store, &item).await?),
                None => None,
            });
        }
        Ok(rows)
    }

    pub async fn scan(
        &mut self,
        store: &impl Store,
        scan: &Scan,
    ) -> Result<Vec<(Key, Vec<u8>)>, Error> {
        let mut items = BTreeMap::new();
        for item in store.scan(scan).await? {
            self.note_read(store, &item.key, Some(&item))?;
            items.insert(item.key.clone(), item);
        }
        for write in self.overlay.iter().filter(|write| scan.contains(write.key())) {
            match write {
                Write::Put(item) => items.insert(item.key.clone(), item.clone()),
                Write::Delete(key) => items.remove(key),
            };
        }
        let mut items: Vec<_> =
            items.into_values().filter(|item| chunks::further(item).is_some()).collect();
        if scan.descending {
            items.reverse();
        }
        items.truncate(scan.limit.unwrap_or(usize::MAX));
        let mut rows = Vec::with_capacity(items.len());
        for item in items {
            let value = self.join(store, &item).await?;
            rows.push((item.key, value));
        }
        Ok(rows)
    }

    async fn items(
        &mut self,
        store: &impl Store,
        keys: &[Key],
    ) -> Result<Vec<Option<Item>>, Error> {
        let mut items = store.get(keys).await?;
        for (key, item) in keys.iter().zip(&mut items) {
            self.note_read(store, key, item.as_ref())?;
            if let Ok(place) = self.overlay.binary_search_by(|write| write.key().cmp(key)) {
                *item = match &self.overlay[place] {
                    Write::Put(newer) => Some(newer.clone()),
                    Write::Delete(_) => None,
                };
            }
        }
        Ok(items)
    }

    /// Fails if the item shows that another writer has committed.
    fn note_read(
        &mut self,
        store: &impl Store,
        key: &Key,
        item: Option<&Item>,
    ) -> Result<(), Error> {
        if self.tolerant {
            return Ok(());
        }
        // Leases count their own versions.
        let is_lease = [keys::LEASES, keys::LEASE_EXTENSIONS].contains(&&*key.partition);
        if item.is_some_and(|item| item.version > self.revision.unwrap_or(0)) && !is_lease {
            return Err(Error::Moved);
        }
        self.versions.note(store, key, item);
        Ok(())
    }

    async fn join(&mut self, store: &impl Store, first: &Item) -> Result<Vec<u8>, Error> {
        let further = chunks::further(first).ok_or_else(|| damaged(&first.key, "not a row"))?;
        let mut value = chunks::payload(first).to_vec();
        if further > 0 {
            self.long_rows.insert(first.key.clone(), further);
            let keys: Vec<_> = (1..=further).map(|chunk| chunks::key(&first.key, chunk)).collect();
            for item in self.items(store, &keys).await? {
                let item = item.ok_or_else(|| damaged(&first.key, "a part is missing"))?;
                value.extend_from_slice(chunks::payload(&item));
            }
        }
        Ok(value)
    }
}

/// Reads a JSON row that is known to fit one item.
pub fn read_json_item<T: serde::de::DeserializeOwned>(item: &Item) -> Result<T, Error> {
    codec::from_json(&item.key, chunks::payload(item))
}
