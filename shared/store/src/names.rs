//! The names of pipelines that have been renamed.
//!
//! A rename moves no row. A pipeline's keys and tokens keep its first name, and the content of a row
//! has whichever name it had when that was written. Everything in memory has its current name.
//!
//! Invariant: a name never passes to another pipeline. So any of a pipeline's names finds it, and
//! translating a name twice is harmless.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tidegate_model::Name;

use crate::{AttemptId, Error, Key, RunId, Scan, codec, damaged, keys};

/// Fields that hold users' own JSON, or a message as it was sent.
const VERBATIM_FIELDS: [&str; 3] = ["body", "output", "params"];

/// By every name that a renamed pipeline has had, including the current one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PipelineNames(BTreeMap<Name, Identity>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Identity {
    stored: Name,
    current: Name,
}

impl PipelineNames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn current(&self, name: &Name) -> Name {
        self.0.get(name).map_or(name, |identity| &identity.current).clone()
    }

    /// The name in the pipeline's keys and tokens.
    pub fn stored(&self, name: &Name) -> Name {
        self.0.get(name).map_or(name, |identity| &identity.stored).clone()
    }

    /// The other names of the pipeline whose current name this is.
    pub fn earlier<'a>(&'a self, current: &'a Name) -> impl Iterator<Item = &'a Name> {
        let own = self.0.iter().filter(move |(_, identity)| identity.current == *current);
        own.map(|(name, _)| name).filter(move |name| *name != current)
    }

    /// `from` is a current name. If `to` is one too, that pipeline's rows can no longer be found.
    pub fn rename(&mut self, from: &Name, to: &Name) {
        let identity = Identity { stored: self.stored(from), current: to.clone() };
        let names = [from, to].into_iter().flat_map(|name| self.earlier(name).chain([name]));
        for name in names.cloned().collect::<Vec<_>>() {
            self.0.insert(name, identity.clone());
        }
    }

    pub fn current_run(&self, id: &RunId) -> RunId {
        RunId { pipeline: self.current(&id.pipeline), start: id.start }
    }

    pub fn current_attempt(&self, id: &AttemptId) -> AttemptId {
        AttemptId { run: self.current_run(&id.run), ..id.clone() }
    }

    pub fn stored_attempt(&self, id: &AttemptId) -> AttemptId {
        let run = RunId { pipeline: self.stored(&id.run.pipeline), start: id.run.start };
        AttemptId { run, ..id.clone() }
    }

    pub fn current_key<'a>(&self, key: &'a Key) -> Cow<'a, Key> {
        self.key_with(key, |identity| &identity.current)
    }

    pub fn stored_key<'a>(&self, key: &'a Key) -> Cow<'a, Key> {
        self.key_with(key, |identity| &identity.stored)
    }

    pub fn stored_scan(&self, scan: &Scan) -> Scan {
        let key = Key::new(scan.partition.clone(), "");
        Scan { partition: self.stored_key(&key).into_owned().partition, ..scan.clone() }
    }

    fn key_with<'a>(&self, key: &'a Key, pick: fn(&Identity) -> &Name) -> Cow<'a, Key> {
        if self.is_empty() {
            return Cow::Borrowed(key);
        }
        let renamed = keys::with_pipeline(key, |name| self.0.get(name).map(pick));
        renamed.map_or(Cow::Borrowed(key), Cow::Owned)
    }

    /// Gives a map's keys their current names.
    pub fn update_keys<T>(&self, by_pipeline: &mut BTreeMap<Name, T>) {
        let entries = std::mem::take(by_pipeline).into_iter();
        by_pipeline.extend(entries.map(|(name, value)| (self.current(&name), value)));
    }

    /// Reads a JSON row, with the current name in each field that is called `pipeline`.
    pub fn read_json<T: DeserializeOwned>(&self, key: &Key, bytes: &[u8]) -> Result<T, Error> {
        if self.is_empty() {
            return codec::from_json(key, bytes);
        }
        let mut json = codec::from_json(key, bytes)?;
        self.update_json(&mut json);
        serde_json::from_value(json).map_err(|error| damaged(key, &error.to_string()))
    }

    /// As [`Self::read_json`], for a value that is in memory.
    pub fn update<T: Serialize + DeserializeOwned>(&self, value: &mut T) {
        if !self.is_empty() {
            let mut json = serde_json::to_value(&*value).expect("stored types have only text keys");
            self.update_json(&mut json);
            *value = serde_json::from_value(json).expect("only names have changed");
        }
    }

    fn update_json(&self, json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(|item| self.update_json(item)),
            Value::Object(fields) => {
                for (field, value) in fields {
                    match value {
                        Value::String(name) if field == "pipeline" => {
                            *name = self.current(&name.as_str().into()).to_string();
                        }
                        _ if VERBATIM_FIELDS.contains(&field.as_str()) => {}
                        other => self.update_json(other),
                    }
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidegate_model::Instant;

    use super::*;

    fn renamed(steps: &[&str]) -> PipelineNames {
        let mut names = PipelineNames::default();
        steps.windows(2).for_each(|pair| names.rename(&pair[0].into(), &pair[1].into()));
        names
    }

    #[test]
    fn keys_keep_the_first_name_and_numbers_are_not_names() {
        let keys_of = |name: &str| {
            let run = RunId::new(&name.into(), Instant(0));
            [
                keys::progress(name),
                keys::means(name),
                keys::source(name, "7"),
                keys::runtimes(name),
                keys::first_runs(name),
                keys::run(&run),
                keys::page(&run, 7),
                keys::attempt(&run, "7", 7),
                keys::external(&run, "7"),
                keys::live_attempts(7),
                keys::outbox(7),
            ]
        };
        let names = renamed(&["a", "b", "7"]);
        for (name, stored) in [("7", "a"), ("b", "a"), ("a", "a"), ("other", "other")] {
            assert_eq!(
                keys_of(name).map(|key| names.stored_key(&key).into_owned()),
                keys_of(stored)
            );
        }
    }

    #[test]
    fn a_job_s_own_output_is_never_rewritten() {
        let mut row =
            json!({ "run": { "pipeline": "a" }, "job": "a", "output": { "pipeline": "a" } });
        renamed(&["a", "b"]).update(&mut row);
        assert_eq!(
            row,
            json!({ "run": { "pipeline": "b" }, "job": "a", "output": { "pipeline": "a" } })
        );
    }
}
