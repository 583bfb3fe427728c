//! The engine's state as a [`Workload`]: open runs, and periods that have yet to open.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    sync::Arc,
};

use tidegate_analysis::{
    forecast::{JobRun, Phase, Runtime, Target, Task, TaskIx, Workload},
    graph::Outline,
    volume::Shards,
};
use tidegate_engine::{EngineState, Step, TrackedPipeline, all};
use tidegate_model::{Instant, Job, Millis, Name, Period};
use tidegate_store::{HoldTarget, Phase as AttemptPhase, RunId};

use super::{runtime_stats::RuntimeStats, tonight::learn_from_tonight};
use crate::{
    baselines::{Instance, jobs_of},
    blockers::{BlockerKind, why_unopened},
    reader::outline_of,
};

/// Periods that have yet to open are played in full up to this many tasks.
pub(super) const MAX_COMING_TASKS: usize = 50_000;

/// The workload to simulate, with each baseline's target and the blocker of each stuck task.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub workload: Workload,
    /// One per instance.
    pub targets: Vec<Target>,
    /// Why each failed or stalled task is so.
    pub blockers: BTreeMap<TaskIx, BlockerKind>,
    /// In a simulation: inputs outside its periods, which were taken to be there.
    pub assumed: Vec<JobRun>,
}

/// What will become of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PeriodStatus {
    Open,
    Coming,
    Stuck(BlockerKind),
}

/// A run whose jobs are in the workload.
pub(super) struct Placed {
    pub outline: Arc<Outline>,
    pub period: Period,
    pub period_status: PeriodStatus,
    /// `None` for a job that has a valid success.
    pub tasks: Vec<Option<TaskIx>>,
}

pub(super) struct ScenarioBuilder<'a> {
    pub state: &'a mut EngineState,
    pub stats: &'a RuntimeStats,
    /// As `simulate` plays: each run from its opening time, and external jobs on their costs.
    pub simulated: bool,
    pub scenario: Scenario,
    pub placed: BTreeMap<RunId, Placed>,
    /// Placed runs whose inputs have not been connected yet.
    pub unconnected: Vec<RunId>,
    pub coming_tasks: usize,
    /// The tasks that stand for the shards of a list that is not known yet.
    pub placeholders: BTreeMap<TaskIx, Shards>,
}

/// Everything that is unfinished, and everything that opens before the last instance is due.
pub(crate) fn build_scenario(
    state: &mut EngineState,
    stats: &mut RuntimeStats,
    instances: &[Instance],
) -> Step<Scenario> {
    all([stats.refresh(state), state.load_attempt_starts()])?;
    let horizon = instances.iter().map(|instance| instance.due).max().unwrap_or(state.now());
    let mut builder = ScenarioBuilder::new(state, stats, false);
    builder.place_open_runs(instances)?;
    builder.place_coming_runs(horizon);
    let mut scenario = builder.finish()?;
    learn_from_tonight(state, stats, &mut scenario.workload)?;
    Ok(scenario)
}

/// Only the open runs, as if none had begun.
pub(super) fn build_simulated_scenario(
    state: &mut EngineState,
    stats: &RuntimeStats,
    instances: &[Instance],
) -> Step<Scenario> {
    let mut builder = ScenarioBuilder::new(state, stats, true);
    builder.place_open_runs(instances)?;
    builder.finish()
}

/// Whether nothing can be stored for a period, so that reading it would be wasted.
pub(super) fn is_untouched(state: &EngineState, pipeline: &Name, period: Period) -> bool {
    let progress = state.progress(pipeline);
    progress.is_some_and(|progress| progress.reach.is_none_or(|reach| period.start >= reach))
}

pub(crate) fn status_of_period(
    state: &mut EngineState,
    pipeline: &Name,
    period: Period,
) -> Step<PeriodStatus> {
    let id = RunId::new(pipeline, period.start);
    if !is_untouched(state, pipeline, period) {
        state.load(&id)?;
    }
    if state.run(&id).is_some() {
        return Ok(PeriodStatus::Open);
    }
    let Some(active) = state.active(pipeline) else {
        return Ok(PeriodStatus::Stuck(BlockerKind::NotOpened));
    };
    let progress = &state.pipelines()[pipeline].progress;
    Ok(match why_unopened(state, &id) {
        BlockerKind::NotDue if active.outline.manual => PeriodStatus::Stuck(BlockerKind::NotOpened),
        BlockerKind::NotDue if progress.paused.is_some() => {
            PeriodStatus::Stuck(BlockerKind::Paused)
        }
        BlockerKind::NotDue | BlockerKind::NoScheduler => PeriodStatus::Coming,
        // A catch-up is under way at once. When a backfill reaches the period is not known.
        BlockerKind::Queued if progress.missed.around(period.start).is_some() => {
            PeriodStatus::Coming
        }
        kind => PeriodStatus::Stuck(kind),
    })
}

impl<'a> ScenarioBuilder<'a> {
    fn new(state: &'a mut EngineState, stats: &'a RuntimeStats, simulated: bool) -> Self {
        let mut pools = state.controls().retired_pools.clone();
        pools.extend(state.project().pools.clone());
        let mut workload = Workload::new(state.now(), pools);
        workload.recent_starts = state.slots().dispatcher().recent_starts(state.now());
        for hold in &state.controls().holds {
            if let (HoldTarget::Pool(pool), None) = (&hold.target, hold.until) {
                workload.held_pools.insert(pool.clone());
            }
        }
        let scenario = Scenario {
            workload,
            targets: Vec::new(),
            blockers: BTreeMap::new(),
            assumed: Vec::new(),
        };
        Self {
            state,
            stats,
            simulated,
            scenario,
            placed: BTreeMap::new(),
            unconnected: Vec::new(),
            coming_tasks: 0,
            placeholders: BTreeMap::new(),
        }
    }

    fn place_open_runs(&mut self, instances: &[Instance]) -> Step<()> {
        let period_statuses = all(instances
            .iter()
            .map(|each| status_of_period(self.state, &each.pipeline, each.period)))?;
        for id in self.state.pipelines().active_runs() {
            self.place_open(&id);
        }
        self.add_stale_attempts();
        for (instance, period_status) in instances.iter().zip(period_statuses) {
            self.place(&instance.pipeline, instance.period, period_status);
            let jobs = jobs_of(self.state, instance);
            let placed = self.placed.get(&instance.run());
            let tasks = jobs.iter().filter_map(|job| placed?.tasks[job.index()]).collect();
            self.scenario.targets.push(Target { tasks, due: instance.due });
        }
        Ok(())
    }

    /// Adds the periods that open by `horizon`, soonest first, so that only the latest are left out
    /// at the task limit.
    fn place_coming_runs(&mut self, horizon: Instant) {
        let first = |(pipeline, tracked): (&Name, &TrackedPipeline)| {
            let opens = tracked.due_at?;
            let outline = &tracked.active.as_ref()?.outline;
            let calendar = &tracked.progress.calendar;
            let latest = calendar.last_ended_by(outline.due_until(opens.max(self.state.now())));
            // By business days, the periods of a weekend open together.
            let period =
                calendar.first_ending_after(outline.due_until(outline.opens(latest) - Millis(1)));
            Some(Reverse((opens, pipeline.clone(), period)))
        };
        let mut coming: BinaryHeap<_> = self.state.pipelines().iter().filter_map(first).collect();
        while let Some(Reverse((opens, pipeline, period))) = coming.pop() {
            if opens > horizon || self.coming_tasks > MAX_COMING_TASKS / 2 {
                return;
            }
            if matches!(status_of_period(self.state, &pipeline, period), Ok(PeriodStatus::Coming)) {
                self.place(&pipeline, period, PeriodStatus::Coming);
            }
            let next = self.state.pipelines()[&pipeline].progress.calendar.next(period);
            self.coming_tasks += 1;
            let opens = self.state.active_outline(&pipeline).map(|outline| outline.opens(next));
            coming.extend(opens.map(|opens| Reverse((opens, pipeline, next))));
        }
    }

    /// Attempts whose result will not count still hold their slots.
    fn add_stale_attempts(&mut self) {
        let state = &*self.state;
        for attempt in
            state.attempts().iter().filter(|attempt| attempt.phase == AttemptPhase::Stale)
        {
            let Some((run, ix)) = state.run(&attempt.id.run).zip(state.job_of(&attempt.id)) else {
                continue;
            };
            let cost =
                state.pipelines()[&attempt.id.run.pipeline].means.cost(run.job(ix), state.now());
            self.scenario.workload.add(Task {
                runtime: Runtime::fixed(cost.value),
                uses: attempt.uses.clone(),
                access: state.access_of_attempt(&attempt.id),
                phase: Phase::Running { since: state.began(attempt).unwrap_or(state.now()) },
                ..Task::gate(Vec::new())
            });
        }
    }

    pub(super) fn place_open(&mut self, id: &RunId) {
        if let Some(period) = self.state.run(id).map(|run| run.opening.period) {
            self.place(&id.pipeline, period, PeriodStatus::Open);
        }
    }

    /// Adds a run's jobs, without their inputs, unless they are there already.
    pub(super) fn place(&mut self, pipeline: &Name, period: Period, period_status: PeriodStatus) {
        let id = RunId::new(pipeline, period.start);
        let Some(outline) = outline_of(self.state, &id).filter(|_| !self.placed.contains_key(&id))
        else {
            return;
        };
        let tasks: Vec<_> = match period_status {
            PeriodStatus::Open => {
                outline.job_indexes().map(|job| self.add_open_job(&id, job)).collect()
            }
            _ => self.add_coming_jobs(&outline, period, period_status),
        };
        for (job, task) in outline.jobs.iter().zip(&tasks) {
            task.inspect(|task| self.note_if_placeholder(*task, &outline, job));
        }
        self.placed.insert(id.clone(), Placed { outline, period, period_status, tasks });
        self.unconnected.push(id);
    }

    pub(super) fn note_if_placeholder(&mut self, task: TaskIx, outline: &Outline, job: &Job) {
        let workload = &self.scenario.workload;
        if job.is_placeholder() && workload[task].phase == Phase::Waiting {
            let count = self.state.pipelines()[&outline.name].means.shard_count(job);
            self.placeholders.insert(task, Shards::new(job, count, &workload.pools));
        }
    }

    fn finish(mut self) -> Step<Scenario> {
        while !self.unconnected.is_empty() {
            let runs = std::mem::take(&mut self.unconnected);
            all(runs.iter().map(|id| self.connect(id)))?;
        }
        self.serialize_runs();
        self.add_redone_periods();
        let Scenario { workload, targets, .. } = &mut self.scenario;
        workload.split_into_shards(&self.placeholders);
        for task in targets.iter_mut().flat_map(|target| &mut target.tasks) {
            *task = workload.stands_for.get(task).copied().unwrap_or(*task);
        }
        Ok(self.scenario)
    }
}
