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
    "complete_through",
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
        let before = &text[done..open];
        if let Some(before) = before.strip_suffix('\\').filter(|_| needs_escape(&text[open..])) {
            pieces.push(Piece::Text(before));
            done = open;
        } else if let Some(name) = word_in_braces(&text[open..])
            && (!before.ends_with('$') || is_parameter(name))
        {
            pieces.extend([Piece::Text(before), Piece::Parameter(name)]);
            done = open + name.len() + 2;
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// Whether a backslash before this text, which starts with `{`, only keeps that brace as it is.
fn needs_escape(text: &str) -> bool {
    word_in_braces(text).is_some() || (is_jinja(text) && word_in_braces(&text[1..]).is_none())
}

fn is_jinja(text: &str) -> bool {
    let inside = text.strip_prefix("{{").map(str::trim_start);
    inside.is_some_and(|inside| inside.starts_with(|c: char| c.is_ascii_alphabetic()))
}

/// The template that gives exactly `text`.
pub fn escaped(text: &str) -> String {
    let spell =
        |(at, c)| (c == '{' && needs_escape(&text[at..])).then_some('\\').into_iter().chain([c]);
    text.char_indices().flat_map(spell).collect()
}

pub(crate) fn word_in_braces(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
    let is_word = inside.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_word && inside[end..].starts_with('}')).then(|| &inside[..end])
}

pub(crate) fn is_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name) || Input::parse(name).is_some() || param_name(name).is_some()
}

/// The mistake of writing a value `{name}` without quotes.
pub(crate) fn unquoted(name: &str) -> ValueError {
    ValueError::new(
        format!("YAML reads a bare {{{name}}} as a mapping"),
        format!("write \"{{{name}}}\""),
    )
}

/// `full` for `params.full`.
pub(crate) fn param_name(name: &str) -> Option<&str> {
    name.strip_prefix("params.")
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
pub(super) fn parameters(json: &Value) -> Vec<&str> {
    match json {
        Value::Array(items) => items.iter().flat_map(parameters).collect(),
        Value::Object(map) => map.values().flat_map(parameters).collect(),
        Value::String(text) => names(text).collect(),
        _ => Vec::new(),
    }
}

/// The parameters in `text`.
pub(crate) fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Parameter(name) => Some(name),
        Piece::Text(_) => None,
    })
}

pub(crate) fn check(text: &str) -> Result<(), ValueError> {
    let mut opens = text.match_indices("{{").map(|(open, _)| text.split_at(open));
    let jinja = opens.find(|(before, rest)| !before.ends_with('\\') && is_jinja(rest));
    if jinja.is_some_and(|(_, rest)| rest.contains("}}")) {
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
            "there are {}, inputs.JOB.output, params.NAME and vars.NAME; `\\{{` keeps a brace as it is",
            PARAMETERS.join(", ")
        ),
    };
    ValueError { message: format!("no parameter named `{{{name}}}`"), hint }
}

impl Template {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it takes a value that can be any text.
    pub(super) fn takes_free_text(&self) -> bool {
        names(&self.0).any(|name| Input::parse(name).is_some() || param_name(name).is_some())
    }
}
