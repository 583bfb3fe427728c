//! `snapshot`, `restore` and `doctor` on the embedded store.

mod common;

use common::{Sandbox, wait_until};

const RUN: [&str; 4] = ["run", "sales.yaml", "--period", "2026-06-01"];
const SALES: &str = "
pipeline: sales
schedule: daily
jobs:
  extract: {run: echo extract >> ran}
  load: {run: 'echo load >> ran; until [ -e go ]; do sleep 0.05; done', needs: extract}
  bi_import: {run: echo bi_import >> ran, needs: all}
";

#[test]
fn a_snapshot_taken_mid_run_finishes_in_another_folder() {
    let sandbox = Sandbox::with(&[("sales.yaml", SALES), ("ran", "")]);
    let first = sandbox.spawn(&RUN);
    wait_until("load runs", || sandbox.read("ran").contains("load"));
    sandbox.run(&["snapshot", "copy"]).success();
    sandbox.run(&["snapshot", "copy"]).exits(1).says("copy exists; give --force");
    drop(first);
    sandbox.write("go", "");
    assert_eq!(sandbox.json(&["restore", "copy", "--state", "other"])["unfinished_runs"], 1);
    sandbox.run(&[&RUN[..], &["--state", "other"]].concat()).success();
    assert_eq!(sandbox.read("ran"), "extract\nload\nload\nbi_import\n");
    sandbox.run(&["doctor", "--state", "other"]).success().says("Nothing is wrong.");
    sandbox
        .run(&["restore", "copy", "--state", "other"])
        .exits(1)
        .says("a restore needs an empty namespace");
}

#[test]
fn a_file_that_is_not_a_whole_snapshot_creates_nothing() {
    let sandbox = Sandbox::with(&[("sales.yaml", SALES), ("go", "")]);
    sandbox.run(&RUN).success();
    sandbox.run(&["snapshot", "copy"]).success();
    let bytes = std::fs::read(sandbox.path().join("copy")).unwrap();
    sandbox.write("copy", &bytes[..bytes.len() - 1]);
    sandbox.run(&["restore", "copy", "--state", "other"]).exits(1).says("cut short or damaged");
    sandbox
        .run(&["restore", "sales.yaml", "--state", "other"])
        .exits(1)
        .says("not a Tidegate snapshot");
    assert!(!sandbox.exists("other"));
}

#[test]
fn doctor_finds_a_result_without_its_record_and_has_it_redone() {
    use tidegate_store::{Store, Write};

    let sandbox = Sandbox::with(&[("sales.yaml", SALES), ("go", "")]);
    sandbox.run(&RUN).success();
    let store = tidegate_local::StateFolder::new(sandbox.path().join(".tidegate"), "default")
        .create()
        .unwrap();
    futures::executor::block_on(async {
        let record =
            store.dump().await.unwrap().into_iter().find(|item| item.key.sort.contains("#load#"));
        store.write(&[Write::Delete(record.unwrap().key)]).await.unwrap();
    });
    sandbox.run(&["doctor"]).exits(3).says(
        "sales.load 2026-06-01: its result is from attempt 1, which has no success on record",
    );
    assert_eq!(sandbox.json(&["doctor", "--repair"])["repaired"], 1);
    sandbox.run(&RUN).success();
    assert_eq!(sandbox.read("ran"), "extract\nload\nbi_import\nload\nbi_import\n");
}

/// A folder in which `default` has run 1 June, and `east` 2 June.
fn two_namespaces() -> Sandbox {
    let sandbox = Sandbox::with(&[("sales.yaml", SALES), ("go", "")]);
    sandbox.run(&RUN).success();
    sandbox.run(&["run", "sales.yaml", "--period", "2026-06-02", "--namespace", "east"]).success();
    sandbox
}

#[track_caller]
fn assert_has_run(sandbox: &Sandbox, state: &str, namespace: &str, period: &str) {
    let status = ["status", "--period", period, "--state", state, "--namespace", namespace];
    assert_eq!(sandbox.json(&status)["jobs"][2]["state"], "succeeded");
}

#[test]
fn a_snapshot_holds_every_namespace_and_a_restore_keeps_their_names() {
    let sandbox = two_namespaces();
    sandbox.run(&["snapshot", "copy"]).success().says("Namespaces: default, east.");
    assert_eq!(sandbox.json(&["restore", "copy", "--state", "all"])["pipelines"], 2);
    assert_has_run(&sandbox, "all", "default", "2026-06-01");
    assert_has_run(&sandbox, "all", "east", "2026-06-02");

    let restore =
        |flags: &[&str]| sandbox.run(&[&["restore", "copy", "--state", "some"], flags].concat());
    restore(&["--namespace", "eats"]).exits(1).says("choose one of default, east with --from");
    assert!(!sandbox.exists("some"));
    restore(&["--namespace", "east"]).success().says("were left out: default.");
    restore(&[]).exits(1).says("the namespace east").says("needs an empty namespace");
    // The refused restore has left `default` empty.
    restore(&["--from", "east", "--namespace", "default"]).success();
    assert_has_run(&sandbox, "some", "default", "2026-06-02");
}

#[test]
fn a_snapshot_of_a_named_namespace_says_which_it_left_out() {
    let sandbox = two_namespaces();
    let snapshot = |namespace| sandbox.run(&["snapshot", "copy", "--namespace", namespace]);
    snapshot("west").exits(1).says("has no pipelines yet");
    snapshot("east").success().says("Namespaces left out: default.");
    sandbox.run(&["restore", "copy", "--state", "other"]).success();
    assert_has_run(&sandbox, "other", "default", "2026-06-02");
}
