//! What the times in an external job's reports prove, and what the order of arrival does not.

use serde_json::json;
use tidegate_engine::{Command, Envelope, Input};
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Report, Status, event};

use crate::{
    dependencies::daily,
    world::{World, at},
};

const CHAIN: &str =
    "extract: {message: 1}, x: {external: true, needs: extract}, bi: {message: 1, needs: all}";
const FEED: &str = "x: {external: true}, load: {message: 1, needs: x}";
const EXTRACT: &str = "p.extract 2026-06-01";
const X: &str = "p.x 2026-06-01";

fn opened(jobs: &str) -> World {
    let mut world = World::new("2026-06-02T00:00", &daily(&[("p", jobs)]));
    world.start("p 2026-06-01");
    world
}

fn set_clock(world: &mut World, time: &str) {
    world.now = at(&format!("2026-06-02T{time}"));
}

fn revision(report: Report, name: &str) -> Report {
    Report { revision: Some(name.into()), output: Some(name.into()), ..report }
}

fn permutations(items: &[Report]) -> Vec<Vec<Report>> {
    let with_first = |first: usize| {
        let mut rest = items.to_vec();
        let first = rest.remove(first);
        permutations(&rest).into_iter().map(move |rest| [vec![first.clone()], rest].concat())
    };
    if items.is_empty() {
        vec![Vec::new()]
    } else {
        (0..items.len()).flat_map(with_first).collect()
    }
}

/// What `load` was last given, once everything has run.
fn last_loaded(world: &mut World) -> Option<String> {
    let mut last = None;
    while !world.out.is_empty() {
        let release = world.succeed("p.load 2026-06-01");
        last = release.inputs.first().and_then(|input| input.output.as_str()).map(String::from);
    }
    last.filter(|_| world.job("p.load 2026-06-01").valid)
}

#[test]
fn a_success_from_before_the_repair_of_its_input_never_counts() {
    for started in ["01:00", ""] {
        let mut world = opened(CHAIN);
        world.finish(EXTRACT, Status::Failed);
        set_clock(&mut world, "01:10");
        let old = Envelope::new(world.timed(X, Status::Succeeded, started, "").into(), world.now);
        world.deliver(std::slice::from_ref(&old));
        set_clock(&mut world, "02:00");
        world.rerun(EXTRACT);
        world.succeed(EXTRACT);
        // Also when the host's clock has stepped back.
        for time in ["02:00", "01:20"] {
            set_clock(&mut world, time);
            world.deliver(std::slice::from_ref(&old));
            world.assert_idle();
        }
        // The second is the recovery of the input.
        assert_eq!(world.alert_kinds(), ["failure", "failure", "stale"]);
        assert!(world.alerts[2].summary.contains("before its input p.extract 2026-06-01"));
        assert!(world.why(X).causes[0].text.contains("must run and report again"));
        set_clock(&mut world, "02:30");
        world.post(X, Status::Succeeded);
        assert_eq!(world.running(), ["p.bi 2026-06-01"]);
    }
}

#[test]
fn a_success_must_have_begun_within_five_seconds_of_its_inputs_end() {
    for (before_s, counts) in [(6, false), (5, true)] {
        let mut world = opened(CHAIN);
        set_clock(&mut world, "01:00");
        world.succeed(EXTRACT);
        let started_at = Some(world.now - Millis::seconds(before_s));
        world.wait(Millis::minutes(9));
        world.send(Report { started_at, ..world.external(X, Status::Succeeded) });
        assert_eq!(world.job(X).valid, counts);
    }
}

#[test]
fn a_start_that_was_reported_on_its_own_counts_as_the_start() {
    let mut world = opened(CHAIN);
    set_clock(&mut world, "00:30");
    world.post(X, Status::Started);
    set_clock(&mut world, "01:00");
    world.succeed(EXTRACT);
    world.post(X, Status::Succeeded);
    assert_eq!((world.job(X).state, world.alert_kinds()), (JobState::Waiting, vec!["stale"]));
}

#[test]
fn a_marker_that_its_input_wrote_counts() {
    let mut world = opened(CHAIN);
    set_clock(&mut world, "00:30");
    world.post(X, Status::Succeeded);
    set_clock(&mut world, "01:00");
    world.succeed(EXTRACT);
    assert_eq!(world.running(), ["p.bi 2026-06-01"]);
}

#[test]
fn neither_the_order_of_arrival_nor_mark_done_proves_a_success_older() {
    for marks in [false, true] {
        let mut world = opened("a: {external: true}, x: {external: true, needs: a}");
        set_clock(&mut world, "01:10");
        world.send(world.timed(X, Status::Succeeded, "01:00", "01:10"));
        set_clock(&mut world, "05:00");
        match marks {
            true => drop(world.order(Command::MarkDone(world.select("p.a 2026-06-01")))),
            false => drop(world.post("p.a 2026-06-01", Status::Succeeded)),
        }
        assert!(world.job(X).valid && world.alerts.is_empty());
    }
}

#[test]
fn a_second_run_counts_although_the_inputs_result_was_slow_to_arrive() {
    let mut world = opened(CHAIN);
    set_clock(&mut world, "03:00");
    world.send(world.timed(X, Status::Succeeded, "00:10", "00:20"));
    world.wait(Millis::seconds(1));
    world.send(world.timed(X, Status::Succeeded, "02:10", "02:20"));
    let token = world.take(EXTRACT).token;
    let finished_at = Some(at("2026-06-02T02:00"));
    world.send(Report { finished_at, ..Report::for_token(token, Status::Succeeded) });
    assert_eq!((world.running(), world.alerts.len()), (vec!["p.bi 2026-06-01".into()], 0));
}

#[test]
fn a_redo_withdraws_the_success_until_it_has_succeeded_itself() {
    let mut world = opened(FEED);
    set_clock(&mut world, "09:00");
    world.send(world.timed(X, Status::Succeeded, "01:00", "02:00"));
    world.drain();
    world.send(world.timed(X, Status::Started, "03:00", ""));
    assert!(world.job("p.load 2026-06-01").stale && world.alerts.is_empty());
    world.send(world.timed(X, Status::Failed, "03:00", "04:00"));
    world.send(world.timed(X, Status::Succeeded, "01:00", "02:00"));
    assert_eq!((world.job(X).state, world.alert_kinds()), (JobState::Failed, vec!["failure"]));
    world.post(X, Status::Succeeded);
    assert_eq!(world.drain(), ["p.load 2026-06-01"]);
}

#[test]
fn late_events_change_nothing() {
    let mut world = opened(FEED);
    set_clock(&mut world, "09:00");
    world.send(world.timed(X, Status::Succeeded, "01:00", "02:00"));
    world.drain();
    world.wait(Millis::minutes(1));
    for (started, finished) in [("01:00", ""), ("00:10", "00:20"), ("", "")] {
        world.send(world.timed(X, Status::Started, started, ""));
        world.send(world.timed(X, Status::Failed, started, finished));
    }
    assert!(world.run("p 2026-06-01").unwrap().succeeded && world.alerts.is_empty());
}

#[test]
fn every_order_of_arrival_ends_alike_before_and_after_the_period_opens() {
    let world = opened(FEED);
    let first = revision(world.timed(X, Status::Succeeded, "01:00", "02:00"), "first");
    let second = revision(world.timed(X, Status::Succeeded, "03:00", "04:00"), "second");
    let unnamed = Report { revision: None, ..second.clone() };
    let started = world.timed(X, Status::Started, "03:00", "");
    let failed = world.timed(X, Status::Failed, "05:00", "06:00");
    for (reports, expected) in [
        (vec![first.clone(), started.clone(), second.clone()], Some("second")),
        (vec![first.clone(), started.clone(), unnamed], Some("second")),
        (vec![first.clone(), started], None),
        (vec![first, second, failed], None),
    ] {
        for (order, opens_first) in
            permutations(&reports).iter().flat_map(|it| [(it, true), (it, false)])
        {
            let mut world = World::new("2026-06-02T09:00", &daily(&[("p", FEED)]));
            if opens_first {
                world.start("p 2026-06-01");
            }
            for report in order.iter().chain(order) {
                world.now = world.now + Millis::seconds(1);
                world.send(report.clone());
            }
            world.start("p 2026-06-01");
            assert_eq!(last_loaded(&mut world).as_deref(), expected, "{order:#?}");
        }
    }
}

#[test]
fn without_times_the_later_arrival_wins_although_the_clock_stepped_back() {
    let mut world = opened(FEED);
    for (time, name) in [("09:00", "first"), ("08:00", "second")] {
        set_clock(&mut world, time);
        world.send(revision(world.external(X, Status::Succeeded), name));
    }
    assert_eq!(last_loaded(&mut world).as_deref(), Some("second"));
}

#[test]
fn a_finish_far_in_the_future_does_not_outrank_every_later_one() {
    let mut world = opened(FEED);
    set_clock(&mut world, "09:00");
    let finished_at = Some(at("2027-06-02T02:00"));
    world.send(revision(Report { finished_at, ..world.external(X, Status::Succeeded) }, "typo"));
    world.send(revision(world.timed(X, Status::Succeeded, "", "04:00"), "second"));
    assert_eq!(last_loaded(&mut world).as_deref(), Some("second"));
}

#[test]
fn uploads_of_one_key_are_ordered_by_their_sequencers() {
    let mut world = opened("x: {external: {s3: 's3://lake/{date}/_SUCCESS'}}");
    set_clock(&mut world, "09:00");
    // The times contradict the sequencers, of which the shorter is the earlier.
    for (sequencer, time) in [("0100", "01:00"), ("FF", "02:00"), ("0101", "00:30")] {
        let object = json!({"key": "2026-06-01/_SUCCESS", "sequencer": sequencer});
        world.send(Input::Native(json!({
            "source": "aws.s3", "detail-type": "Object Created", "time": format!("2026-06-02T{time}:00Z"),
            "detail": {"bucket": {"name": "lake"}, "object": object},
        })));
    }
    let accepted = world.attempts(X).into_iter().map(|record| record.revision.unwrap());
    assert_eq!(
        (Vec::from_iter(accepted), world.log("refused").len()),
        (vec!["0100".into(), "0101".into()], 1)
    );
}

#[test]
fn a_near_miss_of_revision_is_rejected_and_other_keys_are_ignored() {
    let is_read = |key: &str| {
        let event = json!({"pipeline": "p", "job": "x", "period": "d", "status": "ok", key: 2});
        event::parse(event.to_string().as_bytes()).is_ok()
    };
    for key in ["revison", "reivsion", "Revisions", "rev", "revision_id", "revisionNumber"] {
        assert!(!is_read(key), "{key}");
    }
    for key in
        ["revision", "version", "region", "division", "precision", "git_revision", "reviewer"]
    {
        assert!(is_read(key), "{key}");
    }
}

#[test]
fn a_report_from_a_clock_that_is_ahead_counts_once_however_often_it_is_delivered() {
    let mut world = opened(CHAIN);
    set_clock(&mut world, "01:00");
    let ahead = world.now + Millis::seconds(10);
    let report = Envelope::new(world.external(X, Status::Succeeded).into(), ahead);
    for _ in 0..3 {
        world.deliver(std::slice::from_ref(&report));
        world.now = world.now + Millis::seconds(6);
    }
    assert_eq!(world.job(X).attempts, 1);
}

#[test]
fn a_failure_of_no_stated_time_keeps_a_success_and_is_logged() {
    let mut world = opened(FEED);
    world.post(X, Status::Succeeded);
    set_clock(&mut world, "01:00");
    world.post(X, Status::Failed);
    assert_eq!((world.job(X).valid, world.log("ignored").len()), (true, 1));
}
