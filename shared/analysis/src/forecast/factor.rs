//! The factor by which all of a night's jobs are slower or faster than usual.
//!
//! A runtime is modelled as the job's cost, times a lognormal factor that the night's jobs share,
//! times lognormal noise of its own. History says how much the factor varies between nights, and
//! tonight's jobs say where in that range tonight is, or that it is outside.

use std::{cmp::Reverse, f64::consts::TAU};

use fastrand::Rng;
use tidegate_model::{Calendar, Instant, Millis};

use super::runtime::{Runtime, normal_above, normal_tail, scaled};
use crate::cost::Series;

/// Further jobs add little to an estimate, and each may cost a read.
pub const MAX_OBSERVED_JOBS: usize = 40;
/// With fewer past runs, jobs move together by chance too often.
const MIN_RUNS: usize = 5;
/// The chance of a night that is slower than history explains. There is no such allowance for fast
/// nights: padded estimates would make a forecast too hopeful.
const UNUSUAL_NIGHT: f64 = 0.02;
/// The chance that a job's runtime has a cause of its own, and says nothing about the night.
const OUTLIER: f64 = 0.05;
/// The spreads of an unusual night's factor, and of an outlier.
const UNUSUAL_SPREAD: f64 = 0.7;
const OUTLIER_SPREAD: f64 = 1.5;
/// No job is taken to be steadier than this, even one that has never varied or has no history.
const MIN_NOISE: f64 = 0.1;
/// However closely jobs have moved together, each keeps this share of its spread as its own.
const MIN_OWN_SHARE: f64 = 0.3;
/// Likelihoods are summed at this many points on each side of a normal distribution, up to four
/// standard deviations out.
const POINTS: i32 = 80;

/// A job of tonight that has begun.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub usual: Runtime,
    /// Its runtime, or the time so far.
    pub elapsed: Millis,
    pub finished: bool,
}

/// Keeps at most `limit` jobs, and long ones before short ones, whose times are mostly start-up.
///
/// Only the order of magnitude counts. Among like jobs the highest costs are those that are
/// overestimated, and they would make every night look fast.
pub fn keep_costliest<T>(jobs: &mut Vec<T>, limit: usize, cost: impl Fn(&T) -> Millis) {
    jobs.sort_by_key(|job| Reverse(cost(job).0.checked_ilog10()));
    jobs.truncate(limit);
}

/// What is known of the factor. The default is a factor of exactly 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SharedFactor {
    /// The mean and the standard deviation of its logarithm.
    shift: f64,
    uncertainty: f64,
    /// The standard deviation of its logarithm over past nights, which is part of each job's spread.
    past_spread: f64,
}

impl SharedFactor {
    /// Before anything is known about tonight.
    pub fn usual(past_spread: f64) -> Self {
        Self { shift: 0.0, uncertainty: past_spread, past_spread }
    }

    /// As [`Self::usual`], from the covariance of a pipeline's jobs. Runtimes are taken to be of one
    /// run if they were measured within one period of `calendar`.
    pub fn measured<'a>(
        jobs: impl IntoIterator<Item = &'a Series>,
        calendar: &Calendar,
        now: Instant,
    ) -> Self {
        let mut residuals: Vec<_> = jobs.into_iter().flat_map(|job| residuals(job, now)).collect();
        residuals.sort_by_key(|(at, _)| *at);
        let mut covariances = Vec::new();
        let mut rest = &residuals[..];
        while let Some((first, _)) = rest.first() {
            let end = calendar.first_ending_after(*first).end;
            let (run, later) = rest.split_at(rest.partition_point(|(at, _)| *at < end).max(1));
            let sum: f64 = run.iter().map(|(_, residual)| residual).sum();
            let squares: f64 = run.iter().map(|(_, residual)| residual * residual).sum();
            let pairs = run.len() * (run.len() - 1);
            covariances.extend((pairs > 0).then(|| (sum * sum - squares) / pairs as f64));
            rest = later;
        }
        if covariances.len() < MIN_RUNS {
            return Self::default();
        }
        let runs = covariances.len() as f64;
        let covariance = covariances.iter().sum::<f64>().max(0.0) / (runs - 1.0);
        // As for a job's spread: the costs are themselves uncertain.
        Self::usual((covariance * (1.0 + 2.0 / runs)).sqrt())
    }

    /// The posterior, given tonight's jobs. The fewer and noisier they are, the nearer it stays to 1.
    #[must_use]
    pub fn given(self, observations: &[Observation]) -> Self {
        let mut readings: Vec<_> = observations.iter().filter_map(|it| self.reading(it)).collect();
        cap_extreme(&mut readings, 1.0);
        cap_extreme(&mut readings, -1.0);
        if readings.is_empty() {
            return self;
        }
        // A job's own noise is itself a rough estimate, and one that came out low by chance would
        // get too much weight. So none is taken to be steadier than the median job.
        readings.sort_by(|a, b| a.noise.total_cmp(&b.noise));
        let median = readings[readings.len() / 2].noise;
        readings.iter_mut().for_each(|it| it.noise = it.noise.max(median));
        let usual = Posterior::new(&readings, self.past_spread, -POINTS);
        let unusual = Posterior::new(&readings, UNUSUAL_SPREAD, 0);
        let is_unusual = unusual.evidence * UNUSUAL_NIGHT > usual.evidence * (1.0 - UNUSUAL_NIGHT);
        let Posterior { mean, variance, .. } = if is_unusual { unusual } else { usual };
        Self { shift: mean, uncertainty: variance.sqrt(), ..self }
    }

    /// How many times its cost a job is expected to take.
    pub fn expected(self) -> f64 {
        (self.shift + (self.uncertainty.powi(2) - self.past_spread.powi(2)) / 2.0).exp()
    }

    /// A job's runtime tonight, with the uncertainty of the factor as part of its spread.
    pub fn applied_to(self, usual: Runtime) -> Runtime {
        let spread = self.own_spread(usual).hypot(self.uncertainty);
        Runtime { mean: scaled(usual.mean, self.expected()), spread }
    }

    /// A job's runtime on a night that is `deviations` standard deviations slower than expected.
    pub(super) fn applied_at(self, usual: Runtime, deviations: f64) -> Runtime {
        let log = self.shift + self.uncertainty * deviations - self.past_spread.powi(2) / 2.0;
        Runtime { mean: scaled(usual.mean, log.exp()), spread: self.own_spread(usual) }
    }

    /// How slow the night is in that play, for [`Self::applied_at`].
    pub(super) fn deviations_in(play: u64) -> f64 {
        normal_above(f64::NEG_INFINITY, &mut Rng::with_seed(!play))
    }

    pub(super) fn is_uncertain(self) -> bool {
        self.uncertainty > 0.0
    }

    fn own_spread(self, usual: Runtime) -> f64 {
        let variance = usual.spread.powi(2) - self.past_spread.powi(2);
        variance.max(0.0).sqrt().max(usual.spread * MIN_OWN_SHARE)
    }

    fn reading(self, observation: &Observation) -> Option<Reading> {
        let Observation { usual, elapsed, finished } = *observation;
        let own = self.own_spread(usual);
        let ratio = elapsed.0 as f64 / usual.mean.0 as f64;
        // A cost is a mean, which lies above the median of a lognormal runtime.
        let log = ratio.ln() + (own.powi(2) + self.past_spread.powi(2)) / 2.0;
        log.is_finite().then_some(Reading { log, noise: own.max(MIN_NOISE), finished })
    }
}

/// When each single runtime was measured, and how far its logarithm is from the job's mean. One
/// wild run counts for no more than a factor of e.
fn residuals(job: &Series, now: Instant) -> Vec<(Instant, f64)> {
    let logs: Vec<_> = job.singles(now).iter().map(|it| (it.0.max(1) as f64).ln()).collect();
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    let singles = job.samples(now).filter(|sample| sample.count == 1);
    let times: Vec<_> = singles.map(|sample| sample.at()).collect();
    let newest_first = times.into_iter().rev().zip(logs.into_iter().rev());
    newest_first.map(|(at, log)| (at, (log - mean).clamp(-1.0, 1.0))).collect()
}

/// One job's measurement of the factor's logarithm; a lower bound if the job is still running.
#[derive(Clone, Copy)]
struct Reading {
    log: f64,
    noise: f64,
    finished: bool,
}

impl Reading {
    fn likelihood(self, log_factor: f64) -> f64 {
        let within = |spread: f64| {
            let deviations = (self.log - log_factor) / spread;
            if self.finished { density(deviations) / spread } else { normal_tail(deviations) }
        };
        // The floor keeps a product of many from becoming zero.
        ((1.0 - OUTLIER) * within(self.noise) + OUTLIER * within(OUTLIER_SPREAD)).max(1e-4)
    }
}

/// Makes the slowest job (`side` 1) or the fastest (−1) no more extreme than the next, and leaves
/// it out if no other is on its side of usual. So one job alone never moves the factor.
fn cap_extreme(readings: &mut Vec<Reading>, side: f64) {
    // A running job can be known to be slow, but not to be fast.
    let is_on_side = |it: &Reading| it.log * side > 0.0 && (it.finished || side > 0.0);
    let mut places: Vec<_> = (0..readings.len()).filter(|at| is_on_side(&readings[*at])).collect();
    places.sort_by(|a, b| readings[*b].log.abs().total_cmp(&readings[*a].log.abs()));
    match places[..] {
        [] => {}
        [only] => _ = readings.remove(only),
        [first, second, ..] => readings[first].log = readings[second].log,
    }
}

/// Of the factor's logarithm, under one prior.
struct Posterior {
    /// How likely the readings are under that prior.
    evidence: f64,
    mean: f64,
    variance: f64,
}

impl Posterior {
    /// The prior is normal around 0. With `first_point` 0, it is only the upper half of that.
    fn new(readings: &[Reading], spread: f64, first_point: i32) -> Self {
        let [mut priors, mut weights, mut sum, mut squares] = [0.0; 4];
        for point in first_point..=POINTS {
            let deviations = 4.0 * f64::from(point) / f64::from(POINTS);
            let log = spread * deviations;
            let likelihood: f64 = readings.iter().map(|reading| reading.likelihood(log)).product();
            let weight = density(deviations) * likelihood;
            priors += density(deviations);
            weights += weight;
            sum += weight * log;
            squares += weight * log * log;
        }
        if weights <= 0.0 {
            return Self { evidence: 0.0, mean: 0.0, variance: spread * spread };
        }
        let mean = sum / weights;
        let variance = (squares / weights - mean * mean).max(0.0);
        Self { evidence: weights / priors, mean, variance }
    }
}

fn density(deviations: f64) -> f64 {
    (-deviations * deviations / 2.0).exp() / TAU.sqrt()
}
