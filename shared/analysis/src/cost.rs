//! Recent runtimes, and the cost that follows from them.

mod change_point;
mod estimate;
mod shift;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_model::{
    Instant, Job, Millis, Name,
    limits::{COST_WINDOW, GUESSED_COST},
    name,
};

pub use self::{estimate::Estimate, shift::Shift};

/// Beyond this, older samples are merged, so an hourly job stores little more than a daily one.
const MAX_SAMPLES: usize = 48;
/// The newest samples are never merged.
const KEPT_SINGLE: usize = 16;
/// Samples are merged only within a block of two days, so that runs leave the window on time.
const BLOCK_MINUTES: u32 = 2 * 24 * 60;
/// A time further in the future was stored while a clock was wrong, and is ignored.
pub const MAX_CLOCK_SKEW: Millis = Millis::hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub value: Millis,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Measured { runs: u32 },
    Estimate,
    Guess,
}

impl Cost {
    /// The cost of a job with no history.
    pub fn stated(job: &Job) -> Self {
        match job.estimate {
            Some(value) => Self { value, origin: Origin::Estimate },
            None => Self { value: GUESSED_COST, origin: Origin::Guess },
        }
    }
}

/// The mean of `count` successive measurements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    minute: u32,
    pub value: Millis,
    pub count: u32,
}

impl Sample {
    fn single(at: Instant, value: Millis) -> Self {
        Self { minute: u32::try_from(at.0 / 60_000).unwrap_or_default(), value, count: 1 }
    }

    /// Oldest first. Measurements of the same instant have no order, so they share a sample.
    pub fn in_order(measurements: &[(Instant, Millis)]) -> Vec<Self> {
        let mut measurements = measurements.to_vec();
        measurements.sort();
        let merged = |same: &[(Instant, Millis)]| {
            let total: Millis = same.iter().map(|(_, value)| *value).sum();
            let count = u32::try_from(same.len()).unwrap_or(u32::MAX);
            Self { count, ..Self::single(same[0].0, Millis(total.0 / i64::from(count))) }
        };
        measurements.chunk_by(|a, b| a.0 == b.0).map(merged).collect()
    }

    pub fn at(&self) -> Instant {
        Instant(0) + Millis::minutes(self.minute.into())
    }
}

/// Measurements of the last 30 days, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<Sample>);

impl Series {
    pub fn record(&mut self, at: Instant, value: Millis) {
        self.record_mean(at, value, 1);
    }

    /// The mean of `count` measurements that were made together.
    pub fn record_mean(&mut self, at: Instant, value: Millis, count: u32) {
        let new = Sample { count, ..Sample::single(at, value) };
        let place = self.0.partition_point(|sample| sample.minute <= new.minute);
        self.0.insert(place, new);
        self.forget_before(at - COST_WINDOW);
        if self.0.len() > MAX_SAMPLES {
            self.merge_a_pair();
        }
        debug_assert!(self.0.is_sorted_by_key(|sample| sample.minute));
    }

    fn forget_before(&mut self, oldest: Instant) {
        self.0.retain(|sample| sample.at() >= oldest);
    }

    /// The neighbours with the fewest runs for their age. So the detail fades gradually, and
    /// yesterday's busy hours still show the change-point test what is usual.
    fn pair_to_merge(&self) -> Option<usize> {
        // The runs on both sides of a change stay single, because they date it.
        let split = Estimate::of(&self.0).filter(|it| it.shift.is_some()).map(|it| it.earlier.end);
        let dates_change = |first: usize| split.is_some_and(|at| (first..=first + 2).contains(&at));
        let block = |at: usize| self.0[at].minute / BLOCK_MINUTES;
        let mut later_runs = KEPT_SINGLE as f64;
        let mut shares = Vec::new();
        for first in (0..self.0.len().saturating_sub(KEPT_SINGLE + 1)).rev() {
            let [older, newer] = [first, first + 1].map(|at| f64::from(self.0[at].count));
            if block(first) == block(first + 1) && !dates_change(first) {
                shares.push((first, (older + newer) / later_runs));
            }
            later_runs += newer;
        }
        shares.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map(|(first, _)| first)
    }

    fn merge_a_pair(&mut self) {
        let Some(first) = self.pair_to_merge() else { return };
        let old = self.0.remove(first);
        let new = &mut self.0[first];
        let count = old.count.saturating_add(new.count);
        let share = f64::from(old.count) / f64::from(count);
        new.value += Millis(((old.value - new.value).0 as f64 * share).round() as i64);
        new.minute -= (f64::from(new.minute - old.minute) * share) as u32;
        new.count = count;
    }

    fn window(&self, now: Instant) -> &[Sample] {
        let recent = &self.0[self.0.partition_point(|sample| sample.at() < now - COST_WINDOW)..];
        &recent[..recent.partition_point(|sample| sample.at() <= now + MAX_CLOCK_SKEW)]
    }

    pub fn samples(&self, now: Instant) -> impl Iterator<Item = &Sample> {
        self.window(now).iter()
    }

    /// The measurements that are still kept one by one: the ones that show the spread. Those from
    /// before a change are scaled to the current level, or the change would look like spread.
    pub fn singles(&self, now: Instant) -> Vec<Millis> {
        let Some(Estimate { shift, earlier, .. }) = self.estimate(now) else { return Vec::new() };
        let ratio = shift.map_or(1.0, |shift| shift.to.0 as f64 / shift.from.0.max(1) as f64);
        let scaled = |(at, sample): (usize, &Sample)| match earlier.contains(&at) {
            true => Millis((sample.value.0 as f64 * ratio).round() as i64),
            false => sample.value,
        };
        let samples = self.samples(now).enumerate().skip(earlier.start);
        samples.filter(|(_, sample)| sample.count == 1).map(scaled).collect()
    }

    pub fn count(&self, now: Instant) -> u32 {
        self.samples(now).fold(0, |count, sample| count.saturating_add(sample.count))
    }

    pub fn estimate(&self, now: Instant) -> Option<Estimate> {
        Estimate::of(self.window(now))
    }

    /// The recency-weighted mean since the last lasting change: see [`Estimate`].
    pub fn mean(&self, now: Instant) -> Option<Millis> {
        self.estimate(now).map(|estimate| estimate.value)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Runtimes of successful attempts.
    pub successes: Series,
    /// How long failed attempts held their slots.
    pub failures: Series,
    /// For an external job: from its period's end to its success.
    pub arrivals: Series,
}

/// The recent history of one pipeline's jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runtimes(BTreeMap<Name, History>);

impl Runtimes {
    pub fn history(&self, job: &Job) -> Option<&History> {
        by_any_name(&self.0, job)
    }

    /// The job's history for writing, taken over from an earlier name if need be.
    pub fn history_mut(&mut self, job: &Job) -> &mut History {
        let name = job.cost_name();
        if !self.0.contains_key(name) {
            self.0.insert(name.clone(), self.history(job).cloned().unwrap_or_default());
        }
        self.0.entry(name.clone()).or_default()
    }

    /// Records how many names a job's list has held.
    pub fn record_list(&mut self, list_job: &str, at: Instant, length: usize) {
        let history = self.0.entry(lengths_name(list_job)).or_default();
        history.successes.record(at, Millis::seconds(length as i64));
    }

    /// How many shards a placeholder has lately had. It is 1 for any other job, and with no history.
    pub fn shard_count(&self, job: &Job, now: Instant) -> u32 {
        shard_count(job, |name| self.0.get(name)?.successes.mean(now))
    }

    pub fn cost(&self, job: &Job, now: Instant) -> Cost {
        let measured = self.history(job).and_then(|history| {
            let origin = Origin::Measured { runs: history.successes.count(now) };
            history.successes.mean(now).map(|value| Cost { value, origin })
        });
        measured.unwrap_or_else(|| Cost::stated(job))
    }

    /// Drops what has left the window, and with it jobs that no longer run.
    pub fn prune(&mut self, now: Instant) {
        self.0.retain(|_, history| {
            for series in [&mut history.successes, &mut history.failures, &mut history.arrivals] {
                series.forget_before(now - COST_WINDOW);
                // Stored while a clock was far ahead, so it would never leave the window.
                series.0.retain(|sample| sample.at() <= now + COST_WINDOW);
            }
            *history != History::default()
        });
    }

    pub fn means(&self, now: Instant) -> Means {
        let summary = |(name, history): (&Name, &History)| {
            let newest = *history.successes.window(now).last()?;
            let value = history.successes.mean(now)?;
            let count = history.successes.count(now);
            Some((name.clone(), Sample { value, count, ..newest }))
        };
        Means(self.0.iter().filter_map(summary).collect())
    }
}

/// Only the costs of a [`Runtimes`]: all that a scheduler needs in memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Means(BTreeMap<Name, Sample>);

impl Means {
    /// The same costs for a simulation whose clock says `now`, which would ignore later measurements.
    #[must_use]
    pub fn dated(mut self, now: Instant) -> Self {
        for mean in self.0.values_mut() {
            *mean = Sample { count: mean.count, ..Sample::single(now, mean.value) };
        }
        self
    }

    /// As [`Runtimes::shard_count`].
    pub fn shard_count(&self, job: &Job) -> u32 {
        shard_count(job, |name| Some(self.0.get(name)?.value))
    }

    pub fn cost(&self, job: &Job, now: Instant) -> Cost {
        let window = now - COST_WINDOW..=now + MAX_CLOCK_SKEW;
        match by_any_name(&self.0, job).filter(|mean| window.contains(&mean.at())) {
            Some(mean) => Cost { value: mean.value, origin: Origin::Measured { runs: mean.count } },
            None => Cost::stated(job),
        }
    }
}

fn by_any_name<'a, T>(map: &'a BTreeMap<Name, T>, job: &Job) -> Option<&'a T> {
    match job.fan_out {
        None => job.names().find_map(|name| map.get(name)),
        Some(_) => job.family_names().find_map(|name| map.get(name)),
    }
}

/// The lengths of a list are kept like runtimes, at a second a name, under a name that no job can
/// have. So they fade and follow a lasting change as costs do.
fn lengths_name(list_job: &str) -> Name {
    name::of_shard(list_job, "")
}

fn shard_count(job: &Job, mean: impl Fn(&Name) -> Option<Millis>) -> u32 {
    let list_job = job.list_job().filter(|_| job.is_placeholder());
    let mean = list_job.and_then(|list_job| mean(&lengths_name(list_job)));
    mean.map_or(1, |mean| mean.as_seconds_f64().round().max(1.0) as u32)
}

#[cfg(test)]
mod tests {
    use tidegate_model::Kind;

    use super::*;

    const NOW: Instant = Instant(1_780_272_000_000);

    fn job(name: &str) -> Job {
        Job::new(name, Kind::Run("true".into()))
    }

    #[test]
    fn a_week_old_run_weighs_half() {
        let mut runtimes = Runtimes::default();
        let series = &mut runtimes.history_mut(&job("a")).successes;
        series.record(NOW - Millis::days(7), Millis::seconds(40));
        series.record(NOW, Millis::seconds(10));
        let cost = Cost { value: Millis::seconds(20), origin: Origin::Measured { runs: 2 } };
        assert_eq!(runtimes.cost(&job("a"), NOW), cost);
        assert_eq!(runtimes.means(NOW).cost(&job("a"), NOW), cost);
    }

    #[test]
    fn after_thirty_days_the_estimate_and_then_a_guess_stand_in() {
        let mut runtimes = Runtimes::default();
        runtimes.history_mut(&job("a")).successes.record(NOW, Millis::seconds(10));
        let later = NOW + Millis::days(31);
        let estimated = Job { estimate: Some(Millis::seconds(5)), ..job("a") };
        assert_eq!(runtimes.cost(&estimated, later).origin, Origin::Estimate);
        let guess = Cost { value: Millis::minutes(1), origin: Origin::Guess };
        assert_eq!(runtimes.means(NOW).cost(&job("a"), later), guess);
    }

    #[test]
    fn merging_an_hourly_history_keeps_its_mean() {
        let run = |hour| Sample::single(NOW + Millis::hours(hour), Millis::seconds(100 + hour));
        let runs: Vec<_> = (0..24 * 29).map(run).collect();
        let mut series = Series::default();
        runs.iter().for_each(|run| series.record(run.at(), run.value));
        let end = NOW + Millis::days(29);
        let kept = estimate::weighted_mean(&series.0).unwrap();
        let exact = estimate::weighted_mean(&runs).unwrap();
        assert!((kept - exact).0.abs() < exact.0 / 200, "{kept} against {exact}");
        assert_eq!((series.0.len(), series.count(end)), (MAX_SAMPLES, 24 * 29));
    }

    #[test]
    fn a_renamed_job_keeps_its_history() {
        let mut runtimes = Runtimes::default();
        runtimes.history_mut(&job("old")).successes.record(NOW, Millis::seconds(10));
        let renamed = Job { renamed_from: vec!["old".into()], ..job("new") };
        runtimes.history_mut(&renamed).successes.record(NOW, Millis::seconds(30));
        assert_eq!(runtimes.cost(&job("new"), NOW).value, Millis::seconds(20));
    }
}
