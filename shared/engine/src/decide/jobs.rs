//! The one way in which a job changes, so that no change can forget a counter, a timer or a slot.

use std::collections::VecDeque;

use tidegate_model::{Instant, Job, JobIx, Kind, Millis, name::family};

use crate::{
    BackfillState, HoldTarget, Origin, RunId, Safeguard,
    state::{
        Engine,
        cell::{CELLS_PER_PAGE, Cell, State, Verdict},
        live::{AttemptId, Race},
    },
};

impl Engine {
    /// Edits a job, and lets its run follow. Other runs are told through the agenda.
    pub(super) fn change(&mut self, id: &RunId, job: JobIx, edit: impl FnOnce(&mut Cell)) {
        self.change_input(id, job, false, edit);
    }

    /// As [`Self::change`]; `withdrawn` says that a success which the job may have used is void.
    pub(super) fn change_input(
        &mut self,
        id: &RunId,
        job: JobIx,
        withdrawn: bool,
        edit: impl FnOnce(&mut Cell),
    ) {
        let Some(outline) = self.run(id).map(|run| run.outline.clone()) else { return };
        let mut shifts = VecDeque::from_iter(self.step(id, job, withdrawn, edit));
        while let Some((input, from, to)) = shifts.pop_front() {
            for &dependant in outline.dependants(input) {
                let shift = |cell: &mut Cell| cell.needs.shift(from, to);
                shifts.extend(self.step(id, dependant, from == Verdict::Good, shift));
            }
        }
    }

    /// Changes one cell. Returns the change in its verdict, if there is one.
    fn step(
        &mut self,
        id: &RunId,
        ix: JobIx,
        withdrawn: bool,
        edit: impl FnOnce(&mut Cell),
    ) -> Option<(JobIx, Verdict, Verdict)> {
        let run = self.run(id)?;
        let (outline, old, opened_at) = (run.outline.clone(), run.cell(ix), run.opening.opened_at);
        let (job, mut new) = (outline.job(ix), old);
        edit(&mut new);
        // A repair further up gives a clean-up something new to do, and takes a stale job along.
        let moved = old.inputs() != Verdict::Pending && new.inputs() != old.inputs();
        let reopened = moved
            && (job.always || (new.state == State::Stale && new.inputs() == Verdict::Pending));
        if new.has_begun() && (withdrawn || reopened) {
            self.go_stale(id, job, &mut new);
        }
        if job.reads_all_periods() {
            new.sources = self.sources_verdict(id, ix, &new);
        }
        new.settle(job, (self.now - opened_at).max(Millis::ZERO));
        new.stopping = self.may_still_write(id, ix, old.state, new.state);
        let has_inputs = !job.needs.is_empty() || !job.links.is_empty();
        if job.is_external() && new.has_result() && has_inputs {
            new.unchecked |= old.accepted != new.accepted || old.inputs() != Verdict::Good;
        }
        if new == old {
            return None;
        }
        if new.unchecked && new.inputs() == Verdict::Good {
            self.agenda.compare.entry((id.clone(), ix)).or_default();
        }
        if new.generation != old.generation {
            self.revive(id);
            if !job.links.is_empty() {
                self.agenda.recount_jobs.entry((id.clone(), ix)).or_default();
            }
        }
        self.put_cell(id, ix, new);
        self.persist_cell(id, ix);
        if new.sources == Verdict::Bad && old.sources != Verdict::Bad {
            self.agenda.spread.may_unblock = false;
            self.alert_blocked_import(id, ix);
        }
        let (from, to) = (old.verdict(job), new.verdict(job));
        // Look-backs go by whether a job is skipped, and optional inputs by whether it is stale.
        let seen = |cell: Cell| (cell.is_skipped(), cell.stale);
        if from != to || seen(old) != seen(new) {
            // Look-backs that stepped over a skipped job went without it.
            let unskipped = old.state == State::Skipped && new.state != State::Skipped;
            self.note_change(id, ix, unskipped || (from == Verdict::Good && to != Verdict::Good));
        }
        (from != to).then_some((ix, from, to))
    }

    /// Whether the job has, or by this change gets, an attempt that does not count and has not ended.
    fn may_still_write(&self, id: &RunId, ix: JobIx, from: State, to: State) -> bool {
        let Some(run) = self.run(id).filter(|_| self.has(Safeguard::StoppingAttempt)) else {
            return false;
        };
        let is_cut_off = from == State::Running && to != State::Running;
        (is_cut_off && self.live.of_job(id, &run.outline.job(ix).name).next().is_some())
            || self.live.void_of_run(id).any(|attempt| self.successors(attempt).contains(&ix))
    }

    /// An attempt's job or, if the run's version has none of that name, the jobs that replace it.
    pub(super) fn successors(&self, attempt: &AttemptId) -> Vec<JobIx> {
        let Some(run) = self.run(&attempt.run) else { return Vec::new() };
        let found = run.outline.find(&attempt.job);
        if found.is_empty() { run.outline.find(family(&attempt.job)) } else { found }
    }

    pub(super) fn note_change(&mut self, id: &RunId, job: JobIx, withdrawn: bool) {
        if self.entries.get(id).is_some_and(|entry| !entry.readers.is_empty()) {
            *self.agenda.changed.entry(id.clone()).or_default().entry(job).or_default() |=
                withdrawn;
        }
    }

    /// A run that had ended begins anew. It alerts again, even if a backfill opened it.
    fn revive(&mut self, id: &RunId) {
        let Some(run) = self.run(id).filter(|run| run.has_ended()) else { return };
        let origin = match (&run.opening.origin, self.agenda.spread.demote) {
            (kept @ (Origin::Schedule | Origin::Request), false)
            | (kept @ Origin::Backfill(_), true) => kept.clone(),
            _ => Origin::CatchUp,
        };
        self.edit_opening(id, |opening| (opening.origin, opening.alerts) = (origin, 0));
    }

    fn go_stale(&mut self, id: &RunId, job: &Job, cell: &mut Cell) {
        let Some(run) = self.run(id) else { return };
        let spread = &self.agenda.spread;
        let left = spread.oldest.is_some_and(|oldest| run.opening.opened_at < oldest)
            || spread.exclude.iter().any(|excluded| excluded.names(&id.pipeline, job));
        if left && cell.state == State::Stale {
            return;
        }
        cell.restart(self.cause_offset(id));
        if left {
            cell.state = State::Stale;
            self.agenda.spread.left_stale += 1;
        }
    }

    /// When the current input was sent, counted from the run's opening.
    pub(super) fn cause_offset(&self, id: &RunId) -> Millis {
        let opened_at = self.run(id).map_or(self.now, |run| run.opening.opened_at);
        (self.agenda.cause_at - opened_at).max(Millis::ZERO)
    }

    /// Replaces a cell in memory, with its timer, its attempts and its place in line.
    pub(super) fn put_cell(&mut self, id: &RunId, job: JobIx, cell: Cell) {
        if let Some(at) = self.timer(id, job) {
            self.timers.remove(&(at, id.clone(), job));
        }
        let Some(run) = self.run_mut(id) else { return };
        let was_running = run.cell(job).state == State::Running;
        let was_busy = run.tally.busy > 0;
        run.set(job, cell);
        let only = (was_busy == (run.tally.busy > 0)).then_some(job);
        if was_running && cell.state != State::Running {
            let name = run.outline.job(job).name.clone();
            for attempt in self.live.valid(id, &name) {
                self.make_stale(attempt);
            }
        }
        if self.sources.states.get(&id.pipeline).is_some_and(|states| !states.is_empty()) {
            self.agenda.retries.insert((id.clone(), only));
        }
        self.timers.extend(self.timer(id, job).map(|at| (at, id.clone(), job)));
        self.reoffer(id, job);
    }

    pub(super) fn persist_cell(&mut self, id: &RunId, job: JobIx) {
        if self.run_mut(id).is_some_and(|run| run.dirty_pages.insert(job.index() / CELLS_PER_PAGE))
        {
            self.dirty.runs.insert(id.clone());
        }
        self.touch(id);
    }

    pub(super) fn touch(&mut self, id: &RunId) {
        if !self.agenda.relist.contains(id) {
            self.agenda.relist.insert(id.clone());
            self.turn.runs.insert(id.clone());
        }
    }

    /// When time alone next changes the job.
    pub(crate) fn timer(&self, id: &RunId, ix: JobIx) -> Option<Instant> {
        let run = self.run(id)?;
        let (cell, job) = (run.cell(ix), run.outline.job(ix));
        let since = cell.since_at(run.opening.opened_at);
        match cell.state {
            State::Retrying => Some(since),
            // In an early run, no report can count until the period has ended.
            State::Ready | State::Running if job.is_external() => {
                Some(since.max(run.opening.period.end) + job.timeout)
            }
            State::Waiting if cell.links.pending > 0 => {
                let ends = job.links.iter().filter_map(|link| self.patience(id, link));
                ends.flat_map(|end| [end.stated, end.under_way]).filter(|end| *end > since).min()
            }
            _ => None,
        }
    }

    /// Sets the timers and offers of a run that has come into memory.
    pub(crate) fn attach(&mut self, id: &RunId) {
        let Some(run) = self.run(id) else { return };
        let jobs = run.outline.job_indexes();
        self.without_overlap.extend((!run.outline.overlap).then(|| id.pipeline.clone()));
        self.attach_sources(id);
        for job in jobs {
            self.timers.extend(self.timer(id, job).map(|at| (at, id.clone(), job)));
        }
        self.reoffer_run(id);
    }

    /// Takes a run out of memory, with its timers and offers.
    pub(crate) fn detach(&mut self, id: &RunId) -> Option<crate::state::run::Run> {
        let run = self.entries.get_mut(id)?.run.take()?;
        self.timers.retain(|(_, of, _)| of != id);
        for (job, (demand, rank)) in &run.offers {
            self.dispatcher.withdraw(*demand, *rank, (id.clone(), *job));
        }
        Some(run)
    }

    pub(crate) fn reoffer_run(&mut self, id: &RunId) {
        let Some(run) = self.run(id).filter(|run| run.tally.busy > 0) else { return };
        let candidate = |job: &JobIx| matches!(run.cell(*job).state, State::Ready | State::Running);
        for job in run.outline.job_indexes().filter(candidate).collect::<Vec<_>>() {
            self.reoffer(id, job);
        }
    }

    /// Puts a job in the dispatcher's line if it belongs there, and otherwise takes it out.
    pub(super) fn reoffer(&mut self, id: &RunId, job: JobIx) {
        let Some(run) = self.run_mut(id) else { return };
        if let Some((demand, rank)) = run.offers.remove(&job) {
            self.dispatcher.withdraw(demand, rank, (id.clone(), job));
        }
        if !self.wants_slot(id, job) || self.restraint(id, job).is_some() {
            return;
        }
        let Some(run) = self.run(id) else { return };
        let outline = run.outline.clone();
        let access = self.access(&id.pipeline, &run.opening.definition, outline.job(job));
        let demand = self.dispatcher.demand(&outline.job(job).uses, &access);
        let rank = self.rank(id, job);
        self.dispatcher.offer(demand, rank, (id.clone(), job));
        if let Some(run) = self.run_mut(id) {
            run.offers.insert(job, (demand, rank));
        }
    }

    fn wants_slot(&self, id: &RunId, ix: JobIx) -> bool {
        let Some(run) = self.run(id) else { return false };
        let job = run.outline.job(ix);
        match run.cell(ix).state {
            State::Ready => !job.is_external(),
            // An earlier period may have opened since the first attempt began.
            State::Running if run.cell(ix).inputs() == Verdict::Good => {
                self.live.of_job(id, &job.name).any(|attempt| attempt.race == Race::Wanted)
                    && self.has_quiet_sources(id, ix)
            }
            _ => false,
        }
    }

    /// What keeps a ready job out of line.
    pub(crate) fn restraint(&self, id: &RunId, ix: JobIx) -> Option<Restraint<'_>> {
        let run = self.run(id)?;
        let job = run.outline.job(ix);
        if let Some(paused) = &self.tracks.get(&id.pipeline)?.ledger.paused {
            return Some(Restraint::Paused(paused));
        }
        let holds = |hold: &&crate::Hold| matches!(&hold.target, HoldTarget::Job(held) if held.names(&id.pipeline, job));
        if let Some(hold) = self.controls.holds.iter().find(holds) {
            return Some(Restraint::Held(hold));
        }
        if let Origin::Backfill(name) = &run.opening.origin
            && let Some(backfill) = self.controls.backfill(name)
            && backfill.state == BackfillState::Paused
            && backfill.under_way.contains(&id.start)
        {
            return Some(Restraint::BackfillPaused(name));
        }
        if self.waits_for_turn(id) {
            return Some(Restraint::PreviousRun);
        }
        // Any job of a new version may be the successor of one that it no longer has.
        let precedes = |it: &AttemptId| it.job == job.name || self.job_of(it).is_none();
        if self.live.void_of_run(id).any(precedes) {
            return Some(Restraint::EarlierAttempt);
        }
        if job.reads_all_periods() && self.started_source(id, ix).is_some() {
            return Some(Restraint::StartedSource);
        }
        let elsewhere = self.is_out_of_scope(id);
        let unheard = !self.host.messages && matches!(job.kind, Kind::Message { .. });
        (elsewhere || unheard).then_some(Restraint::NotThisHost)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Restraint<'a> {
    Paused(&'a crate::Signature),
    Held(&'a crate::Hold),
    BackfillPaused(&'a tidegate_model::Name),
    /// `overlap: false`.
    PreviousRun,
    /// An attempt that no longer counts may still be writing.
    EarlierAttempt,
    /// A BI import waits for an external source that has reported its start.
    StartedSource,
    NotThisHost,
}
