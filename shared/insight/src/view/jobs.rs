//! Runs and their jobs as users see them, and what a job waits for.

use std::{fmt, sync::Arc};

use serde::Serialize;
use tidegate_analysis::dispatch::Obstacle;
use tidegate_engine::{EngineState, Found, HeldBy, NotQueued, Step, all};
use tidegate_model::{Instant, JobIx, Millis, Name, Period, Pipeline};
use tidegate_store::{
    Attempt, Attribution, Error, Hold, Origin, Outcome, Phase, RunId, State, Store, Unfinished,
    Verdict,
};

use super::Reader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// For its inputs or, if it is external, for its report.
    Waiting,
    /// Its inputs are met, and it has no slot yet.
    Ready,
    Running,
    Retrying,
    Succeeded,
    Failed,
    /// An external job past its timeout.
    Missing,
    Cancelled,
    Skipped,
    /// Out of date, and not going to be redone by itself.
    Stale,
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct RunView {
    pub id: RunId,
    pub period: Period,
    pub period_name: String,
    pub opened_at: Instant,
    pub origin: Origin,
    /// It was started before its period had ended, and has yet to be done again.
    pub early: bool,
    pub version: u32,
    /// The definition that the run has, which may not be the active one.
    pub pipeline: Arc<Pipeline>,
    /// Nothing more will happen without a repair or a late report.
    pub ended: bool,
    /// Every job has a valid success.
    pub succeeded: bool,
    /// In the order of `pipeline.jobs`.
    pub jobs: Vec<JobView>,
}

#[derive(Clone, Debug)]
pub struct JobView {
    pub index: JobIx,
    pub name: Name,
    pub state: JobState,
    pub attempts: u32,
    pub generation: u32,
    /// The attempt whose result stands. A job that was marked done has none.
    pub accepted: Option<u32>,
    /// Its success counts for what needs it. That of a clean-up after a failure does not.
    pub valid: bool,
    /// An input has ended without success.
    pub blocked: bool,
    /// An earlier result is out of date, and there is no new one yet.
    pub stale: bool,
    pub degraded: bool,
    pub unmet_inputs: u32,
    /// When it became ready or, while it is retrying, when it will.
    pub ready_at: Option<Instant>,
    pub cost: Millis,
    pub priority: Millis,
    pub baseline_priority: u8,
}

/// An attempt that holds slots.
#[derive(Clone, Debug, Serialize)]
pub struct LiveAttempt {
    pub run: RunId,
    pub job: Name,
    pub attempt: u32,
    pub uses: Vec<(Name, u32)>,
    pub ready_at: Instant,
    pub released_at: Instant,
    /// `None` while no worker has claimed it.
    pub started_at: Option<Instant>,
    pub worker: Option<String>,
    /// False if it went stale or is being stopped.
    pub counts: bool,
    pub output_id: String,
    pub log_url: Option<String>,
}

/// One thing that stands directly between a job and its start.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    /// An input that has no valid success; `optional_until` if the job will not wait for ever.
    Input {
        run: RunId,
        job: Name,
        optional_until: Option<Instant>,
    },
    /// An input whose period has not been opened.
    Unopened {
        run: RunId,
        job: Name,
        optional_until: Option<Instant>,
    },
    SkippedPeriod {
        run: RunId,
        job: Name,
    },
    /// An input that its run's version lacks.
    NoSuchJob {
        run: RunId,
        job: Name,
    },
    /// It is external and has not reported.
    Report,
    Retry {
        at: Instant,
    },
    Paused(Attribution),
    Held(Hold),
    BackfillPaused(Name),
    /// `overlap: false`.
    PreviousRun(RunId),
    /// An attempt that no longer counts has not ended yet.
    EarlierAttempt,
    /// A BI import waits for a source, in whatever period. It is running or, being of a better rank,
    /// about to.
    Source {
        run: RunId,
        job: Name,
    },
    /// A BI import waits because a source's last attempt ended like this.
    UnfinishedSource {
        run: RunId,
        job: Name,
        outcome: Outcome,
        retrying: bool,
    },
    /// A source waits for a BI import that is running, or is next in line.
    Import {
        run: RunId,
        job: Name,
    },
    /// This host does not release it.
    NoConsumer,
    /// It is in line at `place`, counted from 1. With no obstacle, only a scheduler is lacking.
    Pool {
        pool: Name,
        obstacle: Option<Obstacle>,
        place: usize,
    },
}

impl Reader {
    /// The runs among `ids` that are open.
    pub async fn view(&mut self, store: &impl Store, ids: &[RunId]) -> Result<Vec<RunView>, Error> {
        let view = |engine: &mut EngineState| {
            engine.load_all(ids)?;
            Ok(ids.iter().filter_map(|id| view_run(engine, id)).collect())
        };
        self.session.read(store, view).await
    }

    pub async fn live_attempts(&mut self, store: &impl Store) -> Result<Vec<LiveAttempt>, Error> {
        self.session
            .read(store, |engine| {
                all(engine.attempts().iter().map(|each| view_attempt(engine, each)))
            })
            .await
    }

    /// Empty for a job that is running or has ended.
    pub async fn blockers(
        &mut self,
        store: &impl Store,
        run: &RunId,
        job: JobIx,
    ) -> Result<Vec<Blocker>, Error> {
        self.session
            .read(store, |engine| engine.load(run).and_then(|()| blockers_of(engine, run, job)))
            .await
    }

    pub fn period_name(&self, run: &RunId) -> String {
        self.engine().period_name(run)
    }
}

pub(crate) fn view_run(engine: &mut EngineState, id: &RunId) -> Option<RunView> {
    let pipeline = engine.run(id)?.outline.pipeline.clone();
    let jobs = pipeline.job_indexes().filter_map(|job| view_job(engine, id, job)).collect();
    let run = engine.run(id)?;
    Some(RunView {
        id: id.clone(),
        period: run.opening.period,
        period_name: run.opening.name.clone(),
        opened_at: run.opening.opened_at,
        origin: run.opening.origin.clone(),
        early: run.opening.early,
        version: run.opening.version,
        ended: run.has_ended(),
        succeeded: run.has_ended() && run.counts.bad == 0,
        pipeline,
        jobs,
    })
}

fn view_job(engine: &mut EngineState, id: &RunId, index: JobIx) -> Option<JobView> {
    let priority = engine.priority_of(id, index);
    let run = engine.run(id)?;
    let (cell, job) = (run.cell(index), run.outline.job(index));
    let state = match cell.state {
        State::Waiting | State::Blocked => JobState::Waiting,
        State::Ready if job.is_external() => JobState::Waiting,
        State::Ready => JobState::Ready,
        State::Running => JobState::Running,
        State::Retrying => JobState::Retrying,
        State::Succeeded => JobState::Succeeded,
        State::Failed => JobState::Failed,
        State::Overdue => JobState::Missing,
        State::Cancelled => JobState::Cancelled,
        State::Skipped => JobState::Skipped,
        State::Stale => JobState::Stale,
    };
    Some(JobView {
        index,
        name: job.name.clone(),
        state,
        attempts: cell.attempts,
        generation: cell.generation,
        accepted: Some(cell.accepted).filter(|attempt| *attempt > 0),
        valid: run.verdict(index) == Verdict::Good,
        blocked: state == JobState::Waiting
            && !job.always
            && (cell.needs.bad + cell.links.bad > 0 || cell.sources == Verdict::Bad),
        stale: cell.stale || cell.state == State::Stale,
        degraded: cell.degraded,
        unmet_inputs: cell.needs.pending + cell.needs.bad + cell.links.pending + cell.links.bad,
        ready_at: matches!(cell.state, State::Ready | State::Retrying)
            .then(|| cell.since_at(run.opening.opened_at)),
        cost: priority.cost,
        priority: priority.priority,
        baseline_priority: priority.baseline_priority,
    })
}

fn view_attempt(engine: &EngineState, attempt: &Attempt) -> Step<LiveAttempt> {
    let claimable = engine.is_leased(attempt);
    let lease = if claimable { engine.lease_of(attempt)? } else { None };
    Ok(LiveAttempt {
        run: attempt.id.run.clone(),
        job: attempt.id.job.clone(),
        attempt: attempt.id.number,
        uses: attempt.uses.clone(),
        ready_at: attempt.ready_at,
        released_at: attempt.released_at,
        started_at: engine.began(attempt).or(lease.as_ref().map(|lease| lease.claimed_at)),
        worker: lease.map(|lease| lease.holder),
        counts: attempt.phase == Phase::Valid,
        output_id: engine.output_id(attempt),
        log_url: attempt.log_url.clone(),
    })
}

pub(crate) fn blockers_of(engine: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Vec<Blocker>> {
    let Some(run) = engine.run(id).filter(|run| ix.index() < run.cells().len()) else {
        return Ok(Vec::new());
    };
    let (cell, external) = (run.cell(ix), run.outline.job(ix).is_external());
    let unfinished = |source: HeldBy<Unfinished>| {
        let Unfinished { outcome, retrying, .. } = source.detail;
        Blocker::UnfinishedSource { run: source.run, job: source.job, outcome, retrying }
    };
    Ok(match cell.state {
        _ if cell.sources != Verdict::Good => {
            engine.unfinished_sources(id, ix).into_iter().map(unfinished).collect()
        }
        State::Succeeded if cell.stopping => vec![Blocker::EarlierAttempt],
        State::Waiting | State::Blocked => unmet_inputs(engine, id, ix)?,
        State::Succeeded if run.verdict(ix) != Verdict::Good => unmet_inputs(engine, id, ix)?,
        State::Ready | State::Overdue if external => vec![Blocker::Report],
        State::Ready => Vec::from_iter(ready_blocker(engine, id, ix)),
        State::Retrying => vec![Blocker::Retry { at: cell.since_at(run.opening.opened_at) }],
        _ => Vec::new(),
    })
}

fn unmet_inputs(engine: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Vec<Blocker>> {
    let sources = engine.linked_inputs(id, ix)?;
    let Some(run) = engine.run(id) else { return Ok(Vec::new()) };
    let job = run.outline.job(ix);
    let waits_for_end = job.always && !run.cell(ix).has_begun();
    let unmet =
        |verdict| verdict == Verdict::Pending || (verdict == Verdict::Bad && !waits_for_end);
    let needs =
        job.needs.iter().filter(|input| unmet(run.verdict(**input))).map(|input| Blocker::Input {
            run: id.clone(),
            job: run.outline.job(*input).name.clone(),
            optional_until: None,
        });
    let links = sources.into_iter().filter(|source| unmet(source.verdict)).map(|source| {
        let (run, job, optional_until) = (source.run, source.job, source.optional_until);
        match source.found {
            Found::Job(_) => Blocker::Input { run, job, optional_until },
            Found::SkippedPeriod => Blocker::SkippedPeriod { run, job },
            Found::NoSuchJob => Blocker::NoSuchJob { run, job },
            _ => Blocker::Unopened { run, job, optional_until },
        }
    });
    Ok(needs.chain(links).collect())
}

/// The source that a ready BI import waits for, or the import that a ready source waits for.
pub(super) fn conflict_blocker(engine: &EngineState, id: &RunId, ix: JobIx) -> Option<Blocker> {
    let (demand, _) = engine.slots().queued(id, ix)?;
    let conflict = engine.slots().dispatcher().conflict(demand, engine.now())?;
    let (run, job) = match conflict.reserved_by {
        Some((run, job)) => (run.clone(), engine.run(&run)?.outline.job(job).name.clone()),
        None => {
            let attempt =
                engine.slots().attempts_against(conflict.sources, conflict.is_reader).pop()?;
            (attempt.run.clone(), attempt.job.clone())
        }
    };
    Some(if conflict.is_reader {
        Blocker::Source { run, job }
    } else {
        Blocker::Import { run, job }
    })
}

fn ready_blocker(engine: &EngineState, id: &RunId, ix: JobIx) -> Option<Blocker> {
    if let Some(why_not_queued) = engine.why_not_queued(id, ix) {
        return Some(match why_not_queued {
            NotQueued::Paused(by) => Blocker::Paused(by.clone()),
            NotQueued::Held(hold) => Blocker::Held(hold.clone()),
            NotQueued::BackfillPaused(name) => Blocker::BackfillPaused(name.clone()),
            NotQueued::PreviousRun => match engine.run_ahead(id) {
                Some(ahead) => Blocker::PreviousRun(RunId::new(&id.pipeline, ahead)),
                None => Blocker::NoConsumer,
            },
            NotQueued::StartedSource => {
                let HeldBy { run, job, .. } = engine.started_source(id, ix)?;
                Blocker::Source { run, job }
            }
            NotQueued::EarlierAttempt => Blocker::EarlierAttempt,
            NotQueued::NotThisHost => Blocker::NoConsumer,
        });
    }
    if let Some(conflict) = conflict_blocker(engine, id, ix) {
        return Some(conflict);
    }
    let run = engine.run(id)?;
    let (demand, rank) = engine.slots().queued(id, ix)?;
    let obstacle = engine.slots().dispatcher().obstacle(demand, engine.now());
    let pool = obstacle.map(|(pool, _)| pool).or(run
        .outline
        .job(ix)
        .uses
        .first()
        .map(|(pool, _)| pool))?;
    let place = engine
        .slots()
        .dispatcher()
        .queue(pool)
        .partition_point(|entry| **entry < (rank, (id.clone(), ix)))
        + 1;
    Some(Blocker::Pool {
        pool: pool.clone(),
        obstacle: obstacle.map(|(_, obstacle)| obstacle),
        place,
    })
}
