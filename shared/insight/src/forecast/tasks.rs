//! Turns each unfinished job into a task of the forecast: its runtime, rank, phase and holds.

use std::{cmp::Reverse, collections::BTreeMap};

use tidegate_analysis::{
    dispatch::Rank,
    forecast::{JobRun, Phase, Runtime, Task, TaskIx},
    graph::{Node, Outline},
    priority::job_priorities,
};
use tidegate_model::{Job, JobIx, Millis, Name, Period};
use tidegate_store::{
    BackfillState, HoldTarget, Origin, Phase as AttemptPhase, RunId, State, Verdict,
};

use super::scenario::{PeriodStatus, ScenarioBuilder};
use crate::blockers::BlockerKind;

impl ScenarioBuilder<'_> {
    /// A job that has not begun, in a period that opens on time.
    pub(super) fn fresh_task(&self, outline: &Outline, job: &Job, period: Period) -> Task {
        let pipeline = outline.name.clone();
        let mean = self.state.pipelines()[&pipeline].means.cost(job, self.state.now()).value;
        let job_stats = self.stats.of(&pipeline, job);
        let run = self.state.run(&RunId::new(&pipeline, period.start));
        let digest = run.map(|run| &run.opening.definition);
        let digest = digest.or(self.state.active(&pipeline).map(|active| &active.digest));
        Task {
            access: self.state.access(&pipeline, digest.map_or("", |it| it), job),
            retries: job_stats.retries.left_to(job, 0),
            uses: job.uses.clone(),
            not_before: outline.opens(period),
            ..Task::new(
                JobRun { pipeline, job: job.name.clone(), period },
                Runtime { mean, spread: job_stats.spread },
            )
        }
    }

    pub(super) fn add_task(&mut self, mut task: Task, trouble: Option<BlockerKind>) -> TaskIx {
        if let Some(trouble) = trouble {
            task.phase = if trouble.is_an_end() { Phase::Failed } else { Phase::Stalled };
        }
        let ix = self.scenario.workload.add(task);
        self.scenario.troubles.extend(trouble.map(|trouble| (ix, trouble)));
        ix
    }

    pub(super) fn add_open_job(&mut self, id: &RunId, ix: JobIx) -> Option<TaskIx> {
        let run = self.state.run(id).filter(|run| run.verdict(ix) != Verdict::Good)?;
        let outline = run.outline.clone();
        let cell = run.cell(ix);
        let opening = &run.opening;
        let job = outline.job(ix);
        let since = cell.since_at(opening.opened_at);
        let mut task = self.fresh_task(&outline, job, opening.period);
        task.retries = task.retries.left_to(job, cell.failures);
        if !self.simulated {
            task.not_before = if cell.state == State::Retrying { since } else { opening.opened_at };
        }
        let trouble = match cell.state {
            // It has run, and counts once its own inputs do.
            State::Succeeded => return Some(self.add_task(Task::gate(Vec::new()), None)),

            State::Ready | State::Running if job.is_external() && !self.simulated => {
                task.phase = Phase::Awaited { since };
                if opening.origin == Origin::Schedule && cell.generation == 0 {
                    self.await_as_usual(&mut task, &id.pipeline, job, opening.period);
                }
                None
            }
            State::Running => {
                let attempts = self.state.attempts().of_job(id, &job.name);
                let valid = attempts.filter(|attempt| attempt.phase == AttemptPhase::Valid);
                let began = valid.filter_map(|attempt| self.state.began(attempt)).max();
                task.phase = began.map_or(Phase::Queued, |since| Phase::Running { since });
                None
            }
            // Its root is the input that has ended without success, whether or not it is held too.
            State::Blocked => None,
            other => BlockerKind::of_ended(other)
                .or_else(|| self.apply_holds(&mut task, &id.pipeline, job, Some(&opening.origin))),
        };
        task.rank = self.state.rank(id, ix);
        task.priority = self.state.priority_of(id, ix).priority;
        Some(self.add_task(task, trouble))
    }

    pub(super) fn add_coming_jobs(
        &mut self,
        outline: &Outline,
        period: Period,
        period_status: PeriodStatus,
    ) -> Vec<Option<TaskIx>> {
        self.coming_tasks += outline.jobs.len();
        let ranks = self.coming_ranks(outline, period);
        let add = |(job, (rank, priority)): (&Job, _)| {
            let mut task = Task { rank, priority, ..self.fresh_task(outline, job, period) };
            let trouble = match period_status {
                PeriodStatus::Stuck(trouble) => Some(trouble),
                _ => self.apply_holds(&mut task, &outline.name, job, None),
            };
            if job.is_external() && job.needs.is_empty() && job.links.is_empty() {
                self.await_as_usual(&mut task, &outline.name, job, period);
            }
            Some(self.add_task(task, trouble))
        };
        outline.jobs.iter().zip(ranks).map(add).collect()
    }

    /// The rank and priority that each job will get when the period opens.
    fn coming_ranks(&mut self, outline: &Outline, period: Period) -> Vec<(Rank, Millis)> {
        let state = &*self.state;
        let graph = state.graph();
        let pipelines = state.pipelines();
        let tracked = |place: usize| &pipelines[&graph.pipelines[place].name];
        if self.priorities.is_empty() {
            let cost = |node: Node| {
                tracked(graph.locate(node).0).means.cost(graph.job(node), state.now()).value
            };
            self.priorities = job_priorities(graph, cost);
        }
        let Some(place) = state.active(&outline.name).map(|active| active.position) else {
            return Vec::new();
        };
        let backfill = tracked(place).progress.missed.around(period.start).is_some();
        let mut alert_times = BTreeMap::new();
        let rank = |job| {
            let node = graph.node(place, job);
            let priority = &self.priorities[node.index()];
            let latest_start = priority.latest_start(period, |goal| {
                let calendar = &tracked(goal.pipeline).progress.calendar;
                *alert_times.entry(goal).or_insert_with(|| goal.alert_time(graph, calendar, period))
            });
            let baseline_priority = Reverse(priority.baseline_priority);
            (
                Rank { backfill, baseline_priority, latest_start, file_order: node.0 },
                priority.priority,
            )
        };
        outline.job_indexes().map(rank).collect()
    }

    fn await_as_usual(&self, task: &mut Task, pipeline: &Name, job: &Job, period: Period) {
        if let Some(arrival) = self.stats.of(pipeline, job).arrival {
            task.runtime = arrival;
            task.phase = Phase::Awaited { since: period.end };
        }
    }

    /// Delays a task to the end of its holds. Returns what keeps it back with no end.
    fn apply_holds(
        &self,
        task: &mut Task,
        pipeline: &Name,
        job: &Job,
        origin: Option<&Origin>,
    ) -> Option<BlockerKind> {
        let state = &*self.state;
        if job.is_external() {
            return None;
        }
        if state.pipelines()[pipeline].progress.paused.is_some() {
            return Some(BlockerKind::Paused);
        }
        for hold in &state.controls().holds {
            let held = match &hold.target {
                HoldTarget::Job(held) => held.names(pipeline, job),
                HoldTarget::Pool(held) => job.uses.iter().any(|(pool, _)| pool == held),
            };
            match (&hold.target, hold.until) {
                (_, Some(until)) if held => task.not_before = task.not_before.max(until),
                (HoldTarget::Job(_), None) if held => return Some(BlockerKind::Held),
                _ => {}
            }
        }
        let Some(Origin::Backfill(name)) = origin else { return None };
        state
            .controls()
            .backfill(name)
            .filter(|each| each.state == BackfillState::Paused)
            .map(|_| BlockerKind::BackfillPaused)
    }
}
