//! A BI import that reads whole tables, beside the runs of other periods.

use tidegate_engine::Command;
use tidegate_insight::{blockers::BlockerKind, view::JobState};
use tidegate_model::{Millis, Report, Status};
use tidegate_store::{BackfillMode, BackfillSpec, HoldTarget, JobRef};

use crate::{
    dependencies::{daily, world},
    world::{World, at},
};

const SALES: &str = "load: {message: 1}, bi: {message: 1, needs: all}";
const VENDOR: &str = "v: {external: true, timeout: 1h}, bi: {message: 1, needs: all}";
const MONDAYS_IMPORT: &str = "p.bi 2026-06-01";
const TUESDAYS_LOAD: &str = "p.load 2026-06-02";
const TUESDAYS_FEED: &str = "p.v 2026-06-02";

/// Monday's load has succeeded while Tuesday's is running.
fn two_days(yaml: &str) -> World {
    let mut world = World::new("2026-07-01T12:00", yaml);
    world.start("p 2026-06-01");
    world.start("p 2026-06-02");
    world.succeed("p.load 2026-06-01");
    world
}

fn sales() -> World {
    two_days(&daily(&[("p", SALES)]))
}

#[test]
fn an_import_waits_for_another_periods_source_and_reserves_it() {
    let mut world = sales();
    world.start("p 2026-06-03");
    assert_eq!(world.running(), [TUESDAYS_LOAD]);
    let why = world.why(MONDAYS_IMPORT);
    assert_eq!(
        why.causes[0].text,
        "p.bi 2026-06-01 reads all periods, and waits for its source p.load 2026-06-02"
    );
    assert_eq!(world.why("p.load 2026-06-03").causes[0].kind, BlockerKind::Source);
    world.succeed(TUESDAYS_LOAD);
    assert_eq!(world.running(), [MONDAYS_IMPORT, "p.bi 2026-06-02"]);
    assert_eq!(world.why("p.load 2026-06-03").causes[0].kind, BlockerKind::Import);
    assert_eq!(world.drain()[2..], ["p.load 2026-06-03", "p.bi 2026-06-03"]);
}

#[test]
fn an_import_of_its_own_period_waits_for_no_other() {
    let mut world = two_days(&daily(&[("p", &SALES.replace("all", "all, reads: period"))]));
    world.finish(TUESDAYS_LOAD, Status::Failed);
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn a_source_in_another_pipeline_counts_but_not_what_that_one_needs() {
    let mut world = World::new(
        "2026-07-01T12:00",
        &daily(&[
            ("raw", "fetch: {message: 1}, land: {message: 1, needs: fetch}"),
            ("p", "bi: {message: 1, bi_import: true, needs: raw.land}"),
        ]),
    );
    world.start("raw 2026-06-01");
    world.drain();
    world.start("raw 2026-06-02");
    world.start("p 2026-06-01");
    world.succeed("raw.fetch 2026-06-02");
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn a_held_import_reserves_nothing() {
    let mut world = sales();
    let target = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "bi".into() });
    world.order(Command::Hold { target, until: None });
    world.start("p 2026-06-03");
    assert_eq!(world.running(), [TUESDAYS_LOAD, "p.load 2026-06-03"]);
}

#[test]
fn a_source_that_was_left_unfinished_blocks_the_import_until_that_is_lifted() {
    let endings: [fn(&mut World); 3] = [
        |world| drop(world.finish(TUESDAYS_LOAD, Status::Failed)),
        |world| drop(world.order(Command::Cancel(world.select(TUESDAYS_LOAD)))),
        |world| drop(world.wait(Millis::hours(13))),
    ];
    let lifts: [fn(&mut World); 4] = [
        |world| drop(world.order(Command::Skip(world.select(TUESDAYS_LOAD)))),
        |world| drop(world.order(Command::MarkDone(world.select(TUESDAYS_LOAD)))),
        |world| {
            world.rerun(TUESDAYS_LOAD);
            assert!(!world.job(MONDAYS_IMPORT).blocked);
            world.succeed(TUESDAYS_LOAD);
        },
        |world| {
            world.start("p 2026-06-03");
            world.succeed("p.load 2026-06-03");
        },
    ];
    for (end, lift) in endings.iter().flat_map(|end| lifts.map(|lift| (end, lift))) {
        let mut world = sales();
        end(&mut world);
        world.out.retain(|release| release.job != "load");
        world.assert_idle();
        assert!(world.job(MONDAYS_IMPORT).blocked && world.run("p 2026-06-01").unwrap().ended);
        let blocked = world.alerts.iter().find(|alert| alert.kind == "blocked").unwrap();
        assert!(
            blocked.summary.starts_with("p.bi 2026-06-01 cannot run: its source p.load 2026-06-02")
        );
        let causes = world.why(MONDAYS_IMPORT).causes;
        assert_eq!((&*causes[0].job, causes[1].kind), ("load", BlockerKind::UnfinishedSource));
        lift(&mut world);
        assert_eq!(world.running()[0], MONDAYS_IMPORT);
    }
}

#[test]
fn an_import_waits_quietly_for_a_retry() {
    for status in [Status::Failed, Status::Returned] {
        let jobs = SALES.replace("load: {", "load: {retries: 1, retry_delay: 1m, ");
        let mut world = two_days(&daily(&[("p", &jobs)]));
        world.finish(TUESDAYS_LOAD, status);
        assert_eq!(world.job(MONDAYS_IMPORT).state, JobState::Waiting);
        world.wait(Millis::minutes(2));
        assert_eq!(world.drain(), [TUESDAYS_LOAD, MONDAYS_IMPORT, "p.bi 2026-06-02"]);
        assert_eq!(world.alerts.len(), 0);
    }
}

#[test]
fn an_attempt_that_no_worker_claimed_has_left_nothing_unfinished() {
    let mut world = two_days(&daily(&[("p", &SALES.replace("load: {message", "load: {run"))]));
    world.order(Command::Cancel(world.select(TUESDAYS_LOAD)));
    assert!(world.running().contains(&MONDAYS_IMPORT.into()));
}

#[test]
fn a_backfills_failure_alerts_through_the_live_import_that_it_blocks() {
    let mut world = world(SALES);
    world.order(Command::Backfill(BackfillSpec {
        name: "may".into(),
        pipeline: "p".into(),
        from: at("2026-05-01T00:00"),
        to: at("2026-05-02T00:00"),
        mode: BackfillMode::Missing,
        max_runs: 1,
        job: None,
        params: Default::default(),
    }));
    world.start("p 2026-06-01");
    world.succeed("p.load 2026-06-01");
    world.finish("p.load 2026-05-01", Status::Failed);
    assert_eq!(world.alert_kinds(), ["blocked", "backfill"]);
}

#[test]
fn a_blocked_import_lets_the_next_run_through_without_overlap() {
    let yaml = daily(&[("p", &format!("v: {{external: true}}, {SALES}"))]) + "overlap: false";
    let mut world = World::new("2026-07-01T12:00", &yaml);
    world.start("p 2026-06-01");
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.post("p.v 2026-05-31", Status::Failed);
    world.succeed("p.load 2026-06-01");
    world.start("p 2026-06-02");
    assert_eq!(world.running(), [TUESDAYS_LOAD]);
    world.post("p.v 2026-06-02", Status::Succeeded);
    assert_eq!(world.drain(), [TUESDAYS_LOAD, "p.bi 2026-06-02", MONDAYS_IMPORT]);
}

#[test]
fn an_import_waits_for_an_external_source_that_had_started_until_its_timeout() {
    for reports in [true, false] {
        let mut world = world(VENDOR);
        world.start("p 2026-06-01");
        world.post("p.v 2026-06-02", Status::Started);
        world.post("p.v 2026-06-01", Status::Succeeded);
        assert_eq!(world.wait(Millis::minutes(59)).next_deadline, Some(at("2026-07-01T13:00")));
        assert_eq!(world.why(MONDAYS_IMPORT).causes[0].kind, BlockerKind::Source);
        world.post("p.v 2026-06-03", Status::Started);
        match reports {
            true => world.post("p.v 2026-06-02", Status::Succeeded),
            false => world.wait(Millis::minutes(1)),
        };
        assert_eq!(world.running(), [MONDAYS_IMPORT], "the later start is not waited for");
    }
}

#[test]
fn a_source_that_starts_again_is_waited_for_from_its_new_start() {
    let mut world = world(VENDOR);
    world.start("p 2026-06-01");
    for _ in 0..2 {
        let started_at = Some(world.now);
        world.send(Report { started_at, ..world.external(TUESDAYS_FEED, Status::Started) });
        world.wait(Millis::minutes(20));
    }
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.wait(Millis::minutes(39));
    world.assert_idle();
    world.wait(Millis::minutes(1));
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn a_failure_that_is_slow_to_arrive_hides_no_later_one() {
    let mut world = world(VENDOR);
    world.start("p 2026-06-01");
    let ended = |world: &World, job, status, minutes_ago| Report {
        finished_at: Some(world.now - Millis::minutes(minutes_ago)),
        ..world.external(job, status)
    };
    world.send(ended(&world, TUESDAYS_FEED, Status::Failed, 10));
    world.send(ended(&world, "p.v 2026-06-01", Status::Failed, 30));
    world.send(ended(&world, "p.v 2026-06-01", Status::Succeeded, 20));
    world.assert_idle();
    assert!(world.job(MONDAYS_IMPORT).blocked);
    world.post(TUESDAYS_FEED, Status::Succeeded);
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn a_rejected_success_of_an_earlier_run_does_not_end_the_wait_for_a_later_start() {
    let today = "p.v 2026-07-01";
    let mut world = world(VENDOR);
    world.start("p 2026-06-01");
    let started_at = Some(world.now);
    let finished_at = Some(world.now - Millis::minutes(10));
    world.send(Report { started_at, ..world.external(today, Status::Started) });
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.send(Report { finished_at, ..world.external(today, Status::Succeeded) });
    world.assert_idle();
    world.wait(Millis::minutes(1));
    world.post(today, Status::Succeeded);
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn skip_lifts_the_block_of_a_job_that_was_skipped_before_it_reported_a_failure() {
    let mut world = world(VENDOR);
    world.start("p 2026-06-01");
    world.start("p 2026-06-02");
    world.order(Command::Skip(world.select(TUESDAYS_FEED)));
    world.post(TUESDAYS_FEED, Status::Failed);
    let finished_at = Some(world.now - Millis::minutes(10));
    world.send(Report { finished_at, ..world.external("p.v 2026-06-01", Status::Succeeded) });
    assert!(world.job(MONDAYS_IMPORT).blocked);
    world.order(Command::Skip(world.select(TUESDAYS_FEED)));
    assert_eq!(world.running()[0], MONDAYS_IMPORT);
}

#[test]
fn skip_and_mark_done_lift_the_block_of_a_failure_in_a_period_that_has_no_run() {
    for command in [Command::Skip, Command::MarkDone] {
        let mut world = world(VENDOR);
        world.start("p 2026-06-01");
        world.post(TUESDAYS_FEED, Status::Failed);
        let finished_at = Some(world.now - Millis::minutes(10));
        world.send(Report { finished_at, ..world.external("p.v 2026-06-01", Status::Succeeded) });
        assert!(world.job(MONDAYS_IMPORT).blocked && world.run("p 2026-06-02").is_none());
        world.order(command(world.select(TUESDAYS_FEED)));
        assert_eq!(world.running(), [MONDAYS_IMPORT]);
    }
}

#[test]
fn a_source_that_a_version_has_renamed_still_counts_and_a_removed_one_does_not() {
    let renamed = "fill: {message: 1, renamed_from: load}, bi: {message: 1, needs: all}";
    let mut world = sales();
    world.finish(TUESDAYS_LOAD, Status::Failed);
    world.apply(&daily(&[("p", renamed)]));
    assert!(world.job(MONDAYS_IMPORT).blocked);
    world.start("p 2026-06-03");
    assert_eq!(world.drain()[..2], ["p.fill 2026-06-03", MONDAYS_IMPORT]);

    let sharded =
        |shards| daily(&[("p", &SALES.replace("load: {", &format!("load: {{shards: {shards}, ")))]);
    let mut world = World::new("2026-07-01T12:00", &sharded("[eu, us]"));
    world.start("p 2026-06-01");
    world.finish("p.load[us] 2026-06-01", Status::Failed);
    world.drain();
    world.apply(&sharded("[eu]"));
    world.start("p 2026-06-02");
    assert_eq!(world.drain(), ["p.load[eu] 2026-06-02", "p.bi 2026-06-02"]);
}

#[test]
fn an_import_that_its_source_waits_for_alerts_rather_than_wait_for_ever() {
    let mut world =
        world("load: {message: 1, needs: bi@-1}, bi: {message: 1, needs: load, bi_import: true}");
    world.start("p 2026-06-01");
    world.drain();
    world.start("p 2026-06-02");
    world.finish(TUESDAYS_LOAD, Status::Failed);
    world.rerun(MONDAYS_IMPORT);
    assert_eq!(world.alert_kinds(), ["failure", "blocked"]);
    let command = world.why(MONDAYS_IMPORT).command.unwrap();
    assert_eq!(command, "tidegate skip p.load --period 2026-06-02");
}

#[test]
fn a_source_that_only_the_block_of_an_import_sets_going_runs_to_its_end() {
    let mut world = world(
        "bi: {message: 1, bi_import: true, needs: tidy@-2},
         tidy: {message: 1, needs: bi, always: true}",
    );
    world.start("p 2026-06-01");
    world.succeed(MONDAYS_IMPORT);
    world.finish("p.tidy 2026-06-01", Status::Failed);
    world.rerun(MONDAYS_IMPORT);
    for job in ["tidy", "bi", "tidy"] {
        world.succeed(&format!("p.{job} 2026-06-01"));
    }
    world.assert_idle();
    assert_eq!(world.alert_kinds(), ["failure", "blocked", "failure"]);
    assert_eq!(world.alerts[2].facts["change"], "recovered");
}

#[test]
fn an_import_that_hangs_gets_no_second_attempt_while_a_source_is_running_or_unfinished() {
    let mut world = world(&VENDOR.replace("all", "all, estimate: 10s, safe_to_duplicate: true"));
    world.start("p 2026-06-01");
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.take(MONDAYS_IMPORT);
    for status in [Status::Started, Status::Failed] {
        world.post(TUESDAYS_FEED, status);
        world.wait(Millis::minutes(1));
        world.assert_idle();
    }
    world.post(TUESDAYS_FEED, Status::Succeeded);
    assert_eq!(world.take(MONDAYS_IMPORT).attempt, 2);
}

#[test]
fn the_run_whose_failure_blocks_an_import_does_not_expire() {
    let mut world = two_days(&format!("retention: 10d\n---\n{}", daily(&[("p", SALES)])));
    world.finish(TUESDAYS_LOAD, Status::Failed);
    world.wait(Millis::days(20));
    world.wait(Millis::days(20));
    assert_eq!(world.job(TUESDAYS_LOAD).state, JobState::Failed);
    world.order(Command::Skip(world.select(TUESDAYS_LOAD)));
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}

#[test]
fn a_success_that_began_before_a_failed_attempt_does_not_lift_its_block() {
    for gap in [Millis::ZERO, Millis::minutes(1)] {
        let mut world = world(SALES);
        world.start("p 2026-06-01");
        world.wait(gap);
        world.start("p 2026-06-02");
        world.finish(TUESDAYS_LOAD, Status::Failed);
        world.wait(Millis::minutes(1));
        world.succeed("p.load 2026-06-01");
        assert!(world.job(MONDAYS_IMPORT).blocked);
        world.start("p 2026-06-03");
        assert_eq!(world.drain()[..2], ["p.load 2026-06-03", MONDAYS_IMPORT]);
    }
}

#[test]
fn skip_lifts_the_block_of_a_job_that_its_run_has_lost() {
    let mut world = sales();
    world.finish(TUESDAYS_LOAD, Status::Failed);
    world.apply(&daily(&[("p", "bi: {external: true}")]));
    world.run_again("p 2026-06-02");
    assert!(world.job(MONDAYS_IMPORT).blocked);
    world.order(Command::Skip(world.select(TUESDAYS_LOAD)));
    assert_eq!(world.running(), [MONDAYS_IMPORT]);
}
