//! The baseline instances that are being watched, by pipeline, and how they are stored.
//!
//! A list holds no forecast, so it is written only when an instance, incident or event changes.
//! The stored names `book`, `lulls` and `voice` are part of the row format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_engine::{MonitorOutput, Rows, Step, all};
use tidegate_model::{Instant, Name, Period};
use tidegate_store::{Key, keys};

use super::instance::Instance;

/// What is being watched in one pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WatchList {
    /// Scheduled periods that end after this have yet to be entered.
    pub cursor: Option<Instant>,
    /// Unfinished, oldest first.
    pub instances: Vec<Instance>,
    /// By baseline, while the pipeline is paused.
    #[serde(rename = "lulls")]
    pub pause_digests: BTreeMap<Name, PauseDigest>,
}

impl WatchList {
    /// An instance whose period has yet to open is entered only once there is something to keep.
    pub(crate) fn update(&mut self, instance: Instance) {
        let has_changes = instance.incident.is_some() || !instance.events.is_empty();
        match self.instances.iter_mut().find(|known| known.is(&instance)) {
            Some(known) => *known = instance,
            None if has_changes => self.instances.push(instance),
            None => {}
        }
    }
}

/// A paused pipeline has been reported, and further misses are saved up for a digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PauseDigest {
    pub until: Instant,
    pub missed: BTreeSet<Period>,
}

fn list_key(pipeline: &str) -> Key {
    Key::new(keys::WATCH, format!("book#{pipeline}"))
}

/// Names the pipelines that have a list, as they may no longer have a baseline.
fn index_key() -> Key {
    Key::new(keys::WATCH, "books")
}

/// Every pipeline's list; `None` until they have been read.
#[derive(Clone, Debug, Default)]
pub(crate) struct WatchLists(Option<BTreeMap<Name, WatchList>>);

impl WatchLists {
    pub(crate) fn load(&mut self, rows: &Rows) -> Step<()> {
        if self.0.is_none() {
            let names: Vec<Name> = rows.json(&index_key())?.unwrap_or_default();
            let names: Vec<_> = names.iter().map(|name| rows.names().current(name)).collect();
            let watch_lists = all(names.iter().map(|name| rows.json(&list_key(name))))?;
            let watch_lists =
                names.into_iter().zip(watch_lists.into_iter().map(Option::unwrap_or_default));
            self.0 = Some(watch_lists.collect());
        }
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &WatchList)> {
        self.0.iter().flatten()
    }

    /// A copy, to be given back to [`Self::save`].
    pub(crate) fn get(&self, pipeline: &Name) -> WatchList {
        self.0
            .as_ref()
            .and_then(|watch_lists| watch_lists.get(pipeline))
            .cloned()
            .unwrap_or_default()
    }

    /// Writes only if the list has changed.
    pub(crate) fn save(&mut self, pipeline: &Name, list: WatchList, output: &mut MonitorOutput) {
        debug_assert!(self.0.is_some(), "the index would lose the lists that were not read");
        let watch_lists = self.0.get_or_insert_default();
        if *watch_lists.get(pipeline).unwrap_or(&WatchList::default()) == list {
            return;
        }
        let count = watch_lists.len();
        if list == WatchList::default() {
            output.rows.insert(list_key(pipeline), None);
            watch_lists.remove(pipeline);
        } else {
            output.put(list_key(pipeline), &list, None);
            watch_lists.insert(pipeline.clone(), list);
        }
        if watch_lists.len() != count {
            output.put(index_key(), &watch_lists.keys().collect::<Vec<_>>(), None);
        }
    }
}
