//! `tidegate exec`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::common::{Sandbox, wait_until};

const PIPELINE: &str = "
pipeline: sales
schedule: daily
jobs:
  export: {external: true}
  load: {run: 'echo loaded >> loads', needs: [export]}
";

fn applied() -> Sandbox {
    let sandbox = Sandbox::with(&[("project/sales.yaml", PIPELINE)]);
    sandbox.run(&["apply", "project"]).success();
    sandbox
}

fn exec<'a>(options: &[&'a str], script: &'a str) -> Vec<&'a str> {
    [&["exec", "sales.export"], options, &["--", "sh", "-c", script]].concat()
}

const JUNE: [&str; 2] = ["--period", "2026-06-01"];

/// Runs what follows the export, which exits 0 only if the export has succeeded.
fn run_june(sandbox: &Sandbox, code: i32) {
    sandbox.run(&[&["run", "project"], &JUNE[..]].concat()).exits(code);
}

#[test]
fn a_success_releases_what_follows_and_a_second_one_redoes_it() {
    let sandbox = applied();
    let outcome = sandbox.run(&exec(&["--period", "2026/6/1"], "echo $TIDEGATE_PERIOD")).success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("2026-06-01\n", ""));
    run_june(&sandbox, 0);
    sandbox.run(&exec(&JUNE, "true")).success();
    run_june(&sandbox, 0);
    assert_eq!(sandbox.read("project/loads"), "loaded\nloaded\n");
}

#[test]
fn a_failure_keeps_its_exit_status_and_releases_nothing() {
    let sandbox = applied();
    let result =
        sandbox.run(&exec(&["--json", JUNE[0], JUNE[1]], "echo noise; exit 7")).exits(7).json();
    assert_eq!((&result["status"], &result["posted"]), (&json!("failed"), &json!(true)));
    sandbox
        .run(&["exec", "sales.export", "--", "./missing"])
        .exits(127)
        .says("cannot run ./missing");
    run_june(&sandbox, 1);
    assert!(!sandbox.exists("project/loads"));
}

#[test]
fn a_command_that_is_interrupted_has_failed_even_if_it_exits_with_0() {
    let sandbox = applied();
    let script = "trap 'exit 0' TERM; touch began; while :; do sleep 0.1; done";
    let mut running = sandbox.spawn(&exec(&JUNE, script));
    wait_until("the command has begun", || sandbox.exists("began"));
    kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(1));
    run_june(&sandbox, 1);
    assert!(!sandbox.exists("project/loads"));
}

#[test]
fn the_period_is_the_latest_that_had_opened() {
    let sandbox = applied();
    sandbox.write("late/sales.yaml", format!("{PIPELINE}start_after: 1d"));
    let period = |options: &[&str]| -> Value {
        sandbox.run(&exec(&[&["--json"], options].concat(), "true")).success().json()["period"]
            .take()
    };
    // In this order, midnight cannot upset the comparisons.
    let late = period(&["--project", "late"]);
    let usual = period(&[]);
    let yesterday = period(&["--period", "yesterday"]);
    assert!(late.as_str() < usual.as_str(), "{late} {usual}");
    assert!(usual == yesterday || period(&[]) == yesterday, "{usual} {yesterday}");
}

#[test]
fn the_command_runs_even_if_nothing_can_be_posted() {
    let sandbox = applied();
    let cases = [
        (&["sales.exprot"][..], "did you mean `export`?"),
        (&["sales.load"], "not an external job"),
        (&["sales.export", "--state", "elsewhere", "--project", "project"], "has no pipelines yet"),
        (&["sales.export", "--state", "elsewhere", JUNE[0], JUNE[1]], "has no pipelines yet"),
        (&["sales.export", "--stack", "unreachable", JUNE[0], JUNE[1]], "unreachable"),
        (&["sales.export", "--stack", "unreachable", "--project", "project"], "unreachable"),
    ];
    for (arguments, reason) in cases {
        let outcome =
            sandbox.run(&[&["exec"], arguments, &["--", "printenv", "TIDEGATE_PERIOD"]].concat());
        let period = outcome.exits(1).says("the result was not posted").says(reason).stdout;
        assert_eq!(period.len(), "2026-06-01\n".len(), "{arguments:?}");
    }
}

#[test]
fn the_command_does_not_run_without_its_period() {
    let sandbox = applied();
    let cases = [
        (&["sales.export", "--period", "soon"][..], "is not a date"),
        (&["salse.export"], "did you mean `sales`?"),
        (&["sales.export", "--state", "elsewhere"], "has no pipelines yet"),
        (&["sales.export", "--stack", "unreachable"], "give --project"),
        (&["sales.export", "--stack", "unreachable", "--period", "yesterday"], "give --project"),
    ];
    for (arguments, reason) in cases {
        let outcome = sandbox.run(&[&["exec"], arguments, &["--", "echo", "ran"]].concat());
        assert_eq!(outcome.exits(1).says("the command was not run").says(reason).stdout, "");
    }
}

#[test]
fn it_posts_the_commands_output_and_can_report_an_empty_period() {
    let sandbox = applied();
    sandbox
        .write("project/sales.yaml", PIPELINE.replace("true}", "true, expect: {rows: {min: 5}}}"));
    sandbox.run(&["apply", "project"]).success();
    sandbox.run(&exec(&["--period=2026-06-01", "--empty-on=99"], "exit 99")).exits(99);
    run_june(&sandbox, 0);
    assert!(!sandbox.exists("project/loads"));
    for (rows, code) in [(4, 1), (5, 0)] {
        sandbox
            .run(&exec(&JUNE, &format!("echo '{{\"rows\": {rows}}}' > $TIDEGATE_OUTPUT")))
            .success();
        run_june(&sandbox, code);
    }
    sandbox
        .run(&exec(&JUNE, "seq 9999 > $TIDEGATE_OUTPUT"))
        .exits(1)
        .says("over the limit of 2048");
    run_june(&sandbox, 1);
}
