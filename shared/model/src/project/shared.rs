//! What pipelines share: pools and settings.

use std::collections::BTreeMap;

use super::{
    problem::{Mistake, Problems},
    values::{Fields, declared_name},
    yaml::{Node, Value},
};
use crate::{Millis, Name, Pool, Settings, Shell, limits};

pub(super) const KEYS: &[&str] =
    &["pools", "shell", "retention", "redo_window", "unclaimed_after", "slow_after", "slow_by"];
pub(super) const POOL_KEYS: &[&str] = &["slots", "starts_per_second"];

#[derive(Default)]
pub(super) struct Shared {
    /// A pool that could not be read is known by name only.
    pools: BTreeMap<Name, Option<Pool>>,
    durations: BTreeMap<&'static str, Millis>,
    pub shell: Option<Shell>,
}

impl Shared {
    pub fn read(&mut self, document: &Node, problems: &mut Problems) {
        let Some(fields) = Fields::new(document, "the shared settings", KEYS, problems) else {
            return;
        };
        self.read_pools(&fields, problems);
        let mut conflict = Vec::new();
        if let Some(shell) = fields.read("shell", problems, Node::shell)
            && self.shell.replace(shell.clone()).is_some_and(|earlier| earlier != shell)
        {
            conflict.push("shell");
        }
        for key in KEYS.iter().filter(|key| !["pools", "shell"].contains(key)) {
            let read = match *key {
                "retention" | "unclaimed_after" => Node::positive_duration,
                _ => Node::duration,
            };
            let Some(value) = fields.read(key, problems, read) else { continue };
            if self.durations.insert(key, value).is_some_and(|earlier| earlier != value) {
                conflict.push(key);
            }
        }
        for key in conflict {
            let at = fields.get(key).unwrap_or(document).at;
            let message = format!("`{key}` already has another value in this project");
            problems.error(Mistake::new(at, message));
        }
    }

    pub fn read_pools(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        for entry in fields.read("pools", problems, Node::entries).unwrap_or_default() {
            let name = declared_name(entry, problems);
            let pool = read_pool(&entry.value, problems);
            if let (Some(Some(earlier)), Some(pool)) = (self.pools.insert(name.clone(), pool), pool)
                && earlier != pool
            {
                let message = format!("pool `{name}` already has another size in this project");
                problems.error(
                    Mistake::new(entry.at, message)
                        .hint("pools are shared: state each once, in tidegate.yaml"),
                );
            }
        }
    }

    pub fn pools(&self) -> BTreeMap<Name, Pool> {
        let sized = |slots| Pool { slots, starts_per_second: None };
        let mut pools =
            BTreeMap::from([(limits::DEFAULT_POOL.into(), sized(limits::DEFAULT_SLOTS))]);
        pools.extend(
            self.pools.iter().map(|(name, pool)| (name.clone(), pool.unwrap_or(sized(u32::MAX)))),
        );
        pools
    }

    pub fn settings(&self) -> Settings {
        let usual = Settings::default();
        let stated = |key, usual| self.durations.get(key).copied().unwrap_or(usual);
        Settings {
            retention: stated("retention", usual.retention),
            redo_window: stated("redo_window", usual.redo_window),
            unclaimed_after: stated("unclaimed_after", usual.unclaimed_after),
            slow_after: stated("slow_after", usual.slow_after),
            slow_by: stated("slow_by", usual.slow_by),
        }
    }
}

fn read_pool(node: &Node, problems: &mut Problems) -> Option<Pool> {
    let count = |node: &Node, what: &str| node.whole(what, 1..=limits::MAX_POOL_SLOTS);
    if !matches!(node.value, Value::Map(_)) {
        let slots = problems.ok(count(node, "a pool's size"))?;
        return Some(Pool { slots, starts_per_second: None });
    }
    let fields = Fields::new(node, "a pool", POOL_KEYS, problems)?;
    fields.require("slots", "4", node.at, problems);
    let starts_per_second = fields.read("starts_per_second", problems, count);
    Some(Pool { slots: fields.read("slots", problems, count)?, starts_per_second })
}
