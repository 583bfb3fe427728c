//! How a monitor's results get into a commit. A monitor reads the state and never changes it.

use serde::Serialize;
use tidegate_model::{Alert, Instant, Name};
use tidegate_store::{Attribution, Changes, Key, LogEntry, Row, codec};

use crate::{EngineState, RequestError, Step};

/// What a monitor wants stored and sent. It is committed as a whole.
#[derive(Debug, Default)]
pub struct MonitorOutput {
    /// The monitor's own rows.
    pub rows: Changes,
    pub(crate) notices: Vec<Notice>,
}

impl MonitorOutput {
    pub fn put(&mut self, key: Key, row: &impl Serialize, expires_at: Option<Instant>) {
        self.rows.insert(key, Some(Row { value: codec::to_json(row), expires_at }));
    }

    pub fn alert(&mut self, alert: Alert) {
        self.notices.push(Notice::Alert(alert));
    }

    pub fn log(&mut self, entry: LogEntry) {
        self.notices.push(Notice::Log(entry));
    }
}

#[derive(Debug)]
pub(crate) enum Notice {
    Alert(Alert),
    Log(LogEntry),
}

/// The monitor keeps the incidents, so the engine passes `Command::Acknowledge` on to it.
pub trait Incidents {
    /// Returns the text of the reply.
    fn acknowledge(
        &mut self,
        state: &EngineState,
        pipeline: &Name,
        baseline: &Name,
        start: Option<Instant>,
        by: &Attribution,
        output: &mut MonitorOutput,
    ) -> Step<Result<String, RequestError>>;
}
