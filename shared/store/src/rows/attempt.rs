//! An attempt that has been released and has no outcome yet.
//!
//! These are packed by position, so any change to a field needs a new format version.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis, Name, Params};

use super::records::Outcome;
use crate::{AttemptId, RunId};

/// Who starts the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Consumer {
    Worker,
    Queue,
    Launcher,
    /// Nobody: this attempt of the same BI import, in the period at `start`, serves this period too.
    Shared {
        start: Instant,
        number: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Its result will count.
    Valid,
    /// Still running, but its result will be refused because an input changed.
    Stale,
    /// Its outcome was recorded at that time. It keeps its slots until the job has really ended.
    Stopping(Instant),
}

/// Whether a second attempt may be started beside this one: see `safe_to_duplicate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Race {
    Never,
    /// It counts as hanging once it has run this long.
    After(Millis),
    /// It hangs, and a second attempt wants a slot.
    Wanted,
}

/// It holds its own copy of what it needs from its job, because the run may move to another
/// version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub generation: u32,
    pub version: u32,
    pub consumer: Consumer,
    pub uses: Vec<(Name, u32)>,
    pub timeout: Millis,
    pub ready_at: Instant,
    pub released_at: Instant,
    pub started_at: Option<Instant>,
    pub phase: Phase,
    pub race: Race,
    pub sent: bool,
    pub missing_inputs: Vec<String>,
    pub log_url: Option<String>,
    /// For a stopping attempt: the outcome that BI imports will see, unless an operator has
    /// accepted its work.
    pub cut_short: Option<Outcome>,
    /// Every parameter of its pipeline.
    #[serde(with = "as_json")]
    pub params: Params,
    /// For a BI import: the value that it is about to reach.
    pub complete_through: Option<Instant>,
    /// Other periods share it: see [`Consumer::Shared`].
    pub serves_others: bool,
}

/// The packed form has no way to say what type a value has. No parameters take one byte.
mod as_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use tidegate_model::Params;

    pub fn serialize<S: Serializer>(params: &Params, to: S) -> Result<S::Ok, S::Error> {
        let json = (!params.is_empty()).then(|| serde_json::to_string(params));
        json.transpose().map_err(ser::Error::custom)?.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Params, D::Error> {
        let params = Option::<String>::deserialize(from)?.map(|json| serde_json::from_str(&json));
        Ok(params.transpose().map_err(de::Error::custom)?.unwrap_or_default())
    }
}

impl Attempt {
    /// The attempt of another period that does this one's work.
    pub fn served_by(&self) -> Option<AttemptId> {
        let Consumer::Shared { start, number } = self.consumer else { return None };
        Some(AttemptId { run: RunId::new(&self.id.run.pipeline, start), number, ..self.id.clone() })
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping(_))
    }
}

pub type LivePage = Vec<Option<Attempt>>;
