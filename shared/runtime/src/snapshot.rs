//! A consistent copy of one namespace, and its restore.
//!
//! A dump of a table that is being written is not consistent. So while a snapshot is taken, the
//! scheduler keeps a copy of each commit, and those are played over the dump.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_engine::{Host, Session};
use tidegate_insight::Monitor;
use tidegate_model::{Instant, Name};
use tidegate_store::{
    Capacity, Changes, Error, Item, Key, Row, Scan, Store, Table, Write,
    keys::{self, LEFT_BEHIND},
    memory::{MemoryStore, at_once},
};

/// It holds no signing key. Jobs that were running when it was taken run again after a restore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub namespace: Name,
    pub taken_at: Instant,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is not a Tidegate snapshot")]
    NotASnapshot,
    #[error("its checksum does not match: the file is cut short or damaged")]
    Damaged,
    #[error(
        "it already holds pipelines or another snapshot's runs, and a restore needs an empty namespace"
    )]
    NotEmpty,
    #[error(transparent)]
    State(#[from] Error),
}

impl Snapshot {
    /// Fails with [`Error::Moved`] if the scheduler wrote meanwhile and was not recording:
    /// send it [`tidegate_engine::Command::Record`], and try again.
    pub async fn take(store: &impl Store, namespace: &Name, now: Instant) -> Result<Self, Error> {
        let copy = in_memory(consistent_items(store, now).await?);
        let host = Host { namespace: namespace.clone(), ..Host::passive([0; 32]) };
        let mut session = at_once(Session::load(&copy, host, now))?;
        at_once(session.seal(&copy, &mut Monitor::default()))?;
        at_once(session.commit(&copy))?;
        let mut items = at_once(copy.dump())?;
        items.retain(|item| !LEFT_BEHIND.contains(&item.key.partition.as_str()));
        Ok(Self { namespace: namespace.clone(), taken_at: now, items })
    }

    /// The state inside, for a [`tidegate_insight::Reader`].
    pub fn store(&self) -> MemoryStore {
        in_memory(self.items.clone())
    }

    /// Loads it into an empty namespace, under a new signing key. If this fails, nothing has begun
    /// to run, and it can be repeated.
    pub async fn restore(
        &self,
        store: &impl Store,
        entropy: [u8; 32],
        now: Instant,
    ) -> Result<(), SnapshotError> {
        let copy = self.store();
        let source = at_once(Session::load(&copy, Host::passive(entropy), now))?;
        let live = at_once(at_once(Table::peek(&copy))?.scan(&copy, &Scan::partition(keys::LIVE)))?;
        let changes: Changes = live
            .into_iter()
            .map(|(key, value)| (key, Some(Row { value, expires_at: None })))
            .collect();
        self.check_empty(store, entropy, now).await?;
        // The scheduler cannot see these rows until the last commit adds their pipelines.
        let is_history =
            |item: &&Item| item.key != keys::head() && item.key.partition != keys::LIVE;
        let history = self
            .items
            .iter()
            .filter(is_history)
            .map(|item| Write::Put(Item { version: 0, ..item.clone() }));
        store.write(&history.collect::<Vec<_>>()).await.map_err(Error::from)?;
        let mut tries = 1..5;
        loop {
            let target = Self::empty_session(store, entropy, now).await?;
            match target.restore(store, source.state().clone(), changes.clone()).await {
                // The empty stack's own tick has committed meanwhile.
                Err(Error::Moved) if tries.next().is_some() => {}
                committed => return Ok(committed?),
            }
        }
    }

    async fn empty_session(
        store: &impl Store,
        entropy: [u8; 32],
        now: Instant,
    ) -> Result<Session, SnapshotError> {
        let session = Session::load(store, Host::passive(entropy), now).await?;
        if session.state().version().number > 0 {
            Err(SnapshotError::NotEmpty)
        } else {
            Ok(session)
        }
    }

    /// Fails as [`Self::restore`] would if the namespace is in use, and writes nothing.
    pub async fn check_empty(
        &self,
        store: &impl Store,
        entropy: [u8; 32],
        now: Instant,
    ) -> Result<(), SnapshotError> {
        Self::empty_session(store, entropy, now).await?;
        let ours: BTreeMap<_, _> = self.items.iter().map(|item| (&item.key, &item.value)).collect();
        // Only rows of a pipeline have its name in their partition.
        let foreign =
            |item: &Item| item.key.partition.contains('#') && !ours.contains_key(&item.key);
        let stored = store.dump().await.map_err(Error::from)?;
        if stored.iter().any(foreign) { Err(SnapshotError::NotEmpty) } else { Ok(()) }
    }
}

fn in_memory(items: Vec<Item>) -> MemoryStore {
    let store = MemoryStore::default();
    at_once(store.write(&items.into_iter().map(Write::Put).collect::<Vec<_>>()))
        .expect("memory does not fail");
    store
}

/// Asks for each partition by name. IAM cannot keep the signing key out of a scan of the table, so
/// operators may not make one. A pipeline that is added meanwhile is in the copies of commits.
async fn by_partition(store: &impl Store) -> Result<Vec<Item>, Error> {
    let progress = store.scan(&Scan::prefix(keys::LIVE, keys::PROGRESS_PREFIX)).await?;
    let pipelines =
        progress.iter().filter_map(|item| item.key.sort.strip_prefix(keys::PROGRESS_PREFIX));
    let mut items = Vec::new();
    for partition in keys::kept_partitions(pipelines) {
        items.extend(store.scan(&Scan::partition(partition)).await?);
    }
    Ok(items)
}

/// Every item as of one revision.
async fn consistent_items(store: &impl Store, now: Instant) -> Result<Vec<Item>, Error> {
    if store.capacity() == Capacity::UNLIMITED {
        return Ok(store.dump().await?);
    }
    let before = Table::settled(store, now).await?;
    let mut items: BTreeMap<Key, Item> =
        by_partition(store).await?.into_iter().map(|item| (item.key.clone(), item)).collect();
    // The dump may lack what a transaction has deleted whose head is not visible yet.
    store.settle(&keys::head()).await?;
    let mut after = Table::settled(store, now).await?;
    let mut writes = Vec::new();
    if after.revision() != before.revision() {
        writes = after.writes_since(store, &before).await?;
        // A version may have been applied whose upload the dump had passed.
        writes.extend(
            store.scan(&Scan::partition(keys::DEFINITIONS)).await?.into_iter().map(Write::Put),
        );
    }
    for write in before
        .pending_writes()
        .into_iter()
        .chain(writes)
        .chain(after.without_pending_writes().map(Write::Put))
    {
        match write {
            Write::Put(item) => items.insert(item.key.clone(), item),
            Write::Delete(key) => items.remove(&key),
        };
    }
    // The definitions were read last, and may be of a later commit.
    let stamped = |item: &&Item| {
        !LEFT_BEHIND.contains(&&*item.key.partition) && item.key.partition != keys::DRIFT
    };
    if items.values().filter(stamped).any(|item| Some(item.version) > after.revision()) {
        return Err(Error::Moved);
    }
    Ok(items.into_values().collect())
}
