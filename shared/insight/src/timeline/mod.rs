//! Where a run's time went. `why`, `explain`, baseline alerts and the Gantt chart all use this.
//!
//! `history` turns one job's attempts into [`Span`]s. `chain` picks the jobs that decided the end,
//! `waits` finds out what each waited for while it was ready, and `explain` adds the spans up.
//!
//! Invariant: a timeline's spans follow each other with no gap or overlap, from the run's opening
//! to its end.

mod chain;
mod explain;
mod history;
mod waits;

use serde::Serialize;
use tidegate_engine::Label;
use tidegate_model::{Instant, JobIx, Millis, Name};
use tidegate_store::{Outcome, RunId};

use crate::reader::length;

pub use self::explain::{Explanation, Shares};

/// A shorter wait is the scheduler's own delay.
const NOTABLE_WAIT: Millis = Millis::seconds(1);

/// The chain of jobs that decided when some job of a run ended.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    pub opened: Instant,
    /// For work that has not finished, the time that was asked about.
    pub end: Instant,
    /// First job first. Each is the input that came last to the next.
    pub jobs: Vec<JobSpans>,
    /// Optional inputs that the last job went without.
    pub missing_inputs: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct JobSpans {
    pub run: RunId,
    pub index: JobIx,
    pub label: Label,
    /// Oldest first.
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    /// Waiting for something that has no spans: a period that opened later, or an optional input.
    Input,
    /// Waiting for an external job's report.
    Report,
    /// Ready, while other attempts held the slots.
    Pool,
    /// Ready, while paused or held.
    Held,
    /// Ready and not released, for no reason that was found.
    Ready,
    /// Released and not yet claimed.
    Worker,
    Running,
    /// Between a failure and its retry.
    Retry,
    /// From a job's last result to its rerun.
    Repair,
}

#[derive(Clone, Debug, Serialize)]
pub struct Span {
    pub kind: SpanKind,
    #[serde(flatten)]
    pub label: Label,
    pub from: Instant,
    pub to: Instant,
    pub duration_s: f64,
    /// Such as "70 minutes waiting for the pool warehouse".
    pub text: String,
    pub pool: Option<Name>,
    /// Those that held the pool longest first.
    pub holders: Vec<PastHolder>,
    /// How the attempt ended, if this span is one and it has.
    #[serde(skip)]
    pub outcome: Option<Outcome>,
    /// `text` without the length.
    #[serde(skip)]
    what: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct PastHolder {
    #[serde(flatten)]
    pub label: Label,
    /// For how much of the wait.
    pub held_s: f64,
}

impl Span {
    fn new(kind: SpanKind, label: &Label, from: Instant, to: Instant, what: &str) -> Self {
        let from = from.min(to);
        Self {
            kind,
            label: label.clone(),
            from,
            to,
            duration_s: (to - from).as_seconds_f64(),
            text: format!("{} {what}", length(to - from)),
            pool: None,
            holders: Vec::new(),
            outcome: None,
            what: what.into(),
        }
    }

    /// The same activity, over another time.
    fn between(&self, from: Instant, to: Instant) -> Self {
        Self { outcome: self.outcome, ..Self::new(self.kind, &self.label, from, to, &self.what) }
    }

    pub fn length(&self) -> Millis {
        self.to - self.from
    }

    /// Whether it is worth showing: any attempt, and a wait of a second or more.
    pub(crate) fn is_notable(&self) -> bool {
        self.outcome.is_some() || self.length() >= NOTABLE_WAIT
    }
}
