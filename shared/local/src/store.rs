//! The embedded store: one SQLite file, shared by any number of processes.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use tidegate_model::Instant;
use tidegate_store::{Capacity, Commit, Item, Key, Scan, Store, StoreError, Transaction, Write};

/// "Tide", which tells our file from another program's database.
const APPLICATION_ID: i32 = 0x5469_6465;
/// The layout of the file. What the items hold has the engine's own format version.
const FORMAT: i32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

// Values stay out of the key's index, so a look-up never reads past a large one.
const SCHEMA: &str = "
    CREATE TABLE items (
        namespace TEXT NOT NULL, part TEXT NOT NULL, sort TEXT NOT NULL,
        version INTEGER NOT NULL, expires_at INTEGER, value BLOB NOT NULL,
        UNIQUE (namespace, part, sort)
    ) STRICT";

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT part, sort, version, expires_at, value FROM items WHERE namespace = ?1 ",
            $rest
        )
    };
}

/// One namespace of a state file. Its futures are always ready: no runtime is needed.
pub struct SqliteStore {
    connection: Connection,
    namespace: String,
    path: PathBuf,
}

impl SqliteStore {
    /// Opens the file, creating it if need be.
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
        let connection = connection.map_err(|error| explain(path, &error))?;
        let store = Self { connection, namespace: namespace.into(), path: path.into() };
        let path = path.display();
        match store.explained(store.set_up())? {
            (APPLICATION_ID, FORMAT) => Ok(store),
            (APPLICATION_ID, format) => Err(StoreError(format!(
                "{path} has format {format}, and this Tidegate reads format {FORMAT}; \
                 install a newer Tidegate"
            ))),
            _ => Err(StoreError(format!(
                "{path} is another program's database; choose another folder with --state"
            ))),
        }
    }

    /// Gives the file's application and format. Only a blank file is written to.
    fn set_up(&self) -> rusqlite::Result<(i32, i32)> {
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        // With a write-ahead log, a commit then survives a killed process without waiting for the
        // disk. A power cut can lose the last commits, but never part of one.
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        if self.is_blank()? {
            self.use_write_ahead_log()?;
            self.atomically("BEGIN IMMEDIATE", || {
                if self.is_blank()? {
                    self.connection.execute_batch(SCHEMA)?;
                    self.connection.pragma_update(None, "application_id", APPLICATION_ID)?;
                    self.connection.pragma_update(None, "user_version", FORMAT)?;
                }
                Ok(())
            })?;
        }
        let pragma = |name| self.connection.pragma_query_value(None, name, |row| row.get(0));
        Ok((pragma("application_id")?, pragma("user_version")?))
    }

    fn is_blank(&self) -> rusqlite::Result<bool> {
        self.connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))
    }

    /// SQLite does not wait for the lock that this takes, and two first commands can meet here.
    fn use_write_ahead_log(&self) -> rusqlite::Result<()> {
        let started = std::time::Instant::now();
        loop {
            match self.connection.pragma_update(None, "journal_mode", "WAL") {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < BUSY_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                done => return done,
            }
        }
    }

    /// Drops the namespace's expired items, and says how many there were.
    pub fn sweep(&self, now: Instant) -> Result<usize, StoreError> {
        let sql = "DELETE FROM items WHERE namespace = ?1 AND expires_at <= ?2";
        self.explained(self.connection.execute(sql, params![self.namespace, now.0]))
    }

    fn explained<T>(&self, result: rusqlite::Result<T>) -> Result<T, StoreError> {
        result.map_err(|error| explain(&self.path, &error))
    }

    fn atomically<T>(
        &self,
        begin: &str,
        body: impl FnOnce() -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let execute = |sql| self.connection.prepare_cached(sql)?.execute([]);
        execute(begin)?;
        let result = body().and_then(|value| execute("COMMIT").map(|_| value));
        // Some errors, such as a full disk, roll back by themselves.
        if !self.connection.is_autocommit() {
            execute("ROLLBACK")?;
        }
        result
    }

    fn find(&self, key: &Key) -> rusqlite::Result<Option<Item>> {
        let mut query = self.connection.prepare_cached(select!("AND part = ?2 AND sort = ?3"))?;
        query.query_row([&self.namespace, &key.partition, &key.sort], read_item).optional()
    }

    fn select(&self, sql: &str, values: impl rusqlite::Params) -> Result<Vec<Item>, StoreError> {
        let rows = || self.connection.prepare_cached(sql)?.query_map(values, read_item)?.collect();
        self.explained(rows())
    }

    fn put(&self, item: &Item) -> rusqlite::Result<usize> {
        let sql = "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO UPDATE SET version = ?4, expires_at = ?5, value = ?6";
        self.connection.prepare_cached(sql)?.execute(params![
            self.namespace,
            item.key.partition,
            item.key.sort,
            item.version.cast_signed(),
            item.expires_at.map(|at| at.0),
            item.value,
        ])
    }

    fn delete(&self, key: &Key) -> rusqlite::Result<usize> {
        let sql = "DELETE FROM items WHERE namespace = ?1 AND part = ?2 AND sort = ?3";
        self.connection.prepare_cached(sql)?.execute([&self.namespace, &key.partition, &key.sort])
    }

    fn apply(&self, writes: &[Write]) -> rusqlite::Result<()> {
        for write in writes {
            match write {
                Write::Put(item) => self.put(item)?,
                Write::Delete(key) => self.delete(key)?,
            };
        }
        Ok(())
    }
}

impl Store for SqliteStore {
    fn capacity(&self) -> Capacity {
        Capacity::UNLIMITED
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        let find_all = || keys.iter().map(|key| self.find(key)).collect();
        // One read lock for all keys is quicker than one each.
        self.explained(if keys.len() > 1 { self.atomically("BEGIN", find_all) } else { find_all() })
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        let sql = if scan.descending {
            select!("AND part = ?2 AND sort BETWEEN ?3 AND ?4 ORDER BY sort DESC LIMIT ?5")
        } else {
            select!("AND part = ?2 AND sort BETWEEN ?3 AND ?4 ORDER BY sort LIMIT ?5")
        };
        let from = scan.from.as_deref().unwrap_or("");
        // Any blob sorts after all text.
        let to: &dyn rusqlite::ToSql = scan.to.as_ref().map_or(&[0_u8], |to| to);
        let limit = scan.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1);
        self.select(sql, params![self.namespace, scan.partition, from, to, limit])
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.select(select!(""), [&self.namespace])
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        let outcome = self.atomically("BEGIN IMMEDIATE", || {
            let stored = self.find(&transaction.guard.key)?.map(|item| item.version);
            if stored != transaction.expected {
                return Ok(Commit::Refused);
            }
            self.put(&transaction.guard)?;
            self.apply(&transaction.writes)?;
            Ok(Commit::Applied)
        });
        self.explained(outcome).unwrap_or_else(Commit::Unknown)
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        if writes.is_empty() {
            return Ok(());
        }
        self.explained(self.atomically("BEGIN IMMEDIATE", || self.apply(writes)))
    }
}

fn read_item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        key: Key { partition: row.get(0)?, sort: row.get(1)? },
        version: row.get::<_, i64>(2)?.cast_unsigned(),
        expires_at: row.get::<_, Option<i64>>(3)?.map(Instant),
        value: row.get(4)?,
    })
}

fn explain(path: &Path, error: &rusqlite::Error) -> StoreError {
    let path = path.display();
    StoreError(match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => format!(
            "the disk that holds {path} is full; what was recorded is safe, so free some space \
             and try again"
        ),
        Some(ErrorCode::SystemIoFailure) => format!(
            "cannot read or write {path}: the disk may be full, or a quota or file size limit \
             reached; what was recorded is safe"
        ),
        Some(ErrorCode::NotADatabase) => {
            format!("{path} is not a Tidegate store; choose another folder with --state")
        }
        Some(ErrorCode::DatabaseCorrupt) => {
            format!("{path} is damaged; restore a snapshot into a new state folder")
        }
        Some(ErrorCode::DatabaseBusy) => format!(
            "another process has kept {path} locked for a minute; end that process, and try again"
        ),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            format!("cannot open {path} for writing; check its permissions and its folder's")
        }
        _ => format!("{path}: {error}"),
    })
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
