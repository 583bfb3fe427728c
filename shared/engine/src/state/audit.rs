//! Works counters and slots out again from the attempts, and reports where the stored ones differ.

use serde::Serialize;
use tidegate_model::{JobIx, Millis, Name};
use tidegate_store::{AttemptId, AttemptRecord, Cell, Counter, Listing, Phase, RunId, State, keys};

use super::EngineState;
use crate::{Step, all, parts::cell::Transitions};

/// Something stored that the attempts contradict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub run: RunId,
    pub job: Option<Name>,
    pub problem: String,
    #[serde(skip)]
    pub(crate) repair: Repair,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Repair {
    Free(AttemptId),
    /// The job's cell as its attempts imply.
    Rewrite(JobIx, Cell),
    Recount,
}

impl EngineState {
    /// Covers `runs`, and every run that has a live attempt. `may_unblock` is true when an operator's
    /// command is being carried out: see `sources_verdict`.
    pub fn audit(&mut self, runs: &[RunId], may_unblock: bool) -> Step<Vec<Finding>> {
        let mut runs = runs.to_vec();
        runs.extend(self.attempts.iter().map(|attempt| attempt.id.run.clone()));
        runs.sort();
        runs.dedup();
        self.load_all(&runs)?;
        Ok(all(runs.iter().map(|id| self.audit_run(id, may_unblock)))?.concat())
    }

    fn audit_run(&mut self, id: &RunId, may_unblock: bool) -> Step<Vec<Finding>> {
        let jobs = self.run(id).map(|run| run.outline.job_indexes());
        let mut steps = vec![self.audit_slots(id), Ok(Vec::from_iter(self.audit_listing(id)))];
        steps.extend(
            jobs.into_iter()
                .flatten()
                .map(|job| self.audit_job(id, job, may_unblock).map(Vec::from_iter)),
        );
        Ok(all(steps)?.concat())
    }

    fn audit_slots(&self, id: &RunId) -> Step<Vec<Finding>> {
        let leaks =
            self.attempts.of_run(id).filter(|attempt| !attempt.is_stopping()).map(|attempt| {
                let AttemptId { job, number, .. } = &attempt.id;
                let record = self.rows.json::<AttemptRecord>(&keys::attempt(id, job, *number))?;
                let ended = record.is_some_and(|record| record.released_at == attempt.released_at);
                let running = self
                    .job_of(&attempt.id)
                    .zip(self.run(id))
                    .is_some_and(|(job, run)| run.cell(job).state == State::Running);
                let why = if ended { "it has an outcome" } else { "its job is not running" };
                Ok((ended || (attempt.phase == Phase::Valid && !running)).then(|| Finding {
                    run: id.clone(),
                    job: Some(job.clone()),
                    problem: format!("attempt {number} holds slots, but {why}"),
                    repair: Repair::Free(attempt.id.clone()),
                }))
            });
        Ok(all(leaks)?.into_iter().flatten().collect())
    }

    fn audit_listing(&self, id: &RunId) -> Option<Finding> {
        let run = self.run(id)?;
        let listing = self.pipelines.listing(id);
        let lost = match listing {
            Some(Listing::Active) => false,
            Some(Listing::Parked) => run.counts.busy > 0,
            _ => !run.has_ended(),
        };
        let problem = "it has work left, and the scheduler is not watching it".into();
        lost.then(|| Finding { run: id.clone(), job: None, problem, repair: Repair::Recount })
    }

    fn audit_job(&mut self, id: &RunId, ix: JobIx, may_unblock: bool) -> Step<Option<Finding>> {
        let sources = self.linked_inputs(id, ix)?;
        let Some(run) = self.run(id) else { return Ok(None) };
        let cell = run.cell(ix);
        let job = run.job(ix);
        let finding = |problem: String, repair| {
            Ok(Some(Finding { run: id.clone(), job: Some(job.name.clone()), problem, repair }))
        };
        if let Some((problem, cell)) = self.contradiction(id, ix)? {
            return finding(problem, Repair::Rewrite(ix, cell));
        }
        let is_stopping = self.attempts.void_of_run(id).any(|it| self.successors(it).contains(&ix));
        if cell.stopping && !is_stopping {
            return finding(
                "it waits for an attempt to stop, but has none".into(),
                Repair::Recount,
            );
        }
        if job.reads_all_periods()
            && cell.sources != self.sources_verdict(id, ix, &cell, may_unblock)
        {
            return finding("it has missed a change in one of its sources".into(), Repair::Recount);
        }
        let needs = run.count_needs(ix);
        // Links cannot be compared for a job that has begun, which is not updated, or for optional
        // inputs, which change with time.
        let exact = !cell.has_begun() && job.links.iter().all(|link| link.optional_until.is_none());
        let links = if exact {
            Counter::of(sources.iter().map(|source| source.verdict))
        } else {
            cell.links
        };
        if (needs, links) == (cell.needs, cell.links) {
            return Ok(None);
        }
        let tell = |a: Counter, b: Counter| {
            format!("{} pending and {} failed", a.pending + b.pending, a.bad + b.bad)
        };
        finding(
            format!(
                "its counter says {} inputs, but there are {}",
                tell(cell.needs, cell.links),
                tell(needs, links)
            ),
            Repair::Recount,
        )
    }

    /// Where a job's state disagrees with its attempts: how, and what it should be.
    fn contradiction(&self, id: &RunId, ix: JobIx) -> Step<Option<(String, Cell)>> {
        let Some(run) = self.run(id) else { return Ok(None) };
        let mut cell = run.cell(ix);
        let job = run.job(ix);
        let accepted = self.accepted_record(id, ix);
        let latest = self.highest_record(id, &job.name, cell.attempts.max(1));
        all([accepted.clone(), latest.clone()])?;
        let mut problem = None;
        if let Some(latest) = latest? {
            if latest.attempt > cell.attempts {
                problem = Some(format!("attempt {} is recorded, but not counted", latest.attempt));
                cell.attempts = latest.attempt;
                cell.generation = cell.generation.max(latest.generation);
            }
            if latest.outcome.is_success()
                && latest.generation == cell.generation
                && cell.accepted != latest.attempt
            {
                cell.accept(&latest);
                return Ok(Some((
                    format!("attempt {} succeeded, but the job has not", latest.attempt),
                    cell,
                )));
            }
        }
        if cell.accepted > 0 && accepted?.is_none_or(|record| !record.outcome.is_success()) {
            problem = Some(format!(
                "its result is from attempt {}, which has no success on record",
                cell.accepted
            ));
            cell.restart(Millis::ZERO);
        } else if cell.state == State::Running
            && !job.is_external()
            && self.attempts.valid(id, &job.name).is_empty()
        {
            problem = Some("it is running, but has no attempt".into());
            cell.state = State::Waiting;
        }
        Ok(problem.map(|problem| (problem, cell)))
    }
}
