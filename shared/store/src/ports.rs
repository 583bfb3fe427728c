//! The two traits that an adapter implements: a store and an outbox.

use serde::{Deserialize, Serialize};
use tidegate_model::{Alert, Instant, Release};

/// An item's address within one namespace. Both parts are non-empty and sort as bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub key: Key,
    pub version: u64,
    /// Never empty, and at most [`MAX_ITEM_BYTES`].
    pub value: Vec<u8>,
    /// The store may drop the item from then on (whole seconds). Nothing depends on when it does.
    pub expires_at: Option<Instant>,
}

impl Item {
    /// Its size in a table, which stores a namespace and the attributes' names with it.
    pub fn stored_bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 32;
        self.key.partition.len() + self.key.sort.len() + self.value.len() + OVERHEAD_BYTES
    }

    fn billed_bytes(&self) -> usize {
        self.stored_bytes().next_multiple_of(WRITE_UNIT_BYTES)
    }
}

const WRITE_UNIT_BYTES: usize = 1024;

/// Leaves room for keys within DynamoDB's 400 KB.
pub const MAX_ITEM_BYTES: usize = 350_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Write {
    Put(Item),
    Delete(Key),
}

impl Write {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(item) => &item.key,
            Self::Delete(key) => key,
        }
    }

    /// Its size as DynamoDB bills it, in whole kilobytes. A deleted item is taken to be small.
    pub fn billed_bytes(&self) -> usize {
        match self {
            Self::Put(item) => item.billed_bytes(),
            Self::Delete(_) => WRITE_UNIT_BYTES,
        }
    }
}

/// Writes that all happen or none. No key appears twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// Written only if the stored item has version `expected`, or is absent for `None`.
    pub guard: Item,
    pub expected: Option<u64>,
    pub writes: Vec<Write>,
}

impl Transaction {
    /// A guard alone is a plain conditional write. Anything more costs double.
    pub fn write_units(&self) -> usize {
        let bytes: usize = self.writes.iter().map(Write::billed_bytes).sum();
        let units = (self.guard.billed_bytes() + bytes) / WRITE_UNIT_BYTES;
        if self.writes.is_empty() { units } else { units * 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    Applied,
    /// The stored version was not `expected`. After a retry by the client, its first try may be the
    /// cause.
    Refused,
    /// Throttled, cancelled, timed out or failed: it may have landed, or may yet land.
    Unknown(StoreError),
}

/// Part of one partition, by sort key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scan {
    pub partition: String,
    /// Inclusive bounds; `None` is open.
    pub from: Option<String>,
    pub to: Option<String>,
    pub descending: bool,
    /// Fewer items come back only when there are no more.
    pub limit: Option<usize>,
}

impl Scan {
    pub fn partition(partition: impl Into<String>) -> Self {
        Self { partition: partition.into(), from: None, to: None, descending: false, limit: None }
    }

    /// Every item whose sort key starts with `prefix`.
    pub fn prefix(partition: impl Into<String>, prefix: &str) -> Self {
        let to = format!("{prefix}{}", char::MAX);
        Self { from: Some(prefix.into()), to: Some(to), ..Self::partition(partition) }
    }

    /// The last `limit` items, last first.
    pub fn newest(self, limit: usize) -> Self {
        Self { descending: true, limit: Some(limit), ..self }
    }

    pub fn contains(&self, key: &Key) -> bool {
        key.partition == self.partition
            && self.from.as_ref().is_none_or(|from| key.sort >= *from)
            && self.to.as_ref().is_none_or(|to| key.sort <= *to)
    }
}

/// The most that one transaction may hold. One write always fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The guard included.
    pub items: usize,
    /// The sum of [`Write::billed_bytes`].
    pub bytes: usize,
}

impl Capacity {
    /// DynamoDB allows 4 MB, but one partition admits only 1,000 units a second, however it is billed.
    pub const DYNAMODB: Self = Self { items: 100, bytes: 400 << 10 };
    pub const UNLIMITED: Self = Self { items: usize::MAX, bytes: usize::MAX };
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The items of one namespace. Reads are strongly consistent per item, but are not snapshots.
#[allow(async_fn_in_trait, reason = "turns run on one thread, so no future has to be Send")]
pub trait Store {
    /// It can shrink during a commit that fails, which may then be tried again in parts.
    fn capacity(&self) -> Capacity;

    /// One answer per key, in order. Any number of keys, repeats allowed.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError>;

    /// Returns once the item shows every transaction of which another item has been read. A store
    /// whose transactions appear all at once has nothing to wait for.
    async fn settle(&self, _key: &Key) -> Result<(), StoreError> {
        Ok(())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError>;

    /// Every item of the namespace, in no stated order.
    async fn dump(&self) -> Result<Vec<Item>, StoreError>;

    async fn commit(&self, transaction: &Transaction) -> Commit;

    /// Unconditional and not atomic. Any number of writes, with no key twice.
    async fn write(&self, writes: &[Write]) -> Result<(), StoreError>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outgoing {
    /// For the work, message or launch queue by its kind of work, or for the `queue` that the job names.
    Release {
        release: Release,
        queue: Option<String>,
    },
    /// Ends a launched job, or a command on a host without leases. Its consumer then reports.
    Stop(Release),
    /// A launched job must not be started any more. If its service has accepted it, it goes on.
    Withdraw(Release),
    Alert(Alert),
}

/// Why a queue or topic did not take a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// With the adapter's own description of the failure.
    #[error("{0}")]
    Failed(String),
    #[error("left for the next `run` or `serve`")]
    NoScheduler,
}

#[allow(async_fn_in_trait, reason = "turns run on one thread, so no future has to be Send")]
pub trait Outbox {
    /// Sends in order, and answers for each message. What was not taken is offered again later.
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), SendError>>;
}
