//! The change-point test: where a series of runtimes moves from one level to another.
//!
//! It is binary segmentation of the logarithms, with a penalty for each split. The noise is taken
//! from the series itself, so a daily or weekly pattern counts as noise, and not as changes.

use super::Sample;

/// Fewer runs in a row are outliers, and not a level.
const MIN_SAMPLES: usize = 3;
/// What a split must add to twice the log-likelihood. It trades the delay of a true detection
/// against false ones, both of which `tests/bench/drift-alerts` measures.
const PENALTY: f64 = 21.0;
const MAX_SPLITS: usize = 4;
/// The least noise that is assumed, as a standard deviation of the logarithm.
const MIN_NOISE: f64 = 0.02;
/// A run further than this many standard deviations from the usual is an outlier.
pub(super) const OUTLIER: f64 = 3.0;
/// Added to each runtime, so that a few milliseconds more are no large ratio.
const RESOLUTION_MS: f64 = 100.0;
/// Four fifths of the values of a standard normal variable are within this of zero.
const FOUR_FIFTHS_WITHIN: f64 = 1.2816;

pub(super) struct Levels {
    /// The index of the first sample of each level but the first, ascending.
    pub splits: Vec<usize>,
    /// The standard deviation of one run's logarithm.
    pub noise: f64,
}

pub(super) fn levels(samples: &[Sample]) -> Levels {
    let counts: Vec<_> = samples.iter().map(|sample| f64::from(sample.count.max(1))).collect();
    let log = |sample: &Sample| (sample.value.0.max(0) as f64 + RESOLUTION_MS).ln();
    let logs: Vec<_> = samples.iter().map(log).collect();
    let noise = noise(&logs, &counts);
    let splits = best_splits(&Sums::new(&without_outliers(&logs, &counts, noise), &counts));
    Levels { splits, noise }
}

/// From the differences between neighbours. The largest fifth, and at least the two that one outlier
/// makes, are left out.
fn noise(logs: &[f64], counts: &[f64]) -> f64 {
    let difference = |at: usize| {
        (logs[at] - logs[at - 1]).abs() / (counts[at].recip() + counts[at - 1].recip()).sqrt()
    };
    let mut differences: Vec<_> = (1..logs.len()).map(difference).collect();
    differences.sort_by(f64::total_cmp);
    let left_out = (differences.len() / 5).max(2);
    let largest = differences.iter().rev().nth(left_out).copied().unwrap_or_default();
    (largest / FOUR_FIFTHS_WITHIN).max(MIN_NOISE)
}

/// A Hampel filter: each value is kept near the median of the five around it. That removes one or
/// two outliers in a row, and leaves a step as it is.
fn without_outliers(logs: &[f64], counts: &[f64], noise: f64) -> Vec<f64> {
    let filtered = |at: usize| {
        let first = at.saturating_sub(2).min(logs.len().saturating_sub(5));
        let Some(mut around) = logs[first..].first_chunk::<5>().copied() else { return logs[at] };
        let usual = median(&mut around);
        let reach = OUTLIER * noise;
        // The logarithm of a mean exceeds the mean of the logarithms, which single runs show.
        let bias = noise * noise / 2.0 * (1.0 - counts[at].recip());
        logs[at].clamp(usual - reach, usual + reach) - bias
    };
    (0..logs.len()).map(filtered).collect()
}

/// The lower median, or 0 of nothing.
pub(super) fn median(values: &mut [f64]) -> f64 {
    match values.len() {
        0 => 0.0,
        length => *values.select_nth_unstable_by((length - 1) / 2, f64::total_cmp).1,
    }
}

/// Goes on past a split that is not worth its penalty, because a slow stretch that has ended is
/// explained only by two splits together.
fn best_splits(sums: &Sums) -> Vec<usize> {
    let length = sums.runs.len() - 1;
    let freedom = length.saturating_sub(2) as f64;
    let score = |residual: f64, splits: usize| {
        freedom * (residual.max(0.0) + freedom * MIN_NOISE.powi(2)).ln() + PENALTY * splits as f64
    };
    let mut residual = sums.squares - sums.explained(0, length);
    let mut best_score = score(residual, 0);
    let mut best = Vec::new();
    let mut bounds = vec![0, length];
    for splits in 1..=MAX_SPLITS {
        let gains = bounds.windows(2).flat_map(|level| sums.gains(level[0], level[1]));
        let Some((split, gain)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        bounds.insert(bounds.partition_point(|bound| *bound < split), split);
        residual -= gain;
        if score(residual, splits) < best_score {
            best_score = score(residual, splits);
            best = bounds[1..=splits].to_vec();
        }
    }
    best
}

/// Running totals, from which the fit of any stretch follows in constant time.
struct Sums {
    runs: Vec<f64>,
    logs: Vec<f64>,
    squares: f64,
}

impl Sums {
    fn new(logs: &[f64], counts: &[f64]) -> Self {
        let mut sums = Self { runs: vec![0.0], logs: vec![0.0], squares: 0.0 };
        for (at, (log, count)) in logs.iter().zip(counts).enumerate() {
            sums.runs.push(sums.runs[at] + count);
            sums.logs.push(sums.logs[at] + count * log);
            sums.squares += count * log * log;
        }
        sums
    }

    /// The part of the sum of squares that one level for `from..to` accounts for.
    fn explained(&self, from: usize, to: usize) -> f64 {
        (self.logs[to] - self.logs[from]).powi(2) / (self.runs[to] - self.runs[from]).max(1.0)
    }

    /// Each possible split of `from..to`, and by how much it lowers the residual.
    fn gains(&self, from: usize, to: usize) -> impl Iterator<Item = (usize, f64)> {
        let whole = self.explained(from, to);
        (from + MIN_SAMPLES..=to.saturating_sub(MIN_SAMPLES))
            .map(move |at| (at, self.explained(from, at) + self.explained(at, to) - whole))
    }
}
