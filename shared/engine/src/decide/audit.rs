//! Counters and slots worked out again from the attempts, and repaired where they differ.

use serde::Serialize;
use tidegate_analysis::graph::Graph;
use tidegate_model::{JobIx, Millis, Name};

use super::Declined;
use crate::{
    AttemptRecord, Outcome, RunId,
    error::{Step, all},
    keys,
    ports::Outgoing,
    state::{
        Engine,
        cell::{Cell, Counter, State},
        ledger::Listing,
        live::{AttemptId, Phase},
    },
};

/// Something stored that the attempts contradict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub run: RunId,
    pub job: Option<Name>,
    pub problem: String,
    #[serde(skip)]
    cure: Cure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cure {
    Free(AttemptId),
    /// The job as its attempts tell it.
    Rewrite(JobIx, Cell),
    Recount,
}

impl Engine {
    /// Covers `runs`, and every run that has an attempt out.
    pub(crate) fn audit(&mut self, runs: &[RunId]) -> Step<Vec<Finding>> {
        let mut runs = runs.to_vec();
        runs.extend(self.live.iter().map(|attempt| attempt.id.run.clone()));
        runs.sort();
        runs.dedup();
        self.load_all(&runs)?;
        Ok(all(runs.iter().map(|id| self.audit_run(id)))?.concat())
    }

    fn audit_run(&mut self, id: &RunId) -> Step<Vec<Finding>> {
        let jobs = self.run(id).map(|run| run.outline.job_indexes());
        let mut steps = vec![self.audit_slots(id), Ok(Vec::from_iter(self.audit_listing(id)))];
        steps.extend(
            jobs.into_iter().flatten().map(|job| self.audit_job(id, job).map(Vec::from_iter)),
        );
        Ok(all(steps)?.concat())
    }

    fn audit_slots(&self, id: &RunId) -> Step<Vec<Finding>> {
        let leaks = self
            .live
            .of_run(id)
            .filter(|attempt| !matches!(attempt.phase, Phase::Stopping(_)))
            .map(|attempt| {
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
                    cure: Cure::Free(attempt.id.clone()),
                }))
            });
        Ok(all(leaks)?.into_iter().flatten().collect())
    }

    fn audit_listing(&self, id: &RunId) -> Option<Finding> {
        let (run, listing) = (self.run(id)?, self.tracks[&id.pipeline].ledger.runs.get(&id.start));
        let lost = match listing {
            Some(Listing::Active) => false,
            Some(Listing::Parked) => run.tally.busy > 0,
            _ => !run.has_ended(),
        };
        let problem = "it has work left, and the scheduler is not watching it".into();
        lost.then(|| Finding { run: id.clone(), job: None, problem, cure: Cure::Recount })
    }

    fn audit_job(&mut self, id: &RunId, ix: JobIx) -> Step<Option<Finding>> {
        let sources = self.sources(id, ix)?;
        let Some(run) = self.run(id) else { return Ok(None) };
        let (cell, job) = (run.cell(ix), run.outline.job(ix));
        let finding = |problem: String, cure| {
            Ok(Some(Finding { run: id.clone(), job: Some(job.name.clone()), problem, cure }))
        };
        if let Some((problem, cell)) = self.contradiction(id, ix)? {
            return finding(problem, Cure::Rewrite(ix, cell));
        }
        let is_stopping = self.live.void_of_run(id).any(|it| self.successors(it).contains(&ix));
        if cell.stopping && !is_stopping {
            return finding("it waits for an attempt to stop, but has none".into(), Cure::Recount);
        }
        if job.reads_all_periods() && cell.sources != self.sources_verdict(id, ix, &cell) {
            return finding("it has missed a change in one of its sources".into(), Cure::Recount);
        }
        let needs = Counter::of(job.needs.iter().map(|input| run.verdict(*input)));
        // A job that has begun is not told of every change, and optional inputs change with the clock.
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
            Cure::Recount,
        )
    }

    /// Where a job's state disagrees with its attempts: how, and what it should be.
    fn contradiction(&self, id: &RunId, ix: JobIx) -> Step<Option<(String, Cell)>> {
        let Some(run) = self.run(id) else { return Ok(None) };
        let (mut cell, job) = (run.cell(ix), run.outline.job(ix));
        let (accepted, latest) = (
            self.accepted_record(id, ix),
            self.highest_record(id, &job.name, cell.attempts.max(1)),
        );
        all([accepted.clone(), latest.clone()])?;
        let mut problem = None;
        if let Some(latest) = latest? {
            if latest.attempt > cell.attempts {
                problem = Some(format!("attempt {} is recorded, but not counted", latest.attempt));
                (cell.attempts, cell.generation) =
                    (latest.attempt, cell.generation.max(latest.generation));
            }
            if latest.outcome == Outcome::Succeeded
                && latest.generation == cell.generation
                && cell.accepted != latest.attempt
            {
                cell.succeed(latest.attempt, latest.has_output());
                return Ok(Some((
                    format!("attempt {} succeeded, but the job has not", latest.attempt),
                    cell,
                )));
            }
        }
        if cell.accepted > 0 && accepted?.is_none_or(|record| record.outcome != Outcome::Succeeded)
        {
            problem = Some(format!(
                "it stands on attempt {}, which has no success on record",
                cell.accepted
            ));
            cell.restart(Millis::ZERO);
        } else if cell.state == State::Running
            && !job.is_external()
            && self.live.valid(id, &job.name).is_empty()
        {
            problem = Some("it is running, but has no attempt".into());
            cell.state = State::Waiting;
        }
        Ok(problem.map(|problem| (problem, cell)))
    }

    /// The record of a job's standing result, which may be under an earlier name.
    pub(super) fn accepted_record(&self, id: &RunId, ix: JobIx) -> Step<Option<AttemptRecord>> {
        let Some(run) = self.run(id).filter(|run| run.cell(ix).accepted > 0) else {
            return Ok(None);
        };
        let job = run.outline.job(ix);
        let names = [&job.name].into_iter().chain(&job.renamed_from);
        let records =
            all(names.map(|name| self.rows.json(&keys::attempt(id, name, run.cell(ix).accepted))))?;
        Ok(records.into_iter().flatten().next())
    }

    /// The record with the highest number, looking from attempt `from` on.
    pub(super) fn highest_record(
        &self,
        id: &RunId,
        job: &Name,
        from: u32,
    ) -> Step<Option<AttemptRecord>> {
        let mut last = None;
        for number in from.. {
            let [this, next] =
                [number, number + 1].map(|number| self.rows.json(&keys::attempt(id, job, number)));
            let [this, next] = all([this, next])?.try_into().unwrap_or_default();
            // One of two racing attempts may still be out, or a renamed job's last one.
            if this.is_none() && next.is_none() {
                break;
            }
            last = this.or(last);
        }
        Ok(last)
    }

    pub(super) fn repair(&mut self, runs: &[RunId]) -> Result<String, Declined> {
        let findings = self.audit(runs)?;
        for finding in &findings {
            let id = &finding.run;
            match &finding.cure {
                Cure::Free(attempt) => self.free_leaked(attempt),
                Cure::Rewrite(job, right) => {
                    self.change(id, *job, |cell| {
                        *cell = Cell { needs: cell.needs, links: cell.links, ..*right }
                    });
                }
                Cure::Recount => {}
            }
        }
        let mut repaired: Vec<_> = findings.iter().map(|finding| &finding.run).collect();
        repaired.dedup();
        repaired.into_iter().for_each(|id| self.recount_from_nothing(id));
        Ok(format!("{} faults were repaired", findings.len()))
    }

    fn free_leaked(&mut self, attempt: &AttemptId) {
        self.free_slots(attempt);
        let Some(job) =
            self.job_of(attempt).filter(|_| self.live.valid(&attempt.run, &attempt.job).is_empty())
        else {
            return;
        };
        self.change(&attempt.run, job, |cell| {
            if cell.state == State::Running {
                cell.state = State::Waiting;
            }
        });
    }

    fn recount_from_nothing(&mut self, id: &RunId) {
        let Some(outline) = self.run(id).map(|run| run.outline.clone()) else { return };
        for job in
            Graph::of(vec![outline.clone()]).sinks_first().iter().rev().map(|node| JobIx(node.0))
        {
            let Some(run) = self.run(id) else { return };
            let needs = Counter::of(outline.job(job).needs.iter().map(|input| run.verdict(*input)));
            self.change(id, job, |cell| cell.needs = needs);
        }
        self.touch(id);
        self.agenda.recount_runs.insert(id.clone());
    }

    /// For a snapshot: hands back every attempt, and forgets the key that their tokens were signed with.
    pub(crate) fn end_epoch(&mut self) {
        for attempt in self.live.iter().map(|attempt| attempt.id.clone()).collect::<Vec<_>>() {
            self.end_attempt(&attempt, Outcome::Returned, None);
        }
        let stops = self
            .outbox
            .iter()
            .filter(|(_, message)| matches!(message, Outgoing::Stop(_) | Outgoing::Withdraw(_)));
        for number in stops.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.mark_sent(&super::release::Ticket::Outbox(number));
        }
        let meta = self.meta_mut();
        (meta.signer.epoch, meta.signer.secret) = (meta.signer.epoch + 1, [0; 32]);
    }
}
