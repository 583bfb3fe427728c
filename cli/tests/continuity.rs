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
