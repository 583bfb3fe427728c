//! Pipelines that leave the project's files, or change their name.

use serde_json::json;

use crate::*;

fn daily(header: &str) -> String {
    format!(
        "pipeline: {header}\nschedule: daily\njobs: {{j: {{run: 'echo in $TIDEGATE_PIPELINE'}}}}"
    )
}

/// `a` and `b` are applied, and the file of `a` is gone.
fn without_a() -> Sandbox {
    let sandbox = Sandbox::with(&[("a.yaml", &daily("a")), ("b.yaml", &daily("b"))]);
    sandbox.run(&["apply", "."]).success();
    std::fs::remove_file(sandbox.path().join("a.yaml")).unwrap();
    sandbox
}

fn status_of_a(sandbox: &Sandbox) -> Value {
    let status = sandbox.json(&["status"]);
    status["pipelines"].as_array().unwrap().iter().find(|it| it["pipeline"] == "a").unwrap().clone()
}

fn apply_at_terminal(sandbox: &Sandbox, typed: &str) -> Outcome {
    let script = "import os, subprocess, sys
keyboard, terminal = os.openpty()
os.write(keyboard, sys.argv[1].encode())
sys.exit(subprocess.call(sys.argv[2:], stdin=terminal))";
    let args = ["-c", script, typed, env!("CARGO_BIN_EXE_tidegate"), "apply", "."];
    sandbox.program("python3").args(args).output().unwrap().into()
}

#[test]
fn apply_retires_only_what_it_is_told_to() {
    let sandbox = without_a();
    let refused = sandbox.run(&["apply", ".", "--json"]).exits(1).json();
    assert!(refused["error"].as_str().unwrap().contains("add `--retire a`"), "{refused}");
    sandbox.run(&["apply", ".", "--dry-run"]).success().says("- pipeline a").says("be refused");
    assert_eq!(sandbox.json(&["apply", ".", "--dry-run"])["needs_retire"], json!(["a"]));
    sandbox.run(&["apply", ".", "--retire", "b"]).exits(1).says("still in the project");
    sandbox
        .run(&["apply", ".", "--retire", "a"])
        .success()
        .says("version 2 is active, a is retired");
    assert_eq!(status_of_a(&sandbox)["retired"], true);

    sandbox.run(&["apply", "--rollback"]).success().says("+ pipeline a");
    sandbox.run(&["apply", "--rollback"]).exits(1).says("that version lacks the pipeline `a`");
    assert_eq!(sandbox.json(&["apply", "--rollback", "--dry-run"])["needs_retire"], json!(["a"]));
    sandbox.run(&["apply", "--rollback", "--retire", "a"]).success().says("version 4 is active");
}

#[test]
fn at_a_terminal_apply_asks() {
    let sandbox = without_a();
    apply_at_terminal(&sandbox, "\n").exits(1).says("open no more periods: a\nRetire them? [y/N]");
    apply_at_terminal(&sandbox, "y\n").success().says("version 2 is active, a is retired");
}

#[test]
fn serve_warns_of_a_missing_pipeline_each_time_and_alerts_once() {
    let sandbox = without_a();
    let alerts = || sandbox.run(&["events", "--kind", "missing_pipeline"]).success().stdout;
    for _ in 0..2 {
        let serve = spawn_logged(&sandbox, &["serve", "."], "log");
        await_text(&sandbox, "log", "warning: these pipelines are missing from the project");
        wait_until("it has alerted", || alerts().contains("pipeline a is missing"));
        drop(serve);
    }
    assert_eq!(alerts().matches("pipeline a is missing").count(), 1);
    sandbox.run(&["status"]).says("Missing from the project").says("--retire=a");
    assert_eq!(status_of_a(&sandbox)["retired"], false);
    sandbox.run(&["start", "a", "--period", DAY]).exits(1).says("missing from the project");
    sandbox.run(&["apply", "."]).success().says("are missing from the project");
    sandbox.run(&["apply", ".", "--retire", "a"]).success();
    assert_eq!(status_of_a(&sandbox)["missing_since"], Value::Null);
}

#[test]
fn a_renamed_pipeline_keeps_its_runs_and_logs_under_either_name() {
    let sandbox = Sandbox::with(&[("p.yaml", &daily("old"))]);
    sandbox.run(RUN).success();
    sandbox.write("p.yaml", daily("new\nrenamed_from: old"));
    let changes = sandbox.run(&["apply", ".", "--dry-run"]).success().stdout;
    assert!(changes.starts_with("~ pipeline new: renamed from old\nIn "), "{changes}");
    let again = sandbox.run(RUN).success().says("1 done already");
    assert_eq!(again.stderr, "");
    for job in ["new.j", "old.j"] {
        let logs = sandbox.json(&["logs", job, "--period", DAY]);
        assert_eq!((&logs["text"], logs["path"].is_string()), (&json!("in old\n"), true));
    }
    sandbox.run(&["pause", "old"]).success().says("new is paused");
    sandbox.run(&["events", "--pipeline", "old"]).success().says("new is paused");
    sandbox.run(&["baselines", "old"]).success();
    sandbox.write("p.yaml", daily("new"));
    sandbox.run(&["apply", "."]).success();
    sandbox.run(&["apply", "--rollback", "1"]).success().says("~ pipeline old: renamed from new");
}
