//! What an external job has reported for one period.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_model::{Instant, Status, report::Upload};

/// The current report, and what must be remembered of earlier ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    /// After a cut-over another period may start at the same instant.
    pub period_end: Instant,
    /// Never `Empty`, which is a success with `empty`.
    pub status: Status,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub empty: bool,
    pub sent_at: Instant,
    /// The message's own timestamp, if that was ahead of the scheduler's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamped_ahead: Option<Instant>,
    /// A start that no result has followed yet.
    pub pending_start: Option<Instant>,
    pub started_at: Option<Instant>,
    pub finished_at: Option<Instant>,
    pub message: Option<String>,
    pub revision: Option<String>,
    pub output: Option<Value>,
    pub log_url: Option<String>,
    pub revisions: Vec<String>,
    /// The latest finish time and S3 upload of any success that has been current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_finish: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload: Option<Upload>,
    /// The latest start or failure with a stated time, until a success follows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Activity {
    pub at: Instant,
    pub sent_at: Instant,
}

impl Reported {
    /// A time by which the job had ended. AWS rounds some finishes down to before their start.
    pub fn ended_by(&self) -> Instant {
        let end = self.finished_at.unwrap_or(self.sent_at);
        self.started_at.map_or(end, |start| start.max(end))
    }

    /// Gives a result the start that an earlier event told of.
    pub fn inherit_start(&mut self, earlier: Option<&Self>) {
        let pending = earlier.and_then(|earlier| earlier.pending_start);
        self.started_at = self.started_at.or(pending.filter(|start| *start <= self.ended_by()));
    }

    /// Whether two successes come from one run of the job, as far as can be told.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.sent_at <= earlier.sent_at
            || (self.revision.is_some() && self.revision == earlier.revision)
            || (self.finished_at.is_some() && self.finished_at == earlier.finished_at)
    }

    pub fn finished_before(&self, old: &Self) -> bool {
        let by_upload = self.upload.as_ref().zip(old.upload.as_ref());
        let by_time = || self.finished_at.zip(old.latest_success()).map(|(new, old)| new < old);
        by_upload.and_then(|(new, old)| new.is_before(old)).or_else(by_time).unwrap_or(false)
    }

    pub fn latest_success(&self) -> Option<Instant> {
        self.latest_finish.max(self.finished_at.filter(|_| self.status == Status::Succeeded))
    }
}
