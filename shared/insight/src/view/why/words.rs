//! Each cause as a sentence, and the command that mends it.

use tidegate_analysis::{cost, dispatch::Obstacle};
use tidegate_engine::{EngineState, HeldBy, NotQueued, Step, for_shell, job_named};
use tidegate_model::{Instant, JobIx, Kind, Name, message::cut};
use tidegate_store::{AttemptRecord, Attribution, Hold, HoldTarget, Origin, RunId, keys};

use super::{
    Cause, CauseKind, PeriodRange,
    roots::{Root, backfill_ahead_of},
};
use crate::view::{
    Blocker, Holder, Label, LiveAttempt,
    jobs::{blockers_of, conflict_blocker},
    naming::{label_of, length, local_time},
    overview::pool_hold,
};

const MAX_QUOTED_BYTES: usize = 300;

/// What follows the job's name and periods, and what to type.
type Words = (String, Option<String>);

pub(super) fn put_in_words(
    engine: &mut EngineState,
    cause: &mut Cause,
    root: &Root,
    live: &[LiveAttempt],
) -> Step<()> {
    let ix = engine.run(&root.run).and_then(|run| job_named(&run.outline, &root.job));
    let (what, command) = match ix {
        // An early run is open, and yet its period is not due.
        Some(ix) if root.kind != CauseKind::NotDue => job_words(engine, cause, root, ix, live)?,
        _ => period_words(engine, cause, root),
    };
    let optional = root.optional_until.map(|until| {
        format!(
            "; it is optional, and is waited for until {}",
            local_time(engine, &root.run.pipeline, until)
        )
    });
    let periods = PeriodRange::describe(&cause.periods);
    cause.text = format!(
        "{}.{} {periods} {what}{}",
        cause.pipeline,
        cause.job,
        optional.unwrap_or_default()
    );
    cause.command = command;
    Ok(())
}

/// For a period that has not opened, or whose run lacks the job.
fn period_words(engine: &EngineState, cause: &Cause, root: &Root) -> Words {
    let (pipeline, tracked) = (&root.run.pipeline, engine.pipelines().get(&root.run.pipeline));
    let open = || Some(open_command(pipeline, &cause.periods[0]));
    match root.kind {
        CauseKind::NotDue => {
            let opens = tracked.and_then(|tracked| {
                let period = tracked.progress.calendar.first_ending_after(root.run.start);
                Some(tracked.active.as_ref()?.outline.opens(period))
            });
            let opens = opens.unwrap_or(engine.now());
            let by_itself = tracked.is_some_and(|tracked| {
                tracked.progress.cursor.is_some()
                    || tracked.progress.early.contains(&root.run.start)
            });
            let note = if by_itself { "" } else { ", and then opens only on request" };
            let (at, wait) = (local_time(engine, pipeline, opens), length(opens - engine.now()));
            (format!("is not due until {at}, in {wait}{note}"), None)
        }
        CauseKind::SkippedPeriod => ("was skipped, and has no run".into(), open()),
        CauseKind::BeforeSince => ("is before the pipeline's `since`".into(), None),
        CauseKind::NoSuchJob => (
            "is not in the version that its run opened with".into(),
            Some(
                label_of(engine, &root.run, None).command("rerun")
                    + " --only-failed --version latest",
            ),
        ),
        CauseKind::Paused => paused_words(engine, pipeline),
        CauseKind::NoScheduler => {
            ("is due, but no scheduler has opened it".into(), scheduler_command(engine))
        }
        CauseKind::BackfillPaused | CauseKind::Queued => {
            match backfill_ahead_of(engine, &root.run) {
                Some(backfill) if root.kind == CauseKind::BackfillPaused => {
                    backfill_words(&backfill.spec.name)
                }
                Some(backfill) => {
                    (format!("waits its turn in the backfill {}", backfill.spec.name), None)
                }
                None => ("was missed, and waits its turn in the catch-up".into(), None),
            }
        }
        _ if engine.active(pipeline).is_none() => {
            ("has no run, and its pipeline is retired".into(), None)
        }
        _ => ("has no run, and will not open by itself".into(), open()),
    }
}

fn job_words(
    engine: &mut EngineState,
    cause: &mut Cause,
    root: &Root,
    ix: JobIx,
    live: &[LiveAttempt],
) -> Step<Words> {
    let (id, label) = (&root.run, label_of(engine, &root.run, Some(&root.job)));
    let rerun = Some(label.command("rerun"));
    Ok(match root.kind {
        CauseKind::Failed | CauseKind::Retry => failure_words(engine, cause, root, ix)?,
        CauseKind::Missing | CauseKind::Report
            if engine.run(id).is_some_and(|run| run.cell(ix).stale) =>
        {
            let what = "must run and report again, as its last run does not count";
            (what.into(), Some(post_command(&label)))
        }
        CauseKind::Missing => (
            "has not reported in time; a late report still counts".into(),
            Some(post_command(&label)),
        ),
        CauseKind::Report => {
            ("is external, and has not reported".into(), Some(post_command(&label)))
        }
        CauseKind::Stale => ("is stale, and will not be redone by itself".into(), rerun),
        CauseKind::Cancelled => ("was cancelled".into(), rerun),
        CauseKind::Skipped => ("was skipped".into(), rerun),
        CauseKind::Paused => paused_words(engine, &id.pipeline),
        CauseKind::Held => held_words(engine, root, ix),
        CauseKind::BackfillPaused => match engine.run(id).map(|run| &run.opening.origin) {
            Some(Origin::Backfill(name)) => backfill_words(name),
            _ => ("is in a paused backfill".into(), None),
        },
        CauseKind::PreviousRun => {
            let ahead = engine.run_ahead(id).map(|start| RunId::new(&id.pipeline, start));
            let ahead =
                ahead.map_or("before".into(), |run| format!("of {}", engine.period_name(&run)));
            (format!("waits for the run {ahead} to end, as `overlap` is false"), None)
        }
        CauseKind::EarlierAttempt => ("waits for an earlier attempt to end".into(), None),
        CauseKind::UnfinishedSource => unfinished_source_words(engine, id, ix),
        CauseKind::Source | CauseKind::Import => (conflict_words(engine, id, ix), None),
        CauseKind::Pool => pool_words(engine, cause, root, ix, live)?,
        CauseKind::NoScheduler if lacks_queue(engine, id, ix) => (
            "is a `message` job, which only a scheduler with --messages releases here".into(),
            Some("tidegate serve --messages messages.jsonl".into()),
        ),
        CauseKind::NoWorker | CauseKind::Running => attempt_words(engine, root, ix, live),
        _ => ("can go ahead, but no scheduler has released it".into(), scheduler_command(engine)),
    })
}

fn failure_words(engine: &EngineState, cause: &mut Cause, root: &Root, ix: JobIx) -> Step<Words> {
    let (id, label) = (&root.run, label_of(engine, &root.run, Some(&root.job)));
    let Some(run) = engine.run(id) else { return Ok(Words::default()) };
    let cell = run.cell(ix);
    let record =
        engine.rows().json::<AttemptRecord>(&keys::attempt(id, &root.job, cell.attempts))?;
    let mut what = "failed".to_owned();
    if let Some(record) = record {
        let at = local_time(engine, &id.pipeline, record.finished_at);
        what = format!("{} at {at}, on attempt {}", record.outcome.describe(), record.attempt);
        if let Some(line) = record.message.as_ref().and_then(|text| text.lines().next()) {
            what += &format!(": {}", cut(line, MAX_QUOTED_BYTES));
        }
        cause.log_tail = record.log_tail;
    }
    Ok(match root.kind {
        CauseKind::Retry => {
            let at = local_time(engine, &id.pipeline, cell.since_at(run.opening.opened_at));
            (format!("will be retried at {at}; it {what}"), None)
        }
        _ if run.outline.job(ix).is_external() => (what, Some(post_command(&label))),
        _ => (what, Some(label.command("rerun"))),
    })
}

fn unfinished_source_words(engine: &EngineState, id: &RunId, ix: JobIx) -> Words {
    let sources = engine.unfinished_sources(id, ix);
    let Some(source) = sources.iter().min_by_key(|source| source.detail.retrying) else {
        return Words::default();
    };
    let what = format!(
        "reads all periods, and its source {} {}, so its table may be half written",
        engine.describe(&source.run, &source.job),
        source.detail.outcome.describe()
    );
    if source.detail.retrying {
        return (format!("{what}; it waits for the next attempt"), None);
    }
    let is_open = engine.run(&source.run).is_some();
    let skip = label_of(engine, &source.run, is_open.then_some(&source.job)).command("skip");
    (format!("{what}; repair that job, or accept the table as it is with `skip`"), Some(skip))
}

fn conflict_words(engine: &EngineState, id: &RunId, ix: JobIx) -> String {
    if let Some(HeldBy { run, job, detail }) = engine.started_source(id, ix) {
        return format!(
            "reads all periods, and waits until {} for its source {}, which has reported its start",
            local_time(engine, &id.pipeline, detail.times_out),
            engine.describe(&run, &job)
        );
    }
    match conflict_blocker(engine, id, ix) {
        Some(Blocker::Source { run, job }) => {
            format!("reads all periods, and waits for its source {}", engine.describe(&run, &job))
        }
        Some(Blocker::Import { run, job }) => format!(
            "waits for the BI import {}, which reads all periods of it",
            engine.describe(&run, &job)
        ),
        _ => "waits for its turn".into(),
    }
}

fn paused_words(engine: &EngineState, pipeline: &Name) -> Words {
    let by = engine.pipelines().get(pipeline).and_then(|tracked| tracked.progress.paused.as_ref());
    let by = by.map(|by| signed(engine, pipeline, by, None)).unwrap_or_default();
    (format!("waits, as {pipeline} was paused{by}"), Some(format!("tidegate resume {pipeline}")))
}

fn held_words(engine: &EngineState, root: &Root, ix: JobIx) -> Words {
    let of_pool = || {
        let uses = &engine.run(&root.run)?.outline.job(ix).uses;
        uses.iter().find_map(|(pool, _)| pool_hold(engine, pool))
    };
    let hold = match engine.why_not_queued(&root.run, ix) {
        Some(NotQueued::Held(hold)) => Some(hold),
        _ => of_pool(),
    };
    let Some(Hold { target, until, by }) = hold else { return ("is held".into(), None) };
    let by = signed(engine, &root.run.pipeline, by, *until);
    match target {
        HoldTarget::Job(job) => {
            let target = for_shell(format!("{}.{}", job.pipeline, job.job));
            let command = format!("tidegate unhold {target}");
            (format!("was held{by}"), Some(command))
        }
        HoldTarget::Pool(pool) => (
            format!("needs the pool {pool}, which was held{by}"),
            Some(format!("tidegate unhold --pool {pool}")),
        ),
    }
}

fn signed(
    engine: &EngineState,
    pipeline: &str,
    by: &Attribution,
    until: Option<Instant>,
) -> String {
    let until = until.map(|until| format!(", until {}", local_time(engine, pipeline, until)));
    let reason = by.reason.as_ref().map(|reason| format!(": {}", cut(reason, MAX_QUOTED_BYTES)));
    let (at, until) = (local_time(engine, pipeline, by.at), until.unwrap_or_default());
    format!(" by {} at {at}{until}{}", by.actor, reason.unwrap_or_default())
}

fn pool_words(
    engine: &mut EngineState,
    cause: &mut Cause,
    root: &Root,
    ix: JobIx,
    live: &[LiveAttempt],
) -> Step<Words> {
    let blockers = blockers_of(engine, &root.run, ix)?;
    let (Some(Blocker::Pool { pool, obstacle, place }), Some(run)) =
        (blockers.first(), engine.run(&root.run))
    else {
        return Ok(("waits for a slot".into(), None));
    };
    if *obstacle == Some(Obstacle::TooSmall) {
        return Ok((
            format!("needs more slots than the pool {pool} has; make it larger"),
            Some("tidegate apply .".into()),
        ));
    }
    let holder = |attempt: &LiveAttempt| {
        let (_, slots) = attempt.uses.iter().find(|(used, _)| used == pool)?;
        Some(Holder::new(engine, attempt, *slots))
    };
    cause.holders = live.iter().filter_map(holder).collect();
    let waited = length(engine.now() - run.cell(ix).since_at(run.opening.opened_at));
    let limit =
        if *obstacle == Some(Obstacle::StartRate) { ", which limits its starts" } else { "" };
    // Slots that are held by attempts which nobody takes will not come free.
    let unclaimed =
        !cause.holders.is_empty() && cause.holders.iter().all(|each| each.started_at.is_none());
    let what =
        format!("is number {place} in line for the pool {pool}{limit}, and has waited {waited}");
    Ok((what, unclaimed.then(|| "tidegate worker".into())))
}

fn attempt_words(engine: &EngineState, root: &Root, ix: JobIx, live: &[LiveAttempt]) -> Words {
    let own = |each: &&LiveAttempt| each.run == root.run && each.job == root.job && each.counts;
    let (Some(attempt), Some(run)) = (live.iter().find(own), engine.run(&root.run)) else {
        return ("has reported its start, and not yet its end".into(), None);
    };
    let Some(started_at) = attempt.started_at else {
        let waited = length(engine.now() - attempt.released_at);
        return (
            format!("was released {waited} ago, and no worker has claimed it"),
            Some("tidegate worker".into()),
        );
    };
    let cost = engine.pipelines()[&root.run.pipeline].means.cost(run.outline.job(ix), engine.now());
    let usual = match cost.origin {
        cost::Origin::Guess => String::new(),
        _ => format!("; its cost is {}", length(cost.value)),
    };
    let worker = attempt.worker.as_ref().map(|worker| format!(" on {worker}")).unwrap_or_default();
    (format!("has been running for {}{worker}{usual}", length(engine.now() - started_at)), None)
}

fn lacks_queue(engine: &EngineState, id: &RunId, ix: JobIx) -> bool {
    let kind = engine.run(id).map(|run| &run.outline.job(ix).kind);
    !engine.host().leases && matches!(kind, Some(Kind::Message { .. }))
}

fn scheduler_command(engine: &EngineState) -> Option<String> {
    Some(if engine.host().leases { "tidegate doctor" } else { "tidegate serve" }.into())
}

fn backfill_words(name: &Name) -> Words {
    (format!("is in the paused backfill {name}"), Some(format!("tidegate backfill resume {name}")))
}

fn post_command(label: &Label) -> String {
    label.command("post") + " --status succeeded"
}

fn open_command(pipeline: &Name, PeriodRange { from, to, count }: &PeriodRange) -> String {
    match count {
        1 => format!("tidegate start {pipeline} --period {from}"),
        _ => format!("tidegate backfill start {pipeline} --from {from} --to {to}"),
    }
}
