//! Opens missed periods and those of backfills, a few at a time, so that no turn grows large.

use tidegate_model::{Name, Period};
use tidegate_store::{BackfillMode, BackfillState, Cell, Origin, RunId, State};

use super::{
    Engine,
    agenda::{Redo, StaleScope, Work},
};
use crate::{Releases, Step};

/// What a backfill does with a period.
#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Run,
    /// It has succeeded.
    LeaveAlone,
    /// It has not succeeded, but the backfill's mode has no work for it.
    LeaveUndone,
}

impl Engine {
    /// Returns whether it has put anything on the agenda.
    pub(super) fn admit(&mut self) -> Step<bool> {
        for position in 0..self.state.controls().backfills.len() {
            self.count_progress(position)?;
        }
        if self.state.host.releases != Releases::All {
            return Ok(false);
        }
        self.agenda.stale_scope = StaleScope { demote: true, ..StaleScope::default() };
        self.agenda.cause_at = self.state.now;
        for pipeline in self.state.pipelines.with_missed_periods().clone() {
            if !self.state.doubts_the_year() && self.admit_missed(&pipeline) {
                return Ok(true);
            }
        }
        for position in 0..self.state.controls().backfills.len() {
            if self.admit_backfill(position)? {
                return Ok(true);
            }
            self.alert_if_blocked(position)?;
        }
        Ok(false)
    }

    /// The first periods within `span`: at most `room`, and at most what this turn may still admit.
    fn next_periods(&mut self, pipeline: &Name, span: Period, room: usize) -> Vec<Period> {
        let progress = &self.state.pipelines[pipeline].progress;
        if progress.paused.is_some() {
            return Vec::new();
        }
        let left = self.state.host.admitted_per_turn.saturating_sub(self.agenda.admitted);
        self.state.turn.more_to_admit |= room > 0 && left == 0;
        progress.calendar.overlapping(span.start, span.end).take(room.min(left)).collect()
    }

    fn admit_missed(&mut self, pipeline: &Name) -> bool {
        let progress = &self.state.pipelines[pipeline].progress;
        let Some(span) = progress.missed.iter().next() else {
            return false;
        };
        if progress.calendar.overlapping(span.start, span.end).next().is_none() {
            self.state.pipelines.edit(pipeline, |progress| progress.missed.remove(span));
            return true;
        }
        let periods = self.next_periods(pipeline, span, self.state.room_in_catch_up(pipeline));
        let Some(last) = periods.last() else { return false };
        self.agenda.admitted += periods.len();
        self.state.pipelines.edit(pipeline, |progress| {
            progress.missed.remove(Period { start: span.start, end: last.end })
        });
        let runs =
            periods.iter().map(|period| (RunId::new(pipeline, period.start), Origin::CatchUp));
        self.do_next([Work::Open(runs.collect())]);
        true
    }

    fn admit_backfill(&mut self, position: usize) -> Step<bool> {
        let backfill = &self.state.controls().backfills[position];
        if backfill.state != BackfillState::Running || backfill.cursor >= backfill.spec.to {
            return Ok(false);
        }
        let spec = backfill.spec.clone();
        let span = Period { start: backfill.cursor, end: backfill.spec.to };
        let room = match self.state.room_in_backfill(backfill) {
            0 if self.state.needs_its_later_periods(backfill) => spec.max_runs as usize,
            room => room,
        };
        let Some(active) = self.state.active(&spec.pipeline).cloned() else { return Ok(false) };
        let periods = self.next_periods(&spec.pipeline, span, room);
        let Some(last) = periods.last() else { return Ok(false) };
        let ids: Vec<_> =
            periods.iter().map(|period| RunId::new(&spec.pipeline, period.start)).collect();
        self.state.load_all(&ids)?;
        self.agenda.admitted += ids.len();
        self.state.controls.edit_backfill(position, |backfill| backfill.cursor = last.end);
        let origin = Origin::Backfill(spec.name.clone());
        let mut opens = Vec::new();
        let mut redoes = Vec::new();
        for (id, period) in ids.into_iter().zip(&periods) {
            // A new version may have removed the job.
            let has_job =
                spec.job.as_ref().is_none_or(|job| active.outline.find_first(job).is_some());
            let admission =
                if has_job { self.admission(&id, spec.mode) } else { Admission::LeaveUndone };
            self.state.controls.edit_backfill(position, |backfill| match admission {
                Admission::Run => _ = backfill.under_way.insert(id.start),
                Admission::LeaveAlone => backfill.left_alone += 1,
                Admission::LeaveUndone => backfill.leave_undone(*period),
            });
            if admission != Admission::Run {
                continue;
            }
            opens.push((id.clone(), origin.clone()));
            if self.state.run(&id).is_some() {
                self.take_over(&id, &origin);
                let only_failed = spec.mode != BackfillMode::All;
                redoes.extend([
                    Work::Move(id.clone(), self.state.version().number, active.digest.clone()),
                    Work::Redo(
                        id,
                        Redo { job: spec.job.clone(), only_failed, origin: origin.clone() },
                    ),
                ]);
            }
        }
        self.state.requeue_active_runs();
        self.agenda.review_overlap = true;
        self.agenda.stale_scope.params = Some((spec.pipeline.clone(), spec.params.clone()));
        self.agenda.stale_scope.backfill = Some(spec);
        redoes.insert(0, Work::Open(opens));
        self.do_next(redoes);
        Ok(true)
    }

    fn admission(&self, id: &RunId, mode: BackfillMode) -> Admission {
        let Some(run) = self.state.run(id) else {
            let has_succeeded = self.state.has_expired(id) && mode != BackfillMode::All;
            // A new version may have moved `since` past the period.
            let is_wanted = !has_succeeded && self.period_of(id).is_ok();
            return if is_wanted { Admission::Run } else { Admission::LeaveAlone };
        };
        let is_behind = run.opening.behind_backfill.is_some();
        let is_cut_off = |cell: &Cell| matches!(cell.state, State::Cancelled | State::Stale);
        let left_by_a_backfill = ((run.is_backfill() || is_behind)
            && run.cells().iter().any(is_cut_off))
            || (is_behind && !run.has_ended() && !run.opening.origin.is_live());
        match mode {
            BackfillMode::All => Admission::Run,
            BackfillMode::Failed if run.counts.bad > 0 => Admission::Run,
            _ if left_by_a_backfill || run.opening.early => Admission::Run,
            _ if run.has_ended() && run.counts.bad == 0 => Admission::LeaveAlone,
            _ => Admission::LeaveUndone,
        }
    }

    /// Makes an open run the backfill's own, so that it is paused, cancelled and reported with it.
    /// A run that is at work for another reason keeps its rank and its alerts.
    fn take_over(&mut self, id: &RunId, origin: &Origin) {
        let Some(run) = self.state.run(id) else { return };
        let was_waiting = run.opening.behind_backfill.is_some() && !run.opening.origin.is_live();
        if run.counts.busy == 0 || was_waiting {
            self.state.runs.edit_opening(id, |opening| {
                opening.origin = origin.clone();
                opening.behind_backfill = None;
                opening.alerts = 0;
            });
        }
    }

    /// Called when a job has work again. If a backfill is the cause, and has yet to reach the
    /// run's period, the run waits for it.
    pub(super) fn hold_behind_backfill(&mut self, id: &RunId) {
        let Some(spec) = &self.agenda.stale_scope.backfill else { return };
        let backfill = self.state.controls().backfill(&spec.name);
        let Some((backfill, run)) = backfill.zip(self.state.run(id)) else { return };
        if !backfill.is_before(run.opening.period) || run.is_behind(backfill) {
            return;
        }
        let will_be_admitted = run.has_ended() && backfill.has_yet_to_admit(id);
        let name = spec.name.clone();
        self.state.runs.edit_opening(id, |opening| {
            opening.behind_backfill = Some(name);
            if will_be_admitted {
                opening.origin = Origin::CatchUp;
            }
        });
        self.state.requeue_run(id);
    }
}
