//! Names that are made from content.

use sha2::{Digest, Sha256};

use crate::format::DEFLATED;

/// A name for `bytes`: 128 bits of SHA-256, in hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// A name for a row that leaves out its format, so that an upgrade makes no new version of a
/// project that has not changed.
pub fn digest_of_row(row: &[u8]) -> String {
    let (mark, rest) = row.split_first().unwrap_or((&0, row));
    digest(&[&[mark & DEFLATED], rest].concat())
}
