//! An attempt that has been released and has no outcome yet.
//!
//! These are packed by position, so any change to a field needs a new format version.

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Millis, Name};

use super::records::Outcome;
use crate::AttemptId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Consumer {
    Worker,
    Queue,
    Launcher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Its result will count.
    Valid,
    /// Left to finish, but its result will not count.
    Stale,
    /// Its outcome was recorded at that time. It keeps its slots until the job has really ended.
    Stopping(Instant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Race {
    Never,
    /// It counts as hanging once it has run this long.
    After(Millis),
    /// It hangs, and a second attempt wants a slot.
    Wanted,
}

/// It repeats what it needs of its job, as the run may move to another version.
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
    /// For one that is stopping: how its work was left unfinished, unless an operator accepts that.
    pub cut_short: Option<Outcome>,
}

pub type LivePage = Vec<Option<Attempt>>;
