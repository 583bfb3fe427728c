//! The start delay that runs really had, to compare with the one that λ predicts.

use serde::Serialize;
use tidegate_model::{Instant, Millis, Name};

const MIN_RUNS: usize = 3;
/// Only the latest runs count, so that a cure shows soon.
const MAX_RUNS: usize = 24;
/// A change of less than this share of the period per run is noise.
const STEADY_SHARE: f64 = 0.01;
/// A delay of less than this share of the period is no delay.
const ON_TIME_SHARE: f64 = 0.05;

#[derive(Clone, Debug, Serialize)]
pub struct Observed {
    /// The job whose starts were looked at.
    pub job: Name,
    pub runs: usize,
    /// From the latest run's opening to the job's start.
    pub delay_s: f64,
    pub growth_per_run_s: f64,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    OnTime,
    Constant,
    Growing,
    Shrinking,
}

pub(super) fn observe(
    job: &Name,
    starts: &[(Instant, Instant)],
    period_s: f64,
) -> Option<Observed> {
    let mut starts = starts.to_vec();
    starts.sort();
    starts.dedup_by_key(|(opens, _)| *opens);
    let starts = &starts[starts.len().saturating_sub(MAX_RUNS)..];
    let (first, _) = *starts.first().filter(|_| starts.len() >= MIN_RUNS)?;
    let point = |&(opens, started): &(Instant, Instant)| {
        let delay = (started - opens).max(Millis::ZERO);
        ((opens - first).as_seconds_f64() / period_s, delay.as_seconds_f64())
    };
    let points: Vec<_> = starts.iter().map(point).collect();
    let growth = median_slope(&points)?;
    let (_, delay_s) = *points.last()?;
    let pattern = if delay_s < period_s * ON_TIME_SHARE && growth < period_s * STEADY_SHARE {
        Pattern::OnTime
    } else if growth.abs() < period_s * STEADY_SHARE && !always_rises(&points) {
        Pattern::Constant
    } else if growth > 0.0 {
        Pattern::Growing
    } else {
        Pattern::Shrinking
    };
    let growth_per_run_s = (growth * 1000.0).round() / 1000.0;
    Some(Observed { job: job.clone(), runs: points.len(), delay_s, growth_per_run_s, pattern })
}

/// However slow, a rise in each of this many runs is no noise.
fn always_rises(points: &[(f64, f64)]) -> bool {
    points.len() >= 6 && points.windows(2).all(|pair| pair[1].1 > pair[0].1)
}

/// The median of the slopes between all pairs of points, which a few outliers do not move.
pub(super) fn median_slope(points: &[(f64, f64)]) -> Option<f64> {
    let pairs =
        points.iter().enumerate().flat_map(|(i, a)| points[..i].iter().map(move |b| (a, b)));
    let apart = pairs.filter(|(a, b)| a.0 != b.0);
    let mut slopes: Vec<_> = apart.map(|(a, b)| (a.1 - b.1) / (a.0 - b.0)).collect();
    slopes.sort_by(f64::total_cmp);
    super::timing::percentile(&slopes, 50)
}
