//! When a baseline alerts, and what the alert says.

use tidegate_engine::Command;
use tidegate_insight::baselines::EventKind;
use tidegate_model::{Report, Severity, Status};
use tidegate_store::{BackfillMode, BackfillSpec, HoldTarget, JobRef};

use crate::{
    embedded,
    world::{World, at},
};

const EVE: &str = "2026-06-01T12:00";
const MIDNIGHT: &str = "2026-06-02T00:00";

fn chain(by: &str, margin: &str) -> String {
    format!(
        "
pipeline: p
schedule: daily
owner: data
jobs:
  a: {{run: x, estimate: 1h}}
  b: {{run: x, estimate: 1h, needs: [a]}}
  c: {{run: x, estimate: 1h, needs: [b]}}
  after: {{run: x, needs: [c]}}
baselines:
  report: {{jobs: [c], by: '{by}', margin: {margin}}}
"
    )
}

fn backfill(from: &str, to: &str) -> Command {
    let name = "march".into();
    let pipeline = "p".into();
    let mode = BackfillMode::All;
    Command::Backfill(BackfillSpec {
        name,
        pipeline,
        from: at(from),
        to: at(to),
        mode,
        max_runs: 4,
        job: None,
        params: Default::default(),
    })
}

#[test]
fn with_a_deploy_at_one_and_no_job_ever_starting_there_is_a_warning_and_then_a_breach() {
    let mut world = World::new(EVE, &chain("06:00", "30m"));
    world.tick(MIDNIGHT);
    world.tick_until("2026-06-02T01:00", 10);
    world.apply(&chain("06:00", "30m").replace("after:", "later:"));
    world.tick_until("2026-06-02T07:00", 10);
    let cause = "p.a 2026-06-01 has not started: no worker has taken it";
    assert_eq!(
        world.told(),
        [
            format!("02:40 for 2026-06-01 is at risk for 06:00 (margin -10 min): {cause}"),
            format!("03:10 for 2026-06-01 will miss 06:00 (margin -40 min): {cause}"),
            format!("06:10 for 2026-06-01 has missed 06:00 (margin -220 min): {cause}"),
        ]
    );
    let predicted = world.notices().into_iter().map(|alert| alert.facts["predicted"].clone());
    assert_eq!(predicted.collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn a_first_job_that_has_not_started_by_its_latest_start_is_named_a_minute_later() {
    let mut world = World::new(EVE, &chain("04:00", "0s"));
    world.tick(MIDNIGHT);
    world.tick_until("2026-06-02T01:00", 10);
    assert_eq!(world.told(), [""; 0]);
    world.tick("2026-06-02T01:01");
    let [alert] = world.notices()[..] else { panic!("{:?}", world.told()) };
    assert_eq!((&alert.facts["job"], &alert.facts["margin_minutes"]), (&"a".into(), &(-1).into()));
    assert_eq!((alert.severity, alert.owner.as_deref()), (Severity::Critical, Some("data")));
}

#[test]
fn a_stalled_ancestor_raises_one_warning_and_then_a_recovery() {
    let mut world = embedded(EVE, &chain("06:00", "2h"));
    world.tick(MIDNIGHT);
    world.tick_until("2026-06-02T02:30", 10);
    world.drain();
    assert_eq!(
        world.told(),
        [
            "01:50 for 2026-06-01 is at risk for 06:00 (margin -3 min): p.a 2026-06-01 has run for 1h50m, and usually takes 1h",
            "02:30 for 2026-06-01 has recovered: it finished at 02:30, in time for 06:00 (margin 90 min)",
        ]
    );
    assert_eq!(world.settled("p")[0].finished_at, Some(world.now));
}

#[test]
fn a_failure_says_what_to_type_and_by_when_and_the_retry_closes_the_incident() {
    let mut world = embedded(EVE, &chain("06:00", "30m"));
    world.tick(MIDNIGHT);
    world.finish("p.a 2026-06-01", Status::Failed);
    let alert = world.notices()[0];
    assert_eq!(alert.command.as_deref(), Some("tidegate rerun p.a --period 2026-06-01 --yes"));
    assert_eq!(alert.facts["retry_by"], "2026-06-02T03:00:00Z");
    world.rerun("p.a 2026-06-01");
    world.tick_until("2026-06-02T00:10", 1);
    assert_eq!(
        world.told()[1..],
        ["00:05 for 2026-06-01 has recovered, and is on course for 06:00 (margin 150 min)"]
    );
}

#[test]
fn slow_and_then_failed_is_two_events_and_a_side_branch_has_none() {
    let yaml = chain("23:00", "0s").replace("  after:", "  side: {run: x}\n  after:");
    let mut world = embedded(EVE, &yaml);
    world.tick(MIDNIGHT);
    world.tick("2026-06-02T01:14");
    assert_eq!(world.alert_kinds(), [""; 0]);
    world.tick_until("2026-06-02T01:30", 1);
    world.finish("p.side 2026-06-01", Status::Failed);
    let token = world.take("p.a 2026-06-01").token;
    world.send(Report {
        message: Some("disk full\nmore".into()),
        ..Report::for_token(&token, Status::Failed)
    });
    world.tick_until("2026-06-02T01:35", 1);

    let events = world.forecast(&Default::default()).instance.events;
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| (event.kind, event.text.as_str()))),
        [
            (EventKind::Slow, "p.a 2026-06-01 has run for 1h15m, and usually takes 1h"),
            (EventKind::Error, "p.a 2026-06-01 failed on attempt 1: disk full"),
        ]
    );
    assert_eq!(world.alert_kinds(), ["slow", "failure", "failure", "baseline"]);
}

fn paused_for_six_hours(catch_up: &str) -> World {
    let yaml = format!(
        "{{pipeline: p, schedule: every 20m, catch_up: {catch_up}, jobs: {{a: {{run: x}}}},
          baselines: {{fresh: {{jobs: [a], by: 10m}}}}}}"
    );
    let mut world = embedded("2026-06-01T09:10", &yaml);
    world.order(Command::Pause("p".into()));
    world.tick_until("2026-06-01T15:15", 5);
    assert_eq!(world.told().len(), 1, "{:?}", world.told());
    assert_eq!(world.notices()[0].command.as_deref(), Some("tidegate resume p"));
    world.alerts.clear();
    world.order(Command::Resume("p".into()));
    world.drain();
    world.tick("2026-06-01T15:19");
    world
}

#[test]
fn six_paused_hours_make_one_digest() {
    let digest =
        "15:15 has fallen behind for 18 periods, 2026-06-01T09:00+00:00 to 2026-06-01T14:40+00:00";
    let world = paused_for_six_hours("all");
    assert_eq!(world.told(), [digest, "15:15 has recovered: its late periods have caught up"]);
    assert_eq!(world.settled("p").len(), 18);
    assert_eq!(paused_for_six_hours("none").told(), [digest]);
}

#[test]
fn an_outage_makes_one_digest() {
    let yaml = "{pipeline: p, schedule: hourly, jobs: {a: {run: x}}, baselines: {b: {jobs: [a], by: 10m}}}";
    let mut world = embedded("2026-06-01T09:10", yaml);
    world.tick("2026-06-01T15:15");
    assert_eq!(
        world.told(),
        ["15:15 has fallen behind for 6 periods, 2026-06-01T09:00+00:00 to 2026-06-01T14:00+00:00"]
    );
}

#[test]
fn backfills_and_old_periods_raise_no_baseline_alert() {
    let mut world = embedded(EVE, &chain("06:00", "30m"));
    world.order(backfill("2026-03-01T00:00", "2026-03-03T00:00"));
    world.finish("p.a 2026-03-01", Status::Failed);
    world.start("p 2026-05-20");
    world.start("p 2026-05-31");
    world.tick_until("2026-06-01T12:30", 10);
    world.drain();
    assert_eq!(world.alert_kinds(), ["backfill"]);
    assert_eq!(
        Vec::from_iter(world.settled("p").iter().map(|each| each.period.start)),
        [at("2026-05-31T00:00")]
    );
}

#[test]
fn a_backfill_of_march_does_not_stand_in_for_yesterday() {
    let yaml = "{pipeline: p, schedule: daily, jobs: {file: {external: true}, load: {run: x, needs: [file]}},
                 baselines: {report: {jobs: [load], by: '09:00'}}}";
    let mut world = embedded(EVE, yaml);
    world.tick(MIDNIGHT);
    world.tick("2026-06-02T08:50");
    world.order(backfill("2026-03-01T00:00", "2026-03-02T00:00"));
    world.post("p.file 2026-03-01", Status::Succeeded);
    assert_eq!(world.drain(), ["p.load 2026-03-01"]);
    world.tick("2026-06-02T09:01");
    let last = world.told().pop().unwrap();
    assert!(last.starts_with("09:01 for 2026-06-01 has missed 09:00"), "{last}");
    assert!(last.ends_with("p.file 2026-06-01 has not reported"), "{last}");
}

#[test]
fn a_failed_hour_upstream_is_told_before_the_day_has_opened() {
    let yaml = "
{pipeline: clicks, schedule: hourly, jobs: {load: {run: x}}}
---
{pipeline: p, schedule: daily, jobs: {sum: {run: x, needs: [clicks.load]}},
 baselines: {report: {jobs: [sum], by: '06:00', owner: finance}}}";
    let mut world = embedded("2026-06-01T00:30", yaml);
    world.tick("2026-06-01T01:00");
    world.drain();
    world.tick("2026-06-01T02:00");
    assert_eq!(world.told(), [""; 0]);
    world.finish("clicks.load 2026-06-01T01:00+00:00", Status::Failed);
    world.tick("2026-06-01T03:00");
    assert_eq!(
        world.told(),
        ["02:00 for 2026-06-01 will miss 06:00: clicks.load 2026-06-01T01:00+00:00 has failed"]
    );
    assert_eq!(world.notices()[0].owner.as_deref(), Some("finance"));
}

#[test]
fn a_hold_counts_until_it_ends() {
    let mut world = embedded(EVE, &chain("06:00", "1h"));
    let target = HoldTarget::Job(JobRef { pipeline: "p".into(), job: "c".into() });
    world.order(Command::Hold { target, until: Some(at("2026-06-02T04:30")) });
    world.tick(MIDNIGHT);
    assert_eq!(
        world.told(),
        [
            "00:00 for 2026-06-01 is at risk for 06:00 (margin -30 min): p.c 2026-06-01 has not started"
        ]
    );
}

#[test]
fn a_new_deadline_holds_for_the_open_period_and_a_removed_one_does_not() {
    let mut world = embedded(EVE, &chain("06:00", "0s"));
    world.tick(MIDNIGHT);
    world.apply(&chain("02:00", "0s"));
    assert_eq!(world.told().len(), 1);
    world.apply(chain("02:00", "0s").split("baselines").next().unwrap());
    world.tick("2026-06-02T07:00");
    assert_eq!(world.told().len(), 1);
}

#[test]
fn ticks_write_nothing_while_nothing_changes() {
    let mut world = embedded(EVE, &chain("06:00", "30m"));
    for (from, to) in [(EVE, "2026-06-01T13:00"), (MIDNIGHT, "2026-06-02T01:00")] {
        world.tick(from);
        let revision = world.reader().revision();
        world.tick_until(to, 5);
        assert_eq!(world.reader().revision(), revision);
    }
}

#[test]
fn an_acknowledged_incident_is_quiet_until_the_miss_has_happened() {
    let mut world = World::new(EVE, &chain("06:00", "30m"));
    let acknowledge =
        Command::Acknowledge { pipeline: "p".into(), baseline: "report".into(), start: None };
    world.tick(MIDNIGHT);
    assert!(!world.ask(acknowledge.clone()).accepted);
    world.tick("2026-06-02T02:40");
    world.order(acknowledge);
    world.tick_until("2026-06-02T06:10", 30);
    assert_eq!(Vec::from_iter(world.told().iter().map(|line| &line[..5])), ["02:40", "06:10"]);
    assert_eq!(world.forecast(&Default::default()).instance.acknowledged.unwrap().actor, "ada");
}

#[test]
fn a_failure_that_tomorrow_looks_back_to_is_told_once() {
    let mut world = embedded(EVE, &chain("06:00", "30m").replace("needs: [b]", "needs: [b, c@-1]"));
    world.tick(MIDNIGHT);
    world.finish("p.a 2026-06-01", Status::Failed);
    world.tick("2026-06-02T01:00");
    assert_eq!(world.told(), ["00:00 for 2026-06-01 will miss 06:00: p.a 2026-06-01 has failed"]);
}

#[test]
fn the_job_that_lost_the_time_is_at_fault_even_if_it_has_finished() {
    let at_fault = |a_ends, now| {
        let mut world = embedded(EVE, &chain("04:00", "0s"));
        world.tick(MIDNIGHT);
        world.tick(a_ends);
        world.succeed("p.a 2026-06-01");
        world.tick(now);
        let cause = world.forecast(&Default::default()).cause.unwrap();
        assert_eq!(world.notices()[0].facts["job"], cause.job.job.as_str());
        cause.text
    };
    assert_eq!(
        at_fault("2026-06-02T01:45", "2026-06-02T03:00"),
        "p.a 2026-06-01 took 1h45m, and usually takes 1h; \
         p.b 2026-06-01 has run for 1h15m, and usually takes 1h"
    );
    assert_eq!(
        at_fault("2026-06-02T01:05", "2026-06-02T03:10"),
        "p.b 2026-06-01 has run for 2h5m, and usually takes 1h"
    );
}

#[test]
fn a_wait_is_told_apart_from_a_runtime() {
    let mut world = embedded(EVE, &chain("04:00", "0s"));
    let pool = HoldTarget::Pool("default".into());
    world.order(Command::Hold { target: pool.clone(), until: None });
    world.tick(MIDNIGHT);
    world.tick("2026-06-02T02:00");
    world.order(Command::Unhold(pool));
    world.tick("2026-06-02T03:00");
    world.succeed("p.a 2026-06-01");
    let cause = world.forecast(&Default::default()).cause.unwrap().text;
    assert!(
        cause.starts_with("p.a 2026-06-01 started 2h late, took 1h, and usually takes 1h;"),
        "{cause}"
    );
}

#[test]
fn a_report_that_claims_an_early_end_does_not_hide_another_jobs_late_one() {
    let jobs = "jobs: {file: {external: true}, load: {run: x}}";
    let baseline = "baselines: {report: {jobs: [file, load], by: '06:00'}}";
    let mut world = embedded(EVE, &format!("pipeline: p\nschedule: daily\n{jobs}\n{baseline}"));
    world.tick(MIDNIGHT);
    world.tick("2026-06-02T06:10");
    world.succeed("p.load 2026-06-01");
    let report = world.external("p.file 2026-06-01", Status::Succeeded);
    world.send(Report { finished_at: Some(at("2026-06-02T05:00")), ..report });
    assert_eq!(world.settled("p")[0].finished_at, Some(at("2026-06-02T06:10")));
}

#[test]
fn an_early_run_does_not_meet_the_deadline_of_the_real_one() {
    let mut world = embedded(EVE, &(chain("06:00", "0s") + "manual: true"));
    world.order(Command::StartEarly(world.select("p 2026-06-01").run));
    world.drain();
    assert_eq!(world.settled("p").len(), 0);
    world.tick(MIDNIGHT);
    world.finish("p.a 2026-06-01", Status::Failed);
    assert_eq!(world.notices().len(), 1);
}

#[test]
fn after_a_failure_the_alert_has_the_longest_path_and_the_namespace_once() {
    let yaml =
        "{pipeline: p, schedule: daily, baselines: {morning: {jobs: [bi], by: '06:00'}}, jobs: {
        extract: {run: x, estimate: 20m}, load: {run: x, needs: [extract], estimate: 30m},
        bi: {run: x, needs: all, estimate: 10m}}}";
    let passive = tidegate_engine::Host::passive([7; 32]);
    let host = tidegate_engine::Host {
        namespace: "eu".into(),
        releases: tidegate_engine::Releases::All,
        ..passive
    };
    let mut world = crate::World::with_host("2026-06-01T12:00", yaml, host);
    world.tick("2026-06-02T00:00");
    world.finish("p.extract 2026-06-01", Status::Failed);
    let alert = world.notices()[0];
    assert_eq!(alert.facts["key_path"], serde_json::json!(["extract", "load", "bi"]));
    assert_eq!(
        alert.command.as_deref(),
        Some("tidegate rerun p.extract --period 2026-06-01 --yes --namespace eu")
    );
}
