//! The audit, for a reader.

use tidegate_engine::{Finding, HEARTBEAT};
use tidegate_model::{Instant, Millis};
use tidegate_store::{Error, RunId, Store};

use super::{Reader, overview::Overview};

impl Reader {
    /// Checks `runs` and every slot against the attempts. While the scheduler writes, a finding may
    /// only be a mix of two revisions, so it is certain only if [`super::revision`] is unchanged.
    pub async fn audit(
        &mut self,
        store: &impl Store,
        runs: &[RunId],
    ) -> Result<Vec<Finding>, Error> {
        self.session.read(store, |engine| engine.audit(runs, false)).await
    }

    /// When the oldest job that no queue has taken was released.
    pub fn oldest_unsent(&self) -> Option<Instant> {
        self.engine().attempts().unsent().map(|attempt| attempt.released_at).min()
    }

    /// On a stack whose ticks have stopped: the last sign of life.
    pub fn ticks_missing_since(&self) -> Option<Instant> {
        let engine = self.engine();
        let last = engine.last_tick().unwrap_or(engine.version().applied_at);
        Some(last).filter(|last| engine.now() - *last > Overview::TICK_OVERDUE)
    }
}

impl Overview {
    /// A stack's last stored tick is older than this only if ticks have stopped.
    pub const TICK_OVERDUE: Millis = Millis(HEARTBEAT.0 + Millis::minutes(2).0);
}
