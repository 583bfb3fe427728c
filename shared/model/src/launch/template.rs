//! Parses and checks text and JSON with `{parameters}` in them. `message::fill` fills them in.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ValueError, name::suggest};

const PARAMETERS: &[&str] = &[
    "pipeline",
    "job",
    "shard",
    "period",
    "period_start",
    "period_end",
    "date",
    "year",
    "month",
    "day",
    "hour",
    "attempt",
    "output_id",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(pub(crate) String);

/// JSON whose strings are templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub(crate) Value);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

/// Only a word in braces is a parameter, so JSON, `{2}` and a shell's `${HOME}` stay as they are.
pub(crate) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (open, _) in text.match_indices('{') {
        let Some(name) = word_in_braces(&text[open..]) else { continue };
        let before = &text[done..open];
        if let Some(before) = before.strip_suffix('\\') {
            pieces.push(Piece::Text(before));
            done = open;
        } else if !before.ends_with('$') || is_parameter(name) {
            pieces.extend([Piece::Text(before), Piece::Parameter(name)]);
            done = open + name.len() + 2;
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

fn word_in_braces(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
    let is_word = inside.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_word && inside[end..].starts_with('}')).then(|| &inside[..end])
}

pub(super) fn is_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name) || Input::parse(name).is_some()
}

/// `inputs.[PIPELINE.]JOB.output_id`, or `….output` and the keys below it.
pub(crate) struct Input<'a> {
    pub pipeline: Option<&'a str>,
    pub job: &'a str,
    /// `None` asks for the `output_id`.
    pub keys: Option<Vec<&'a str>>,
}

impl<'a> Input<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let words: Vec<_> = name.strip_prefix("inputs.")?.split('.').collect();
        let (pipeline, job, rest) = match words.as_slice() {
            [job, "output" | "output_id", ..] => (None, *job, &words[1..]),
            [pipeline, job, rest @ ..] => (Some(*pipeline), *job, rest),
            _ => return None,
        };
        let keys = match rest {
            ["output_id"] => None,
            ["output", keys @ ..] => Some(keys.to_vec()),
            _ => return None,
        };
        (!words.contains(&"")).then_some(Self { pipeline, job, keys })
    }
}

/// The parameters in the strings of `json`, at any depth.
pub(crate) fn parameters(json: &Value) -> Vec<&str> {
    match json {
        Value::Array(items) => items.iter().flat_map(parameters).collect(),
        Value::Object(map) => map.values().flat_map(parameters).collect(),
        Value::String(text) => names(text).collect(),
        _ => Vec::new(),
    }
}

/// The parameters in `text`.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Parameter(name) => Some(name),
        Piece::Text(_) => None,
    })
}

pub(super) fn check(text: &str) -> Result<(), ValueError> {
    let jinja = text.match_indices("{{").find_map(|(open, _)| {
        let inside = text[open + 2..].trim_start();
        let is_escaped = text[..open].ends_with('\\');
        (!is_escaped && inside.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(inside)
    });
    if jinja.is_some_and(|inside| inside.contains("}}")) {
        let hint = "write `{period}` or `{date}`; `\\{` keeps a brace as it is";
        return Err(ValueError::new("parameters take single braces", hint));
    }
    let mut previous = "";
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => previous = text,
            Piece::Parameter(name) if previous.ends_with('$') => {
                let hint = format!("write `{{{name}}}`, or `$\\{{{name}}}` for a shell variable");
                return Err(ValueError { message: format!("`${{{name}}}` is ambiguous"), hint });
            }
            Piece::Parameter(name) if !is_parameter(name) => return Err(unknown(name)),
            Piece::Parameter(_) => {}
        }
    }
    Ok(())
}

fn unknown(name: &str) -> ValueError {
    let hint = match suggest(name, PARAMETERS.iter().copied()) {
        Some(meant) => format!("did you mean `{{{meant}}}`?"),
        None if name.starts_with("input") => {
            "write `{inputs.JOB.output.KEY}` or `{inputs.JOB.output_id}`".into()
        }
        None => format!(
            "there are {} and inputs.JOB.output; `\\{{` keeps a brace as it is",
            PARAMETERS.join(", ")
        ),
    };
    ValueError { message: format!("no parameter named `{{{name}}}`"), hint }
}

impl Template {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn uses_inputs(&self) -> bool {
        names(&self.0).any(|name| Input::parse(name).is_some())
    }
}
