//! Reads the values of `--param` as the types that a pipeline's `params` declare.

use serde_json::Value;

use super::{
    json::{convert, least_bytes},
    yaml,
};
use crate::{
    Name, Params,
    excerpt::quoted,
    limits::{MAX_PARAMS_BYTES, MAX_PAYLOAD_BYTES},
    name::suggest,
    words::as_text,
};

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
    /// `given`, with each text read as the type that these, the declarations of `pipeline`, say.
    pub fn check(&self, pipeline: &Name, given: &Self) -> Result<Self, ParamError> {
        let check_one = |(name, value): (&Name, &Value)| {
            let (pipeline, name) = (pipeline.clone(), name.clone());
            let Some(default) = self.0.get(&name) else {
                return Err(ParamError::Unknown { pipeline, hint: self.hint(&name), name });
            };
            let typed = match value {
                Value::String(text) if !default.is_string() => read_inline_json(text, default),
                _ => Some(value.clone()),
            };
            let (wanted, is_of_type) = type_of(default);
            match typed.filter(is_of_type) {
                Some(typed) => Ok((name, typed)),
                None => {
                    Err(ParamError::WrongType { pipeline, name, wanted, found: as_text(value) })
                }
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
}

/// Reads `true` or `[a, b]` as a pipeline file would. Aliases can make a short text a huge value.
fn read_inline_json(text: &str, default: &Value) -> Option<Value> {
    let read = if default.is_array() { yaml::read_list } else { yaml::read_one };
    let node = (text.len() <= MAX_PARAMS_BYTES).then(|| read(text, 0))??;
    (least_bytes(&node) <= MAX_PAYLOAD_BYTES).then(|| convert(&node))
}

fn type_of(default: &Value) -> (&'static str, fn(&Value) -> bool) {
    match default {
        Value::Bool(_) => ("`true` or `false`", Value::is_boolean),
        Value::Number(_) if default.is_f64() => ("a number", Value::is_number),
        Value::Number(_) => ("a whole number", |it| it.is_i64() || it.is_u64()),
        Value::Array(_) => ("a list such as `a,b` or `[a, b]`", Value::is_array),
        Value::Object(_) => ("a mapping such as `{a: 1}`", Value::is_object),
        Value::String(_) | Value::Null => ("text", Value::is_string),
    }
}
