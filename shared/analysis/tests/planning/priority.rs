use std::collections::BTreeMap;

use tidegate_analysis::priority::{JobPriority, job_priorities};
use tidegate_model::{Calendar, Instant, Millis};

use crate::{estimates, project};

fn job_priorities_of(yaml: &str) -> BTreeMap<String, JobPriority> {
    let (_, graph) = project(yaml);
    let names = graph.nodes().map(|node| graph.job(node).name.to_string());
    names.zip(job_priorities(&graph, estimates(&graph))).collect()
}

/// In seconds, by job name.
fn priorities(yaml: &str) -> Vec<i64> {
    job_priorities_of(yaml).values().map(|job| job.priority.0 / 1000).collect()
}

#[test]
fn a_priority_is_the_longest_path_to_a_sink() {
    let yaml = "
pipeline: p
schedule: daily
jobs:
  a: {run: x, estimate: 10s}
  b: {run: x, estimate: 30s}
  c: {run: x, estimate: 10s, needs: [a]}
  d: {run: x, estimate: 5s, needs: [b, c]}
  e: {run: x, estimate: 50s}
  f: {run: x, estimate: 10s, needs: [d, e]}
";
    assert_eq!(priorities(yaml), [35, 45, 25, 15, 60, 10]);
}

#[test]
fn the_longest_of_several_sinks_counts_and_look_backs_do_not() {
    let yaml = "
pipeline: p
schedule: daily
jobs:
  a: {run: x, estimate: 1s, needs: [c@-1]}
  b: {run: x, estimate: 20s, needs: [a]}
  c: {run: x, estimate: 7s, needs: [a]}
  d: {run: x}
";
    assert_eq!(priorities(yaml), [21, 20, 7, 60]);
}

const TWO_PIPELINES: &str = "
pipeline: clicks
schedule: hourly
jobs:
  a: {run: x, estimate: 5m}
  side: {run: x, estimate: 9h, needs: [a]}
baselines:
  fresh: {jobs: [a], by: 30m, priority: 2}
---
pipeline: sales
schedule: daily
jobs:
  b: {run: x, estimate: 1h, needs: [clicks.a, old@-1]}
  c: {run: x, estimate: 10h, needs: [b]}
  old: {run: x, estimate: 2h}
baselines:
  morning: {jobs: [b], by: '06:00', margin: 30m, priority: 7}
";

#[test]
fn a_priority_counts_dependants_in_other_pipelines() {
    assert_eq!(job_priorities_of(TWO_PIPELINES)["a"].priority, Millis::minutes(5 + 11 * 60));
}

#[test]
fn only_ancestors_inherit_a_baseline_and_the_highest_wins() {
    let inherited =
        job_priorities_of(TWO_PIPELINES).into_values().map(|each| each.baseline_priority);
    // a, b, c, old, side
    assert_eq!(inherited.collect::<Vec<_>>(), [7, 7, 0, 7, 0]);
}

#[test]
fn a_latest_start_counts_back_from_the_alert_time_that_the_run_feeds() {
    let (project, graph) = project(TWO_PIPELINES);
    let job_priorities = job_priorities_of(TWO_PIPELINES);
    let [hours, days] = [0, 1].map(|at| Calendar::new(project.pipelines[at].schedule.clone()));
    let at = |text: &str| text.parse::<Instant>().unwrap();
    let latest = |job: &str, calendar: &Calendar| {
        let period = calendar.first_ending_after(at("2026-06-01T13:00Z"));
        job_priorities[job].latest_start(period, |goal| goal.alert_time(&graph, &days, period))
    };
    assert_eq!(latest("a", &hours), at("2026-06-02T04:25Z"));
    assert_eq!(latest("old", &days), at("2026-06-03T02:30Z"));
    assert_eq!(latest("side", &hours), at("2026-06-01T05:00Z"));
}
