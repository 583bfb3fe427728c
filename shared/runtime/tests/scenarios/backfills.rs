//! Backfills: how often they run each job, what they leave when they end, and what they say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tidegate_engine::Command;
use tidegate_insight::view::{BackfillRow, JobState};
use tidegate_model::{Millis, Status};
use tidegate_store::{
    BackfillMode::{self, All, Failed, Missing},
    BackfillSpec, BackfillState, HoldTarget, JobRef, Store,
    memory::at_once,
};

use crate::{
    dependencies::{daily, world},
    world::{World, at},
};

const LEDGER: &str = "load: {message: 1}, sum: {message: 1, needs: [load, sum@-1]}, \
                      bi: {message: 1, needs: all}";
const WEEK: &str = "---\npipeline: w\nschedule: weekly\nmanual: true
jobs: {total: {message: 1, needs: p.load}, bi: {message: 1, needs: all, reads: period}}\n";

/// The days of June from the first to `last`, two at a time.
pub fn june(last: u32, mode: BackfillMode) -> Command {
    Command::Backfill(BackfillSpec {
        name: "fix".into(),
        pipeline: "p".into(),
        from: at("2026-06-01T00:00"),
        to: at("2026-06-01T00:00") + Millis::days(last.into()),
        mode,
        max_runs: 2,
        job: None,
        params: Default::default(),
    })
}

pub fn row(world: &World) -> BackfillRow {
    world.reader().backfills().pop().unwrap()
}

fn cancel() -> Command {
    Command::CancelBackfill("fix".into())
}

fn start_days(world: &mut World, pipeline: &str, last: u32) {
    (1..=last).for_each(|day| world.start(&format!("{pipeline} 2026-06-{day:02}")));
}

/// Seven days of a ledger, and their week, have succeeded.
fn ledger_and_week(more: &str) -> World {
    let mut world = World::new("2026-07-01T12:00", &(daily(&[("p", LEDGER)]) + more + WEEK));
    start_days(&mut world, "p", 7);
    world.drain();
    world.start("w 2026-06-01");
    world.drain();
    world.released.clear();
    world
}

/// Finishes BI imports last, so that runs stay under way while later periods could go ahead.
fn drain_with_slow_imports(world: &mut World) {
    while let Some(job) = world.running().into_iter().min_by_key(|job| job.starts_with("p.bi")) {
        world.succeed(&job);
    }
}

#[track_caller]
fn assert_each_ran_once(world: &World, jobs: usize) {
    let mut counts = BTreeMap::<_, u32>::new();
    world.released.iter().for_each(|job| *counts.entry(job).or_default() += 1);
    assert_eq!((counts.len(), world.released.len()), (jobs, jobs), "{counts:#?}");
}

#[test]
fn redoing_everything_runs_each_job_once_downstream_and_after_the_range_too() {
    for overlap in ["", "overlap: false\n"] {
        let down = "a: {message: 1, needs: p.load}, b: {message: 1, needs: [a, b@-1]}";
        let mut world =
            ledger_and_week(&format!("{overlap}---\n{}{overlap}", daily(&[("q", down)])));
        start_days(&mut world, "q", 7);
        world.drain();
        world.released.clear();
        // A restart, so that both schedulers rank by the same costs.
        world.move_to(world.store.clone());
        world.order(june(6, All));
        drain_with_slow_imports(&mut world);
        // The seventh day keeps its `load` and its `a`.
        assert_each_ran_once(&world, (7 * 3 - 1) + (7 * 2 - 1) + 2);
        let place = |job: &str| world.released.iter().position(|each| each == job).unwrap();
        assert!(place("w.total 2026-06-01") > place("p.load 2026-06-06"));
        assert_eq!((row(&world).state, row(&world).succeeded), (BackfillState::Finished, 6));
        assert_eq!(world.reader().unfinished_runs(), []);
        assert_eq!(world.alert_kinds(), [""; 0]);
    }
}

/// `TIDEGATE_SEEDS` asks for a longer trial.
#[test]
fn random_graphs_are_redone_once_in_any_order_and_after_a_cancel() {
    let seeds = std::env::var("TIDEGATE_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pipeline = |name: &str, upstream: &str| {
            let mut some = |inputs: &[&str]| {
                let inputs = inputs.iter().filter(|it| !it.is_empty() && random.bool());
                inputs.copied().collect::<Vec<_>>().join(", ")
            };
            let jobs = format!(
                "a: {{message: 1, needs: [{}]}}, b: {{message: 1, needs: [{}]}}, \
                 bi: {{message: 1, needs: all}}",
                some(&[upstream, "b@-2"]),
                some(&["a", "a@-1", "b@-1", upstream]),
            );
            format!("{}overlap: {}\n", daily(&[(name, &jobs)]), random.bool())
        };
        let yaml = [pipeline("p", ""), pipeline("q", "p.b")].join("---\n");
        let mut world = World::new("2026-07-01T12:00", &format!("pools: {{default: 9}}\n{yaml}"));
        let mut finish = |world: &mut World, most: usize| {
            for _ in 0..most {
                let Some(job) = random.choice(world.running()) else { return };
                // A restart, so that both schedulers rank by the same costs.
                world.move_to(world.store.clone());
                world.succeed(&job);
            }
        };
        start_days(&mut world, "p", 6);
        start_days(&mut world, "q", 6);
        finish(&mut world, usize::MAX);
        if seed % 2 == 1 {
            world.order(june(5, All));
            finish(&mut world, seed as usize % 11);
            world.order(cancel());
            finish(&mut world, usize::MAX);
        }
        world.released.clear();
        world.order(june(5, All));
        finish(&mut world, usize::MAX);
        let distinct = BTreeSet::from_iter(&world.released).len();
        assert_eq!(distinct, world.released.len(), "seed {seed}\n{yaml}{:#?}", world.released);
        let outcome = (row(&world).succeeded, world.reader().unfinished_runs());
        assert_eq!(outcome, (5, Vec::new()), "seed {seed}\n{yaml}");
    }
}

#[test]
fn a_week_that_opens_during_the_backfill_does_not_mix_old_and_new_days() {
    let mut world = World::new("2026-07-01T12:00", &(daily(&[("p", "load: {message: 1}")]) + WEEK));
    start_days(&mut world, "p", 7);
    world.drain();
    world.order(june(7, All));
    world.order(Command::PauseBackfill("fix".into()));
    world.drain();
    world.start("w 2026-06-01");
    world.assert_idle();
    let why = world.why("w.bi 2026-06-01");
    assert_eq!(why.command.unwrap(), "tidegate backfill resume fix");
    world.order(Command::ResumeBackfill("fix".into()));
    assert_eq!(world.drain()[5..], ["w.total 2026-06-01", "w.bi 2026-06-01"]);
}

#[test]
fn a_job_ahead_of_the_backfill_says_so_and_a_rerun_does_not_wait() {
    let mut world = ledger_and_week("");
    world.order(june(7, All));
    world.order(Command::Hold {
        target: HoldTarget::Job(JobRef { pipeline: "p".into(), job: "bi".into() }),
        until: None,
    });
    assert_eq!(world.drain().len(), 4);
    let text = world.why("p.sum 2026-06-03").causes.remove(0).text;
    assert!(text.contains("waits for the backfill fix to reach its period"), "{text}");
    world.rerun("p.sum 2026-06-03");
    assert_eq!(world.drain(), ["p.sum 2026-06-03"]);
}

#[test]
fn days_that_need_their_week_are_backfilled_past_the_limit_on_runs() {
    let days = "load: {message: 1}, share: {message: 1, needs: [{job: w.total, match: covering}]}";
    let mut world = World::new("2026-07-01T12:00", &(daily(&[("p", days)]) + WEEK));
    world.start("w 2026-06-01");
    for mode in [Missing, All] {
        world.released.clear();
        world.order(june(7, mode));
        world.drain();
        assert_each_ran_once(&world, 7 * 2 + 2);
        assert_eq!(row(&world).succeeded, 7);
    }
}

#[test]
fn cancelling_a_redo_leaves_what_it_outdated_stale_until_it_is_finished() {
    let mut world = ledger_and_week("");
    world.order(june(7, All));
    // Both loads are done, so only the backfill keeps the week from being redone.
    world.succeed("p.load 2026-06-01");
    world.succeed("p.load 2026-06-02");
    let message = world.order(cancel()).message;
    let again = "`tidegate backfill start p --from 2026-06-01 --to 2026-06-07 --mode all`";
    assert!(message.contains("leaves 12 jobs stale") && message.contains(again), "{message}");
    assert_eq!(world.drain(), ["p.sum 2026-06-01"], "the cancelled attempt, and no other");
    assert_eq!(world.job("w.bi 2026-06-01").state, JobState::Stale);
    world.released.clear();
    world.order(june(7, All));
    drain_with_slow_imports(&mut world);
    assert_each_ran_once(&world, 7 * 3 + 2);
    assert_eq!(world.reader().unfinished_runs(), []);
}

#[test]
fn a_new_backfill_runs_what_a_cancelled_one_left() {
    let mut world = world("a: {message: 1}, b: {message: 1, needs: a}");
    world.order(june(3, Missing));
    world.succeed("p.a 2026-06-01");
    world.order(cancel());
    world.drain();
    assert_eq!(row(&world).done(), 0);
    world.released.clear();
    world.order(june(3, Missing));
    world.drain();
    assert_each_ran_once(&world, 5);
    assert_eq!(row(&world).done(), 3);

    let mut world = ledger_and_week("");
    world.order(june(7, All));
    world.order(cancel());
    world.drain();
    world.order(june(7, Missing));
    world.drain();
    assert_eq!((row(&world).done(), world.reader().unfinished_runs()), (7, Vec::new()));
}

#[test]
fn a_period_that_has_not_succeeded_is_not_done_until_it_has() {
    let mut world = world("a: {message: 1}");
    start_days(&mut world, "p", 2);
    world.finish("p.a 2026-06-01", Status::Failed);
    world.order(june(3, Missing));
    world.succeed("p.a 2026-06-03");
    assert_eq!((row(&world).done(), row(&world).left_undone), (1, 2));
    world.drain();
    assert_eq!((row(&world).done(), row(&world).left_undone), (2, 1));
    world.wait(Millis::days(500));
    // After a jump that long, retention waits a day.
    world.wait(Millis::days(1));
    assert_eq!((world.periods("p").len(), row(&world).left_undone), (0, 1));
}

#[test]
fn cancel_reaches_every_run_although_one_has_nothing_left_to_cancel() {
    let jobs = "load: {message: 1}, ack: {external: true, needs: up.x}";
    let mut world =
        World::new("2026-07-01T12:00", &daily(&[("up", "x: {message: 1}"), ("p", jobs)]));
    world.post("p.ack 2026-06-01", Status::Succeeded);
    world.order(june(4, Missing));
    world.succeed("p.load 2026-06-01");
    world.order(cancel());
    assert_eq!(world.job("p.load 2026-06-02").state, JobState::Cancelled);
}

#[test]
fn a_failure_in_a_chain_ends_the_backfill_with_one_alert_whose_command_finishes_it() {
    let mut world = ledger_and_week("");
    world.order(june(7, All));
    while let Some(job) = world.running().first().cloned() {
        world.finish(
            &job,
            if job == "p.sum 2026-06-03" { Status::Failed } else { Status::Succeeded },
        );
    }
    world.wait(Millis::minutes(1));
    assert_eq!((row(&world).state, row(&world).done()), (BackfillState::Finished, 2));
    assert_eq!(world.alert_kinds(), ["backfill"]);
    let alert = &world.alerts[0];
    let days: Vec<_> = (3..=7).map(|day| format!("2026-06-0{day}")).collect();
    assert_eq!(alert.facts["periods"], json!(days));
    assert!(alert.detail.as_ref().unwrap().contains("p.sum 2026-06-03 failed"));
    assert_eq!(
        alert.command.as_deref(),
        Some("tidegate backfill start p --from 2026-06-03 --to 2026-06-07 --mode failed")
    );
    world.released.clear();
    world.order(june(7, Failed));
    drain_with_slow_imports(&mut world);
    assert_eq!(world.released.iter().filter(|job| job.starts_with("p.sum")).count(), 5);
    assert_eq!((row(&world).done(), world.reader().unfinished_runs()), (7, Vec::new()));
    assert_eq!(world.alerts.len(), 1);
}

#[test]
fn a_failure_that_was_repaired_before_the_end_raises_no_alert_but_one_that_is_cancelled_does() {
    let mut world = world("a: {message: 1}");
    world.order(june(2, Missing));
    world.finish("p.a 2026-06-01", Status::Failed);
    world.rerun("p.a 2026-06-01");
    world.drain();
    assert_eq!((row(&world).done(), row(&world).failed, world.alerts.len()), (2, 0, 0));
    world.order(june(2, All));
    world.finish("p.a 2026-06-02", Status::Failed);
    world.order(cancel());
    assert_eq!(world.alert_kinds(), ["backfill"]);
    assert_eq!(world.alerts[0].facts["periods"], json!(["2026-06-02"]));
}

#[test]
fn a_backfill_that_is_blocked_behind_its_own_failure_says_so_and_alerts_once() {
    let mut world = world("sum: {message: 1, needs: sum@-1}, ack: {external: true, timeout: 9d}");
    world.order(june(4, Missing));
    world.finish("p.sum 2026-06-01", Status::Failed);
    assert_eq!(row(&world).describe_wait().unwrap(), "blocked: needs a repair");
    assert_eq!(world.alert_kinds(), ["backfill"]);
    assert_eq!(world.alerts[0].command.as_deref(), Some("tidegate why p.sum --period 2026-06-01"));
    (1..=4).for_each(|day| drop(world.post(&format!("p.ack 2026-06-0{day}"), Status::Succeeded)));
    assert_eq!((row(&world).state, world.alerts.len()), (BackfillState::Finished, 1));
}

#[test]
fn a_run_that_goes_on_after_its_backfill_has_ended_raises_its_own_alerts() {
    let mut world = world("sum: {message: 1, needs: sum@-1}");
    world.order(june(2, Missing));
    world.finish("p.sum 2026-06-01", Status::Failed);
    world.rerun("p.sum 2026-06-01");
    world.succeed("p.sum 2026-06-01");
    world.finish("p.sum 2026-06-02", Status::Failed);
    assert_eq!(world.alert_kinds(), ["backfill", "failure"]);
}

#[test]
fn a_backfill_of_a_paused_pipeline_says_that_it_waits() {
    let mut world = world("a: {message: 1}");
    world.order(Command::Pause("p".into()));
    let message = world.order(june(2, Missing)).message;
    assert!(message.ends_with("waits while p is paused; `tidegate resume p` lets it go on"));
    assert_eq!(row(&world).describe_wait().unwrap(), "waiting: p is paused");
    world.order(Command::Resume("p".into()));
    assert_eq!((row(&world).waits_for, world.drain().len()), (None, 2));
}

#[test]
fn a_refused_command_changes_nothing_but_its_reply() {
    let mut world = world("a: {message: 1}");
    start_days(&mut world, "p", 2);
    world.succeed("p.a 2026-06-01");
    world.finish("p.a 2026-06-02", Status::Failed);
    world.order(june(4, Missing));
    let job = |name: &str| JobRef { pipeline: "p".into(), job: name.into() };
    let rerun = |selection, exclude, version| Command::Rerun {
        selection: world.select(selection),
        only_failed: false,
        exclude,
        version,
        params: Default::default(),
    };
    let runs = ["p 2026-06-02", "p 2026-06-09", "p 2026-08-01"].map(|it| world.select(it).run);
    let commands = [
        Command::Apply { manifest: "0".repeat(32), open_periods: true },
        Command::Rollback { version: Some(9) },
        Command::Start(runs[2].clone()),
        Command::Run(runs.to_vec()),
        rerun("p.a 2026-06-01", vec![job("a"), job("typo")], Some(1)),
        rerun("p.typo 2026-06-01", Vec::new(), Some(1)),
        rerun("p.a 2026-06-01", Vec::new(), Some(9)),
        Command::Cancel(world.select("p 2026-06-02")),
        Command::Skip(world.select("p 2026-06-01")),
        Command::Skip(world.select("p.typo 2026-06-02")),
        Command::MarkDone(world.select("p.a 2026-06-09")),
        Command::Pause("typo".into()),
        Command::Hold { target: HoldTarget::Job(job("typo")), until: None },
        Command::Unhold(HoldTarget::Job(job("a"))),
        Command::Acknowledge { pipeline: "p".into(), baseline: "b".into(), start: None },
        june(9, All),
        Command::CancelBackfill("typo".into()),
    ];
    let rows = |world: &World| {
        let mut items = at_once(world.store.dump()).unwrap();
        items.retain(|item| !["head", "reply"].contains(&item.key.partition.as_str()));
        (items, world.released.len())
    };
    let before = rows(&world);
    for command in commands {
        assert!(!world.ask(command.clone()).accepted, "{command:?}");
        assert!(rows(&world) == before, "{command:?}");
    }
}

#[test]
fn a_job_that_a_new_version_adds_to_a_backfilled_run_alerts_when_it_fails() {
    let mut world = world("a: {message: 1}");
    world.order(june(1, Missing));
    world.drain();
    world.apply(&daily(&[("p", "a: {message: 1}, b: {message: 1}")]));
    world.run_again("p 2026-06-01");
    world.alerts.clear();
    world.finish("p.b 2026-06-01", Status::Failed);
    assert_eq!(world.alert_kinds(), ["failure"]);
}

#[test]
fn a_run_that_a_cancel_leaves_open_has_alerts_of_its_own() {
    let yaml = daily(&[("p", "v: {external: true, needs: q.a}"), ("q", "a: {message: 1}")]);
    let mut world = World::new("2026-07-01T12:00", &yaml);
    world.order(june(1, Missing));
    world.post("p.v 2026-06-01", Status::Succeeded);
    world.order(cancel());
    world.wait(Millis::minutes(1));
    world.start("q 2026-06-01");
    let release = world.take("q.a 2026-06-01");
    let success = tidegate_model::Report::for_token(release.token, Status::Succeeded);
    world.send(tidegate_model::Report { started_at: Some(world.now), ..success });
    assert_eq!(world.alert_kinds(), ["stale"]);
}
