//! `expect`: a success whose numbers are wrong keeps the gate shut.

use serde_json::{Value, json};
use tidegate_engine::Command;
use tidegate_insight::view::JobState;
use tidegate_model::{Instant, Millis, Report, Status};

use crate::world::{World, at};

const BOUNDS: &str = "expect: {rows: {min: 1, min_of_usual: 50%, max_of_usual: 300%}}";

fn project(schedule: &str, load: &str) -> String {
    format!(
        "{{pipeline: p, schedule: {schedule}, manual: true, jobs: {{
          load: {{{load}}}, bi: {{message: 1, needs: all, reads: period}}}}}}"
    )
}

fn world() -> World {
    World::new("2026-12-01T00:00", &project("daily", &format!("message: 1, {BOUNDS}")))
}

/// Day 0 is Monday, 1 June.
fn day(number: i64) -> String {
    (at("2026-06-01T00:00") + Millis::days(number)).to_string()[..10].into()
}

/// Returns whether the period was published.
fn load(world: &mut World, period: &str, rows: i64) -> bool {
    world.start(&format!("p {period}"));
    world.succeed_with(&format!("p.load {period}"), json!({ "rows": rows }));
    !world.drain().is_empty()
}

fn usual(world: &World, period: &str) -> Option<f64> {
    world.attempts(&format!("p.load {period}")).pop().unwrap().checks[0].usual
}

fn accept(world: &mut World, period: &str) -> String {
    world.order(Command::MarkDone(world.select(&format!("p.load {period}")))).message
}

#[test]
fn a_breach_fails_the_job_and_its_alert_has_the_value_the_usual_one_and_the_last_few() {
    let mut world = world();
    for (number, rows) in (0..).zip([1000, 1100, 900, 1050, 950, 1000]) {
        assert!(load(&mut world, &day(number), rows));
    }
    assert!(!load(&mut world, "2026-06-07", 100));
    assert_eq!(world.job("p.load 2026-06-07").state, JobState::Failed);
    let [alert] = &world.alerts[..] else { panic!("{:?}", world.alerts) };
    assert!(alert.summary.contains("rows is 100, below 50% of the usual 1000"), "{alert:?}");
    let detail = alert.detail.clone().unwrap();
    assert!(detail.contains("1100 (2026-06-02), 900 (2026-06-03)"), "{detail}");
    assert!(detail.contains("mark-done p.load --period 2026-06-07"), "{detail}");
    let why = world.why("p.bi 2026-06-07");
    assert!(why.causes[0].text.contains("rows is 100") && why.causes[0].acceptance.is_some());
    assert!(!load(&mut world, "2026-06-08", 3001));
    assert!(load(&mut world, "2026-06-09", 500), "a bound is inclusive");
}

#[test]
fn with_fewer_than_five_earlier_values_only_absolute_bounds_count() {
    let mut world = world();
    assert!(!load(&mut world, &day(0), 0));
    for (number, rows) in (1..).zip([1000, 1000, 1000, 1000, 10]) {
        assert!(load(&mut world, &day(number), rows));
        assert_eq!(usual(&world, &day(number)), None);
    }
    assert!(!load(&mut world, &day(6), 10));
}

#[test]
fn a_key_that_is_missing_or_no_number_is_a_breach() {
    let mut world = world();
    let cases = [
        (json!({"count": 5}), Some("the output has no such key")),
        (json!({"rows": null}), Some("not a number")),
        (json!({"rows": "NaN"}), Some("not a number")),
        (json!("rows: 5"), Some("not a JSON object: \"rows: 5\"")),
        (json!({"rows": " 12\n"}), None),
    ];
    for (number, (output, breach)) in (0..).zip(cases) {
        let job = format!("p.load {}", day(number));
        world.start(&format!("p {}", day(number)));
        world.succeed_with(&job, output);
        let message = world.attempts(&job).remove(0).message.unwrap_or_default();
        assert!(message.contains(breach.unwrap_or("")), "{message}");
        assert_eq!(world.drain().len(), usize::from(breach.is_none()));
    }
    world.start("p 2026-07-01");
    world.succeed("p.load 2026-07-01");
    assert!(world.why("p.bi 2026-07-01").causes[0].text.contains("the job had no output"));
}

#[test]
fn a_day_is_compared_with_its_weekday_once_there_are_three() {
    let mut world = world();
    for number in 0..21 {
        // A Sunday passes against the weekdays, but only just.
        assert!(load(&mut world, &day(number), if number % 7 == 6 { 550 } else { 1000 }));
    }
    assert_eq!(usual(&world, &day(20)), Some(1000.0));
    assert!(load(&mut world, &day(27), 300));
    assert_eq!(usual(&world, &day(27)), Some(550.0));
    assert!(!load(&mut world, &day(28), 300));
}

#[test]
fn an_hour_is_compared_with_its_time_of_day() {
    let mut world =
        World::new("2026-12-01T00:00", &project("hourly", &format!("message: 1, {BOUNDS}")));
    let hour = |world: &World, day: i64, hour: i64| {
        let start: Instant = at("2026-06-01T00:00") + Millis::hours(24 * day + hour);
        world.reader().period_name(&tidegate_store::RunId::new(&"p".into(), start))
    };
    for day in 0..6 {
        for (of_day, rows) in [(3, 600), (12, 1000), (13, 1000)] {
            let period = hour(&world, day, of_day);
            assert!(load(&mut world, &period, rows));
        }
    }
    assert_eq!([3, 12].map(|it| usual(&world, &hour(&world, 5, it))), [Some(600.0), Some(1000.0)]);
}

#[test]
fn the_verdict_depends_on_earlier_periods_and_not_on_the_order_in_which_they_ran() {
    let rows = [800, 1200, 900, 1100, 1000, 1150];
    let usual_after = |order: &[usize]| {
        let mut world = world();
        // A later period is not part of the history.
        assert!(load(&mut world, &day(20), 1_000_000));
        order.iter().for_each(|it| assert!(load(&mut world, &day(*it as i64), rows[*it])));
        load(&mut world, &day(6), 520);
        usual(&world, &day(6))
    };
    assert_eq!(
        [usual_after(&[0, 1, 2, 3, 4, 5]), usual_after(&[5, 2, 0, 4, 3, 1])],
        [Some(1050.0); 2]
    );
}

#[test]
fn mark_done_hands_on_the_output_and_three_accepted_values_are_the_new_level() {
    let mut world = world();
    (0..42).for_each(|number| assert!(load(&mut world, &day(number), 1000)));
    for number in 42..45 {
        assert!(!load(&mut world, &day(number), 200));
        assert!(accept(&mut world, &day(number)).contains("rows 200 (usual 1000)"));
        let import = world.succeed(&format!("p.bi {}", day(number)));
        assert_eq!(import.inputs[0].output, json!({"rows": 200}));
    }
    let notes = world.why(&format!("p.load {}", day(44))).notes.join(" ");
    assert!(notes.contains("was accepted by hand: rows 200"), "{notes}");
    (45..100).for_each(|number| assert!(load(&mut world, &day(number), 200), "{number}"));
    assert!(!load(&mut world, &day(100), 60));
}

#[test]
fn breaches_that_nobody_accepts_never_become_usual() {
    let mut world = world();
    (0..7).for_each(|number| assert!(load(&mut world, &day(number), 1000)));
    (7..30).for_each(|number| assert!(!load(&mut world, &day(number), 200)));
}

#[test]
fn a_breach_is_retried_and_blocks_an_import_of_another_period_that_reads_its_table() {
    let yaml = project("daily", &format!("message: 1, retries: 1, {BOUNDS}"));
    let mut world = World::new("2026-12-01T00:00", &yaml.replace("period", "all"));
    ["p 2026-06-01", "p 2026-06-02"].iter().for_each(|run| world.start(run));
    world.succeed_with("p.load 2026-06-01", json!({"rows": 5}));
    world.succeed_with("p.load 2026-06-02", json!({"rows": 0}));
    world.wait(Millis::minutes(1));
    world.succeed_with("p.load 2026-06-02", json!({"rows": 0}));
    world.assert_idle();
    accept(&mut world, "2026-06-02");
    assert_eq!(world.drain().len(), 2);
}

#[test]
fn an_external_job_is_judged_and_another_value_is_a_correction() {
    let mut world =
        World::new("2026-12-01T00:00", &project("daily", &format!("external: true, {BOUNDS}")));
    let post = |world: &mut World, output: Value| {
        world.now = world.now + Millis::minutes(1);
        world.send(Report {
            output: Some(output),
            ..world.external("p.load 2026-06-01", Status::Succeeded)
        });
    };
    // Before its period has opened, and then once more.
    post(&mut world, json!({"rows": 0}));
    world.start("p 2026-06-01");
    post(&mut world, json!({"rows": 0}));
    assert_eq!(world.job("p.load 2026-06-01").state, JobState::Failed);
    assert_eq!(world.alert_kinds(), ["failure"]);
    post(&mut world, json!({"rows": 7}));
    assert_eq!(world.drain(), ["p.bi 2026-06-01"]);
    post(&mut world, json!({"rows": 7}));
    world.assert_idle();
    post(&mut world, json!({"rows": 0}));
    assert!(!world.job("p.bi 2026-06-01").valid);
    assert_eq!(world.complete_through(), None);
}

#[test]
fn retention_keeps_the_periods_that_the_usual_value_comes_from() {
    let yaml = project("daily", &format!("message: 1, {BOUNDS}")).replace("manual: true,", "");
    let mut world = World::new("2026-06-01T12:00", &format!("retention: 2d\n---\n{yaml}"));
    for number in 0..220 {
        world.tick(&format!("{}T00:00", day(number + 1)));
        let rows = if number % 7 == 6 { 600 } else { 1000 };
        world.succeed_with(&format!("p.load {}", day(number)), json!({ "rows": rows }));
        assert_eq!(world.drain().len(), 1);
    }
    assert_eq!(usual(&world, &day(83)), Some(600.0));
    assert!((196..205).contains(&world.periods("p").len()), "{:?}", world.periods("p"));
}

#[test]
fn a_redo_of_an_accepted_period_passes_unless_it_is_worse() {
    let mut world = world();
    (0..7).for_each(|number| assert!(load(&mut world, &day(number), 1000)));
    assert!(!load(&mut world, &day(7), 200));
    accept(&mut world, &day(7));
    world.drain();
    for (rows, passes) in [(200, true), (230, true), (199, false), (9000, false)] {
        world.rerun("p.load 2026-06-08");
        world.succeed_with("p.load 2026-06-08", json!({ "rows": rows }));
        assert_eq!(world.drain().len(), usize::from(passes), "{rows}");
    }
}

#[test]
fn a_report_for_a_period_that_has_not_opened_repairs_nothing_until_it_is_judged() {
    let yaml = project("daily", &format!("external: true, {BOUNDS}")).replace("period", "all");
    let mut world = World::new("2026-12-01T00:00", &yaml);
    ["p 2026-06-01", "p 2026-06-02"].iter().for_each(|run| world.start(run));
    for (day, rows) in [(2, 0), (3, 0), (4, 5)] {
        world.now = world.now + Millis::minutes(1);
        let report = world.external(&format!("p.load 2026-06-0{day}"), Status::Succeeded);
        world.send(Report { output: Some(json!({ "rows": rows })), ..report });
    }
    world.order(Command::Skip(world.select("p 2026-06-02")));
    assert!(world.why("p.load 2026-06-01").causes[0].remedy.is_none(), "a bare `post` would fail");
    world.start("p 2026-06-04");
    assert_eq!(world.drain(), ["p.bi 2026-06-04"]);
}

#[test]
fn the_rows_that_a_launched_job_reports_are_judged() {
    for kind in ["redshift: {sql: x, database: d, workgroup: w}", "athena: x", "quicksight: d"] {
        let mut world =
            World::new("2026-12-01T00:00", &project("daily", &format!("{kind}, {BOUNDS}")));
        assert_eq!([0, 1].map(|rows| load(&mut world, &day(rows), rows)), [false, true], "{kind}");
    }
}
