//! A pool that is asked for more than it has gets one alert, however many pipelines use it.

use tidegate_engine::Command;
use tidegate_model::{Millis, Status};

use crate::{reasons, world::World};

/// Between them they keep 1.25 slots busy.
fn two_pipelines(slots: u32) -> String {
    format!(
        "pools: {{default: {slots}}}
---\npipeline: small\nschedule: hourly\njobs: {{a: {{run: x, estimate: 30m}}}}
---\npipeline: large\nschedule: hourly\nowner: ml\njobs: {{a: {{run: x, estimate: 45m}}}}"
    )
}

#[test]
fn an_overfull_pool_alerts_once_and_recovers_with_another_slot() {
    let mut world = World::new(&two_pipelines(1));
    let alerts = world.watch(4);
    assert_eq!(reasons(&alerts), ["capacity critical"]);
    let alert = serde_json::to_value(&alerts[0]).unwrap();
    let expected = serde_json::json!({
        "pool": "default", "slots": 1, "slots_asked": 1.25, "slots_needed": 2, "pipeline": "large",
        "owner": "ml",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&alert[key], value, "{key}");
    }
    // The queue that follows has had its page.
    assert_eq!(reasons(&world.watch(20)), ["backlog warning"; 2]);
    world.apply(&two_pipelines(2));
    assert_eq!(reasons(&world.watch(1)), ["recovered capacity"]);
    assert_eq!(reasons(&world.watch(20)), ["recovered backlog"; 2]);
}

#[test]
fn paused_manual_and_guessed_work_asks_for_nothing() {
    let mut world = World::new(&two_pipelines(1));
    world.command(Command::Pause("small".into()));
    assert_eq!(world.check(), []);
    assert_eq!(World::new(&two_pipelines(1).replace("owner: ml", "manual: true")).check(), []);
    let guessed = "pools: {default: 1}\n---\npipeline: p\nschedule: every 1m
jobs: {a: {run: x}, b: {run: x}}";
    assert_eq!(World::new(guessed).check(), []);
}

#[test]
fn a_pool_that_is_exactly_full_keeps_up() {
    assert_eq!(World::new(&two_pipelines(1).replace("30m", "15m")).watch(12), []);
}

#[test]
fn runs_that_fail_for_good_do_not_count_twice() {
    let yaml = "pools: {default: 1}\n---\npipeline: p\nschedule: hourly
jobs: {a: {run: x, estimate: 40m}}";
    let mut world = World::new(yaml);
    world.pass(Millis::hours(3));
    world.outcome = Box::new(|_, estimate| (estimate, Status::Failed));
    assert_eq!(world.watch(20), []);
}
