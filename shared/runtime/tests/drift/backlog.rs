//! A backlog is alerted from observed delays alone, and a single jump in them is none.

use tidegate_engine::Command;
use tidegate_model::{Millis, Status};
use tidegate_store::{BackfillMode, BackfillSpec};

use crate::{
    reasons,
    trial::{OVERLAPPING, OWN_PAST, noisy_world},
    world::{START, World},
};

/// Each run fails once and waits 50 minutes for its retry, which λ knows nothing of.
fn with_slow_retries() -> World {
    let mut world = World::new(&OWN_PAST.replace("42m", "39m, retries: 1, retry_delay: 50m"));
    world.outcome = Box::new(|release, estimate| {
        let fails = release.attempt == 1
            && (24..40).contains(&((release.period_end - START).0 / 3_600_000));
        match fails {
            true => (Millis::minutes(1), Status::Failed),
            false => (estimate, Status::Succeeded),
        }
    });
    world
}

#[test]
fn a_backlog_that_lambda_does_not_explain_alerts_once_and_recovers() {
    let mut world = with_slow_retries();
    world.pass(Millis::hours(24));
    let alerts = world.watch(6);
    assert_eq!(reasons(&alerts), ["backlog critical"]);
    let facts = &alerts[0].facts;
    assert_eq!(facts["verdict"], "stable");
    // Up to a quarter is added to a retry's delay.
    assert!((1800.0..2550.0).contains(&facts["drift_per_run_s"].as_f64().unwrap()), "{facts:?}");
    assert_eq!(facts["backlog"]["job"], "a");
    assert_eq!(world.watch(18), []);
    assert_eq!(reasons(&world.watch(48)), ["recovered backlog"]);
}

#[test]
fn a_backlog_is_found_behind_a_hundred_open_runs_and_ends_with_its_job() {
    let yaml = format!("pools: {{default: 10}}\n---\n{OWN_PAST}");
    let mut world = noisy_world(&yaml, 0.0, 0, |_| 10.0);
    world.pass(Millis::hours(130));
    assert_eq!(reasons(&world.watch(2)), ["unstable critical", "backlog warning"]);
    world.apply(&yaml.replace("schedule:", "manual: true\nschedule:"));
    assert_eq!(reasons(&world.watch(2)), ["recovered backlog"]);
}

#[test]
fn a_run_that_is_still_open_counts() {
    // Two runs of five hours are no change point yet, and the third has not ended.
    let mut world =
        noisy_world(OWN_PAST, 0.0, 0, |hour| if hour < 72 { 1.0 } else { 300.0 / 42.0 });
    world.pass(Millis::hours(72));
    assert_eq!(reasons(&world.watch(14)), ["backlog critical"]);
    assert_eq!(world.ended, 71 + 2);
}

#[test]
fn a_daily_job_that_ends_ten_minutes_later_each_day_gets_a_warning() {
    let yaml = "pipeline: p\nschedule: daily\njobs: {a: {run: x, estimate: 10m}}";
    let mut world = noisy_world(yaml, 0.0, 0, |hour| (hour / 24) as f64);
    let mut alerts = Vec::new();
    for _ in 0..12 {
        world.pass(Millis::hours(23));
        alerts.extend(world.watch(1));
    }
    assert_eq!(reasons(&alerts), ["backlog warning"]);
    assert_eq!(alerts[0].facts["drift_per_run_s"], 600.0);
}

#[test]
fn a_pause_its_catch_up_and_a_backfill_are_no_backlog() {
    let yaml = OWN_PAST.replace("schedule:", "catch_up: all\nschedule:");
    let mut world = noisy_world(&yaml, 0.1, 0, |_| 1.0);
    world.pass(Millis::hours(24));
    world.command(Command::Pause("p".into()));
    assert_eq!(world.watch(10), []);
    world.command(Command::Resume("p".into()));
    assert_eq!(world.watch(40), []);
    assert!(world.delays_s("p", "a").iter().any(|delay| *delay > 8.0 * 3600.0));

    let ended = world.ended;
    world.command(Command::Backfill(BackfillSpec {
        name: "again".into(),
        pipeline: "p".into(),
        from: START + Millis::hours(64),
        to: START + Millis::hours(70),
        mode: BackfillMode::All,
        max_runs: 2,
        job: None,
        params: Default::default(),
    }));
    assert_eq!(world.watch(30), []);
    assert!(world.ended >= ended + 30 + 5);
}

#[test]
fn one_very_long_run_and_a_longer_job_that_may_overlap_are_no_backlog() {
    let mut world = noisy_world(OWN_PAST, 0.1, 0, |hour| if hour == 30 { 12.0 } else { 1.0 });
    world.pass(Millis::hours(29));
    assert_eq!(world.watch(40), []);
    let mut world = noisy_world(OVERLAPPING, 0.0, 0, |hour| if hour < 30 { 1.0 } else { 2.0 });
    world.pass(Millis::hours(29));
    assert_eq!(world.watch(20), []);
}
