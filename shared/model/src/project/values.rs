//! The kinds of value that several keys take, each with its schema and its reader.

use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::{
    keys::{Syntax, syntax},
    problem::{At, Problems, Read, one_of},
    yaml::{Entry, Node},
};
use crate::{
    Millis, Name, Shell,
    excerpt::quoted,
    limits::{MAX_NAME_CHARS, MAX_POOL_SLOTS},
    name,
};

/// Editors read `2024` and `true` as a number and a flag; to Tidegate they are text.
pub(super) const SCALAR: [&str; 3] = ["string", "number", "boolean"];

syntax!(Text -> String, json!({ "type": "string" }), |node, what, _| Ok(node.text(what)?.into()));

syntax!(Description -> (), Text::schema(), |_, _, _| Ok(()));

syntax!(
    Identifier -> Name,
    json!({ "type": SCALAR, "pattern": format!("^[A-Za-z0-9_-]{{1,{MAX_NAME_CHARS}}}$") }),
    |node, what, _| checked_name(node.text(what)?, node.at)
);

syntax!(Flag -> bool, json!({ "type": "boolean" }), |node, what, _| {
    flag(node).ok_or_else(|| node.expected(what, "`true` or `false`"))
});

syntax!(ShellLine -> Shell, Text::schema(), |node, what, _| {
    let shell = |text| Shell::parse(text).map_err(|why| node.at.mistake(why));
    node.text(what).and_then(shell).map_err(|mistake| {
        mistake.hint("write, for example, `shell: sh`, `shell: bash -eu` or `shell: python3`")
    })
});

syntax!(
    Duration -> Millis,
    json!({ "type": "string", "examples": ["90s", "10m", "1h30m"] }),
    |node, what, _| {
        let text = node.text(what).map_err(|_| node.expected(what, "a duration such as `10m`"))?;
        node.at.parsed(text.parse()).map_err(|mistake| {
            let is_number = text.parse::<f64>().is_ok();
            if is_number { mistake.reword(format!("{what} needs a unit")) } else { mistake }
        })
    }
);

syntax!(PositiveDuration -> Millis, Duration::schema(), |node, what, problems| {
    match Duration::read(node, what, problems)? {
        Millis::ZERO => Err(node.expected(what, "more than zero")),
        duration => Ok(duration),
    }
});

pub(super) struct Whole<const MIN: u32, const MAX: u32>;
pub(super) type Slots = Whole<1, MAX_POOL_SLOTS>;

impl<const MIN: u32, const MAX: u32> Syntax for Whole<MIN, MAX> {
    type Value = u32;

    fn schema() -> Json {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }

    fn read(node: &Node, what: &str, _: &mut Problems) -> Read<u32> {
        let number = node.text(what).ok().and_then(|text| text.trim().parse().ok());
        number
            .filter(|number| (MIN..=MAX).contains(number))
            .ok_or_else(|| node.expected(what, &format!("a whole number from {MIN} to {MAX}")))
    }
}

pub(super) fn flag(node: &Node) -> Option<bool> {
    match node.text("").ok()?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Reads one of a fixed set of words, in any case.
pub(super) fn choice<T: Copy>(node: &Node, what: &str, choices: &[(&str, T)]) -> Read<T> {
    let text = node.text(what).unwrap_or_default().trim();
    let words = || choices.iter().map(|(word, _)| *word);
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let close = name::suggest(text, words()).map(|word| format!("did you mean `{word}`?"));
        node.expected(what, &one_of(words())).maybe_hint(close)
    })
}

pub(super) fn choice_schema<T>(choices: &[(&str, T)]) -> Json {
    json!({ "enum": Vec::from_iter(choices.iter().map(|(word, _)| word)) })
}

/// The entries of a mapping whose keys are names. The caller reads their values one at a time.
pub(super) type Entries = Rc<[Entry]>;

pub(super) fn by_name_schema(value: Json) -> Json {
    json!({ "type": "object", "propertyNames": Identifier::schema(), "additionalProperties": value })
}

pub(super) fn checked_name(text: &str, at: At) -> Read<Name> {
    let mistake = |why: &str| at.mistake(format!("{} cannot be a name: {why}", quoted(text)));
    if text.is_empty() {
        Err(at.mistake("a name cannot be empty"))
    } else if text.chars().count() > MAX_NAME_CHARS {
        Err(mistake(&format!("it exceeds the limit of {MAX_NAME_CHARS} characters")))
    } else if let Some(odd) = text.chars().find(|c| !name::allows(*c)) {
        Err(mistake(&format!("it holds {odd:?}"))
            .hint("names are letters (A to Z), digits, `_` and `-`"))
    } else if text == "all" {
        Err(mistake("it is reserved"))
    } else {
        Ok(text.into())
    }
}

/// The name that a key declares. A bad one is reported and kept, so that references to it
/// cause no further mistakes.
pub(super) fn declared_name(entry: &Entry, problems: &mut Problems) -> Name {
    problems.ok(checked_name(&entry.key, entry.at)).unwrap_or_else(|| (*entry.key).into())
}
