use crate::common::Sandbox;

#[test]
fn run_warns_of_retired_pipelines_earlier_schedules_and_unfinished_periods() {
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
        .says("are retired in this state folder: a")
        .says("keep an earlier schedule or zone; a new --state folder has only the present one: b 2026-06-02");
    sandbox
        .run(&["run", "a.yaml", "--from", "2900-01-01", "--to", "2900-01-02"])
        .says("may be partial: a 2900-01-01, a 2900-01-02");
}
