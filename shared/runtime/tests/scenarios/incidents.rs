//! A job that fails period after period is one incident, and no failed period goes unnamed.

use std::collections::BTreeSet;

use serde_json::json;
use tidegate_model::{Alert, Millis, Severity, Status};
use tidegate_store::{Scan, Store, keys, memory::at_once};

use crate::world::World;

const HOUR: Millis = Millis::hours(1);

fn hourly(jobs: &str) -> String {
    format!("pipeline: p\nschedule: hourly\njobs:\n  {jobs}")
}

fn world(jobs: &str) -> World {
    let mut world = World::new("2026-06-01T00:30", &hourly(jobs));
    world.tick("2026-06-01T00:59");
    world.now = world.now + Millis::minutes(1) - HOUR;
    world
}

/// The name of the period that opens after so many hours, counting from 0.
fn hour(number: usize) -> String {
    format!("2026-06-{:02}T{:02}:00+00:00", 1 + number / 24, number % 24)
}

/// Opens the next period, and ends its jobs: those that `fails` picks with a failure.
fn next_hour(world: &mut World, fails: impl Fn(&str) -> bool) {
    world.wait(HOUR);
    while let Some(job) = world.running().into_iter().next() {
        world.finish(&job, if fails(&job) { Status::Failed } else { Status::Succeeded });
    }
}

fn hours(world: &mut World, count: usize, fail: bool) {
    (0..count).for_each(|_| next_hour(world, |_| fail));
}

fn changes(world: &World) -> Vec<&str> {
    incident_alerts(world).map(|alert| alert.facts["change"].as_str().unwrap()).collect()
}

fn incident_alerts(world: &World) -> impl Iterator<Item = &Alert> {
    world.alerts.iter().filter(|alert| ["failure", "missing"].contains(&alert.kind.as_str()))
}

fn last(world: &World) -> &Alert {
    incident_alerts(world).last().unwrap()
}

fn named(world: &World) -> BTreeSet<String> {
    let periods = incident_alerts(world).flat_map(|it| it.facts["periods"].as_array().unwrap());
    periods.map(|period| period.as_str().unwrap().into()).collect()
}

fn stored(world: &World) -> usize {
    at_once(world.store.scan(&Scan::prefix(keys::LIVE, keys::FAILING_PREFIX))).unwrap().len()
}

#[test]
fn thirteen_failures_are_one_alert_and_a_recovery_that_names_them() {
    let mut world = world("a: {run: x}\n  bi: {run: x, needs: all}");
    hours(&mut world, 13, true);
    assert_eq!(changes(&world), ["opened"]);
    hours(&mut world, 2, false);
    assert_eq!(changes(&world), ["opened", "recovered"]);
    let recovery = last(&world);
    assert_eq!(
        recovery.summary,
        format!(
            "p.a has recovered: it succeeded in {}; a rerun is still needed for 13 periods, from {} to {}",
            hour(13),
            hour(0),
            hour(12)
        )
    );
    assert_eq!(recovery.facts["unrepaired"], json!(Vec::from_iter((0..13).map(hour))));
    assert_eq!(recovery.facts["incident"], world.alerts[0].facts["incident"]);
    assert_eq!((recovery.severity, &recovery.blocked_imports[0][..]), (Severity::Info, "p.bi"));
    hours(&mut world, 24, false);
    assert_eq!((changes(&world).len(), stored(&world)), (2, 0));
}

#[test]
fn a_digest_a_day_names_the_periods_since_the_last_alert() {
    let mut world = world("a: {run: x}");
    hours(&mut world, 49, true);
    assert_eq!(changes(&world), ["opened", "digest", "digest"]);
    let digest = &last(&world).facts;
    assert_eq!(digest["periods"], json!(Vec::from_iter((24..48).map(hour))));
    assert_eq!([&digest["first_period"], &digest["last_period"]], [&hour(24), &hour(47)]);
    let revision = world.reader().revision();
    world.wait(Millis::minutes(1));
    assert_eq!(world.reader().revision(), revision, "an idle tick writes nothing");
}

#[test]
fn a_daily_job_is_told_of_each_day_as_it_fails() {
    let mut world =
        World::new("2026-06-01T12:00", &hourly("a: {run: x}").replace("hourly", "daily"));
    for day in 1..=3 {
        world.tick(&format!("2026-06-0{}T00:00", day + 1));
        world.finish(&format!("p.a 2026-06-0{day}"), Status::Failed);
        assert_eq!(last(&world).facts["periods"], json!([format!("2026-06-0{day}")]));
        assert_eq!(last(&world).facts["outcome"], "failed");
    }
    assert_eq!(changes(&world), ["opened", "digest", "digest"]);
}

#[test]
fn shards_share_an_incident_that_ends_when_all_of_them_succeed() {
    let mut world = world("a: {run: x, shards: [eu, us]}");
    hours(&mut world, 2, true);
    next_hour(&mut world, |job| job.contains("[us]"));
    assert_eq!(changes(&world), ["opened"]);
    hours(&mut world, 1, false);
    assert_eq!(changes(&world), ["opened", "recovered"]);
    assert_eq!(last(&world).facts["unrepaired_count"], 3);
}

#[test]
fn an_incident_follows_a_rename_and_is_closed_when_its_job_is_retired() {
    let mut world = world("a: {run: x}");
    hours(&mut world, 2, true);
    world.apply(&hourly("b: {run: x, renamed_from: a}"));
    hours(&mut world, 2, true);
    assert_eq!((changes(&world), stored(&world)), (vec!["opened"], 1));
    world.apply(&hourly("c: {run: x}"));
    hours(&mut world, 72, false);
    assert_eq!((changes(&world), stored(&world)), (vec!["opened", "digest", "closed"], 0));
    assert_eq!(named(&world), (0..4).map(hour).collect());
}

#[test]
fn repairing_an_old_period_is_no_recovery_but_repairing_all_of_them_is() {
    let mut world = world("a: {run: x}");
    hours(&mut world, 3, true);
    let rerun = |world: &mut World, number, status| {
        let job = format!("p.a {}", hour(number));
        world.rerun(&job);
        world.finish(&job, status);
    };
    // Whoever reruns hears that it failed again, but not once for each period.
    (0..3).for_each(|number| rerun(&mut world, number, Status::Failed));
    (0..2).for_each(|number| rerun(&mut world, number, Status::Succeeded));
    assert_eq!(changes(&world), ["opened", "failed_again"]);
    rerun(&mut world, 2, Status::Succeeded);
    assert_eq!(last(&world).facts["unrepaired"], json!([]));
    hours(&mut world, 1, true);
    assert_eq!(changes(&world), ["opened", "failed_again", "recovered", "opened"]);
}

#[test]
fn a_job_that_alternates_recovers_after_a_day_without_a_failure() {
    let mut world = world("a: {run: x}");
    (0..30).for_each(|number| hours(&mut world, 1, number % 2 == 0));
    assert_eq!(changes(&world), ["opened", "recovered", "reopened", "digest"]);
    hours(&mut world, 23, false);
    assert_eq!(changes(&world)[4..], ["digest", "recovered"]);
    assert_eq!(named(&world), (0..30).step_by(2).map(hour).collect());
}

#[test]
fn an_external_job_that_is_missing_period_after_period_is_one_incident() {
    let mut world = world("a: {external: true, timeout: 30m}");
    hours(&mut world, 6, false);
    world.post(&format!("p.a {}", hour(5)), Status::Succeeded);
    assert_eq!(changes(&world), ["opened", "recovered"]);
    assert_eq!(last(&world).kind, "missing");
    assert_eq!(last(&world).facts["unrepaired"], json!(Vec::from_iter((0..5).map(hour))));
}

#[test]
fn jobs_over_a_runs_limit_of_alerts_share_one_digest() {
    let jobs: Vec<_> = (0..14).map(|number| format!("j{number}: {{run: x}}")).collect();
    let mut world = world(&jobs.join("\n  "));
    hours(&mut world, 2, true);
    assert_eq!(changes(&world), ["opened"; 10]);
    world.apply(&format!("manual: true\n{}", hourly(&jobs.join("\n  "))));
    world.wait(Millis::days(1));
    assert_eq!(changes(&world)[10..], ["digest"; 11]);
    let shared = incident_alerts(&world).find(|alert| alert.facts.contains_key("jobs")).unwrap();
    assert_eq!(shared.facts["jobs"].as_array().unwrap().len(), 4);
    assert_eq!(shared.facts["periods"], json!([hour(0), hour(1)]));
}
