//! The job at fault, in words, and what to type about it.

use tidegate_analysis::forecast::{JobRun, Outlook, Phase, Play, TaskIx, Wait};
use tidegate_engine::{EngineState, Remedy};
use tidegate_model::Name;

use super::{delay::Delay, scenario::Scenario};
use crate::blockers::{BlockerKind, remedy};

/// The first job of a key path, or a finished one that lost more time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AtFault {
    pub job: JobRun,

    /// `sales.extract 2026-06-01 has failed`
    pub text: String,
    pub remedy: Remedy,
    /// The first job of the key path.
    pub(crate) next: Name,
    pub(crate) task: TaskIx,
}

pub(crate) fn at_fault(
    state: &EngineState,
    scenario: &Scenario,
    play: &Play,
    outlook: &Outlook,
    delay: Option<&Delay>,
) -> Option<AtFault> {
    let place = outlook.key_path.iter().position(|step| step.is_ancestor)?;
    let step = &outlook.key_path[place];
    let workload = &scenario.workload;
    let task = &workload[step.task];
    let trouble = scenario.blockers.get(&step.task).copied();
    let before =
        place.checked_sub(1).and_then(|place| workload[outlook.key_path[place].task].job.as_ref());
    let before = before.map(|job| name_of(state, job));
    let job = task.job.clone()?;
    let usual = task.runtime.mean.rounded();
    let what = match (trouble, task.phase, &step.wait, before) {
        (Some(trouble), ..) => trouble.describe().into(),
        (_, Phase::Running { since }, ..) => {
            format!("has run for {}, and usually takes {usual}", (state.now() - since).rounded())
        }
        (_, Phase::Queued, ..) => "has not started: no worker has taken it".into(),
        (_, Phase::Awaited { .. }, ..) => "has not reported".into(),
        (_, _, Wait::Slot(pool), _) if workload.held_pools.contains(pool) => {
            format!("has not started: pool {pool} is held")
        }
        (_, _, Wait::Slot(pool), _) if play[step.task].start.is_none() => {
            format!("cannot start: pool {pool} is too small")
        }
        (_, _, Wait::Slot(pool), Some(holder)) => {
            format!("has not started: it waits for pool {pool}, behind {holder}")
        }
        (_, _, Wait::Input, Some(ahead)) => {
            format!("has not started: it waits for {ahead}, of the previous run")
        }
        _ => "has not started".into(),
    };
    let next = job.job.clone();
    let mut text = format!("{} {what}", name_of(state, &job));
    let remedy = trouble.and_then(|kind| alert_remedy(state, kind, &job));
    let job = delay.map_or(job, |delay| delay.job.clone());
    if let Some(delay) = delay {
        text = format!("{} {}; {text}", name_of(state, &job), delay.describe());
    }
    let remedy = remedy.unwrap_or_else(|| ask_why(state, &job));
    Some(AtFault { remedy, job, text, next, task: step.task })
}

/// `sales.extract 2026-06-01`
pub(crate) fn name_of(state: &EngineState, job: &JobRun) -> String {
    state.describe(&job.into(), &job.job)
}

/// A blocker's remedy for an alert: `post` is left out, as it needs a warning, and `rerun` gets
/// `--yes`.
fn alert_remedy(state: &EngineState, kind: BlockerKind, job: &JobRun) -> Option<Remedy> {
    match remedy(state, kind, &job.into(), &job.job)? {
        // `post` is safe only if the data is complete. The alert suggests `why` instead, which says
        // so.
        Remedy::Post(_) => None,
        Remedy::Rerun { target, only_failed, latest, params, .. } => {
            Some(Remedy::Rerun { target, only_failed, latest, yes: true, params })
        }
        other => Some(other),
    }
}

pub(crate) fn ask_why(state: &EngineState, job: &JobRun) -> Remedy {
    let period = state.period_name(&job.into());
    Remedy::Why { pipeline: job.pipeline.clone(), job: job.job.clone(), period }
}
