//! The engine's state as a [`Workload`]: open runs, and periods that have yet to open.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    sync::Arc,
};

use tidegate_analysis::{
    forecast::{JobRun, Phase, Runtime, Target, Task, TaskIx, Workload},
    graph::Outline,
    priority::Standing,
};
use tidegate_model::{Instant, JobIx, Millis, Name, Period};

use super::{Instance, Trouble};
use crate::{
    HoldTarget, RunId,
    error::{Step, all},
    state::{
        Engine,
        ledger::{Listing, Track},
        live::{self, Attempt, Consumer},
    },
};

/// Periods that have yet to open are played in full up to this many tasks.
pub(super) const MAX_COMING_TASKS: usize = 50_000;
/// An attempt that was released only just now is not worth reading a lease for.
const CLAIMED_WITHIN: Millis = Millis::seconds(5);

/// Unfinished work, with what a workload does not say about it.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub workload: Workload,
    /// One per instance.
    pub targets: Vec<Target>,
    /// Why each failed or stalled task is so.
    pub troubles: BTreeMap<TaskIx, Trouble>,
    /// In a rehearsal: inputs outside its periods, which were taken to be there.
    pub assumed: Vec<JobRun>,
}

/// What will become of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Prospect {
    Open,
    Coming,
    Stuck(Trouble),
}

/// A run whose jobs are in the workload.
pub(super) struct Placed {
    pub outline: Arc<Outline>,
    pub period: Period,
    pub prospect: Prospect,
    /// `None` for a job that has a valid success.
    pub tasks: Vec<Option<TaskIx>>,
}

pub(super) struct Surveyor<'a> {
    pub engine: &'a mut Engine,
    /// As `simulate` plays: each run from its opening time, and external jobs on their costs.
    pub rehearsal: bool,
    pub survey: Survey,
    pub placed: BTreeMap<RunId, Placed>,
    /// Placed runs whose inputs have not been connected yet.
    pub unwired: Vec<RunId>,
    pub coming_tasks: usize,
    /// For periods that have yet to open; worked out when first needed.
    pub standings: Vec<Standing>,
}

impl Engine {
    /// Everything that is unfinished, and everything that opens before the last instance is due.
    pub(super) fn survey(&mut self, instances: &[Instance]) -> Step<Survey> {
        all([self.refresh_habits(), self.learn_starts()])?;
        let horizon = instances.iter().map(|instance| instance.due).max().unwrap_or(self.now);
        let mut surveyor = Surveyor::new(self, false);
        surveyor.place_open_runs(instances)?;
        surveyor.place_coming_runs(horizon);
        surveyor.finish()
    }

    /// Only the open runs, as if none had begun.
    pub(crate) fn rehearse(&mut self, instances: &[Instance]) -> Step<Survey> {
        let mut surveyor = Surveyor::new(self, true);
        surveyor.place_open_runs(instances)?;
        surveyor.finish()
    }

    /// After a cold start only its lease says that an attempt has begun.
    fn learn_starts(&mut self) -> Step<()> {
        let unknown = |attempt: &&Attempt| {
            attempt.consumer == Consumer::Worker
                && self.began(attempt).is_none()
                && self.now - attempt.released_at > CLAIMED_WITHIN
        };
        let lease = |attempt: &Attempt| Ok((attempt.id.clone(), self.lease_of(attempt)?));
        for (id, lease) in all(self.live.iter().filter(unknown).map(lease))? {
            self.live
                .remember(&id, |attempt| attempt.started_at = lease.map(|lease| lease.claimed_at));
        }
        Ok(())
    }

    /// Whether nothing can be stored for a period, so that reading it would be wasted.
    pub(super) fn is_untouched(&self, pipeline: &Name, period: Period) -> bool {
        let ledger = self.tracks.get(pipeline).map(|track| &track.ledger);
        ledger.is_some_and(|ledger| ledger.reach.is_none_or(|reach| period.start >= reach))
    }

    pub(super) fn prospect(&mut self, pipeline: &Name, period: Period) -> Step<Prospect> {
        let id = RunId::new(pipeline, period.start);
        if !self.is_untouched(pipeline, period) {
            self.load(&id)?;
        }
        if self.run(&id).is_some() {
            return Ok(Prospect::Open);
        }
        let Some(active) = self.active(pipeline) else {
            return Ok(Prospect::Stuck(Trouble::NotOpened));
        };
        let ledger = &self.tracks[pipeline].ledger;
        let comes = match ledger.cursor {
            Some(cursor) => period.end > cursor || ledger.owed.around(period.start).is_some(),
            // Under `tidegate run` nothing opens by itself, but the schedule says what is meant to.
            None => !active.outline.manual && active.outline.opens(period) > self.now,
        };
        Ok(match (ledger.skipped.around(period.start), &ledger.paused) {
            (Some(_), _) => Prospect::Stuck(Trouble::Skipped),
            _ if !comes || ledger.precedes_since(period) => Prospect::Stuck(Trouble::NotOpened),
            (_, Some(_)) => Prospect::Stuck(Trouble::Paused),
            _ => Prospect::Coming,
        })
    }
}

impl<'a> Surveyor<'a> {
    fn new(engine: &'a mut Engine, rehearsal: bool) -> Self {
        let mut pools = engine.controls.retired_pools.clone();
        pools.extend(engine.project.pools.clone());
        let mut workload = Workload::new(engine.now, pools);
        workload.recent_starts = engine.dispatcher.recent_starts(engine.now);
        for hold in &engine.controls.holds {
            if let (HoldTarget::Pool(pool), None) = (&hold.target, hold.until) {
                workload.held_pools.insert(pool.clone());
            }
        }
        let survey = Survey {
            workload,
            targets: Vec::new(),
            troubles: BTreeMap::new(),
            assumed: Vec::new(),
        };
        let (placed, unwired, standings) = Default::default();
        Self { engine, rehearsal, survey, placed, unwired, coming_tasks: 0, standings }
    }

    fn place_open_runs(&mut self, instances: &[Instance]) -> Step<()> {
        let prospects =
            all(instances.iter().map(|each| self.engine.prospect(&each.pipeline, each.period)))?;
        let active = self.engine.tracks.iter().flat_map(|(pipeline, track)| {
            let active =
                track.ledger.runs.iter().filter(|(_, listing)| **listing == Listing::Active);
            active.map(|(start, _)| RunId::new(pipeline, *start))
        });
        for id in active.collect::<Vec<_>>() {
            self.place_open(&id);
        }
        self.add_lingering_attempts();
        for (instance, prospect) in instances.iter().zip(prospects) {
            self.place(&instance.pipeline, instance.period, prospect);
            let (jobs, placed) = (self.engine.jobs_of(instance), self.placed.get(&instance.run()));
            let tasks = jobs.iter().filter_map(|job| placed?.tasks[job.index()]).collect();
            self.survey.targets.push(Target { tasks, due: instance.due });
        }
        Ok(())
    }

    /// Soonest first, so that it is the most distant competition that a large project goes without.
    fn place_coming_runs(&mut self, horizon: Instant) {
        let first = |(pipeline, track): (&Name, &Track)| {
            let (opens, outline) = (track.due_at?, &track.active.as_ref()?.outline);
            let period = track
                .ledger
                .calendar
                .last_ended_by(opens.max(self.engine.now) - outline.start_after);
            Some(Reverse((opens, pipeline.clone(), period, outline.start_after)))
        };
        let mut coming: BinaryHeap<_> = self.engine.tracks.iter().filter_map(first).collect();
        while let Some(Reverse((opens, pipeline, period, delay))) = coming.pop() {
            if opens > horizon || self.coming_tasks > MAX_COMING_TASKS / 2 {
                return;
            }
            if matches!(self.engine.prospect(&pipeline, period), Ok(Prospect::Coming)) {
                self.place(&pipeline, period, Prospect::Coming);
            }
            let next = self.engine.tracks[&pipeline].ledger.calendar.next(period);
            self.coming_tasks += 1;
            coming.push(Reverse((next.end + delay, pipeline, next, delay)));
        }
    }

    /// Attempts whose result will not count still hold their slots.
    fn add_lingering_attempts(&mut self) {
        let engine = &*self.engine;
        for attempt in engine.live.iter().filter(|attempt| attempt.phase == live::Phase::Stale) {
            let Some((run, ix)) = engine.run(&attempt.id.run).zip(engine.job_of(&attempt.id))
            else {
                continue;
            };
            let cost =
                engine.tracks[&attempt.id.run.pipeline].means.cost(run.outline.job(ix), engine.now);
            self.survey.workload.add(Task {
                runtime: Runtime::fixed(cost.value),
                uses: attempt.uses.clone(),
                access: engine.access_of_attempt(&attempt.id),
                phase: Phase::Running { since: engine.began(attempt).unwrap_or(engine.now) },
                ..Task::gate(Vec::new())
            });
        }
    }

    pub(super) fn place_open(&mut self, id: &RunId) {
        if let Some(period) = self.engine.run(id).map(|run| run.opening.period) {
            self.place(&id.pipeline, period, Prospect::Open);
        }
    }

    /// Adds a run's jobs, without their inputs, unless they are there already.
    pub(super) fn place(&mut self, pipeline: &Name, period: Period, prospect: Prospect) {
        let id = RunId::new(pipeline, period.start);
        let Some(outline) = self.engine.outline_of(&id).filter(|_| !self.placed.contains_key(&id))
        else {
            return;
        };
        let tasks = match prospect {
            Prospect::Open => {
                outline.job_indexes().map(|job| self.add_open_job(&id, job)).collect()
            }
            _ => self.add_coming_jobs(&outline, period, prospect),
        };
        self.placed.insert(id.clone(), Placed { outline, period, prospect, tasks });
        self.unwired.push(id);
    }

    fn finish(mut self) -> Step<Survey> {
        while !self.unwired.is_empty() {
            let runs = std::mem::take(&mut self.unwired);
            all(runs.iter().map(|id| self.wire(id)))?;
        }
        self.keep_runs_in_turn();
        Ok(self.survey)
    }
}

impl Engine {
    /// The definition that a run has, or would get.
    pub(super) fn outline_of(&self, id: &RunId) -> Option<Arc<Outline>> {
        let own = self.run(id).map(|run| &run.outline);
        own.or_else(|| Some(&self.active(&id.pipeline)?.outline)).cloned()
    }

    /// A baseline's jobs, as places in the definition of the instance's run.
    pub(super) fn jobs_of(&self, instance: &Instance) -> Vec<JobIx> {
        let Some((active, own)) =
            self.active(&instance.pipeline).zip(self.outline_of(&instance.run()))
        else {
            return Vec::new();
        };
        let baseline = active.outline.baselines.iter().find(|each| each.name == instance.baseline);
        let jobs = baseline.into_iter().flat_map(|baseline| &baseline.jobs);
        match Arc::ptr_eq(&active.outline, &own) {
            true => jobs.copied().collect(),
            false => jobs.filter_map(|job| own.counterpart(active.outline.job(*job))).collect(),
        }
    }
}
