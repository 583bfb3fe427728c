//! The walk up from a job, through the inputs that it lacks. It visits each job once.

use std::collections::BTreeSet;

use tidegate_engine::{EngineState, NotQueued, Step, all, job_named};
use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::{Backfill, BackfillState, Phase, RunId, State, Verdict};

use super::CauseKind;
use crate::view::{
    Blocker, Label,
    jobs::{blockers_of, conflict_blocker},
    naming::label_of,
    overview::pool_hold,
};

#[derive(Clone, Debug)]
pub(super) struct Root {
    pub kind: CauseKind,
    pub run: RunId,
    pub job: Name,
    /// The job that needs this one will not wait beyond then.
    pub optional_until: Option<Instant>,
    /// The visit that led here.
    parent: Option<usize>,
}

struct Visit {
    run: RunId,
    job: JobIx,
    optional_until: Option<Instant>,
    parent: Option<usize>,
}

#[derive(Default)]
pub(super) struct Walk {
    pub roots: Vec<Root>,
    visits: Vec<Visit>,
    /// Visits before this one have been looked at.
    next: usize,
    seen: BTreeSet<(RunId, JobIx)>,
    runs_ahead: BTreeSet<RunId>,
}

/// A job is a root itself, or waits for others.
enum Finding {
    Root(CauseKind),
    Inputs(Vec<Blocker>),
}

impl Walk {
    pub(super) fn from_jobs(run: &RunId, jobs: &[JobIx]) -> Self {
        let mut walk = Self::default();
        jobs.iter().for_each(|job| walk.visit(run, *job, None, None));
        walk
    }

    pub(super) fn from_unopened(engine: &EngineState, run: &RunId, job: Name) -> Self {
        let kind = why_unopened(engine, run);
        let root = Root { kind, run: run.clone(), job, optional_until: None, parent: None };
        Self { roots: vec![root], ..Self::default() }
    }

    fn visit(&mut self, run: &RunId, job: JobIx, until: Option<Instant>, parent: Option<usize>) {
        if self.seen.insert((run.clone(), job)) {
            self.visits.push(Visit { run: run.clone(), job, optional_until: until, parent });
        }
    }

    /// Goes one level up, so that a level's rows are fetched together. False once at the end.
    pub(super) fn step(&mut self, engine: &mut EngineState) -> Step<bool> {
        let level = self.next..self.visits.len();
        let visits = &self.visits[level.clone()];
        engine.load_all(&visits.iter().map(|visit| visit.run.clone()).collect::<Vec<_>>())?;
        let findings = all(visits.iter().map(|visit| examine(engine, &visit.run, visit.job)))?;
        self.next = level.end;
        for (place, finding) in level.zip(findings) {
            match finding {
                Finding::Root(kind) => self.add_own_root(engine, place, kind),
                Finding::Inputs(inputs) => {
                    inputs.into_iter().for_each(|input| self.follow(engine, place, input))
                }
            }
        }
        Ok(self.next < self.visits.len())
    }

    fn add_own_root(&mut self, engine: &EngineState, place: usize, kind: CauseKind) {
        let Visit { run: id, job, optional_until, parent } = &self.visits[place];
        let id = &id.clone();
        let Some(run) = engine.run(id) else { return };
        let job = run.outline.job(*job).name.clone();
        let (optional_until, parent) = (*optional_until, *parent);
        self.roots.push(Root { kind, run: id.clone(), job, optional_until, parent });
        for (run, job) in waited_for(engine, id, self.visits[place].job, kind) {
            self.visit(&run, job, None, Some(place));
        }
        let ahead = (kind == CauseKind::PreviousRun).then(|| engine.run_ahead(id)).flatten();
        let Some(ahead) = ahead.map(|start| RunId::new(&id.pipeline, start)) else { return };
        if let Some(run) = engine.run(&ahead).filter(|_| self.runs_ahead.insert(ahead.clone())) {
            let pending = |job: &JobIx| run.verdict(*job) == Verdict::Pending;
            for job in run.outline.job_indexes().filter(pending) {
                self.visit(&ahead, job, None, Some(place));
            }
        }
    }

    fn follow(&mut self, engine: &EngineState, place: usize, input: Blocker) {
        let (inherited, parent) = (self.visits[place].optional_until, Some(place));
        let (kind, run, job, until) = match input {
            Blocker::Input { run, job, optional_until } => {
                if let Some(job) = engine.run(&run).and_then(|run| job_named(&run.outline, &job)) {
                    self.visit(&run, job, optional_until.or(inherited), parent);
                }
                return;
            }
            Blocker::Unopened { run, job, optional_until } => {
                (why_unopened(engine, &run), run, job, optional_until)
            }
            Blocker::SkippedPeriod { run, job } => (CauseKind::SkippedPeriod, run, job, None),
            Blocker::NoSuchJob { run, job } => (CauseKind::NoSuchJob, run, job, None),
            _ => return,
        };
        self.roots.push(Root { kind, run, job, optional_until: until.or(inherited), parent });
    }

    pub(super) fn path(&self, engine: &EngineState, root: &Root) -> Vec<Label> {
        let visit = |place: Option<usize>| Some(&self.visits[place?]);
        let chain = std::iter::successors(visit(root.parent), |each| visit(each.parent));
        let label = |each: &Visit| {
            let job = &engine.run(&each.run)?.outline.job(each.job).name;
            Some(label_of(engine, &each.run, Some(job)))
        };
        let mut path: Vec<_> =
            chain.filter(|each| each.parent.is_some()).filter_map(label).collect();
        path.reverse();
        path
    }
}

fn examine(engine: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Finding> {
    let Some(run) = engine.run(id) else { return Ok(Finding::Inputs(Vec::new())) };
    let job = run.outline.job(ix);
    let cell = run.cell(ix);
    Ok(Finding::Root(match cell.state {
        _ if cell.sources != Verdict::Good => {
            let sources = engine.unfinished_sources(id, ix);
            engine.load_all(&Vec::from_iter(sources.into_iter().map(|source| source.run)))?;
            CauseKind::UnfinishedSource
        }
        State::Succeeded if cell.stopping => CauseKind::EarlierAttempt,
        State::Waiting | State::Blocked | State::Succeeded => {
            let waits = run.verdict(ix) != Verdict::Good;
            match blockers_of(engine, id, ix)? {
                // An optional input's time is up, and no tick has said so.
                inputs if inputs.is_empty() && waits => CauseKind::NoScheduler,
                inputs => return Ok(Finding::Inputs(inputs)),
            }
        }
        State::Ready if job.is_external() => CauseKind::Report,
        State::Ready => why_ready(engine, id, ix),
        State::Running => {
            let mut attempts = engine.attempts().of_job(id, &job.name);
            match attempts.find(|attempt| attempt.phase == Phase::Valid) {
                Some(each) if engine.began(each).is_none() && engine.lease_of(each)?.is_none() => {
                    CauseKind::NoWorker
                }
                _ => CauseKind::Running,
            }
        }
        State::Retrying => CauseKind::Retry,
        State::Failed => CauseKind::Failed,
        State::Overdue => CauseKind::Missing,
        State::Cancelled => CauseKind::Cancelled,
        State::Skipped => CauseKind::Skipped,
        State::Stale => CauseKind::Stale,
    }))
}

/// The jobs of other periods that a BI import or a source waits for, where their runs are open.
fn waited_for(engine: &EngineState, id: &RunId, ix: JobIx, kind: CauseKind) -> Vec<(RunId, JobIx)> {
    let others = match kind {
        CauseKind::UnfinishedSource => {
            engine.unfinished_sources(id, ix).into_iter().map(|it| (it.run, it.job)).collect()
        }
        CauseKind::Source | CauseKind::Import => match conflict_blocker(engine, id, ix) {
            Some(Blocker::Source { run, job } | Blocker::Import { run, job }) => {
                vec![(run, job)]
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let open = |(run, job): (RunId, Name)| {
        let job = engine.run(&run)?.outline.find_first(&job)?;
        Some((run, job))
    };
    others.into_iter().filter_map(open).collect()
}

/// Unlike [`blockers`] it does not sort the line, as thousands of jobs may be in it.
fn why_ready(engine: &EngineState, id: &RunId, ix: JobIx) -> CauseKind {
    match engine.why_not_queued(id, ix) {
        Some(NotQueued::Paused(_)) => CauseKind::Paused,
        Some(NotQueued::Held(_)) => CauseKind::Held,
        Some(NotQueued::BackfillPaused(_)) => CauseKind::BackfillPaused,
        Some(NotQueued::PreviousRun) if engine.run_ahead(id).is_some() => CauseKind::PreviousRun,
        Some(NotQueued::StartedSource) => CauseKind::Source,
        Some(NotQueued::EarlierAttempt) => CauseKind::EarlierAttempt,
        Some(NotQueued::PreviousRun | NotQueued::NotThisHost) => CauseKind::NoScheduler,
        None => {
            let Some(run) = engine.run(id) else { return CauseKind::NoScheduler };
            let offer = engine.slots().queued(id, ix);
            if run.outline.job(ix).uses.iter().any(|(pool, _)| pool_hold(engine, pool).is_some()) {
                CauseKind::Held
            } else if offer.is_some_and(|(demand, _)| {
                engine.slots().dispatcher().obstacle(demand, engine.now()).is_some()
            }) {
                CauseKind::Pool
            } else {
                match conflict_blocker(engine, id, ix) {
                    Some(Blocker::Source { .. }) => CauseKind::Source,
                    Some(_) => CauseKind::Import,
                    None => CauseKind::NoScheduler,
                }
            }
        }
    }
}

pub(in crate::view) fn why_unopened(engine: &EngineState, id: &RunId) -> CauseKind {
    let Some(tracked) = engine.pipelines().get(&id.pipeline) else { return CauseKind::NotOpened };
    let (progress, active) = (&tracked.progress, tracked.active.as_ref());
    let period = progress.calendar.first_ending_after(id.start);
    let scheduled = active.is_some() && progress.cursor.is_some_and(|cursor| period.end > cursor);
    let backfill = backfill_ahead_of(engine, id);
    if progress.precedes_since(period) {
        CauseKind::BeforeSince
    } else if progress.skipped.around(period.start).is_some() && backfill.is_none() {
        CauseKind::SkippedPeriod
    } else if active.is_some_and(|active| active.outline.opens(period) > engine.now()) {
        CauseKind::NotDue
    } else if progress.early.contains(&id.start) {
        CauseKind::NoScheduler
    } else if !scheduled && backfill.is_none() && progress.missed.around(period.start).is_none() {
        CauseKind::NotOpened
    } else if progress.paused.is_some() {
        CauseKind::Paused
    } else if scheduled {
        CauseKind::NoScheduler
    } else if backfill.is_some_and(|backfill| backfill.state == BackfillState::Paused) {
        CauseKind::BackfillPaused
    } else {
        CauseKind::Queued
    }
}

/// The backfill that has yet to admit a period.
pub(super) fn backfill_ahead_of<'a>(engine: &'a EngineState, id: &RunId) -> Option<&'a Backfill> {
    engine.controls().backfills.iter().find(|each| {
        !each.is_over()
            && each.spec.pipeline == id.pipeline
            && (each.cursor..each.spec.to).contains(&id.start)
    })
}
