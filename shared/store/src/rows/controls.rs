//! What operators have set: holds and backfills.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_model::{Instant, Job, Name, Pool};

use crate::JobRef;

/// Who did it, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    pub actor: String,
    pub at: Instant,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldTarget {
    Job(JobRef),
    Pool(Name),
}

impl HoldTarget {
    /// Whether it is the job, or one of its pools.
    pub fn covers(&self, pipeline: &Name, job: &Job) -> bool {
        match self {
            Self::Job(held) => held.names(pipeline, job),
            Self::Pool(held) => job.uses.iter().any(|(pool, _)| pool == held),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub target: HoldTarget,
    pub until: Option<Instant>,
    pub by: Attribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackfillState {
    Running,
    Paused,
    Cancelled,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backfill {
    pub spec: BackfillSpec,
    pub by: Attribution,
    pub state: BackfillState,
    /// Periods before this have been admitted.
    pub cursor: Instant,
    /// The starts of its runs that have not ended.
    pub under_way: BTreeSet<Instant>,
    pub succeeded: u32,
    pub failed: u32,
    /// Periods that its mode had no work for.
    pub left_alone: u32,
}

impl Backfill {
    pub fn is_over(&self) -> bool {
        matches!(self.state, BackfillState::Cancelled | BackfillState::Finished)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    pub holds: Vec<Hold>,
    /// Oldest first.
    pub backfills: Vec<Backfill>,
    /// Pools that the active version lacks, and runs of earlier versions may still use.
    pub retired_pools: BTreeMap<Name, Pool>,
}

impl Controls {
    /// A hold on the job itself. One on a pool is the dispatcher's concern.
    pub fn hold_on(&self, pipeline: &Name, job: &Job) -> Option<&Hold> {
        self.holds
            .iter()
            .find(|hold| matches!(&hold.target, HoldTarget::Job(held) if held.names(pipeline, job)))
    }

    pub fn backfill(&self, name: &Name) -> Option<&Backfill> {
        self.backfills.iter().find(|backfill| backfill.spec.name == *name)
    }
}
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackfillSpec {
    pub name: Name,
    pub pipeline: Name,
    /// Every period that lies within `from..to`.
    pub from: Instant,
    pub to: Instant,
    pub mode: BackfillMode,
    /// How many of its runs may be under way at once.
    pub max_runs: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackfillMode {
    /// Periods that never ran.
    Missing,
    /// Those, and whatever has not succeeded in the others.
    Failed,
    All,
}
