//! The checks behind `tidegate doctor`.

use tidegate_engine::{ClockProblem, Finding};
use tidegate_model::Instant;
use tidegate_store::{Error, Rewound, RunId, Store};

use super::overview::Overview;
use crate::Reader;

impl Reader {
    /// Checks `runs` and every slot against the attempts. While the scheduler writes, a finding may
    /// only be a mix of two revisions, so it is certain only if [`super::revision`] is unchanged.
    pub async fn audit(
        &mut self,
        store: &impl Store,
        runs: &[RunId],
    ) -> Result<Vec<Finding>, Error> {
        self.session.read(store, |state| state.audit(runs, false)).await
    }

    /// By this reader's clock.
    pub fn clock_problems(&self) -> Vec<ClockProblem> {
        self.state().clock_problems()
    }

    /// The last time that the schedule was moved back to the clock.
    pub fn last_rewind(&self) -> Option<Rewound> {
        self.state().last_rewind()
    }

    /// Whether the clock has just leapt so far that nothing should be deleted for its age.
    pub fn doubts_the_year(&self) -> bool {
        self.state().doubts_the_year()
    }

    /// When the oldest job that no queue has taken was released.
    pub fn oldest_unsent(&self) -> Option<Instant> {
        self.state().attempts().unsent().map(|attempt| attempt.released_at).min()
    }

    /// On a stack whose ticks have stopped: the last sign of life.
    pub fn ticks_missing_since(&self) -> Option<Instant> {
        let state = self.state();
        let last = state.last_tick().unwrap_or(state.version().applied_at);
        Some(last).filter(|last| state.now() - *last > Overview::TICK_OVERDUE)
    }
}
