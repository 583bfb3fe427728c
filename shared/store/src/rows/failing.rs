//! The incident of a job that has failed or not reported, in one period or in many.

use serde::{Deserialize, Serialize};
use tidegate_model::Instant;

use super::spans::Spans;

/// One for a job and all its shards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// Names the incident in each of its alerts.
    pub id: String,
    /// The periods that have failed, and have been neither repaired nor given up on.
    pub failed: Spans,
    /// The periods with a failure that no alert has named yet.
    pub held_back: Spans,
    /// The start of the latest period that has failed.
    pub newest: Instant,
    pub failures: u32,
    pub last: LastFailure,
    /// The last failure that had an alert of its own. `None` if the first was over its run's limit.
    pub alerted: Option<AlertedFailure>,
    /// When the incident opened, or last had a digest or a recovery notice.
    pub told_at: Instant,
    pub course: Course,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastFailure {
    /// The kind of its alert.
    pub kind: String,
    pub summary: String,
    pub start: Instant,
    pub at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertedFailure {
    pub start: Instant,
    pub generation: u32,
    pub at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    /// The next success is the recovery.
    Failing,
    /// The recovery has been sent. The row stays for a day, to notice a job that alternates.
    Recovered,
    /// It failed again soon after a recovery, so the next one takes a day without a failure.
    Alternating {
        /// Whether it has succeeded since its last failure.
        succeeded: bool,
    },
}
