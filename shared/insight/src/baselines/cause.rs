//! The job at fault, in words, and what to type about it.

use serde::Serialize;
use tidegate_analysis::forecast::{JobRun, Outlook, Phase, Play, TaskIx, Wait};
use tidegate_engine::{EngineState, for_shell, job_named};
use tidegate_model::Name;

use super::{delay::Delay, scenario::Scenario};

/// Why a job will not succeed until someone acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Failed,
    /// An external job past its timeout.
    Missing,
    Cancelled,
    Skipped,
    Stale,
    Paused,
    Held,
    NotOpened,
    NotInVersion,
}

impl Trouble {
    /// Whether clean-up jobs and later runs go ahead.
    pub(super) fn is_an_end(self) -> bool {
        matches!(self, Self::Failed | Self::Missing | Self::Cancelled | Self::Skipped | Self::Stale)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Failed => "has failed",
            Self::Missing => "has not reported within its timeout",
            Self::Cancelled => "was cancelled",
            Self::Skipped => "was skipped",
            Self::Stale => "is stale, and is not being redone",
            Self::Paused => "is paused",
            Self::Held => "is held",
            Self::NotOpened => "is in a period that does not open by itself",
            Self::NotInVersion => "is not in the version that its run has",
        }
    }
}

/// The first job of a key path, or a finished one that lost more time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub job: JobRun,
    pub trouble: Option<Trouble>,
    /// `sales.extract 2026-06-01 has failed`
    pub text: String,
    pub command: String,
    /// The first job of the key path.
    pub(super) next: Name,
    pub(super) task: TaskIx,
}

pub(super) fn at_fault(
    engine: &EngineState,
    scenario: &Scenario,
    play: &Play,
    outlook: &Outlook,
    delay: Option<&Delay>,
) -> Option<Cause> {
    let place = outlook.key_path.iter().position(|step| outlook.scope.contains(step.task))?;
    let (step, workload) = (&outlook.key_path[place], &scenario.workload);
    let (task, trouble) = (&workload[step.task], scenario.troubles.get(&step.task).copied());
    let before =
        place.checked_sub(1).and_then(|place| workload[outlook.key_path[place].task].job.as_ref());
    let before = before.map(|job| name_of(engine, job));
    let (job, usual) = (task.job.clone()?, task.runtime.mean.rounded());
    let state = match (trouble, task.phase, &step.wait, before) {
        (Some(trouble), ..) => trouble.describe().into(),
        (_, Phase::Running { since }, ..) => {
            format!("has run for {}, and usually takes {usual}", (engine.now() - since).rounded())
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
    let (next, mut text) = (job.job.clone(), format!("{} {state}", name_of(engine, &job)));
    let job = delay.map_or(job, |delay| delay.job.clone());
    if let Some(delay) = delay {
        text = format!("{} {}; {text}", name_of(engine, &job), delay.describe());
    }
    Some(Cause {
        command: remedy_for(engine, &job, trouble),
        job,
        trouble,
        text,
        next,
        task: step.task,
    })
}

/// `sales.extract 2026-06-01`
pub(super) fn name_of(engine: &EngineState, job: &JobRun) -> String {
    engine.describe(&job.into(), &job.job)
}

pub(super) fn remedy_for(engine: &EngineState, job: &JobRun, trouble: Option<Trouble>) -> String {
    let (pipeline, period) = (&job.pipeline, engine.period_name(&job.into()));
    let target = for_shell(format!("{pipeline}.{}", job.job));
    match (trouble, engine.run(&job.into())) {
        (Some(Trouble::Paused), _) => format!("tidegate resume {pipeline}"),
        (Some(Trouble::NotOpened | Trouble::Skipped), None) => {
            format!("tidegate start {pipeline} --period {period}")
        }
        // Only its owner can run it again, and `why` says when a report may stand in.
        (Some(Trouble::Failed), Some(run))
            if job_named(&run.outline, &job.job)
                .is_some_and(|ix| run.outline.job(ix).is_external()) =>
        {
            format!("tidegate why {target} --period {period}")
        }
        (Some(Trouble::Failed | Trouble::Cancelled | Trouble::Skipped | Trouble::Stale), _) => {
            format!("tidegate rerun {target} --period {period} --yes")
        }
        _ => format!("tidegate why {target} --period {period}"),
    }
}
