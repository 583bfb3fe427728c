//! `periods`, `graph`, `schema` and `completions`.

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

/// A value that fits a schema. An object gets every key, and those of its `variant`th alternative.
fn example(schema: &Value, variant: usize) -> Value {
    let alternative = &schema.get("anyOf").unwrap_or(&schema["oneOf"])[variant];
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    match kind {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        _ if schema["const"].is_string() => schema["const"].clone(),
        _ if schema["format"] == "date-time" => json!("2026-06-01T00:00:00Z"),
        Some("boolean") => json!(true),
        Some("integer") => json!(1),
        Some("number") => json!(1.5),
        Some("array") => json!([example(&schema["items"], 0)]),
        Some("object") if schema["properties"].is_null() => json!({"name": "text"}),
        Some("object") => {
            let keys = [schema, alternative].map(|part| part["properties"].as_object());
            let keys = keys.into_iter().flatten().flatten();
            keys.map(|(key, property)| (key, example(property, 0))).collect()
        }
        _ if alternative.is_object() => example(alternative, 0),
        _ => json!("text"),
    }
}

#[test]
fn message_schemas_agree_with_the_messages() {
    fn again<T: serde::Serialize + serde::de::DeserializeOwned>(message: Value) -> Value {
        serde_json::to_value(serde_json::from_value::<T>(message).unwrap()).unwrap()
    }
    type Again = fn(Value) -> Value;
    let cases: [(_, _, _, Again); 5] = [
        ("event", 0, "token", again::<Report>),
        ("event", 1, "period", again::<Report>),
        ("job", 0, "run", again::<Release>),
        ("job", 1, "message", again::<Release>),
        ("alert", 0, "summary", again::<Alert>),
    ];
    for (subject, variant, key, again) in cases {
        let message = example(&Sandbox::new().run(&["schema", subject]).success().json(), variant);
        assert_eq!(message[key], "text", "{message}");
        assert_eq!(again(message.clone()), message);
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().run(&["completions", shell]).success().says("validate");
    }
}
