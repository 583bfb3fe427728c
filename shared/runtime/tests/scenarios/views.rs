//! What an operator is told: why, the preview of a rerun, history and the log.

use tidegate_engine::{Command, Envelope, Input};
use tidegate_insight::{
    LogFilter,
    blockers::{BlockerKind, Why},
    timeline::SpanKind,
    view::Effect,
};
use tidegate_model::{Millis, Status};
use tidegate_store::{HoldTarget, JobRef, memory::at_once};

use crate::world::{World, at};

const CLICKS_TO_IMPORT: &str = "
pipeline: clicks
schedule: hourly
manual: true
jobs:
  load: {external: true}
---
pipeline: sales
schedule: daily
manual: true
jobs:
  total: {run: x, needs: [clicks.load], estimate: 10m}
  costly: {run: x, needs: [total], estimate: 2h}
  bi_import: {run: x, needs: [total], bi_import: true, estimate: 5m}
";

fn kinds(why: &Why) -> Vec<BlockerKind> {
    why.causes.iter().map(|cause| cause.kind).collect()
}

/// Ends a released job successfully at that time.
fn finish(world: &mut World, job: &str, time: &str) {
    world.now = at(time);
    world.succeed(job);
}

fn deliver_hours(world: &mut World, hours: impl Iterator<Item = u32>) {
    for hour in hours {
        world.start(&format!("clicks 2026-06-01T{hour:02}:00"));
        world.post(&format!("clicks.load 2026-06-01T{hour:02}:00"), Status::Succeeded);
    }
}

#[test]
fn asked_in_the_morning_it_tells_of_70_minutes_waiting_for_the_pool_and_who_held_it() {
    let mut world = World::new(
        "2026-06-02T01:00",
        "pipeline: old\nschedule: daily\nmanual: true\njobs:\n  hog: {run: x, uses: {default: 4}}\n---
pipeline: sales\nschedule: daily\nmanual: true
jobs:\n  file: {external: true}\n  load: {run: x, needs: [file]}\n  report: {run: x, needs: [load]}",
    );
    world.start("old 2025-03-01");
    world.start("sales 2026-06-01");
    world.now = at("2026-06-02T02:00");
    world.post("sales.file 2026-06-01", Status::Succeeded);
    world.now = at("2026-06-02T02:30");
    let waiting = world.why("sales.report 2026-06-01");
    assert_eq!(
        waiting.causes[0].text,
        "sales.load 2026-06-01 is number 1 in line for the pool default, and has waited 30 minutes"
    );
    assert_eq!(waiting.causes[0].holders[0].label.to_string(), "old.hog 2025-03-01");

    finish(&mut world, "old.hog 2025-03-01", "2026-06-02T03:10");
    finish(&mut world, "sales.load 2026-06-01", "2026-06-02T03:30");
    finish(&mut world, "sales.report 2026-06-01", "2026-06-02T03:35");
    world.tick("2026-06-02T09:00");
    let why = world.why("sales.report 2026-06-01");
    assert!(why.done && why.causes.is_empty());
    let told: Vec<_> =
        why.past.iter().map(|each| format!("{}: {}", each.label.target(), each.text)).collect();
    assert_eq!(
        told,
        [
            "sales.file: 60 minutes waiting for its report: it succeeded",
            "sales.load: 70 minutes waiting for the pool default",
            "sales.load: 20 minutes running: attempt 1 succeeded",
            "sales.report: 5 minutes running: attempt 1 succeeded",
        ]
    );
    let holder = &why.past[1].holders[0];
    assert_eq!((holder.label.to_string(), holder.held_s), ("old.hog 2025-03-01".into(), 4200.0));
}

#[test]
fn time_under_a_hold_is_not_blamed_on_the_pool() {
    let mut world = World::new(
        "2026-06-02T01:00",
        "pipeline: p\nschedule: daily\njobs:\n  a: {run: x}\n  b: {run: x}",
    );
    let target = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "a".into() });
    world.order(Command::Hold { target, until: Some(at("2026-06-02T02:00")) });
    world.start("p 2026-06-01");
    assert_eq!(world.why("p.a 2026-06-01").command.unwrap(), "tidegate unhold p.a");
    assert_eq!(kinds(&world.why("p 2026-06-01")), [BlockerKind::Held, BlockerKind::NoWorker]);
    world.tick("2026-06-02T02:00");
    finish(&mut world, "p.a 2026-06-01", "2026-06-02T02:05");
    let past = world.why("p.a 2026-06-01").past;
    assert_eq!((past[0].kind, &*past[0].text), (SpanKind::Held, "60 minutes held by ada"));
    assert_eq!(past[1].kind, SpanKind::Running);
}

#[test]
fn missing_hours_are_named_as_ranges() {
    let mut world = World::new("2026-06-02T01:00", CLICKS_TO_IMPORT);
    deliver_hours(&mut world, (0..24).filter(|hour| ![3, 4, 5, 13, 20].contains(hour)));
    world.start("clicks 2026-06-01T20:00");
    world.start("sales 2026-06-01");
    let why = world.why("sales.bi_import 2026-06-01");
    assert_eq!(kinds(&why), [BlockerKind::NotOpened, BlockerKind::Report]);
    assert_eq!(
        why.causes[0].text,
        "clicks.load 2026-06-01T03:00+00:00 to 2026-06-01T05:00+00:00, 2026-06-01T13:00+00:00 \
         (4 periods) has no run, and will not open by itself"
    );
    assert_eq!(why.causes[0].via[0].target(), "sales.total");
}

#[test]
fn a_period_without_a_run_says_what_it_waits_for() {
    let yaml =
        "pipeline: p\nschedule: daily\nstart_after: 6h\nsince: 2026-05-01\njobs:\n  a: {run: x}";
    let mut world = World::new("2026-06-01T12:00", yaml);
    let cause = |world: &World, period: &str| world.why(&format!("p.a {period}")).causes.remove(0);
    assert_eq!(
        cause(&world, "2026-06-01").text,
        "p.a 2026-06-01 is not due until 2026-06-02 06:00, in 18h"
    );
    assert_eq!(cause(&world, "2026-04-30").kind, BlockerKind::BeforeSince);
    assert_eq!(
        cause(&world, "2026-05-30").command.unwrap(),
        "tidegate start p --period 2026-05-30"
    );
    world.now = at("2026-06-02T07:00");
    assert_eq!(cause(&world, "2026-06-01").kind, BlockerKind::NoScheduler);
    world.order(Command::Pause("p".into()));
    assert_eq!(cause(&world, "2026-06-01").command.unwrap(), "tidegate resume p");
    world.order(Command::Skip(world.select("p 2026-06-01")));
    assert_eq!(cause(&world, "2026-06-01").kind, BlockerKind::SkippedPeriod);
    assert_eq!(world.why("p.a 2026-06-01").by_hand[0].text, "p 2026-06-01 is skipped");
}

#[test]
fn the_walk_goes_through_the_run_ahead_to_what_holds_that_up() {
    let yaml = "pipeline: p\nschedule: daily\noverlap: false\njobs:\n  a: {run: x}\n  file: {external: true}";
    let mut world = World::new("2026-06-05T01:00", yaml);
    world.start("p 2026-06-01");
    finish(&mut world, "p.a 2026-06-01", "2026-06-05T01:01");
    world.start("p 2026-06-02");
    let why = world.why("p.a 2026-06-02");
    assert_eq!(kinds(&why), [BlockerKind::Report, BlockerKind::PreviousRun]);
    assert_eq!(why.causes[0].periods[0].from, "2026-06-01");
}

#[test]
fn a_preview_crosses_pipelines_and_changes_nothing() {
    let mut world = World::new("2026-06-02T01:00", CLICKS_TO_IMPORT);
    deliver_hours(&mut world, 0..24);
    world.start("sales 2026-06-01");
    finish(&mut world, "sales.total 2026-06-01", "2026-06-02T01:10");
    finish(&mut world, "sales.bi_import 2026-06-01", "2026-06-02T01:15");
    finish(&mut world, "sales.costly 2026-06-01", "2026-06-02T03:10");
    let rerun = Command::Rerun {
        selection: world.select("clicks.load 2026-06-01T13:00"),
        only_failed: false,
        exclude: vec![JobRef { pipeline: "sales".into(), job: "costly".into() }],
        version: None,
        params: Default::default(),
    };
    let mut reader = world.reader();
    let preview = at_once(reader.preview(&world.store, rerun)).unwrap();
    let effects: Vec<_> =
        preview.jobs.iter().map(|each| (each.job.as_str(), each.effect)).collect();
    assert_eq!(
        effects,
        [
            ("total", Effect::Runs),
            ("bi_import", Effect::Runs),
            ("load", Effect::MustReport),
            ("costly", Effect::LeftStale)
        ]
    );
    assert_eq!(preview.expected_s, 900.0);
    assert_eq!((reader.unfinished_runs(), world.reader().unfinished_runs()), (vec![], vec![]));
}

#[test]
fn the_trend_compares_this_week_with_those_before() {
    let mut world = World::new(
        "2026-06-02T00:00",
        "pipeline: p\nschedule: daily\nmanual: true\njobs:\n  a: {run: x}",
    );
    for (day, minutes) in [(2, 10), (3, 10), (15, 15)] {
        world.now = at(&format!("2026-06-{day:02}T00:00"));
        world.start(&format!("p 2026-06-{:02}", day - 1));
        finish(
            &mut world,
            &format!("p.a 2026-06-{:02}", day - 1),
            &format!("2026-06-{day:02}T00:{minutes}"),
        );
    }
    let cost = at_once(world.reader().costs(&world.store, &"p".into())).unwrap().remove(0);
    assert_eq!((cost.successes, cost.trend), (3, Some(0.5)));
}

#[test]
fn a_search_of_the_log_reads_past_pages_that_do_not_match() {
    let mut world = World::new(
        "2026-06-02T00:00",
        "pipeline: p\nschedule: daily\nmanual: true\njobs:\n  a: {run: x}",
    );
    world.now = world.now + Millis::minutes(1);
    let rejected = |number| {
        let input =
            Input::Rejected { body: format!("{number}"), reason: "bad".into(), pipeline: None };
        Envelope::new(input, world.now)
    };
    let flood: Vec<_> = (0..1200).map(rejected).collect();
    world.deliver(&flood);
    let count = |kind: &str| {
        let filter = LogFilter { kinds: vec![kind.into()], ..LogFilter::default() };
        at_once(world.reader().search_log(&world.store, &filter, usize::MAX)).unwrap().len()
    };
    assert_eq!((count("command"), count("rejected")), (1, 1200));
}

#[test]
fn thousands_of_causes_are_counted_and_few_spelled_out() {
    let jobs: String = (0..3000).map(|job| format!("  j{job}: {{run: x}}\n")).collect();
    let yaml = format!("pipeline: p\nschedule: daily\njobs:\n{jobs}  bi: {{run: x, needs: all}}");
    let mut world = World::new("2026-06-02T01:00", &yaml);
    world.start("p 2026-06-01");
    let why = world.why("p.bi 2026-06-01");
    assert_eq!((why.causes.len(), why.more[&BlockerKind::Pool]), (14, 2986));
}
