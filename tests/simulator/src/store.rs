//! DynamoDB at its worst, within what it documents.

use std::{cell::Cell, collections::BTreeSet, rc::Rc};

use tidegate_model::{Instant, Millis};
use tidegate_store::{
    Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write, keys,
    memory::at_once,
    paced::{PATIENCE, Paced, RequestError, Requests},
};

use crate::{Sabotage, aws::TableCapacity, cloud::Cloud, faults::Fault};

const MAX_ITEM_BYTES: usize = 400 << 10;
const MAX_TRANSACTION_BYTES: usize = 4 << 20;
const MAX_PAGE_BYTES: usize = 1 << 20;

pub(crate) type SimulatedStore = Paced<Connection>;

pub(crate) fn connect(cloud: &Rc<Cloud>) -> SimulatedStore {
    Paced::new(Connection { cloud: cloud.clone(), hides_leases: Rc::default() }, PATIENCE)
}

/// One caller's connection.
pub(crate) struct Connection {
    pub cloud: Rc<Cloud>,
    pub hides_leases: Rc<Cell<bool>>,
}

impl Connection {
    async fn request(&self) -> Result<(), RequestError> {
        self.cloud.call().await;
        if self.cloud.strikes(Fault::TableError) {
            return Err(StoreError("internal error".into()).into());
        }
        Ok(())
    }

    fn admits(&self, admit: impl FnOnce(&mut TableCapacity, Instant) -> bool) -> bool {
        let cloud = &self.cloud;
        let is_admitted = !cloud.strikes(Fault::Throttle)
            && cloud.capacity.borrow_mut().as_mut().is_none_or(|it| admit(it, cloud.clock.real()));
        cloud.totals.borrow_mut().throttled_requests += u64::from(!is_admitted);
        is_admitted
    }

    fn charge_read(&self, bytes: usize) {
        if let Some(capacity) = self.cloud.capacity.borrow_mut().as_mut() {
            capacity.charge_read(bytes, self.cloud.clock.real());
        }
    }

    /// Reads item by item, so other commits can fall in between.
    async fn read(&self, key: &Key) -> Option<Item> {
        if self.cloud.faulty.get() && self.cloud.one_in(8) {
            self.cloud.sleep_up_to(40).await;
        }
        let hidden = self.hides_leases.get() && key.partition == keys::LEASES;
        self.cloud.disk.visible(key, self.cloud.clock.real()).filter(|_| !hidden)
    }

    /// In the order in which they are read.
    fn keys_of(&self, scan: Option<&Scan>) -> Result<Rc<[Key]>, StoreError> {
        let disk = &self.cloud.disk;
        let Some(scan) = scan else {
            return Ok(at_once(disk.truth.dump())?.into_iter().map(|item| item.key).collect());
        };
        let stored = at_once(disk.truth.scan(&Scan { limit: None, ..scan.clone() }))?;
        let mut keys: BTreeSet<_> = stored.into_iter().map(|item| item.key).collect();
        keys.extend(disk.lagging.borrow().keys().filter(|key| scan.contains(key)).cloned());
        Ok(if scan.descending {
            keys.into_iter().rev().collect()
        } else {
            keys.into_iter().collect()
        })
    }
}

impl Requests for Connection {
    /// The keys that there were at the first page, and how many of them have been read.
    type Cursor = (Rc<[Key]>, usize);

    fn capacity(&self) -> Capacity {
        self.cloud.disk.truth.capacity()
    }

    async fn get(&self, keys: &[Key]) -> Result<(Vec<Item>, Vec<Key>), RequestError> {
        self.request().await?;
        let mut found = Vec::new();
        let mut left = Vec::new();
        for key in keys {
            if key.partition == keys::LEASE_EXTENSIONS {
                found.extend(self.read(key).await);
            } else if self.admits(TableCapacity::admits_a_read) {
                let item = self.read(key).await;
                self.charge_read(item.as_ref().map_or(0, Item::stored_bytes));
                found.extend(item);
            } else {
                left.push(key.clone());
            }
        }
        Ok((found, left))
    }

    async fn is_settled(&self, key: &Key) -> Result<bool, RequestError> {
        self.request().await?;
        if !self.admits(TableCapacity::admits_a_read) {
            return Err(RequestError::Throttled);
        }
        let disk = &self.cloud.disk;
        self.charge_read(2 * disk.stored(key).as_ref().map_or(0, Item::stored_bytes));
        Ok(!disk.is_lagging(key, self.cloud.clock.real()))
    }

    async fn page(
        &self,
        scan: Option<&Scan>,
        after: Option<Self::Cursor>,
        limit: Option<usize>,
    ) -> Result<(Vec<Item>, Option<Self::Cursor>), RequestError> {
        self.request().await?;
        if !self.admits(TableCapacity::admits_a_read) {
            return Err(RequestError::Throttled);
        }
        let (keys, mut next) = match after {
            Some(cursor) => cursor,
            None => (self.keys_of(scan)?, 0),
        };
        // Only a snapshot reads all of a pipeline's pages. It is slow, so that commits fall within it.
        let is_of_a_snapshot = scan.is_none_or(|scan| scan.partition.starts_with("page#"));
        let mut items = Vec::new();
        let mut bytes = 0;
        while next < keys.len() && bytes < MAX_PAGE_BYTES && limit != Some(items.len()) {
            if is_of_a_snapshot && self.cloud.faulty.get() {
                self.cloud.sleep_up_to(600).await;
            }
            let item = self.read(&keys[next]).await;
            bytes += item.as_ref().map_or(0, Item::stored_bytes);
            items.extend(item);
            next += 1;
        }
        self.charge_read(bytes);
        Ok((items, (next < keys.len()).then_some((keys, next))))
    }

    async fn commit(&self, transaction: &Transaction) -> Result<Commit, RequestError> {
        if let Err(limit) = check_limits(transaction, self.capacity()) {
            self.cloud.violate(format!("a transaction breaks DynamoDB's limit on {limit}"));
        }
        self.request().await?;
        // A lease that cannot be seen must not stand in the way of its revocation either.
        if self.hides_leases.get() && transaction.guard.key.partition == keys::LEASES {
            return Ok(Commit::Applied);
        }
        let admit = match transaction.writes.is_empty() {
            true => TableCapacity::admit_write,
            false => TableCapacity::admit_transaction,
        };
        if !self.admits(|table, now| admit(table, transaction.write_units(), now)) {
            return Err(RequestError::Throttled);
        }
        Ok(self.commit_admitted(transaction).await)
    }

    async fn write(&self, writes: &[Write]) -> Result<Vec<Write>, RequestError> {
        let mut left = Vec::new();
        for write in writes {
            self.request().await?;
            if self.admits(|table, now| table.admit_write(write.billed_bytes() / 1024, now)) {
                at_once(self.cloud.disk.truth.write(std::slice::from_ref(write)))?;
            } else {
                left.push(write.clone());
            }
        }
        Ok(left)
    }

    async fn sleep(&self, wait: Millis) {
        self.cloud.sleep(wait + self.cloud.up_to(wait.0 / 4)).await;
    }
}

impl Connection {
    async fn commit_admitted(&self, transaction: &Transaction) -> Commit {
        let cloud = &self.cloud;
        if cloud.strikes(Fault::LateCommit) {
            let cloud = cloud.clone();
            let transaction = transaction.clone();
            self.cloud.spawn(async move {
                cloud.sleep_up_to(3_000).await;
                land(&cloud, &transaction);
            });
            return Commit::Unknown(StoreError("timed out".into()));
        }
        let (outcome, visible_at) = land(cloud, transaction);
        if outcome == Commit::Applied && cloud.strikes(Fault::LostReply) {
            return if cloud.one_in(2) {
                Commit::Refused
            } else {
                Commit::Unknown(StoreError("reply lost".into()))
            };
        }
        // Success is only reported once every item can be read.
        cloud.sleep(visible_at - cloud.clock.real()).await;
        cloud.call().await;
        outcome
    }
}

/// Returns the outcome, and when all of it is visible.
fn land(cloud: &Cloud, transaction: &Transaction) -> (Commit, Instant) {
    let disk = &cloud.disk;
    let now = cloud.clock.real();
    let guard = &transaction.guard;
    let keys = || transaction.writes.iter().map(Write::key).chain([&guard.key]);
    if keys().any(|key| disk.is_lagging(key, now)) {
        return (Commit::Unknown(StoreError("transaction conflict".into())), now);
    }
    let is_head = guard.key.partition == "head";
    let stored = disk.stored(&guard.key).map(|item| item.version);
    if stored != transaction.expected
        && !(is_head && cloud.options.sabotage == Some(Sabotage::RevisionCheck))
    {
        return (Commit::Refused, now);
    }
    let mut visible_at = now;
    if !transaction.writes.is_empty() && cloud.strikes(Fault::HalfVisible) {
        for key in keys().filter(|_| cloud.one_in(2)) {
            let until = now + cloud.up_to(1_500);
            visible_at = visible_at.max(until);
            disk.lagging.borrow_mut().insert(key.clone(), (until, disk.stored(key)));
        }
    }
    let outcome =
        at_once(disk.truth.commit(&Transaction { expected: stored, ..transaction.clone() }));
    if is_head {
        disk.committed.set(true);
        cloud.totals.borrow_mut().commits += 1;
    }
    (outcome, visible_at)
}

fn check_limits(transaction: &Transaction, capacity: Capacity) -> Result<(), &'static str> {
    let puts = transaction.writes.iter().filter_map(|write| match write {
        Write::Put(item) => Some(item),
        Write::Delete(_) => None,
    });
    let size = |item: &Item| item.key.partition.len() + item.key.sort.len() + item.value.len();
    let sizes: Vec<_> = puts.chain([&transaction.guard]).map(size).collect();
    let keys: BTreeSet<_> =
        transaction.writes.iter().map(Write::key).chain([&transaction.guard.key]).collect();
    let rules = [
        ("items", keys.len() <= capacity.items.min(100)),
        ("one action per item", keys.len() == transaction.writes.len() + 1),
        ("key size", keys.iter().all(|key| (1..=1024).contains(&key.sort.len()))),
        ("item size", sizes.iter().all(|size| *size <= MAX_ITEM_BYTES)),
        ("total size", sizes.iter().sum::<usize>() <= MAX_TRANSACTION_BYTES),
    ];
    rules.into_iter().find(|(_, holds)| !holds).map_or(Ok(()), |(limit, _)| Err(limit))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tidegate_store::{Changes, Row, Table};

    use super::*;
    use crate::{cloud::Wiring, disk::Disk};

    fn run<F: Future<Output = ()> + 'static>(test: impl FnOnce(Rc<Cloud>) -> F) {
        let wiring = Wiring {
            poll_inbox: |_| {},
            consume: |_, _, _| {},
            launch: |_, _| Box::pin(async { false }),
        };
        let cloud = Rc::new(Cloud::without_faults(crate::Options::default(), wiring));
        let (outer, test) = (cloud.clone(), test(cloud.clone()));
        cloud.spawn(async move {
            test.await;
            outer.finished.set(true);
        });
        while cloud.executor.step() {}
        assert!(cloud.finished.get() && cloud.violation.take().is_none());
    }

    #[test]
    fn without_faults_it_keeps_the_store_contract() {
        run(async |cloud| {
            let mut namespaces = BTreeMap::new();
            crate::contract::check(async |namespace: &str| {
                let fresh = || Rc::new(cloud.beside(Disk::new(Capacity::DYNAMODB)));
                connect(namespaces.entry(namespace.to_owned()).or_insert_with(fresh))
            })
            .await;
        });
    }

    #[test]
    fn a_commit_of_megabytes_lands_on_the_free_table_at_most_of_its_speed() {
        for (rows, row_bytes) in [(11, 345_000), (2_000, 900), (90, 20_000)] {
            run(async move |cloud| {
                cloud.provision();
                let mut random = fastrand::Rng::with_seed(1);
                let mut row = |n: usize| {
                    let value = (0..row_bytes).map(|_| random.u8(..)).collect();
                    (Key::new("log", n.to_string()), Some(Row { value, expires_at: None }))
                };
                let changes: Changes = (0..rows).map(&mut row).collect();
                let (store, began) = (connect(&cloud), cloud.now());
                let mut table = Table::default();
                table.commit(&store, Vec::new(), changes.clone(), began).await.unwrap();
                // Once as the journal, and at twice the price in transactions.
                let least = Millis::seconds((rows * row_bytes * 3 / 1024 / 25) as i64);
                let took = cloud.now() - began;
                assert!(took > least && took < least * 2, "{took} for {least}");
                let stored = table.scan(&store, &Scan::partition("log")).await.unwrap();
                assert!(
                    stored
                        .into_iter()
                        .eq(changes.into_iter().map(|(k, row)| (k, row.unwrap().value)))
                );
            });
        }
    }

    #[test]
    fn a_caller_gives_up_on_a_table_that_admits_nothing() {
        run(async |cloud| {
            cloud.capacity.replace(Some(TableCapacity::new(0, 0, cloud.clock.real())));
            let error = connect(&cloud).get(&[keys::head()]).await.unwrap_err();
            assert!(error.0.contains("out of capacity"), "{error}");
        });
    }
}
