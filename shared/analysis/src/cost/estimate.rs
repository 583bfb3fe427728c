//! What a job takes today: the mean of its runs since their last lasting change.

use std::ops::Range;

use tidegate_model::Millis;

use super::{
    Sample, Shift,
    change_point::{Levels, OUTLIER, levels, median},
};

/// A run this much older than another weighs half as much.
const HALF_LIFE: Millis = Millis::days(7);
/// A smaller change is left to the weighted mean, however certain it is.
const MIN_RATIO: f64 = 1.1;
/// With fewer samples, none can be called an outlier.
const MIN_SAMPLES_FOR_OUTLIER: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub value: Millis,
    pub shift: Option<Shift>,
    /// The samples of the level before the current one, which begins at its end.
    pub(super) earlier: Range<usize>,
}

impl Estimate {
    /// `samples` are oldest first.
    pub fn of(samples: &[Sample]) -> Option<Self> {
        let Levels { splits, noise } = levels(samples);
        let noise = (samples.len() >= MIN_SAMPLES_FOR_OUTLIER).then_some(noise);
        for (place, &split) in splits.iter().enumerate().rev() {
            let earlier = splits[..place].last().copied().unwrap_or(0)..split;
            let old = &samples[earlier.clone()];
            let new = &samples[split..];
            let from = level(old, noise)?;
            let to = level(new, noise)?;
            if from.max(to).0 as f64 > from.min(to).0 as f64 * MIN_RATIO {
                let shift = Shift::new(old, from, new, to);
                return Some(Self { value: to, shift, earlier });
            }
        }
        Some(Self { value: level(samples, noise)?, shift: None, earlier: 0..0 })
    }
}

/// The recency-weighted mean, with the longest run capped if `noise` is known.
fn level(samples: &[Sample], noise: Option<f64>) -> Option<Millis> {
    let mut samples = samples.to_vec();
    if let Some(noise) = noise {
        cap_longest(&mut samples, noise);
    }
    weighted_mean(&samples)
}

/// Only the longest run is capped, and no lower than the next. Long runs that recur, such as a
/// weekly full load, add to a backlog, so they must count in full.
fn cap_longest(samples: &mut [Sample], noise: f64) {
    let usual = median(&mut samples.iter().map(|each| each.value.0 as f64).collect::<Vec<_>>());
    // A merged sample spreads an outlier over its runs, so it is their total that is compared.
    let excess = |sample: &Sample| (sample.value.0 as f64 - usual) * f64::from(sample.count);
    let longest =
        (0..samples.len()).max_by(|&a, &b| excess(&samples[a]).total_cmp(&excess(&samples[b])));
    let Some(longest) = longest else { return };
    let count = f64::from(samples[longest].count.max(1));
    let by_chance = usual.max(0.0) * (OUTLIER * noise).exp_m1() * count.sqrt();
    let others = samples.iter().enumerate().filter(|(at, _)| *at != longest);
    let allowed = others.map(|(_, sample)| excess(sample)).fold(by_chance, f64::max);
    if excess(&samples[longest]) > allowed {
        samples[longest].value = Millis((usual + allowed / count).round() as i64);
    }
}

pub(super) fn weighted_mean(samples: &[Sample]) -> Option<Millis> {
    let newest = samples.last()?.at();
    let mut sum = 0.0;
    let mut weights = 0.0;
    for sample in samples {
        let half_lives = (newest - sample.at()).0 as f64 / HALF_LIFE.0 as f64;
        let weight = f64::from(sample.count) * (-half_lives).exp2();
        sum += weight * sample.value.0 as f64;
        weights += weight;
    }
    (weights > 0.0).then(|| Millis((sum / weights).round() as i64))
}
