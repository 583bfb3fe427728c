//! Reads how late a pipeline's jobs have started and ended.
//!
//! That takes a read for each job and run, so only a few jobs are looked at: those that show a sign
//! of a backlog in what the check has read already. A pipeline that is on time costs nothing.

use std::collections::BTreeSet;

use tidegate_analysis::{
    cost::Runtimes,
    drift::{DELAY_RUNS, Delay, Delays, Event, JobDelays, ends_steadily_later},
};
use tidegate_engine::{EngineState, Step, all};
use tidegate_model::{Instant, Job, Millis, Name, Pipeline};
use tidegate_store::{Error, Listing, Opening, Origin, RunId, Scan, State, Store, Verdict, keys};

use super::measured::openings;
use crate::Reader;

/// How many jobs are looked at for each sign.
const MAX_SUSPECTS: usize = 3;
/// How many unfinished runs are read past, to reach those that have ended.
const MAX_OPEN_RUNS: usize = 1000;

/// The delays of `alerted`, and of the jobs that may be falling behind.
pub(super) async fn read(
    reader: &mut Reader,
    store: &impl Store,
    pipeline: &Pipeline,
    alerted: Option<&Name>,
) -> Result<Vec<JobDelays>, Error> {
    if pipeline.manual {
        return Ok(Vec::new());
    }
    let runtimes = reader.runtimes(store, &pipeline.name).await?;
    let state = reader.state();
    let mut suspects = unfinished_after_a_period(state, pipeline);
    suspects.extend(steadily_later(state, pipeline, &runtimes));
    suspects.extend(alerted.cloned());
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let open_runs = state.listed(&pipeline.name).iter().filter(|id| is_open(state, id)).count();
    let to = Some(state.now().whole_second().to_string());
    let scan = Scan { to, ..Scan::partition(keys::runs(&pipeline.name)) };
    let mut runs =
        openings(reader, store, scan.newest(open_runs.min(MAX_OPEN_RUNS) + DELAY_RUNS)).await?;
    runs.retain(is_scheduled);
    runs.reverse();
    let mut seen = Vec::new();
    for job in pipeline.jobs.iter().filter(|job| suspects.contains(&job.name)) {
        let delays = |state: &mut EngineState| delays_of(state, pipeline, job, &runs);
        seen.extend(reader.session.read(store, delays).await?);
    }
    Ok(seen)
}

/// Backfills and runs started by hand have no time at which they were due.
fn is_scheduled(run: &Opening) -> bool {
    matches!(run.origin, Origin::Schedule | Origin::CatchUp)
}

fn is_open(state: &EngineState, id: &RunId) -> bool {
    let listing = state.progress(&id.pipeline).and_then(|progress| progress.runs.get(&id.start));
    matches!(listing, Some(Listing::Active | Listing::Parked))
}

/// The jobs that runs are at, a period or more after they were due: running ones first, then those
/// of the oldest runs.
fn unfinished_after_a_period(state: &EngineState, pipeline: &Pipeline) -> BTreeSet<Name> {
    let due_by = state.now() - pipeline.schedule.mean_period();
    let listed = state.listed(&pipeline.name);
    let runs = listed.iter().filter_map(|id| state.run(id));
    let mut jobs = Vec::new();
    for run in runs
        .filter(|run| is_scheduled(&run.opening) && pipeline.opens(run.opening.period) <= due_by)
    {
        let is_next =
            |job: &_| run.verdict(*job) == Verdict::Pending && run.cell(*job).needs.pending == 0;
        let next = run.outline.job_indexes().filter(is_next);
        jobs.extend(next.map(|job| (run.cell(job).state, &run.job(job).name)));
    }
    jobs.sort_by_key(|(state, _)| (*state != State::Running, *state == State::Waiting));
    let mut names = BTreeSet::new();
    jobs.into_iter()
        .map(|(_, name)| name)
        .filter(|name| names.insert(*name))
        .take(MAX_SUSPECTS)
        .cloned()
        .collect()
}

/// Finds a backlog that is still shorter than a period, as a daily pipeline's is for weeks.
fn steadily_later(state: &EngineState, pipeline: &Pipeline, runtimes: &Runtimes) -> Vec<Name> {
    let Some(calendar) = state.calendar(&pipeline.name) else { return Vec::new() };
    let is_later = |job: &&Job| {
        runtimes.history(job).is_some_and(|history| {
            let ends = if job.is_external() { &history.arrivals } else { &history.successes };
            let ends: Vec<_> = ends.samples(state.now()).map(|sample| sample.at()).collect();
            ends_steadily_later(&ends, |at| calendar.last_ended_by(at).end)
        })
    };
    let later = pipeline.jobs.iter().filter(is_later);
    later.take(MAX_SUSPECTS).map(|job| job.name.clone()).collect()
}

/// When a job first started and first succeeded in one run. A rerun changes neither.
#[derive(Default)]
struct Times {
    started: Option<Instant>,
    ended: Option<Instant>,
    is_pending: bool,
}

fn times_of(state: &EngineState, id: &RunId, job: &Job) -> Step<Times> {
    let mut times = Times { is_pending: is_open(state, id), ..Times::default() };
    let mut job = job;
    if let Some((run, ix)) =
        state.run(id).and_then(|run| Some((run, run.outline.instances_of(job).pop()?)))
    {
        // The last shard stands for a list's.
        job = if job.is_placeholder() { run.job(ix) } else { job };
        times.is_pending = run.verdict(ix) == Verdict::Pending;
        if run.cell(ix).attempts == 0 {
            return Ok(times);
        }
    }
    for number in 1.. {
        let Some(record) = state.attempt_record(id, job, number)? else { break };
        times.started = times.started.or(record.started_at);
        if record.outcome.is_success() {
            times.ended = Some(record.finished_at);
            break;
        }
    }
    let mut live = state.attempts().of_job(id, &job.name);
    times.started = times.started.or_else(|| live.find_map(|attempt| attempt.started_at));
    Ok(times)
}

/// `runs` are oldest first.
fn delays_of(
    state: &EngineState,
    pipeline: &Pipeline,
    job: &Job,
    runs: &[Opening],
) -> Step<[JobDelays; 2]> {
    let id = |run: &Opening| RunId::new(&pipeline.name, run.period.start);
    let times = all(runs.iter().map(|run| times_of(state, &id(run), job)))?;
    let mut starts = Delays::default();
    let mut ends = Delays::default();
    for (run, times) in runs.iter().zip(times) {
        let due = pipeline.opens(run.period);
        let delay =
            |at: Instant| Delay { due, late: (at.min(state.now()) - due).max(Millis::ZERO) };
        starts.seen.extend(times.started.map(delay));
        if let Some(ended) = times.ended {
            ends.seen.push(delay(ended));
            ends.pending = None;
        } else if times.is_pending && ends.pending.is_none() {
            ends.pending = Some(delay(state.now()));
        }
    }
    let both = [(Event::Start, starts), (Event::End, ends)];
    Ok(both.map(|(event, delays)| JobDelays { job: job.name.clone(), event, delays }))
}
