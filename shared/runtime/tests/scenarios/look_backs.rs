//! A running balance is built in order, whichever of its periods is opened first.

use tidegate_engine::Command;
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Status};

use crate::{
    dependencies::{daily, world},
    world::World,
};

const BALANCE: &str = "sum: {message: 1, needs: sum@-1}";

fn days(first: u32, last: u32) -> Vec<String> {
    (first..=last).map(|day| format!("p.sum 2026-06-{day:02}")).collect()
}

#[test]
fn the_first_catch_up_runs_oldest_first() {
    let yaml = format!("pipeline: p\nschedule: daily\njobs: {{{BALANCE}}}");
    let mut world = World::new("2026-06-01T12:00", &yaml);
    world.tick("2026-06-30T12:00");
    assert_eq!(world.drain(), days(1, 29));

    let mut world = World::new("2026-06-01T12:00", &yaml);
    world.order(Command::Skip(world.select("p 2026-06-04")));
    world.tick("2026-06-06T12:00");
    assert_eq!(world.drain(), [days(1, 3), days(5, 5)].concat(), "past a skipped period too");
}

#[test]
fn running_the_period_before_the_earliest_redoes_what_was_built_without_it() {
    let mut world = world(&format!("{BALANCE}, other: {{message: 1}}"));
    for day in ["03", "04", "01"] {
        world.start(&format!("p 2026-06-{day}"));
        assert_eq!(world.drain().len(), 2);
    }
    world.start("p 2026-06-02");
    world.succeed("p.other 2026-06-02");
    assert_eq!(world.drain(), days(2, 4));
}

#[test]
fn so_does_a_period_that_an_earlier_since_has_brought_into_being() {
    let since = |day| daily(&[("p", BALANCE)]) + &format!("since: 2026-06-0{day}");
    let mut world = World::new("2026-07-01T12:00", &since(2));
    world.start("p 2026-06-02");
    world.drain();
    world.apply(&since(1));
    world.start("p 2026-06-01");
    assert_eq!(world.drain(), days(1, 2));
}

#[test]
fn so_does_a_period_whose_own_version_no_longer_looks_back() {
    let since = |jobs, day| daily(&[("p", jobs)]) + &format!("since: 2026-06-0{day}");
    let mut world = World::new("2026-07-01T12:00", &since(BALANCE, 2));
    world.start("p 2026-06-02");
    world.drain();
    world.apply(&since("sum: {message: 1}", 1));
    world.start("p 2026-06-01");
    assert_eq!(world.drain(), days(1, 2));
}

#[test]
fn so_does_a_version_that_gives_the_earlier_run_that_job() {
    let mut world = world("other: {external: true}");
    world.start("p 2026-06-01");
    world.apply(&daily(&[("p", BALANCE)]));
    world.start("p 2026-06-02");
    world.drain();
    world.run_again("p 2026-06-01");
    assert_eq!(world.drain(), days(1, 2));
}

#[test]
fn what_ran_before_the_redo_window_stays_stale_and_alerts() {
    let mut world = world(BALANCE);
    world.start("p 2026-06-02");
    world.drain();
    world.wait(Millis::days(15));
    world.start("p 2026-06-01");
    assert_eq!(world.drain(), days(1, 1));
    assert_eq!(world.job("p.sum 2026-06-02").state, JobState::Stale);
    assert_eq!(world.alert_kinds(), ["stale"]);
}

#[test]
fn an_external_jobs_reports_survive_a_catch_up() {
    let yaml = "pipeline: p\nschedule: daily\njobs: {sum: {external: true, needs: sum@-1}}";
    let mut world = World::new("2026-06-01T12:00", yaml);
    world.now = crate::world::at("2026-06-05T12:00");
    days(1, 4).iter().for_each(|day| drop(world.post(day, Status::Succeeded)));
    world.wait(Millis::minutes(1));
    assert!(days(1, 4).iter().all(|day| world.job(day).valid));
}
