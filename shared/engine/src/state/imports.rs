//! Which sources hold a BI import back.
//!
//! An import with `reads: all` reads what its sources wrote in every period, so it must wait while
//! any source's table may be half written.

use tidegate_analysis::{graph::Outline, sources::SourceSet};
use tidegate_model::{JobIx, Name, name::family};
use tidegate_store::{Cell, RunId, SourceState, Started, State, Unfinished, Verdict};

use super::EngineState;
use crate::{Run, Safeguard};

/// A job, in the period that holds an import back.
#[derive(Clone, Debug)]
pub struct HeldBy<T> {
    pub run: RunId,
    pub job: Name,
    pub detail: T,
}

impl EngineState {
    pub(crate) fn is_unfinished_in(&self, id: &RunId, job: &Name) -> bool {
        let unfinished = self.sources.unfinished(&id.pipeline, job);
        unfinished.is_some_and(|it| it.start == id.start)
    }

    /// The jobs that are unfinished in this period, though its run may have lost them since.
    pub(crate) fn unfinished_in(&self, id: &RunId) -> Vec<Name> {
        let jobs = self.sources.states_of(&id.pipeline).map(|(job, _)| job);
        jobs.filter(|job| self.is_unfinished_in(id, job)).cloned().collect()
    }

    /// A waiting job in an idle run may be waiting for the import itself, through a look-back. That
    /// deadlock must alert, so it does not count as a retry.
    pub(crate) fn will_be_retried(&self, id: &RunId, job: &Name) -> bool {
        let Some(run) = self.run(id) else { return false };
        run.outline.find(job).into_iter().any(|ix| match run.cell(ix).state {
            State::Ready | State::Running | State::Retrying => true,
            State::Waiting => run.counts.busy > 0,
            _ => false,
        })
    }

    pub(crate) fn retries_a_source(&self, id: &RunId) -> bool {
        let states = self.sources.states_of(&id.pipeline).map(|(_, state)| state);
        states.filter_map(|state| state.unfinished).any(|it| it.start == id.start && it.retrying)
    }

    /// The states of an import's sources. A job that no definition has any more is left out,
    /// because it will never run again to clear its state.
    fn states_of_sources(
        &self,
        id: &RunId,
        import: JobIx,
    ) -> impl Iterator<Item = (&Name, &Name, &SourceState)> {
        let run = self.run(id).filter(|_| !self.sources.states().is_empty());
        let read = |run: &Run| self.sources.read_by(&run.opening.definition, run.job(import));
        let own = id.pipeline.clone();
        let of_pipeline = move |(set, pipeline): (SourceSet, &'_ Name)| {
            let outline = match run.filter(|_| *pipeline == own) {
                Some(run) => Some(&run.outline),
                None => self.active_outline(pipeline),
            };
            let (pipeline, states) = self.sources.states().get_key_value(pipeline)?;
            let is_source = move |(_, job, _): &(&Name, &Name, &SourceState)| {
                outline.is_some_and(|outline| self.has_job(outline, job))
                    && self.sets_written(pipeline, job, &[]).contains(&set)
            };
            Some(states.iter().map(move |(job, state)| (pipeline, job, state)).filter(is_source))
        };
        let set = run.and_then(read).into_iter();
        let pipelines =
            set.flat_map(|set| self.sources.sets().pipelines(set).map(move |it| (set, it)));
        pipelines.filter_map(of_pipeline).flatten()
    }

    /// Whether `outline` has the job, under that name or one that the active version says it had.
    fn has_job(&self, outline: &Outline, job: &Name) -> bool {
        let today = self.active_outline(&outline.name);
        // Each run has shards of its own from a list, and they all write the same tables.
        let is_listed = |outline: &Outline| {
            outline
                .find_first(family(job))
                .is_some_and(|first| outline.job(first).fan_out.is_some())
        };
        outline.find_first(job).is_some()
            || is_listed(outline)
            || today.is_some_and(|it| is_listed(it))
            || today
                .and_then(|today| outline.counterpart(today.job(today.find_first(job)?)))
                .is_some()
    }

    pub fn unfinished_sources(&self, id: &RunId, import: JobIx) -> Vec<HeldBy<Unfinished>> {
        let held_by = |(pipeline, job, state): (&Name, &Name, &SourceState)| {
            let detail = state.unfinished?;
            Some(HeldBy { run: RunId::new(pipeline, detail.start), job: job.clone(), detail })
        };
        self.states_of_sources(id, import).filter_map(held_by).collect()
    }

    /// An external source that had reported its start when the import became ready. Later ones are
    /// not waited for: Tidegate cannot hold them back, and they could overlap for ever.
    pub fn started_source(&self, id: &RunId, import: JobIx) -> Option<HeldBy<Started>> {
        let run = self.run(id).filter(|_| self.has(Safeguard::StartedSource))?;
        let ready_at = run.cell(import).since_at(run.opening.opened_at);
        self.states_of_sources(id, import).find_map(|(pipeline, job, state)| {
            let (start, detail) = state.started.iter().find(|(_, it)| it.at <= ready_at)?;
            Some(HeldBy { run: RunId::new(pipeline, *start), job: job.clone(), detail: *detail })
        })
    }

    /// Whether no source is unfinished or has reported a start. A duplicate of a hanging attempt
    /// needs this check, as the job's own state dates from the first attempt.
    pub(crate) fn has_quiet_sources(&self, id: &RunId, job: JobIx) -> bool {
        self.states_of_sources(id, job).next().is_none()
    }

    /// Whether an import may be waiting because of this period, which must then not expire.
    pub(crate) fn holds_back_an_import(&self, id: &RunId) -> bool {
        let mut states = self.sources.states_of(&id.pipeline).map(|(_, state)| state);
        let is_held = |held: &RunId| {
            let run = self.run(held).filter(|run| run.counts.held_imports > 0);
            run.into_iter().flat_map(|run| run.outline.imports()).any(|import| {
                self.unfinished_sources(held, *import).iter().any(|source| source.run == *id)
            })
        };
        states.any(|state| {
            state.started.contains_key(&id.start)
                || (state.unfinished.is_some_and(|it| it.start == id.start)
                    && self.runs.entries().any(|(id, _)| is_held(id)))
        })
    }

    /// What [`Cell::sources`] must be.
    ///
    /// Blocking an import can itself start a source, through `always` or an optional input. If that
    /// unblocked the import, the two would alternate for ever, so only a command may
    /// (`may_unblock`).
    pub(crate) fn sources_verdict(
        &self,
        id: &RunId,
        job: JobIx,
        cell: &Cell,
        may_unblock: bool,
    ) -> Verdict {
        if !cell.is_due()
            || cell.own_inputs() != Verdict::Good
            || !self.has(Safeguard::UnfinishedSource)
        {
            return Verdict::Good;
        }
        match self.unfinished_sources(id, job).iter().map(|it| it.detail.retrying).min() {
            None => Verdict::Good,
            Some(true) if cell.sources != Verdict::Bad || may_unblock => Verdict::Pending,
            Some(_) => Verdict::Bad,
        }
    }
}
