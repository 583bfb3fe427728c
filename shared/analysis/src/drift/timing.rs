//! How long each job takes, and how well that is known.

use serde::Serialize;
use tidegate_model::{Instant, Job, Millis, limits::GUESSED_COST};

use crate::cost::{Estimate, Runtimes, Sample, Shift};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Measured,
    Estimate,
    /// Given by the user for every job that would otherwise be guessed.
    Assumed,
    Guess,
}

/// The statistic of a job's runtimes that is used as its duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// As a job's cost: of the runs since the last lasting change, and recent ones weigh more.
    #[default]
    Mean,
    P50,
    P95,
}

#[derive(Clone, Debug)]
pub struct Timing {
    pub value: Millis,
    pub origin: Origin,
    /// How many successful runs were measured.
    pub runs: u32,
    /// Single runtimes, which show the spread.
    pub samples: Vec<Millis>,
    /// How long failed attempts held a slot, per successful run.
    pub lost_to_retries: Millis,
    /// The lasting change that `value` follows.
    pub shift: Option<Shift>,
    /// For a job whose shards come from a list: how many it has lately had. Otherwise 1.
    pub shards: u32,
}

impl Timing {
    /// For a job with no history: its estimate, else `assumed`, else a guess.
    pub fn stated(job: &Job, assumed: Option<Millis>) -> Self {
        let (value, origin) = match (job.estimate, assumed) {
            (Some(estimate), _) => (estimate, Origin::Estimate),
            (None, Some(assumed)) => (assumed, Origin::Assumed),
            (None, None) => (GUESSED_COST, Origin::Guess),
        };
        let lost_to_retries = Millis::ZERO;
        Self {
            value,
            origin,
            runs: 0,
            samples: Vec::new(),
            lost_to_retries,
            shift: None,
            shards: 1,
        }
    }

    /// The job's cost as the scheduler knows it, if it has a history.
    pub fn recent(job: &Job, runtimes: &Runtimes, now: Instant) -> Option<Self> {
        let history = runtimes.history(job)?;
        let Estimate { value, shift, .. } = history.successes.estimate(now)?;
        let runs = history.successes.count(now);
        let failed: Millis =
            history.failures.samples(now).map(|one| one.value * one.count.into()).sum();
        // A run that never succeeded held its slots instead of a success, and not on top of one.
        let attempts = runs.saturating_add(history.failures.count(now));
        let failed_runs = attempts.div_ceil(job.retries + 1).saturating_sub(runs);
        let lost = (failed - value * failed_runs.into()).max(Millis::ZERO);
        let lost_to_retries = Millis(lost.0 / i64::from((runs + failed_runs).max(1)));
        let samples = history.successes.singles(now);
        let shards = runtimes.shard_count(job, now);
        Some(Self {
            value,
            origin: Origin::Measured,
            runs,
            samples,
            lost_to_retries,
            shift,
            shards,
        })
    }

    /// From single attempts: when each success ended and how long it took, and the failures' total.
    pub fn of_attempts(
        successes: &[(Instant, Millis)],
        failed: Millis,
        statistic: Statistic,
    ) -> Option<Self> {
        let mut samples: Vec<_> = successes.iter().map(|(_, runtime)| *runtime).collect();
        samples.sort();
        let (value, shift) = match statistic {
            Statistic::Mean => Estimate::of(&Sample::in_order(successes))
                .map(|estimate| (estimate.value, estimate.shift))?,
            Statistic::P50 => (percentile(&samples, 50)?, None),
            Statistic::P95 => (percentile(&samples, 95)?, None),
        };
        let runs = u32::try_from(samples.len()).ok()?;
        let lost_to_retries = Millis(failed.0 / i64::from(runs.max(1)));
        Some(Self {
            value,
            origin: Origin::Measured,
            runs,
            samples,
            lost_to_retries,
            shift,
            shards: 1,
        })
    }
}

/// The smallest of the ascending values that at least `percent` of them do not exceed.
pub(super) fn percentile<T: Copy>(ascending: &[T], percent: usize) -> Option<T> {
    ascending.get((ascending.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}
