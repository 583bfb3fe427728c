//! A pipeline's `params`: values that a command can set for the attempts that it causes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Name, excerpt::quoted, limits::MAX_PARAMS_BYTES, name::suggest, project::read_inline_json,
};

/// Values by name. A declared parameter has the type of its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
pub struct Params(pub BTreeMap<Name, Value>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParamError {
    #[error("{pipeline} has no parameter named {}; {hint}", quoted(name))]
    Unknown { pipeline: Name, name: Name, hint: String },
    #[error("the parameter `{name}` of {pipeline} must be {wanted}, but is {}", quoted(found))]
    WrongType { pipeline: Name, name: Name, wanted: &'static str, found: String },
    #[error("the parameters of {0} exceed the limit of {kib} KiB", kib = MAX_PARAMS_BYTES >> 10)]
    TooLarge(Name),
}

impl Params {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fits(&self) -> bool {
        serde_json::to_string(self).is_ok_and(|json| json.len() <= MAX_PARAMS_BYTES)
    }

    /// `given`, with each text read as the type that these, the declarations of `pipeline`, say.
    pub fn check(&self, pipeline: &Name, given: &Self) -> Result<Self, ParamError> {
        let check_one = |(name, value): (&Name, &Value)| {
            let (pipeline, name) = (pipeline.clone(), name.clone());
            let Some(default) = self.0.get(&name) else {
                return Err(ParamError::Unknown { pipeline, hint: self.hint(&name), name });
            };
            let typed = match value {
                Value::String(text) if !default.is_string() => read_inline_json(text),
                _ => Some(value.clone()),
            };
            let (wanted, is_of_type) = type_of(default);
            match typed.filter(is_of_type) {
                Some(typed) => Ok((name, typed)),
                None => Err(ParamError::WrongType { pipeline, name, wanted, found: text(value) }),
            }
        };
        let checked = Self(given.0.iter().map(check_one).collect::<Result<_, _>>()?);
        self.with(&checked).fits().then_some(checked).ok_or(ParamError::TooLarge(pipeline.clone()))
    }

    fn hint(&self, typed: &str) -> String {
        let names = || self.0.keys().map(Name::as_str);
        match suggest(typed, names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if self.is_empty() => "it declares no `params`".into(),
            None => format!("it has {}", Vec::from_iter(names()).join(", ")),
        }
    }

    /// These with the values of `given`. A name that only `given` has is of another version.
    #[must_use]
    pub fn with(&self, given: &Self) -> Self {
        let pick = |(name, own)| (Name::clone(name), given.0.get(name).unwrap_or(own).clone());
        Self(self.0.iter().map(pick).collect())
    }

    /// ", with a=1", to end a sentence; nothing if there are none.
    pub fn mention(&self) -> String {
        if self.is_empty() { String::new() } else { format!(", with {self}") }
    }

    /// Each as `--param` takes it.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, value)| format!("{name}={}", text(value)))
    }
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.assignments()).join(", "))
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn type_of(default: &Value) -> (&'static str, fn(&Value) -> bool) {
    match default {
        Value::Bool(_) => ("`true` or `false`", Value::is_boolean),
        Value::Number(_) if default.is_f64() => ("a number", Value::is_number),
        Value::Number(_) => ("a whole number", |it| it.is_i64() || it.is_u64()),
        Value::Array(_) => ("a list such as `[a, b]`", Value::is_array),
        Value::Object(_) => ("a mapping such as `{a: 1}`", Value::is_object),
        Value::String(_) | Value::Null => ("text", Value::is_string),
    }
}
