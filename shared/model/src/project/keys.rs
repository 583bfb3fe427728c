//! Declares the keys of a YAML mapping once, for both the parser and the JSON Schema.
//!
//! [`mapping!`] makes a struct with a field for each key. The field's doc comment is the key's
//! description in editors, and its [`Syntax`] gives the schema of the value and reads it.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value as Json, json};

use super::{
    problem::{At, Problems, Read, one_of},
    yaml::Node,
};
use crate::excerpt::quoted;

/// Keys that other schedulers use for what Tidegate has under another name.
const OTHER_WORDS: &[(&str, &str)] = &[
    ("after", "needs"),
    ("catchup", "catch_up"),
    ("cmd", "run"),
    ("command", "run"),
    ("cron", "schedule"),
    ("cwd", "dir"),
    ("deadline", "by"),
    ("default_args", "defaults"),
    ("dependencies", "needs"),
    ("depends", "needs"),
    ("depends_on", "needs"),
    ("duration", "estimate"),
    ("environment", "env"),
    ("matrix", "shards"),
    ("name", "pipeline"),
    ("parameters", "params"),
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
    ("variables", "vars"),
    ("workdir", "dir"),
    ("working-directory", "dir"),
    ("working_dir", "dir"),
    ("working_directory", "dir"),
];

/// One way to write a value.
pub(super) trait Syntax {
    type Value;

    fn schema() -> Json;

    /// `what` names the value in messages. Mistakes that leave a usable value go to `problems`.
    fn read(node: &Node, what: &str, problems: &mut Problems) -> Read<Self::Value>;
}

/// Declares a [`Syntax`] from its schema and its reader.
macro_rules! syntax {
    ($(#[$doc:meta])* $name:ident -> $value:ty, $schema:expr, $read:expr) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl $crate::project::keys::Syntax for $name {
            type Value = $value;

            fn schema() -> serde_json::Value {
                $schema
            }

            fn read(node: &Node, what: &str, problems: &mut Problems) -> Read<$value> {
                let read: fn(&Node, &str, &mut Problems) -> Read<$value> = $read;
                read(node, what, problems)
            }
        }
    };
}
pub(super) use syntax;

/// Declares a mapping. `requires` gives an example value for each key that must be present, and
/// `also` names further keys, which the caller reads itself.
macro_rules! mapping {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident requires [$($required:tt: $example:tt),*] $(also $more:ident)? {
            $($(#[$doc:meta])* $key:ident: $syntax:ty,)*
        }
    ) => {
        #[derive(schemars::JsonSchema)]
        #[schemars(deny_unknown_fields)]
        #[schemars(extend("required" = [$($required),*], "patternProperties" = {"^x-": {}}))]
        #[allow(dead_code, reason = "some keys, such as `description`, are only for people")]
        $(#[$meta])*
        $vis struct $name {
            $($(#[$doc])* $key: $crate::project::keys::Key<$syntax>,)*
            #[schemars(skip)]
            has_unknown_key: bool,
        }

        impl $name {
            pub(super) const KEYS: &[&str] = &[$($crate::project::keys::key_name(stringify!($key))),*];

            /// `None` if the node is not a mapping. A missing key is reported at `at`.
            pub(super) fn read(node: &Node, what: &str, at: At, problems: &mut Problems) -> Option<Self> {
                problems.ok(node.entries(what))?;
                let known = [Self::KEYS $(, $more)?];
                let required = [$(($required, $example)),*];
                Some(Self {
                    has_unknown_key: $crate::project::keys::check(node, what, at, &known, &required, problems),
                    $($key: $crate::project::keys::Key::read(node, stringify!($key), problems),)*
                })
            }
        }
    };
}
pub(super) use mapping;

/// A field's name without the `r#` that a Rust keyword needs.
pub(super) const fn key_name(field: &str) -> &str {
    if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field }
}

/// One key of a mapping, as read. A key with no value counts as absent.
pub(super) struct Key<S: Syntax> {
    pub name: &'static str,
    /// The position of the value, unless the key is absent.
    pub at: Option<At>,
    /// `None` if the key is absent, or if its value is wrong, which has then been reported.
    pub value: Option<S::Value>,
}

impl<S: Syntax> Key<S> {
    pub fn read(mapping: &Node, field: &'static str, problems: &mut Problems) -> Self {
        let name = key_name(field);
        let node = mapping.entry(name).map(|entry| &entry.value).filter(|node| !node.is_null());
        let read = node.map(|node| S::read(node, &format!("`{name}`"), problems));
        Self { name, at: node.map(|node| node.at), value: read.and_then(|read| problems.ok(read)) }
    }
}

impl<S: Syntax> Key<OneOrMore<S>> {
    pub fn items(self) -> impl Iterator<Item = S::Value> {
        self.value.into_iter().flatten().map(|(item, _)| item)
    }
}

impl<S: Syntax> JsonSchema for Key<S> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<S>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        S::schema().try_into().unwrap_or_default()
    }
}

/// The schema of a mapping inside another.
pub(super) fn nested<T: JsonSchema>() -> Json {
    let mut schema = crate::schema::of::<T>();
    if let Some(keys) = schema.as_object_mut() {
        keys.retain(|key, _| !["$schema", "title"].contains(&key.as_str()));
    }
    schema
}

/// Lets editors accept `"{vars.NAME}"` in the place of any value below a file's top.
pub(super) fn allow_variables(schema: &mut Schema) {
    schema.as_object_mut().into_iter().for_each(allow_variables_below);
}

fn allow_variables_below(schema: &mut Map<String, Json>) {
    for (key, below) in schema {
        let schemas = match (key.as_str(), below) {
            ("properties", Json::Object(keys)) => keys.values_mut().collect(),
            ("anyOf", Json::Array(choices)) => choices.iter_mut().collect(),
            ("items" | "additionalProperties", one) => vec![one],
            _ => Vec::new(),
        };
        schemas.into_iter().filter_map(Json::as_object_mut).for_each(allow_variable);
    }
}

fn allow_variable(schema: &mut Map<String, Json>) {
    const VARIABLE: &str = r"\{vars\.";
    allow_variables_below(schema);
    if let Some(words) = schema.remove("enum") {
        let variable = json!({ "type": "string", "pattern": VARIABLE });
        schema.insert("anyOf".into(), json!([{ "enum": words }, variable]));
    } else if let Some(Json::String(pattern)) = schema.get_mut("pattern") {
        *pattern += &format!("|{VARIABLE}");
    } else if let Some(kind) = schema.get_mut("type") {
        let mut kinds = kind.as_array().cloned().unwrap_or_else(|| vec![kind.clone()]);
        if !kinds.contains(&"string".into()) && kinds != ["null"] {
            kinds.push("string".into());
            *kind = kinds.into();
            schema.insert("pattern".into(), VARIABLE.into());
        }
    }
}

pub(super) fn one_or_more(item: Json) -> Json {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

/// A list, or one item without brackets. Items that are wrong are reported and left out.
pub(super) struct OneOrMore<S>(PhantomData<S>);

impl<S: Syntax> Syntax for OneOrMore<S> {
    type Value = Vec<(S::Value, At)>;

    fn schema() -> Json {
        one_or_more(S::schema())
    }

    fn read(node: &Node, what: &str, problems: &mut Problems) -> Read<Self::Value> {
        let what = format!("an entry of {what}");
        let read = |item: &Node| {
            let value = S::read(item, &what, problems);
            Some((problems.ok(value)?, item.at))
        };
        Ok(node.items().iter().filter_map(read).collect())
    }
}

/// Reports unknown keys and missing ones, and returns whether any key was unknown.
pub(super) fn check(
    mapping: &Node,
    what: &str,
    at: At,
    known: &[&[&str]],
    required: &[(&str, &str)],
    problems: &mut Problems,
) -> bool {
    let mut has_unknown = false;
    for entry in mapping.entries(what).unwrap_or_default() {
        if !known.iter().any(|keys| keys.contains(&&*entry.key)) && !is_extension(&entry.key) {
            has_unknown = true;
            let message = format!("unknown key {} in {what}", quoted(&entry.key));
            let hint = key_hint(&entry.key, &known.concat(), problems);
            problems.error(entry.at.mistake(message).maybe_hint(hint));
        }
    }
    for (key, example) in required {
        let mistake = match mapping.entry(key) {
            Some(entry) if entry.value.is_null() => {
                entry.at.mistake(format!("`{key}` has no value"))
            }
            // An unknown key may be this one misspelt, which is one mistake and not two.
            None if !has_unknown => at.mistake(format!("`{key}` is missing")),
            _ => continue,
        };
        problems.error(mistake.hint(format!("write, for example, `{key}: {example}`")));
    }
    has_unknown
}

/// Keys that start with `x-` are ignored, so that users can define anchors under them.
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
