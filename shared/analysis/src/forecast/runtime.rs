//! How long a job takes and how often it fails, as far as its history shows.

use std::f64::consts::TAU;

use fastrand::Rng;
use tidegate_model::{Instant, Job, Millis};

use crate::cost::{History, Series};

/// Fewer measurements say nothing about the spread.
const MIN_SPREAD_SAMPLES: usize = 3;
/// One wild run must not make every forecast wild.
const MAX_SPREAD: f64 = 1.0;
/// This many spreads past its usual time, a job's history no longer describes it.
const OUTLIER: f64 = 5.0;

/// A lognormal length of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runtime {
    pub mean: Millis,
    /// The standard deviation of its logarithm; 0 where there is too little history.
    pub spread: f64,
}

impl Runtime {
    pub fn fixed(mean: Millis) -> Self {
        Self { mean, spread: 0.0 }
    }

    pub fn measured(series: &Series, now: Instant) -> Option<Self> {
        let mean = series.mean(now)?.max(Millis::ZERO);
        Some(Self { mean, spread: spread(&series.singles(now)) })
    }

    /// The mean length, given that `elapsed` has passed already.
    pub fn expected(self, elapsed: Millis) -> Millis {
        let length = match self.deviations(elapsed) {
            Some(past) if past > -OUTLIER => {
                scaled(self.mean, normal_tail(past - self.spread) / normal_tail(past))
            }
            _ => self.mean,
        };
        length.max(self.least(elapsed))
    }

    /// One possible length, given that `elapsed` has passed already.
    pub fn draw(self, elapsed: Millis, rng: &mut Rng) -> Millis {
        let length = self.deviations(elapsed).map_or(self.mean, |past| {
            scaled(self.mean, (self.spread * (normal_above(past, rng) - self.spread / 2.0)).exp())
        });
        length.max(self.least(elapsed))
    }

    /// Where `elapsed` lies in the distribution, if the distribution has anything to say.
    fn deviations(self, elapsed: Millis) -> Option<f64> {
        let ratio = elapsed.0.max(0) as f64 / self.mean.0 as f64;
        let past = ratio.ln() / self.spread + self.spread / 2.0;
        (self.spread > 0.0 && self.mean > Millis::ZERO && past < OUTLIER).then_some(past)
    }

    /// A job that has overrun is not about to end: it is given a quarter of its overrun more.
    fn least(self, elapsed: Millis) -> Millis {
        elapsed + Millis((elapsed - self.mean).0.max(0) / 4)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    pub left: u32,
    /// The chance that one attempt fails.
    pub failure_rate: f64,
    /// How long a failing attempt holds its slots.
    pub lost: Millis,
    /// The wait before the next retry; it doubles with each further one.
    pub delay: Millis,
}

impl Retries {
    pub fn measured(history: &History, now: Instant) -> Self {
        let count = |series: &Series| f64::from(series.count(now));
        let failures = count(&history.failures);
        let successes = count(&history.successes);
        Self {
            // One imagined success keeps a single failure from meaning that it always fails.
            failure_rate: failures / (failures + successes + 1.0),
            lost: history.failures.mean(now).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// For `job`, once `failed` of its attempts have failed.
    #[must_use]
    pub fn left_to(self, job: &Job, failed: u32) -> Self {
        let delay = job.retry_delay * (1 << failed.min(20));
        Self { left: job.retries.saturating_sub(failed), delay, ..self }
    }

    /// The chance that some attempt succeeds.
    pub fn chance(self) -> f64 {
        1.0 - self.failure_rate.powf(f64::from(self.left) + 1.0)
    }

    pub(super) fn may_happen(self) -> bool {
        self.left > 0 && self.failure_rate > 0.0
    }
}

fn spread(lengths: &[Millis]) -> f64 {
    if lengths.len() < MIN_SPREAD_SAMPLES {
        return 0.0;
    }
    let count = lengths.len() as f64;
    let logs = || lengths.iter().map(|length| (length.0.max(1) as f64).ln());
    let mean = logs().sum::<f64>() / count;
    let variance = logs().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
    // The cost is itself uncertain, and its weights leave about half of the runs counting.
    (variance * (1.0 + 2.0 / count)).sqrt().min(MAX_SPREAD)
}

pub(super) fn scaled(length: Millis, factor: f64) -> Millis {
    Millis((length.0 as f64 * factor).round() as i64)
}

/// The chance that a standard normal value exceeds `x` (Börjesson and Sundberg, within 0.3%).
pub(super) fn normal_tail(x: f64) -> f64 {
    let density = (-x * x / 2.0).exp() / TAU.sqrt();
    let tail = density / (0.661 * x.abs() + 0.339 * (x * x + 5.51).sqrt());
    if x < 0.0 { 1.0 - tail } else { tail }
}

/// A standard normal value of at least `floor`. Both loops accept over 30% of their draws.
pub(super) fn normal_above(floor: f64, rng: &mut Rng) -> f64 {
    loop {
        let radius_squared = -2.0 * (1.0 - rng.f64()).ln();
        let uniform = rng.f64();
        if floor < 0.5 {
            let value = radius_squared.sqrt() * (TAU * uniform).cos();
            if value >= floor {
                return value;
            }
        } else {
            // Marsaglia's method for the tail.
            let value = (floor * floor + radius_squared).sqrt();
            if uniform * value <= floor {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Runtime = Runtime { mean: Millis::hours(1), spread: 0.3 };

    #[test]
    fn draws_and_the_expected_length_agree_however_long_it_has_run() {
        let mut rng = Rng::with_seed(1);
        for elapsed in [-10, 0, 20, 60, 80, 120].map(Millis::minutes) {
            let draws: Vec<_> = (0..4000).map(|_| HOUR.draw(elapsed, &mut rng)).collect();
            assert!(draws.iter().all(|draw| *draw >= elapsed));
            let mean = draws.into_iter().sum::<Millis>().0 as f64 / 4000.0;
            let ratio = mean / HOUR.expected(elapsed).0 as f64;
            assert!((0.97..1.05).contains(&ratio), "{ratio} after {elapsed}");
        }
    }

    #[test]
    fn a_job_at_its_mean_is_expected_to_go_on() {
        assert_eq!(HOUR.expected(Millis::ZERO), Millis::hours(1));
        let left = HOUR.expected(Millis::hours(1)) - Millis::hours(1);
        assert!((Millis::minutes(15)..Millis::minutes(18)).contains(&left), "{left}");
    }

    #[test]
    fn a_job_far_past_its_history_is_given_a_quarter_of_its_overrun() {
        for runtime in [HOUR, Runtime::fixed(Millis::hours(1))] {
            assert_eq!(runtime.expected(Millis::hours(9)), Millis::hours(11));
            assert_eq!(runtime.draw(Millis::hours(9), &mut Rng::with_seed(1)), Millis::hours(11));
        }
    }
}
