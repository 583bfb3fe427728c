//! Reports, runs and skips that come before their period has ended.

use tidegate_engine::Command;
use tidegate_insight::blockers::BlockerKind;
use tidegate_model::{Report, Status};

use crate::world::{World, at};

const DAY: &str = "p 2026-06-01";
const NOON: &str = "2026-06-01T12:00";

fn scheduled(schedule: &str, options: &str, jobs: &str) -> World {
    World::new(NOON, &format!("pipeline: p\nschedule: '{schedule}'\n{options}\njobs: {{{jobs}}}"))
}

fn start_early(world: &mut World, run: &str) {
    world.order(Command::StartEarly(world.select(run).run));
}

#[test]
fn a_success_before_the_end_is_rejected_and_names_the_period_that_was_meant() {
    let mut world = scheduled("daily", "", "v: {external: true}, bi: {message: 1, needs: all}");
    let rejected = world.post("p.v 2026-06-01", Status::Succeeded).rejected;
    assert!(rejected[0].contains("was 2026-05-31 meant?"), "{rejected:?}");
    assert_eq!(world.alert_kinds(), ["rejected"]);
    world.tick("2026-06-02T00:00");
    let finished_at = Some(at("2026-06-01T23:00"));
    let posted_late = Report { finished_at, ..world.external("p.v 2026-06-01", Status::Succeeded) };
    assert_eq!(world.send(posted_late).rejected.len(), 1);
    world.assert_idle();
    world.post("p.v 2026-06-01", Status::Succeeded);
    assert_eq!(world.running(), ["p.bi 2026-06-01"]);
}

#[test]
fn a_success_counts_from_five_seconds_before_the_end_or_half_way_through_a_cron_period() {
    for (schedule, options, period, last_rejected, first_accepted) in [
        ("daily", "", "2026-06-01", "2026-06-01T23:59:54Z", "2026-06-01T23:59:55Z"),
        ("0 7 * * *", "", "2026-06-01T07:00", "2026-06-01T18:59:54Z", "2026-06-01T19:00:00Z"),
        ("quarterly", "", "2026-04-01T00:00", "2026-06-30T12:00:00Z", "2026-07-01T00:00:00Z"),
        (
            "daily",
            "timezone: Asia/Tokyo",
            "2026-06-01",
            "2026-06-01T14:00:00Z",
            "2026-06-01T15:00:00Z",
        ),
    ] {
        let mut world = scheduled(schedule, options, "v: {external: true}");
        for (time, rejections) in [(last_rejected, 1), (first_accepted, 0)] {
            world.now = at(time);
            let turn = world.post(&format!("p.v {period}"), Status::Succeeded);
            assert_eq!(turn.rejected.len(), rejections, "{schedule} at {time}");
        }
    }
}

#[test]
fn a_job_that_is_early_by_nature_is_accepted_while_it_says_so() {
    let jobs =
        |early| format!("v: {{external: true, early: {early}}}, bi: {{message: 1, needs: v}}");
    let mut world = scheduled("daily", "", &jobs(true));
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.post("p.v 2026-06-02", Status::Succeeded);
    world.tick("2026-06-02T00:00");
    assert_eq!(world.drain(), ["p.bi 2026-06-01"]);
    world.apply(&format!("pipeline: p\nschedule: daily\njobs: {{{}}}", jobs(false)));
    world.tick("2026-06-03T00:00");
    assert_eq!((world.running().len(), world.alert_kinds()), (0, vec!["rejected"]));
}

#[test]
fn a_period_that_has_not_ended_is_refused() {
    let mut world = scheduled("daily", "", "a: {message: 1}");
    let ended = world.select("p 2026-05-31").run;
    let open = world.select(DAY).run;
    for command in [Command::Start(open.clone()), Command::Run(vec![ended, open])] {
        let reply = world.ask(command);
        assert!(!reply.accepted && reply.message.contains("--early"), "{reply:?}");
    }
    assert_eq!(world.periods("p"), [""; 0]);
}

#[test]
fn an_early_run_is_done_again_when_it_is_due_however_periods_open() {
    for options in ["", "manual: true", "catch_up: none"] {
        let jobs = "v: {external: true}, a: {message: 1, needs: v}, bi: {message: 1, needs: all}";
        let mut world = scheduled("daily", options, jobs);
        start_early(&mut world, DAY);
        world.order(Command::MarkDone(world.select("p.v 2026-06-01")));
        assert_eq!(world.drain().len(), 2);
        assert_eq!(world.tick("2026-06-01T23:59").next_deadline, Some(at("2026-06-02T00:00")));
        world.tick("2026-06-02T03:00");
        assert_eq!(world.missing("p.a 2026-06-01"), ["p.v 2026-06-01"], "{options}");
        world.post("p.v 2026-06-01", Status::Succeeded);
        assert_eq!(world.drain(), ["p.a 2026-06-01", "p.bi 2026-06-01"]);
        world.tick("2026-06-02T04:00");
        assert_eq!((world.released.len(), world.alerts.len()), (4, 0));
    }
}

#[test]
fn running_an_early_period_after_its_end_redoes_it_at_once() {
    let mut world = scheduled("daily", "start_after: 6h", "a: {message: 1}");
    start_early(&mut world, DAY);
    world.drain();
    world.now = at("2026-06-02T01:00");
    world.run_again(DAY);
    assert_eq!(world.drain(), ["p.a 2026-06-01"]);
    world.tick("2026-06-02T06:00");
    world.assert_idle();
}

#[test]
fn no_run_on_time_builds_on_an_early_one() {
    let yaml = "{pipeline: p, schedule: daily, start_after: 6h, jobs: {a: {message: 1}}}\n---
{pipeline: q, schedule: daily, jobs: {bi: {message: 1, needs: p.a}}}";
    let mut world = World::new(NOON, yaml);
    start_early(&mut world, DAY);
    world.drain();
    world.tick("2026-06-02T00:00");
    world.assert_idle();
    assert_eq!(world.why("q.bi 2026-06-01").causes[0].kind, BlockerKind::NotDue);
    world.tick("2026-06-02T06:00");
    assert_eq!(world.drain(), ["p.a 2026-06-01", "q.bi 2026-06-01"]);
}

#[test]
fn a_period_that_was_skipped_ahead_stays_skipped_on_time_and_in_a_catch_up() {
    let mut world = scheduled("daily", "", "a: {message: 1}");
    for day in ["01", "03", "05"] {
        world.order(Command::Skip(world.select(&format!("p 2026-06-{day}"))));
    }
    world.tick("2026-06-02T00:00");
    world.assert_idle();
    world.tick("2026-06-06T09:00");
    assert_eq!(world.drain(), ["p.a 2026-06-02", "p.a 2026-06-04"]);
}
