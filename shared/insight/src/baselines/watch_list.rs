//! The baseline instances that are being watched, by pipeline, and how they are stored.
//!
//! A book holds no forecast, so it is written only when there is news.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_engine::{MonitorOutput, Rows, Step, all};
use tidegate_model::{Instant, Name, Period};
use tidegate_store::Key;

use super::instance::Instance;

/// What is being watched in one pipeline. It holds no forecast, so it changes only with news.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WatchList {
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
    pub(super) fn update(&mut self, instance: Instance) {
        let has_news = instance.incident.is_some() || !instance.events.is_empty();
        match self.instances.iter_mut().find(|known| known.is(&instance)) {
            Some(known) => *known = instance,
            None if has_news => self.instances.push(instance),
            None => {}
        }
    }
}

/// A paused pipeline has been reported, and further misses are saved up for a digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PauseDigest {
    pub until: Instant,
    pub missed: BTreeSet<Period>,
}

fn list_key(pipeline: &str) -> Key {
    Key::new("watch", format!("book#{pipeline}"))
}

/// Names the pipelines that have a book, as they may no longer have a baseline.
fn index_key() -> Key {
    Key::new("watch", "books")
}

/// Every pipeline's book; `None` until they have been read.
#[derive(Clone, Debug, Default)]
pub(super) struct WatchLists(Option<BTreeMap<Name, WatchList>>);

impl WatchLists {
    pub(super) fn load(&mut self, rows: &Rows) -> Step<()> {
        if self.0.is_none() {
            let names: Vec<Name> = rows.json(&index_key())?.unwrap_or_default();
            let watch_lists = all(names.iter().map(|name| rows.json(&list_key(name))))?;
            let watch_lists =
                names.into_iter().zip(watch_lists.into_iter().map(Option::unwrap_or_default));
            self.0 = Some(watch_lists.collect());
        }
        Ok(())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Name, &WatchList)> {
        self.0.iter().flatten()
    }

    /// A copy, to be given back to [`Self::save`].
    pub(super) fn get(&self, pipeline: &Name) -> WatchList {
        self.0
            .as_ref()
            .and_then(|watch_lists| watch_lists.get(pipeline))
            .cloned()
            .unwrap_or_default()
    }

    /// Writes only if the book has changed.
    pub(super) fn save(&mut self, pipeline: &Name, list: WatchList, output: &mut MonitorOutput) {
        debug_assert!(self.0.is_some(), "the index would lose the books that were not read");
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
