//! The drift function, under its own role.

use serde_json::{Value, json};
use tidegate_tests::{TestStack, block_on};

const FEATURES: &str = "
pipeline: features
schedule: hourly
manual: true
jobs:
  build: {message: {}, estimate: 2000s, needs: train@-1}
  train: {message: {}, estimate: 2000s, needs: build}
";

fn check(stack: &TestStack) -> Value {
    block_on(stack.aws.invoke(stack.output("DriftFunctionName"), &json!({}))).unwrap()
}

#[test]
fn an_unstable_pipeline_alerts_once_and_once_more_on_recovery() {
    let stack = TestStack::deploy("drift");
    let alerts = stack.subscribe("AlertsTopicArn");
    assert_eq!(check(&stack), json!({"pipelines": 0, "alerts": 0}));

    stack.apply(&[("features.yaml", FEATURES)]);
    check(&stack);
    let alert = alerts.alert("drift");
    let expected = json!({
        "pipeline": "features", "severity": "critical", "verdict": "unstable", "lambda_s": 4000.0,
        "period_s": 3600.0, "drift_per_run_s": 400.0, "critical_cycle": ["build", "train"],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&alert[key], value, "{key} in {alert}");
    }
    assert_eq!(check(&stack), json!({"pipelines": 1, "alerts": 0}));

    stack.apply(&[("features.yaml", &FEATURES.replace("2000s", "1000s"))]);
    check(&stack);
    assert_eq!(alerts.alert("drift")["reason"], "recovered");
    let events = stack.json("events --kind drift");
    let logged = events["events"].as_array().unwrap().iter().map(|event| &event["body"]["reason"]);
    assert_eq!(logged.collect::<Vec<_>>(), ["unstable", "recovered"]);

    stack.write("other/features.yaml", FEATURES);
    stack.run("apply other --namespace research");
    check(&stack);
    assert_eq!(alerts.alert("drift")["namespace"], "research");
}
