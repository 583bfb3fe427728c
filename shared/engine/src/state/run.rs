//! A pipeline and a period.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tidegate_analysis::{
    dispatch::{Demand, Rank},
    graph::Outline,
    priority::Goal,
};
use tidegate_model::{Instant, JobIx, Name, Period};

use super::cell::{CELLS_PER_PAGE, Cell, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub pipeline: Name,
    /// The start of its period.
    pub start: Instant,
}

impl RunId {
    pub fn new(pipeline: &Name, start: Instant) -> Self {
        Self { pipeline: pipeline.clone(), start }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Schedule,
    Request,
    /// Missed while paused or down. It ranks as a backfill, but still alerts.
    CatchUp,
    Backfill(Name),
}

impl Origin {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Schedule | Self::Request)
    }
}

/// What is stored for a period, whether or not it has opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The runs that have an input here, by pipeline. They are told when a job changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub readers: BTreeMap<Name, BTreeSet<Instant>>,
    /// When an external job last reported before the run had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported_early_at: Option<Instant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opening: Option<Opening>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub period: Period,
    pub name: String,
    pub opened_at: Instant,
    /// When it last had work again after it had ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revived_at: Option<Instant>,
    pub origin: Origin,
    pub version: u32,
    /// The digest of the pipeline's definition in that version.
    pub definition: String,
    /// Its period had not ended. Until it is done again, only other early runs can use its results.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub early: bool,
    /// Alerts about its jobs so far.
    #[serde(default)]
    pub alerts: u32,
}

/// A period in memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub readers: BTreeMap<Name, BTreeSet<Instant>>,
    pub reported_early_at: Option<Instant>,
    pub run: Option<Run>,
}

impl Entry {
    pub(crate) fn header(&self) -> Header {
        let opening = self.run.as_ref().map(|run| run.opening.clone());
        Header { readers: self.readers.clone(), reported_early_at: self.reported_early_at, opening }
    }

    pub(crate) fn readers(&self) -> impl Iterator<Item = RunId> {
        let runs = |(pipeline, starts): (&Name, &'_ BTreeSet<Instant>)| {
            starts.iter().map(|start| RunId::new(pipeline, *start)).collect::<Vec<_>>()
        };
        self.readers.iter().flat_map(runs)
    }
}

/// Counts of a run's cells, kept up to date so that no event has to visit them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub pending: i64,
    pub bad: i64,
    /// Ready, running or about to retry.
    pub busy: i64,
    pub unrecorded: i64,
    /// BI imports that wait only because a source was left unfinished.
    pub held_imports: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub opening: Opening,
    pub outline: Arc<Outline>,
    cells: Vec<Cell>,
    pub tally: Tally,
    pub dirty_pages: BTreeSet<usize>,
    /// Its jobs that are in the dispatcher's line.
    pub offers: BTreeMap<JobIx, (Demand, Rank)>,
    pub alert_times: BTreeMap<Goal, Instant>,
}

impl Run {
    pub(crate) fn new(opening: Opening, outline: Arc<Outline>, cells: Vec<Cell>) -> Self {
        let mut run = Self {
            opening,
            outline,
            cells,
            tally: Tally::default(),
            dirty_pages: BTreeSet::new(),
            offers: BTreeMap::new(),
            alert_times: BTreeMap::new(),
        };
        run.outline.job_indexes().for_each(|job| run.count(job, 1));
        run
    }

    pub(crate) fn cells(&self) -> &[Cell] {
        &self.cells
    }

    pub(crate) fn cell(&self, job: JobIx) -> Cell {
        self.cells[job.index()]
    }

    pub(crate) fn verdict(&self, job: JobIx) -> Verdict {
        self.cell(job).verdict(self.outline.job(job))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.tally.pending == 0
    }

    pub(crate) fn waits_for_other_runs(&self) -> bool {
        self.tally.held_imports > 0 || self.cells.iter().any(|cell| cell.links.pending > 0)
    }

    pub(crate) fn pages(&self) -> usize {
        self.cells.len().div_ceil(CELLS_PER_PAGE)
    }

    pub(crate) fn page(&self, page: usize) -> &[Cell] {
        self.cells.chunks(CELLS_PER_PAGE).nth(page).unwrap_or_default()
    }

    pub(crate) fn set(&mut self, job: JobIx, cell: Cell) {
        self.count(job, -1);
        self.cells[job.index()] = cell;
        self.count(job, 1);
    }

    fn count(&mut self, job: JobIx, sign: i64) {
        let (cell, verdict) = (self.cell(job), self.verdict(job));
        self.tally.pending += sign * i64::from(verdict == Verdict::Pending);
        self.tally.bad += sign * i64::from(verdict == Verdict::Bad);
        self.tally.busy += sign * i64::from(cell.is_busy(self.outline.job(job)));
        self.tally.unrecorded += sign * i64::from(cell.attempts > cell.recorded);
        self.tally.held_imports += sign * i64::from(cell.sources != Verdict::Good);
    }
}
