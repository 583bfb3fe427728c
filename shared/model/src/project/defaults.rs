//! `defaults`: job keys that a project or a pipeline gives to its jobs. The nearest value wins.

use std::collections::BTreeSet;

use super::{
    job::{JobKeys, OWN_KINDS},
    json,
    keys::{nested, syntax},
    problem::{Problems, Read},
    yaml::{Entry, Node, Value},
};
use crate::launch::SERVICES;

/// Only known keys that a default may have.
#[derive(Clone, Default)]
pub(super) struct Defaults(Vec<Entry>);

fn is_for_one_job(key: &str) -> bool {
    key == "renamed_from" || OWN_KINDS.contains(&key) || SERVICES.contains(&key)
}

syntax!(DefaultList -> Defaults, schema(), |node, what, problems| {
    let (refused, mut entries): (Vec<_>, Vec<_>) =
        node.entries(what)?.iter().cloned().partition(|entry| is_for_one_job(&entry.key));
    for Entry { key, at, .. } in refused {
        let mistake = at.mistake(format!("`{key}` cannot be a default"));
        problems.error(mistake.hint("write it in each job; an anchor can repeat it"));
    }
    // A mistake is reported even if no job takes the key.
    JobKeys::read(&Node::new(node.at, Value::Map(entries[..].into())), what, node.at, problems);
    entries.retain(|entry| JobKeys::KEYS.contains(&&*entry.key));
    Ok(Defaults(entries))
});

fn schema() -> serde_json::Value {
    let mut schema = nested::<JobKeys>();
    if let Some(keys) = schema["properties"].as_object_mut() {
        keys.retain(|key, _| !is_for_one_job(key));
    }
    schema
}

impl PartialEq for Defaults {
    fn eq(&self, other: &Self) -> bool {
        json::convert(&self.as_node()) == json::convert(&other.as_node())
    }
}

impl Defaults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_node(&self) -> Node {
        Node::new(Default::default(), Value::Map(self.0[..].into()))
    }

    pub fn without(&self, key: &str) -> Self {
        Self(self.0.iter().filter(|entry| &*entry.key != key).cloned().collect())
    }

    pub fn over(&self, farther: &Self) -> Self {
        Self(farther.under(&self.0))
    }

    /// A job's mapping with these defaults.
    pub fn added_to(&self, job: &Node) -> Node {
        let with = |own| Node::new(job.at, Value::Map(self.under(own).into()));
        job.entries("").map_or_else(|_| job.clone(), with)
    }

    /// `own`, and these for the keys that it lacks. So a key with no value switches a default off.
    fn under(&self, own: &[Entry]) -> Vec<Entry> {
        let mut entries = merged(own, &self.0);
        let default_env = self.0.iter().find(|entry| &*entry.key == "env");
        if let Some(Value::Map(farther)) = default_env.map(|entry| &entry.value.value)
            && let Some(env) = entries[..own.len()].iter_mut().find(|entry| &*entry.key == "env")
            && let Value::Map(nearer) = &env.value.value
        {
            env.value.value = Value::Map(merged(nearer, farther).into());
        }
        entries
    }
}

fn merged(nearer: &[Entry], farther: &[Entry]) -> Vec<Entry> {
    let stated: BTreeSet<_> = nearer.iter().map(|entry| &entry.key).collect();
    nearer.iter().chain(farther.iter().filter(|it| !stated.contains(&it.key))).cloned().collect()
}
