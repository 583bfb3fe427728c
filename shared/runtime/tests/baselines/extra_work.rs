//! The forecast counts work that no open run has yet: redone periods, and shards from a list.

use serde_json::json;
use tidegate_analysis::drift::{Analysis, Options, Timing};
use tidegate_insight::forecast::WhatIf;
use tidegate_model::{Instant, Millis, project::parse_str};
use tidegate_store::memory::at_once;

use crate::{World, embedded, world::at};

/// Plays a night in which every job takes ten minutes. Returns when the last one ended.
fn night(world: &mut World, midnight: &str) -> Instant {
    world.tick(midnight);
    while !world.out.is_empty() {
        world.now = world.now + Millis::minutes(10);
        for job in world.running() {
            world.succeed_with(&job, json!([1, 2, 3, 4, 5, 6]));
        }
    }
    world.now
}

/// The forecast for the fifth night, made the evening before, and what then happens.
fn forecast_and_outcome(slots: u32, jobs: &str) -> [Instant; 2] {
    let baselines = "baselines: {report: {jobs: all, by: '06:00'}}";
    let yaml = format!(
        "pools: {{default: {slots}}}\n---\n{{pipeline: p, schedule: daily, jobs: {{{jobs}}}, {baselines}}}"
    );
    let mut world = embedded("2026-06-01T12:00", &yaml);
    (2..=5).for_each(|day| _ = night(&mut world, &format!("2026-06-0{day}T00:00")));
    world.tick("2026-06-05T20:00");
    [world.forecast(&WhatIf::default()).expected.unwrap(), night(&mut world, "2026-06-06T00:00")]
}

#[test]
fn shards_are_as_many_as_recent_lists_had() {
    let jobs = "list: {run: x}, get: {run: x, shards: {from: list}}, bi: {run: x, needs: all}";
    assert_eq!(forecast_and_outcome(2, jobs), [at("2026-06-06T00:50"); 2]);
}

#[test]
fn a_job_that_looks_back_waits_for_the_periods_that_are_redone() {
    let jobs = "sum: {run: x, needs: sum@-1, redo_last: 3}";
    assert_eq!(forecast_and_outcome(4, jobs), [at("2026-06-06T00:40"); 2]);
}

#[test]
fn lambda_counts_the_shards_of_recent_lists() {
    let yaml = "pools: {default: 2}\n---\n{pipeline: p, schedule: daily, jobs: {
      list: {run: x, needs: get@-1}, get: {run: x, shards: {from: list}}}}";
    let mut world = embedded("2026-06-01T12:00", yaml);
    (2..=5).for_each(|day| _ = night(&mut world, &format!("2026-06-0{day}T00:00")));
    let runtimes = at_once(world.reader().runtimes(&world.store, &"p".into())).unwrap();
    let analysis = Analysis::new(&parse_str(yaml).unwrap(), Options::default(), |_, job| {
        Timing::recent(job, &runtimes, world.now).unwrap()
    });
    // The list, and then six shards in three rounds.
    assert_eq!(analysis.report()[0].lambda_s, Some(40.0 * 60.0));
}
