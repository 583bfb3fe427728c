//! What `run` warns of.

use crate::common::Sandbox;

#[test]
fn run_warns_of_missing_pipelines_earlier_schedules_and_unfinished_periods() {
    let pipeline = |name, zone| {
        format!("pipeline: {name}\nschedule: daily\ntimezone: {zone}\njobs: {{j: {{run: 'true'}}}}")
    };
    let sandbox =
        Sandbox::with(&[("a.yaml", &pipeline("a", "UTC")), ("b.yaml", &pipeline("b", "UTC"))]);
    assert_eq!(sandbox.run(&["run", ".", "--period", "2026-06-01"]).success().stderr, "");
    sandbox.write("b.yaml", pipeline("b", "Europe/Berlin"));
    sandbox
        .run(&["run", "b.yaml", "--period", "2026-06-02"])
        .success()
        .says("are missing from the project")
        .says("gives one up): a")
        .says("keep an earlier schedule or zone; a new --state folder has only the present one: b 2026-06-02");
    let ahead = ["run", "a.yaml", "--from", "2900-01-01", "--to", "2900-01-02"];
    sandbox.run(&ahead).exits(1).says("a 2900-01-01 does not end until");
    assert_eq!(sandbox.json(&["apply", "--list"])["versions"].as_array().unwrap().len(), 2);
    let early = sandbox.run(&[&ahead[..], &["--early"]].concat()).success();
    early.says("will be run again when they are due: a 2900-01-01, a 2900-01-02");
}
