//! Time that jobs lost before they finished. A forecast holds only unfinished jobs, so without
//! this the job that is running would be blamed for all of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::successors,
};

use tidegate_analysis::forecast::{Forecast, JobRun, Level, Outlook, Play};
use tidegate_engine::{EngineState, Run, Step, all, job_named};
use tidegate_model::{JobIx, Millis};
use tidegate_store::{AttemptRecord, Origin, RunId, keys};

use super::{instance::Instance, runtime_stats::RuntimeStats, scenario::Scenario};

const MAX_ANCESTORS_READ: usize = 200;
/// Less than this is the usual scatter.
const NOTABLE: Millis = Millis::minutes(1);

/// A finished job. From its last input to its end it `waited`, and then `took`.
pub(super) struct Delay {
    pub job: JobRun,
    waited: Millis,
    took: Millis,
    usual: Millis,
}

impl Delay {
    fn lost(&self) -> Millis {
        self.waited + self.took - self.usual
    }

    /// Follows the job's name.
    pub fn describe(&self) -> String {
        let [waited, took, usual] = [self.waited, self.took, self.usual].map(Millis::rounded);
        let late =
            if waited > NOTABLE { format!("started {waited} late, ") } else { String::new() };
        format!("{late}took {took}, and usually takes {usual}")
    }
}

/// One for each instance. Only those that stand worse than `known` are worth the reads.
pub(super) fn find_delays(
    engine: &EngineState,
    stats: &RuntimeStats,
    instances: &[Instance],
    scenario: &Scenario,
    forecast: &Forecast,
    known: impl Fn(&Instance) -> Level,
) -> Step<Vec<Option<Delay>>> {
    all(instances.iter().zip(&forecast.outlooks).map(|(instance, outlook)| {
        let level = Level::of(outlook.expected, instance.alert_at, instance.due, engine.now());
        match level > known(instance) {
            true => find_delay(engine, stats, scenario, &forecast.typical, outlook),
            false => Ok(None),
        }
    }))
}

/// Of the chain that led to the key path's first job, within its run, the job that lost most,
/// if that is more than the first job loses. A first job that is stuck stays at fault.
fn find_delay(
    engine: &EngineState,
    stats: &RuntimeStats,
    scenario: &Scenario,
    play: &Play,
    outlook: &Outlook,
) -> Step<Option<Delay>> {
    let first = outlook.own_path().next().and_then(|step| {
        let task = &scenario.workload[step.task];
        let job = task.job.as_ref()?;
        let run = engine.run(&job.into())?;
        let usual_start = play[step.task].end? - task.runtime.mean;
        Some((job, run, job_named(&run.outline, &job.job)?, usual_start))
    });
    let Some((first, run, first_ix, usual_start)) = first else { return Ok(None) };
    let records = ancestors_records(engine, &first.into(), run, first_ix)?;
    let last_input = |ix: JobIx| {
        let inputs = run.outline.job(ix).needs.iter().filter_map(|it| records.get_key_value(it));
        inputs.max_by_key(|(_, record)| record.finished_at)
    };
    let delay = |(&ix, record): (&JobIx, &AttemptRecord)| {
        let job = run.outline.job(ix);
        let cost = engine.pipelines()[&first.pipeline].means.cost(job, engine.now()).value;
        // Only a first, scheduled delivery has a usual time.
        let is_usual = run.opening.origin == Origin::Schedule && record.generation == 0;
        let arrival = stats.of(&first.pipeline, job).arrival.filter(|_| is_usual);
        let (from, usual) = match (arrival, last_input(ix)) {
            (Some(arrival), _) => (first.period.end, arrival.mean),
            (_, Some((_, input))) if job.links.is_empty() => (input.finished_at, cost),
            _ if job.needs.is_empty() && job.links.is_empty() && record.generation == 0 => {
                (run.opening.opened_at, cost)
            }
            _ => (record.ready_at, cost),
        };
        let start = record.started_at.filter(|_| !job.is_external()).unwrap_or(from);
        let job = JobRun { job: job.name.clone(), ..first.clone() };
        Delay { job, waited: start - from, took: record.finished_at - start, usual }
    };
    let Some(last) = last_input(first_ix) else { return Ok(None) };
    let least = NOTABLE.max(usual_start - last.1.finished_at);
    let chain = successors(Some(last), |(ix, _)| last_input(**ix));
    Ok(chain.map(delay).max_by_key(Delay::lost).filter(|worst| worst.lost() > least))
}

/// The accepted attempts of a job's nearest ancestors, in one round of reads.
fn ancestors_records(
    engine: &EngineState,
    id: &RunId,
    run: &Run,
    job: JobIx,
) -> Step<BTreeMap<JobIx, AttemptRecord>> {
    let (mut jobs, mut seen, mut next) = (vec![job], BTreeSet::new(), 0);
    while next < jobs.len() && jobs.len() < MAX_ANCESTORS_READ {
        jobs.extend(run.outline.job(jobs[next]).needs.iter().filter(|it| seen.insert(**it)));
        next += 1;
    }
    let read = |&ix: &JobIx| {
        let key = keys::attempt(id, &run.outline.job(ix).name, run.cell(ix).accepted);
        Ok(engine.rows().json(&key)?.map(|record| (ix, record)))
    };
    Ok(all(jobs[1..].iter().take(MAX_ANCESTORS_READ).map(read))?.into_iter().flatten().collect())
}
