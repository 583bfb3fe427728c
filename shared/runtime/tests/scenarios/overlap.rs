//! `overlap: false` for runs that have been at work before.

use tidegate_engine::Command;
use tidegate_model::Status;
use tidegate_store::{BackfillMode, BackfillSpec};

use crate::{
    dependencies::daily,
    world::{World, at},
};

const STEPS: &str = "a: {message: 1}, b: {message: 1, needs: a}";

fn serial(jobs: &str, days: u32) -> World {
    let mut world = World::new("2026-07-01T12:00", &(daily(&[("p", jobs)]) + "overlap: false"));
    (1..=days).for_each(|day| world.start(&format!("p 2026-06-0{day}")));
    world.drain();
    world
}

fn backfill(world: &mut World) {
    let from = at("2026-06-01T00:00");
    let to = at("2026-06-04T00:00");
    let name = "june".into();
    let pipeline = "p".into();
    let spec = BackfillSpec {
        name,
        pipeline,
        from,
        to,
        mode: BackfillMode::All,
        max_runs: 8,
        job: None,
        params: Default::default(),
    };
    world.order(Command::Backfill(spec));
}

/// Each job's name and day, in the order in which they ran. No two ran together.
fn one_by_one(world: &mut World) -> String {
    let mut order = Vec::new();
    while let [job] = &world.running()[..] {
        let release = world.succeed(job);
        order.push(format!("{}{}", release.job, &release.period[9..]));
    }
    world.assert_idle();
    order.join(" ")
}

#[test]
fn a_rerun_waits_for_the_run_that_is_under_way_to_end() {
    let mut world = serial(STEPS, 2);
    world.start("p 2026-06-03");
    world.rerun("p 2026-06-02");
    world.rerun("p 2026-06-01");
    assert_eq!(one_by_one(&mut world), "a3 b3 a1 b1 a2 b2");
}

#[test]
fn a_live_run_goes_between_two_runs_of_a_backfill() {
    let mut world = serial(STEPS, 3);
    backfill(&mut world);
    world.start("p 2026-06-09");
    assert_eq!(one_by_one(&mut world), "a1 b1 a9 b9 a2 b2 a3 b3");
}

#[test]
fn a_paused_backfill_does_not_keep_the_turn() {
    let mut world = serial(STEPS, 3);
    backfill(&mut world);
    world.order(Command::PauseBackfill("june".into()));
    world.start("p 2026-06-09");
    assert_eq!(one_by_one(&mut world), "a1 a9 b9");
}

#[test]
fn a_run_that_needs_an_earlier_one_gives_way_to_its_rerun() {
    let mut world = serial("a: {message: 1}, b: {message: 1, needs: [a, b@-1]}", 1);
    world.start("p 2026-06-02");
    world.rerun("p.b 2026-06-01");
    assert_eq!(one_by_one(&mut world), "a2 b1 b2");
}

#[test]
fn a_late_report_does_not_wake_a_run_beside_another() {
    let mut world =
        serial("v: {external: true}, a: {message: 1, needs: v}, b: {message: 1, needs: a}", 2);
    world.post("p.v 2026-06-01", Status::Failed);
    world.post("p.v 2026-06-02", Status::Succeeded);
    world.post("p.v 2026-06-01", Status::Succeeded);
    assert_eq!(one_by_one(&mut world), "a2 b2 a1 b1");
}

#[test]
fn runs_of_a_version_that_allowed_overlap_obey_todays() {
    let mut world = crate::dependencies::world(STEPS);
    (1..=2).for_each(|day| world.start(&format!("p 2026-06-0{day}")));
    world.drain();
    world.apply(&(daily(&[("p", STEPS)]) + "overlap: false"));
    (1..=2).for_each(|day| world.rerun(&format!("p 2026-06-0{day}")));
    assert_eq!(one_by_one(&mut world), "a1 b1 a2 b2");
}
