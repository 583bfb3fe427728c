//! Where a run's time went: `why`, `explain` and the chart give one answer.

use tidegate_engine::{Command, Host, Releases};
use tidegate_insight::{
    forecast::WhatIf,
    timeline::{Explanation, Shares, SpanKind},
};
use tidegate_model::{Millis, Status};
use tidegate_store::{HoldTarget, JobRef, memory::at_once};

use crate::world::{World, at};

const RUN: &str = "p 2026-06-01";

fn started(jobs: &str) -> World {
    let host = Host { releases: Releases::All, ..Host::passive([7; 32]) };
    let mut world = World::with_host("2026-06-02T00:00", &yaml(jobs), host);
    world.start(RUN);
    world
}

fn yaml(jobs: &str) -> String {
    format!("pools: {{default: 2}}\n---\npipeline: p\nschedule: daily\nmanual: true\njobs:\n{jobs}")
}

fn finish(world: &mut World, job: &str, time: &str, status: Status) {
    world.now = at(&format!("2026-06-02T{time}"));
    world.finish(&format!("p.{job} 2026-06-01"), status);
}

/// Also checks that the spans leave no gap.
fn explain(world: &World) -> Explanation {
    let explained =
        at_once(world.reader().explain(&world.store, &world.select(RUN).run, None)).unwrap();
    let spans = explained.timeline.jobs.iter().flat_map(|job| &job.spans);
    let end = spans.fold(explained.timeline.opened, |at, span| {
        assert_eq!(span.from, at, "{explained:#?}");
        span.to
    });
    assert_eq!(end, explained.timeline.end);
    explained
}

fn minutes(shares: Shares) -> [f64; 6] {
    let Shares { input_s, slots_s, worker_s, retries_s, usual_s, slow_s } = shares;
    [input_s, slots_s, worker_s, retries_s, usual_s, slow_s].map(|seconds| seconds / 60.0)
}

#[test]
fn every_minute_of_a_late_run_is_put_down_to_one_cause() {
    let mut world = started(
        "  vendor: {external: true}\n  hog: {run: x, uses: {default: 2}}
  load: {run: x, needs: [vendor], estimate: 10m}\n  report: {run: x, needs: [load], estimate: 10m}",
    );
    world.now = at("2026-06-02T02:00");
    world.post("p.vendor 2026-06-01", Status::Succeeded);
    finish(&mut world, "hog", "03:10", Status::Succeeded);
    finish(&mut world, "load", "03:20", Status::Failed);
    world.now = at("2026-06-02T04:00");
    let unrepaired = explain(&world);
    assert!(!unrepaired.finished);
    assert_eq!(minutes(unrepaired.total), [120.0, 70.0, 0.0, 50.0, 0.0, 0.0]);

    world.rerun("p.load 2026-06-01");
    finish(&mut world, "load", "04:10", Status::Succeeded);
    finish(&mut world, "report", "04:50", Status::Succeeded);
    world.now = at("2026-06-02T09:00");
    assert_eq!(minutes(explain(&world).total), [120.0, 70.0, 0.0, 50.0, 20.0, 30.0]);
}

#[test]
fn a_hold_is_blamed_everywhere_though_another_job_had_a_slot() {
    let mut world =
        started("  other: {run: x}\n  first: {run: x}\n  held: {run: x, needs: [first]}");
    let target = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "held".into() });
    world.order(Command::Hold { target: target.clone(), until: None });
    finish(&mut world, "first", "00:00", Status::Succeeded);
    finish(&mut world, "other", "00:50", Status::Succeeded);
    world.now = at("2026-06-02T01:00");
    assert_eq!(minutes(explain(&world).total)[..2], [60.0, 0.0], "while it is still held");

    world.order(Command::Unhold(target));
    finish(&mut world, "held", "01:05", Status::Succeeded);
    assert_eq!(minutes(explain(&world).total)[..2], [60.0, 0.0]);
    let why = world.why("p.held 2026-06-01");
    assert_eq!(why.longest_spans(1)[0].text, "60 minutes held by ada");
    let chart = at_once(world.reader().run_spans(&world.store, &world.select(RUN).run)).unwrap();
    assert_eq!(chart[2].spans[0].kind, SpanKind::Held);
}

#[test]
fn a_renamed_job_keeps_its_past_in_every_answer() {
    let jobs = "  old: {run: x, estimate: 10m}\n  last: {run: x, needs: [old], estimate: 10m}
baselines: {morning: {jobs: [last], by: '02:05'}}";
    let mut world = started(jobs);
    finish(&mut world, "old", "02:00", Status::Succeeded);
    world.apply(&yaml(
        &jobs
            .replace("old: {", "new: {renamed_from: [old], ")
            .replace("needs: [old]", "needs: [new]"),
    ));
    world.run_again(RUN);

    let forecast = at_once(world.reader().forecast(&world.store, &WhatIf::default())).unwrap();
    let cause = &forecast.baselines[0].cause.as_ref().unwrap().text;
    assert!(cause.starts_with("p.new 2026-06-01 took 2h"), "{cause}");
    assert_eq!(world.attempts("p.new 2026-06-01").len(), 1);
    assert_eq!(world.why("p.new 2026-06-01").past[0].length(), Millis::hours(2));
    assert_eq!(minutes(explain(&world).shares[0])[4..], [10.0, 110.0]);
    let chart = at_once(world.reader().run_spans(&world.store, &world.select(RUN).run)).unwrap();
    assert_eq!(chart[0].spans[0].length(), Millis::hours(2));
}

#[test]
fn a_baseline_that_is_added_with_a_rename_finished_when_the_old_job_did() {
    let mut world = started("  old: {run: x}\n  other: {run: x}");
    finish(&mut world, "old", "01:00", Status::Succeeded);
    let renamed = "  new: {run: x, renamed_from: [old]}\n  other: {run: x}";
    world.apply(&yaml(renamed));
    world.run_again(RUN);
    world.now = at("2026-06-02T02:00");
    world.apply(&yaml(&format!("{renamed}\nbaselines: {{morning: {{jobs: [new], by: '03:00'}}}}")));
    let settled = at_once(world.reader().settled_instances(&world.store, "p", 1)).unwrap();
    assert_eq!(settled[0].finished_at, Some(at("2026-06-02T01:00")));
}
