//! Which root blockers last until a person acts: what makes several of them one cause, and since
//! when each has been in the way.

use std::fmt;

use serde::{Deserialize, Serialize};
use tidegate_analysis::dispatch::Obstacle;
use tidegate_engine::{EngineState, Step};
use tidegate_model::{Instant, Name, name::family};
use tidegate_store::{Hold, HoldTarget, RunId, State};

use super::{Blocker, BlockerKind, find::backfill_ahead_of, roots::Root, words::last_record};
use crate::reader::find_job;

/// The same for as long as a cause lasts. Displays as `held/sales.load`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CauseId {
    pub kind: BlockerKind,
    subject: Subject,
}

/// What a person must act on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Periods { pipeline: Name },
    Job { pipeline: Name, job: Name },
    Pool(Name),
    Backfill(Name),
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = serde_json::to_value(self.kind).unwrap_or_default();
        write!(f, "{}/", kind.as_str().unwrap_or_default())?;
        match &self.subject {
            Subject::Periods { pipeline } => write!(f, "{pipeline}"),
            Subject::Job { pipeline, job } => write!(f, "{pipeline}.{job}"),
            Subject::Pool(pool) => write!(f, "pool:{pool}"),
            Subject::Backfill(name) => write!(f, "{name}"),
        }
    }
}

impl CauseId {
    /// `None` for a root that ends by itself.
    pub(super) fn of(state: &EngineState, root: &Root) -> Option<Self> {
        use BlockerKind::*;
        let job = |pipeline: &Name, job: &str| Subject::Job {
            pipeline: pipeline.clone(),
            job: job.into(),
        };
        let subject = match (&root.blocker, root.kind) {
            _ if root.optional_until.is_some() => return None,
            (Blocker::Held(Hold { until: Some(_), .. }), _) => return None,
            (Blocker::Held(Hold { target: HoldTarget::Job(held), .. }), _) => {
                job(&held.pipeline, &held.job)
            }
            (Blocker::Held(Hold { target: HoldTarget::Pool(pool), .. }), _)
            | (Blocker::Pool { pool, obstacle: Some(Obstacle::TooSmall) }, _) => {
                Subject::Pool(pool.clone())
            }
            (Blocker::BackfillPaused(name), _) => Subject::Backfill(name.clone()),
            (_, BackfillPaused) => {
                Subject::Backfill(backfill_ahead_of(state, &root.run)?.spec.name.clone())
            }
            (Blocker::UnfinishedSource { run, job: source, retrying: false, .. }, _) => {
                job(&run.pipeline, family(source))
            }
            (_, Failed | Missing | NoSuchJob) => job(&root.run.pipeline, family(&root.job)),
            (_, Stale | Cancelled | Skipped | SkippedPeriod | NotOpened | Paused | NoScheduler) => {
                Subject::Periods { pipeline: root.run.pipeline.clone() }
            }
            _ => return None,
        };
        Some(Self { kind: root.kind, subject })
    }
}

/// Since when a root has been in the way. If the state does not say, since it was `first_seen`.
pub(super) fn began(state: &EngineState, root: &Root, first_seen: Instant) -> Step<Instant> {
    let id = &root.run;
    if let Blocker::Unopened { kind, .. } = root.blocker {
        return Ok(began_unopened(state, id, kind).unwrap_or(first_seen));
    }
    let Some((run, ix)) = find_job(state, id, &root.job) else { return Ok(first_seen) };
    let waits_since = run.cell(ix).since_at(run.opening.opened_at);
    let stored = match &root.blocker {
        Blocker::Ended(BlockerKind::Failed) => {
            last_record(state, id, &root.job)?.map(|record| record.finished_at)
        }
        Blocker::Missing => Some(waits_since.max(run.opening.period.end) + run.job(ix).timeout),
        Blocker::Ended(BlockerKind::Stale) => Some(waits_since),
        // A later change of the run must not restart the count.
        Blocker::Ended(_) => {
            run.opening.changed_at.filter(|at| run.has_ended() && *at < first_seen)
        }
        Blocker::Paused(by) | Blocker::Held(Hold { by, .. }) => Some(by.at.max(waits_since)),
        // Only a new version makes a pool smaller. Further versions must not restart the count.
        Blocker::Pool { obstacle: Some(Obstacle::TooSmall), .. } => {
            Some(state.version().applied_at.min(first_seen).max(waits_since))
        }
        _ if root.kind == BlockerKind::NoScheduler && run.cell(ix).state == State::Ready => {
            Some(waits_since)
        }
        _ => None,
    };
    Ok(stored.unwrap_or(first_seen))
}

/// A period that has no run is lacking from when it was due.
fn began_unopened(state: &EngineState, id: &RunId, kind: BlockerKind) -> Option<Instant> {
    let progress = state.progress(&id.pipeline)?;
    let period = progress.calendar.first_ending_after(id.start);
    let due = state.latest_outline(&id.pipeline).map_or(period.end, |it| it.opens(period));
    match kind {
        BlockerKind::NotOpened => {
            Some(progress.absence.as_ref().map_or(due, |it| it.since.max(due)))
        }
        BlockerKind::Paused => Some(progress.paused.as_ref()?.at.max(due)),
        _ => None,
    }
}
