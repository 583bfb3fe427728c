//! A baseline's incident, from the calendar to a subscribed queue.

use std::time::SystemTime;

use tidegate_model::{Instant, Millis};
use tidegate_tests::TestStack;

#[test]
fn a_stalled_ancestor_raises_one_warning_before_the_deadline_and_then_a_recovery() {
    let stack = TestStack::deploy("baselines");
    let alerts = stack.subscribe("AlertsTopicArn");
    let consumer = stack.consumer();
    // The alert time comes in 45 seconds, and the deadline an hour after it.
    let period_end: Instant = "2026-06-02T00:00Z".parse().unwrap();
    let by = Instant::from(SystemTime::now()) - period_end + Millis::seconds(45) + Millis::hours(1);
    let yaml = format!(
        "
pipeline: sales
schedule: daily
manual: true
owner: finance
jobs:
  extract: {{message: {{}}, estimate: 5s}}
  report: {{message: {{}}, estimate: 5s, needs: [extract]}}
baselines:
  morning: {{jobs: [report], by: {by}, margin: 1h}}
"
    );
    stack.apply(&[("sales.yaml", &yaml)]);
    stack.run("start sales --period 2026-06-01");
    let extract = consumer.take();

    let warning = alerts.alert("baseline");
    let facts = ["status", "change", "job", "period", "owner"].map(|key| warning[key].as_str());
    assert_eq!(facts, ["warning", "opened", "extract", "2026-06-01", "finance"].map(Some));
    stack.run("baselines sales.morning --ack");
    assert_eq!(stack.json("forecast")["baselines"][0]["incident_state"], "acknowledged");

    consumer.report(&extract, "succeeded");
    consumer.report(&consumer.take(), "succeeded");
    let recovery = alerts.alert("baseline");
    assert_eq!(
        (&recovery["change"], &recovery["incident"]),
        (&"recovered".into(), &warning["incident"])
    );
    assert_eq!(stack.json("baselines")["records"][0]["on_time"], 1);
    assert_eq!(stack.json("explain morning")["jobs"][0]["job"], "extract");
}
