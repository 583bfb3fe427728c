//! `periods`, `graph`, `schema` and `completions`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tidegate_model::{Alert, Release, Report};

use crate::{HOURLY, common::Sandbox};

const SALES: &str = "\
pipeline: sales
schedule: daily
timezone: America/New_York
start_after: 30h
since: 2026-03-08
jobs:
  vendor: {external: true}
  score: {run: x, shards: [eu, us], needs: [clicks.end, {job: vendor, optional_until: 40h}]}
  load: {run: x, needs: [score, load@-1]}
  bi: {run: x, needs: all}
";

fn sandbox() -> Sandbox {
    Sandbox::with(&[("clicks.yaml", HOURLY), ("sales.yaml", SALES)])
}

#[test]
fn periods_start_at_since_and_follow_the_zone() {
    let listed =
        sandbox().json(&["periods", ".", "--from", "2026-01-01T00:00:00Z", "--count", "1"]);
    assert_eq!(listed["periods"][0]["period"], "2026-01-01T00:00+00:00");
    let sales = json!({
        "pipeline": "sales", "period": "2026-03-08", "start": "2026-03-08T00:00:00-05:00",
        "end": "2026-03-09T00:00:00-04:00", "opens": "2026-03-10T06:00:00-04:00",
    });
    assert_eq!(listed["periods"][1], sales);
}

#[test]
fn periods_read_a_local_time_in_each_zone() {
    insta::assert_snapshot!(sandbox().run(&[
        "periods",
        "--from",
        "2026-06-01 00:30",
        "--count",
        "2"
    ]));
}

#[test]
fn periods_refuse_what_they_cannot_list() {
    let sandbox = sandbox();
    sandbox.run(&["periods", "--from", "01/06/2026"]).exits(1).says("ambiguous");
    sandbox.run(&["periods", "--count", "999999999"]).exits(1).says("limit");
    sandbox.run(&["periods", "--pipeline", "sale"]).exits(1).says("did you mean `sales`?");
}

#[test]
fn graph_as_mermaid() {
    insta::assert_snapshot!(sandbox().run(&["graph"]));
}

#[test]
fn graph_of_one_pipeline_as_dot() {
    insta::assert_snapshot!(sandbox().run(&["graph", "--format", "dot", "--pipeline", "sales"]));
}

#[test]
fn graph_as_json_has_the_edges_that_diagrams_leave_out() {
    let graph = sandbox().json(&["graph"]);
    let into_bi = graph["edges"].as_array().unwrap().iter().filter(|edge| edge["to"] == "sales.bi");
    assert_eq!(
        into_bi.map(|edge| &edge["from"]).collect::<Vec<_>>(),
        ["sales.vendor", "sales.score", "sales.load"]
    );
}

/// A value that fits one property of a schema.
fn example(property: &Value) -> Value {
    match (property["type"].as_str(), property.get("format"), property.get("enum")) {
        (_, _, Some(choices)) => choices[0].clone(),
        (_, Some(_), _) => json!("2026-06-01T00:00:00Z"),
        (Some("integer"), ..) => json!(1),
        (Some("number"), ..) => json!(1.5),
        (Some("array"), ..) => json!([example(&property["items"])]),
        (Some("object"), ..) => {
            let keys = property["required"].as_array().unwrap().iter();
            keys.map(|key| (key.as_str().unwrap(), "text")).collect()
        }
        _ => json!("text"),
    }
}

#[test]
fn message_schemas_agree_with_the_messages() {
    fn again<T: serde::Serialize + serde::de::DeserializeOwned>(message: Value) -> Value {
        serde_json::to_value(serde_json::from_value::<T>(message).unwrap()).unwrap()
    }
    type Again = fn(Value) -> Value;
    let cases: [(_, &[&str], Again); 5] = [
        ("event", &["token", "lease"], again::<Report>),
        ("event", &["pipeline", "job", "period"], again::<Report>),
        ("job", &["run"], again::<Release>),
        ("job", &["message"], again::<Release>),
        ("alert", &[], again::<Alert>),
    ];
    for (subject, without, again) in cases {
        let schema = Sandbox::new().run(&["schema", subject]).success().json();
        let without = BTreeSet::from_iter(without.iter().copied());
        let keys = schema["properties"].as_object().unwrap().iter();
        let kept = keys.filter(|(key, _)| !without.contains(key.as_str()));
        let message: Value = kept.map(|(key, property)| (key, example(property))).collect();
        assert_eq!(again(message.clone()), message);
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().run(&["completions", shell]).success().says("validate");
    }
}
