//! The work that a turn has yet to do. It is empty again when the turn has decided.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::{AttemptId, JobRef, Origin, Reported, RunId};

use crate::Envelope;

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    pub work: VecDeque<Work>,
    /// When the current input was sent, and no later than now.
    pub cause_at: Instant,
    /// The time that the input bears, if that is later: it is the same in each delivery.
    pub stamped_ahead: Option<Instant>,
    pub stale_scope: StaleScope,
    /// Jobs whose readers have yet to be told, and whether a success was withdrawn.
    pub changed: BTreeMap<RunId, BTreeMap<JobIx, bool>>,
    /// Runs whose links must all be counted again.
    pub recount_runs: BTreeSet<RunId>,
    /// Jobs whose links must be counted again, with the successes that were withdrawn.
    pub recount_jobs: BTreeMap<(RunId, JobIx), Vec<(RunId, JobIx)>>,
    /// Jobs whose success must be compared with the times of their inputs: with all of them, or
    /// with those that a new version has added.
    pub compare: BTreeMap<(RunId, JobIx), Option<Gained>>,
    /// Runs that may hold a source's unfinished attempt, with the one job that has changed, if so.
    pub retries: BTreeSet<(RunId, Option<JobIx>)>,
    /// Runs whose BI imports must look at their sources again.
    pub imports: BTreeSet<RunId>,
    /// A tick or a command may have changed whose turn it is in any pipeline.
    pub review_overlap: bool,
    /// Stopped and stale attempts, which are over at once if nobody has claimed them.
    pub stopped: BTreeSet<AttemptId>,
    /// Runs whose listing may be out of date.
    pub relist: BTreeSet<RunId>,
    pub opened: bool,
    pub admitted: usize,
}

/// An input, or a later part of one.
#[derive(Clone, Debug)]
pub(super) enum Work {
    Input(Envelope),
    OpenDuePeriods,
    CheckAttempts,
    Open(Vec<(RunId, Origin)>),
    /// Moves an open run to a definition: its version number and digest.
    Move(RunId, u32, String),
    Redo(RunId, Redo),
    /// The second half of a correction, once everything that followed has gone stale.
    Accept(RunId, JobIx, Box<Reported>),
    /// Alerts about what a change in this run was too late to redo.
    EndCorrection {
        run: RunId,
        what: String,
        revision: Option<String>,
    },
    /// Takes the messages that were set aside, up to this number.
    Replay(u64),
}

/// How far staleness that the current input causes is redone.
#[derive(Clone, Debug, Default)]
pub(super) struct StaleScope {
    pub exclude: Vec<JobRef>,
    /// Runs opened before this stay stale.
    pub oldest: Option<Instant>,
    /// Ended runs that it reaches rank below live work.
    pub demote: bool,
    pub left_stale: u32,
    /// An operator's repair lets a blocked import wait for a retry again, until one is blocked anew.
    pub may_unblock: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Redo {
    pub job: Option<Name>,
    pub only_failed: bool,
    pub origin: Origin,
}

/// The inputs that a new version has given to a job.
#[derive(Clone, Debug, Default)]
pub(super) struct Gained {
    pub needs: Vec<JobIx>,
    /// Places in the job's `links`.
    pub links: Vec<usize>,
}
