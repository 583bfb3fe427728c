//! What BI imports must know of one of their sources, across all periods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_model::Instant;

use super::records::Outcome;

/// One job, in all periods. A job in the default state has no row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceState {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// For an external job: the periods, by start, for which it has reported a start and no end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub started: BTreeMap<Instant, Started>,
}

/// The job's last attempt to end, if that did not finish its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// The start of its period.
    pub start: Instant,
    pub outcome: Outcome,
    /// When it was released or, for an external job, says that it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began: Option<Instant>,
    pub at: Instant,
    /// Another attempt in that period is live, or waits only for a slot or its retry delay.
    pub retrying: bool,
    /// It also stands for an unfinished attempt of another period that ran beside it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub covers_another: bool,
    /// It also stands for one of another period, whenever that ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spans_periods: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    /// When the scheduler received the report.
    pub at: Instant,
    pub times_out: Instant,
}
