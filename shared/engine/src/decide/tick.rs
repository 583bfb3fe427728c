//! The tick: periods that fall due, and timers that run out.

use tidegate_model::{CatchUp, Instant, JobIx, Millis, Name, Period};
use tidegate_store::{HoldTarget, LogEntry, Origin, RunId, State};

use super::{Engine, agenda::Work};
use crate::Releases;

/// A period that is opened later than this was missed, and `catch_up` decides about it.
const ON_TIME: Millis = Millis::minutes(5);
/// How long past its period a skip ahead is remembered, in case the clock turns out to be ahead.
const SKIP_REMEMBERED_FOR: Millis = Millis::days(30);
/// An idle tick writes nothing, except this often, so that `status` can tell that ticks arrive.
pub const HEARTBEAT: Millis = Millis::minutes(10);

impl Engine {
    pub(super) fn tick(&mut self) {
        self.state.turn.ticked = true;
        if self.state.host.leases
            && self.state.head.get().last_tick.is_none_or(|last| self.state.now - last >= HEARTBEAT)
        {
            self.state.head.edit().last_tick = Some(self.state.now);
        }
        self.pull_back_revived_runs();
        self.check_since();
        self.end_expired_holds();
        self.send_rejection_digest();
        self.review_failing_jobs();
        self.time_out_external_starts();
        let at = self.agenda.cause_at;
        let due: Vec<_> =
            self.state.runs.timers().iter().take_while(|(due, ..)| *due <= at).cloned().collect();
        for timer in due {
            // An earlier timer may have changed this job.
            if self.state.runs.timers().contains(&timer) && self.fires_at(&timer) <= at {
                self.fire_timer(&timer.1, timer.2);
            }
        }
        let parts = [Work::OpenDuePeriods, Work::CheckAttempts];
        self.do_next(self.due_early_runs().into_iter().chain(self.due_redos()).chain(parts));
    }

    /// The timer of an external job that has not reported allows for a report that is on its way.
    fn fires_at(&self, (due, id, job): &(Instant, RunId, JobIx)) -> Instant {
        let state = self.state.run(id).map(|run| run.cell(*job).state);
        let awaits_report = matches!(state, Some(State::Ready | State::Running));
        if awaits_report { *due + self.state.allowed_delay() } else { *due }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        let timers = self.state.runs.timers();
        let first = self.fires_at(timers.first()?);
        let earlier = timers.iter().take_while(|(due, ..)| *due < first);
        earlier.map(|timer| self.fires_at(timer)).chain([first]).min()
    }

    fn end_expired_holds(&mut self) {
        let expired = self
            .state
            .controls()
            .holds
            .iter()
            .filter(|hold| hold.until.is_some_and(|until| until <= self.state.now));
        for target in expired.map(|hold| hold.target.clone()).collect::<Vec<HoldTarget>>() {
            self.set_hold(&target, None);
        }
    }

    fn fire_timer(&mut self, id: &RunId, ix: JobIx) {
        let Some(run) = self.state.run(id) else { return };
        let job = run.job(ix).clone();
        let state = run.cell(ix).state;
        match state {
            State::Retrying => self.change(id, ix, |cell| cell.state = State::Ready),
            State::Waiting => _ = self.agenda.recount(id, ix),
            _ => {
                self.change(id, ix, |cell| cell.state = State::Overdue);
                let summary = format!(
                    "{} has not reported success in {}",
                    self.state.describe(id, &job.name),
                    job.timeout
                );
                let mut alert = self.critical("missing", summary);
                alert.detail =
                    Some("Jobs that need it are blocked until it reports, however late.".into());
                self.alert_or_hold_back(id, ix, alert);
            }
        }
    }

    pub(super) fn open_due_periods(&mut self) {
        if self.state.host.releases != Releases::All {
            return;
        }
        let due = self
            .state
            .pipelines
            .iter()
            .filter(|(_, tracked)| tracked.due_at.is_some_and(|due| due <= self.state.now));
        let due: Vec<_> = due.map(|(name, _)| name.clone()).collect();
        let runs: Vec<_> = due.iter().flat_map(|pipeline| self.advance_cursor(pipeline)).collect();
        self.do_next((!runs.is_empty()).then_some(Work::Open(runs)));
    }

    /// Moves the cursor past every due period. Returns those to open now. The others were missed,
    /// and `catch_up` says whether they are opened later or skipped.
    fn advance_cursor(&mut self, pipeline: &Name) -> Vec<(RunId, Origin)> {
        let tracked = &self.state.pipelines[pipeline];
        let (Some(active), Some(cursor)) = (&tracked.active, tracked.progress.cursor) else {
            return Vec::new();
        };
        let progress = &tracked.progress;
        let outline = active.outline.clone();
        let mut first =
            progress.calendar.first_ending_after(cursor.max(progress.since.unwrap_or(cursor)));
        if progress.precedes_since(first) {
            first = progress.calendar.next(first);
        }
        let latest = progress.calendar.last_ended_by(outline.due_until(self.state.now));
        let punctual_from = (self.state.now - ON_TIME).max(progress.resumed_at.unwrap_or_default());
        let mut newest_first =
            std::iter::successors(Some(latest), |period| Some(progress.calendar.previous(*period)))
                .take_while(|period| period.start >= first.start)
                .peekable();
        let mut open: Vec<_> = std::iter::from_fn(|| {
            newest_first.next_if(|period| outline.opens(*period) >= punctual_from)
        })
        .collect();
        if open.is_empty() && outline.catch_up != CatchUp::None {
            open.extend(newest_first.next());
        }
        let missed = newest_first.next().map(|last| Period { start: first.start, end: last.end });
        // Only `skip` can have skipped a period that the cursor had not reached.
        open.retain(|period| progress.skipped.around(period.start).is_none());
        match missed {
            Some(span) if outline.catch_up == CatchUp::All => self.mark_missed(pipeline, span),
            Some(span) => self.skip_missed(pipeline, span),
            None => {}
        }
        self.state.pipelines.edit(pipeline, |progress| {
            progress.cursor = Some(latest.end);
            progress.opened_ahead.remove(Period { start: first.start, end: latest.end });
        });
        open.iter()
            .rev()
            .map(|period| (RunId::new(pipeline, period.start), Origin::Schedule))
            .collect()
    }

    fn mark_missed(&mut self, pipeline: &Name, span: Period) {
        self.state.pipelines.edit(pipeline, |progress| {
            progress.missed.add(span);
            let skipped = progress.skipped.iter().filter(|skipped| skipped.end > span.start);
            skipped.for_each(|skipped| progress.missed.remove(skipped));
        });
        // A run that was started by hand may look back to these.
        self.agenda
            .recount_runs
            .extend(self.state.listed(pipeline).into_iter().filter(|it| it.start >= span.start));
    }

    fn skip_missed(&mut self, pipeline: &Name, span: Period) {
        self.mark_skipped(pipeline, span);
        let calendar = &self.state.pipelines[pipeline].progress.calendar;
        let first = calendar.first_ending_after(span.start);
        let last = calendar.last_ended_by(span.end);
        let text = format!(
            "{pipeline}: missed periods {} to {} were skipped",
            calendar.name(first),
            calendar.name(last)
        );
        self.log(LogEntry::new("skipped", self.state.now, Some(pipeline), text));
    }

    /// As an operator has asked.
    pub(super) fn skip_periods(&mut self, pipeline: &Name, span: Period) {
        let now = self.state.now;
        self.state.pipelines.edit(pipeline, |progress| {
            progress.redo.remove(span);
            if progress.cursor.is_some_and(|cursor| cursor < span.end) {
                let forgotten = Period { start: Instant(i64::MIN), end: now - SKIP_REMEMBERED_FOR };
                progress.skipped_ahead.remove(forgotten);
                progress.skipped_ahead.add(span);
            }
        });
        self.mark_skipped(pipeline, span);
    }

    fn mark_skipped(&mut self, pipeline: &Name, span: Period) {
        self.state.pipelines.edit(pipeline, |progress| {
            progress.skipped.add(span);
            progress.opened_ahead.iter().for_each(|opened| progress.skipped.remove(opened));
            progress.missed.remove(span);
        });
        self.recount_all_that_need(pipeline);
    }
}
