//! When drift alerts, and when it keeps quiet.

use tidegate_analysis::drift::{Record, Report};
use tidegate_model::{Instant, Millis, Severity};

use crate::{FEATURES, hourly, report};

const START: Instant = Instant(1_780_272_000_000);

fn with_lambda(seconds: i64) -> Report {
    report(&hourly(&format!("jobs: {{a: {{run: x, estimate: {seconds}s, needs: a@-1}}}}")))
}

/// Checks once every `step`, and gives each alert's check number and reason.
fn alerts(lambdas_s: impl IntoIterator<Item = i64>, step: Millis) -> Vec<String> {
    let mut record = Record::default();
    let alert = |(check, lambda_s): (i64, i64)| {
        let alert = record.update(&with_lambda(lambda_s), START + step * check)?;
        Some(format!("{check} {}", alert.facts["reason"].as_str().unwrap()))
    };
    (0..).zip(lambdas_s).filter_map(alert).collect()
}

#[test]
fn the_alert_has_the_report_the_cycle_and_the_cure() {
    let alert = Record::default().update(&report(FEATURES), START).unwrap();
    assert_eq!(alert.severity, Severity::Critical);
    let json = serde_json::to_value(&alert).unwrap();
    let expected = serde_json::json!({
        "kind": "drift", "pipeline": "features", "lambda_s": 4000.0, "period_s": 3600.0,
        "verdict": "unstable", "drift_per_run_s": 400.0, "critical_cycle": ["build", "train"],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&json[key], value, "{key}");
    }
    let detail = alert.detail.unwrap();
    assert!(detail.contains("build → train → build"), "{detail}");
    assert!(detail.contains("Remove `build needs train@-1`"), "{detail}");
}

#[test]
fn an_alert_stands_until_it_gets_worse_or_recovers() {
    let hour = Millis::hours(1);
    let story = [1000, 3300, 3400, 4000, 5000, 3300, 1000, 4000, 1000];
    let expected = ["1 near_limit", "3 unstable", "5 recovered", "7 unstable", "8 recovered"];
    assert_eq!(alerts(story, hour), expected);
    assert_eq!(alerts([3300, 3200, 3300, 3000], hour), ["0 near_limit", "3 recovered"]);
}

#[test]
fn hovering_at_the_period_alerts_once() {
    assert_eq!(alerts([3610, 3590].repeat(40), Millis::hours(1)), ["0 unstable"]);
    let settled = [3610].into_iter().chain([3590; 30]);
    assert_eq!(alerts(settled, Millis::hours(1)), ["0 unstable", "25 recovered"]);
}

#[test]
fn a_trend_alerts_ahead_and_a_step_does_not() {
    let day = Millis::days(1);
    let rising = (0..28).map(|day| 1000 + day * 100);
    assert_eq!(alerts(rising, day), ["12 trend", "23 near_limit", "27 unstable"]);
    let levelling = (0..30).map(|day| 2000 + day.min(6) * 150);
    assert_eq!(alerts(levelling, day), ["3 trend", "12 recovered"]);
    assert_eq!(alerts([1000, 1000, 1000, 3000, 3000, 3000, 3000], day), [""; 0]);
}

#[test]
fn long_runs_that_may_overlap_and_guesses_raise_nothing() {
    let long = hourly("jobs: {a: {run: x, estimate: 100m}}");
    let guessed = "pipeline: p\nschedule: every 1m\noverlap: false
jobs: {a: {run: x}, b: {run: x, needs: a}}";
    for yaml in [&long, guessed] {
        let mut record = Record::default();
        assert_eq!(record.update(&report(yaml), START), None);
        assert_eq!(record, Record::default());
    }
}

#[test]
fn one_small_guess_does_not_silence_a_pipeline() {
    let jobs = "jobs: {a: {run: x, estimate: 55m, needs: b@-1}, b: {external: true, needs: a}}";
    let alert = Record::default().update(&report(&hourly(jobs)), START).unwrap();
    assert_eq!(alert.facts["reason"], "near_limit");
}

#[test]
fn history_keeps_recent_changes_and_one_point_for_each_older_day() {
    let mut record = Record::default();
    let mut report = with_lambda(1);
    for hour in 0..24 * 10 {
        report.lambda_s = Some(hour as f64);
        record.update(&report, START + Millis::hours(hour));
    }
    assert_eq!(record.history.len(), 8 + 49);
    assert_eq!(record.history[0].lambda, Some(Millis::seconds(23)));
    let before = record.clone();
    record.update(&report, START + Millis::hours(239) + Millis::minutes(30));
    assert_eq!(record, before);
}

#[test]
fn an_alert_about_a_huge_cycle_fits_a_message() {
    let name = |job: usize| format!("{job:x>128}");
    let mut yaml =
        hourly(&format!("overlap: false\njobs:\n  {}: {{run: x, estimate: 2h}}", name(0)));
    for job in 1..400 {
        yaml += &format!("  {}: {{run: x, needs: {}}}\n", name(job), name(job - 1));
    }
    let alert = Record::default().update(&report(&yaml), START).unwrap();
    assert_eq!(alert.facts["critical_cycle_jobs"], 400);
    assert!(serde_json::to_vec(&alert).unwrap().len() < 64 << 10);
}
