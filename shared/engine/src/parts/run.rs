//! One open run: a cell for each of its jobs.
//!
//! Invariant: `counts` equals a count of the cells.

use std::sync::Arc;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Job, JobIx, Name, Params, name::family};
use tidegate_store::{Backfill, CELLS_PER_PAGE, Cell, Counter, Opening, Origin, State, Verdict};

/// Counts of a run's cells, kept up to date so that no event has to visit them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub pending: i64,
    pub bad: i64,
    /// Ready, running or about to retry.
    pub busy: i64,
    /// Those of `busy` that are ready BI imports with `coalesce`.
    pub ready_to_coalesce: i64,
    pub unrecorded: i64,
    /// BI imports that wait only because a source was left unfinished.
    pub held_imports: i64,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub opening: Opening,
    pub outline: Arc<Outline>,
    cells: Vec<Cell>,
    pub counts: Counts,
}

impl Run {
    pub(crate) fn new(opening: Opening, outline: Arc<Outline>, cells: Vec<Cell>) -> Self {
        let mut run = Self { opening, outline, cells, counts: Counts::default() };
        run.outline.job_indexes().for_each(|job| run.count(job, 1));
        run
    }

    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    pub fn job(&self, job: JobIx) -> &Job {
        self.outline.job(job)
    }

    pub fn cell(&self, job: JobIx) -> Cell {
        self.cells[job.index()]
    }

    pub fn verdict(&self, job: JobIx) -> Verdict {
        self.cell(job).verdict(self.outline.job(job))
    }

    /// What a command has set for the job's coming attempts or, if it has failed, what it failed with.
    pub fn given_params(&self, job: JobIx) -> Option<&Params> {
        self.opening.params.get((self.cell(job).params as usize).checked_sub(1)?)
    }

    /// Whether this is the name of a shard that is not, or no longer, on its job's list.
    pub(crate) fn has_dropped_shard(&self, job: &Name) -> bool {
        let first = self.outline.find_first(family(job));
        first.is_some_and(|it| self.job(it).fan_out.is_some())
            && self.outline.find_first(job).is_none()
    }

    pub fn is_backfill(&self) -> bool {
        matches!(self.opening.origin, Origin::Backfill(_))
    }

    /// Whether the backfill gave it work again before having reached its period.
    pub(crate) fn is_behind(&self, backfill: &Backfill) -> bool {
        self.opening.behind_backfill.as_ref() == Some(&backfill.spec.name)
    }

    pub(crate) fn has_failed_job(&self) -> bool {
        self.cells.iter().any(|cell| matches!(cell.state, State::Failed | State::Overdue))
    }

    pub fn has_ended(&self) -> bool {
        self.counts.pending == 0
    }

    pub fn waits_for_other_runs(&self) -> bool {
        self.counts.held_imports > 0 || self.cells.iter().any(|cell| cell.links.pending > 0)
    }

    pub(crate) fn pages(&self) -> usize {
        self.cells.len().div_ceil(CELLS_PER_PAGE)
    }

    pub(crate) fn page(&self, page: usize) -> &[Cell] {
        self.cells.chunks(CELLS_PER_PAGE).nth(page).unwrap_or_default()
    }

    /// What the job's same-run counter must be.
    pub(crate) fn count_needs(&self, job: JobIx) -> Counter {
        Counter::of(self.outline.job(job).needs.iter().map(|input| self.verdict(*input)))
    }

    /// The rule behind every release, checked against the input jobs themselves and not the counter.
    pub(crate) fn may_start(&self, job: JobIx) -> bool {
        match (Cell { needs: self.count_needs(job), ..self.cell(job) }).inputs() {
            Verdict::Good => true,
            Verdict::Bad => self.outline.job(job).always,
            Verdict::Pending => false,
        }
    }

    pub(crate) fn counts_are_exact(&self) -> bool {
        Self::new(self.opening.clone(), self.outline.clone(), self.cells.clone()).counts
            == self.counts
    }

    pub(super) fn set(&mut self, job: JobIx, cell: Cell) {
        let old = self.cell(job);
        debug_assert!(cell.attempts >= old.attempts, "an attempt's number would be used again");
        debug_assert!(cell.generation >= old.generation && cell.accepted <= cell.attempts);
        self.count(job, -1);
        self.cells[job.index()] = cell;
        self.count(job, 1);
    }

    fn count(&mut self, job: JobIx, sign: i64) {
        let cell = self.cell(job);
        let verdict = self.verdict(job);
        self.counts.pending += sign * i64::from(verdict == Verdict::Pending);
        self.counts.bad += sign * i64::from(verdict == Verdict::Bad);
        self.counts.busy += sign * i64::from(cell.is_busy(self.outline.job(job)));
        self.counts.ready_to_coalesce +=
            sign * i64::from(cell.state == State::Ready && self.outline.job(job).coalesces());
        self.counts.unrecorded += sign * i64::from(cell.attempts > cell.recorded);
        self.counts.held_imports += sign * i64::from(cell.sources != Verdict::Good);
    }
}

/// The job that has exactly this name now.
pub fn job_named(outline: &Outline, name: &Name) -> Option<JobIx> {
    outline.find(name).into_iter().find(|job| outline.job(*job).name == *name)
}
