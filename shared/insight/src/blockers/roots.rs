//! The walk from a job, through what it waits for, to the roots. It visits each job once.

use std::collections::BTreeSet;

use tidegate_engine::{EngineState, Label, Step, all, job_named};
use tidegate_model::{Instant, JobIx, Name};
use tidegate_store::{RunId, Verdict};

use super::{
    Blocker, BlockerKind,
    find::{blockers_of, inputs_that, why_unopened},
    unopened::{coming_inputs, needs_a_request},
};
use crate::reader::{label_of, outline_of};

/// The look-ahead stops here, as a look-back from a distant period passes every one between.
const MAX_VISITS_AHEAD: usize = 20_000;

/// A job whose blocker is not just another job's lack of success.
pub(super) struct Root {
    pub run: RunId,
    pub job: Name,
    pub blocker: Blocker,
    pub kind: BlockerKind,
    /// The job that needs this one will not wait beyond then.
    pub optional_until: Option<Instant>,
    /// For an input that has no job in any run: the run that needs it.
    pub needed_by: Option<RunId>,
    /// The visit that led here.
    parent: Option<usize>,
}

impl Root {
    /// From a blocker of `job` in `run`. `None` for an input, which has blockers of its own.
    pub(super) fn of(blocker: Blocker, run: &RunId, job: &Name) -> Option<Self> {
        let kind = blocker.kind()?;
        let (input, optional_until) = match &blocker {
            Blocker::Unopened { run, job, optional_until, .. } => {
                (Some((run, job)), *optional_until)
            }
            Blocker::SkippedPeriod { run, job } | Blocker::NoSuchJob { run, job } => {
                (Some((run, job)), None)
            }
            _ => (None, None),
        };
        let needed_by = input.map(|_| run.clone());
        let (run, job) = input.unwrap_or((run, job));
        let run = run.clone();
        let job = job.clone();
        Some(Self { run, job, blocker, kind, optional_until, needed_by, parent: None })
    }
}

#[derive(Clone)]
struct Visit {
    run: RunId,
    job: JobIx,
    optional_until: Option<Instant>,
    parent: Option<usize>,
}

/// It first follows what is waited for now. Then it looks ahead, through the periods that have yet
/// to open, for what will still be in the way when they do.
#[derive(Default)]
pub(super) struct Walk {
    pub roots: Vec<Root>,
    visits: Vec<Visit>,
    /// Visits before this one have been looked at.
    next: usize,
    seen: BTreeSet<(RunId, JobIx)>,
    runs_ahead: BTreeSet<RunId>,
    /// Jobs of unopened periods, kept until all that is waited for now has been visited.
    coming: Vec<Visit>,
    /// The first visit of the look-ahead, once that has begun.
    ahead_from: Option<usize>,
}

impl Walk {
    pub(super) fn from_jobs(run: &RunId, jobs: &[JobIx]) -> Self {
        let mut walk = Self::default();
        jobs.iter().for_each(|job| walk.visit(run, *job, None, None));
        walk
    }

    pub(super) fn from_unopened(
        state: &EngineState,
        run: &RunId,
        name: Name,
        jobs: &[JobIx],
    ) -> Self {
        let kind = why_unopened(state, run);
        let blocker =
            Blocker::Unopened { run: run.clone(), job: name.clone(), optional_until: None, kind };
        let root = Root::of(blocker, run, &name).map(|root| Root { needed_by: None, ..root });
        let mut walk = Self { roots: Vec::from_iter(root), ..Self::default() };
        if will_open(kind) {
            walk.look_ahead(run, jobs, None);
        }
        walk
    }

    fn visit(&mut self, run: &RunId, job: JobIx, until: Option<Instant>, parent: Option<usize>) {
        let is_full =
            self.ahead_from.is_some_and(|from| self.visits.len() - from >= MAX_VISITS_AHEAD);
        if !is_full && self.seen.insert((run.clone(), job)) {
            self.visits.push(Visit { run: run.clone(), job, optional_until: until, parent });
        }
    }

    fn look_ahead(&mut self, run: &RunId, jobs: &[JobIx], parent: Option<usize>) {
        let visit =
            |job: &JobIx| Visit { run: run.clone(), job: *job, optional_until: None, parent };
        let room = MAX_VISITS_AHEAD.saturating_sub(self.coming.len());
        self.coming.extend(jobs.iter().take(room).map(visit));
    }

    /// Goes one level up, so that a level's rows are fetched together. False once at the end.
    pub(super) fn step(&mut self, state: &mut EngineState) -> Step<bool> {
        let level = self.next..self.visits.len();
        let found =
            all(self.visits[level.clone()].iter().map(|Visit { run, job, .. }| {
                match state.run(run) {
                    Some(_) => examine(state, run, *job),
                    None => coming_inputs(state, run, *job),
                }
            }))?;
        self.next = level.end;
        for (place, blockers) in level.zip(found) {
            blockers.into_iter().for_each(|blocker| self.follow(state, place, blocker));
        }
        if self.next == self.visits.len() {
            self.ahead_from.get_or_insert(self.next);
            for Visit { run, job, parent, .. } in std::mem::take(&mut self.coming) {
                self.visit(&run, job, None, parent);
            }
        }
        Ok(self.next < self.visits.len())
    }

    fn follow(&mut self, state: &EngineState, place: usize, blocker: Blocker) {
        let visit = self.visits[place].clone();
        let Some(outline) = outline_of(state, &visit.run) else { return };
        let mut until = visit.optional_until;
        if let Blocker::Input { optional_until, .. } | Blocker::Unopened { optional_until, .. } =
            blocker
        {
            until = optional_until.or(until);
        }
        match &blocker {
            Blocker::Input { run, job, .. } => {
                if let Some(job) = outline_of(state, run).and_then(|it| job_named(&it, job)) {
                    self.visit(run, job, until, Some(place));
                }
            }
            Blocker::Unopened { run, job, kind, .. }
                if until.is_none() && will_open(*kind) && state.run(run).is_none() =>
            {
                let jobs = state.active_outline(&run.pipeline).map(|outline| outline.find(job));
                self.look_ahead(run, &jobs.unwrap_or_default(), Some(place));
            }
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
        let on_request = needs_a_request(state, &blocker);
        let Some(root) = Root::of(blocker, &visit.run, &outline.job(visit.job).name) else {
            return;
        };
        let lasts = until.is_none() && (on_request || root.kind.needs_a_person());
        if self.ahead_from.is_none() || lasts {
            let parent = if root.needed_by.is_some() { Some(place) } else { visit.parent };
            self.roots.push(Root { optional_until: until, parent, ..root });
        }
    }

    /// The jobs between the one asked about and the root.
    pub(super) fn path(&self, state: &EngineState, root: &Root) -> Vec<Label> {
        let visit = |place: Option<usize>| Some(&self.visits[place?]);
        let chain = std::iter::successors(visit(root.parent), |each| visit(each.parent));
        let label = |each: &Visit| {
            let outline = outline_of(state, &each.run)?;
            Some(label_of(state, &each.run, Some(&outline.job(each.job).name)))
        };
        let mut path: Vec<_> =
            chain.filter(|each| each.parent.is_some()).filter_map(label).collect();
        path.reverse();
        path
    }
}

/// Whether an unopened period of this kind will have a run, without a request for it.
fn will_open(kind: BlockerKind) -> bool {
    !matches!(kind, BlockerKind::NotOpened | BlockerKind::SkippedPeriod | BlockerKind::BeforeSince)
}

/// The blockers of a job in an open run, as far as they lead to its roots.
pub(super) fn examine(state: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Vec<Blocker>> {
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
