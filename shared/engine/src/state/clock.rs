//! Questions about the clock, and about stored times that are ahead of it.

use tidegate_model::{Instant, Millis, Name, Period};
use tidegate_store::{Attempt, Rewound};

use super::EngineState;
use crate::{CLOCK_TOLERANCE, Remedy};

/// A `since` further ahead than this is more likely a mistyped year than a plan.
const MAX_SINCE_AHEAD: Millis = Millis::days(90);

/// Why the schedule, or a part of it, stands still. Alerts and `doctor` share the words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClockProblem {
    pub summary: String,
    /// What to check first, and what the remedy then does.
    pub advice: String,
    pub remedy: Remedy,
}

impl EngineState {
    /// Whether a stored time can only come from a clock that was ahead. While it is the clock that
    /// may be wrong, none does.
    pub fn is_from_the_future(&self, at: Instant) -> bool {
        at > self.now + CLOCK_TOLERANCE && self.clock.record().behind.is_none()
    }

    /// A stored time or, if it is from the future, the present.
    pub fn at_latest_now(&self, at: Instant) -> Instant {
        if self.is_from_the_future(at) { self.now } else { at }
    }

    /// The clock has only just leapt by most of a year or more. If it is wrong, retention would
    /// delete all history, and catch-up would run years of periods that have no data.
    pub fn doubts_the_year(&self) -> bool {
        self.clock.recent_leap(self.now).is_some()
    }

    /// The last time that the schedule was moved back to the clock.
    pub fn last_rewind(&self) -> Option<Rewound> {
        self.clock.record().rewound
    }

    /// When the attempt was released, by the clock as it is now. So time spent asleep, or a step of
    /// the clock, does not count towards its timeout or its runtime.
    pub fn released_by_this_clock(&self, attempt: &Attempt) -> Instant {
        attempt.released_at + self.clock.step_since(attempt, self.names())
    }

    pub fn clock_problems(&self) -> Vec<ClockProblem> {
        if let Some(reached) = self.clock.ahead_of(self.now) {
            return vec![self.clock_behind(reached)];
        }
        let leap = self.clock.recent_leap(self.now).map(|(leap, until)| clock_leapt(leap, until));
        let since = self.pipelines.iter().filter_map(|(name, _)| self.far_since(name));
        leap.into_iter().chain(since).collect()
    }

    pub(crate) fn clock_behind(&self, reached: Instant) -> ClockProblem {
        ClockProblem {
            summary: format!(
                "the clock says {}, but the state has reached {}, so no period opens for {}",
                self.now.whole_second(),
                reached.whole_second(),
                (reached - self.now).rounded()
            ),
            advice:
                "If the clock is wrong, set it: nothing else is needed. If it is right, accept \
                     it: the schedule goes on from now, and what ran ahead of its time runs again \
                     when it is due."
                    .into(),
            remedy: Remedy::AcceptClock,
        }
    }

    pub(crate) fn far_since(&self, pipeline: &Name) -> Option<ClockProblem> {
        let tracked = self.pipelines.get(pipeline).filter(|tracked| tracked.active.is_some())?;
        let since = tracked.progress.since.filter(|since| *since > self.now + MAX_SINCE_AHEAD)?;
        Some(ClockProblem {
            summary: format!(
                "{pipeline} has no period until {}, which is its `since`",
                tracked.progress.calendar.local(since)
            ),
            advice: "If the year is mistyped, correct it and apply the project again; `catch_up` \
                     then decides about the periods that were missed."
                .into(),
            remedy: Remedy::Apply,
        })
    }
}

pub(crate) fn clock_leapt(leap: Period, until: Instant) -> ClockProblem {
    ClockProblem {
        summary: format!(
            "the clock has gone from {} to {} since the scheduler last worked",
            leap.start.whole_second(),
            leap.end.whole_second()
        ),
        advice: format!(
            "In case it is wrong, no missed period is run and nothing expires until {}. If it is \
             wrong, set it: the schedule then mends itself. If it is right, accept it to end the wait.",
            until.whole_second()
        ),
        remedy: Remedy::AcceptClock,
    }
}
