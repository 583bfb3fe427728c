//! Reads the clock at the start of a turn, and alerts about times that would stop the schedule.
//!
//! `parts/clock.rs` judges the clock, and `rewind.rs` mends the state.

use tidegate_model::{Alert, Millis, Name, Period};
use tidegate_store::RunId;

use super::{Engine, agenda::Review};
use crate::{
    ClockProblem, Command, Envelope, Input, Releases, parts::clock::Reading,
    state::clock::clock_leapt,
};

pub(super) const ALERT_KIND: &str = "clock";
/// A report or a skip for a period that begins later than this has a mistyped year.
const MAX_PERIOD_AHEAD: Millis = Millis::days(400);

impl Engine {
    /// Comes before a turn's inputs, so that they meet a state that fits the clock.
    ///
    /// Only a process that runs jobs rewinds. One that just carries out a command may have a wrong
    /// clock of its own. A host that is starting releases nothing yet, and is known by its `Reclaim`.
    pub(crate) fn read_clock(&mut self, inputs: &[Envelope]) {
        let is_start = |envelope: &Envelope| matches!(&envelope.input, Input::Request(it) if it.command == Command::Reclaim);
        let may_rewind = self.state.host.releases != Releases::None || inputs.iter().any(is_start);
        match self.state.clock.read(self.state.now, may_rewind) {
            Reading::Unremarkable => {}
            Reading::Returned(rewind) => self.agenda.review = Some(Review::Rewind(rewind)),
            Reading::FellBehind(reached) => {
                self.alert(self.clock_alert(self.state.clock_behind(reached)));
            }
            Reading::Leapt(leap) => self.alert_leap(leap),
        }
    }

    /// A namespace with no schedule, or a yearly one, can be silent for that long.
    fn alert_leap(&mut self, leap: Period) {
        let middle = leap.start + Millis((leap.end - leap.start).0 / 2);
        let first_due = self.state.pipelines.iter().filter_map(|(_, it)| it.due_at).min();
        if first_due.is_some_and(|due| due < middle)
            && let Some((leap, until)) = self.state.clock.recent_leap(self.state.now)
        {
            self.alert(self.clock_alert(clock_leapt(leap, until)));
        }
    }

    fn clock_alert(&self, problem: ClockProblem) -> Alert {
        Alert {
            detail: Some(problem.advice),
            command: Some(self.state.command(&problem.remedy)),
            ..self.critical(ALERT_KIND, problem.summary)
        }
    }

    /// The command `doctor --accept-clock`.
    pub(super) fn accept_clock(&mut self) -> String {
        let now = self.state.now;
        if let Some(rewind) = self.state.clock.accept(now) {
            self.agenda.review = Some(Review::Rewind(rewind));
        }
        format!("the clock is accepted at {}", now.whole_second())
    }

    /// Alerts once for each pipeline whose `since` is far ahead.
    pub(super) fn check_since(&mut self) {
        if self.state.clock.record().behind.is_some() {
            return;
        }
        let open = &self.state.head.get().open_alerts;
        let concerned = self.state.pipelines.iter().filter(|(name, tracked)| {
            tracked.progress.since > Some(self.state.now)
                || (!open.is_empty() && open.contains(&since_alert_key(name)))
        });
        for pipeline in concerned.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let alert = self.state.far_since(&pipeline).map(|problem| Alert {
                pipeline: Some(pipeline.clone()),
                ..self.clock_alert(problem)
            });
            self.set_open_alert(&since_alert_key(&pipeline), alert);
        }
    }

    /// Refuses a period that is so far ahead that the one that was meant would go without. It
    /// must be in memory: one that was opened with `--early` is taken to be meant.
    pub(super) fn check_year(&self, id: &RunId) -> Result<(), String> {
        let is_far = self.state.is_from_the_future(id.start - MAX_PERIOD_AHEAD);
        if !is_far || self.state.run(id).is_some() {
            return Ok(());
        }
        Err(format!(
            "{} {} does not begin for {}; is the year mistyped?",
            id.pipeline,
            self.state.period_name(id),
            (id.start - self.state.now).rounded()
        ))
    }
}

fn since_alert_key(pipeline: &Name) -> String {
    format!("{ALERT_KIND} {pipeline}")
}
