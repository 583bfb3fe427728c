//! The walk from a job, through what it waits for, to the roots. It visits each job once.

use std::collections::BTreeSet;

use tidegate_engine::{EngineState, Label, Step, all};
use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::{RunId, Verdict};

use super::{
    Blocker, BlockerKind,
    find::{blockers_of, inputs_that, why_unopened},
};
use crate::reader::{find_job, label_of};

/// A job whose blocker is not just another job's lack of success.
pub(super) struct Root {
    pub run: RunId,
    pub job: Name,
    pub blocker: Blocker,
    pub kind: BlockerKind,
    /// The job that needs this one will not wait beyond then.
    pub optional_until: Option<Instant>,
    /// The visit that led here.
    parent: Option<usize>,
}

#[derive(Clone)]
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

impl Walk {
    pub(super) fn from_jobs(run: &RunId, jobs: &[JobIx]) -> Self {
        let mut walk = Self::default();
        jobs.iter().for_each(|job| walk.visit(run, *job, None, None));
        walk
    }

    pub(super) fn from_unopened(state: &EngineState, run: &RunId, job: Name) -> Self {
        let kind = why_unopened(state, run);
        let blocker =
            Blocker::Unopened { run: run.clone(), job: job.clone(), optional_until: None, kind };
        let root =
            Root { run: run.clone(), job, blocker, kind, optional_until: None, parent: None };
        Self { roots: vec![root], ..Self::default() }
    }

    fn visit(&mut self, run: &RunId, job: JobIx, until: Option<Instant>, parent: Option<usize>) {
        if self.seen.insert((run.clone(), job)) {
            self.visits.push(Visit { run: run.clone(), job, optional_until: until, parent });
        }
    }

    /// Goes one level up, so that a level's rows are fetched together. False once at the end.
    pub(super) fn step(&mut self, state: &mut EngineState) -> Step<bool> {
        let level = self.next..self.visits.len();
        let visits = &self.visits[level.clone()];
        let found = all(visits.iter().map(|visit| examine(state, &visit.run, visit.job)))?;
        self.next = level.end;
        for (place, blockers) in level.zip(found) {
            blockers.into_iter().for_each(|blocker| self.follow(state, place, blocker));
        }
        Ok(self.next < self.visits.len())
    }

    fn follow(&mut self, state: &EngineState, place: usize, blocker: Blocker) {
        let visit = self.visits[place].clone();
        let Some(own) = state.run(&visit.run).map(|run| run.job(visit.job)) else { return };
        let mut root = (&visit.run, &own.name, visit.parent);
        let mut until = visit.optional_until;
        if let Blocker::Input { optional_until, .. } | Blocker::Unopened { optional_until, .. } =
            blocker
        {
            until = optional_until.or(until);
        }
        match &blocker {
            Blocker::Input { run, job, .. } => {
                if let Some((_, job)) = find_job(state, run, job) {
                    self.visit(run, job, until, Some(place));
                }
            }
            Blocker::Unopened { run, job, .. }
            | Blocker::SkippedPeriod { run, job }
            | Blocker::NoSuchJob { run, job } => root = (run, job, Some(place)),
            Blocker::Source { run, job, .. }
            | Blocker::UnfinishedSource { run, job, .. }
            | Blocker::Import { run, job } => {
                if let Some(job) = state.run(run).and_then(|run| run.outline.find_first(job)) {
                    self.visit(run, job, None, Some(place));
                }
            }
            Blocker::PreviousRun(ahead) => {
                if let Some(run) =
                    state.run(ahead).filter(|_| self.runs_ahead.insert(ahead.clone()))
                {
                    let pending = run
                        .outline
                        .job_indexes()
                        .filter(|job| run.verdict(*job) == Verdict::Pending);
                    pending.for_each(|job| self.visit(ahead, job, None, Some(place)));
                }
            }
            _ => {}
        }
        if let Some(kind) = blocker.kind() {
            let (run, job, parent) = root;
            self.roots.push(Root {
                run: run.clone(),
                job: job.clone(),
                blocker,
                kind,
                optional_until: until,
                parent,
            });
        }
    }

    pub(super) fn needed_by(&self, root: &Root) -> Option<&RunId> {
        Some(&self.visits[root.parent?].run)
    }

    /// The jobs between the one asked about and the root.
    pub(super) fn path(&self, state: &EngineState, root: &Root) -> Vec<Label> {
        let visit = |place: Option<usize>| Some(&self.visits[place?]);
        let chain = std::iter::successors(visit(root.parent), |each| visit(each.parent));
        let label = |each: &Visit| {
            let job = &state.run(&each.run)?.outline.job(each.job).name;
            Some(label_of(state, &each.run, Some(job)))
        };
        let mut path: Vec<_> =
            chain.filter(|each| each.parent.is_some()).filter_map(label).collect();
        path.reverse();
        path
    }
}

fn examine(state: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Vec<Blocker>> {
    state.load(id)?;
    let mut blockers = blockers_of(state, id, ix)?;
    match blockers[..] {
        // The wait for an optional input has ended, and no tick has processed that yet.
        [] if state.run(id).is_some_and(|run| run.verdict(ix) != Verdict::Good) => {
            blockers.push(Blocker::NoScheduler)
        }
        // Rerunning it would only leave it blocked, if an input has ended without success too.
        [Blocker::Ended(kind)] if kind != BlockerKind::Failed => {
            let inputs = inputs_that(state, id, ix, |verdict| verdict == Verdict::Bad)?;
            if !inputs.is_empty() {
                return Ok(inputs);
            }
        }
        [Blocker::UnfinishedSource { .. }, ..] => {
            let sources = state.unfinished_sources(id, ix).into_iter();
            state.load_all(&Vec::from_iter(sources.map(|source| source.run)))?;
            // Only the first blocker gets a sentence, so sources that will not be retried go first.
            blockers
                .sort_by_key(|it| matches!(it, Blocker::UnfinishedSource { retrying: true, .. }));
        }
        _ => {}
    }
    Ok(blockers)
}
