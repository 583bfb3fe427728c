//! Applying new definitions, and moving runs to them.

use tidegate_engine::Command;
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Status};
use tidegate_store::Outcome;

use crate::dependencies::{daily, world};

const OLD: &str = "a: {message: 1}, b: {message: broken, needs: a}";
const NEW: &str = "a: {message: 1}, b: {message: fixed, needs: a}, c: {message: 1, needs: b}";

#[test]
fn an_open_run_keeps_its_version_until_a_rerun_picks_another() {
    let mut world = world(OLD);
    world.start("p 2026-06-01");
    assert_eq!(world.apply(&daily(&[("p", NEW)])).version, 2);
    world.succeed("p.a 2026-06-01");
    assert_eq!(world.finish("p.b 2026-06-01", Status::Failed).version, 1);
    let selection = world.select("p.b 2026-06-01");
    world.order(Command::Rerun {
        selection,
        only_failed: false,
        exclude: Vec::new(),
        version: Some(2),
        params: Default::default(),
    });
    let fixed = world.succeed("p.b 2026-06-01");
    assert_eq!(
        (fixed.version, fixed.work),
        (2, tidegate_model::message::Work::Message("fixed".into()))
    );
    assert_eq!(world.drain(), ["p.c 2026-06-01"]);
}

#[test]
fn a_result_for_a_definition_that_was_replaced_is_refused() {
    let mut world = world(OLD);
    world.start("p 2026-06-01");
    world.succeed("p.a 2026-06-01");
    world.apply(&daily(&[("p", NEW)]));
    world.order(Command::Run(vec![world.select("p 2026-06-01").run]));
    assert_eq!(world.drain(), ["p.b 2026-06-01", "p.b 2026-06-01", "p.c 2026-06-01"]);
    let first = &world.attempts("p.b 2026-06-01")[0];
    assert!(first.outcome == Outcome::Stale && first.refused.is_some());
}

#[test]
fn running_a_period_again_does_only_what_has_not_succeeded() {
    let mut world = world(NEW);
    let run = Command::Run(vec![world.select("p 2026-06-01").run]);
    world.order(run.clone());
    world.succeed("p.a 2026-06-01");
    world.finish("p.b 2026-06-01", Status::Failed);
    world.order(run.clone());
    assert_eq!(world.drain(), ["p.b 2026-06-01", "p.c 2026-06-01"]);
    world.order(run);
    world.assert_idle();
}

#[test]
fn an_import_that_gains_an_input_is_done_again_after_it() {
    let mut world = world("a: {message: 1}, bi: {message: 1, needs: all}");
    world.start("p 2026-06-01");
    world.drain();
    world.apply(&daily(&[(
        "p",
        "a: {message: 1}, new: {message: 1}, bi: {message: 1, needs: all}",
    )]));
    world.order(Command::Run(vec![world.select("p 2026-06-01").run]));
    assert_eq!(world.drain(), ["p.new 2026-06-01", "p.bi 2026-06-01"]);
}

#[test]
fn a_rollback_is_a_new_version_with_the_old_definitions() {
    let mut world = world(OLD);
    assert!(!world.ask(Command::Rollback { version: None }).accepted);
    assert_eq!(world.apply(&daily(&[("p", OLD)])).message, "version 1 is already active");
    world.apply(&daily(&[("p", NEW)]));
    assert_eq!(world.order(Command::Rollback { version: None }).version, 3);
    world.start("p 2026-06-01");
    assert_eq!(world.drain().len(), 2);
}

#[test]
fn definitions_that_were_never_uploaded_replace_nothing() {
    let mut world = world(OLD);
    for manifest in ["0".repeat(32), String::new()] {
        let reply = world.ask(Command::Apply { manifest, open_periods: true });
        assert_eq!((reply.accepted, reply.version), (false, 1));
    }
}

#[test]
fn a_renamed_job_keeps_its_cost_and_its_past() {
    let mut world = world("old: {message: 1, needs: old@-1}");
    world.start("p 2026-06-01");
    world.wait(Millis::seconds(42));
    world.drain();
    world.start("p 2026-06-02");
    world.apply(&daily(&[("p", "new: {message: 1, needs: new@-1, renamed_from: old}")]));
    world.start("p 2026-06-03");
    let renamed = world.job("p.new 2026-06-03");
    assert_eq!((renamed.state, renamed.cost), (JobState::Waiting, Millis::seconds(42)));
    assert_eq!(world.drain(), ["p.old 2026-06-02", "p.new 2026-06-03"]);
}

#[test]
fn a_retired_pipeline_finishes_its_open_runs_and_opens_no_more() {
    let yaml = "pools: {gpu: 1}\npipeline: p\nschedule: daily\njobs: {a: {message: 1}, b: {message: 1, needs: a, uses: gpu}}";
    let mut world = crate::world::World::new("2026-06-01T12:00", yaml);
    world.tick("2026-06-02T00:00");
    let manifest = world.upload(&daily(&[("q", "x: {message: 1}")]));
    world.order(Command::ApplyRetiring { manifest, retire: vec!["p".into()] });
    assert_eq!(world.drain(), ["p.a 2026-06-01", "p.b 2026-06-01"]);
    world.tick("2026-06-05T00:00");
    world.assert_idle();
}

#[test]
fn a_job_that_gains_an_input_in_another_pipeline_waits_for_it_again() {
    let yaml = |needs| {
        daily(&[
            (
                "p",
                &format!("load: {{message: 1, needs: [{needs}]}}, bi: {{message: 1, needs: all}}"),
            ),
            ("q", "x: {message: 1}"),
        ])
    };
    let mut world = crate::world::World::new("2026-07-01T12:00", &yaml(""));
    world.start("p 2026-06-01");
    world.succeed("p.load 2026-06-01");
    world.finish("p.bi 2026-06-01", Status::Failed);
    world.apply(&yaml("q.x"));
    world.order(Command::Run(vec![world.select("p 2026-06-01").run]));
    world.assert_idle();
    world.start("q 2026-06-01");
    assert_eq!(world.drain(), ["q.x 2026-06-01", "p.load 2026-06-01", "p.bi 2026-06-01"]);
}

#[test]
fn a_new_version_makes_no_void_success_valid() {
    let jobs = |b: &str| format!("a: {{message: 1}}, b: {{{b}}}, bi: {{message: 1, needs: b}}");
    for (before, after) in [
        ("external: true, needs: a", "message: 1, needs: a"),
        ("external: true, needs: a", "external: true"),
        ("message: 1, always: true, needs: a", "message: 1, needs: a"),
        ("message: 1, always: true, needs: a", "message: 1"),
        ("message: 1, always: true, needs: a", "external: true, needs: a"),
    ] {
        let mut world = world(&jobs(before));
        world.start("p 2026-06-01");
        world.finish("p.a 2026-06-01", Status::Failed);
        world.post("p.b 2026-06-01", Status::Succeeded);
        world.drain();
        assert_eq!(world.job("p.b 2026-06-01").state, JobState::Succeeded);
        world.apply(&daily(&[("p", &jobs(after))]));
        world.run_again("p 2026-06-01");
        assert!(!world.job("p.b 2026-06-01").valid, "{before} to {after}");
        assert_eq!(world.missing("p.bi 2026-06-01"), ["p.b 2026-06-01"]);
    }
}

#[test]
fn a_success_from_before_its_input_stays_void_when_an_external_job_becomes_a_clean_up_job() {
    let jobs = |b: &str| format!("a: {{message: 1}}, b: {{{b}, needs: a}}");
    let mut world = world(&jobs("external: true"));
    world.start("p 2026-06-01");
    world.post("p.b 2026-06-01", Status::Succeeded);
    world.apply(&daily(&[("p", &jobs("message: 1, always: true"))]));
    world.run_again("p 2026-06-01");
    assert_eq!(world.drain(), ["p.a 2026-06-01", "p.b 2026-06-01"]);
}

#[test]
fn a_new_shard_shuts_what_follows_in_other_pipelines() {
    let yaml = |shards: &str| {
        let score = format!("score: {{message: 1{shards}}}");
        daily(&[
            ("p", &score),
            ("q", "total: {message: 1, needs: p.score}, bi: {message: 1, needs: all}"),
        ])
    };
    for before in ["", ", shards: [eu]"] {
        let mut world = crate::world::World::new("2026-07-01T12:00", &yaml(before));
        world.start("p 2026-06-01");
        world.start("q 2026-06-01");
        world.drain();
        world.apply(&yaml(", shards: [eu, us]"));
        world.run_again("p 2026-06-01");
        assert!(world.job("q.bi 2026-06-01").stale);
        assert!(world.drain().ends_with(&[
            "p.score[us] 2026-06-01".into(),
            "q.total 2026-06-01".into(),
            "q.bi 2026-06-01".into()
        ]));
    }
}

#[test]
fn a_job_that_gains_an_input_is_redone_if_it_began_before_that_had_finished() {
    let jobs = |needs| {
        format!("a: {{message: 1}}, gate: {{external: true}}, b: {{message: 1, needs: [{needs}]}}")
    };
    for (a_was_first, redone) in [(true, 0), (false, 1)] {
        let mut world = world(&jobs("gate"));
        world.start("p 2026-06-01");
        if a_was_first {
            world.drain();
        }
        world.post("p.gate 2026-06-01", Status::Succeeded);
        world.wait(Millis::minutes(1));
        world.drain();
        world.apply(&daily(&[("p", &jobs("a"))]));
        world.run_again("p 2026-06-01");
        assert_eq!(world.drain().len(), redone);
    }
}

#[test]
fn an_external_result_that_gains_an_input_is_judged_by_its_start_and_not_by_its_report() {
    let mut world = world("a: {message: 1}, b: {external: true}");
    world.start("p 2026-06-01");
    let started_at = Some(world.now);
    world.wait(Millis::minutes(1));
    world.drain();
    world.wait(Millis::minutes(1));
    let success = world.external("p.b 2026-06-01", Status::Succeeded);
    world.send(tidegate_model::Report { started_at, ..success });
    world.apply(&daily(&[("p", "a: {message: 1}, b: {message: 1, needs: a}")]));
    world.run_again("p 2026-06-01");
    assert_eq!(world.drain(), ["p.b 2026-06-01"]);
}

#[test]
fn swapping_one_unmet_input_for_another_is_a_gain() {
    let jobs = |needs| {
        format!("a: {{external: true}}, b: {{external: true}}, c: {{message: 1, needs: {needs}}}")
    };
    let mut world = world(&jobs("a"));
    world.start("p 2026-06-01");
    world.order(Command::MarkDone(world.select("p.c 2026-06-01")));
    world.apply(&daily(&[("p", &jobs("b"))]));
    world.run_again("p 2026-06-01");
    assert_eq!(world.missing("p.c 2026-06-01"), ["p.b 2026-06-01"]);
}
