//! Pulls stored times that a wrong clock left in the future back to the present, so that nothing
//! waits for them.

use tidegate_model::{Instant, Millis, Name};
use tidegate_store::{Attempt, Cell, Outcome, Phase, Reported, RunId, SourceState};

use super::Engine;

impl Engine {
    /// For all that is always in memory. The rest is mended when it is next used.
    pub(super) fn pull_back_stored_times(&mut self) {
        let now = self.state.now;
        let head = self.state.head.edit();
        head.last_tick = head.last_tick.map(|at| at.min(now));
        head.rejections.window_end = head.rejections.window_end.min(now);
        self.state.slots.forget_starts_after(now);
        for pipeline in Vec::from_iter(self.state.pipelines.iter().map(|(name, _)| name.clone())) {
            self.state.pipelines.edit(&pipeline, |progress| {
                progress.created_at = progress.created_at.min(now);
                progress.expired.alerted_at.take_if(|at| *at > now);
                progress.resumed_at = progress.resumed_at.filter(|at| *at <= now);
                progress.paused.iter_mut().for_each(|paused| paused.at = paused.at.min(now));
            });
            self.pull_back_sources(&pipeline);
        }
        self.state.pipelines.active_runs().iter().for_each(|id| self.pull_back_run(id));
        self.pull_back_holds();
        self.pull_back_failures();
        self.cut_backfills_short();
    }

    /// A run that had ended when the clock came back is only met again if it gets more work.
    pub(super) fn pull_back_revived_runs(&mut self) {
        let mut runs = self.state.pipelines.active_runs();
        runs.retain(|id| {
            let opened_at = self.state.run(id).map(|run| run.opening.opened_at);
            opened_at.is_some_and(|at| self.state.is_from_the_future(at))
        });
        runs.iter().for_each(|id| self.pull_back_run(id));
    }

    /// A job that waits for a retry is due at once.
    fn pull_back_run(&mut self, id: &RunId) {
        let now = self.state.now;
        let Some(run) = self.state.run(id) else { return };
        let age = (now - run.opening.opened_at).max(Millis::ZERO);
        let cells = run.outline.job_indexes().map(|job| (job, run.cell(job)));
        let ahead: Vec<_> = cells.filter(|(_, cell)| cell.since > age).collect();
        self.state.runs.clear_timers(id);
        self.state.runs.edit_opening(id, |opening| {
            opening.opened_at = opening.opened_at.min(now);
            opening.changed_at = opening.changed_at.map(|at| at.min(now));
        });
        for (job, cell) in ahead {
            self.state.runs.set_cell(id, job, Cell { since: age, ..cell });
            self.persist_cell(id, job);
        }
        self.state.attach(id);
        self.agenda.recount_runs.insert(id.clone());
    }

    /// A hold keeps its length.
    fn pull_back_holds(&mut self) {
        let now = self.state.now;
        for mut hold in self.state.controls().holds.clone() {
            if hold.by.at > now {
                hold.until = hold.until.map(|until| now + (until - hold.by.at));
                hold.by.at = now;
                self.state.controls.set_hold(&hold.target.clone(), Some(hold));
            }
        }
    }

    /// An incident that reaches into the future would never see its job recover. The periods that
    /// were discarded alert again if they fail again.
    fn pull_back_failures(&mut self) {
        let now = self.state.now;
        let ahead = self.state.failing.iter().filter(|(.., incident)| incident.last.at > now);
        let ahead = ahead.map(|(pipeline, job, it)| (pipeline.clone(), job.clone(), it.clone()));
        for (pipeline, job, mut incident) in ahead.collect::<Vec<_>>() {
            for discarded in self.state.pipelines[&pipeline].progress.redo.iter() {
                incident.failed.remove(discarded);
                incident.held_back.remove(discarded);
            }
            let Some(newest) = incident.failed.iter().last() else {
                self.state.failing.remove(&pipeline, &job, &mut self.state.rows);
                continue;
            };
            let calendar = &self.state.pipelines[&pipeline].progress.calendar;
            incident.newest = calendar.last_ended_by(newest.end).start;
            incident.last.at = now;
            incident.told_at = incident.told_at.min(now);
            self.state.failing.put(&pipeline, &job, incident, &mut self.state.rows);
        }
    }

    /// A backfill covers only periods that are due, and the schedule runs the others.
    fn cut_backfills_short(&mut self) {
        for position in 0..self.state.controls().backfills.len() {
            let backfill = &self.state.controls().backfills[position];
            let pipeline = backfill.spec.pipeline.clone();
            let Some(tracked) = self.state.pipelines.get(&pipeline) else { continue };
            let now = self.state.now;
            let due_until = tracked.active.as_ref().map_or(now, |it| it.outline.due_until(now));
            let to = tracked.progress.calendar.last_ended_by(due_until).end;
            if !backfill.is_over() && backfill.spec.to > to {
                self.state.controls.edit_backfill(position, |backfill| {
                    backfill.spec.to = to;
                    backfill.under_way.retain(|start| *start < to);
                });
            }
        }
    }

    /// Otherwise no later success would count as later, and BI imports would stay blocked.
    fn pull_back_sources(&mut self, pipeline: &Name) {
        let now = self.state.now;
        let pull_back = |state: &mut SourceState| {
            if let Some(unfinished) = &mut state.unfinished {
                unfinished.at = unfinished.at.min(now);
                unfinished.began = unfinished.began.map(|at| at.min(now));
            }
            for started in state.started.values_mut().filter(|started| started.at > now) {
                started.times_out = now + (started.times_out - started.at);
                started.at = now;
            }
        };
        let jobs = self.state.sources.states_of(pipeline).map(|(job, _)| job.clone());
        for job in jobs.collect::<Vec<_>>() {
            self.state.sources.edit(pipeline, &job, &mut self.state.rows, pull_back);
        }
    }

    /// Its token holds the time of its release, which therefore cannot change. Unless the host has
    /// measured its age, an attempt from the future would never time out, so it is handed back.
    /// Returns whether it changed the attempt.
    pub(super) fn pull_back_attempt(&mut self, attempt: &Attempt) -> bool {
        let now = self.state.now;
        match attempt.phase {
            Phase::Stopping(since) if self.state.is_from_the_future(since) => {
                self.state.attempts.edit(&attempt.id, |it| it.phase = Phase::Stopping(now));
            }
            Phase::Valid | Phase::Stale
                if self.state.is_from_the_future(self.state.released_by_this_clock(attempt)) =>
            {
                self.stop(&attempt.id, Outcome::Returned);
            }
            _ => return false,
        }
        true
    }

    /// A report that was received in the future would outrank all that follow it, so the times that
    /// the wrong clock gave it are forgotten.
    pub(super) fn without_future_times(&self, old: Reported) -> Reported {
        if !self.state.is_from_the_future(old.sent_at) {
            return old;
        }
        let past = |at: Option<Instant>| at.filter(|at| *at <= self.state.now);
        let sent_at = self.agenda.cause_at - Millis(1);
        Reported {
            stamped_ahead: old.stamped_ahead.or(Some(old.sent_at)),
            sent_at,
            pending_start: past(old.pending_start),
            started_at: past(old.started_at),
            finished_at: past(old.finished_at),
            latest_finish: past(old.latest_finish),
            activity: old.activity.filter(|activity| activity.at <= self.state.now),
            ..old
        }
    }
}
