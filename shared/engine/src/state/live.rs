//! Attempts without an outcome. They are the used slots, and until sent their own outbox.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis, Name};

use super::run::RunId;
use crate::Outcome;

/// The first page rides in the head, so with a small pool a release writes no further item.
const PER_PAGE: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AttemptId {
    pub run: RunId,
    pub job: Name,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Consumer {
    Worker,
    Queue,
    Launcher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// Its result will count.
    Valid,
    /// Left to finish, but its result will not count.
    Stale,
    /// Its outcome was recorded at that time. It keeps its slots until the job has really ended.
    Stopping(Instant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Race {
    Never,
    /// It counts as hanging once it has run this long.
    After(Millis),
    /// It hangs, and a second attempt wants a slot.
    Wanted,
}

/// It repeats what it needs of its job, as the run may move to another version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub id: AttemptId,
    pub generation: u32,
    pub version: u32,
    pub consumer: Consumer,
    pub uses: Vec<(Name, u32)>,
    pub timeout: Millis,
    pub ready_at: Instant,
    pub released_at: Instant,
    pub started_at: Option<Instant>,
    pub phase: Phase,
    pub race: Race,
    pub sent: bool,
    pub missing_inputs: Vec<String>,
    pub log_url: Option<String>,
    /// For one that is stopping: how its work was left unfinished, unless an operator accepts that.
    pub cut_short: Option<Outcome>,
}

pub(crate) type LivePage = Vec<Option<Attempt>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Live {
    places: Vec<Option<Attempt>>,
    index: BTreeMap<AttemptId, usize>,
    free: BTreeSet<usize>,
    /// Those that are stale or stopping.
    void: BTreeSet<AttemptId>,
    pub dirty_pages: BTreeSet<usize>,
}

impl Live {
    pub(crate) fn from_pages(pages: BTreeMap<usize, LivePage>) -> Self {
        let mut live = Self::default();
        for (number, page) in pages {
            live.places.resize(number * PER_PAGE, None);
            live.places.extend(page.into_iter().take(PER_PAGE));
        }
        for (place, attempt) in live.places.iter().enumerate() {
            match attempt {
                Some(attempt) => drop(live.index.insert(attempt.id.clone(), place)),
                None => drop(live.free.insert(place)),
            }
        }
        let void = live.iter().filter(|attempt| attempt.phase != Phase::Valid);
        live.void = void.map(|attempt| attempt.id.clone()).collect();
        live
    }

    /// `None` for a page with no attempt.
    pub(crate) fn page(&self, page: usize) -> Option<&[Option<Attempt>]> {
        self.places.chunks(PER_PAGE).nth(page).filter(|page| page.iter().any(Option::is_some))
    }

    pub(crate) fn insert(&mut self, attempt: Attempt) {
        let place = self.free.pop_first().unwrap_or_else(|| {
            self.places.push(None);
            self.places.len() - 1
        });
        self.index.insert(attempt.id.clone(), place);
        self.places[place] = Some(attempt);
        self.dirty_pages.insert(place / PER_PAGE);
    }

    pub(crate) fn remove(&mut self, id: &AttemptId) -> Option<Attempt> {
        let place = self.index.remove(id)?;
        self.free.insert(place);
        self.void.remove(id);
        self.dirty_pages.insert(place / PER_PAGE);
        self.places[place].take()
    }

    pub(crate) fn get(&self, id: &AttemptId) -> Option<&Attempt> {
        self.places[*self.index.get(id)?].as_ref()
    }

    pub(crate) fn edit(&mut self, id: &AttemptId, edit: impl FnOnce(&mut Attempt)) {
        if let Some(place) = self.index.get(id) {
            self.dirty_pages.insert(place / PER_PAGE);
        }
        self.remember(id, edit);
    }

    /// An edit that is not worth a write, because it can be found out again.
    pub(crate) fn remember(&mut self, id: &AttemptId, edit: impl FnOnce(&mut Attempt)) {
        if let Some(attempt) = self.index.get(id).and_then(|place| self.places[*place].as_mut()) {
            edit(attempt);
            self.void.extend((attempt.phase != Phase::Valid).then(|| id.clone()));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Attempt> {
        self.index.values().filter_map(|place| self.places[*place].as_ref())
    }

    fn from(&self, run: &RunId, job: &Name) -> impl Iterator<Item = &Attempt> + use<'_> {
        let first = AttemptId { run: run.clone(), job: job.clone(), number: 0 };
        self.index.range(first..).filter_map(|(_, place)| self.places[*place].as_ref())
    }

    pub(crate) fn of_run<'a>(&'a self, run: &'a RunId) -> impl Iterator<Item = &'a Attempt> {
        self.from(run, &Name::default()).take_while(move |attempt| attempt.id.run == *run)
    }

    pub(crate) fn of_pipeline<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Attempt> {
        let first = RunId::new(name, Instant(i64::MIN));
        self.from(&first, &Name::default()).take_while(move |each| each.id.run.pipeline == *name)
    }

    /// The run's attempts whose result will not count, and that may still be working.
    pub(crate) fn void_of_run<'a>(&'a self, run: &'a RunId) -> impl Iterator<Item = &'a AttemptId> {
        let first = || AttemptId { run: run.clone(), job: Name::default(), number: 0 };
        let from = (!self.void.is_empty()).then(|| self.void.range(first()..));
        from.into_iter().flatten().take_while(move |id| id.run == *run)
    }

    pub(crate) fn of_job<'a>(
        &'a self,
        run: &'a RunId,
        job: &'a Name,
    ) -> impl Iterator<Item = &'a Attempt> {
        self.from(run, job)
            .take_while(move |attempt| attempt.id.job == *job && attempt.id.run == *run)
    }

    /// The job's attempts whose result would count.
    pub(crate) fn valid(&self, run: &RunId, job: &Name) -> Vec<AttemptId> {
        let valid = self.of_job(run, job).filter(|attempt| attempt.phase == Phase::Valid);
        valid.map(|attempt| attempt.id.clone()).collect()
    }
}
