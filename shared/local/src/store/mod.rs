//! The embedded store: one SQLite file, shared by any number of processes.

mod fault;
mod layout;
mod rows;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use tidegate_model::Instant;
use tidegate_store::{Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write};

use self::{fault::Fault, rows::Rows};

/// One namespace of a state file. Its futures are always ready: no runtime is needed.
pub struct SqliteStore {
    connection: Connection,
    namespace: String,
    path: PathBuf,
}

impl SqliteStore {
    /// Opens the file, creating or upgrading it if need be.
    pub fn open(path: &Path, namespace: &str) -> Result<Self, StoreError> {
        // Without the URI flag, a folder named `file:…` is only a folder.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Self::prepare(Connection::open_with_flags(path, flags), path, namespace)
    }

    /// A store that lasts as long as this value.
    pub fn in_memory(namespace: &str) -> Result<Self, StoreError> {
        Self::prepare(Connection::open_in_memory(), Path::new("memory"), namespace)
    }

    fn prepare(
        connection: rusqlite::Result<Connection>,
        path: &Path,
        namespace: &str,
    ) -> Result<Self, StoreError> {
        let connection = connection.map_err(|error| Fault::from(error).explain(path))?;
        layout::set_up(&connection).map_err(|fault| fault.explain(path))?;
        Ok(Self { connection, namespace: namespace.into(), path: path.into() })
    }

    /// Drops the namespace's expired items, and says how many there were.
    pub fn sweep(&self, now: Instant) -> Result<usize, StoreError> {
        self.change(|rows| {
            let expired = rows.expired(now)?;
            expired.iter().try_for_each(|key| rows.delete(key))?;
            Ok(expired.len())
        })
    }

    /// Every namespace of the file that has an item, sorted.
    pub fn namespaces(&self) -> Result<Vec<String>, StoreError> {
        self.read(|rows| rows::namespaces(rows.connection))
    }

    /// Looks for damage in the whole file. Any other read checks only what it touches.
    pub fn verify(&self) -> Result<(), StoreError> {
        self.read(|&Rows { connection, .. }| {
            for namespace in &rows::namespaces(connection)? {
                Rows { connection, namespace }.for_each(drop)?;
            }
            layout::check_structure(connection)
        })
    }

    fn read<T>(&self, body: impl FnOnce(&Rows) -> fault::Result<T>) -> Result<T, StoreError> {
        self.transaction("BEGIN", body)
    }

    fn change<T>(&self, body: impl FnOnce(&Rows) -> fault::Result<T>) -> Result<T, StoreError> {
        self.transaction("BEGIN IMMEDIATE", body)
    }

    fn transaction<T>(
        &self,
        begin: &str,
        body: impl FnOnce(&Rows) -> fault::Result<T>,
    ) -> Result<T, StoreError> {
        let rows = Rows { connection: &self.connection, namespace: &self.namespace };
        layout::atomically(&self.connection, begin, || body(&rows))
            .map_err(|fault| fault.explain(&self.path))
    }
}

fn apply(rows: &Rows, writes: &[Write]) -> fault::Result<()> {
    writes.iter().try_for_each(|write| match write {
        Write::Put(item) => rows.put(item),
        Write::Delete(key) => rows.delete(key),
    })
}

impl Store for SqliteStore {
    fn capacity(&self) -> Capacity {
        Capacity::UNLIMITED
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        self.read(|rows| keys.iter().map(|key| rows.find(key)).collect())
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        self.read(|rows| rows.scan(scan))
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.read(|rows| rows.all())
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        let outcome = self.change(|rows| {
            let stored = rows.find(&transaction.guard.key)?.map(|item| item.version);
            if stored != transaction.expected {
                return Ok(Commit::Refused);
            }
            rows.put(&transaction.guard)?;
            apply(rows, &transaction.writes)?;
            Ok(Commit::Applied)
        });
        outcome.unwrap_or_else(Commit::Unknown)
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        if writes.is_empty() {
            return Ok(());
        }
        self.change(|rows| apply(rows, writes))
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn a_full_disk_is_named_and_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&folder.path().join("db"), "default").unwrap();
        let item = |sort, version, bytes| Item {
            key: Key::new("p", sort),
            version,
            value: vec![1; bytes],
            expires_at: None,
        };
        block_on(store.write(&[Write::Put(item("head", 1, 1))])).unwrap();
        let writes = vec![Write::Put(item("large", 2, 300_000))];
        let transaction = Transaction { guard: item("head", 2, 1), expected: Some(1), writes };

        store.connection.pragma_update(None, "max_page_count", 10).unwrap();
        let Commit::Unknown(error) = block_on(store.commit(&transaction)) else { panic!() };
        assert!(error.0.contains("is full"), "{error}");
        assert_eq!(block_on(store.dump()), Ok(vec![item("head", 1, 1)]));

        store.connection.pragma_update(None, "max_page_count", 1000).unwrap();
        assert_eq!(block_on(store.commit(&transaction)), Commit::Applied);
    }
}
