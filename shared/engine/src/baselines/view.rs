//! Forecasts and the on-time record, for commands and pages.

use std::collections::BTreeMap;

use tidegate_analysis::forecast::{
    Effort, Forecast, JobRun, Latest, Level, Phase, Play, Player, TaskIx, Wait, Workload,
};
use tidegate_analysis::pace::Pace;
use tidegate_model::{Instant, Name, name};

use super::{Cause, Instance, Trouble, delay::Delay, instance::records, survey::Survey};
use crate::{
    Error, JobRef, Reader,
    error::{Step, all},
    ports::{Scan, Store},
    state::{Engine, cell::Verdict},
};

/// Changes to try in a forecast. Priorities stay as they are, as they would on the night.
#[derive(Clone, Debug, Default)]
pub struct WhatIf {
    pub slots: Vec<(Name, u32)>,
    /// How long a job takes in all, in every period.
    pub runtimes: Vec<(JobRef, Pace)>,
}

#[derive(Clone, Debug)]
pub struct Prediction {
    pub now: Instant,
    /// How many futures were played; with 1, `p90` and `chance` show no spread.
    pub plays: usize,
    /// Every unfinished instance, and the next one of each baseline that has none.
    pub baselines: Vec<BaselineForecast>,
    /// The unfinished jobs of all open runs, in start order. Their key path leads to the last end.
    pub open_jobs: Vec<Bar>,
}

#[derive(Clone, Debug)]
pub struct BaselineForecast {
    pub instance: Instance,
    pub level: Level,
    /// The median finish. `None` if it cannot finish until someone acts.
    pub expected: Option<Instant>,
    pub p90: Option<Instant>,
    pub chance: f64,
    /// Mean runtimes along the longest path, as if slots were endless.
    pub plain: Instant,
    pub cause: Option<Cause>,
    pub key_path: Vec<JobRun>,
    /// The unfinished jobs in scope, in start order.
    pub jobs: Vec<Bar>,
}

/// One job, when every job takes its expected time. A time is `None` if it never comes.
#[derive(Clone, Debug)]
pub struct Bar {
    pub job: JobRun,
    pub ready: Option<Instant>,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    pub running: bool,
    pub trouble: Option<Trouble>,
    pub on_key_path: bool,
    /// On the key path: the pool that it waits for.
    pub waits_for: Option<Name>,
    /// Counted back from the alert time.
    pub latest: Option<Latest>,
}

impl Reader {
    pub async fn forecast(
        &mut self,
        store: &impl Store,
        what_if: &WhatIf,
    ) -> Result<Prediction, Error> {
        let survey = |engine: &mut Engine| {
            let instances = engine.current_instances()?;
            Ok((engine.survey(&instances)?, instances))
        };
        let (mut survey, instances) = self.session.drive(store, survey).await?;
        what_if.apply(&mut survey.workload);
        let forecast =
            Forecast::new(&Player::new(&survey.workload), &survey.targets, Effort::THOROUGH);
        // A job that is made slower loses no time of its own, so another would get the blame.
        let known = if what_if.runtimes.is_empty() { Level::Safe } else { Level::Breached };
        let delays = |engine: &mut Engine| engine.delays(&instances, &survey, &forecast, |_| known);
        let delays = self.session.drive(store, delays).await?;
        Ok(self.engine().predict(instances, &survey, &forecast, &delays))
    }

    /// A pipeline's instances that are over, newest first: at most `limit`.
    pub async fn settled_instances(
        &mut self,
        store: &impl Store,
        pipeline: &str,
        limit: usize,
    ) -> Result<Vec<Instance>, Error> {
        self.json_values(
            store,
            Scan { descending: true, limit: Some(limit), ..Scan::partition(records(pipeline)) },
        )
        .await
    }
}

impl WhatIf {
    fn apply(&self, workload: &mut Workload) {
        for (name, slots) in &self.slots {
            workload.pools.entry(name.clone()).and_modify(|pool| pool.slots = *slots);
        }
        for task in workload.tasks_mut() {
            let Some(job) = &task.job else { continue };
            let family = name::family(&job.job);
            let names = |named: &JobRef| {
                named.pipeline == job.pipeline && (named.job == job.job || named.job == family)
            };
            for (_, change) in self.runtimes.iter().filter(|(named, _)| names(named)) {
                task.runtime.mean = change.apply(task.runtime.mean);
            }
        }
    }
}

impl Engine {
    fn current_instances(&mut self) -> Step<Vec<Instance>> {
        let booked = self.load_books()?.values().flat_map(|book| &book.instances);
        let mut instances: Vec<_> = booked.cloned().collect();
        for pipeline in self.watched_pipelines() {
            // Runs that no book has: opened by hand after their time, or with no scheduler running.
            let open = self.listed(pipeline).into_iter().filter_map(|id| self.run(&id));
            let open = open.filter(|run| run.opening.origin.is_live() && !run.has_ended());
            let open = open.flat_map(|run| self.instances_of(pipeline, run.opening.period));
            let next = self
                .next_period(pipeline)
                .into_iter()
                .flat_map(|period| self.instances_of(pipeline, period));
            for new in open.filter(|new| self.is_unfinished(new)) {
                instances.extend((!instances.iter().any(|known| known.is(&new))).then_some(new));
            }
            for new in next.filter(|new| self.is_unfinished(new)) {
                let ahead = |known: &Instance| {
                    (&known.pipeline, &known.baseline) == (pipeline, &new.baseline)
                        && known.due >= self.now
                };
                instances.extend((!instances.iter().any(ahead)).then_some(new));
            }
        }
        all(instances.iter().map(|each| self.prospect(&each.pipeline, each.period)))?;
        instances.retain(|instance| self.is_unfinished(instance));
        instances.sort_by_key(|instance| instance.due);
        Ok(instances)
    }

    fn is_unfinished(&self, instance: &Instance) -> bool {
        let run = self.run(&instance.run());
        self.jobs_of(instance)
            .iter()
            .any(|job| run.is_none_or(|run| run.verdict(*job) != Verdict::Good))
    }

    fn predict(
        &self,
        instances: Vec<Instance>,
        survey: &Survey,
        forecast: &Forecast,
        delays: &[Option<Delay>],
    ) -> Prediction {
        let (workload, play) = (&survey.workload, &forecast.typical);
        let baseline = |(place, instance): (usize, Instance)| {
            let outlook = &forecast.outlooks[place];
            let latest = |task| outlook.scope.latest(workload, task, instance.alert_at);
            let path = outlook.own_path().map(|step| (step.task, &step.wait)).collect();
            BaselineForecast {
                level: Level::of(outlook.expected, instance.alert_at, instance.due, self.now),
                expected: outlook.expected,
                p90: outlook.p90,
                chance: outlook.chance,
                plain: outlook.scope.plain_finish(workload),
                cause: self.at_fault(survey, play, outlook, delays[place].as_ref()),
                key_path: outlook
                    .own_path()
                    .filter_map(|step| workload[step.task].job.clone())
                    .collect(),
                jobs: bars(survey, play, outlook.scope.tasks(), &path, latest),
                instance,
            }
        };
        let open = workload.jobs().filter(|(_, job)| self.run(&(*job).into()).is_some());
        let open: Vec<_> = open.map(|(task, _)| task).collect();
        let path = play.key_path(workload, &open);
        let path = path.iter().map(|step| (step.task, &step.wait)).collect();
        Prediction {
            now: self.now,
            plays: forecast.plays,
            baselines: instances.into_iter().enumerate().map(baseline).collect(),
            open_jobs: bars(survey, play, open.into_iter(), &path, |_| None),
        }
    }
}

fn bars(
    survey: &Survey,
    play: &Play,
    tasks: impl Iterator<Item = TaskIx>,
    key_path: &BTreeMap<TaskIx, &Wait>,
    latest: impl Fn(TaskIx) -> Option<Latest>,
) -> Vec<Bar> {
    let bar = |ix: TaskIx| {
        let (task, timing) = (&survey.workload[ix], play[ix]);
        Some(Bar {
            job: task.job.clone()?,
            ready: timing.ready,
            start: timing.start,
            end: timing.end,
            running: matches!(task.phase, Phase::Running { .. }),
            trouble: survey.troubles.get(&ix).copied(),
            on_key_path: key_path.contains_key(&ix),
            waits_for: match key_path.get(&ix) {
                Some(Wait::Slot(pool)) => Some(pool.clone()),
                _ => None,
            },
            latest: latest(ix),
        })
    };
    let mut bars: Vec<_> = tasks.filter_map(bar).collect();
    bars.sort_by_key(|bar| (bar.start.is_none(), bar.start));
    bars
}
