use serde_json::json;

use crate::{column, common::Sandbox};

/// Yesterday's period is due in two to three days, whenever the test runs.
const SALES: &str = "
pipeline: sales
schedule: daily
manual: true
jobs:
  east: {run: test ! -e broken, estimate: 1h}
  west: {run: 'true', estimate: 1h}
  report: {run: 'true', estimate: 30m, needs: all}
baselines:
  morning: {jobs: [report], by: 3d, margin: 1h}
";

fn started() -> Sandbox {
    let sandbox = Sandbox::with(&[("sales.yaml", SALES)]);
    sandbox.run(&["apply", "sales.yaml", "--slots", "1"]).success();
    sandbox.run(&["start", "sales", "--period", "yesterday"]).success();
    sandbox
}

#[test]
fn a_forecast_draws_the_key_path_and_takes_what_ifs() {
    let sandbox = started();
    sandbox
        .run(&["forecast"])
        .success()
        .says(": safe")
        .says("* west")
        .says("waits for pool default");
    let gain = |what_if: &[&str]| {
        sandbox.json(&[&["forecast", "morning"], what_if].concat())["baselines"][0]["what_if_gain_s"].clone()
    };
    assert_eq!(gain(&["--slots", "2"]), 3600.0);
    assert_eq!(gain(&["--what-if", "pool:default=2", "--what-if", "east=+20m"]), 2400.0);
    assert_eq!(gain(&["--what-if", "sales.report=200%"]), -1800.0);
    sandbox.run(&["forecast", "--what-if", "east=4d"]).success().says("breach predicted");
}

#[test]
fn wrong_names_and_changes_are_refused_with_a_hint() {
    let sandbox = started();
    sandbox.run(&["forecast", "mornig"]).exits(1).says("did you mean `morning`?");
    sandbox.run(&["forecast", "--what-if", "eastt=1h"]).exits(1).says("did you mean `east`?");
    sandbox.run(&["forecast", "--what-if", "east=5"]).exits(2).says("JOB=45m");
    sandbox.run(&["baselines", "morning", "--ack"]).exits(1).says("no such open incident");
    sandbox
        .run(&["explain", "sales", "--period", "2020-01-01"])
        .exits(1)
        .says("has no run for 2020-01-01");
}

#[test]
fn a_failure_is_listed_acknowledged_repaired_and_explained() {
    let sandbox = Sandbox::with(&[("sales.yaml", SALES), ("broken", "")]);
    sandbox.run(&["run", "sales.yaml"]).exits(1);
    sandbox
        .run(&["baselines"])
        .success()
        .says("breach predicted")
        .says("tidegate rerun sales.east");
    sandbox.run(&["baselines", "--events"]).success().says("failed on attempt 1");
    sandbox.run(&["baselines", "sales.morning", "--ack"]).success();
    assert_eq!(sandbox.json(&["baselines"])["baselines"][0]["incident_state"], "acknowledged");

    std::fs::remove_file(sandbox.path().join("broken")).unwrap();
    sandbox.run(&["run", "sales.yaml"]).success();
    let listing = sandbox.json(&["baselines"]);
    let past = &listing["baselines"][0];
    assert_eq!(
        [&past["status"], &past["predicted"], &past["incident_state"]],
        [&json!("safe"), &json!(false), &json!("closed")]
    );
    assert_eq!(
        (column(&listing["records"], "on_time"), column(&listing["events"], "job")),
        (vec![json!(1)], vec![json!("east")])
    );

    let explained = sandbox.json(&["explain", "sales.morning"]);
    assert_eq!(column(&explained["jobs"], "job"), ["east", "report"]);
    let share = |key: &str| explained[key].as_f64().unwrap();
    let sum: f64 = ["input_s", "slots_s", "worker_s", "retries_s", "slow_s", "usual_s"]
        .map(share)
        .iter()
        .sum();
    assert!(share("retries_s") > 0.0 && (sum - share("total_s")).abs() < 1e-6, "{explained}");
    sandbox.run(&["explain", "sales"]).success().says("in failures and retries");
}
