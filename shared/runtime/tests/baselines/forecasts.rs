//! Forecasts and explanations of a baseline.

use tidegate_analysis::runtime_change::RuntimeChange;
use tidegate_engine::Command;
use tidegate_insight::{blockers::BlockerKind, forecast::WhatIf};
use tidegate_model::{Millis, Status};
use tidegate_store::{BackfillMode, BackfillSpec, JobRef, memory::at_once};

use crate::{embedded, world::at};

const RIVALS: &str = "
pools: {default: 1}
---
{pipeline: hog, schedule: daily, jobs: {crunch: {run: x, estimate: 190m}}}
---
pipeline: p
schedule: daily
jobs:
  file: {external: true, estimate: 2h}
  load: {run: x, estimate: 10m, needs: [file]}
baselines:
  report: {jobs: [load], by: '03:00'}
";

#[test]
fn a_forecast_counts_other_pipelines_before_anything_has_opened_and_takes_what_ifs() {
    let world = embedded("2026-06-01T12:00", RIVALS);
    let forecast = world.forecast(&WhatIf::default());
    assert_eq!(
        (forecast.expected, forecast.plain),
        (Some(at("2026-06-02T03:20")), at("2026-06-02T02:10"))
    );
    let cause = "p.load 2026-06-01 has not started: it waits for pool default, behind hog.crunch 2026-06-01";
    assert_eq!(forecast.cause.unwrap().text, cause);
    let latest = forecast.jobs.iter().map(|bar| bar.latest.unwrap().start);
    assert_eq!(latest.collect::<Vec<_>>(), [at("2026-06-02T00:50"), at("2026-06-02T02:50")]);

    let mut what_if = WhatIf { slots: vec![("default".into(), 2)], ..WhatIf::default() };
    assert_eq!(world.forecast(&what_if).expected, Some(at("2026-06-02T02:10")));
    what_if
        .runtimes
        .push((JobRef { pipeline: "p".into(), job: "load".into() }, RuntimeChange::Times(3.0)));
    assert_eq!(world.forecast(&what_if).expected, Some(at("2026-06-02T02:30")));
}

#[test]
fn ready_at_two_with_the_pool_full_until_ten_past_three_is_seventy_minutes_behind_its_holder() {
    let mut world = embedded("2026-06-01T12:00", RIVALS);
    world.tick("2026-06-02T00:00");
    world.tick("2026-06-02T02:00");
    world.post("p.file 2026-06-01", Status::Succeeded);
    world.tick("2026-06-02T03:10");
    world.succeed("hog.crunch 2026-06-01");
    world.tick("2026-06-02T03:20");
    world.succeed("p.load 2026-06-01");
    world.tick("2026-06-02T09:00");

    let run = world.select("p 2026-06-01").run;
    let explained = at_once(world.reader().explain(&world.store, &run, Some("report"))).unwrap();
    let [file, load] = &explained.shares[..] else { panic!("{explained:?}") };
    assert_eq!([file.input_s, load.slots_s, load.usual_s], [7200.0, 4200.0, 600.0]);
    let holder = &explained.timeline.jobs[1].spans[0].holders[0];
    assert_eq!((holder.label.target(), holder.held_s), ("hog.crunch".into(), load.slots_s));
}

#[test]
fn an_external_input_is_expected_when_it_usually_comes() {
    let mut world = embedded("2026-06-01T12:00", &RIVALS.replace("default: 1", "default: 2"));
    for (day, time) in (2..).zip(["00:50", "01:10", "01:00", "00:55", "01:05"]) {
        world.tick(&format!("2026-06-0{day}T00:00"));
        world.tick(&format!("2026-06-0{day}T{time}"));
        world.post(&format!("p.file 2026-06-0{}", day - 1), Status::Succeeded);
        world.wait(Millis::minutes(10));
        world.drain();
    }
    let forecast = world.forecast(&WhatIf::default());
    let expected = forecast.expected.unwrap();
    let p90 = forecast.p90.unwrap();
    assert!((at("2026-06-07T01:07")..at("2026-06-07T01:13")).contains(&expected), "{expected}");
    assert!((at("2026-06-07T01:17")..at("2026-06-07T01:30")).contains(&p90), "{p90}");
    assert_eq!(world.told(), [""; 0]);
}

#[test]
fn a_run_that_may_not_overlap_waits_for_what_is_left_of_the_last() {
    let yaml = "{pipeline: p, schedule: hourly, overlap: false,
                 jobs: {a: {run: x, estimate: 10m}, tail: {run: x, estimate: 80m, needs: [a]}},
                 baselines: {fresh: {jobs: [a], by: 30m}}}";
    let mut world = embedded("2026-06-01T09:30", yaml);
    world.tick("2026-06-01T10:00");
    world.tick("2026-06-01T10:10");
    world.succeed("p.a 2026-06-01T09:00+00:00");
    assert_eq!(world.forecast(&WhatIf::default()).expected, Some(at("2026-06-01T11:40")));
    world.tick("2026-06-01T11:00");
    assert!(
        world.told()[0]
            .ends_with("it waits for p.tail 2026-06-01T09:00+00:00, of the previous run"),
        "{:?}",
        world.told()
    );
}

#[test]
fn a_slow_run_is_measured_against_the_runs_before_it() {
    let mut world =
        embedded("2026-06-01T12:00", "{pipeline: p, schedule: daily, jobs: {a: {run: x}}}");
    for (day, minutes) in [(2, 10), (3, 100)] {
        world.tick(&format!("2026-06-0{day}T00:00"));
        world.wait(Millis::minutes(minutes));
        world.drain();
    }
    let run = world.select("p 2026-06-02").run;
    let explained = at_once(world.reader().explain(&world.store, &run, None)).unwrap();
    assert_eq!(explained.total.slow_s, 5400.0);
}

#[test]
fn a_late_run_is_forecast_to_wait_for_an_optional_input_as_long_as_it_really_does() {
    let yaml = "
pipeline: p
schedule: daily
manual: true
jobs:
  slow: {run: x, estimate: 5h}
  load: {run: x, estimate: 10m, needs: [{job: slow, optional_until: '02:00'}]}
baselines:
  report: {jobs: [load], by: '12:00'}
";
    let mut world = embedded("2026-06-02T06:00", yaml);
    world.start("p 2026-06-01");
    assert_eq!(world.forecast(&WhatIf::default()).expected, Some(at("2026-06-02T08:10")));
    world.tick("2026-06-02T07:59");
    assert_eq!(world.job("p.load 2026-06-01").attempts, 0);
    world.tick("2026-06-02T08:00");
    assert_eq!(world.job("p.load 2026-06-01").attempts, 1);
}

#[test]
fn a_forecast_and_why_agree_that_a_backfill_will_open_an_input() {
    let yaml = "
{pipeline: up, schedule: daily, manual: true, jobs: {load: {run: x}}}
---
pipeline: p
schedule: daily
manual: true
jobs: {report: {run: x, needs: [up.load]}}
baselines: {morning: {jobs: [report], by: '12:00'}}
";
    let mut world = embedded("2026-06-02T06:00", yaml);
    world.order(Command::Backfill(BackfillSpec {
        name: "old".into(),
        pipeline: "up".into(),
        from: at("2026-05-30T00:00"),
        to: at("2026-06-02T00:00"),
        mode: BackfillMode::Missing,
        max_runs: 1,
        job: None,
        params: Default::default(),
    }));
    world.start("p 2026-06-01");
    assert_eq!(world.why("p.report 2026-06-01").causes[0].kind, BlockerKind::Queued);
    let cause = world.forecast(&WhatIf::default()).cause.unwrap();
    assert_eq!(cause.text, "up.load 2026-06-01 has no run until its backfill opens one");
}

#[test]
fn a_forecast_sees_that_a_job_waits_for_a_paused_backfill_of_its_inputs() {
    let yaml = "
{pipeline: up, schedule: every 12h, manual: true, jobs: {load: {run: x}}}
---
pipeline: p
schedule: daily
manual: true
jobs: {report: {run: x, needs: [up.load]}}
baselines: {morning: {jobs: [report], by: '12:00'}}
";
    let mut world = embedded("2026-06-02T06:00", yaml);
    let backfill = |mode| {
        Command::Backfill(BackfillSpec {
            name: "old".into(),
            pipeline: "up".into(),
            from: at("2026-06-01T00:00"),
            to: at("2026-06-02T00:00"),
            mode,
            max_runs: 1,
            job: None,
            params: Default::default(),
        })
    };
    world.order(backfill(BackfillMode::Missing));
    world.drain();
    world.order(backfill(BackfillMode::All));
    world.order(Command::PauseBackfill("old".into()));
    world.drain();
    world.start("p 2026-06-01");
    let cause = world.forecast(&WhatIf::default()).cause.unwrap();
    assert_eq!(cause.text, "p.report 2026-06-01 is in a paused backfill");
}
