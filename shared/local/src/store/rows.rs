//! Reads and writes rows, and notices damage in what it reads.
//!
//! A checksum covers all of a row, but says nothing of a row that a damaged index hides. So keys
//! are in two indexes, and a key is absent, or a range complete, only if both say so. Both checks
//! cost in proportion to what is read, and not to the size of the file.

use std::collections::BTreeSet;

use rusqlite::{Connection, Params, Row, params};
use tidegate_model::Instant;
use tidegate_store::{Item, Key, Scan, digest};

use super::fault::{Fault, Result};

const NOT_IN_BOTH_INDEXES: &str = "is missing from one of the two indexes";

/// One namespace's rows. Whatever reads must be in a transaction, so that a write between the two
/// indexes' answers does not look like damage.
pub(super) struct Rows<'a> {
    pub connection: &'a Connection,
    pub namespace: &'a str,
}

/// The same selection from each index: whole rows from the first, and keys from the second.
struct Selection {
    rows: &'static str,
    keys: &'static str,
}

macro_rules! selection {
    ($rest:literal) => {
        Selection {
            rows: concat!(
                "SELECT part, sort, version, expires_at, value, checksum ",
                "FROM items INDEXED BY keys WHERE namespace = ?1 ",
                $rest
            ),
            keys: concat!(
                "SELECT part, sort FROM items INDEXED BY keys_again WHERE namespace = ?1 ",
                $rest
            ),
        }
    };
}

impl Rows<'_> {
    pub(super) fn find(&self, key: &Key) -> Result<Option<Item>> {
        let selection = selection!("AND part = ?2 AND sort = ?3");
        let values = [self.namespace, &key.partition, &key.sort];
        match self.items(selection.rows, values)?.pop() {
            Some(item) if item.key == *key => Ok(Some(item)),
            None if self.keys(selection.keys, values)?.is_empty() => Ok(None),
            _ => Err(Fault::in_row(key, NOT_IN_BOTH_INDEXES)),
        }
    }

    pub(super) fn scan(&self, scan: &Scan) -> Result<Vec<Item>> {
        let selection = if scan.descending {
            selection!("AND part = ?2 AND sort BETWEEN ?3 AND ?4 ORDER BY sort DESC LIMIT ?5")
        } else {
            selection!("AND part = ?2 AND sort BETWEEN ?3 AND ?4 ORDER BY sort LIMIT ?5")
        };
        let from = scan.from.as_deref().unwrap_or("");
        // Any blob sorts after all text.
        let to: &dyn rusqlite::ToSql = scan.to.as_ref().map_or(&[0_u8], |to| to);
        let limit = scan.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1);
        self.select(&selection, params![self.namespace, scan.partition, from, to, limit])
    }

    pub(super) fn all(&self) -> Result<Vec<Item>> {
        self.select(&selection!("ORDER BY part, sort"), [self.namespace])
    }

    /// Gives each row to `visit`, with only one in memory at a time.
    pub(super) fn for_each(&self, visit: impl FnMut(Item)) -> Result<()> {
        self.visit(selection!("").rows, [self.namespace], visit)
    }

    /// Each row is checked, so that a damaged time cannot have it deleted.
    pub(super) fn expired(&self, now: Instant) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        let sql = selection!("AND expires_at <= ?2").rows;
        self.visit(sql, params![self.namespace, now.0], |item| keys.push(item.key))?;
        Ok(keys)
    }

    pub(super) fn put(&self, item: &Item) -> Result<()> {
        let sql = "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT
                   DO UPDATE SET version = ?4, expires_at = ?5, checksum = ?6, value = ?7";
        self.connection.prepare_cached(sql)?.execute(params![
            self.namespace,
            item.key.partition,
            item.key.sort,
            item.version.cast_signed(),
            item.expires_at.map(|at| at.0),
            checksum(self.namespace, item),
            item.value,
        ])?;
        Ok(())
    }

    pub(super) fn delete(&self, key: &Key) -> Result<()> {
        // A damaged index entry could lead the deletion to another row.
        if self.find(key)?.is_some() {
            let sql = "DELETE FROM items INDEXED BY keys
                       WHERE namespace = ?1 AND part = ?2 AND sort = ?3";
            let values = [self.namespace, &key.partition, &key.sort];
            self.connection.prepare_cached(sql)?.execute(values)?;
        }
        Ok(())
    }

    fn select(&self, selection: &Selection, values: impl Params + Copy) -> Result<Vec<Item>> {
        let items = self.items(selection.rows, values)?;
        let keys = self.keys(selection.keys, values)?;
        if items.iter().map(|item| &item.key).eq(&keys) {
            return Ok(items);
        }
        let first: BTreeSet<_> = items.iter().map(|item| &item.key).collect();
        Err(match first.symmetric_difference(&keys.iter().collect()).next() {
            Some(key) => Fault::in_row(key, NOT_IN_BOTH_INDEXES),
            None => indexes_differ(),
        })
    }

    fn keys(&self, sql: &str, values: impl Params) -> Result<Vec<Key>> {
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query.query_map(values, read_key)?.collect::<rusqlite::Result<_>>()?)
    }

    fn items(&self, sql: &str, values: impl Params) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        self.visit(sql, values, |item| items.push(item))?;
        Ok(items)
    }

    fn visit(&self, sql: &str, values: impl Params, mut visit: impl FnMut(Item)) -> Result<()> {
        let mut query = self.connection.prepare_cached(sql)?;
        let mut rows = query.query(values)?;
        while let Some(row) = rows.next()? {
            let item = read_item(row)?;
            if row.get::<_, i64>(5)? != checksum(self.namespace, &item) {
                return Err(Fault::in_row(&item.key, "does not match its checksum"));
            }
            visit(item);
        }
        Ok(())
    }
}

/// The namespaces that have a row, sorted.
pub(super) fn namespaces(connection: &Connection) -> Result<Vec<String>> {
    let list = |index: &str| -> rusqlite::Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT namespace FROM items INDEXED BY {index} ORDER BY 1");
        connection.prepare(&sql)?.query_map([], |row| row.get(0))?.collect()
    };
    let names = list("keys")?;
    if names == list("keys_again")? { Ok(names) } else { Err(indexes_differ()) }
}

fn indexes_differ() -> Fault {
    Fault::Damaged("its two indexes differ".into())
}

fn read_key(row: &Row) -> rusqlite::Result<Key> {
    Ok(Key { partition: row.get(0)?, sort: row.get(1)? })
}

/// From the columns `part, sort, version, expires_at, value`.
pub(super) fn read_item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        key: read_key(row)?,
        version: row.get::<_, i64>(2)?.cast_unsigned(),
        expires_at: row.get::<_, Option<i64>>(3)?.map(Instant),
        value: row.get(4)?,
    })
}

/// 64 bits of SHA-256 over every field, each after its length. It is part of the file's format.
fn checksum(namespace: &str, item: &Item) -> i64 {
    let expiry = item.expires_at.map(|at| at.0.to_le_bytes());
    let fields: [&[u8]; 6] = [
        namespace.as_bytes(),
        item.key.partition.as_bytes(),
        item.key.sort.as_bytes(),
        &item.version.to_le_bytes(),
        expiry.as_ref().map_or(&[], |bytes| bytes),
        &item.value,
    ];
    let mut bytes = Vec::with_capacity(fields.iter().map(|field| 8 + field.len()).sum());
    for field in fields {
        bytes.extend((field.len() as u64).to_le_bytes());
        bytes.extend(field);
    }
    u64::from_str_radix(&digest(&bytes)[..16], 16).expect("a digest is in hex").cast_signed()
}
