//! Whether a job is later in each run than in the one before, from its observed times alone.
//!
//! A pause, an outage or one very long run makes a single jump, after which the delay shrinks. So
//! no single run may account for the growth.

use tidegate_model::{Instant, Millis};

/// How many of a job's latest runs are looked at.
pub const DELAY_RUNS: usize = 48;
/// The delay must have grown by this many periods...
const GROWTH_PERIODS: f64 = 1.5;
/// ...and by this many times what it also falls from one run to the next, which is its noise.
const GROWTH_OVER_NOISE: f64 = 2.5;
/// It must also outgrow what has lately cleared by itself, such as yesterday's busy hours. That asks
/// for no more than a few periods, or an outage would hide the backlog that follows it.
const GROWTH_OVER_CLEARED: f64 = 1.5;
const MAX_CLEARED_PERIODS: i64 = 3;
/// One run counts for at most this share of that growth, so it takes at least three.
const MAX_SHARE: f64 = 0.45;
const MIN_STEPS: usize = 3;
/// A delay that has not risen in this many runs is not growing.
const RECENT_RUNS: usize = 4;
/// A rise, or a fall, in each of this many runs in a row is no chance.
const STREAK: usize = 8;
/// Such a rise counts once it adds up to this or to a period, so a daily job need not be a day late.
const STREAK_GROWTH: Millis = Millis::hours(1);
/// A backlog is over when it has shrunk by this many periods, or had no new peak in this many runs.
const SHRUNK_PERIODS: i64 = 3;
const LEVEL_RUNS: usize = 24;

/// How long after its run was due to open a job started, or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub due: Instant,
    pub late: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delays {
    /// Oldest run first.
    pub seen: Vec<Delay>,
    /// The next run, if it is open: it will be at least this late.
    pub pending: Option<Delay>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The delay before it grew.
    pub usual: Millis,
    /// The last run before the clearest part of the growth, which the rest describes.
    pub from: Delay,
    pub late: Millis,
    pub runs: usize,
    pub per_run: Millis,
}

/// A hint, from a job's end times alone, that its [`Delays`] are worth reading: each of the last
/// ones lies further into its period than the one before. Times that are kept to the minute may tie.
pub fn ends_steadily_later(ends: &[Instant], period_start: impl Fn(Instant) -> Instant) -> bool {
    let Some(ends) = ends.last_chunk::<STREAK>() else { return false };
    let offsets = ends.iter().map(|end| *end - period_start(*end));
    offsets.clone().is_sorted() && offsets.clone().next() < offsets.clone().next_back()
}

/// The least growth that can be a backlog.
fn least_growth(period: Millis) -> Millis {
    period.min(STREAK_GROWTH)
}

impl Delays {
    /// The pending run says something only once it is later than the one before.
    fn points(&self) -> Vec<Delay> {
        let seen = &self.seen[self.seen.len().saturating_sub(DELAY_RUNS)..];
        let is_later = |next: &Delay| seen.last().is_some_and(|last| next.late > last.late);
        seen.iter().copied().chain(self.pending.filter(is_later)).collect()
    }

    pub fn latest(&self) -> Option<Delay> {
        self.points().pop()
    }

    /// Growth that is still going on. Runs that were due before `not_before` only show the noise.
    pub fn growth(&self, period: Millis, not_before: Option<Instant>) -> Option<Growth> {
        let points = self.points();
        let cleared = largest_fall(&points).min(period * MAX_CLEARED_PERIODS);
        let unusual =
            (noise(&points) * GROWTH_OVER_NOISE).max(cleared.0 as f64 * GROWTH_OVER_CLEARED);
        let points = &points[points.partition_point(|point| Some(point.due) < not_before)..];
        let first = steep_rise(points, unusual.max(period.0 as f64 * GROWTH_PERIODS))
            .or_else(|| steady_rise(points, unusual.max(least_growth(period).0 as f64)))?;
        let risen = clearest_rise(&points[first..]);
        let last = *risen.last()?;
        let known = if Some(last) == self.pending { &risen[..risen.len() - 1] } else { risen };
        let per_run = capped_sum(&steps(known), f64::INFINITY) / (known.len() - 1).max(1) as f64;
        Some(Growth {
            usual: points[first].late,
            from: risen[0],
            late: last.late,
            runs: risen.len() - 1,
            per_run: Millis(per_run.round() as i64),
        })
    }

    /// Whether a delay that grew from `usual` is back there, is shrinking, or has levelled off.
    pub fn has_stopped_growing(&self, usual: Millis, period: Millis) -> bool {
        let points = self.points();
        // Of equal delays, the first is the peak.
        let peak = points.iter().enumerate().rev().max_by_key(|(_, point)| point.late);
        let (Some((peak_at, peak)), Some(last)) = (peak, points.last()) else { return false };
        let falls = steps(&points).iter().rev().take_while(|step| **step < 0.0).count();
        last.late - usual <= Millis(least_growth(period).0 / 2)
            || peak.late - last.late >= period * SHRUNK_PERIODS
            || falls >= STREAK
            || points.len() - peak_at > LEVEL_RUNS
    }
}

/// The change from each run to the next, in milliseconds.
fn steps(points: &[Delay]) -> Vec<f64> {
    points.windows(2).map(|pair| (pair[1].late - pair[0].late).0 as f64).collect()
}

fn second_largest(values: impl Iterator<Item = f64>) -> f64 {
    let top_two =
        |(first, second): (f64, f64), value: f64| (first.max(value), second.max(first.min(value)));
    values.fold((0.0, 0.0), top_two).1
}

/// The largest fall is left out, as it may be the end of an outlier.
fn noise(points: &[Delay]) -> f64 {
    second_largest(steps(points).iter().map(|step| -step))
}

/// From any run to any later one.
fn largest_fall(points: &[Delay]) -> Millis {
    let falls = points.iter().scan(Millis::ZERO, |peak, point| {
        *peak = point.late.max(*peak);
        Some(*peak - point.late)
    });
    falls.max().unwrap_or_default()
}

/// No step counts for more than `cap`, and the largest for no more than the next.
fn capped_sum(steps: &[f64], cap: f64) -> f64 {
    let cap = cap.min(second_largest(steps.iter().copied()));
    steps.iter().map(|step| step.min(cap)).sum()
}

/// Where the largest rise to the last point began, if it is at least `needed`.
fn steep_rise(points: &[Delay], needed: f64) -> Option<usize> {
    let (last, earlier) = points.split_last()?;
    if earlier[earlier.len().saturating_sub(RECENT_RUNS)..].iter().all(|it| it.late >= last.late) {
        return None;
    }
    let steps = steps(points);
    let firsts = (0..earlier.len()).rev().take_while(|&first| earlier[first].late <= last.late);
    let rises = firsts.filter_map(|first| {
        // The noise after a jump may be as much larger as the delay is.
        let needed = steps[first..].iter().copied().fold(needed, f64::max);
        let rise = capped_sum(&steps[first..], needed * MAX_SHARE);
        (rise >= needed).then_some((rise, first))
    });
    rises.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map(|(_, first)| first)
}

/// A rise is largest from a run that was early by chance, which may be long before the growth. This
/// is its end that stands out most from noise, which adds up as the root of the number of runs.
fn clearest_rise(points: &[Delay]) -> &[Delay] {
    let clarity = |points: &[Delay]| {
        let steps = steps(points);
        capped_sum(&steps, f64::INFINITY) / (steps.len() as f64).sqrt()
    };
    let ends = (0..points.len().saturating_sub(MIN_STEPS)).map(|first| &points[first..]);
    ends.max_by(|a, b| clarity(a).total_cmp(&clarity(b))).unwrap_or(points)
}

/// Where an unbroken rise to the last point began, if it is long and large enough.
fn steady_rise(points: &[Delay], needed: f64) -> Option<usize> {
    let steps = steps(points);
    let rises = steps.iter().rev().take_while(|step| **step > 0.0).count();
    let first = steps.len() - rises;
    let rise = capped_sum(&steps[first..], f64::INFINITY);
    (rises >= STREAK && rise >= needed).then_some(first)
}
