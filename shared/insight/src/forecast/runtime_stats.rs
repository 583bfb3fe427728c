//! What a forecast needs of each job's history, small enough to keep in memory.

use std::collections::BTreeMap;

use tidegate_analysis::{
    cost::Runtimes,
    forecast::{Retries, Runtime},
};
use tidegate_engine::{EngineState, Run, Step, all};
use tidegate_model::{Instant, Job, Millis, Name, Pipeline};
use tidegate_store::keys;

const KEPT_FOR: Millis = Millis::hours(1);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct JobStats {
    pub spread: f64,
    pub retries: Retries,
    /// For an external job: from its period's end to its report.
    pub arrival: Option<Runtime>,
}

/// By pipeline: when they were read, and by job.
#[derive(Clone, Debug, Default)]
pub(crate) struct RuntimeStats(BTreeMap<Name, (Instant, BTreeMap<Name, JobStats>)>);

impl RuntimeStats {
    pub(crate) fn of(&self, pipeline: &Name, job: &Job) -> JobStats {
        self.0.get(pipeline).and_then(|(_, jobs)| jobs.get(&job.name)).copied().unwrap_or_default()
    }

    pub(crate) fn learn(&mut self, pipeline: &Pipeline, runtimes: &Runtimes, now: Instant) {
        let job_stats = |job: &Job| {
            let history = runtimes.history(job)?;
            let job_stats = JobStats {
                spread: Runtime::measured(&history.successes, now).map_or(0.0, |each| each.spread),
                retries: Retries::measured(history, now),
                arrival: Runtime::measured(&history.arrivals, now),
            };
            Some((job.name.clone(), job_stats))
        };
        self.0.insert(
            pipeline.name.clone(),
            (now, pipeline.jobs.iter().filter_map(job_stats).collect()),
        );
    }

    /// A run that has ended has added to its pipeline's history, which must be read again.
    pub(crate) fn forget_changed(&mut self, state: &EngineState) {
        for id in &state.turn().runs {
            if state.run(id).is_some_and(Run::has_ended) {
                self.0.remove(&id.pipeline);
            }
        }
    }

    pub(crate) fn refresh(&mut self, state: &EngineState) -> Step<()> {
        let now = state.now();
        let steps = state.project().pipelines.iter().map(|pipeline| {
            if self.0.get(&pipeline.name).is_none_or(|(at, _)| now - *at > KEPT_FOR) {
                let runtimes = state.rows().compact(&keys::runtimes(&pipeline.name))?;
                self.learn(pipeline, &runtimes.unwrap_or_default(), now);
            }
            Ok(())
        });
        all(steps).map(drop)
    }
}
