//! A [`Store`] over a table that throttles: it waits, asks for less, and keeps what it has got.
//!
//! No call gives up while it makes progress. A large one waits a second after each refusal, which
//! leaves the table's next capacity to whoever needs only a little.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tidegate_model::Millis;

use crate::{Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write};

/// How long a call usually waits for a table that admits nothing of it: less than ingest's timeout.
pub const PATIENCE: Millis = Millis::seconds(40);

const KEYS_PER_READ: usize = 400;
const WRITES_PER_BATCH: usize = 100;
/// A full page is ten seconds of the free table's reads, during which it refuses everyone else.
const ITEMS_PER_THROTTLED_PAGE: usize = 100;
/// The time in which the free table gains one unit.
const TIME_PER_UNIT: Millis = Millis(40);
const SHORTEST_WAIT: Millis = Millis(50);
const BATCH_WAIT: Millis = Millis::seconds(1);
/// DynamoDB saves up no more than this much unused capacity.
const LONGEST_WAIT: Millis = Millis::minutes(5);
/// A journal would cost a transaction this small more than waiting does, so it is first tried again.
const SMALL_TRANSACTION_BYTES: usize = 24 << 10;
const TRIES_OF_A_SMALL_TRANSACTION: u32 = 4;

/// Why one request had no effect, or may have had none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestError {
    Throttled,
    Failed(StoreError),
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

/// Single requests to a table, none of which waits for capacity.
#[allow(async_fn_in_trait, reason = "turns run on one thread, so no future has to be Send")]
pub trait Requests {
    /// Where a page ended.
    type Cursor: Clone;

    /// The most that a transaction may hold when the table has capacity to spare.
    fn capacity(&self) -> Capacity;

    /// The items that were found, and the keys that were not looked at. No key appears twice.
    async fn get(&self, keys: &[Key]) -> Result<(Vec<Item>, Vec<Key>), RequestError>;

    /// Whether no transaction that includes the item is being applied.
    async fn is_settled(&self, key: &Key) -> Result<bool, RequestError>;

    /// A page of `scan`, or with none of the whole namespace, and where the next one begins.
    /// `limit` takes the place of the scan's own.
    async fn page(
        &self,
        scan: Option<&Scan>,
        after: Option<Self::Cursor>,
        limit: Option<usize>,
    ) -> Result<(Vec<Item>, Option<Self::Cursor>), RequestError>;

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, RequestError>;

    /// Returns the writes that were not made.
    async fn write(&self, writes: &[Write]) -> Result<Vec<Write>, RequestError>;

    /// Sleeps for `wait` and up to a quarter more, so that throttled callers do not return together.
    async fn sleep(&self, wait: Millis);
}

/// Its clones share what it has learnt about the size of transactions.
#[derive(Clone)]
pub struct Paced<R> {
    requests: R,
    patience: Millis,
    transaction_bytes: Arc<AtomicUsize>,
}

impl<R: Requests> Paced<R> {
    /// A call fails once it has waited for `patience` with no progress.
    pub fn new(requests: R, patience: Millis) -> Self {
        let transaction_bytes = Arc::new(requests.capacity().bytes.into());
        Self { requests, patience, transaction_bytes }
    }

    #[must_use]
    pub fn with_patience(self, patience: Millis) -> Self {
        Self { patience, ..self }
    }

    fn backoff(&self) -> Backoff<'_, R> {
        Backoff { paced: self, waits: 0, waited: Millis::ZERO }
    }

    /// Repeats a batch on what it has left undone.
    async fn finish_batch<T: Clone>(
        &self,
        batch: &[T],
        mut request: impl AsyncFnMut(&[T]) -> Result<Vec<T>, RequestError>,
    ) -> Result<(), StoreError> {
        let mut backoff = self.backoff();
        let mut outcome = request(batch).await;
        let mut left = None::<Vec<T>>;
        loop {
            match outcome {
                Ok(undone) if undone.is_empty() => return Ok(()),
                Ok(undone) => {
                    if undone.len() < left.as_deref().unwrap_or(batch).len() {
                        backoff = self.backoff();
                    }
                    left = Some(undone);
                }
                Err(RequestError::Throttled) => {}
                Err(RequestError::Failed(error)) => return Err(error),
            }
            let left = left.as_deref().unwrap_or(batch);
            backoff.wait(time_for(left.len()).min(BATCH_WAIT), BATCH_WAIT).await?;
            outcome = request(left).await;
        }
    }

    async fn pages(&self, scan: Option<&Scan>) -> Result<Vec<Item>, StoreError> {
        let wanted = scan.and_then(|scan| scan.limit);
        let mut items = Vec::new();
        let mut after = None;
        let mut page_size = None;
        let mut backoff = self.backoff();
        while wanted.is_none_or(|wanted| items.len() < wanted) {
            let room = wanted.map(|wanted| wanted - items.len());
            let limit = room.into_iter().chain(page_size).min();
            match self.requests.page(scan, after.clone(), limit).await {
                Ok((page, next)) => {
                    items.extend(page);
                    after = next;
                    backoff = self.backoff();
                    if after.is_none() {
                        break;
                    }
                }
                Err(RequestError::Throttled) => {
                    page_size = Some(ITEMS_PER_THROTTLED_PAGE);
                    let first = if after.is_some() { BATCH_WAIT } else { SHORTEST_WAIT };
                    backoff.wait(first, BATCH_WAIT).await?;
                }
                Err(RequestError::Failed(error)) => return Err(error),
            }
        }
        Ok(items)
    }
}

impl<R: Requests> Store for Paced<R> {
    fn capacity(&self) -> Capacity {
        Capacity { bytes: self.transaction_bytes.load(Relaxed), ..self.requests.capacity() }
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys).into_iter().cloned());
        let mut found = BTreeMap::new();
        for batch in distinct.chunks(KEYS_PER_READ) {
            let read = async |keys: &[Key]| {
                let (items, unread) = self.requests.get(keys).await?;
                found.extend(items.into_iter().map(|item| (item.key.clone(), item)));
                Ok(unread)
            };
            self.finish_batch(batch, read).await?;
        }
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn settle(&self, key: &Key) -> Result<(), StoreError> {
        let unsettled = async |_: &[()]| {
            Ok(if self.requests.is_settled(key).await? { Vec::new() } else { vec![()] })
        };
        self.finish_batch(&[()], unsettled).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        self.pages(Some(scan)).await
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.pages(None).await
    }

    /// A transaction that keeps being throttled fails, and [`Self::capacity`] is then too small for it.
    async fn commit(&self, transaction: &Transaction) -> Commit {
        let bytes: usize = transaction.writes.iter().map(Write::billed_bytes).sum();
        let mut backoff = self.backoff();
        loop {
            match self.requests.commit(transaction).await {
                Ok(commit) => {
                    if backoff.waits == 0 {
                        let limit = self.transaction_bytes.load(Relaxed);
                        let grown = (limit + limit / 8).min(self.requests.capacity().bytes);
                        self.transaction_bytes.store(grown, Relaxed);
                    }
                    return commit;
                }
                Err(RequestError::Failed(error)) => return Commit::Unknown(error),
                Err(RequestError::Throttled) => {}
            }
            let is_small =
                bytes <= SMALL_TRANSACTION_BYTES && backoff.waits < TRIES_OF_A_SMALL_TRANSACTION;
            if transaction.writes.len() > 1 && !is_small {
                self.transaction_bytes.store((bytes / 2).min(SMALL_TRANSACTION_BYTES), Relaxed);
                return Commit::Unknown(StoreError(
                    "the table cannot admit so much at once".into(),
                ));
            }
            // A cancelled transaction is charged too, so one that comes back before the table has
            // saved up for it only empties the table again.
            let time = time_for(transaction.write_units());
            if let Err(error) = backoff.wait(time, (time * 25).min(LONGEST_WAIT)).await {
                return Commit::Unknown(error);
            }
        }
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        for batch in writes.chunks(WRITES_PER_BATCH) {
            self.finish_batch(batch, async |writes| self.requests.write(writes).await).await?;
        }
        Ok(())
    }
}

fn time_for(units: usize) -> Millis {
    (TIME_PER_UNIT * i64::try_from(units).unwrap_or(i64::MAX >> 8)).max(SHORTEST_WAIT)
}

/// The waits since a call last made progress.
struct Backoff<'a, R> {
    paced: &'a Paced<R>,
    waits: u32,
    waited: Millis,
}

impl<R: Requests> Backoff<'_, R> {
    /// Each wait is twice the one before.
    async fn wait(&mut self, first: Millis, longest: Millis) -> Result<(), StoreError> {
        let left = self.paced.patience - self.waited;
        if left <= Millis::ZERO {
            let advice = "the table is out of capacity; raise it, or use on-demand billing";
            return Err(StoreError(advice.into()));
        }
        let wait = (first * (1 << self.waits.min(16))).min(longest).min(left);
        self.waits += 1;
        self.waited += wait;
        self.paced.requests.sleep(wait).await;
        Ok(())
    }
}
