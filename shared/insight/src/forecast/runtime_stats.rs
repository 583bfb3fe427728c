//! What a forecast needs of each job's history, small enough to keep in memory.

use std::collections::BTreeMap;

use tidegate_analysis::{
    cost::{Origin, Runtimes, Sample},
    forecast::{MAX_OBSERVED_JOBS, Observation, Retries, Runtime, SharedFactor, keep_costliest},
};
use tidegate_engine::{EngineState, Run, Step, all};
use tidegate_model::{Calendar, Instant, Job, Millis, Name, Pipeline};
use tidegate_store::{RunId, keys};

const KEPT_FOR: Millis = Millis::hours(1);
/// A job that ended within this time says something about those that can start within it.
pub(super) const TONIGHT: Millis = Millis::hours(8);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct JobStats {
    pub spread: f64,
    pub retries: Retries,
    /// For an external job: from its period's end to its report.
    pub arrival: Option<Runtime>,
}

#[derive(Clone, Debug)]
struct PipelineStats {
    read_at: Instant,
    jobs: BTreeMap<Name, JobStats>,
    factor: SharedFactor,
    /// The last runtime of each of its costliest jobs, of one shard if it has several.
    latest: Vec<(Name, Sample)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RuntimeStats {
    pipelines: BTreeMap<Name, PipelineStats>,
    /// When accepted attempts of open runs ended, and their runtimes, by run, job and attempt. They
    /// are kept between forecasts, so that each record is read once.
    pub(super) finished: BTreeMap<(RunId, Name, u32), Option<(Instant, Millis)>>,
}

impl RuntimeStats {
    pub(crate) fn of(&self, pipeline: &Name, job: &Job) -> JobStats {
        let stats = self.pipelines.get(pipeline).and_then(|it| it.jobs.get(job.cost_name()));
        stats.copied().unwrap_or_default()
    }

    /// The factor that the pipeline's jobs share, before anything is known about tonight.
    pub(super) fn usual_factor(&self, pipeline: &Name) -> SharedFactor {
        self.pipelines.get(pipeline).map(|it| it.factor).unwrap_or_default()
    }

    /// `None` for a job whose runtime says nothing about others: an external one, or one whose cost
    /// is a guess.
    pub(super) fn usual_runtime(
        &self,
        state: &EngineState,
        pipeline: &Name,
        job: &Job,
    ) -> Option<Runtime> {
        let cost = state.pipelines()[pipeline].means.cost(job, state.now());
        (cost.origin != Origin::Guess && !job.is_external())
            .then(|| Runtime { mean: cost.value, spread: self.of(pipeline, job).spread })
    }

    /// The jobs that finished tonight in runs that have ended, by their name without a shard.
    pub(super) fn recent_jobs(
        &self,
        state: &EngineState,
        pipeline: &Name,
    ) -> BTreeMap<Name, Observation> {
        let latest = self.pipelines.get(pipeline).into_iter().flat_map(|it| &it.latest);
        let observe = |(name, sample): &(Name, Sample)| {
            let outline = state.active_outline(pipeline)?;
            let job = outline.job(*outline.find(name).first()?);
            let usual = self.usual_runtime(state, pipeline, job)?;
            Some((
                job.family().clone(),
                Observation { usual, elapsed: sample.value, finished: true },
            ))
        };
        latest.filter(|(_, it)| state.now() - it.at() <= TONIGHT).filter_map(observe).collect()
    }

    pub(crate) fn learn(&mut self, pipeline: &Pipeline, runtimes: &Runtimes, now: Instant) {
        let mut jobs = BTreeMap::new();
        let mut families = BTreeMap::new();
        for job in &pipeline.jobs {
            let Some(history) = runtimes.history(job) else { continue };
            let runtime = Runtime::measured(&history.successes, now).unwrap_or_default();
            let job_stats = JobStats {
                spread: runtime.spread,
                retries: Retries::measured(history, now),
                arrival: Runtime::measured(&history.arrivals, now),
            };
            jobs.insert(job.name.clone(), job_stats);
            if !job.is_external() {
                families.insert(job.family(), (runtime.mean, &job.name, &history.successes));
            }
        }
        let mut costliest: Vec<_> = families.into_values().collect();
        keep_costliest(&mut costliest, MAX_OBSERVED_JOBS, |(cost, ..)| *cost);
        let calendar = Calendar::new(pipeline.schedule.clone());
        let factor = SharedFactor::measured(costliest.iter().map(|(.., it)| *it), &calendar, now);
        // A job's only runtime is also its cost, so it cannot differ from that.
        let latest = costliest.iter().filter_map(|(_, name, series)| {
            Some(((*name).clone(), *series.samples(now).skip(1).last()?))
        });
        let stats = PipelineStats { read_at: now, jobs, factor, latest: latest.collect() };
        self.pipelines.insert(pipeline.name.clone(), stats);
    }

    /// A run that has ended has added to its pipeline's history, which must be read again.
    pub(crate) fn forget_changed(&mut self, state: &EngineState) {
        for id in &state.turn().runs {
            if state.run(id).is_some_and(Run::has_ended) {
                self.pipelines.remove(&id.pipeline);
            }
        }
    }

    pub(crate) fn refresh(&mut self, state: &EngineState) -> Step<()> {
        let now = state.now();
        let steps = state.project().pipelines.iter().map(|pipeline| {
            if self.pipelines.get(&pipeline.name).is_none_or(|it| now - it.read_at > KEPT_FOR) {
                let runtimes = state.rows().compact(&keys::runtimes(&pipeline.name))?;
                self.learn(pipeline, &runtimes.unwrap_or_default(), now);
            }
            Ok(())
        });
        all(steps).map(drop)
    }
}
