//! Clocks that are wrong and come back, clocks that step under a job, and mistyped years.

use std::cell::Cell;

use tidegate_engine::{Command, Host, Releases};
use tidegate_insight::{LogFilter, view::JobState};
use tidegate_model::{Millis, Report, Status};
use tidegate_runtime::Scheduler;
use tidegate_store::{
    HoldTarget, JobRef, Outcome,
    memory::{MemoryOutbox, at_once},
};

use crate::world::{World, at};

const ONE_JOB: &str = "a: {message: 1}";
const NONE: [&str; 0] = [];

fn yaml(schedule: &str, options: &str, jobs: &str) -> String {
    format!("pipeline: p\nschedule: {schedule}\n{options}\njobs: {{{jobs}}}")
}

/// A daily pipeline whose 1 June is open, at noon on 2 June.
fn daily(options: &str, jobs: &str) -> World {
    let mut world = World::new("2026-06-01T12:00", &yaml("daily", options, jobs));
    world.tick("2026-06-02T00:00");
    world.drain();
    world.tick("2026-06-02T12:00");
    world
}

fn clock_alerts(world: &World) -> Vec<&str> {
    let alerts = world.alerts.iter().filter(|alert| alert.kind == "clock");
    alerts.map(|alert| alert.summary.as_str()).collect()
}

#[test]
fn after_a_week_ahead_every_period_runs_when_it_is_due() {
    for catch_up in ["all", "latest", "none"] {
        let mut world = daily(&format!("catch_up: {catch_up}"), ONE_JOB);
        world.tick("2026-06-09T00:01");
        assert!(world.drain().contains(&"p.a 2026-06-08".into()));
        world.tick("2026-06-02T12:05");
        assert_eq!(world.periods("p"), ["2026-06-01"], "{catch_up}");
        for day in 2..=9 {
            world.tick(&format!("2026-06-{day:02}T23:59"));
            world.assert_idle();
            world.tick(&format!("2026-06-{:02}T00:00", day + 1));
            assert_eq!(world.drain(), [format!("p.a 2026-06-{day:02}")], "{catch_up}");
        }
        assert_eq!(world.alert_kinds(), ["clock"]);
        assert!(world.alerts[0].detail.as_ref().unwrap().contains("2026-06-08"));
        assert_eq!(world.reader().clock_problems(), []);
    }
}

#[test]
fn a_period_that_ran_minutes_too_soon_runs_again_with_what_used_it() {
    let both = format!(
        "{}\n---\n{{pipeline: q, schedule: daily, jobs: {{bi: {{message: 1, needs: p.a}}}}}}",
        yaml("daily", "", ONE_JOB)
    );
    // The second time the period has really ended when the clock is set.
    for (shown, real) in [("02T00:01", "01T23:51"), ("02T00:12", "02T00:02")] {
        let mut world = World::new("2026-06-01T23:30", &both);
        world.tick(&format!("2026-06-{shown}"));
        assert_eq!(world.drain().len(), 2);
        world.tick(&format!("2026-06-{real}"));
        world.tick("2026-06-02T00:03");
        assert_eq!(world.drain(), ["p.a 2026-06-01", "q.bi 2026-06-01"]);
        assert!(clock_alerts(&world)[0].ends_with("2 periods ran too soon"));
    }
}

#[test]
fn a_run_that_stays_is_redone_if_it_used_one_that_came_too_soon() {
    let both = "{pipeline: week, schedule: weekly, jobs: {a: {message: 1}}}\n---
{pipeline: day, schedule: daily, jobs: {b: {message: 1, needs: {job: week.a, match: covering}}}}";
    let mut world = World::new("2026-06-01T12:00", both);
    world.tick("2026-06-02T00:00");
    world.tick("2026-06-02T12:00");
    world.tick("2026-06-08T00:00");
    assert!(world.drain().contains(&"day.b 2026-06-01".into()));
    world.tick("2026-06-02T12:05");
    assert_eq!(world.missing("day.b 2026-06-01"), ["week.a 2026-06-01"]);
    world.tick("2026-06-08T00:00");
    assert!(world.drain().contains(&"day.b 2026-06-01".into()));
}

#[test]
fn partial_results_are_redone_although_the_period_is_missed_or_manual() {
    for options in ["catch_up: none", "manual: true"] {
        let mut world = daily(options, ONE_JOB);
        world.tick("2026-06-04T00:00");
        world.start("p 2026-06-03");
        assert_eq!(world.drain(), ["p.a 2026-06-03"]);
        world.tick("2026-06-02T12:05");
        world.tick("2026-06-06T09:00");
        assert_eq!(world.drain(), ["p.a 2026-06-03"], "{options}");
    }
}

#[test]
fn what_the_wrong_clock_skipped_runs_and_what_an_operator_skipped_does_not() {
    let mut world = daily("catch_up: latest", ONE_JOB);
    world.order(Command::Skip(world.select("p 2026-06-03")));
    world.tick("2026-06-09T12:00");
    world.drain();
    world.tick("2026-06-03T00:30");
    assert_eq!(world.drain(), ["p.a 2026-06-02"]);
    world.tick("2026-06-04T00:00");
    world.tick("2026-06-05T00:00");
    assert_eq!(world.drain(), ["p.a 2026-06-04"]);
}

#[test]
fn decades_ahead_delete_no_history_catch_nothing_up_and_hold_back_no_schedule() {
    let mut world = daily("catch_up: all", ONE_JOB);
    world.tick("2062-06-02T12:00");
    world.tick("2062-06-02T14:00");
    assert_eq!(world.running(), ["p.a 2062-06-01"]);
    assert_eq!(world.periods("p"), ["2026-06-01", "2062-06-01"]);
    assert!(clock_alerts(&world)[0].contains("to 2062-06-02"));
    world.apply(&yaml("hourly", "catch_up: all", ONE_JOB));
    let stale = world.take("p.a 2062-06-01");

    world.tick("2026-06-02T14:10");
    assert_eq!(world.periods("p"), ["2026-06-01"]);
    world.send(Report::for_token(&stale.token, Status::Succeeded));
    world.tick("2026-06-02T15:00");
    world.tick("2026-06-02T16:00");
    assert_eq!(world.drain(), ["p.a 2026-06-02", "p.a 2026-06-02T15:00+00:00"]);
    assert_eq!(clock_alerts(&world).len(), 2);
    let newest = at_once(world.reader().search_log(&world.store, &LogFilter::default(), 1));
    assert!(newest.unwrap()[0].at <= world.now);
}

#[test]
fn a_real_outage_of_a_year_is_caught_up_after_a_day_or_when_the_clock_is_accepted() {
    for accepts in [false, true] {
        let mut world = World::new("2026-06-01T12:00", &yaml("monthly", "catch_up: all", ONE_JOB));
        world.tick("2027-06-01T12:00");
        assert_eq!((world.drain().len(), world.reader().clock_problems().len()), (1, 1));
        match accepts {
            true => drop(world.order(Command::AcceptClock)),
            false => drop(world.wait(Millis::days(1))),
        }
        assert_eq!((world.drain().len(), world.reader().clock_problems().len()), (11, 0));
    }
}

#[test]
fn a_clock_that_is_behind_alerts_once_and_undoes_nothing() {
    for wrong in ["1970-01-02T00:00", "2025-06-02T12:00", "2026-06-01T08:00"] {
        let mut world = daily("catch_up: all", ONE_JOB);
        world.tick(wrong);
        world.wait(Millis::minutes(5));
        let command = world.alerts[0].command.as_deref();
        assert_eq!(command, Some("tidegate doctor --accept-clock"));
        assert_eq!(world.reader().clock_problems().len(), 1);
        world.tick("2026-06-03T00:00");
        assert_eq!(world.drain(), ["p.a 2026-06-02"], "{wrong}");
        assert_eq!(world.periods("p"), ["2026-06-01", "2026-06-02"]);
        assert_eq!((world.alert_kinds(), world.reader().clock_problems()), (vec!["clock"], vec![]));
    }
}

#[test]
fn a_state_that_began_under_a_wrong_clock_is_mended_by_accepting_the_right_one() {
    let mut world = World::new("2062-06-01T12:00", &yaml("daily", "", ONE_JOB));
    world.tick("2062-06-02T00:00");
    world.drain();
    world.tick("2026-06-01T12:00");
    assert!(clock_alerts(&world)[0].contains("no period opens"));
    world.order(Command::AcceptClock);
    world.tick("2026-06-02T00:00");
    assert_eq!(world.drain(), ["p.a 2026-06-01"]);
    assert_eq!(world.periods("p"), ["2026-06-01"]);
}

#[test]
fn a_small_step_back_does_nothing() {
    let mut world = World::new("2026-06-01T23:30", &yaml("daily", "", ONE_JOB));
    world.tick("2026-06-02T00:00");
    world.wait(Millis::seconds(-60));
    assert_eq!(world.drain(), ["p.a 2026-06-01"]);
    world.tick("2026-06-02T00:01");
    assert_eq!((world.released.len(), world.alerts.len()), (1, 0));
}

#[test]
fn a_clock_that_falls_behind_among_earlier_nights_undoes_nothing() {
    let mut world = daily("", ONE_JOB);
    for day in 3..=6 {
        world.tick(&format!("2026-06-0{day}T00:00"));
        world.drain();
    }
    world.tick("2026-06-03T15:00");
    assert_eq!(world.periods("p").len(), 5);
    assert_eq!(clock_alerts(&world).len(), 1);
    world.tick("2026-06-06T04:00");
    world.assert_idle();
}

#[test]
fn a_command_from_a_process_whose_clock_is_behind_undoes_nothing() {
    let mut world = daily("", ONE_JOB);
    world.tick("2026-06-03T00:00");
    let mut command = Scheduler::new(Host::passive([7; 32]));
    let behind = at("2026-06-02T23:30");
    at_once(command.turn(&world.store, &MemoryOutbox::default(), &[], behind)).unwrap();
    assert_eq!(world.periods("p"), ["2026-06-01", "2026-06-02"]);
}

#[test]
fn a_turn_that_was_suspended_and_overtaken_rewinds_nothing() {
    let mut world = World::new("2026-06-01T23:55", &yaml("daily", "", ONE_JOB));
    let before = world.now;
    world.tick("2026-06-02T00:00");
    // It read the clock, and then stalled until the other turn had committed.
    let shown = Cell::new(before);
    let clock = || shown.replace(world.now);
    let mut suspended = Scheduler::new(Host { releases: Releases::All, ..Host::passive([7; 32]) });
    at_once(suspended.turn_by_clock(&world.store, &MemoryOutbox::default(), &[], clock)).unwrap();
    assert_eq!(world.log("alert"), []);
    assert_eq!(world.periods("p"), ["2026-06-01"]);
}

#[test]
fn no_retry_rate_hold_or_attempt_waits_for_the_wrong_time() {
    let jobs = "a: {message: 1, retries: 1, retry_delay: 1m}, b: {message: 1}, c: {message: 1}";
    let pools = "pools: {default: {slots: 4, starts_per_second: 2}}\n---\n";
    let mut world =
        World::new("2026-06-02T12:00", &(pools.to_owned() + &yaml("daily", "manual: true", jobs)));
    world.tick("2026-06-09T12:00");
    let target = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "c".into() });
    world.order(Command::Hold { target, until: Some(at("2026-06-09T12:10")) });
    world.start("p 2026-05-20");
    world.finish("p.a 2026-05-20", Status::Failed);
    world.take("p.b 2026-05-20");

    world.tick("2026-06-02T12:05");
    assert_eq!(world.drain(), ["p.a 2026-05-20", "p.b 2026-05-20"]);
    assert_eq!(world.attempts("p.b 2026-05-20")[0].outcome, Outcome::Returned);
    world.tick("2026-06-02T12:15");
    assert_eq!(world.drain(), ["p.c 2026-05-20"]);
}

#[test]
fn a_run_that_ended_under_the_wrong_clock_retries_on_time_when_it_is_rerun() {
    let mut world = daily("manual: true", "a: {message: 1, retries: 1, retry_delay: 1m}");
    world.tick("2026-06-09T12:00");
    world.start("p 2026-05-20");
    world.drain();
    world.tick("2026-06-02T12:05");
    world.rerun("p.a 2026-05-20");
    world.finish("p.a 2026-05-20", Status::Failed);
    world.wait(Millis::minutes(2));
    assert_eq!(world.drain(), ["p.a 2026-05-20"]);
}

#[test]
fn reports_that_the_wrong_clock_dated_neither_count_early_nor_outrank_later_ones() {
    let mut world = daily("catch_up: all", "v: {external: true}, a: {message: 1, needs: v}");
    world.tick("2026-06-04T12:00");
    let finished_at = Some(world.now);
    world.send(Report { finished_at, ..world.external("p.v 2026-06-01", Status::Failed) });
    world.post("p.v 2026-06-02", Status::Succeeded);
    assert_eq!(world.drain(), ["p.a 2026-06-02"]);

    world.tick("2026-06-02T12:05");
    world.send(world.timed("p.v 2026-06-01", Status::Succeeded, "12:01", "12:04"));
    assert_eq!(world.drain(), ["p.a 2026-06-01"]);
    world.tick("2026-06-03T00:00");
    assert_eq!(world.missing("p.a 2026-06-02"), ["p.v 2026-06-02"]);
    world.post("p.v 2026-06-02", Status::Succeeded);
    assert_eq!(world.drain(), ["p.a 2026-06-02"]);
}

#[test]
fn a_failure_in_the_future_blocks_imports_only_until_the_next_success() {
    let jobs = "a: {message: 1}, bi: {message: 1, needs: all, bi_import: true}";
    let mut world = daily("catch_up: latest", jobs);
    world.tick("2026-06-09T12:00");
    world.finish("p.a 2026-06-08", Status::Failed);
    world.tick("2026-06-02T12:05");
    world.tick("2026-06-03T00:00");
    assert_eq!(world.drain(), ["p.a 2026-06-02", "p.bi 2026-06-02"]);
}

#[test]
fn a_step_of_the_clock_neither_hastens_nor_postpones_a_timeout_on_one_machine() {
    for kind in ["run: x", "message: 1", "lambda: f"] {
        for step in [Millis::hours(14), Millis::minutes(-50)] {
            let host = Host { releases: Releases::All, ..Host::passive([7; 32]) };
            let jobs = format!("a: {{{kind}, timeout: 10m}}");
            let yaml = yaml("daily", "manual: true", &jobs);
            let mut world = World::with_host("2026-06-02T18:00", &yaml, host);
            world.start("p 2026-05-20");
            world.step_clock(step);
            world.wait(Millis::minutes(9));
            assert_eq!(world.job("p.a 2026-05-20").state, JobState::Running, "{kind}, {step}");
            world.wait(Millis::minutes(2));
            let attempt = world.attempts("p.a 2026-05-20").remove(0);
            let ended = (attempt.outcome, attempt.runtime());
            assert_eq!(ended, (Outcome::TimedOut, Some(Millis::minutes(11))), "{kind}, {step}");
        }
    }
}

#[test]
fn an_early_run_in_a_mistyped_year_holds_back_neither_other_runs_nor_a_new_schedule() {
    let jobs = "v: {external: true}, a: {message: 1}";
    let mut world = World::new("2026-06-01T12:00", &yaml("daily", "overlap: false", jobs));
    world.order(Command::StartEarly(world.select("p 2062-06-01").run));
    assert_eq!(world.drain(), ["p.a 2062-06-01"]);
    world.tick("2026-06-02T00:00");
    assert_eq!(world.drain(), ["p.a 2026-06-01"]);
    assert_eq!(clock_alerts(&world), NONE);

    world.apply(&yaml("hourly", "", ONE_JOB));
    world.tick("2026-06-02T01:00");
    world.tick("2026-06-02T02:00");
    assert_eq!(world.drain(), ["p.a 2026-06-02", "p.a 2026-06-02T01:00+00:00"]);
    assert_eq!(clock_alerts(&world).len(), 1);
}

#[test]
fn a_report_or_a_skip_in_a_mistyped_year_is_refused() {
    let mut world = daily("", "v: {external: true, early: true}");
    for status in [Status::Started, Status::Failed, Status::Succeeded] {
        let rejected = world.post("p.v 2062-06-01", status).rejected;
        assert!(rejected[0].contains("is the year mistyped?"), "{rejected:?}");
    }
    let reply = world.ask(Command::Skip(world.select("p 2062-06-01")));
    assert!(!reply.accepted && reply.message.contains("is the year mistyped?"), "{reply:?}");
    world.order(Command::Skip(world.select("p 2027-06-01")));
}

#[test]
fn a_since_in_a_mistyped_year_alerts_once_and_loses_no_period() {
    let mut world = daily("catch_up: all", ONE_JOB);
    world.apply(&yaml("daily", "catch_up: all\nsince: 2062-06-01", ONE_JOB));
    world.tick("2026-06-04T00:00");
    assert!(clock_alerts(&world)[0].starts_with("p has no period until 2062-06-01"));
    assert_eq!(world.reader().clock_problems().len(), 1);
    world.apply(&yaml("daily", "catch_up: all\nsince: 2026-06-01", ONE_JOB));
    world.tick("2026-06-04T00:01");
    let mut ran = world.drain();
    ran.sort();
    assert_eq!(ran, ["p.a 2026-06-02", "p.a 2026-06-03"]);
    assert_eq!(clock_alerts(&world).len(), 1);
}

#[test]
fn baselines_are_watched_again_once_the_clock_is_back() {
    let mut world =
        daily("catch_up: latest\nbaselines: {ready: {jobs: [a], by: \"02:00\"}}", ONE_JOB);
    world.tick("2026-06-09T00:01");
    world.drain();
    world.tick("2026-06-02T12:05");
    world.alerts.clear();
    world.tick("2026-06-03T00:00");
    world.tick("2026-06-03T02:01");
    let last = world.alerts.iter().rfind(|alert| alert.kind == "baseline").unwrap();
    assert!(last.summary.contains("2026-06-02"), "{}", last.summary);
}
