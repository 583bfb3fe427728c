//! Inputs within a run, across pipelines and across periods.

use tidegate_engine::Command;
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Report, Status};

use crate::world::World;

const NOW: &str = "2026-07-01T12:00";

/// Manual daily pipelines, each given as its name and its jobs.
pub fn daily(pipelines: &[(&str, &str)]) -> String {
    let each = |(name, jobs): &(&str, &str)| {
        format!("pipeline: {name}\nschedule: daily\nmanual: true\njobs: {{{jobs}}}\n")
    };
    pipelines.iter().map(each).collect::<Vec<_>>().join("---\n")
}

pub fn world(jobs: &str) -> World {
    World::new(NOW, &daily(&[("p", jobs)]))
}

#[test]
fn inputs_of_different_days_do_not_add_up() {
    let mut world =
        world("a: {external: true}, b: {external: true}, c: {message: 1, needs: [a, b]}");
    world.start("p 2026-06-01");
    world.start("p 2026-06-02");
    world.post("p.a 2026-06-01", Status::Succeeded);
    world.post("p.b 2026-06-01", Status::Failed);
    world.post("p.b 2026-06-02", Status::Succeeded);
    world.assert_idle();
    assert_eq!(world.missing("p.c 2026-06-01"), ["p.b 2026-06-01"]);
    assert_eq!(world.missing("p.c 2026-06-02"), ["p.a 2026-06-02"]);
}

fn month(since: &str) -> World {
    let yaml = format!(
        "pipeline: d\nschedule: daily\n{since}\njobs: {{a: {{message: 1}}}}\n---
pipeline: m\nschedule: monthly\njobs: {{b: {{message: 1, needs: d.a}}}}"
    );
    let mut world = World::new("2026-06-20T12:00", &yaml);
    world.tick("2026-07-01T00:00");
    world
}

#[test]
fn a_month_names_the_days_that_never_ran() {
    let mut world = month("");
    assert_eq!(world.drain().len(), 11);
    assert_eq!(
        world.missing("m.b 2026-06"),
        (1..=19).map(|day| format!("d.a 2026-06-{day:02}")).collect::<Vec<_>>()
    );
}

#[test]
fn days_before_since_are_met_and_degrade_the_month() {
    let mut world = month("since: 2026-06-20");
    for day in 20..=30 {
        world.succeed(&format!("d.a 2026-06-{day}"));
    }
    assert_eq!(world.succeed("m.b 2026-06-01").missing_inputs.len(), 19);
    assert!(world.job("m.b 2026-06").degraded);
}

#[test]
fn covering_waits_for_both_days_of_the_other_zone() {
    let yaml = daily(&[
        ("utc", "a: {message: 1}"),
        ("berlin", "b: {message: 1, needs: [{job: utc.a, match: covering}]}"),
    ]);
    let mut world = World::new(NOW, &format!("{yaml}timezone: Europe/Berlin\n"));
    world.start("berlin 2026-06-02");
    assert_eq!(world.missing("berlin.b 2026-06-02"), ["utc.a 2026-06-01", "utc.a 2026-06-02"]);
    world.start("utc 2026-06-02");
    assert_eq!(world.drain(), ["utc.a 2026-06-02"]);
    world.start("utc 2026-06-01");
    assert_eq!(world.drain(), ["utc.a 2026-06-01", "berlin.b 2026-06-02"]);
}

fn two_pipelines() -> World {
    World::new(NOW, &daily(&[("up", "a: {message: 1}"), ("down", "b: {message: 1, needs: up.a}")]))
}

#[test]
fn a_late_run_releases_only_its_own_period() {
    let mut world = two_pipelines();
    for run in ["down 2026-06-01", "down 2026-06-02", "down 2026-06-03", "up 2026-06-01"] {
        world.start(run);
    }
    assert_eq!(world.drain(), ["up.a 2026-06-01", "down.b 2026-06-01"]);
}

#[test]
fn a_run_that_has_long_waited_is_still_woken() {
    let mut world = two_pipelines();
    world.start("down 2026-06-01");
    world.wait(Millis::days(30));
    world.start("up 2026-06-01");
    assert_eq!(world.drain(), ["up.a 2026-06-01", "down.b 2026-06-01"]);
    assert_eq!(world.reader().unfinished_runs(), []);
}

#[test]
fn one_input_twice_is_not_two_inputs() {
    let inputs: String = (1..=16).map(|n| format!("i{n}: {{external: true}}, ")).collect();
    let mut world = world(&format!("{inputs} bi: {{message: 1, needs: all}}"));
    world.start("p 2026-06-01");
    for n in (1..=15).chain([7]) {
        world.post(&format!("p.i{n} 2026-06-01"), Status::Succeeded);
    }
    world.assert_idle();
    assert_eq!(world.missing("p.bi 2026-06-01"), ["p.i16 2026-06-01"]);
}

#[test]
fn an_input_that_arrives_during_a_pause_needs_no_further_event() {
    let mut world = two_pipelines();
    world.start("up 2026-06-01");
    world.start("down 2026-06-01");
    world.order(Command::Pause("down".into()));
    assert_eq!(world.drain(), ["up.a 2026-06-01"]);
    world.order(Command::Resume("down".into()));
    assert_eq!(world.running(), ["down.b 2026-06-01"]);
}

#[test]
fn waiting_for_its_own_past_holds_no_slot() {
    let mut world = World::new(
        NOW,
        &format!("pools: {{default: 1}}\n{}", daily(&[("p", "b: {message: 1, needs: b@-1}")])),
    );
    world.start("p 2026-06-01");
    world.finish("p.b 2026-06-01", Status::Failed);
    world.start("p 2026-06-02");
    world.assert_idle();
    world.rerun("p.b 2026-06-01");
    assert_eq!(world.drain(), ["p.b 2026-06-01", "p.b 2026-06-02"]);
}

#[test]
fn a_new_job_has_no_past_to_wait_for() {
    let mut world = world("a: {message: 1}");
    world.start("p 2026-06-09");
    world.drain();
    world.apply(&daily(&[("p", "a: {message: 1}, b: {message: 1, needs: b@-1}")]));
    world.start("p 2026-06-10");
    world.start("p 2026-06-11");
    assert_eq!(world.running(), ["p.b 2026-06-10", "p.a 2026-06-10", "p.a 2026-06-11"]);
}

#[test]
fn a_gap_after_the_earliest_run_is_waited_for() {
    let mut world = world("b: {message: 1, needs: b@-1}");
    world.start("p 2026-06-01");
    world.start("p 2026-06-03");
    assert_eq!(world.drain(), ["p.b 2026-06-01"]);
    assert_eq!(world.missing("p.b 2026-06-03"), ["p.b 2026-06-02"]);
}

#[test]
fn a_look_back_steps_over_a_skipped_period() {
    for opened_first in [false, true] {
        let mut world = world("t: {message: 1, needs: t@-1}");
        world.start("p 2026-06-09");
        world.start("p 2026-06-11");
        if opened_first {
            world.start("p 2026-06-10");
        }
        world.order(Command::Skip(world.select("p 2026-06-10")));
        assert_eq!(world.missing("p.t 2026-06-11"), ["p.t 2026-06-09"]);
        assert_eq!(world.drain(), ["p.t 2026-06-09", "p.t 2026-06-11"]);
        assert_eq!(world.alert_kinds(), [""; 0]);
    }
}

#[test]
fn any_other_skipped_input_blocks_and_alerts_once() {
    let mut world = two_pipelines();
    world.start("down 2026-06-01");
    world.order(Command::Skip(world.select("up 2026-06-01")));
    world.wait(Millis::minutes(1));
    assert!(world.job("down.b 2026-06-01").blocked);
    let summaries: Vec<_> = world.alerts.iter().map(|alert| &alert.summary).collect();
    assert_eq!(summaries, ["down.b 2026-06-01 cannot run: its input up.a 2026-06-01 was skipped"]);
    world.start("up 2026-06-01");
    assert_eq!(world.drain(), ["up.a 2026-06-01", "down.b 2026-06-01"]);
}

#[test]
fn a_clean_up_runs_after_a_failure_and_opens_the_way_for_nothing() {
    let mut world = world(
        "extract: {message: 1}, load: {message: 1, needs: extract}, tidy: {message: 1, needs: load, always: true},
         bi: {message: 1, needs: tidy, bi_import: true}",
    );
    world.start("p 2026-06-01");
    world.finish("p.extract 2026-06-01", Status::Failed);
    assert_eq!(world.drain(), ["p.tidy 2026-06-01"]);
    let run = world.run("p 2026-06-01").unwrap();
    assert_eq!(
        (run.ended, run.succeeded, world.job("p.bi 2026-06-01").state),
        (true, false, JobState::Waiting)
    );
    world.rerun("p.extract 2026-06-01");
    assert_eq!(
        world.drain(),
        ["extract", "load", "tidy", "bi"].map(|job| format!("p.{job} 2026-06-01"))
    );
}

const OPTIONAL: &str = "
pipeline: fx\nschedule: daily\njobs: {rates: {external: true}}
---
pipeline: p\nschedule: daily
jobs:
  sales: {message: 1}
  report: {message: 1, needs: [sales, {job: fx.rates, optional_until: '05:00'}]}
  bi: {message: 1, needs: all}";

#[test]
fn an_optional_input_is_waited_for_until_its_time() {
    let mut world = World::new("2026-06-01T12:00", OPTIONAL);
    world.tick("2026-06-02T00:00");
    world.drain();
    world.post("fx.rates 2026-06-01", Status::Failed);
    assert_eq!(
        world.tick("2026-06-02T04:59").next_deadline,
        Some(crate::world::at("2026-06-02T05:00"))
    );
    world.assert_idle();
    world.tick("2026-06-02T05:00");
    assert_eq!(world.succeed("p.report 2026-06-01").missing_inputs, ["fx.rates 2026-06-01"]);
    world.drain();
    assert!(world.job("p.report 2026-06-01").degraded && world.job("p.bi 2026-06-01").degraded);
}

#[test]
fn an_optional_input_that_comes_in_time_degrades_nothing() {
    let mut world = World::new("2026-06-01T12:00", OPTIONAL);
    world.tick("2026-06-02T00:00");
    world.post("fx.rates 2026-06-01", Status::Succeeded);
    assert_eq!(world.drain().len(), 3);
    assert!(!world.job("p.bi 2026-06-01").degraded);
}

#[test]
fn an_old_period_still_waits_for_an_optional_input_that_is_under_way() {
    let mut world =
        world("fx: {message: 1}, report: {message: 1, needs: [{job: fx, optional_until: 5h}]}");
    world.start("p 2026-06-01");
    assert_eq!(world.running(), ["p.fx 2026-06-01"]);
    assert_eq!(world.drain().len(), 2);
    assert!(!world.job("p.report 2026-06-01").degraded);
}

#[test]
fn dependants_get_every_shard_and_only_accepted_outputs() {
    let mut world = world(
        "s: {message: 1, shards: [eu, us], retries: 1, retry_delay: 0s}, sum: {message: 1, needs: s}",
    );
    world.start("p 2026-06-01");
    let mut ids = Vec::new();
    for (shard, status, place) in [
        ("eu", Status::Failed, "x"),
        ("us", Status::Succeeded, "y"),
        ("eu", Status::Succeeded, "z"),
    ] {
        assert!(!world.running().contains(&"p.sum 2026-06-01".into()));
        let release = world.take(&format!("p.s[{shard}] 2026-06-01"));
        world.send(Report {
            output: Some(place.into()),
            ..Report::for_token(&release.token, status)
        });
        ids.push(release.output_id);
    }
    let inputs = world.take("p.sum 2026-06-01").inputs;
    let inputs: Vec<_> =
        inputs.iter().map(|input| (&*input.job, &input.output_id, input.output.as_str())).collect();
    assert_eq!(inputs, [("s[eu]", &ids[2], Some("z")), ("s[us]", &ids[1], Some("y"))]);
    assert_ne!(ids[0], ids[2]);
}

#[test]
fn failures_beside_a_skipped_input_do_not_repeat_its_alert() {
    let mut world = World::new(
        NOW,
        &daily(&[
            ("up", "a: {message: 1}, b: {message: 1}"),
            ("down", "c: {message: 1, needs: [up.a, up.b]}"),
        ]),
    );
    world.start("up 2026-06-01");
    world.start("down 2026-06-01");
    world.order(Command::Skip(world.select("up.a 2026-06-01")));
    world.finish("up.b 2026-06-01", Status::Failed);
    assert_eq!(world.alert_kinds(), ["blocked", "failure"]);
}

#[test]
fn a_clean_up_that_ran_without_an_input_runs_again_when_it_comes() {
    let mut world = world("file: {external: true}, tidy: {message: 1, needs: file, always: true}");
    world.start("p 2026-06-01");
    world.post("p.file 2026-06-01", Status::Failed);
    assert_eq!(world.drain(), ["p.tidy 2026-06-01"]);
    world.post("p.file 2026-06-01", Status::Succeeded);
    assert_eq!(world.drain(), ["p.tidy 2026-06-01"]);
}
