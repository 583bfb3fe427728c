//! Which periods open, and when.

use tidegate_engine::Command;
use tidegate_model::{Millis, Status};
use tidegate_store::Origin;

use crate::world::{World, at};

fn hourly(extra: &str) -> String {
    format!("pipeline: p\nschedule: hourly\n{extra}\njobs:\n  a: {{message: 1}}\n")
}

fn with_schedule(schedule: &str) -> String {
    format!("pipeline: p\nschedule: '{schedule}'\njobs:\n  a: {{message: 1}}\n")
}

#[test]
fn data_that_settles_late_opens_under_its_own_name() {
    let mut world =
        World::new("2026-06-02T12:00", &format!("start_after: 30h\n{}", with_schedule("daily")));
    assert_eq!(world.tick("2026-06-03T05:59").next_deadline, Some(at("2026-06-03T06:00")));
    world.assert_idle();
    world.tick("2026-06-03T06:00");
    assert_eq!(world.running(), ["p.a 2026-06-01"]);
}

#[test]
fn early_late_and_repeated_ticks_open_a_period_once() {
    let mut world = World::new("2026-06-01T09:30", &hourly("catch_up: none"));
    world.tick("2026-06-01T09:59:58Z");
    world.assert_idle();
    world.tick("2026-06-01T10:03");
    world.tick("2026-06-01T10:03");
    assert_eq!(world.released, ["p.a 2026-06-01T09:00+00:00"]);
}

#[test]
fn nothing_runs_until_the_first_period_ends_after_apply() {
    let mut world = World::new("2026-06-01T14:00", &with_schedule("daily"));
    world.tick("2026-06-01T23:59");
    world.assert_idle();
    world.tick("2026-06-02T00:00");
    assert_eq!(world.released, ["p.a 2026-06-01"]);
}

#[test]
fn a_manual_start_causes_no_catch_up_and_is_the_scheduled_run() {
    let mut world =
        World::new("2026-06-11T01:00", &format!("start_after: 6h\n{}", with_schedule("daily")));
    world.start("p 2026-06-01");
    world.start("p 2026-06-10");
    world.drain();
    world.tick("2026-06-11T06:00");
    assert_eq!(world.released, ["p.a 2026-06-01", "p.a 2026-06-10"]);
}

#[test]
fn a_manual_pipeline_opens_only_on_request() {
    let mut world = World::new("2026-06-01T00:10", &hourly("manual: true"));
    assert_eq!(world.tick("2026-06-02T00:00").next_deadline, None);
    assert_eq!(world.periods("p"), [""; 0]);
}

#[test]
fn no_period_before_since_opens() {
    let mut world =
        World::new("2026-05-30T12:00", &format!("since: 2026-06-01\n{}", with_schedule("daily")));
    let refusal = world.ask(Command::Start(world.select("p 2026-05-31").run));
    assert_eq!(
        (refusal.accepted, &*refusal.message),
        (false, "p has no period 2026-05-31: that is before its `since`")
    );
    world.tick("2026-06-02T00:00");
    assert_eq!(world.periods("p"), ["2026-06-01"]);
}

#[test]
fn after_a_pause_catch_up_decides_what_opens() {
    for (policy, opened, skipped) in [
        ("all", 6, None),
        (
            "latest",
            1,
            Some("p: missed periods 2026-06-01T09:00+00:00 to 2026-06-01T13:00+00:00 were skipped"),
        ),
        (
            "none",
            0,
            Some("p: missed periods 2026-06-01T09:00+00:00 to 2026-06-01T14:00+00:00 were skipped"),
        ),
    ] {
        let mut world = World::new("2026-06-01T09:10", &hourly(&format!("catch_up: {policy}")));
        world.order(Command::Pause("p".into()));
        world.tick("2026-06-01T12:00");
        world.now = at("2026-06-01T15:10");
        world.order(Command::Resume("p".into()));
        world.tick("2026-06-01T15:11");
        assert_eq!(world.drain().len(), opened, "{policy}");
        assert_eq!(world.log("skipped").pop().map(|entry| entry.text).as_deref(), skipped);
    }
}

#[test]
fn a_week_down_is_caught_up_in_bounded_steps_with_live_work_first() {
    let mut world =
        World::new("2026-06-01T00:10", &format!("pools: {{default: 1}}\n{}", hourly("")));
    world.tick("2026-06-08T00:01");
    assert_eq!(world.periods("p").len(), 25);
    assert_eq!(world.running(), ["p.a 2026-06-07T23:00+00:00"]);
    world.succeed("p.a 2026-06-07T23:00+00:00");
    world.tick("2026-06-08T01:00");
    let order = world.drain();
    assert_eq!(
        order[..3],
        ["p.a 2026-06-01T00:00+00:00", "p.a 2026-06-08T00:00+00:00", "p.a 2026-06-01T01:00+00:00"]
    );
    assert_eq!((order.len(), world.periods("p").len()), (168, 169));
    assert_eq!(world.run("p 2026-06-03T00:00").unwrap().origin, Origin::CatchUp);
}

#[test]
fn catching_up_keeps_a_running_balance_in_order() {
    let yaml = "pipeline: p\nschedule: hourly\njobs:\n  a: {message: 1, needs: a@-1}\n";
    let mut world = World::new("2026-06-01T00:10", yaml);
    world.tick("2026-06-04T00:01");
    let order = world.drain();
    assert!(order.len() == 72 && order.is_sorted(), "{order:?}");
}

#[test]
fn a_moved_cron_leaves_no_repeat_gap_or_overlap() {
    let mut world = World::new("2026-06-01T00:00", &with_schedule("15 1 * * *"));
    world.tick("2026-06-01T01:15");
    world.now = at("2026-06-01T12:00");
    world.apply(&with_schedule("15 2 * * *"));
    for _ in 0..4 * 48 {
        world.wait(Millis::minutes(15));
        world.drain();
    }
    let bounds = |name: &String| {
        world.run(&format!("p {name}")).map(|run| (run.period.start, run.period.end)).unwrap()
    };
    let expected =
        ["2026-05-31T01:15", "2026-06-01T01:15", "2026-06-02T02:15", "2026-06-03T02:15"].map(at);
    assert_eq!(
        world.periods("p").iter().map(bounds).collect::<Vec<_>>(),
        expected.windows(2).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>()
    );
}

#[test]
fn hourly_becomes_daily_through_one_bridging_period() {
    let yaml = |schedule| {
        format!(
            "pipeline: p\nschedule: {schedule}\njobs:\n  a: {{message: 1, needs: a@-1, timeout: 9d}}\n"
        )
    };
    let mut world = World::new("2026-06-01T11:30", &yaml("hourly"));
    world.tick("2026-06-01T12:00");
    world.now = at("2026-06-01T12:20");
    world.apply(&yaml("daily"));
    world.tick("2026-06-02T00:00");
    world.tick("2026-06-03T00:00");
    assert_eq!(
        world.drain(),
        ["p.a 2026-06-01T11:00+00:00", "p.a 2026-06-01T12:00+00:00", "p.a 2026-06-02"]
    );
}

#[test]
fn a_daily_job_needs_as_many_hours_as_the_day_has() {
    let yaml = "
pipeline: h\nschedule: hourly\ntimezone: America/New_York\nmanual: true\njobs:\n  a: {external: true}
---
pipeline: d\nschedule: daily\ntimezone: America/New_York\nmanual: true\njobs:\n  b: {message: 1, needs: h.a}";
    let mut world = World::new("2026-12-01T00:00", yaml);
    world.start("d 2026-03-08");
    assert_eq!(world.missing("d.b 2026-03-08").len(), 23);
    world.start("d 2026-11-01");
    let hours = world.missing("d.b 2026-11-01");
    assert_eq!(hours.len(), 25);
    for hour in hours {
        world.assert_idle();
        world.start(&hour);
        world.post(&hour, Status::Succeeded);
    }
    assert_eq!(world.running(), ["d.b 2026-11-01"]);
}

#[test]
fn latest_takes_that_mornings_run_when_the_clocks_go_forward() {
    let yaml = "
pipeline: a\nschedule: '0 1 * * *'\ntimezone: America/New_York\njobs:\n  x: {message: 1}
---
pipeline: b\nschedule: '0 4 * * *'\ntimezone: America/New_York\njobs:\n  y: {message: 1, needs: [{job: a.x, match: latest}]}";
    let mut world = World::new("2026-03-08T05:00", yaml);
    world.tick("2026-03-08T06:00");
    world.tick("2026-03-08T08:00");
    assert_eq!(world.missing("b.y 2026-03-07T04:00"), ["a.x 2026-03-07T01:00-05:00"]);
    assert_eq!(world.drain(), ["a.x 2026-03-07T01:00-05:00", "b.y 2026-03-07T04:00-05:00"]);
}

#[test]
fn without_overlap_a_run_waits_for_the_previous_one_however_it_ends() {
    let mut world = World::new("2026-06-01T00:10", &hourly("overlap: false"));
    for now in ["2026-06-01T01:00", "2026-06-01T02:00", "2026-06-01T03:00"] {
        world.tick(now);
    }
    assert_eq!(world.running(), ["p.a 2026-06-01T00:00+00:00"]);
    world.finish("p.a 2026-06-01T00:00+00:00", Status::Failed);
    assert_eq!(world.running(), ["p.a 2026-06-01T01:00+00:00"]);
    world.drain();
    world.rerun("p.a 2026-06-01T01:00");
    assert_eq!(world.drain(), ["p.a 2026-06-01T01:00+00:00"]);
}

#[test]
fn a_period_opened_by_hand_is_not_skipped_with_the_missed_ones() {
    let yaml =
        "pipeline: p\nschedule: hourly\ncatch_up: latest\njobs: {t: {message: 1, needs: t@-1}}";
    let mut world = World::new("2026-06-01T09:10", yaml);
    world.order(Command::Pause("p".into()));
    world.now = at("2026-06-01T15:10");
    world.start("p 2026-06-01T11:00");
    world.order(Command::Resume("p".into()));
    assert_eq!(world.missing("p.t 2026-06-01T14:00"), ["p.t 2026-06-01T11:00+00:00"]);
}

#[test]
fn running_one_period_leaves_the_others_in_their_order() {
    let only = tidegate_engine::Releases::Only(Default::default());
    let host = tidegate_engine::Host { releases: only, ..tidegate_engine::Host::passive([1; 32]) };
    let mut world = World::with_host("2026-07-01T00:00", &hourly("overlap: false"), host);
    world.start("p 2026-06-01T01:00");
    world.start("p 2026-06-01T02:00");
    let first = world.select("p 2026-06-01T01:00").run;
    assert_eq!(
        world.blockers("p.a 2026-06-01T02:00"),
        [tidegate_insight::blockers::Blocker::PreviousRun(first)]
    );
}

#[test]
fn a_queued_run_that_was_marked_done_holds_up_nothing() {
    let mut world = World::new("2026-07-01T00:00", &hourly("overlap: false\nmanual: true"));
    let from = at("2026-06-01T00:00");
    let to = at("2026-06-01T01:00");
    let name = "old".into();
    let mode = tidegate_store::BackfillMode::Missing;
    world.order(Command::Backfill(tidegate_store::BackfillSpec {
        name,
        pipeline: "p".into(),
        from,
        to,
        mode,
        max_runs: 1,
        job: None,
        params: Default::default(),
    }));
    world.start("p 2026-06-01T01:00");
    world.order(Command::MarkDone(world.select("p 2026-06-01T01:00")));
    world.start("p 2026-06-01T02:00");
    assert_eq!(world.running().len(), 1);
    assert_eq!(world.drain(), ["p.a 2026-06-01T00:00+00:00", "p.a 2026-06-01T02:00+00:00"]);
}
