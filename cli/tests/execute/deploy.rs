//! `apply`, `start` and `post`.

use crate::*;

const APPLY: &[&str] = &["apply", "p.yaml"];

#[test]
fn apply_shows_what_changes_and_can_roll_back() {
    let sandbox = project(&["a: {run: one}"]);
    sandbox.run(&["apply", "p.yaml", "--dry-run"]).success().says("+ pipeline p");
    assert!(!sandbox.exists(".tidegate"));
    sandbox.run(APPLY).success().says("version 1 is active");
    sandbox.run(APPLY).success().says("No changes").says("version 1 is already active");
    sandbox.run(&["apply", "--rollback"]).exits(1).says("no earlier version");

    rewrite(&sandbox, &["a: {run: two}", "b: {run: x, needs: a}"]);
    sandbox.run(&["apply", "p.yaml", "--dry-run"]).success().says("one → two").says("+ job p.b");
    assert_eq!(sandbox.json(&["apply", "p.yaml", "--reason", "add b"])["version"], 2);
    sandbox.run(&["apply", "--rollback"]).success().says("two → one").says("version 3 is active");
    sandbox.run(&["apply", "--rollback", "9"]).exits(1).says("no version 9");
    sandbox.run(&["apply", "--rollback", "2"]).success().says("+ job p.b");
    let versions = sandbox.json(&["apply", "--list"])["versions"].take();
    assert_eq!((versions.as_array().unwrap().len(), &versions[2]["reason"]), (4, &"add b".into()));
}

#[test]
fn a_bad_definition_never_replaces_a_good_one() {
    let sandbox = project(&["a: {run: NOTE}"]);
    sandbox.run(APPLY).success();
    rewrite(&sandbox, &["a: {run: NOTE, needs: a}"]);
    sandbox.run(APPLY).exits(1).says("p.yaml:4:");
    sandbox.run(&["start", "p", "--period", DAY]).success().says("p 2026-06-01 is open");
    let _running = sandbox.spawn(&["serve"]);
    assert_eq!(await_lines(&sandbox, "ran", 1), ["a"]);
}

#[test]
fn apply_states_a_cut_over_and_sizes_the_default_pool() {
    let sandbox = project(&["a: {run: x}"]);
    sandbox.run(APPLY).success();
    sandbox.write("p.yaml", sandbox.read("p.yaml").replace("daily", "'15 2 * * *'"));
    let applied = sandbox.json(&["apply", "p.yaml", "--slots", "9"]);
    let bound = |key: &str| applied["cut_overs"][0][key].as_str().unwrap();
    assert!(bound("start").contains("T00:00") && bound("end").contains("T02:15"), "{applied}");
    assert!(applied["changes"][0]["to"].as_str().unwrap().contains('9'), "{applied}");
}

#[test]
fn start_and_post_name_what_is_wrong() {
    let sandbox = project(&["a: {run: x}", "vendor: {external: true}"]);
    sandbox.run(&["start", "p", "--period", DAY]).exits(1).says("has no pipelines yet");
    post(&sandbox, "p.vendor", &["succeeded"]).exits(1).says("has no pipelines yet");
    assert!(!sandbox.exists(".tidegate"));

    sandbox.run(APPLY).success();
    sandbox.run(&["start", "pp", "--period", DAY]).exits(1).says("did you mean `p`");
    sandbox.run(&["start", "p", "--period", "2026-06-31"]).exits(1).says("2026-06-31");
    sandbox.run(&["start", "p", "--period", "2900-01-01"]).exits(1).says("with --early");
    sandbox.run(&["start", "p", "--period", "2900-01-01", "--early"]).success().says("run again");
    sandbox.run(&["why", "p", "--period", "2900-01-01"]).says("was started early");
    sandbox.run(&["status"]).says("(early; runs again when due)");
    post(&sandbox, "vendor", &["succeeded"]).exits(1).says("PIPELINE.JOB");
    post(&sandbox, "p.vendor", &["fine"]).exits(1).says("fine");
    post(&sandbox, "p.a", &["succeeded"]).exits(1).says("external");
    post(&sandbox, "p.vendor", &["succeeded", "--started-at", "noon"])
        .exits(1)
        .says("cannot read --started-at");
}

#[test]
fn an_early_report_counts_when_its_period_runs() {
    let sandbox = project(&["vendor: {external: true}", "bi: {run: NOTE, needs: all}"]);
    sandbox.run(APPLY).success();
    post(&sandbox, "p.vendor", &["SUCCESS"]).success();
    post(&sandbox, "p.vendor", &["failed", "--message", "late and wrong"]).success();
    sandbox.run(RUN).success();
    assert_eq!(lines(&sandbox, "ran"), ["bi"]);
}

#[test]
fn an_explicit_state_folder_wins_over_the_environments_stack() {
    let sandbox = project(&["a: {run: x}"]);
    let apply = |more: &[&str]| -> Outcome {
        let mut command = sandbox.command(&[APPLY, more].concat());
        command.env("TIDEGATE_STACK", "prod").output().unwrap().into()
    };
    apply(&["--state", "here"]).success().says("the state folder here");
    apply(&["--state", "here", "--stack", "prod"]).exits(2);
    apply(&[]).exits(1).says("the stack `prod`");
}
