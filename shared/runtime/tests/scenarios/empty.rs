//! Periods in which there is rightly nothing to do.

use serde_json::json;
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Report, Status};
use tidegate_store::memory::at_once;

use crate::world::World;

const CHAIN: &str = "
pipeline: p
schedule: daily
manual: true
jobs:
  file: {external: true, expect: {rows: {min: 1}}}
  load: {message: 1, needs: file}
  bi: {message: 1, needs: all}
";

fn world(yaml: &str) -> World {
    let mut world = World::new("2026-06-10T00:00", yaml);
    world.start("p 2026-06-01");
    world
}

fn deliver(world: &mut World, rows: Option<u32>) {
    world.now = world.now + Millis::minutes(1);
    let status = rows.map_or(Status::Empty, |_| Status::Succeeded);
    let output = rows.map(|rows| json!({ "rows": rows }));
    world.send(Report { output, ..world.external("p.file 2026-06-01", status) });
}

#[test]
fn what_has_only_empty_inputs_is_empty_and_the_period_is_complete_with_no_alert() {
    let mut world = world(CHAIN);
    deliver(&mut world, None);
    assert_eq!((world.released.len(), world.alerts.len()), (0, 0));
    let run = world.run("p 2026-06-01").unwrap();
    assert!(run.succeeded && run.jobs.iter().all(|job| job.state == JobState::Empty && job.valid));
    assert_eq!(world.complete_through().unwrap(), "2026-06-01");
    let why = world.why("p.load 2026-06-01");
    assert!(why.done);
    assert_eq!(why.notes, ["load did not run, as its inputs are all empty: file."]);
}

#[test]
fn a_job_runs_if_one_input_has_data_or_it_looks_back_or_cleans_up() {
    let mut world = world(
        "
pipeline: p
schedule: daily
manual: true
jobs:
  file: {external: true}
  other: {message: 1}
  join: {message: 1, needs: [file, other]}
  balance: {message: 1, needs: [file, balance@-1]}
  tidy: {message: 1, needs: file, always: true}
  copy: {message: 1, needs: file}",
    );
    deliver(&mut world, None);
    let mut ran = world.drain();
    ran.sort();
    assert_eq!(ran, ["balance", "join", "other", "tidy"].map(|job| format!("p.{job} 2026-06-01")));
}

#[test]
fn a_day_is_empty_only_if_all_of_its_parts_are() {
    let mut world = World::new(
        "2026-06-10T00:00",
        "{pipeline: half, schedule: every 12h, manual: true, jobs: {file: {external: true}}}
---
{pipeline: p, schedule: daily, manual: true, jobs: {sum: {message: 1, needs: half.file}}}",
    );
    for (day, last) in [("2026-06-01", Status::Empty), ("2026-06-02", Status::Succeeded)] {
        world.start(&format!("p {day}"));
        for (hour, status) in [("00", Status::Empty), ("12", last)] {
            world.start(&format!("half {day}T{hour}:00"));
            world.post(&format!("half.file {day}T{hour}:00"), status);
        }
    }
    assert_eq!(world.drain(), ["p.sum 2026-06-02"]);
    assert_eq!(world.job("p.sum 2026-06-01").state, JobState::Empty);
}

#[test]
fn a_correction_replaces_it_and_a_correction_to_empty_runs_what_had_run() {
    let mut world = world(CHAIN);
    let both = ["p.load 2026-06-01", "p.bi 2026-06-01"];
    deliver(&mut world, None);
    deliver(&mut world, Some(5));
    assert_eq!(world.drain(), both);
    deliver(&mut world, None);
    assert_eq!(world.complete_through(), None);
    // The import must drop the old rows even though the load has found none.
    world.finish(both[0], Status::Empty);
    assert_eq!(world.drain(), both[1..]);
    deliver(&mut world, None);
    world.assert_idle();
}

#[test]
fn a_job_that_was_passed_over_runs_if_it_is_named_in_a_rerun() {
    let mut world = world(CHAIN);
    deliver(&mut world, None);
    world.rerun("p.load 2026-06-01");
    assert_eq!(world.drain(), ["p.load 2026-06-01", "p.bi 2026-06-01"]);
}

#[test]
fn it_stays_out_of_costs_and_usual_values() {
    let mut world = World::new(
        "2026-07-01T00:00",
        "{pipeline: p, schedule: daily, manual: true, jobs: {a: {message: 1, expect: {rows: {min_of_usual: 50%}}}}}",
    );
    for day in 10..25 {
        world.start(&format!("p 2026-06-{day}"));
        let token = world.take(&format!("p.a 2026-06-{day}")).token;
        let (minutes, rows, status) =
            if day < 15 { (10, 100, Status::Succeeded) } else { (1, 0, Status::Empty) };
        world.now = world.now + Millis::minutes(minutes);
        world.send(Report {
            output: Some(json!({ "rows": rows })),
            ..Report::for_token(&token, status)
        });
    }
    let cost = at_once(world.reader().costs(&world.store, &"p".into())).unwrap().remove(0);
    assert_eq!((cost.cost_s, cost.successes, cost.failures), (600.0, 5, 0));
    world.start("p 2026-06-25");
    world.succeed_with("p.a 2026-06-25", json!({"rows": 10}));
    assert_eq!(world.attempts("p.a 2026-06-25")[0].checks[0].usual, Some(100.0));
}

#[test]
fn it_does_not_repair_a_table_that_another_period_left_unfinished() {
    let mut world = world(
        "{pipeline: p, schedule: daily, manual: true, jobs: {
      a: {message: 1}, b: {message: 1}, bi: {message: 1, needs: all}}}",
    );
    world.finish("p.a 2026-06-01", Status::Failed);
    world.start("p 2026-06-02");
    world.finish("p.a 2026-06-02", Status::Empty);
    assert_eq!(world.drain(), ["p.b 2026-06-01", "p.b 2026-06-02"]);
    assert!(world.job("p.bi 2026-06-02").blocked);
}

#[test]
fn an_empty_retry_does_not_forgive_an_earlier_periods_failure() {
    let mut world = world(
        "{pipeline: p, schedule: daily, manual: true, jobs: {
      a: {message: 1}, b: {message: 1}, bi: {message: 1, needs: all}}}",
    );
    world.finish("p.a 2026-06-01", Status::Failed);
    world.start("p 2026-06-02");
    world.finish("p.a 2026-06-02", Status::Failed);
    world.rerun("p.a 2026-06-02");
    world.finish("p.a 2026-06-02", Status::Empty);
    world.drain();
    assert!(world.job("p.bi 2026-06-02").blocked);
}

#[test]
fn rows_of_a_failed_attempt_that_another_refresh_has_shown_are_taken_off_again() {
    let mut world = world(
        "{pipeline: p, schedule: daily, manual: true, jobs: {
      a: {message: 1}, b: {message: 1, needs: a}, bi: {message: 1, needs: b, bi_import: true}}}",
    );
    world.finish("p.a 2026-06-01", Status::Failed);
    world.start("p 2026-06-02");
    assert_eq!(world.drain().len(), 3);
    world.rerun("p.a 2026-06-01");
    world.finish("p.a 2026-06-01", Status::Empty);
    assert_eq!(world.drain(), ["p.bi 2026-06-01"]);
}
