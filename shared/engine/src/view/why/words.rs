//! Each cause as a sentence, and the command that mends it.

use tidegate_analysis::{cost, dispatch::Obstacle};
use tidegate_model::{Instant, JobIx, Kind, Name, message::cut};

use super::{Cause, CauseKind, PeriodRange, roots::Root};
use crate::{
    AttemptRecord, Hold, HoldTarget, Origin, RunId, Signature,
    decide::{imports::HeldBy, jobs::Restraint},
    error::Step,
    keys,
    state::{Engine, load::job_named},
    view::naming::for_shell,
    view::{Blocker, Holder, Label, LiveAttempt, naming::length},
};

const MAX_QUOTED_BYTES: usize = 300;

/// What follows the job's name and periods, and what to type.
type Words = (String, Option<String>);

impl Engine {
    pub(super) fn put_in_words(
        &mut self,
        cause: &mut Cause,
        root: &Root,
        live: &[LiveAttempt],
    ) -> Step<()> {
        let ix = self.run(&root.run).and_then(|run| job_named(&run.outline, &root.job));
        let (what, command) = match ix {
            // An early run is open, and yet its period is not due.
            Some(ix) if root.kind != CauseKind::NotDue => self.job_words(cause, root, ix, live)?,
            _ => self.period_words(cause, root),
        };
        let optional = root.optional_until.map(|until| {
            format!(
                "; it is optional, and is waited for until {}",
                self.when(&root.run.pipeline, until)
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
    fn period_words(&self, cause: &Cause, root: &Root) -> Words {
        let (pipeline, track) = (&root.run.pipeline, self.tracks.get(&root.run.pipeline));
        let open = || Some(open_command(pipeline, &cause.periods[0]));
        match root.kind {
            CauseKind::NotDue => {
                let opens = track.and_then(|track| {
                    let period = track.ledger.calendar.first_ending_after(root.run.start);
                    Some(track.active.as_ref()?.outline.opens(period))
                });
                let opens = opens.unwrap_or(self.now);
                let by_itself = track.is_some_and(|track| {
                    track.ledger.cursor.is_some() || track.ledger.early.contains(&root.run.start)
                });
                let note = if by_itself { "" } else { ", and then opens only on request" };
                let (at, wait) = (self.when(pipeline, opens), length(opens - self.now));
                (format!("is not due until {at}, in {wait}{note}"), None)
            }
            CauseKind::SkippedPeriod => ("was skipped, and has no run".into(), open()),
            CauseKind::BeforeSince => ("is before the pipeline's `since`".into(), None),
            CauseKind::NoSuchJob => (
                "is not in the version that its run opened with".into(),
                Some(
                    self.label(&root.run, None).command("rerun")
                        + " --only-failed --version latest",
                ),
            ),
            CauseKind::Paused => self.paused_words(pipeline),
            CauseKind::NoScheduler => {
                ("is due, but no scheduler has opened it".into(), self.scheduler_command())
            }
            CauseKind::BackfillPaused | CauseKind::Queued => {
                match self.backfill_ahead_of(&root.run) {
                    Some(backfill) if root.kind == CauseKind::BackfillPaused => {
                        backfill_words(&backfill.spec.name)
                    }
                    Some(backfill) => {
                        (format!("waits its turn in the backfill {}", backfill.spec.name), None)
                    }
                    None => ("was missed, and waits its turn in the catch-up".into(), None),
                }
            }
            _ if self.active(pipeline).is_none() => {
                ("has no run, and its pipeline is retired".into(), None)
            }
            _ => ("has no run, and will not open by itself".into(), open()),
        }
    }

    fn job_words(
        &mut self,
        cause: &mut Cause,
        root: &Root,
        ix: JobIx,
        live: &[LiveAttempt],
    ) -> Step<Words> {
        let (id, label) = (&root.run, self.label(&root.run, Some(&root.job)));
        let rerun = Some(label.command("rerun"));
        Ok(match root.kind {
            CauseKind::Failed | CauseKind::Retry => self.failure_words(cause, root, ix)?,
            CauseKind::Missing | CauseKind::Report
                if self.run(id).is_some_and(|run| run.cell(ix).stale) =>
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
            CauseKind::Paused => self.paused_words(&id.pipeline),
            CauseKind::Held => self.held_words(root, ix),
            CauseKind::BackfillPaused => match self.run(id).map(|run| &run.opening.origin) {
                Some(Origin::Backfill(name)) => backfill_words(name),
                _ => ("is in a paused backfill".into(), None),
            },
            CauseKind::PreviousRun => {
                let ahead = self.run_ahead(id).map(|start| RunId::new(&id.pipeline, start));
                let ahead =
                    ahead.map_or("before".into(), |run| format!("of {}", self.period_name(&run)));
                (format!("waits for the run {ahead} to end, as `overlap` is false"), None)
            }
            CauseKind::EarlierAttempt => ("waits for an earlier attempt to end".into(), None),
            CauseKind::UnfinishedSource => self.unfinished_source_words(id, ix),
            CauseKind::Source | CauseKind::Import => (self.conflict_words(id, ix), None),
            CauseKind::Pool => self.pool_words(cause, root, ix, live)?,
            CauseKind::NoScheduler if self.lacks_queue(id, ix) => (
                "is a `message` job, which only a scheduler with --messages releases here".into(),
                Some("tidegate serve --messages messages.jsonl".into()),
            ),
            CauseKind::NoWorker | CauseKind::Running => self.attempt_words(root, ix, live),
            _ => {
                ("can go ahead, but no scheduler has released it".into(), self.scheduler_command())
            }
        })
    }

    fn failure_words(&self, cause: &mut Cause, root: &Root, ix: JobIx) -> Step<Words> {
        let (id, label) = (&root.run, self.label(&root.run, Some(&root.job)));
        let Some(run) = self.run(id) else { return Ok(Words::default()) };
        let cell = run.cell(ix);
        let record =
            self.rows.json::<AttemptRecord>(&keys::attempt(id, &root.job, cell.attempts))?;
        let mut what = "failed".to_owned();
        if let Some(record) = record {
            let at = self.when(&id.pipeline, record.finished_at);
            what = format!("{} at {at}, on attempt {}", record.outcome.describe(), record.attempt);
            if let Some(line) = record.message.as_ref().and_then(|text| text.lines().next()) {
                what += &format!(": {}", cut(line, MAX_QUOTED_BYTES));
            }
            cause.log_tail = record.log_tail;
        }
        Ok(match root.kind {
            CauseKind::Retry => {
                let at = self.when(&id.pipeline, cell.since_at(run.opening.opened_at));
                (format!("will be retried at {at}; it {what}"), None)
            }
            _ if run.outline.job(ix).is_external() => (what, Some(post_command(&label))),
            _ => (what, Some(label.command("rerun"))),
        })
    }

    fn unfinished_source_words(&self, id: &RunId, ix: JobIx) -> Words {
        let sources = self.unfinished_sources(id, ix);
        let Some(source) = sources.iter().min_by_key(|source| source.detail.retrying) else {
            return Words::default();
        };
        let what = format!(
            "reads all periods, and its source {} {}, so its table may be half written",
            self.describe(&source.run, &source.job),
            source.detail.outcome.describe()
        );
        if source.detail.retrying {
            return (format!("{what}; it waits for the next attempt"), None);
        }
        let is_open = self.run(&source.run).is_some();
        let skip = self.label(&source.run, is_open.then_some(&source.job)).command("skip");
        (format!("{what}; repair that job, or accept the table as it is with `skip`"), Some(skip))
    }

    fn conflict_words(&self, id: &RunId, ix: JobIx) -> String {
        if let Some(HeldBy { run, job, detail }) = self.started_source(id, ix) {
            return format!(
                "reads all periods, and waits until {} for its source {}, which has reported its start",
                self.when(&id.pipeline, detail.times_out),
                self.describe(&run, &job)
            );
        }
        match self.conflict_blocker(id, ix) {
            Some(Blocker::Source { run, job }) => {
                format!("reads all periods, and waits for its source {}", self.describe(&run, &job))
            }
            Some(Blocker::Import { run, job }) => format!(
                "waits for the BI import {}, which reads all periods of it",
                self.describe(&run, &job)
            ),
            _ => "waits for its turn".into(),
        }
    }

    fn paused_words(&self, pipeline: &Name) -> Words {
        let by = self.tracks.get(pipeline).and_then(|track| track.ledger.paused.as_ref());
        let by = by.map(|by| self.signed(pipeline, by, None)).unwrap_or_default();
        (
            format!("waits, as {pipeline} was paused{by}"),
            Some(format!("tidegate resume {pipeline}")),
        )
    }

    fn held_words(&self, root: &Root, ix: JobIx) -> Words {
        let of_pool = || {
            let uses = &self.run(&root.run)?.outline.job(ix).uses;
            uses.iter().find_map(|(pool, _)| self.pool_hold(pool))
        };
        let hold = match self.restraint(&root.run, ix) {
            Some(Restraint::Held(hold)) => Some(hold),
            _ => of_pool(),
        };
        let Some(Hold { target, until, by }) = hold else { return ("is held".into(), None) };
        let by = self.signed(&root.run.pipeline, by, *until);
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

    fn signed(&self, pipeline: &str, by: &Signature, until: Option<Instant>) -> String {
        let until = until.map(|until| format!(", until {}", self.when(pipeline, until)));
        let reason =
            by.reason.as_ref().map(|reason| format!(": {}", cut(reason, MAX_QUOTED_BYTES)));
        let (at, until) = (self.when(pipeline, by.at), until.unwrap_or_default());
        format!(" by {} at {at}{until}{}", by.actor, reason.unwrap_or_default())
    }

    fn pool_words(
        &mut self,
        cause: &mut Cause,
        root: &Root,
        ix: JobIx,
        live: &[LiveAttempt],
    ) -> Step<Words> {
        let blockers = self.blockers(&root.run, ix)?;
        let (Some(Blocker::Pool { pool, obstacle, place }), Some(run)) =
            (blockers.first(), self.run(&root.run))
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
            Some(Holder::new(self, attempt, *slots))
        };
        cause.holders = live.iter().filter_map(holder).collect();
        let waited = length(self.now - run.cell(ix).since_at(run.opening.opened_at));
        let limit =
            if *obstacle == Some(Obstacle::StartRate) { ", which limits its starts" } else { "" };
        // Slots that are held by attempts which nobody takes will not come free.
        let unclaimed =
            !cause.holders.is_empty() && cause.holders.iter().all(|each| each.started_at.is_none());
        let what = format!(
            "is number {place} in line for the pool {pool}{limit}, and has waited {waited}"
        );
        Ok((what, unclaimed.then(|| "tidegate worker".into())))
    }

    fn attempt_words(&self, root: &Root, ix: JobIx, live: &[LiveAttempt]) -> Words {
        let own = |each: &&LiveAttempt| each.run == root.run && each.job == root.job && each.counts;
        let (Some(attempt), Some(run)) = (live.iter().find(own), self.run(&root.run)) else {
            return ("has reported its start, and not yet its end".into(), None);
        };
        let Some(started_at) = attempt.started_at else {
            let waited = length(self.now - attempt.released_at);
            return (
                format!("was released {waited} ago, and no worker has claimed it"),
                Some("tidegate worker".into()),
            );
        };
        let cost = self.tracks[&root.run.pipeline].means.cost(run.outline.job(ix), self.now);
        let usual = match cost.origin {
            cost::Origin::Guess => String::new(),
            _ => format!("; its cost is {}", length(cost.value)),
        };
        let worker =
            attempt.worker.as_ref().map(|worker| format!(" on {worker}")).unwrap_or_default();
        (format!("has been running for {}{worker}{usual}", length(self.now - started_at)), None)
    }

    fn lacks_queue(&self, id: &RunId, ix: JobIx) -> bool {
        let kind = self.run(id).map(|run| &run.outline.job(ix).kind);
        !self.host.leases && matches!(kind, Some(Kind::Message { .. }))
    }

    fn scheduler_command(&self) -> Option<String> {
        Some(if self.host.leases { "tidegate doctor" } else { "tidegate serve" }.into())
    }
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
