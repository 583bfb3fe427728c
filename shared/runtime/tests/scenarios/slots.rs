//! Pools, priorities, holds and pauses.

use tidegate_engine::Command;
use tidegate_insight::blockers::Blocker;
use tidegate_model::Millis;
use tidegate_store::{HoldTarget, JobRef};

use crate::{dependencies::daily, world::World};

fn started(pools: &str, jobs: &str) -> World {
    let mut world =
        World::new("2026-07-01T12:00", &format!("pools: {{{pools}}}\n{}", daily(&[("p", jobs)])));
    world.start("p 2026-06-01");
    world
}

fn jobs(labels: Vec<String>) -> Vec<String> {
    labels.iter().map(|label| label[2..label.len() - 11].to_owned()).collect()
}

#[test]
fn one_slot_serves_the_longest_path_first() {
    let mut world = started(
        "default: 1",
        "a: {message: 1, estimate: 10s}, b: {message: 1, estimate: 30s}, c: {message: 1, estimate: 10s, needs: a},
         d: {message: 1, estimate: 5s, needs: [b, c]}, e: {message: 1, estimate: 50s}, f: {message: 1, estimate: 10s, needs: [d, e]}",
    );
    let priorities: Vec<_> =
        world.run("p 2026-06-01").unwrap().jobs.iter().map(|job| job.priority).collect();
    assert_eq!(priorities, [35, 45, 25, 15, 60, 10].map(Millis::seconds));
    assert_eq!(world.out[0].priority_s, 60.0);
    assert_eq!(jobs(world.drain()), ["e", "b", "a", "c", "d", "f"]);
}

#[test]
fn a_freed_slot_goes_to_the_urgent_job_that_was_just_unlocked() {
    let mut world = started(
        "default: 1",
        "l: {message: 1, estimate: 1m}, h1: {message: 1, estimate: 1h}, h2: {message: 1, estimate: 1h, needs: h1}",
    );
    assert_eq!(jobs(world.drain()), ["h1", "h2", "l"]);
}

#[test]
fn a_full_pool_does_not_hold_up_an_empty_one() {
    let crowd: String =
        (0..1000).map(|n| format!("j{n}: {{message: 1, estimate: 1h}}, ")).collect();
    let world =
        started("default: 1, other: 1", &format!("{crowd} lone: {{message: 1, uses: other}}"));
    assert_eq!(jobs(world.running()), ["j0", "lone"]);
    assert!(matches!(
        world.blockers("p.j3 2026-06-01")[..],
        [Blocker::Pool { obstacle: Some(_), .. }]
    ));
}

#[test]
fn slots_are_kept_for_a_wide_job() {
    let mut world = started(
        "default: 2",
        "go: {external: true}, wide: {message: 1, estimate: 1h, uses: {default: 2}, needs: go},
         s1: {message: 1}, s2: {message: 1}, s3: {message: 1}, s4: {message: 1}",
    );
    world.post("p.go 2026-06-01", tidegate_model::Status::Succeeded);
    world.succeed("p.s1 2026-06-01");
    assert_eq!(jobs(world.running()), ["s2"]);
    assert_eq!(jobs(world.drain()), ["s2", "wide", "s3", "s4"]);
}

#[test]
fn priority_follows_an_edge_into_another_pipeline() {
    let yaml = daily(&[
        ("p", "long: {message: 1, estimate: 10m}, feeds: {message: 1, estimate: 1m}"),
        ("q", "big: {message: 1, estimate: 1h, needs: p.feeds}"),
    ]);
    let mut world = World::new("2026-07-01T12:00", &format!("pools: {{default: 1}}\n{yaml}"));
    world.start("p 2026-06-01");
    assert_eq!(jobs(world.drain()), ["feeds", "long"]);
}

#[test]
fn a_start_rate_spreads_a_herd() {
    let herd: Vec<_> = (0..5).map(|n| format!("j{n}: {{message: 1}}")).collect();
    let mut world = started("default: {slots: 9, starts_per_second: 2}", &herd.join(", "));
    for (wait_ms, out) in [(999, 2), (1, 4), (1000, 5)] {
        let before = world.now;
        let turn = world.wait(Millis(wait_ms));
        assert_eq!(world.out.len(), out);
        assert!(out != 2 || turn.next_deadline == Some(before + Millis::seconds(1)));
    }
}

#[test]
fn holds_keep_work_back_until_they_are_lifted_or_expire() {
    let mut world = started(
        "default: 1",
        "a: {message: 1}, b: {message: 1, needs: a}, c: {message: 1, needs: b}",
    );
    let job = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "b".into() });
    world.order(Command::Hold { target: job.clone(), until: None });
    assert_eq!(jobs(world.drain()), ["a"]);
    assert!(
        matches!(&world.blockers("p.b 2026-06-01")[..], [Blocker::Held(hold)] if hold.by.actor == "ada")
    );
    world.order(Command::Unhold(job));
    world.order(Command::Hold {
        target: HoldTarget::Pool("default".into()),
        until: Some(world.now + Millis::hours(1)),
    });
    assert_eq!(jobs(world.drain()), ["b"]);
    world.wait(Millis::hours(1));
    assert_eq!(jobs(world.drain()), ["c"]);
}
