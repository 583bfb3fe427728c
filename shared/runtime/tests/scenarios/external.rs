//! External jobs and their reports.

use tidegate_engine::{Envelope, Input};
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Report, Status};
use tidegate_store::memory::at_once;

use crate::dependencies::world;

const FILE_THEN_LOAD: &str = "file: {external: true, timeout: 2h}, load: {message: 1, needs: file}";

#[test]
fn an_early_report_is_counted_when_the_period_opens() {
    let mut world = world(FILE_THEN_LOAD);
    world.post("p.file 2026-06-01", Status::Succeeded);
    world.post("p.file 2026-06-01", Status::Failed);
    assert_eq!(world.periods("p"), [""; 0]);
    world.start("p 2026-06-01");
    assert_eq!(world.running(), ["p.load 2026-06-01"]);
}

#[test]
fn nothing_late_undoes_a_success() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    for status in [Status::Succeeded, Status::Started, Status::Failed, Status::Succeeded] {
        world.now = world.now + Millis::seconds(1);
        world.post("p.file 2026-06-01", status);
    }
    let file = world.job("p.file 2026-06-01");
    assert_eq!(
        (file.state, file.attempts, world.released.len(), world.alerts.len()),
        (JobState::Succeeded, 1, 1, 0)
    );
}

#[test]
fn a_report_that_never_comes_alerts_once_and_a_late_one_counts() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    for _ in 0..5 {
        world.wait(Millis::hours(1));
    }
    assert_eq!(
        (world.alert_kinds(), world.job("p.file 2026-06-01").state),
        (vec!["missing"], JobState::Missing)
    );
    world.post("p.file 2026-06-01", Status::Succeeded);
    assert_eq!(world.running(), ["p.load 2026-06-01"]);
}

#[test]
fn an_external_success_counts_only_once_its_own_inputs_have_succeeded() {
    let mut world =
        world("a: {external: true}, b: {external: true, needs: a}, bi: {message: 1, needs: b}");
    world.start("p 2026-06-01");
    world.post("p.b 2026-06-01", Status::Succeeded);
    world.assert_idle();
    world.post("p.a 2026-06-01", Status::Succeeded);
    assert_eq!(world.running(), ["p.bi 2026-06-01"]);
}

#[test]
fn a_new_revision_redoes_what_follows_and_the_same_one_does_nothing() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    world.revise("p.file 2026-06-01", "one");
    world.drain();
    world.wait(Millis::days(2));
    world.revise("p.file 2026-06-01", "two");
    assert!(world.job("p.load 2026-06-01").stale);
    assert_eq!(world.drain(), ["p.load 2026-06-01"]);
    world.revise("p.file 2026-06-01", "two");
    world.revise("p.file 2026-06-01", "one");
    world.post("p.file 2026-06-01", Status::Succeeded);
    world.assert_idle();
}

#[test]
fn past_the_window_a_correction_leaves_what_follows_stale_and_says_so() {
    let mut world = world(&format!("{FILE_THEN_LOAD}, bi: {{message: 1, needs: all}}"));
    world.start("p 2026-06-01");
    world.post("p.file 2026-06-01", Status::Succeeded);
    world.drain();
    world.wait(Millis::days(15));
    world.revise("p.file 2026-06-01", "two");
    world.assert_idle();
    assert_eq!(
        (world.job("p.bi 2026-06-01").state, world.alert_kinds()),
        (JobState::Stale, vec!["stale"])
    );
    world.rerun("p.load 2026-06-01");
    assert_eq!(world.drain(), ["p.load 2026-06-01", "p.bi 2026-06-01"]);
}

#[test]
fn a_rerun_external_job_wants_a_new_report_not_a_redelivery() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    let first =
        [Envelope::new(world.external("p.file 2026-06-01", Status::Succeeded).into(), world.now)];
    world.deliver(&first);
    world.drain();
    world.wait(Millis::hours(1));
    world.rerun("p.file 2026-06-01");
    world.deliver(&first);
    world.assert_idle();
    world.post("p.file 2026-06-01", Status::Succeeded);
    assert_eq!(world.running(), ["p.load 2026-06-01"]);
}

#[test]
fn reported_times_become_the_cost() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    let started_at = Some(world.now - Millis::seconds(90));
    let finished_at = Some(world.now);
    world.send(Report {
        started_at,
        finished_at,
        ..world.external("p.file 2026-06-01", Status::Succeeded)
    });
    let mut reader = world.reader();
    let runtimes = at_once(reader.runtimes(&world.store, &"p".into())).unwrap();
    assert_eq!(
        runtimes.cost(&reader.project().pipelines[0].jobs[0], world.now).value,
        Millis::seconds(90)
    );
    world.wait(Millis::seconds(30));
    world.drain();
    world.start("p 2026-06-02");
    assert_eq!(world.job("p.file 2026-06-02").priority, Millis::seconds(120));
}

#[test]
fn bad_events_are_kept_with_their_reason_and_hold_up_nothing() {
    let mut world = world(FILE_THEN_LOAD);
    world.start("p 2026-06-01");
    let jobs = [
        "q.file 2026-06-01",
        "p.fiel 2026-06-01",
        "p.load 2026-06-01",
        "p.file 01/06/2026",
        "p.file 2026-06-01",
    ];
    let mut reports = jobs.map(|job| world.external(job, Status::Succeeded)).to_vec();
    reports.insert(0, Report::for_token("made-up", Status::Succeeded));
    let turn = world.deliver(
        &reports
            .into_iter()
            .map(|report| Envelope::new(report.into(), world.now))
            .collect::<Vec<_>>(),
    );
    assert_eq!(
        turn.rejected[..4],
        [
            "the token is not one of Tidegate's",
            "no pipeline named `q`; did you mean `p`?",
            "no job named `fiel`; did you mean `file`?",
            "p.load is not an external job, so only its token can report it",
        ]
    );
    assert_eq!((world.alert_kinds(), world.log("rejected").len()), (vec!["rejected"; 5], 5));
    assert_eq!(world.running(), ["p.load 2026-06-01"]);
}

#[test]
fn a_flood_of_bad_events_ends_in_a_digest() {
    let mut world = world(FILE_THEN_LOAD);
    for n in [0, 0].into_iter().chain(1..100) {
        world.send(Input::Rejected {
            body: format!("junk {n}"),
            reason: "not JSON".into(),
            pipeline: None,
        });
    }
    assert_eq!((world.alerts.len(), world.log("rejected").len()), (5, 100));
    world.wait(Millis::minutes(10));
    world.wait(Millis::minutes(10));
    assert_eq!(
        world.alerts[5..].iter().map(|alert| &alert.summary).collect::<Vec<_>>(),
        ["95 more events were rejected"]
    );
}

#[test]
fn an_s3_object_reports_the_job_that_is_bound_to_it() {
    let mut world = world(
        "file: {external: {s3: 's3://lake/sales/dt={date}/_SUCCESS'}}, load: {message: 1, needs: file}",
    );
    world.start("p 2026-06-01");
    for (key, running) in [("sales/dt=2026-06-01/part-0", 0), ("sales/dt=2026-06-01/_SUCCESS", 1)] {
        world.send(Input::Native(serde_json::json!({
            "source": "aws.s3", "detail-type": "Object Created", "time": "2026-06-02T01:00:00Z",
            "detail": {"bucket": {"name": "lake"}, "object": {"key": key, "sequencer": "01"}},
        })));
        assert_eq!(
            (world.out.len(), world.alerts.len(), world.log("ignored").len()),
            (running, 0, 1)
        );
    }
}

#[test]
fn a_repeated_old_revision_does_not_replace_the_corrected_output() {
    let mut world = world(FILE_THEN_LOAD);
    for revision in ["one", "two", "one"] {
        world.now = world.now + Millis::seconds(1);
        let report = world.external("p.file 2026-06-01", Status::Succeeded);
        world.send(Report {
            revision: Some(revision.into()),
            output: Some(revision.into()),
            ..report
        });
    }
    world.start("p 2026-06-01");
    assert_eq!(world.take("p.load 2026-06-01").inputs[0].output, "two");
}
