//! Gathers what is recorded about a run, its ancestors and its rivals for slots.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use tidegate_analysis::{
    cost::{Runtimes, weighted_mean},
    forecast::{Attempt, JobRun, Past, Split, Trace, split},
};
use tidegate_engine::{EngineState, Step};
use tidegate_model::{Instant, Job, JobIx, Millis, Name, name};
use tidegate_store::{AttemptRecord, Error, Outcome, RunId, Scan, State, Store, Verdict, keys};

use super::{instance::Instance, scenario::jobs_of, settle::instances_of};
use crate::{Reader, view::inputs::inputs_of};

/// Upstream runs beyond these are not read, and waiting for them counts as waiting for input.
const MAX_RUNS: usize = 200;
/// Runs of periods that ended this long before are still looked at as holders of slots.
const RIVALS_WITHIN: Millis = Millis::days(2);

#[derive(Clone, Debug)]
pub struct Explanation {
    /// `None` if the whole run was asked about.
    pub instance: Option<Instance>,
    pub finished: bool,
    pub past: Past,
    pub split: Split,
}

/// The ended attempts that were read, by run and job.
type Records = BTreeMap<(RunId, Name), Vec<AttemptRecord>>;

impl Reader {
    /// Where the time of a baseline's jobs, or of a whole run, went. The inner error is a refusal.
    pub async fn explain(
        &mut self,
        store: &impl Store,
        id: &RunId,
        baseline: Option<&str>,
    ) -> Result<Result<Explanation, String>, Error> {
        let (instance, goals, opened) =
            match self.session.read(store, |engine| find_subject(engine, id, baseline)).await? {
                Ok(subject) => subject,
                Err(refusal) => return Ok(Err(refusal)),
            };
        let mut records = Records::new();
        file(&mut records, self.attempts(store, id, None).await?);
        let first_success = |job: &JobIx| find_success(self.engine(), id, *job, &records, None);
        let finish =
            goals.iter().map(first_success).try_fold(opened, |last, each| Some(last.max(each?)));
        let mut past = Past { opened, now: finish.unwrap_or(self.now()), traces: Vec::new() };

        self.add_ancestors(store, &mut past, id, &goals, records).await?;
        self.add_rivals(store, &mut past).await?;
        let split = split(&past, &Vec::from_iter(0..goals.len()));
        Ok(Ok(Explanation { instance, finished: finish.is_some(), past, split }))
    }

    /// Adds `goals`, and then whatever they needed that was not there when their run opened.
    async fn add_ancestors(
        &mut self,
        store: &impl Store,
        past: &mut Past,
        id: &RunId,
        goals: &[JobIx],
        mut records: Records,
    ) -> Result<(), Error> {
        let mut found: Vec<_> = goals.iter().map(|job| (id.clone(), *job)).collect();
        let mut places: BTreeMap<_, _> = found.iter().cloned().zip(0..).collect();
        let (mut read, mut history) = (BTreeSet::from([id.clone()]), BTreeMap::new());
        while let Some((run, job)) = found.get(past.traces.len()).cloned() {
            if read.insert(run.clone()) {
                file(&mut records, self.attempts(store, &run, None).await?);
            }
            let runtimes = match history.entry(run.pipeline.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.runtimes(store, &run.pipeline).await?),
            };
            let Some(mut trace) = trace(self.engine(), &run, job, &records, runtimes, past.now)
            else {
                break;
            };
            if read.len() < MAX_RUNS && trace.succeeded.is_none_or(|at| at > past.opened) {
                let inputs = |engine: &mut EngineState| inputs_of(engine, &run, job);
                for input in self.session.read(store, inputs).await? {
                    trace.inputs.push(*places.entry(input.clone()).or_insert_with(|| {
                        found.push(input);
                        found.len() - 1
                    }));
                }
            }
            past.traces.push(trace);
        }
        Ok(())
    }

    /// Adds the attempts of other jobs that used the same pools meanwhile.
    async fn add_rivals(&mut self, store: &impl Store, past: &mut Past) -> Result<(), Error> {
        let pools: BTreeSet<_> = past.traces.iter().flat_map(|trace| trace.pools.clone()).collect();
        let known: BTreeSet<_> = past
            .traces
            .iter()
            .map(|trace| (RunId::from(&trace.job), trace.job.job.clone()))
            .collect();
        let mut rivals = BTreeMap::new();
        for scan in rival_scans(self.engine(), past, &pools) {
            for record in self.json_values::<AttemptRecord>(store, scan).await? {
                rivals.insert(
                    (record.run.clone(), record.job.clone(), record.attempt),
                    (attempt_of(&record), record.uses),
                );
            }
        }
        for live in self.engine().attempts().iter() {
            let attempt =
                Attempt { released: live.released_at, started: live.started_at, ended: None };
            rivals.insert(
                (live.id.run.clone(), live.id.job.clone(), live.id.number),
                (attempt, live.uses.clone()),
            );
        }
        for ((run, job, _), (attempt, uses)) in rivals {
            let meanwhile =
                attempt.released < past.now && attempt.ended.is_none_or(|end| end > past.opened);
            let Ok(calendar) = self.calendar(&run.pipeline) else { continue };
            if meanwhile && !known.contains(&(run.clone(), job.clone())) {
                past.traces.push(Trace {
                    job: JobRun {
                        pipeline: run.pipeline,
                        job,
                        period: calendar.first_ending_after(run.start),
                    },
                    inputs: Vec::new(),
                    pools: uses.into_iter().map(|(pool, _)| pool).collect(),
                    ready: None,
                    attempts: vec![attempt],
                    succeeded: None,
                    usual: Millis::ZERO,
                });
            }
        }
        Ok(())
    }
}

fn file(records: &mut Records, read: Vec<AttemptRecord>) {
    for record in read {
        records.entry((record.run.clone(), record.job.clone())).or_default().push(record);
    }
}

/// A job's cost as it was before a run, which must not make its own slowness look usual.
fn usual(runtimes: &Runtimes, job: &Job, opened: Instant, now: Instant) -> Millis {
    let samples =
        runtimes.history(job).into_iter().flat_map(|history| history.successes.samples(now));
    let earlier = samples.filter(|sample| sample.at() + Millis::minutes(1) <= opened);
    let mean =
        weighted_mean(earlier.map(|sample| (sample.at(), sample.value, sample.count)), opened);
    mean.or(job.estimate).unwrap_or_else(|| runtimes.cost(job, now).value)
}

fn attempt_of(record: &AttemptRecord) -> Attempt {
    Attempt {
        released: record.released_at,
        started: record.started_at,
        ended: Some(record.finished_at),
    }
}

/// The instance, its jobs, and when its run opened.
type Subject = (Option<Instance>, Vec<JobIx>, Instant);

fn find_subject(
    engine: &mut EngineState,
    id: &RunId,
    baseline: Option<&str>,
) -> Step<Result<Subject, String>> {
    engine.load(id)?;
    let Some(run) = engine.run(id) else {
        return Ok(Err(format!("{} has no run for {}", id.pipeline, engine.period_name(id))));
    };
    let opened = run.opening.opened_at;
    let Some(baseline) = baseline else {
        return Ok(Ok((None, run.outline.job_indexes().collect(), opened)));
    };
    let instances: Vec<_> = instances_of(engine, &id.pipeline, run.opening.period).collect();
    Ok(match instances.iter().find(|instance| instance.baseline == baseline) {
        Some(instance) => {
            // A period that is over keeps the deadline that it had.
            let settled = engine.rows().json(&instance.record_key())?;
            Ok((settled.or_else(|| Some(instance.clone())), jobs_of(engine, instance), opened))
        }
        None => Err(name::unknown(
            "baseline",
            baseline,
            instances.iter().map(|each| each.baseline.as_str()),
        )),
    })
}

/// The job's last success up to `by`, or with no `by` its first.
fn find_success(
    engine: &EngineState,
    id: &RunId,
    ix: JobIx,
    records: &Records,
    by: Option<Instant>,
) -> Option<Instant> {
    let run = engine.run(id)?;
    let own =
        records.get(&(id.clone(), run.outline.job(ix).name.clone())).map_or(&[][..], Vec::as_slice);
    let mut successes = own
        .iter()
        .filter(|record| record.outcome == Outcome::Succeeded)
        .map(|record| record.finished_at);
    let recorded = match by {
        Some(by) => successes.rfind(|at| *at <= by),
        None => successes
            .next()
            .filter(|_| run.cell(ix).state != State::Succeeded || run.verdict(ix) == Verdict::Good),
    };
    // When a job was marked done is not recorded with it.
    let marked = run.cell(ix).state == State::Succeeded && run.cell(ix).accepted == 0;
    recorded.or(marked.then(|| own.last().map_or(run.opening.opened_at, |last| last.finished_at)))
}

fn trace(
    engine: &EngineState,
    id: &RunId,
    ix: JobIx,
    records: &Records,
    runtimes: &Runtimes,
    by: Instant,
) -> Option<Trace> {
    let run = engine.run(id)?;
    let (job, cell, succeeded) =
        (run.outline.job(ix), run.cell(ix), find_success(engine, id, ix, records, Some(by)));
    let until = succeeded.unwrap_or(by);
    let ended = records.get(&(id.clone(), job.name.clone())).into_iter().flatten();
    let live = engine.attempts().of_job(id, &job.name);
    let live = live.map(|each| {
        (
            each.ready_at,
            Attempt { released: each.released_at, started: engine.began(each), ended: None },
        )
    });
    let attempts = ended.map(|record| (record.ready_at, attempt_of(record))).chain(live);
    let attempts: Vec<_> =
        attempts.filter(|(_, attempt)| !job.is_external() && attempt.released <= until).collect();
    let in_line = (cell.state == State::Ready && !job.is_external())
        .then(|| cell.since_at(run.opening.opened_at));
    Some(Trace {
        job: JobRun {
            pipeline: id.pipeline.clone(),
            job: job.name.clone(),
            period: run.opening.period,
        },
        inputs: Vec::new(),
        pools: job.uses.iter().map(|(pool, _)| pool.clone()).collect(),
        ready: attempts.first().map(|(ready, _)| *ready).or(in_line),
        attempts: attempts.into_iter().map(|(_, attempt)| attempt).collect(),
        succeeded,
        usual: usual(runtimes, job, run.opening.opened_at, engine.now()),
    })
}

/// Attempts are stored by period, so the periods that may have been running are read.
fn rival_scans(engine: &EngineState, past: &Past, pools: &BTreeSet<Name>) -> Vec<Scan> {
    let mut scans = Vec::new();
    for pipeline in &engine.project().pipelines {
        if !pipeline.jobs.iter().flat_map(|job| &job.uses).any(|(pool, _)| pools.contains(pool)) {
            continue;
        }
        let calendar = &engine.pipelines()[&pipeline.name].progress.calendar;
        let recent = (past.opened - pipeline.start_after - RIVALS_WITHIN, past.now);
        let alongside =
            past.traces.first().map(|trace| (trace.job.period.start, trace.job.period.end));
        let backfills = engine
            .controls()
            .backfills
            .iter()
            .filter(|each| each.spec.pipeline == pipeline.name && each.by.at < past.now);
        for (from, to) in
            backfills.map(|each| (each.spec.from, each.spec.to)).chain([recent]).chain(alongside)
        {
            let (from, to) =
                (calendar.last_ended_by(from).start, calendar.first_ending_after(to).end);
            scans.push(Scan {
                from: Some(from.to_string()),
                to: Some(to.to_string()),
                ..Scan::partition(keys::attempts(&pipeline.name))
            });
        }
    }
    scans
}
