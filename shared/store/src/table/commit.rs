//! Commits: one transaction where it fits, and a journal where it does not.

use tidegate_model::Instant;

use super::{Changes, Table};
use crate::{
    Capacity, Commit, Error, FORMAT_VERSION, Item, MAX_ITEM_BYTES, Store, Transaction, Write,
    chunks, codec, digest, keys,
    rows::head::{Head, Journal},
};

impl Table {
    pub fn has_journal(&self) -> bool {
        self.head.journal.is_some()
    }

    /// After any error the commit may or may not have landed, and this table must be dropped.
    pub async fn commit(
        &mut self,
        store: &impl Store,
        body: Vec<u8>,
        changes: Changes,
        now: Instant,
    ) -> Result<(), Error> {
        self.finish_journal(store, now).await?;
        let mut writes = self.writes(changes);
        self.add_copy(&mut writes, now);
        self.head.body = body;
        if fitting(&writes, store.capacity()) == writes.len() {
            return self.transact(store, writes, now).await;
        }
        // Nothing refers to the journal until the head does, and from then on it is decided.
        let bytes = codec::to_compact(&writes);
        let name = format!("{}#{}", self.revision.unwrap_or(0), digest(&bytes));
        let parts = chunks::split(&keys::journal(&name), &bytes, None);
        self.long_rows.insert(keys::journal(&name), u16::try_from(parts.len() - 1).unwrap_or(0));
        store.write(&parts.into_iter().map(Write::Put).collect::<Vec<_>>()).await?;
        self.head.journal = Some(Journal { name, done: 0 });
        self.journal = writes;
        self.finish_journal(store, now).await
    }

    /// Copies the journal into place, a transaction at a time. Whoever finds one does this first.
    pub async fn finish_journal(&mut self, store: &impl Store, now: Instant) -> Result<(), Error> {
        while let Some(Journal { name, done }) = self.head.journal.take() {
            let rest = self.journal.get(done..).unwrap_or_default();
            let mut writes = rest[..fitting(rest, store.capacity())].to_vec();
            if writes.is_empty() {
                self.transact(store, writes, now).await?;
                self.journal.clear();
                writes = self.writes(Changes::from([(keys::journal(&name), None)]));
                // A journal that nothing names is only litter.
                let _ = store.write(&writes).await;
            } else {
                self.head.journal = Some(Journal { name, done: done + writes.len() });
                self.transact(store, writes, now).await?;
            }
        }
        Ok(())
    }

    /// The items for `changes`, sorted by key.
    fn writes(&mut self, changes: Changes) -> Vec<Write> {
        let mut writes = Vec::with_capacity(changes.len());
        for (key, row) in changes {
            let had = self.long_rows.remove(&key).unwrap_or(0);
            let items =
                row.map(|row| chunks::split(&key, &row.value, row.expires_at)).unwrap_or_default();
            let has = u16::try_from(items.len().saturating_sub(1)).unwrap_or(u16::MAX);
            writes.extend((has..had).map(|chunk| Write::Delete(chunks::key(&key, chunk + 1))));
            if items.is_empty() {
                writes.push(Write::Delete(key));
            } else if has > 0 {
                self.long_rows.insert(key, has);
            }
            writes.extend(items.into_iter().map(Write::Put));
        }
        writes.sort_by(|a, b| a.key().cmp(b.key()));
        writes
    }

    async fn transact(
        &mut self,
        store: &impl Store,
        mut writes: Vec<Write>,
        now: Instant,
    ) -> Result<(), Error> {
        let revision = self.revision.map_or(1, |revision| revision + 1);
        for write in &mut writes {
            if let Write::Put(item) = write {
                item.version = revision;
            }
        }
        self.head.committed_at = now;
        self.head.last.clear();
        // A store without limits is one database, whose readers never see half a transaction.
        if store.capacity() != Capacity::UNLIMITED {
            let entry = |write: &Write| (write.key().clone(), matches!(write, Write::Put(_)));
            self.head.last.extend(writes.iter().map(entry));
        }
        let guard = head_item(&self.head, revision);
        match store.commit(&Transaction { guard, expected: self.revision, writes }).await {
            Commit::Applied => self.revision = Some(revision),
            Commit::Refused => return Err(Error::Moved),
            Commit::Unknown(error) => return Err(error.into()),
        }
        Ok(())
    }
}

pub(super) fn head_item(head: &Head, version: u64) -> Item {
    let value = [&FORMAT_VERSION.to_le_bytes(), &codec::to_compact(head)[..]].concat();
    Item { key: keys::head(), version, value, expires_at: None }
}

/// How many of `writes` fit one transaction beside the head.
fn fitting(writes: &[Write], capacity: Capacity) -> usize {
    const OVERHEAD_BYTES: usize = 1024;
    let mut bytes = MAX_ITEM_BYTES;
    let fits = |write: &&Write| {
        bytes += OVERHEAD_BYTES;
        if let Write::Put(item) = write {
            bytes += item.value.len();
        }
        bytes <= capacity.bytes
    };
    writes.iter().take(capacity.items - 1).take_while(fits).count().max(1).min(writes.len())
}
