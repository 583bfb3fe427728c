//! Puts a root blocker into words, with its periods and its remedy.

use serde::Serialize;
use tidegate_engine::{EngineState, Label, Remedy, Step, all};
use tidegate_model::Name;
use tidegate_store::Progress;

use super::{
    Blocker, BlockerKind,
    remedies::{is_outdated, remedy},
    roots::Root,
    unopened::{backfill, is_manual, since_without},
    words::{describe, last_record},
};
use crate::{
    PeriodRange,
    reader::{find_job, label_of, local_time, period_ranges},
    view::{Holder, view_attempt},
};

/// One job, in all the periods in which it holds things up in the same way.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub kind: BlockerKind,
    pub pipeline: Name,
    pub job: Name,
    pub periods: Vec<PeriodRange>,
    /// A sentence. Its particulars are those of the oldest period.
    pub text: String,
    /// The jobs from the one asked about down to this one, both left out.
    pub via: Vec<Label>,
    /// Who has the slots, for a job in line.
    pub holders: Vec<Holder>,
    /// The end of a failed attempt's output.
    pub log_tail: Option<String>,
    /// `None` if waiting will do.
    #[serde(skip)]
    pub remedy: Option<Remedy>,
    /// The remedy, as it is typed.
    pub command: Option<String>,
    /// For periods of a manual pipeline that are not due yet: what opens them once they are.
    #[serde(skip)]
    pub once_due: Option<Remedy>,
    /// For a job that has failed by its `expect`: what accepts its output.
    #[serde(skip)]
    pub acceptance: Option<Remedy>,
}

impl Cause {
    /// `roots` are one job's, oldest first. `via` and `command` are left empty.
    pub(super) fn of(state: &EngineState, roots: &[&Root]) -> Step<Self> {
        let root = roots[0];
        let Root { run: id, job, kind, .. } = root;
        let periods = period_ranges(state, roots.iter().map(|root| &root.run));
        let mut text = format!("{}.{job} {} ", id.pipeline, PeriodRange::describe(&periods));
        text += &describe(state, id, job, &root.blocker)?;
        if let Some(until) = root.optional_until {
            text += &format!(
                "; it is optional, and is waited for until {}",
                local_time(state, &id.pipeline, until)
            );
        }
        text += &advice_on_since(state, roots).unwrap_or_default();
        let holders = match &root.blocker {
            Blocker::Pool { pool, obstacle: Some(_) } => holders_of(state, pool)?,
            _ => Vec::new(),
        };
        let record = match kind {
            BlockerKind::Failed | BlockerKind::Retry => last_record(state, id, job)?,
            _ => None,
        };
        let has_expectations =
            find_job(state, id, job).is_some_and(|(run, ix)| !run.job(ix).expect.is_empty());
        let is_breach = has_expectations && record.as_ref().is_some_and(|it| it.is_breach());
        let is_gone = *kind == BlockerKind::NoSuchJob
            || (*kind == BlockerKind::NotOpened && state.active(&id.pipeline).is_none());
        let expired = roots.iter().any(|root| state.has_expired(&root.run));
        let remedy = match remedy(state, *kind, id, job) {
            Some(Remedy::Start { .. }) => Some(backfill(&id.pipeline, &periods[0], expired)),
            None if is_gone
                && state.progress(&id.pipeline).and_then(Progress::missing).is_some() =>
            {
                Some(Remedy::Apply)
            }
            None if is_gone => go_without(state, root),
            // Slots that are held by attempts which nobody takes will not come free.
            None if !holders.is_empty() && holders.iter().all(|it| it.started_at.is_none()) => {
                let mut unclaimed = state.attempts().iter().filter(|it| state.began(it).is_none());
                let holder = unclaimed.find(|it| {
                    holders.iter().any(|held| held.label.job.as_ref() == Some(&it.id.job))
                });
                Some(Remedy::unclaimed(holder.and_then(|it| state.runner_of(&it.id))))
            }
            remedy => remedy,
        };
        let on_request = *kind == BlockerKind::NotDue
            && root.optional_until.is_none()
            && is_manual(state, &id.pipeline)
            && state.run(id).is_none();
        Ok(Self {
            kind: *kind,
            pipeline: id.pipeline.clone(),
            job: job.clone(),
            once_due: on_request.then(|| backfill(&id.pipeline, &periods[0], expired)),
            periods,
            text,
            via: Vec::new(),
            holders,
            log_tail: record.and_then(|it| it.log_tail),
            acceptance: is_breach.then(|| Remedy::MarkDone(label_of(state, id, Some(job)))),
            remedy,
            command: None,
        })
    }
}

/// For an input that the active version no longer has. The run that needs it must move to that
/// version or, if its own pipeline is gone too, be given up.
fn go_without(state: &EngineState, root: &Root) -> Option<Remedy> {
    let run = root.needed_by.as_ref().filter(|run| state.run(run).is_some())?;
    let label = label_of(state, run, None);
    match state.active(&run.pipeline) {
        Some(_) => is_outdated(state, run).then(|| Remedy::move_to_latest(label)),
        None => Some(Remedy::Skip(label)),
    }
}

/// `since` can leave out only periods that have not opened.
fn advice_on_since(state: &EngineState, roots: &[&Root]) -> Option<String> {
    let last = roots.last().filter(|root| root.kind == BlockerKind::NotOpened)?;
    let reader = last.needed_by.as_ref().filter(|run| state.run(run).is_none())?;
    let since = since_without(state, reader, &last.run)?;
    Some(format!("; backfill it, or give {} `since: {since}`", reader.pipeline))
}

fn holders_of(state: &EngineState, pool: &Name) -> Step<Vec<Holder>> {
    all(state.attempts().iter().filter_map(|attempt| {
        let (_, slots) = attempt.uses.iter().find(|(used, _)| used == pool)?;
        Some(view_attempt(state, attempt).map(|live| Holder::new(state, &live, *slots)))
    }))
}
