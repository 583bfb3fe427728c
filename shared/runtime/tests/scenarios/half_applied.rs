//! DynamoDB can show what a transaction has deleted before it shows the transaction's head.

use std::cell::Cell;

use tidegate_engine::Host;
use tidegate_runtime::{Scheduler, Snapshot};
use tidegate_store::{
    Capacity, Commit, Error, Item, Key, Scan, Store, StoreError, Transaction, Write,
    memory::{MemoryOutbox, MemoryStore, at_once},
};

use crate::{dependencies::world, world::World};

/// Shows `partial` until a caller waits for the transaction, and then `whole`.
struct HalfApplied<'a> {
    partial: &'a MemoryStore,
    whole: &'a MemoryStore,
    is_settled: Cell<bool>,
}

impl HalfApplied<'_> {
    fn shown(&self) -> &MemoryStore {
        if self.is_settled.get() { self.whole } else { self.partial }
    }
}

impl Store for HalfApplied<'_> {
    fn capacity(&self) -> Capacity {
        self.whole.capacity()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        self.shown().get(keys).await
    }

    async fn settle(&self, _key: &Key) -> Result<(), StoreError> {
        self.is_settled.set(true);
        Ok(())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        self.shown().scan(scan).await
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.shown().dump().await
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        self.whole.commit(transaction).await
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        self.whole.write(writes).await
    }
}

/// A world that has committed once more than the store, which lacks a run's page.
fn world_and_partial() -> (World, MemoryStore) {
    let mut world = world("a: {message: 1}, b: {message: 1, needs: a}");
    world.start("p 2026-06-01");
    world.start("p 2026-06-02");
    let mut items = at_once(world.store.dump()).unwrap();
    items.remove(items.iter().position(|item| item.key.partition == "page#p").unwrap());
    let partial = MemoryStore::new(Capacity::DYNAMODB);
    at_once(partial.write(&Vec::from_iter(items.into_iter().map(Write::Put)))).unwrap();
    world.start("p 2026-06-03");
    (world, partial)
}

#[test]
fn a_scheduler_does_not_take_the_missing_row_for_damage() {
    let (world, partial) = world_and_partial();
    let turn = |whole| {
        let store = HalfApplied { partial: &partial, whole, is_settled: Cell::new(false) };
        let mut scheduler = Scheduler::new(Host::passive([7; 32]));
        at_once(scheduler.turn(&store, &MemoryOutbox::default(), &[], world.now)).map(drop)
    };
    assert_eq!(turn(&world.store), Ok(()));
    let before = at_once(partial.dump()).unwrap();
    assert!(matches!(turn(&partial), Err(Error::Damaged(_))));
    assert_eq!(at_once(partial.dump()).unwrap(), before);
}

#[test]
fn a_snapshot_is_not_taken_without_the_row() {
    let (world, partial) = world_and_partial();
    let take = |whole| {
        let store = HalfApplied { partial: &partial, whole, is_settled: Cell::new(false) };
        at_once(Snapshot::take(&store, &"default".into(), world.now)).map(drop)
    };
    assert_eq!(take(&world.store), Err(Error::Moved));
    assert!(matches!(take(&partial), Err(Error::Damaged(_))));
}
