//! Which series of delays are a growing backlog.

use tidegate_analysis::drift::{Delay, Delays};
use tidegate_model::{Instant, Millis};

const HOUR: Millis = Millis::hours(1);

/// Hourly runs that were this many minutes late.
fn delays(minutes: &[&[i64]]) -> Delays {
    let delay = |(run, late)| Delay { due: Instant(0) + HOUR * run, late: Millis::minutes(late) };
    Delays { seen: (0..).zip(minutes.concat()).map(delay).collect(), pending: None }
}

/// Over how many runs the delay has grown, and by how many minutes in each.
fn growth(minutes: &[&[i64]]) -> Option<(usize, i64)> {
    delays(minutes).growth(HOUR, None).map(|growth| (growth.runs, growth.per_run.0 / 60_000))
}

#[test]
fn the_stated_growth_leaves_out_the_noise_before_it() {
    let healthy = [36, 41, 40, 43, 39, 42, 41, 44, 40, 42];
    assert_eq!(growth(&[&healthy, &[90, 120, 150]]), Some((3, 30)));
}

#[test]
fn jumps_are_no_growth() {
    assert_eq!(growth(&[&[40; 10], &[600]]), None);
    assert_eq!(growth(&[&[40; 10], &[600, 610, 620, 630]]), None);
    assert_eq!(growth(&[&[40; 10], &[200, 200, 360]]), None);
}

#[test]
fn growth_after_an_outage_is_still_found() {
    assert_eq!(growth(&[&[40; 10], &[600, 630, 660, 690, 720]]), Some((4, 30)));
}

#[test]
fn a_backlog_that_has_levelled_off_ends_and_does_not_begin_again() {
    let usual = Millis::minutes(40);
    let rise = [40, 70, 100, 130, 160];
    assert!(!delays(&[&rise, &[160; 23]]).has_stopped_growing(usual, HOUR));
    assert!(delays(&[&rise, &[160; 24]]).has_stopped_growing(usual, HOUR));
    let later = delays(&[&rise, &[160; 24], &[165]]);
    assert_eq!(later.growth(HOUR, Some(later.seen[28].due)), None);
}
