//! Rows of any size as items of a limited one.
//!
//! A row's first item starts with the number of further items; those start with a marker instead.

use tidegate_model::Instant;

use crate::{Item, Key, MAX_ITEM_BYTES};

const FURTHER: u16 = u16::MAX;
const CHUNK_BYTES: usize = MAX_ITEM_BYTES - size_of::<u16>();

pub(super) fn key(row: &Key, chunk: u16) -> Key {
    Key::new(&row.partition, format!("{}~{chunk}", row.sort))
}

pub fn split(row: &Key, value: &[u8], expires_at: Option<Instant>) -> Vec<Item> {
    let further = u16::try_from(value.len().saturating_sub(1) / CHUNK_BYTES).unwrap_or(FURTHER - 1);
    let item = |(chunk, bytes): (u16, &[u8])| {
        let (key, mark) =
            if chunk == 0 { (row.clone(), further) } else { (key(row, chunk), FURTHER) };
        Item { key, version: 0, value: [&mark.to_le_bytes(), bytes].concat(), expires_at }
    };
    (0..).zip(value.chunks(CHUNK_BYTES)).map(item).collect()
}

/// How many further items a row has, or `None` if this is one of them.
pub(super) fn further(item: &Item) -> Option<u16> {
    item.value.first_chunk().map(|mark| u16::from_le_bytes(*mark)).filter(|mark| *mark != FURTHER)
}

pub fn payload(item: &Item) -> &[u8] {
    item.value.get(size_of::<u16>()..).unwrap_or_default()
}
