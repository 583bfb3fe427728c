use std::process::Command;

use serde_json::json;

use crate::{FEATURES, common::Sandbox, stable, without_estimates};

const FILE: &str = "my flows/features.yaml";
const CHECK: [&str; 4] = ["check", "my flows", "--against", "HEAD"];

fn git(sandbox: &Sandbox, args: &[&str]) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let output = command.current_dir(sandbox.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn commit(sandbox: &Sandbox) {
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Base"]] {
        git(sandbox, args);
    }
}

/// A repository in which `before` is committed and `after` is in the working tree.
fn change(before: &str, after: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[(FILE, before)]);
    commit(&sandbox);
    sandbox.write(FILE, after);
    sandbox
}

#[test]
fn a_change_that_makes_a_pipeline_unstable_is_refused_and_the_tree_is_untouched() {
    let sandbox = change(&stable(), FEATURES);
    let state = || {
        [&["status", "--porcelain"][..], &["stash", "list"], &["worktree", "list"]]
            .map(|args| git(&sandbox, args))
    };
    let before = state();
    insta::assert_snapshot!(sandbox.run(&CHECK).exits(3));
    assert_eq!((state(), sandbox.read(FILE)), (before, FEATURES.into()));

    let args = [&CHECK[..], &["--json", "--comment-file", "comment.md"]].concat();
    let found = sandbox.run(&args).exits(3).json();
    assert_eq!(found["pipelines"][0]["reasons"], json!(["becomes_unstable"]));
    let cited = "- New, and on a cycle: `build needs train@-1` (my flows/features.yaml:9).\n";
    assert!(sandbox.read("comment.md").contains(cited), "{}", sandbox.read("comment.md"));
}

#[test]
fn the_other_commit_is_read_with_its_subfolders_and_its_own_ignore_file() {
    let sandbox = Sandbox::with(&[
        ("my flows/ml/features.yaml", FEATURES),
        ("my flows/old/features.yaml", &stable()),
        ("my flows/dbt/schema.yml", "pipeline: features\nmodels: []"),
        ("my flows/.tidegateignore", "/old"),
    ]);
    commit(&sandbox);
    for folder in ["my flows/old", "my flows/ml"] {
        std::fs::remove_dir_all(sandbox.path().join(folder)).unwrap();
    }
    sandbox.write("my flows/.tidegateignore", "ml/");
    sandbox.write(FILE, FEATURES);
    sandbox.run(&CHECK).success().says("No change");
}

#[test]
fn a_renamed_pipeline_is_not_a_new_one() {
    let renamed = FEATURES.replace("pipeline: features", "pipeline: ml\nrenamed_from: features");
    change(FEATURES, &renamed).run(&CHECK).success().says("No change");
}

#[test]
fn a_cure_and_no_change_pass() {
    change(FEATURES, &stable()).run(&CHECK).success().says("changes, and passes");
    change(FEATURES, FEATURES).run(&CHECK).success().says("No change").says("is unstable");
}

#[test]
fn without_durations_a_new_hourly_cycle_is_refused() {
    let sandbox = change(&without_estimates(&stable()), &without_estimates(FEATURES));
    sandbox.run(&CHECK).exits(3).says("cycle of unknown length");
    sandbox.run(&[&CHECK[..], &["--assume-duration", "1m"]].concat()).success();
}

#[test]
fn stricter_options_refuse_more() {
    let daily = |yaml: &str| yaml.replace("hourly", "daily");
    let sandbox = change(&daily(&stable()), &daily(FEATURES));
    let with = |flags: &[&str]| sandbox.run(&[&CHECK[..], flags].concat());
    with(&[]).success();
    with(&["--fail-on-new-edge"]).exits(3);
    with(&["--max-increase", "99%"]).exits(3);
    with(&["--max-increase", "100"]).success();
}

#[test]
fn one_file_a_link_and_another_working_folder_read_the_same_commit() {
    let sandbox =
        Sandbox::with(&[(FILE, FEATURES), ("linked/tidegate.yaml", "pools: {default: 2}")]);
    std::os::unix::fs::symlink(format!("../{FILE}"), sandbox.path().join("linked/f.yaml")).unwrap();
    commit(&sandbox);
    for path in [FILE, "linked", "linked/f.yaml"] {
        sandbox.run(&["check", path, "--against", "HEAD"]).success().says("No change");
    }
    let mut inside = sandbox.command(&["check", "features.yaml", "--against", "HEAD"]);
    assert!(inside.current_dir(sandbox.path().join("my flows")).output().unwrap().status.success());
}

#[test]
fn a_project_that_was_missing_or_broken_counts_as_new() {
    change("pipeline: [", FEATURES).run(&CHECK).exits(3).says("not valid");
    let sandbox = change(FEATURES, FEATURES);
    sandbox.write("new/features.yaml", stable());
    sandbox.run(&["check", "new", "--against", "HEAD"]).success().says("counts as new");
}

#[test]
fn an_unknown_reference_is_an_error_and_no_verdict() {
    let sandbox = change(FEATURES, FEATURES);
    for reference in ["--against=mian", "--against=--all"] {
        sandbox.run(&["check", FILE, reference]).exits(1).says("git knows no commit");
    }
    change(FEATURES, "pipeline: [").run(&CHECK).exits(1);
}

#[test]
fn a_file_name_stays_text_in_the_comment() {
    let sandbox = change(FEATURES, FEATURES);
    sandbox.write("my flows/<b>*x*.yaml", FEATURES.replace("features", "other"));
    sandbox.run(&[&CHECK[..], &["--comment-file", "comment.md"]].concat()).exits(3);
    assert!(sandbox.read("comment.md").contains(r"my flows/\<b\>\*x\*.yaml:9"));
}

const NIGHTLY: &str = "\
pipeline: sales
schedule: daily
since: 2999-01-01
jobs:
  load: {run: x, estimate: 5h}
  report: {run: x, estimate: 20m, needs: load}
baselines:
  morning: {jobs: [report], by: \"06:00\", margin: 15m}
";

#[test]
fn a_baseline_that_moves_is_reported_and_one_that_stops_being_safe_is_refused() {
    let slower = |estimate| NIGHTLY.replace("5h", estimate);
    insta::assert_snapshot!(change(NIGHTLY, &slower("5h50m")).run(&CHECK).exits(3));
    change(NIGHTLY, &slower("5h10m")).run(&CHECK).success().says("from 05:20 to 05:30");
    change(&slower("7h"), &slower("6h")).run(&CHECK).success().says("from 07:20 to 06:20");
    change(NIGHTLY, &NIGHTLY.replace("06:00", "05:30")).run(&CHECK).exits(3).says("After: warning");
    assert_eq!(change(NIGHTLY, NIGHTLY).json(&CHECK)["baselines"], json!([]));
}

#[test]
fn a_smaller_pool_can_make_a_baseline_unsafe() {
    let two = NIGHTLY.replace(", needs: load}", ", needs: all}\n  other: {run: x, estimate: 1h}");
    let sandbox = change(&two, &two);
    sandbox.write("my flows/tidegate.yaml", "pools: {default: 1}");
    sandbox.run(&CHECK).exits(3).says("from 05:20 to 06:20");
}

#[test]
fn one_file_of_a_subfolder_is_compared_with_its_project_s_earlier_settings() {
    let yaml = "pipeline: p\nschedule: hourly\njobs: {a: {run: x, estimate: 10m, needs: a@-1, uses: big}}\n";
    let sandbox = Sandbox::with(&[("tidegate.yaml", "pools: {big: 2}\n"), ("sub/p.yaml", yaml)]);
    commit(&sandbox);
    let found = sandbox.json(&["check", "sub/p.yaml", "--against", "HEAD"]);
    assert_eq!(found["pipelines"][0]["before"]["lambda_s"], json!(600.0));
}

#[test]
fn each_commit_is_read_with_its_own_file_of_variables() {
    let yaml = format!("vars: {{time: 1s}}\n{}", FEATURES.replace("2000s", "'{vars.time}'"));
    let sandbox = Sandbox::with(&[(FILE, &yaml), ("prod.yaml", "time: 100s")]);
    commit(&sandbox);
    sandbox.write(FILE, yaml.replace("{time: 1s}", "{time: 1s, added: x}"));
    sandbox.write("prod.yaml", "time: 2000s");
    sandbox.run(&CHECK).success();
    let args = [&CHECK[..], &["--vars=prod.yaml", "--var=added=y", "--json"]].concat();
    let found = sandbox.run(&args).exits(3).json();
    assert_eq!(found["pipelines"][0]["reasons"], json!(["becomes_unstable"]));
    assert!(found["pipelines"][0]["before"].is_object(), "{found}");
}
