use serde_json::json;

use crate::{column, common::Sandbox};

const SIX: &str = "
pipeline: p
schedule: daily
jobs:
  a: {run: 'true', estimate: 10s}
  b: {run: 'true', estimate: 30s}
  c: {run: 'true', estimate: 10s, needs: [a]}
  d: {run: 'true', estimate: 5s, needs: [b, c]}
  e: {run: 'true', estimate: 50s}
  f: {run: 'true', estimate: 10s, needs: [d, e]}
";

#[test]
fn six_jobs_go_by_priority_and_finish_at_65_on_two_slots() {
    let sandbox = Sandbox::with(&[("p.yaml", SIX)]);
    let one = sandbox.json(&["simulate", "p.yaml", "--slots", "1"]);
    assert_eq!(column(&one["jobs"], "job"), ["e", "b", "a", "c", "d", "f"]);
    assert_eq!(column(&one["jobs"], "priority_s"), [60.0, 45.0, 35.0, 25.0, 15.0, 10.0]);
    assert_eq!(sandbox.json(&["simulate", "p.yaml", "--slots", "2"])["makespan_s"], 65.0);
    assert!(!sandbox.exists(".tidegate"));
}

#[test]
fn the_chart_marks_the_key_path_and_orders_are_compared() {
    let baseline = "baselines: {report: {jobs: [f], by: 2m, margin: 1m}}";
    let sandbox = Sandbox::with(&[("p.yaml", &format!("{SIX}{baseline}"))]);
    let outcome =
        sandbox.run(&["simulate", "p.yaml", "--slots", "2", "--period", "2026-06-01", "--order"]);
    insta::assert_snapshot!(outcome);
}

#[test]
fn a_baseline_counts_external_jobs_other_pipelines_and_the_zone() {
    let sandbox = Sandbox::with(&[
        ("a.yaml", "{pipeline: clicks, schedule: hourly, timezone: Europe/Berlin, jobs: {load: {run: x, estimate: 50m}}}"),
        (
            "b.yaml",
            "{pipeline: sales, schedule: daily, timezone: Europe/Berlin, start_after: 30m,
              jobs: {file: {external: true, estimate: 10m}, sum: {run: x, estimate: 5h, needs: [file, clicks.load]}},
              baselines: {morning: {jobs: [sum], by: '06:00', margin: 30m}}}",
        ),
    ]);
    let played = sandbox.json(&["simulate", ".", "--period", "2026-06-01"]);
    assert_eq!(played["makespan_s"], (23.0 * 60.0 + 50.0 + 300.0) * 60.0);
    assert_eq!(played["jobs"].as_array().unwrap().len(), 26);
    let morning = &played["baselines"][0];
    assert_eq!((&morning["status"], &morning["margin_s"]), (&json!("warning"), &json!(-1200.0)));
    assert_eq!(morning["key_path"], json!(["clicks.load", "sum"]));
}

#[test]
fn measured_runtimes_replace_estimates() {
    let sandbox = Sandbox::with(&[("p.yaml", &SIX.replace("50s", "50h"))]);
    let makespan = || sandbox.json(&["simulate", "p.yaml"])["makespan_s"].as_f64().unwrap();
    assert_eq!(makespan(), 180_010.0);
    sandbox.run(&["run", "p.yaml"]).success();
    assert!(makespan() < 3600.0);
}

#[test]
fn load_names_the_collision_and_an_offset_that_removes_it() {
    let pipeline = |name: &str, minutes: u32| {
        format!(
            "pipeline: {name}\nschedule: every {minutes}m\njobs: {{job: {{run: x, estimate: 5m}}}}\n"
        )
    };
    let sandbox = Sandbox::with(&[("a.yaml", &pipeline("a", 30)), ("b.yaml", &pipeline("b", 45))]);
    sandbox
        .run(&["load"])
        .success()
        .says("a and b collide every 90 minutes")
        .says("default from 2 to 1");
    let offset = &sandbox.json(&["load"])["offsets"][0];
    assert_eq!(offset["pipeline"], "b");
    sandbox.write("b.yaml", format!("{}start_after: {}", pipeline("b", 45), offset["start_after"]));
    assert_eq!(sandbox.json(&["load"])["pools"][0]["peak_demand"], 1);
}
