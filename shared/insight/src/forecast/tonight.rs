//! Gives each task the factor that tonight's jobs share, from those that have ended or are running.
//!
//! A pipeline with enough finished jobs of its own is judged by those. Any other is judged by the
//! jobs of all pipelines, because what slows a warehouse slows everything on it.

use std::collections::BTreeMap;

use tidegate_analysis::forecast::{
    MAX_OBSERVED_JOBS, Observation, Phase, Runtime, Workload, keep_costliest,
};
use tidegate_engine::{EngineState, Step, all};
use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::RunId;

use super::runtime_stats::{RuntimeStats, TONIGHT};

/// With this many finished jobs, a pipeline takes no evidence from others.
const ENOUGH_FINISHED: usize = 3;
/// The pipelines with open runs share this many observed jobs, which bounds a cold start's reads.
const MAX_OBSERVED_IN_ALL: usize = 200;
/// The estimates of all pipelines together weigh about this many jobs, which bounds their CPU time.
const MAX_WEIGHED: usize = 2_000;

/// A job of an open run that is running or has succeeded.
struct Begun {
    run: RunId,
    job: JobIx,
    /// Its name without a shard.
    family: Name,
    usual: Runtime,
    running_since: Option<Instant>,
}

pub(super) fn learn_from_tonight(
    state: &EngineState,
    stats: &mut RuntimeStats,
    workload: &mut Workload,
) -> Step<()> {
    let mut open = observe_open_runs(state, stats, workload)?;
    let pipelines = &state.project().pipelines;
    let limit = (MAX_WEIGHED / pipelines.len().max(1)).clamp(ENOUGH_FINISHED, MAX_OBSERVED_JOBS);
    let costliest = |mut observations: Vec<Observation>| {
        keep_costliest(&mut observations, limit, |observation| observation.usual.mean);
        observations
    };
    let mut observed = BTreeMap::new();
    for pipeline in pipelines {
        // One job counts once, by its newest run.
        let mut jobs = stats.recent_jobs(state, &pipeline.name);
        jobs.extend(open.remove(&pipeline.name).unwrap_or_default());
        observed.insert(&pipeline.name, costliest(jobs.into_values().collect()));
    }
    let pooled = costliest(observed.values().flatten().copied().collect());
    observed.retain(|_, own| own.iter().filter(|it| it.finished).count() >= ENOUGH_FINISHED);

    let mut factors = BTreeMap::new();
    for task in workload.tasks_mut() {
        let is_tonight = task.not_before <= state.now() + TONIGHT;
        let Some((job, usual)) = task.job.as_ref().zip(task.factor).filter(|_| is_tonight) else {
            continue;
        };
        let estimate = || usual.given(observed.get(&job.pipeline).unwrap_or(&pooled));
        task.factor = Some(*factors.entry(job.pipeline.clone()).or_insert_with(estimate));
    }
    Ok(())
}

/// By pipeline, and then by the job's name without a shard.
fn observe_open_runs(
    state: &EngineState,
    stats: &mut RuntimeStats,
    workload: &Workload,
) -> Step<BTreeMap<Name, Vec<(Name, Observation)>>> {
    let begun = begun_jobs(state, stats, workload);
    let finished = all(begun.iter().map(|each| {
        let Some(run) = state.run(&each.run).filter(|_| each.running_since.is_none()) else {
            return Ok(None);
        };
        let key = (each.run.clone(), run.job(each.job).name.clone(), run.cell(each.job).accepted);
        let result = match stats.finished.get(&key) {
            Some(known) => *known,
            None => state
                .accepted_record(&each.run, each.job)?
                .and_then(|record| Some((record.finished_at, record.runtime()?))),
        };
        Ok(Some((key, result)))
    }))?;
    let mut observed = BTreeMap::<_, Vec<_>>::new();
    for (each, finished) in begun.iter().zip(&finished) {
        let elapsed = match (each.running_since, finished) {
            (Some(since), _) => state.now() - since,
            (_, Some((_, Some((at, runtime))))) if state.now() - *at <= TONIGHT => *runtime,
            _ => continue,
        };
        let observation = Observation { usual: each.usual, elapsed, finished: finished.is_some() };
        observed
            .entry(each.run.pipeline.clone())
            .or_default()
            .push((each.family.clone(), observation));
    }
    stats.finished = finished.into_iter().flatten().collect();
    Ok(observed)
}

/// The costliest of each pipeline. The choice must not depend on how long a job took tonight, or it
/// would favour the fast ones, which finish first.
fn begun_jobs(state: &EngineState, stats: &RuntimeStats, workload: &Workload) -> Vec<Begun> {
    let running = workload.tasks().filter_map(|(_, task)| match (&task.job, task.phase) {
        (Some(job), Phase::Running { since }) => Some(((RunId::from(job), &job.job), since)),
        _ => None,
    });
    let running: BTreeMap<_, _> = running.collect();
    // One job counts once, however many shards and periods it has: by its newest run.
    let mut pipelines = BTreeMap::<Name, BTreeMap<&Name, Begun>>::new();
    for id in state.pipelines().active_runs() {
        let Some(run) = state.run(&id) else { continue };
        for ix in run.outline.job_indexes() {
            let job = run.job(ix);
            let running_since = running.get(&(id.clone(), &job.name)).copied();
            if running_since.is_none() && (!run.cell(ix).has_result() || run.cell(ix).empty) {
                continue;
            }
            let Some(usual) = stats.usual_runtime(state, &id.pipeline, job) else { continue };
            let begun = Begun {
                run: id.clone(),
                job: ix,
                family: job.family().clone(),
                usual,
                running_since,
            };
            pipelines.entry(id.pipeline.clone()).or_default().insert(job.family(), begun);
        }
    }
    let share = (MAX_OBSERVED_IN_ALL / pipelines.len().max(1)).clamp(1, MAX_OBSERVED_JOBS);
    let costliest = |jobs: BTreeMap<&Name, Begun>| {
        let mut jobs: Vec<_> = jobs.into_values().collect();
        keep_costliest(&mut jobs, share, |begun| begun.usual.mean);
        jobs
    };
    pipelines.into_values().flat_map(costliest).take(MAX_OBSERVED_IN_ALL).collect()
}
