//! Recent runtimes, and the cost that follows from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_model::{
    Instant, Job, Millis, Name,
    limits::{COST_WINDOW, GUESSED_COST},
};

/// A run this much older than another weighs half as much.
const HALF_LIFE: Millis = Millis::days(7);
/// Beyond this, a day's oldest samples are merged, so an hourly job stores no more than a daily one.
const MAX_SAMPLES: usize = 48;
const MINUTES_PER_DAY: u32 = 24 * 60;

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

/// The mean of `count` measurements of one day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    minute: u32,
    pub value: Millis,
    pub count: u32,
}

impl Sample {
    pub fn at(&self) -> Instant {
        Instant(0) + Millis::minutes(self.minute.into())
    }
}

/// Measurements of the last 30 days, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<Sample>);

impl Series {
    pub fn record(&mut self, at: Instant, value: Millis) {
        let minute = u32::try_from(at.0 / 60_000).unwrap_or_default();
        let place = self.0.partition_point(|sample| sample.minute <= minute);
        self.0.insert(place, Sample { minute, value, count: 1 });
        self.forget_before(at - COST_WINDOW);
        if self.0.len() > MAX_SAMPLES {
            self.merge_oldest_pair();
        }
        debug_assert!(self.0.is_sorted_by_key(|sample| sample.minute));
    }

    fn forget_before(&mut self, oldest: Instant) {
        self.0.retain(|sample| sample.at() >= oldest);
    }

    fn merge_oldest_pair(&mut self) {
        let day = |sample: &Sample| sample.minute / MINUTES_PER_DAY;
        let Some(first) = self.0.windows(2).position(|pair| day(&pair[0]) == day(&pair[1])) else {
            return;
        };
        let old = self.0.remove(first);
        let new = &mut self.0[first];
        let count = old.count.saturating_add(new.count);
        let share = f64::from(old.count) / f64::from(count);
        new.value += Millis(((old.value - new.value).0 as f64 * share).round() as i64);
        new.minute -= (f64::from(new.minute - old.minute) * share) as u32;
        new.count = count;
    }

    pub fn samples(&self, now: Instant) -> impl Iterator<Item = &Sample> {
        self.0.iter().filter(move |sample| sample.at() >= now - COST_WINDOW)
    }

    /// The measurements that are still kept one by one: the ones that show the spread.
    pub fn singles(&self, now: Instant) -> Vec<Millis> {
        self.samples(now).filter(|sample| sample.count == 1).map(|sample| sample.value).collect()
    }

    pub fn count(&self, now: Instant) -> u32 {
        self.samples(now).fold(0, |count, sample| count.saturating_add(sample.count))
    }

    /// The recency-weighted mean.
    pub fn mean(&self, now: Instant) -> Option<Millis> {
        weighted_mean(
            self.samples(now).map(|sample| (sample.at(), sample.value, sample.count)),
            now,
        )
    }
}

/// The recency-weighted mean of (time, value, count) measurements.
pub fn weighted_mean(
    samples: impl IntoIterator<Item = (Instant, Millis, u32)>,
    now: Instant,
) -> Option<Millis> {
    let mut sum = 0.0;
    let mut weights = 0.0;
    for (at, value, count) in samples {
        let age = (now - at).max(Millis::ZERO);
        let weight = f64::from(count) * 0.5_f64.powf(age.0 as f64 / HALF_LIFE.0 as f64);
        sum += weight * value.0 as f64;
        weights += weight;
    }
    (weights > 0.0).then(|| Millis((sum / weights).round() as i64))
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
        if !self.0.contains_key(&job.name) {
            self.0.insert(job.name.clone(), self.history(job).cloned().unwrap_or_default());
        }
        self.0.entry(job.name.clone()).or_default()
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
            }
            *history != History::default()
        });
    }

    pub fn means(&self, now: Instant) -> Means {
        let summary = |(name, history): (&Name, &History)| {
            let newest = *history.successes.0.last()?;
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
    pub fn cost(&self, job: &Job, now: Instant) -> Cost {
        match by_any_name(&self.0, job).filter(|mean| mean.at() >= now - COST_WINDOW) {
            Some(mean) => Cost { value: mean.value, origin: Origin::Measured { runs: mean.count } },
            None => Cost::stated(job),
        }
    }
}

fn by_any_name<'a, T>(map: &'a BTreeMap<Name, T>, job: &Job) -> Option<&'a T> {
    job.names().find_map(|name| map.get(name))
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
        let runs =
            (0..24 * 29).map(|hour| (NOW + Millis::hours(hour), Millis::seconds(100 + hour), 1));
        let mut series = Series::default();
        runs.clone().for_each(|(at, value, _)| series.record(at, value));
        let end = NOW + Millis::days(29);
        let kept = series.mean(end).unwrap();
        let exact = weighted_mean(runs, end).unwrap();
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
