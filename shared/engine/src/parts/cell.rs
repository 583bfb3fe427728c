//! The changes of state that one job in one run can make.

use tidegate_model::{Job, Millis};
use tidegate_store::{AttemptRecord, Cell, Outcome, State, Verdict};

pub(crate) trait Transitions {
    /// Discards the job's result and failures, so that it runs again as a new generation.
    fn restart(&mut self, since: Millis);
    fn succeed(&mut self, attempt: u32, has_output: bool);
    /// Succeeds with this attempt's result.
    fn accept(&mut self, record: &AttemptRecord);
    /// Makes it empty without an attempt.
    fn pass_over(&mut self, since: Millis);
    /// Makes a job that has not begun waiting, blocked or ready, as its counters say.
    fn settle(&mut self, job: &Job, since: Millis);
}

impl Transitions for Cell {
    fn restart(&mut self, since: Millis) {
        *self = Self {
            state: State::Waiting,
            since,
            failures: 0,
            generation: self.generation + 1,
            accepted: 0,
            stale: self.stale || matches!(self.state, State::Running | State::Succeeded),
            degraded: false,
            has_output: false,
            unchecked: false,
            empty: false,
            has_data: self.has_data || (self.state == State::Succeeded && !self.empty),
            still_complete: false,
            awaits_late_result: false,
            // An attempt that is cut off has not yet done what the command asked for.
            params: if self.state == State::Running || self.is_due() { self.params } else { 0 },
            ..*self
        };
    }

    fn succeed(&mut self, attempt: u32, has_output: bool) {
        let since = Millis::ZERO;
        *self = Self {
            state: State::Succeeded,
            since,
            accepted: attempt,
            stale: false,
            has_output,
            awaits_late_result: false,
            params: 0,
            empty: false,
            ..*self
        };
    }

    fn accept(&mut self, record: &AttemptRecord) {
        self.succeed(record.attempt, record.has_output());
        self.empty = record.outcome == Outcome::Empty;
    }

    fn pass_over(&mut self, since: Millis) {
        self.succeed(0, false);
        self.empty = true;
        self.since = since;
    }

    fn settle(&mut self, job: &Job, since: Millis) {
        let next = match (self.state, self.inputs()) {
            (State::Retrying | State::Overdue, Verdict::Good) => return,
            (State::Retrying, Verdict::Bad) if job.always => return,
            (State::Waiting | State::Ready | State::Retrying | State::Blocked, inputs) => {
                match inputs {
                    Verdict::Pending => State::Waiting,
                    Verdict::Bad if !job.always || job.is_placeholder() => State::Blocked,
                    _ => State::Ready,
                }
            }
            _ => return,
        };
        // A rerun external job keeps the time of the rerun, to tell new reports from old ones.
        if next != self.state && !(job.is_external() && self.generation > 0) {
            self.since = if next == State::Ready { since } else { Millis::ZERO };
        }
        self.state = next;
    }
}
