//! `overlap: false`: only the jobs of a pipeline's current run are released.
//!
//! A run stays current until it has ended. It gives way sooner only while it has nothing to do and
//! waits for other runs, since one of those may be a run of this pipeline that waits for its turn.

use tidegate_model::{Instant, Name};

use crate::{
    BackfillState, Origin, Releases, RunId, Safeguard,
    state::{Engine, ledger::Listing, run::Run},
};

impl Engine {
    /// By the run's own definition or by today's, so that a rerun of an old period obeys it too.
    pub(crate) fn forbids_overlap(&self, id: &RunId) -> bool {
        let own = self.run(id).map(|run| &run.outline);
        let active = self.active(&id.pipeline).map(|active| &active.outline);
        own.into_iter().chain(active).any(|outline| !outline.overlap)
    }

    pub(crate) fn waits_for_turn(&self, id: &RunId) -> bool {
        let is_excused = |run: &Run| {
            !self.has(Safeguard::OverlapOnRedo) && run.cells().iter().any(|it| it.generation > 0)
        };
        self.without_overlap.contains(&id.pipeline)
            && self.forbids_overlap(id)
            && self.current_run(&id.pipeline).as_ref() != Some(id)
            && !self.run(id).is_some_and(is_excused)
    }

    pub(crate) fn current_run(&self, pipeline: &Name) -> Option<RunId> {
        Some(RunId::new(pipeline, self.tracks.get(pipeline)?.ledger.current_run?))
    }

    pub(super) fn choose_current_runs(&mut self) {
        let mut pipelines: Vec<_> = match self.agenda.review_overlap {
            true => self.without_overlap.iter().cloned().collect(),
            false => self.turn.runs.iter().map(|id| id.pipeline.clone()).collect(),
        };
        pipelines.dedup();
        pipelines.retain(|pipeline| self.without_overlap.contains(pipeline));
        for pipeline in pipelines {
            let current = self.current_run(&pipeline);
            if current.as_ref().is_some_and(|id| self.stays_current(id)) {
                continue;
            }
            let next = self.next_current_run(&pipeline);
            if next != current {
                let start = next.as_ref().map(|id| id.start);
                self.edit_ledger(&pipeline, |ledger| ledger.current_run = start);
                current.iter().chain(&next).for_each(|id| self.reoffer_run(id));
            }
        }
    }

    fn stays_current(&self, id: &RunId) -> bool {
        let Some(run) = self.run(id).filter(|run| !run.has_ended()) else { return false };
        self.live.of_run(id).next().is_some()
            || (self.may_work(id, run) && (run.tally.busy > 0 || !run.waits_for_other_runs()))
    }

    /// Live work goes first, so that a long backfill lets it in between two of its runs.
    fn next_current_run(&self, pipeline: &Name) -> Option<RunId> {
        let listed = self.tracks.get(pipeline)?.ledger.runs.iter();
        let active = listed.filter(|(_, listing)| **listing == Listing::Active);
        [false, true].into_iter().find_map(|backfill| {
            active.clone().map(|(start, _)| RunId::new(pipeline, *start)).find(|id| {
                let wants_turn = |run: &Run| {
                    run.tally.busy > 0 && is_backfill(run) == backfill && self.may_work(id, run)
                };
                self.run(id).is_some_and(wants_turn)
                    && self.forbids_overlap(id)
                    && self.run_in_the_way(id).is_none()
            })
        })
    }

    /// The start of a run that one which is not current waits for.
    pub(crate) fn run_ahead(&self, id: &RunId) -> Option<Instant> {
        let current =
            self.current_run(&id.pipeline).filter(|it| it != id && self.stays_current(it));
        current.map(|current| current.start).or_else(|| self.run_in_the_way(id))
    }

    /// Another run that has an attempt out, or an earlier one that must end first.
    fn run_in_the_way(&self, id: &RunId) -> Option<Instant> {
        let (run, ledger) = (self.run(id)?, &self.tracks.get(&id.pipeline)?.ledger);
        let previous = ledger.calendar.previous(run.opening.period).start;
        let goes_first = |(start, listing): &(&Instant, &Listing)| {
            let other = RunId::new(&id.pipeline, **start);
            let Some(earlier) = self.run(&other) else { return **listing == Listing::Parked };
            // A long backfill would otherwise hold up every live run.
            let binds = is_backfill(run) || !is_backfill(earlier) || other.start == previous;
            // Its import, or an import that it needs, may wait for a job of this very run.
            let waits_for_source = earlier.tally.busy == 0
                && (earlier.tally.held_imports > 0
                    || (self.retries_a_source(id) && earlier.waits_for_other_runs()));
            binds && !earlier.has_ended() && !waits_for_source && !self.is_out_of_scope(&other)
        };
        let earlier = ledger.runs.range(..id.start).rev();
        let mut earlier = earlier.filter(|(_, listing)| **listing != Listing::Troubled);
        let mut working = self.live.of_pipeline(&id.pipeline).map(|each| each.id.run.start);
        let owed = ledger.owed.iter().next().map(|owed| owed.start);
        (earlier.find(goes_first).map(|(start, _)| *start))
            .or_else(|| working.find(|start| *start != id.start))
            .or(owed.filter(|start| *start < id.start))
    }

    fn may_work(&self, id: &RunId, run: &Run) -> bool {
        let is_paused = matches!(&run.opening.origin, Origin::Backfill(name)
            if self.controls.backfill(name).is_some_and(|it| it.state == BackfillState::Paused));
        !is_paused && !self.is_out_of_scope(id)
    }

    /// A run that this host will not advance cannot overlap with anything.
    pub(super) fn is_out_of_scope(&self, id: &RunId) -> bool {
        matches!(&self.host.releases, Releases::Only(runs) if !runs.contains(id))
    }
}

fn is_backfill(run: &Run) -> bool {
    matches!(run.opening.origin, Origin::Backfill(_))
}
