//! Makes a backend a store, which passes each call to the table or the database.

use tidegate_store::{Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write};

use super::{Backend, Location};

macro_rules! either {
    ($self:ident, $store:ident => $call:expr) => {
        match &$self.location {
            Location::Stack { store: $store, .. } => $call,
            Location::Embedded { store: $store, .. } => $call,
        }
    };
}

impl Store for Backend {
    fn capacity(&self) -> Capacity {
        either!(self, store => store.capacity())
    }

    // The SDK's futures are large, and unboxed would be part of every future that reads.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        either!(self, store => Box::pin(store.get(keys)).await)
    }

    async fn settle(&self, key: &Key) -> Result<(), StoreError> {
        either!(self, store => Box::pin(store.settle(key)).await)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        either!(self, store => Box::pin(store.scan(scan)).await)
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        either!(self, store => Box::pin(store.dump()).await)
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        either!(self, store => Box::pin(store.commit(transaction)).await)
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        either!(self, store => Box::pin(store.write(writes)).await)
    }
}
