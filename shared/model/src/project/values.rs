//! Reads nodes as the kinds of value that keys take.

use std::ops::RangeInclusive;

use super::{
    problem::{At, Mistake, Problems, one_of},
    yaml::{Entry, Node, Value},
};
use crate::{
    Millis, Moment, Name, excerpt::quoted, limits::MAX_NAME_CHARS, name, time::parse_time_of_day,
};

pub(super) type Read<T> = Result<T, Mistake>;

/// Keys that other schedulers use for what Tidegate has under another name.
const OTHER_WORDS: &[(&str, &str)] = &[
    ("after", "needs"),
    ("catchup", "catch_up"),
    ("cmd", "run"),
    ("command", "run"),
    ("cron", "schedule"),
    ("deadline", "by"),
    ("dependencies", "needs"),
    ("depends", "needs"),
    ("depends_on", "needs"),
    ("duration", "estimate"),
    ("name", "pipeline"),
    ("pool", "uses"),
    ("pools", "uses"),
    ("requires", "needs"),
    ("retry", "retries"),
    ("schedule_interval", "schedule"),
    ("script", "run"),
    ("size", "slots"),
    ("start_date", "since"),
    ("steps", "jobs"),
    ("tasks", "jobs"),
    ("tz", "timezone"),
    ("upstream", "needs"),
];

/// A mapping whose keys have been checked against those that it may have.
pub(super) struct Fields<'a> {
    node: &'a Node,
    /// Whether a key was unknown. It may be the one that is missing, so that goes unsaid.
    pub has_unknown: bool,
}

impl<'a> Fields<'a> {
    /// Keys that start with `x-` are left to the user, as a home for anchors.
    pub fn new(node: &'a Node, what: &str, keys: &[&str], problems: &mut Problems) -> Option<Self> {
        let mut has_unknown = false;
        for entry in problems.ok(node.entries(what))? {
            if !keys.contains(&&*entry.key) && !is_extension(&entry.key) {
                has_unknown = true;
                let message = format!("unknown key {} in {what}", quoted(&entry.key));
                let hint = key_hint(&entry.key, keys, problems);
                problems.error(Mistake::new(entry.at, message).maybe_hint(hint));
            }
        }
        Some(Self { node, has_unknown })
    }

    /// The entry, even if it has no value.
    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.node.entry(key)
    }

    /// A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    pub fn read<T>(
        &self,
        key: &str,
        problems: &mut Problems,
        read: impl FnOnce(&'a Node, &str) -> Read<T>,
    ) -> Option<T> {
        problems.ok(read(self.get(key)?, &format!("`{key}`")))
    }

    /// Reports `key` at `at` if it is absent; `example` is a value for it.
    pub fn require(&self, key: &str, example: &str, at: At, problems: &mut Problems) {
        let mistake = match self.entry(key) {
            Some(entry) if entry.value.is_null() => {
                Mistake::new(entry.at, format!("`{key}` has no value"))
            }
            None if !self.has_unknown => Mistake::new(at, format!("`{key}` is missing")),
            _ => return,
        };
        problems.error(mistake.hint(format!("write, for example, `{key}: {example}`")));
    }
}

pub(super) fn is_extension(key: &str) -> bool {
    key.starts_with("x-")
}

fn key_hint(typed: &str, keys: &[&str], problems: &mut Problems) -> Option<String> {
    let other_word = OTHER_WORDS.iter().find(|(word, key)| *word == typed && keys.contains(key));
    other_word
        .map(|(_, key)| format!("did you mean `{key}`?"))
        .or_else(|| problems.suggest(typed, keys.iter().copied()))
        .or_else(|| (!problems.is_full()).then(|| format!("use {}", one_of(keys.iter().copied()))))
}

/// `what` names the value in messages, such as "`retries`" or "a job".
impl Node {
    pub fn expected(&self, what: &str, wanted: &str) -> Mistake {
        let found = match &self.value {
            Value::Scalar { text, .. } if text.trim().is_empty() => "empty".into(),
            Value::Scalar { text, .. } => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        Mistake::new(self.at, format!("{what} must be {wanted}, but is {found}"))
    }

    pub fn entries(&self, what: &str) -> Read<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected(what, "a mapping")),
        }
    }

    /// A list's items; anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn text(&self, what: &str) -> Read<&str> {
        match &self.value {
            Value::Scalar { text, .. } if !text.trim().is_empty() => Ok(text),
            _ => Err(self.expected(what, "text")),
        }
    }

    pub fn name(&self, what: &str) -> Read<Name> {
        checked_name(self.text(what)?, self.at)
    }

    pub fn flag(&self, what: &str) -> Read<bool> {
        match self.text(what).unwrap_or_default().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.expected(what, "`true` or `false`")),
        }
    }

    pub fn whole(&self, what: &str, range: RangeInclusive<u32>) -> Read<u32> {
        let number = self.text(what).ok().and_then(|text| text.trim().parse().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(
                what,
                &format!("a whole number from {} to {}", range.start(), range.end()),
            )
        })
    }

    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Read<T> {
        let text = self.text(what).unwrap_or_default().trim();
        let words = || choices.iter().map(|(word, _)| *word);
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let close = name::suggest(text, words()).map(|word| format!("did you mean `{word}`?"));
            self.expected(what, &one_of(words())).maybe_hint(close)
        })
    }

    pub fn shell(&self, what: &str) -> Read<crate::Shell> {
        let hint = "write, for example, `shell: sh`, `shell: bash -eu` or `shell: python3`";
        let text = self.text(what).map_err(|mistake| mistake.hint(hint))?;
        crate::Shell::parse(text).map_err(|why| Mistake::new(self.at, why).hint(hint))
    }

    pub fn duration(&self, what: &str) -> Read<Millis> {
        let text = self.text(what).map_err(|_| self.expected(what, "a duration such as `10m`"))?;
        if text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            let mistake = Mistake::new(self.at, format!("{what} needs a unit"));
            return Err(mistake.hint(format!("write `{text}s`, `{text}m` or `{text}h`")));
        }
        text.parse().map_err(|error| Mistake::in_value(self.at, error))
    }

    pub fn positive_duration(&self, what: &str) -> Read<Millis> {
        let duration = self.duration(what)?;
        if duration == Millis::ZERO {
            Err(self.expected(what, "more than zero"))
        } else {
            Ok(duration)
        }
    }

    /// A time of day, or a duration from the period's end.
    pub fn moment(&self, what: &str) -> Read<Moment> {
        let text = self.text(what)?.trim().to_ascii_lowercase();
        if text.contains(':') || text.ends_with("am") || text.ends_with("pm") {
            return parse_time_of_day(&text)
                .map(Moment::LocalTime)
                .map_err(|error| Mistake::in_value(self.at, error));
        }
        self.duration(what).map(Moment::AfterEnd).map_err(|mistake| {
            mistake.hint("write a local time such as `\"06:00\"`, or a duration from the period's end such as `6h`")
        })
    }
}

pub(super) fn checked_name(text: &str, at: At) -> Read<Name> {
    let mistake = |why: &str| Mistake::new(at, format!("{} cannot be a name: {why}", quoted(text)));
    if text.is_empty() {
        Err(Mistake::new(at, "a name cannot be empty"))
    } else if text.chars().count() > MAX_NAME_CHARS {
        Err(mistake(&format!("it passes the limit of {MAX_NAME_CHARS} characters")))
    } else if let Some(odd) = text.chars().find(|c| !crate::name::allows(*c)) {
        Err(mistake(&format!("it holds {odd:?}"))
            .hint("names are letters (A to Z), digits, `_` and `-`"))
    } else if text == "all" {
        Err(mistake("it is reserved"))
    } else {
        Ok(text.into())
    }
}

/// The name that a key declares. A bad one is reported and kept, so that its uses raise no more.
pub(super) fn declared_name(entry: &Entry, problems: &mut Problems) -> Name {
    problems.ok(checked_name(&entry.key, entry.at)).unwrap_or_else(|| (*entry.key).into())
}
