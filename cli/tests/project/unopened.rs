//! `validate`, `apply` and `why` name inputs that will never open by themselves.

use crate::common::Sandbox;

/// Whatever today is, the first week looks back to seven days from before the `apply`.
const WEEK: &str = "\
{pipeline: days, schedule: daily, jobs: {pull: {run: x}}}
---
{pipeline: week, schedule: weekly, jobs: {sum: {run: x, needs: days.pull@-1}}}
";

#[test]
fn each_command_names_them_and_the_since_that_it_suggests_settles_them() {
    let sandbox = Sandbox::with(&[("p.yaml", WEEK)]);
    sandbox.run(&["validate"]).success().says("if this project is first applied now, week");
    let input = sandbox.json(&["apply", "."])["unopened_inputs"][0].clone();
    let text = |key: &str| input[key].as_str().unwrap();
    assert!(text("command").starts_with("tidegate backfill start days --from "), "{input}");
    sandbox.run(&["apply", "."]).success().says(text("command"));
    let why = sandbox.run(&["why", "week.sum", "--period", text("period")]).success();
    assert!(!why.to_string().contains("Nothing needs repair"));
    why.says("Type:\n  tidegate backfill start days --from ");

    sandbox.write("p.yaml", WEEK.replace("weekly", &format!("weekly, since: {}", text("since"))));
    assert_eq!(sandbox.json(&["apply", "."])["unopened_inputs"], serde_json::json!([]));
}

#[test]
fn why_does_not_advise_waiting_for_a_manual_pipeline() {
    let yaml = WEEK.replace("daily", "daily, manual: true").replace("@-1", "");
    let sandbox = Sandbox::with(&[("p.yaml", &yaml)]);
    sandbox.run(&["apply", "."]).success().says("as days is manual");
    sandbox
        .run(&["why", "week.sum"])
        .success()
        .says("Its pipeline is manual. Once it is due, type");
}
