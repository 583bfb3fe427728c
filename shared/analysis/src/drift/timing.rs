//! How long each job takes, and how well that is known.

use serde::Serialize;
use tidegate_model::{Instant, Job, Millis, limits::GUESSED_COST};

use crate::cost::{Runtimes, weighted_mean};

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
    /// Recent runs weigh more, as in a job's cost.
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
}

impl Timing {
    /// For a job with no history: its estimate, else `assumed`, else a guess.
    pub fn stated(job: &Job, assumed: Option<Millis>) -> Self {
        let (value, origin) = match (job.estimate, assumed) {
            (Some(estimate), _) => (estimate, Origin::Estimate),
            (None, Some(assumed)) => (assumed, Origin::Assumed),
            (None, None) => (GUESSED_COST, Origin::Guess),
        };
        Self { value, origin, runs: 0, samples: Vec::new(), lost_to_retries: Millis::ZERO }
    }

    /// The job's cost as the scheduler knows it, if it has a history.
    pub fn recent(job: &Job, runtimes: &Runtimes, now: Instant) -> Option<Self> {
        let history = runtimes.history(job)?;
        let value = history.successes.mean(now)?;
        let runs = history.successes.count(now);
        let failed = history.failures.samples(now).map(|one| one.value * one.count.into()).sum();
        Some(Self::measured(value, runs, history.successes.singles(now), failed))
    }

    /// From single attempts: when each success ended and how long it took, and the failures' total.
    pub fn of_attempts(
        successes: &[(Instant, Millis)],
        failed: Millis,
        statistic: Statistic,
    ) -> Option<Self> {
        let newest = successes.iter().map(|(at, _)| *at).max()?;
        let mut samples: Vec<_> = successes.iter().map(|(_, runtime)| *runtime).collect();
        samples.sort();
        let value = match statistic {
            Statistic::Mean => {
                weighted_mean(successes.iter().map(|&(at, took)| (at, took, 1)), newest)?
            }
            Statistic::P50 => percentile(&samples, 50)?,
            Statistic::P95 => percentile(&samples, 95)?,
        };
        Some(Self::measured(value, u32::try_from(samples.len()).ok()?, samples, failed))
    }

    fn measured(value: Millis, runs: u32, samples: Vec<Millis>, failed: Millis) -> Self {
        let lost_to_retries = Millis(failed.0 / i64::from(runs.max(1)));
        Self { value, origin: Origin::Measured, runs, samples, lost_to_retries }
    }
}

/// The smallest of the ascending values that at least `percent` of them do not exceed.
pub(super) fn percentile<T: Copy>(ascending: &[T], percent: usize) -> Option<T> {
    ascending.get((ascending.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}
