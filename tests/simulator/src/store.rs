//! DynamoDB at its worst, within what it documents.

use std::{collections::BTreeSet, rc::Rc};

use tidegate_model::Instant;
use tidegate_store::{
    Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write, memory::at_once,
};

use crate::{Sabotage, cloud::Cloud, faults::Fault};

const MAX_ITEM_BYTES: usize = 400 << 10;
const MAX_TRANSACTION_BYTES: usize = 4 << 20;

/// One caller's connection.
pub(crate) struct SimulatedStore {
    pub cloud: Rc<Cloud>,
    pub hides_leases: bool,
}

impl SimulatedStore {
    pub(crate) fn new(cloud: &Rc<Cloud>) -> Self {
        Self { cloud: cloud.clone(), hides_leases: false }
    }

    async fn request(&self) -> Result<(), StoreError> {
        self.cloud.call().await;
        if self.cloud.strikes(Fault::Throttle) {
            Err(StoreError("throttled".into()))
        } else {
            Ok(())
        }
    }

    /// Reads item by item, so other commits can fall in between.
    async fn read(&self, key: &Key) -> Option<Item> {
        if self.cloud.one_in(8) {
            self.cloud.sleep_up_to(40).await;
        }
        let hidden = self.hides_leases && key.partition == "lease";
        self.cloud.disk.visible(key, self.cloud.clock.real()).filter(|_| !hidden)
    }
}

impl Store for SimulatedStore {
    fn capacity(&self) -> Capacity {
        self.cloud.disk.truth.capacity()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        self.request().await?;
        let mut items = Vec::new();
        for key in keys {
            items.push(self.read(key).await);
        }
        Ok(items)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        self.request().await?;
        let disk = &self.cloud.disk;
        let stored = at_once(disk.truth.scan(&Scan { limit: None, ..scan.clone() }))?;
        let mut keys: BTreeSet<_> = stored.into_iter().map(|item| item.key).collect();
        keys.extend(disk.lagging.borrow().keys().filter(|key| scan.contains(key)).cloned());
        let mut items = Vec::new();
        for key in &keys {
            items.extend(self.read(key).await);
        }
        if scan.descending {
            items.reverse();
        }
        items.truncate(scan.limit.unwrap_or(usize::MAX));
        Ok(items)
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.request().await?;
        let mut items = Vec::new();
        for item in at_once(self.cloud.disk.truth.dump())? {
            self.cloud.sleep_up_to(600).await;
            items.extend(self.read(&item.key).await);
        }
        Ok(items)
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        let cloud = &self.cloud;
        if let Err(limit) = check_limits(transaction, self.capacity()) {
            cloud.violate(format!("a transaction breaks DynamoDB's limit on {limit}"));
        }
        if let Err(error) = self.request().await {
            return Commit::Unknown(error);
        }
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

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        for write in writes {
            self.request().await?;
            at_once(self.cloud.disk.truth.write(std::slice::from_ref(write)))?;
        }
        Ok(())
    }
}

/// Returns the outcome, and when all of it is visible.
fn land(cloud: &Cloud, transaction: &Transaction) -> (Commit, Instant) {
    let disk = &cloud.disk;
    let now = cloud.clock.real();
    let guard = &transaction.guard;
    let keys = || transaction.writes.iter().map(Write::key).chain([&guard.key]);
    if keys().any(|key| disk.lagging.borrow().get(key).is_some_and(|(until, _)| *until > now)) {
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

    use super::*;
    use crate::disk::Disk;

    #[test]
    fn without_faults_it_keeps_the_store_contract() {
        let cloud = Rc::new(Cloud::new(0, crate::Options::default(), |_| {}));
        cloud.faulty.set(false);
        let outer = cloud.clone();
        cloud.spawn(async move {
            let mut namespaces = BTreeMap::new();
            crate::contract::check(async |namespace: &str| {
                let fresh = || Rc::new(outer.beside(Disk::new(Capacity::DYNAMODB)));
                SimulatedStore::new(namespaces.entry(namespace.to_owned()).or_insert_with(fresh))
            })
            .await;
            outer.finished.set(true);
        });
        while cloud.executor.step() {}
        assert!(cloud.finished.get());
    }
}
