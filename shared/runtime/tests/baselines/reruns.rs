//! A baseline that was met stays met, whatever is done to its period later.

use tidegate_engine::Command;
use tidegate_insight::forecast::WhatIf;
use tidegate_model::{Instant, Millis, Status};
use tidegate_store::{BackfillMode, BackfillSpec, memory::at_once};

use crate::{
    embedded,
    world::{World, at},
};

const JOBS: &str = "
pipeline: p
schedule: daily
manual: true
jobs: {file: {external: true}, load: {run: x, needs: file}}
";
const BASELINE: &str = "baselines: {report: {jobs: [load], by: '03:00'}}";
const LOAD: &str = "p.load 2026-06-01";

/// 1 June, once its file has come at 01:00.
fn loading(yaml: &str) -> World {
    let mut world = embedded("2026-06-02T01:00", yaml);
    world.start("p 2026-06-01");
    world.revise("p.file 2026-06-01", "first");
    world
}

#[track_caller]
fn assert_met(world: &World, finished_at: Instant) {
    let ahead = at_once(world.reader().forecast(&world.store, &WhatIf::default())).unwrap();
    let id = world.select(LOAD).run;
    assert!(ahead.baselines.iter().all(|each| each.instance.run() != id), "it is open again");
    let past = at_once(world.reader().explain(&world.store, &id, Some("report"))).unwrap();
    assert_eq!((past.finished, past.timeline.end), (true, finished_at));
    assert!(world.settled("p").iter().all(|each| each.finished_at == Some(finished_at)));
    assert_eq!(world.told(), [""; 0]);
}

fn backfill(world: &mut World) {
    world.order(Command::Backfill(BackfillSpec {
        name: "again".into(),
        pipeline: "p".into(),
        from: at("2026-06-01T00:00"),
        to: at("2026-06-02T00:00"),
        mode: BackfillMode::All,
        max_runs: 1,
        job: None,
        params: Default::default(),
    }));
}

#[test]
fn a_rerun_correction_or_backfill_changes_nothing_while_it_runs_fails_or_has_succeeded() {
    let undo: [fn(&mut World); 3] =
        [|world| world.rerun(LOAD), |world| world.revise("p.file 2026-06-01", "second"), backfill];
    for undo in undo {
        let mut world = loading(&format!("{JOBS}{BASELINE}"));
        world.succeed(LOAD);
        world.wait(Millis::days(5));
        undo(&mut world);
        assert_met(&world, at("2026-06-02T01:00"));
        world.finish(LOAD, Status::Failed);
        assert_met(&world, at("2026-06-02T01:00"));
        world.rerun(LOAD);
        world.succeed(LOAD);
        assert_met(&world, at("2026-06-02T01:00"));
        assert_eq!(world.settled("p").len(), 1);
    }
}

#[test]
fn one_that_was_met_by_marking_its_job_done_stays_met() {
    let mut world = embedded("2026-06-02T01:00", &format!("{JOBS}{BASELINE}"));
    world.start("p 2026-06-01");
    world.order(Command::MarkDone(world.select(LOAD)));
    world.revise("p.file 2026-06-01", "first");
    world.wait(Millis::days(5));
    world.rerun(LOAD);
    assert_met(&world, at("2026-06-02T01:00"));
    world.succeed(LOAD);
    assert_met(&world, at("2026-06-02T01:00"));
}

#[test]
fn a_period_from_before_the_baseline_is_not_breached_by_a_rerun() {
    let mut world = loading(JOBS);
    world.succeed(LOAD);
    world.wait(Millis::days(5));
    world.apply(&format!("{JOBS}{BASELINE}"));
    world.rerun(LOAD);
    assert_met(&world, at("2026-06-02T01:00"));
}

#[test]
fn a_rerun_of_what_never_succeeded_is_still_breached() {
    let mut world = loading(&format!("{JOBS}{BASELINE}"));
    world.finish(LOAD, Status::Failed);
    world.wait(Millis::days(1));
    world.rerun(LOAD);
    let forecast = world.forecast(&WhatIf::default());
    assert_eq!(forecast.instance.status(forecast.expected).as_str(), "breached");
}
