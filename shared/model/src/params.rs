//! A pipeline's `params`: values that a command can set for the attempts that it causes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Name, limits::MAX_PARAMS_BYTES, words::as_text};

/// Values by name. A declared parameter has the type of its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Params(pub BTreeMap<Name, Value>);

impl Params {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fits(&self) -> bool {
        serde_json::to_string(self).is_ok_and(|json| json.len() <= MAX_PARAMS_BYTES)
    }

    /// These with the values of `given`. A name that only `given` has is of another version.
    #[must_use]
    pub fn with(&self, given: &Self) -> Self {
        let pick = |(name, own)| (Name::clone(name), given.0.get(name).unwrap_or(own).clone());
        Self(self.0.iter().map(pick).collect())
    }

    /// Those whose values are not the `defaults`.
    #[must_use]
    pub fn beyond(&self, defaults: &Self) -> Self {
        let mut given = self.clone();
        given.0.retain(|name, value| defaults.0.get(name).is_some_and(|default| default != value));
        given
    }

    /// ", with a=1", to end a sentence; nothing if there are none.
    pub fn mention(&self) -> String {
        if self.is_empty() { String::new() } else { format!(", with {self}") }
    }

    /// Each as `--param` takes it.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, value)| format!("{name}={}", as_text(value)))
    }
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.assignments()).join(", "))
    }
}
