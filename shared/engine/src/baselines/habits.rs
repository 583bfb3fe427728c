//! What a forecast needs of each job's history, small enough to keep in memory.

use std::collections::BTreeMap;

use tidegate_analysis::{
    cost::Runtimes,
    forecast::{Retries, Runtime},
};
use tidegate_model::{Instant, Job, Millis, Name, Pipeline};

use crate::{
    error::{Step, all},
    keys,
    state::Engine,
};

const KEPT_FOR: Millis = Millis::hours(1);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Habit {
    pub spread: f64,
    pub retries: Retries,
    /// For an external job: from its period's end to its report.
    pub arrival: Option<Runtime>,
}

/// By pipeline: when they were read, and by job.
#[derive(Clone, Debug, Default)]
pub(crate) struct Habits(BTreeMap<Name, (Instant, BTreeMap<Name, Habit>)>);

impl Habits {
    pub(crate) fn of(&self, pipeline: &Name, job: &Job) -> Habit {
        self.0.get(pipeline).and_then(|(_, jobs)| jobs.get(&job.name)).copied().unwrap_or_default()
    }

    pub(crate) fn learn(&mut self, pipeline: &Pipeline, runtimes: &Runtimes, now: Instant) {
        let habit = |job: &Job| {
            let history = runtimes.history(job)?;
            let habit = Habit {
                spread: Runtime::measured(&history.successes, now).map_or(0.0, |each| each.spread),
                retries: Retries::measured(history, now),
                arrival: Runtime::measured(&history.arrivals, now),
            };
            Some((job.name.clone(), habit))
        };
        self.0
            .insert(pipeline.name.clone(), (now, pipeline.jobs.iter().filter_map(habit).collect()));
    }
}

impl Engine {
    /// A run that has ended has added to its pipeline's history.
    pub(super) fn forget_old_habits(&mut self) {
        for id in &self.turn.runs {
            if self.run(id).is_some_and(|run| run.has_ended()) {
                self.watch.habits.0.remove(&id.pipeline);
            }
        }
    }

    pub(super) fn refresh_habits(&mut self) -> Step<()> {
        let (project, now) = (self.project.clone(), self.now);
        let steps = project.pipelines.iter().map(|pipeline| {
            if self.watch.habits.0.get(&pipeline.name).is_none_or(|(at, _)| now - *at > KEPT_FOR) {
                let runtimes = self.rows.compact(&keys::runtimes(&pipeline.name))?;
                self.watch.habits.learn(pipeline, &runtimes.unwrap_or_default(), now);
            }
            Ok(())
        });
        all(steps).map(drop)
    }
}
