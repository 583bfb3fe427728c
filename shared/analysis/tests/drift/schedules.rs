//! Cycles through pipelines with different periods.

use tidegate_analysis::drift::{Report, Verdict};

use crate::analysis;

/// Each period of `fast` needs the latest `slow` of the period before; `slow` needs all of `fast`.
fn pair(fast: &str, slow: &str, costs: [&str; 2], in_order: bool) -> Vec<Report> {
    let own_past = if in_order { ", a@-1" } else { "" };
    let [a, b] = costs;
    analysis(&format!(
        "pipeline: fast\nschedule: {fast}
jobs: {{a: {{run: x, estimate: {a}, needs: [{{job: slow.b@-1, match: latest}}{own_past}]}}}}
---\npipeline: slow\nschedule: {slow}
jobs: {{b: {{run: x, estimate: {b}, needs: [{{job: fast.a, match: covering}}]}}}}"
    ))
    .report()
}

fn lambdas(reports: &[Report]) -> Vec<f64> {
    assert!(reports.iter().all(|report| !report.incomplete));
    reports.iter().map(|report| report.lambda_s.unwrap()).collect()
}

#[test]
fn hours_that_run_side_by_side_count_once_a_day() {
    let reports = pair("hourly", "daily", ["2h", "4h"], false);
    assert_eq!(lambdas(&reports), [900.0, 21_600.0]);
    assert!(reports.iter().all(|report| report.verdict == Verdict::Stable));
    assert_eq!(reports[0].critical_cycle, ["a", "slow.b"]);
}

#[test]
fn hours_that_run_in_order_count_24_times_a_day() {
    let reports = pair("hourly", "daily", ["55m", "4h"], true);
    assert_eq!(lambdas(&reports), [3900.0, 93_600.0]);
    assert_eq!([reports[0].drift_per_run_s, reports[1].drift_per_run_s], [300.0, 7200.0]);
    let times: Vec<_> = reports[0].cycle.iter().map(|step| step.times).collect();
    assert_eq!(times, [1, 23, 1]);
    let best = &reports[0].plan[0];
    assert_eq!((best.lambda_s, best.sustainable), (Some(737.5), true));
}

#[test]
fn weeks_months_zones_and_weekdays_are_followed_on_the_calendar() {
    let berlin = "\ntimezone: Europe/Berlin";
    let new_york = "\ntimezone: America/New_York";
    for (fast, slow, periods) in [
        ("every 15m".into(), "hourly".into(), 4.0),
        ("daily".into(), "weekly".into(), 7.0),
        ("\"0 0 * * 1-5\"".into(), "weekly".into(), 5.0),
        ("daily".into(), "monthly".into(), 91.0 / 3.0),
        (format!("hourly{berlin}"), format!("daily{berlin}"), 24.0),
        (format!("hourly{new_york}"), format!("monthly{new_york}"), 728.0),
        ("hourly".to_owned(), format!("daily{new_york}"), 24.0),
    ] {
        let found = lambdas(&pair(&fast, &slow, ["100s", "1000s"], true));
        let turn = periods * 100.0 + 1000.0;
        let close = (found[0] - turn / periods).abs() + (found[1] - turn).abs() < 1e-6;
        assert!(close, "{fast} and {slow}: {found:?}");
    }
}

#[test]
fn pipelines_on_one_schedule_share_a_cycle() {
    let reports = analysis(
        "pipeline: p\nschedule: daily\njobs: {a: {run: x, estimate: 20h, needs: q.b@-2}}
---\npipeline: q\nschedule: daily\njobs: {b: {run: x, estimate: 30h, needs: p.a}}",
    );
    let reports = reports.report();
    assert_eq!(lambdas(&reports), [90_000.0, 90_000.0]);
    assert_eq!(reports[1].critical_cycle, ["b", "p.a"]);
}

#[test]
fn a_cycle_too_large_to_follow_is_left_out_and_said_to_be() {
    let reports = analysis(
        "pipeline: fast\nschedule: every 1m
jobs: {a: {run: x, estimate: 9s, shards: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p],
  needs: [{job: slow.b@-1, match: latest}, a@-1]}}
---\npipeline: slow\nschedule: monthly\njobs: {b: {run: x, needs: fast.a}}",
    );
    let found: Vec<_> = reports.report().iter().map(|r| (r.lambda_s, r.incomplete)).collect();
    assert_eq!(found, [(Some(9.0), true), (None, true)]);
}
