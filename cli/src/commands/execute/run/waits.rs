//! What a job that `run` could not do is waiting for, in words.

use tidegate_insight::{
    Reader,
    view::{Blocker, RunView},
};
use tidegate_model::{Job, Kind};
use tidegate_store::RunId;

use crate::backend::TargetFlags;

pub fn describe(
    reader: &Reader,
    target_flags: &TargetFlags,
    view: &RunView,
    job: &Job,
    blocker: &Blocker,
) -> String {
    let input = |run: &RunId, job| format!("{}.{job} {}", run.pipeline, reader.period_name(run));
    let this = || format!("{}.{} --period {}", view.id.pipeline, job.family(), view.period_name);
    let until = |at: &Option<_>| at.map(|at| format!(" (optional from {at})")).unwrap_or_default();
    match blocker {
        Blocker::Input { run, job, optional_until } => input(run, job) + &until(optional_until),
        Blocker::Unopened { run, job, optional_until } => {
            format!("{} (not run yet){}", input(run, job), until(optional_until))
        }
        Blocker::SkippedPeriod { run, job } => format!("{} (skipped)", input(run, job)),
        Blocker::NoSuchJob { run, job } => {
            format!("{} (that run's version has no such job)", input(run, job))
        }
        Blocker::Report => format!(
            "its report: `{}`",
            target_flags.append_to(&format!("tidegate post {} --status succeeded", this()))
        ),
        Blocker::Retry { at } => format!("its retry at {at}"),
        Blocker::Paused(by) => {
            let resume = target_flags.append_to(&format!("tidegate resume {}", view.id.pipeline));
            format!("`{resume}`, as {} paused it", by.actor)
        }
        Blocker::Held(hold) => format!("the end of a hold by {}", hold.by.actor),
        Blocker::BackfillPaused(name) => format!("the paused backfill {name}"),
        Blocker::PreviousRun(run) => {
            format!("the end of the run of {} (`overlap: false`)", reader.period_name(run))
        }
        Blocker::EarlierAttempt => "the end of an earlier attempt".into(),
        Blocker::Source { run, job } => format!("its source {} to stop writing", input(run, job)),
        Blocker::UnfinishedSource { run, job, outcome, .. } => format!(
            "a success of its source {}, which {} and may have left its table half written",
            input(run, job),
            outcome.describe()
        ),
        Blocker::Import { run, job } => format!("the end of the BI import {}", input(run, job)),
        Blocker::NoConsumer if matches!(job.kind, Kind::Message { .. }) => {
            let mark_done = target_flags.append_to(&format!("tidegate mark-done {}", this()));
            format!("a consumer: run with --messages FILE, or `{mark_done}`")
        }
        Blocker::NoConsumer | Blocker::Pool { obstacle: None, .. } => {
            "the next `tidegate run`".into()
        }
        Blocker::Pool { pool, .. } => format!("a slot in the pool {pool}, which is full or held"),
    }
}
