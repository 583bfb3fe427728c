//! `overlap: false`: only the jobs of a pipeline's current run are released.
//!
//! A run stays current until it has ended, or until it is idle and waits for other runs. One of
//! those may be a later run of this pipeline, which would otherwise never start.

use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::{Listing, RunId, Verdict};

use super::EngineState;
use crate::{Releases, Run, Safeguard};

impl EngineState {
    /// Either the run's own version or the active one can forbid it, so reruns of old periods obey
    /// it too.
    pub fn forbids_overlap(&self, id: &RunId) -> bool {
        let own = self.run(id).map(|run| &run.outline);
        let active = self.active_outline(&id.pipeline);
        own.into_iter().chain(active).any(|outline| !outline.overlap)
    }

    pub fn waits_for_current_run(&self, id: &RunId) -> bool {
        let is_exempt = |run: &Run| {
            !self.has(Safeguard::OverlapOnRedo) && run.cells().iter().any(|it| it.generation > 0)
        };
        self.pipelines.without_overlap().contains(&id.pipeline)
            && self.forbids_overlap(id)
            && self.current_run(&id.pipeline).as_ref() != Some(id)
            && !self.run(id).is_some_and(is_exempt)
    }

    pub fn current_run(&self, pipeline: &Name) -> Option<RunId> {
        Some(RunId::new(pipeline, self.progress(pipeline)?.current_run?))
    }

    pub(crate) fn stays_current(&self, id: &RunId) -> bool {
        let Some(run) = self.run(id).filter(|run| !run.has_ended()) else { return false };
        // An early run may wait for a report until its period has ended, however far off that is.
        let yields_when_idle = run.waits_for_other_runs() || run.opening.early;
        self.attempts.of_run(id).next().is_some()
            || (self.may_work(id) && (run.counts.busy > 0 || !yields_when_idle))
    }

    /// Scheduled runs go first, so that they can run between two runs of a long backfill.
    pub(crate) fn next_current_run(&self, pipeline: &Name) -> Option<RunId> {
        let listed = self.progress(pipeline)?.runs.iter();
        let active = listed.filter(|(_, listing)| **listing == Listing::Active);
        [false, true].into_iter().find_map(|backfill| {
            active.clone().map(|(start, _)| RunId::new(pipeline, *start)).find(|id| {
                let wants_to_run = |run: &Run| {
                    run.counts.busy > 0 && run.is_backfill() == backfill && self.may_work(id)
                };
                self.run(id).is_some_and(wants_to_run)
                    && self.forbids_overlap(id)
                    && self.run_in_the_way(id).is_none()
            })
        })
    }

    /// For a run that is not current: the start of the run that it waits for.
    pub fn run_ahead(&self, id: &RunId) -> Option<Instant> {
        let current =
            self.current_run(&id.pipeline).filter(|it| it != id && self.stays_current(it));
        current.map(|current| current.start).or_else(|| self.run_in_the_way(id))
    }

    /// Another run that has a live attempt, or an earlier one that must end first.
    fn run_in_the_way(&self, id: &RunId) -> Option<Instant> {
        let run = self.run(id)?;
        let progress = self.progress(&id.pipeline)?;
        let previous = progress.calendar.previous(run.opening.period).start;
        let goes_first = |(start, listing): &(&Instant, &Listing)| {
            let other = RunId::new(&id.pipeline, **start);
            let Some(earlier) = self.run(&other) else { return **listing == Listing::Parked };
            // A run outside a backfill waits for a backfill's run only if that is the period just
            // before it. Otherwise a long backfill would hold up every scheduled run.
            let is_backfilled = earlier.is_backfill() || earlier.opening.behind_backfill.is_some();
            let binds = run.is_backfill()
                || run.opening.behind_backfill.is_some()
                || !is_backfilled
                || other.start == previous;
            // An idle earlier run may have, or need, a BI import that waits for a source in this
            // run. Waiting for it would deadlock.
            let waits_for_source = earlier.counts.busy == 0
                && (earlier.counts.held_imports > 0
                    || (self.retries_a_source(id) && earlier.waits_for_other_runs()));
            binds && !earlier.has_ended() && !waits_for_source && !self.is_out_of_scope(&other)
        };
        let earlier = progress.runs.range(..id.start).rev();
        let mut earlier = earlier.filter(|(_, listing)| **listing != Listing::Unsuccessful);
        let mut working = self.attempts.of_pipeline(&id.pipeline).map(|each| each.id.run.start);
        let missed = progress.missed.iter().next().map(|missed| missed.start);
        (earlier.find(goes_first).map(|(start, _)| *start))
            .or_else(|| working.find(|start| *start != id.start))
            .or(missed.filter(|start| *start < id.start))
    }

    fn may_work(&self, id: &RunId) -> bool {
        self.paused_backfill(id).is_none()
            && !self.is_out_of_scope(id)
            && !self.only_waits_for_backfill(id)
    }

    /// A run that this host will not advance cannot overlap with anything.
    pub(crate) fn is_out_of_scope(&self, id: &RunId) -> bool {
        let Releases::Only(scope) = &self.host.releases else { return false };
        match (scope.runs.get(id), self.run(id)) {
            (Some(Some(jobs)), Some(run)) => {
                let mut jobs = jobs.iter().flat_map(|name| run.outline.find(name));
                jobs.all(|job| run.verdict(job) != Verdict::Pending)
            }
            (only, _) => only.is_none(),
        }
    }

    pub(crate) fn is_job_out_of_scope(&self, id: &RunId, job: JobIx) -> bool {
        let Releases::Only(scope) = &self.host.releases else { return false };
        self.run(id).is_none_or(|run| !scope.has(id, &run.job(job).name))
    }
}
