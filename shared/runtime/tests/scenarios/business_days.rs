//! Periods that open, and baselines that are due, on business days.

use tidegate_engine::Command;
use tidegate_store::{BackfillMode, BackfillSpec};

use crate::{
    backfills::june,
    world::{World, at},
};

#[test]
fn a_close_opens_on_the_third_business_day_and_is_late_after_the_fifth() {
    let yaml = "
pipeline: close
schedule: monthly
start_after: {business_days: 3, at: '06:00'}
business_holidays: [2026-06-02]
jobs: {books: {external: true, timeout: 30d}}
baselines: {closed: {jobs: books, by: {business_days: 5, at: '12:00'}}}";
    // May has ended by now, and has yet to open.
    let mut world = World::new("2026-06-01T09:00", yaml);
    world.tick("2026-06-04T05:59");
    assert_eq!(world.periods("close"), [""; 0]);
    world.tick("2026-06-04T06:00");
    assert_eq!(world.periods("close"), ["2026-05-01"]);
    let is_breached = |world: &World| world.alerts.iter().any(|it| it.summary.contains("missed"));
    world.tick("2026-06-08T11:59");
    assert!(!is_breached(&world), "{:#?}", world.alerts);
    world.tick("2026-06-08T12:01");
    assert!(is_breached(&world), "{:#?}", world.alerts);
}

#[test]
fn the_days_of_a_weekend_open_together_and_no_backfill_takes_them_sooner() {
    let yaml = "
pipeline: p
schedule: daily
catch_up: none
start_after: {business_days: 1, at: '06:00'}
jobs: {a: {message: 1}}";
    let mut world = World::new("2026-06-05T12:00", yaml);
    world.tick("2026-06-08T05:59");
    let Command::Backfill(spec) = june(30, BackfillMode::Missing) else { unreachable!() };
    world.order(Command::Backfill(BackfillSpec { from: at("2026-06-04T00:00"), ..spec }));
    assert_eq!(world.drain(), ["p.a 2026-06-04"]);
    world.tick("2026-06-08T06:00");
    assert_eq!(world.drain(), ["p.a 2026-06-05", "p.a 2026-06-06", "p.a 2026-06-07"]);
}
