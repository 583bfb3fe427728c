//! The tick: periods that fall due, and timers that run out.

use tidegate_model::{Alert, CatchUp, JobIx, Millis, Name, Period, Severity};

use super::Work;
use crate::{
    HoldTarget, LogEntry, Origin, Releases, RunId,
    state::{Engine, cell::State},
};

/// A period that is opened later than this was missed, and `catch_up` decides about it.
const ON_TIME: Millis = Millis::minutes(5);
/// An idle tick writes nothing, except this often, so that `status` can tell that ticks arrive.
pub(crate) const HEARTBEAT: Millis = Millis::minutes(10);

impl Engine {
    pub(super) fn tick(&mut self) {
        self.turn.ticked = true;
        if self.host.leases && self.meta.last_tick.is_none_or(|last| self.now - last >= HEARTBEAT) {
            self.meta_mut().last_tick = Some(self.now);
        }
        self.end_expired_holds();
        self.send_rejection_digest();
        self.time_out_external_starts();
        let at = self.agenda.cause_at;
        let due: Vec<_> = self.timers.iter().take_while(|(due, ..)| *due <= at).cloned().collect();
        for timer in due {
            // An earlier timer may have changed this job.
            if self.timers.contains(&timer) {
                self.fire(&timer.1, timer.2);
            }
        }
        let parts = [Work::OpenDuePeriods, Work::CheckAttempts];
        self.then(self.due_early_runs().into_iter().chain(parts));
    }

    fn end_expired_holds(&mut self) {
        let expired = self
            .controls
            .holds
            .iter()
            .filter(|hold| hold.until.is_some_and(|until| until <= self.now));
        for target in expired.map(|hold| hold.target.clone()).collect::<Vec<HoldTarget>>() {
            self.set_hold(&target, None);
        }
    }

    fn fire(&mut self, id: &RunId, ix: JobIx) {
        let Some(run) = self.run(id) else { return };
        let (job, state) = (run.outline.job(ix).clone(), run.cell(ix).state);
        match state {
            State::Retrying => self.change(id, ix, |cell| cell.state = State::Ready),
            State::Waiting => drop(self.agenda.recount_jobs.entry((id.clone(), ix)).or_default()),
            _ => {
                self.change(id, ix, |cell| cell.state = State::Overdue);
                let summary = format!(
                    "{} has not reported success in {}",
                    self.describe(id, &job.name),
                    job.timeout
                );
                let mut alert = Alert::new("missing", Severity::Critical, self.now, summary);
                alert.detail = Some("What needs it is blocked. A late report still counts.".into());
                self.alert_job(id, &job.name, alert);
            }
        }
    }

    pub(super) fn open_due_periods(&mut self) {
        if self.host.releases != Releases::All {
            return;
        }
        let due =
            self.tracks.iter().filter(|(_, track)| track.due_at.is_some_and(|due| due <= self.now));
        let due: Vec<_> = due.map(|(name, _)| name.clone()).collect();
        let runs: Vec<_> = due.iter().flat_map(|pipeline| self.advance_cursor(pipeline)).collect();
        self.then((!runs.is_empty()).then_some(Work::Open(runs)));
    }

    /// Moves the cursor past every due period. Returns those to open now; the others are owed or skipped.
    fn advance_cursor(&mut self, pipeline: &Name) -> Vec<(RunId, Origin)> {
        let track = &self.tracks[pipeline];
        let (Some(active), Some(cursor)) = (&track.active, track.ledger.cursor) else {
            return Vec::new();
        };
        let (ledger, outline) = (&track.ledger, active.outline.clone());
        let mut first =
            ledger.calendar.first_ending_after(cursor.max(ledger.since.unwrap_or(cursor)));
        if ledger.precedes_since(first) {
            first = ledger.calendar.next(first);
        }
        let latest = ledger.calendar.last_ended_by(self.now - outline.start_after);
        let punctual_from = (self.now - ON_TIME).max(ledger.resumed_at.unwrap_or_default());
        let mut newest_first =
            std::iter::successors(Some(latest), |period| Some(ledger.calendar.previous(*period)))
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
        open.retain(|period| ledger.skipped.around(period.start).is_none());
        match missed {
            Some(span) if outline.catch_up == CatchUp::All => self.owe(pipeline, span),
            Some(span) => self.skip_missed(pipeline, span),
            None => {}
        }
        self.edit_ledger(pipeline, |ledger| {
            ledger.cursor = Some(latest.end);
            ledger.opened_ahead.remove(Period { start: first.start, end: latest.end });
        });
        open.iter()
            .rev()
            .map(|period| (RunId::new(pipeline, period.start), Origin::Schedule))
            .collect()
    }

    fn owe(&mut self, pipeline: &Name, span: Period) {
        self.edit_ledger(pipeline, |ledger| {
            ledger.owed.add(span);
            let skipped = ledger.skipped.iter().filter(|skipped| skipped.end > span.start);
            skipped.for_each(|skipped| ledger.owed.remove(skipped));
        });
        // A run that was started by hand may look back to these.
        self.agenda
            .recount_runs
            .extend(self.listed(pipeline).into_iter().filter(|it| it.start >= span.start));
    }

    fn skip_missed(&mut self, pipeline: &Name, span: Period) {
        self.skip_periods(pipeline, span);
        let calendar = &self.tracks[pipeline].ledger.calendar;
        let (first, last) =
            (calendar.first_ending_after(span.start), calendar.last_ended_by(span.end));
        let text = format!(
            "{pipeline}: missed periods {} to {} were skipped",
            calendar.name(first),
            calendar.name(last)
        );
        self.log(LogEntry::new("skipped", self.now, Some(pipeline), text));
    }

    pub(super) fn skip_periods(&mut self, pipeline: &Name, span: Period) {
        self.edit_ledger(pipeline, |ledger| {
            ledger.skipped.add(span);
            ledger.opened_ahead.iter().for_each(|opened| ledger.skipped.remove(opened));
            ledger.owed.remove(span);
        });
        self.recount_all_that_need(pipeline);
    }
}
