//! The forecast learns from the jobs that have run tonight.

use tidegate_insight::forecast::WhatIf;
use tidegate_model::Millis;

use crate::{
    embedded,
    world::{World, at},
};

const CHAIN: &str = "
pipeline: p
schedule: daily
jobs:
  a: {run: x, estimate: 10m}
  b: {run: x, estimate: 10m, needs: a}
  c: {run: x, estimate: 10m, needs: b}
  d: {run: x, estimate: 1h, needs: c}
  e: {run: x, estimate: 1h, needs: d}
baselines:
  report: {jobs: [e], by: '04:00'}
";

fn run_jobs(world: &mut World, minutes: &[i64]) {
    for minutes in minutes {
        world.now = world.now + Millis::minutes(*minutes);
        world.succeed(&world.running()[0]);
    }
}

/// After a week on time, 8 June opens and its first jobs take this long.
fn night(yaml: &str, minutes: &[i64]) -> World {
    let mut world = embedded("2026-06-01T12:00", yaml);
    for day in 2..=8 {
        world.tick(&format!("2026-06-0{day}T00:00"));
        run_jobs(&mut world, &[10, 10, 10, 60, 60]);
    }
    world.tick("2026-06-09T00:00");
    run_jobs(&mut world, minutes);
    world
}

fn expected(world: &World) -> String {
    world.forecast(&WhatIf::default()).expected.unwrap().to_string()[11..16].into()
}

#[test]
fn when_the_jobs_so_far_were_all_slow_so_is_the_rest_and_the_alert_says_so() {
    let world = night(CHAIN, &[20, 20, 20]);
    assert!(("04:50"..="05:10").contains(&&*expected(&world)), "{}", expected(&world));
    let forecast = world.forecast(&WhatIf::default());
    assert!(forecast.p90 > forecast.expected, "the factor is uncertain");
    let [alert] = world.notices()[..] else { panic!("{:?}", world.told()) };
    assert!(alert.summary.contains("will miss 04:00") && alert.at <= at("2026-06-09T01:00"));
    assert!(alert.detail.as_ref().unwrap().contains("2.0 times as long as usual"), "{alert:?}");
}

#[test]
fn one_slow_job_delays_the_rest_but_does_not_slow_it() {
    assert_eq!(expected(&night(CHAIN, &[40])), "03:00");
    let world = night(CHAIN, &[10, 40, 10]);
    assert_eq!((expected(&world), world.told()), ("03:00".into(), vec![]));
}

#[test]
fn the_shards_of_one_slow_job_count_once() {
    let jobs =
        "{a: {run: x, estimate: 10m, shards: [n, e, s, w]}, e: {run: x, estimate: 1h, needs: a}}";
    let baselines = "{report: {jobs: [e], by: '04:00'}}";
    let yaml = format!("{{pipeline: p, schedule: daily, jobs: {jobs}, baselines: {baselines}}}");
    let mut world = embedded("2026-06-01T12:00", &yaml);
    world.tick("2026-06-02T00:00");
    run_jobs(&mut world, &[30, 0, 0, 0]);
    assert_eq!(expected(&world), "01:30");
}

#[test]
fn a_slow_run_that_has_ended_slows_the_next_pipeline_but_not_the_next_night() {
    let upstream = CHAIN.split("baselines").next().unwrap();
    let yaml = format!(
        "{upstream}---\n{{pipeline: q, schedule: daily, start_after: 6h, \
         jobs: {{z: {{run: x, estimate: 1h}}}}, baselines: {{late: {{jobs: [z], by: '09:00'}}}}}}"
    );
    let mut world = embedded("2026-06-01T12:00", &yaml);
    for day in 2..=9 {
        world.tick(&format!("2026-06-0{day}T00:00"));
        run_jobs(&mut world, &[10, 10, 10, 60, 60].map(|it| if day == 9 { it * 2 } else { it }));
        assert_eq!(&*expected(&world) > "07:20", day == 9, "{}", expected(&world));
        world.tick(&format!("2026-06-0{day}T06:00"));
        run_jobs(&mut world, &[60]);
    }
    assert_eq!(expected(&world), "07:00");
}
