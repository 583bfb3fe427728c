//! Rows as bytes: one byte that says whether the rest is deflated, then JSON or postcard.
//!
//! JSON is for rows that may gain fields. Postcard is for rows written on every event, where
//! each kilobyte is billed.

use std::borrow::Cow;

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

const PLAIN: u8 = 0;
const DEFLATED: u8 = 1;
/// Smaller rows cost one write unit either way.
const DEFLATE_FROM_BYTES: usize = 900;
const MAX_INFLATED_BYTES: usize = 512 << 20;

fn pack(bytes: &[u8]) -> Vec<u8> {
    if bytes.len() < DEFLATE_FROM_BYTES {
        return [&[PLAIN], bytes].concat();
    }
    [&[DEFLATED], &miniz_oxide::deflate::compress_to_vec(bytes, 2)[..]].concat()
}

fn unpack(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    match bytes.split_first() {
        Some((&PLAIN, rest)) => Ok(rest.into()),
        Some((&DEFLATED, rest)) => {
            let inflated =
                miniz_oxide::inflate::decompress_to_vec_with_limit(rest, MAX_INFLATED_BYTES);
            inflated.map(Cow::Owned).map_err(|error| error.to_string())
        }
        _ => Err("unknown encoding".into()),
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    pack(&serde_json::to_vec(value).expect("stored types have only text keys"))
}

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(&unpack(bytes)?).map_err(|error| error.to_string())
}

pub(crate) fn to_compact(value: &impl Serialize) -> Vec<u8> {
    pack(&postcard::to_stdvec(value).expect("compact types have known lengths"))
}

pub(crate) fn from_compact<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(&unpack(bytes)?).map_err(|error| error.to_string())
}

/// A name for `bytes`: 128 bits of SHA-256, in hex.
pub(crate) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}
