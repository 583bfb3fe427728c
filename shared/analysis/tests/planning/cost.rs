//! A job's cost follows a lasting change, and little else.

use tidegate_analysis::{
    cost::{Runtimes, Series},
    forecast::Runtime,
};
use tidegate_model::{Instant, Job, Kind, Millis};

const START: Instant = Instant(1_780_272_000_000);
const HOUR: Millis = Millis::hours(1);
const DAY: Millis = Millis::days(1);

/// Runs that start every `period` and take these many minutes, and when the last has ended.
fn series(period: Millis, minutes: &[&[i64]]) -> (Series, Instant) {
    let mut series = Series::default();
    let mut now = START;
    for (run, minutes) in (0..).zip(minutes.concat()) {
        let end = START + period * run + Millis::minutes(minutes);
        series.record(end, Millis::minutes(minutes));
        now = now.max(end);
    }
    (series, now)
}

/// The cost in minutes, and the run at which it changed, with the cost before.
fn estimate(period: Millis, minutes: &[&[i64]]) -> (i64, Option<(i64, i64)>) {
    let (series, now) = series(period, minutes);
    let estimate = series.estimate(now).unwrap();
    let shift = estimate.shift.map(|it| ((it.since - START).0 / period.0, it.from.0 / 60_000));
    (estimate.value.0 / 60_000, shift)
}

#[test]
fn three_runs_make_a_change_in_either_direction() {
    assert_eq!(estimate(HOUR, &[&[40; 720], &[90; 2]]), (40, None));
    assert_eq!(estimate(HOUR, &[&[40; 720], &[90; 3]]), (90, Some((720, 40))));
    assert_eq!(estimate(DAY, &[&[90; 20], &[40; 3]]), (40, Some((20, 90))));
}

#[test]
fn a_change_keeps_its_date_while_older_runs_are_merged() {
    assert_eq!(estimate(HOUR, &[&[20; 305], &[50; 400]]), (50, Some((305, 20))));
}

#[test]
fn the_latest_of_several_changes_counts() {
    assert_eq!(estimate(HOUR, &[&[20; 600], &[50; 10], &[20; 3]]), (20, Some((610, 50))));
    assert_eq!(estimate(DAY, &[&[10; 10], &[20; 10], &[40; 4]]), (40, Some((20, 20))));
}

#[test]
fn one_outlier_moves_little_wherever_it_lies() {
    for later in [0, 1, 2, 10] {
        let (cost, shift) = estimate(DAY, &[&[40; 15], &[1000], &vec![40; later]]);
        assert_eq!((cost, shift), (40, None), "{later} runs ago");
    }
    let (mut series, now) = series(HOUR, &[&[40; 300]]);
    series.record(now, Millis::days(3));
    (1..200).for_each(|run| series.record(now + HOUR * run, Millis::minutes(40)));
    assert_eq!(series.mean(now + HOUR * 200).unwrap().0 / 60_000, 40);
    assert_eq!(estimate(DAY, &[&[40; 15], &[90, 90, 1000, 90]]), (91, Some((15, 40))));
}

#[test]
fn long_runs_that_recur_count_and_are_no_change() {
    let (cost, shift) = estimate(DAY, &[&[10, 10, 10, 80, 10, 10, 10].repeat(4)]);
    assert!((19..=20).contains(&cost) && shift.is_none(), "{cost} {shift:?}");
    let day = [&[30; 16][..], &[58; 8]].concat();
    for hour in 0..24 {
        let (cost, shift) = estimate(HOUR, &[&day.repeat(14), &day[..hour]]);
        assert!((37..=41).contains(&cost) && shift.is_none(), "{cost} {shift:?} at {hour}");
    }
}

#[test]
fn priority_and_the_forecast_take_the_new_level_and_no_spread_from_the_step() {
    let (successes, now) = series(DAY, &[&[40; 20], &[90; 3]]);
    let runtime = Runtime::measured(&successes, now).unwrap();
    assert!(runtime.mean == Millis::minutes(90) && runtime.spread < 1e-6, "{runtime:?}");
    let job = Job::new("a", Kind::Run("x".into()));
    let mut runtimes = Runtimes::default();
    runtimes.history_mut(&job).successes = successes;
    assert_eq!(runtimes.means(now).cost(&job, now).value, Millis::minutes(90));
}

#[test]
fn runs_stored_while_the_clock_was_ahead_do_not_count() {
    let (mut series, now) = series(HOUR, &[&[40; 5]]);
    series.record(now + DAY * 3, Millis::minutes(400));
    assert_eq!((series.mean(now), series.count(now)), (Some(Millis::minutes(40)), 5));
}
