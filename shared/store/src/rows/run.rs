//! The header of a period: who needs it and, once it has opened, its run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Name, Params, Period};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Schedule,
    Request,
    /// Missed while paused or down. It ranks as a backfill, but still alerts.
    CatchUp,
    Backfill(Name),
}

impl Origin {
    /// Only the first delivery in a scheduled run says when an external job's data usually comes.
    pub fn is_usual_delivery(&self, generation: u32) -> bool {
        *self == Self::Schedule && generation == 0
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Schedule | Self::Request)
    }
}

/// What is stored for a period, whether or not it has opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The runs that have an input here, by pipeline. They are told when a job changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub readers: BTreeMap<Name, BTreeSet<Instant>>,
    /// When an external job last reported before the run had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_early_at: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening: Option<Opening>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub period: Period,
    pub name: String,
    pub opened_at: Instant,
    /// When it last had work again after it had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revived_at: Option<Instant>,
    /// When it last ended, or changed after that. Retention counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Instant>,
    pub origin: Origin,
    /// The backfill that gave it work again before having reached its period. That work waits
    /// until it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind_backfill: Option<Name>,
    pub version: u32,
    /// The digest of the pipeline's definition in that version.
    pub definition: String,
    /// Its period had not ended. Until it is done again, only other early runs can use its results.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub early: bool,
    /// Alerts about its jobs so far.
    #[serde(default)]
    pub alerts: u32,
    /// What commands have given with `--param`. Each job's cell says which of these it has, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Params>,
    /// Where the names of its shards are recorded, by list job.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lists: BTreeMap<Name, ListSource>,
    /// It has had other jobs or shards than it has now, whose attempts may be on record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_jobs: bool,
    /// It had ended when `redo_last` last gave it work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redoing: bool,
    /// What last gave work to a BI import of it that is coalesced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
}

impl Opening {
    /// Whether its jobs go after all live work.
    pub fn ranks_as_backfill(&self) -> bool {
        !self.origin.is_live() || self.redoing
    }
}

/// An attempt of the same run, under the name that its job had then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListSource {
    pub job: Name,
    pub attempt: u32,
}

/// Periods that have work for one reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Batch {
    Backfill(Name),
    CatchUp,
    /// Caused by the rerun, correction or `redo_last` of this time.
    Redo(Instant),
}
