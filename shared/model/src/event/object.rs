//! JSON objects with their values unread. That keeps duplicate keys visible and numbers exact,
//! and an extra key that cannot be read does no harm.

use std::{collections::BTreeSet, fmt};

use serde::{Deserializer, de};
use serde_json::{Value, value::RawValue};

use super::not_json;
use crate::excerpt::quoted;

/// Leaves room, within the JSON reader's own limit, for the messages that carry a value onwards.
const MAX_DEPTH: usize = 32;

pub(super) struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a RawValue) -> Result<Self, String> {
        json.deserialize_map(Entries).map(Self).map_err(not_json)
    }

    pub fn check_unique(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        self.0.iter().find(|(key, _)| !seen.insert(key)).map_or(Ok(()), |(key, _)| Err(twice(key)))
    }

    /// The value of `key` as spelled, unless it is null.
    pub fn exact(&self, key: &str) -> Option<&'a RawValue> {
        self.present().find(|(name, _)| name == key).map(|(_, value)| *value)
    }

    /// The value of `key` in any style (`started_at`, `startedAt`, `StartedAt`), unless it is null.
    pub fn get(&self, key: &str) -> Result<Option<&'a RawValue>, String> {
        let mut found = self.present().filter(|(name, _)| letters(name).eq(letters(key)));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(twice(key)),
            (entry, None) => Ok(entry.map(|(_, value)| *value)),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.present().map(|(key, _)| key.as_str())
    }

    fn present(&self) -> impl Iterator<Item = &(String, &'a RawValue)> {
        self.0.iter().filter(|(_, value)| value.get() != "null")
    }
}

/// A word without its case and separators.
pub(super) fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase())
}

fn twice(key: &str) -> String {
    format!("duplicate key {}: it is not clear which value is meant", quoted(key))
}

/// A string, or a number as it was written, less the `.0` that data frames add to whole ones.
pub(super) fn text(json: &RawValue) -> Option<String> {
    match json.get().as_bytes().first()? {
        b'-' | b'0'..=b'9' => Some(json.get().trim_end_matches(".0").into()),
        _ => serde_json::from_str(json.get()).ok(),
    }
}

/// A whole value, with no duplicate key at any depth.
pub(super) fn value(json: &RawValue) -> Result<Value, String> {
    check(json, 0)?;
    serde_json::from_str(json.get()).map_err(not_json)
}

fn check(json: &RawValue, depth: usize) -> Result<(), String> {
    let children = match json.get().as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => {
            return Err(format!("a value is nested over {MAX_DEPTH} deep, the limit"));
        }
        Some(b'{') => {
            let object = Object::parse(json)?;
            object.check_unique()?;
            object.0.into_iter().map(|(_, value)| value).collect()
        }
        Some(b'[') => serde_json::from_str(json.get()).map_err(not_json)?,
        _ => Vec::new(),
    };
    children.into_iter().try_for_each(|child| check(child, depth + 1))
}

struct Entries;

impl<'de> de::Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: de::MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
