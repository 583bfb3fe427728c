//! From memory to rows, and out of memory.

use std::{collections::BTreeSet, mem};

use super::{Engine, cell, ledger::Listing, run::Header};
use crate::{codec, keys, table::Changes};

/// Periods kept in memory beyond the active runs, so that a monthly run does not read its hours twice.
const SPARE_ENTRIES: usize = 2_000;
const SPARE_CELLS: usize = 200_000;

impl Engine {
    /// The head's body and the rows to commit; `None` if nothing has changed.
    pub(crate) fn take_changes(&mut self) -> Option<(Vec<u8>, Changes)> {
        let dirty = mem::take(&mut self.dirty);
        for id in &dirty.runs {
            let Some(run) = self.entries.get_mut(id).and_then(|entry| entry.run.as_mut()) else {
                continue;
            };
            for page in mem::take(&mut run.dirty_pages) {
                self.rows.put(
                    keys::page(id, page),
                    codec::to_compact(&cell::pack(run.page(page))),
                    None,
                );
            }
        }
        for id in &dirty.headers {
            match self
                .entries
                .get(id)
                .map(|entry| entry.header())
                .filter(|header| *header != Header::default())
            {
                Some(header) => self.rows.put_json(keys::run(id), &header),
                None => self.rows.delete(keys::run(id)),
            }
        }
        for pipeline in &dirty.ledgers {
            self.rows.put_json(keys::ledger(pipeline), &self.tracks[pipeline].ledger);
        }
        if dirty.controls {
            self.rows.put_json(keys::controls(), &self.controls);
        }
        let live_pages = mem::take(&mut self.live.dirty_pages);
        for &number in live_pages.range(1..) {
            match self.live.page(number) {
                Some(page) => {
                    self.rows.put(keys::live_attempts(number), codec::to_compact(&page), None)
                }
                None => self.rows.delete(keys::live_attempts(number)),
            }
        }
        let changes = self.rows.take_changes();
        (dirty.meta || !live_pages.is_empty() || !changes.is_empty())
            .then(|| (self.head_body(), changes))
    }

    /// Written as a [`super::load::HeadBody`].
    pub(crate) fn head_body(&self) -> Vec<u8> {
        let body = (
            &self.meta,
            self.live.page(0).unwrap_or_default(),
            self.dispatcher.recent_starts(self.now),
        );
        postcard::to_stdvec(&body).expect("the head has known lengths")
    }

    /// Drops what the next turn is unlikely to need. Everything must have been committed.
    pub(crate) fn shrink(&mut self) {
        self.rows.forget();
        // Counting visits every entry, so it waits for a tick or for a run to have come or gone.
        if !self.turn.ticked && !self.turn.relisted {
            return;
        }
        let tracks = &self.tracks;
        let is_active = |id: &super::RunId| {
            tracks.get(&id.pipeline).and_then(|track| track.ledger.runs.get(&id.start))
                == Some(&Listing::Active)
        };
        let spare = self.entries.iter().filter(|(id, _)| !is_active(id));
        let sizes: Vec<_> =
            spare.map(|(_, entry)| entry.run.as_ref().map_or(0, |run| run.cells().len())).collect();
        if sizes.len() <= SPARE_ENTRIES && sizes.iter().sum::<usize>() <= SPARE_CELLS {
            return;
        }
        self.entries.retain(|id, _| is_active(id));
        let of_runs =
            self.entries.values().filter_map(|entry| Some(&entry.run.as_ref()?.opening.definition));
        let of_tracks = tracks.values().filter_map(|track| Some(&track.active.as_ref()?.digest));
        let used: BTreeSet<_> = of_runs.chain(of_tracks).collect();
        self.outlines.retain(|digest, _| used.contains(digest));
    }
}
