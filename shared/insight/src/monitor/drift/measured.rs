//! What the stored state knows of how long jobs take and how late they start.

use std::collections::BTreeMap;

use tidegate_analysis::drift::{Report, Statistic, Timing};
use tidegate_engine::{EngineState, all};
use tidegate_model::{Instant, Job, Millis, Name, Pipeline, Project, name::family};
use tidegate_store::{
    AttemptRecord, Error, Header, Opening, Origin, Outcome, RunId, Scan, Store, keys,
};

use crate::Reader;

/// How many of the latest runs are searched for starts. A backlog has not started yet.
const OBSERVED_RUNS: usize = 100;

/// The durations of a project's jobs, as far as they were measured. The default knows none.
#[derive(Clone, Debug, Default)]
pub struct Measured(BTreeMap<Name, BTreeMap<Name, Timing>>);

impl Measured {
    /// The scheduler's own costs, from one row per pipeline. `project` need not be the active one.
    pub async fn recent(
        reader: &mut Reader,
        store: &impl Store,
        project: &Project,
    ) -> Result<Self, Error> {
        let mut measured = Self::default();
        for pipeline in &project.pipelines {
            let runtimes = reader.runtimes(store, &pipeline.name).await?;
            measured.add(pipeline, |job| Timing::recent(job, &runtimes, reader.now()));
        }
        Ok(measured)
    }

    /// From every attempt of the runs that opened at or after `since`.
    pub async fn since(
        reader: &mut Reader,
        store: &impl Store,
        project: &Project,
        since: Instant,
        statistic: Statistic,
    ) -> Result<Self, Error> {
        let mut measured = Self::default();
        for pipeline in &project.pipelines {
            let jobs = attempts_since(reader, store, pipeline, since).await?;
            let runtimes = reader.runtimes(store, &pipeline.name).await?;
            measured.add(pipeline, |job| {
                let known = job.names().filter_map(|name| jobs.get(name));
                let successes: Vec<_> =
                    known.clone().flat_map(|job| job.successes.clone()).collect();
                let timing =
                    Timing::of_attempts(&successes, known.map(|job| job.failed).sum(), statistic)?;
                Some(Timing { shards: runtimes.shard_count(job, reader.now()), ..timing })
            });
        }
        Ok(measured)
    }

    fn add(&mut self, pipeline: &Pipeline, timing: impl Fn(&Job) -> Option<Timing>) {
        let jobs = pipeline.jobs.iter().filter_map(|job| Some((job.name.clone(), timing(job)?)));
        self.0.insert(pipeline.name.clone(), jobs.collect());
    }

    pub fn get(&self, pipeline: &Pipeline, job: &Job) -> Option<&Timing> {
        self.0.get(&pipeline.name)?.get(&job.name)
    }

    /// What was measured, else the job's estimate, else `assumed`, else a guess.
    pub fn timing(&self, pipeline: &Pipeline, job: &Job, assumed: Option<Millis>) -> Timing {
        self.get(pipeline, job).cloned().unwrap_or_else(|| Timing::stated(job, assumed))
    }
}

#[derive(Default)]
struct Attempts {
    successes: Vec<(Instant, Millis)>,
    failed: Millis,
}

async fn attempts_since(
    reader: &mut Reader,
    store: &impl Store,
    definition: &Pipeline,
    since: Instant,
) -> Result<BTreeMap<Name, Attempts>, Error> {
    let pipeline = &definition.name;
    let listed = definition.jobs.iter().filter(|job| job.is_placeholder());
    let listed: Vec<_> = listed.flat_map(Job::names).collect();
    // Attempts are stored by period, and a backfill runs old periods today.
    let runs = openings(reader, store, Scan::partition(keys::runs(pipeline))).await?;
    let stretches = runs.split(|run| run.opened_at < since);
    let mut jobs = BTreeMap::<Name, Attempts>::new();
    for (first, last) in stretches.filter_map(|runs| runs.first().zip(runs.last())) {
        let to = Scan::prefix(keys::attempts(pipeline), &last.period.start.to_string());
        let scan = Scan { from: Some(first.period.start.to_string()), ..to };
        for record in reader.json_values::<AttemptRecord>(store, scan).await? {
            let Some(runtime) = record.runtime() else { continue };
            let whole = listed.iter().find(|name| ***name == family(&record.job));
            let job = jobs.entry(whole.map_or(record.job, |name| Name::clone(name))).or_default();
            if record.outcome == Outcome::Succeeded {
                job.successes.push((record.finished_at, runtime));
            } else if record.outcome.is_failure() {
                job.failed += runtime;
            }
        }
    }
    Ok(jobs)
}

pub(super) async fn openings(
    reader: &mut Reader,
    store: &impl Store,
    scan: Scan,
) -> Result<Vec<Opening>, Error> {
    let headers = reader.json_values::<Header>(store, scan).await?;
    Ok(headers.into_iter().filter_map(|header| header.opening).collect())
}

/// Adds the start delays of the pipeline's latest scheduled runs to its report.
pub async fn observe(
    reader: &mut Reader,
    store: &impl Store,
    pipeline: &Pipeline,
    report: &mut Report,
) -> Result<(), Error> {
    let gate = report.gate_job();
    let Some(job) = pipeline.jobs.iter().find(|job| Some(job.family()) == gate) else {
        return Ok(());
    };
    let every_run = Scan::partition(keys::runs(&pipeline.name));
    let latest = every_run.newest(OBSERVED_RUNS);
    let mut runs = openings(reader, store, latest).await?;
    runs.retain(|run| run.origin == Origin::Schedule);
    let ids: Vec<_> = runs.iter().map(|run| RunId::new(&pipeline.name, run.period.start)).collect();
    let read = |state: &mut EngineState| all(ids.iter().map(|id| state.attempt_record(id, job, 1)));
    let mut starts = Vec::new();
    for (run, record) in runs.iter().zip(reader.session.read(store, read).await?) {
        let started = record.and_then(|record| record.started_at);
        starts.extend(started.map(|started| (pipeline.opens(run.period), started)));
    }
    report.observe(&starts);
    Ok(())
}
