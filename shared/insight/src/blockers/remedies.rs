//! Chooses the remedy for a root blocker.

use tidegate_engine::{EngineState, Remedy, Run};
use tidegate_model::{Job, JobIx, Kind, Name, name};
use tidegate_store::{RunId, State};

use super::{
    BlockerKind,
    find::{backfill_ahead_of, hold_on},
};
use crate::reader::{find_job, label_of, outline_of};

/// `None` if waiting will do, or nothing can be done. The period need not have opened.
pub(crate) fn remedy(
    state: &EngineState,
    kind: BlockerKind,
    id: &RunId,
    name: &Name,
) -> Option<Remedy> {
    let label = label_of(state, id, Some(name));
    let outline = outline_of(state, id)?;
    let ix = outline.find_first(name);
    let job = ix.map(|ix| outline.job(ix));
    // A report without its output would fail.
    let post = job.is_none_or(|job| !state.is_judged(id, job)).then(|| Remedy::Post(label.clone()));
    Some(match kind {
        BlockerKind::Missing | BlockerKind::Report => post?,
        BlockerKind::Failed if job?.is_external() => post?,
        BlockerKind::Failed
        | BlockerKind::Stale
        | BlockerKind::Cancelled
        | BlockerKind::Skipped => rerun(state, id, name)?,
        BlockerKind::UnfinishedSource => {
            let source =
                state.unfinished_sources(id, ix?).into_iter().find(|it| !it.detail.retrying)?;
            Remedy::Skip(label_of(state, &source.run, state.run(&source.run).map(|_| &source.job)))
        }
        BlockerKind::SkippedPeriod | BlockerKind::NotOpened => {
            state.active(&id.pipeline).and(state.check_ended(id).ok())?;
            Remedy::Start { pipeline: label.pipeline, period: label.period }
        }
        BlockerKind::NoSuchJob => {
            state.active_outline(&id.pipeline)?.find_first(name)?;
            Remedy::move_to_latest(label)
        }
        BlockerKind::Paused => Remedy::Resume(label.pipeline),
        BlockerKind::Held => Remedy::Unhold(hold_on(state, &id.pipeline, job?)?.target.clone()),
        BlockerKind::BackfillPaused => {
            let ahead = ix.and_then(|ix| state.backfill_ahead(id, ix));
            let ahead = ahead.or(backfill_ahead_of(state, id)).map(|it| &it.spec.name);
            Remedy::ResumeBackfill(state.paused_backfill(id).or(ahead)?.clone())
        }
        BlockerKind::NoWorker => Remedy::unclaimed(job.and_then(|job| job.runner.as_ref())),
        BlockerKind::NoScheduler if state.host().leases => Remedy::Doctor,
        BlockerKind::NoScheduler => Remedy::Serve { messages: lacks_consumer(state, id, name) },
        BlockerKind::Pool if exceeds_a_pool(state, job?) => Remedy::Apply,
        _ => return None,
    })
}

/// A run keeps the version that it opened with, so a fix reaches it only if the rerun moves it.
fn rerun(state: &EngineState, id: &RunId, name: &Name) -> Option<Remedy> {
    let (run, ix) = find_job(state, id, name)?;
    let latest = is_outdated(state, id);
    let mut target = label_of(state, id, Some(name));
    if let Some(active) = state.active(&id.pipeline).filter(|_| latest) {
        // The job may have been renamed since, or removed.
        let Some(now) = active.outline.declaration_of(run.job(ix)) else {
            return Some(Remedy::move_to_latest(target));
        };
        let now = active.outline.job(now);
        let listed = run.job(ix).shard.as_ref().filter(|_| now.is_placeholder());
        target.job =
            Some(listed.map_or(now.name.clone(), |it| name::of_shard(&now.name, &it.value)));
    }
    // A plain rerun would leave cancelled dependants as they are. `--only-failed` passes over skips.
    let is_cancelled = |job: &JobIx| run.cell(*job).state == State::Cancelled;
    let only_failed =
        run.cell(ix).state != State::Skipped && run.outline.dependants(ix).iter().any(is_cancelled);
    let version = state.active_outline(&id.pipeline).filter(|_| latest).unwrap_or(&run.outline);
    let params =
        run.given_params(ix).map(|given| given.beyond(&version.params)).unwrap_or_default();
    Some(Remedy::Rerun { target, only_failed, latest, yes: false, params })
}

/// Whether the active version defines the run's pipeline differently.
pub(super) fn is_outdated(state: &EngineState, id: &RunId) -> bool {
    let both = state.run(id).zip(state.active(&id.pipeline));
    both.is_some_and(|(run, active)| run.opening.definition != active.digest)
}

/// On the embedded store, `message` jobs are released only by a host that has `--messages`.
pub(super) fn lacks_consumer(state: &EngineState, id: &RunId, name: &Name) -> bool {
    let is_message = |(run, ix): (&Run, _)| matches!(run.job(ix).kind, Kind::Message { .. });
    !state.host().leases && find_job(state, id, name).is_some_and(is_message)
}

fn exceeds_a_pool(state: &EngineState, job: &Job) -> bool {
    let size = |pool| state.project().pools.get(pool).or(state.controls().retired_pools.get(pool));
    job.uses.iter().any(|(pool, slots)| size(pool).is_none_or(|size| size.slots < *slots))
}
