//! `validate`, and how projects are found.

use serde_json::json;

use crate::{HOURLY, common::Sandbox};

const MISTAKES: &str = "\
pipeline: sales
schedule: daily
timezone: Europe/Berln
jobs:
  extract:
    run: ./extract.sh
    timeout: 30
    retrys: 2
  load:
    run: ./load.sh
    needs: [extrct, report]
    uses: {warehouse: 1}
  report:
    run: ! grep -q error log
    needs: load
";

#[test]
fn every_mistake_is_shown_in_its_line() {
    let sandbox = Sandbox::with(&[("sales.yaml", MISTAKES)]);
    insta::assert_snapshot!(sandbox.run(&["validate"]));
}

#[test]
fn mistakes_in_several_files_are_shown_together() {
    let daily = "pipeline: fx\nschedule: 0 4 * * *\ntimezone: Asia/Kolkata\njobs:\n  a: {run: x, needs: clicks.end}\n";
    let sandbox = Sandbox::with(&[
        ("p/clicks.yaml", HOURLY),
        ("p/fx.yml", daily),
        ("p/often.yaml", "pipeline: often\r\nschedule: */5 * * * *\r\n"),
    ]);
    insta::assert_snapshot!(sandbox.run(&["validate", "p"]));
}

#[test]
fn json_lists_the_mistakes() {
    let sandbox = Sandbox::with(&[("sales.yaml", MISTAKES)]);
    let report = sandbox.run(&["validate", "--json"]).exits(1).json();
    let typo = json!({
        "file": "sales.yaml", "line": 8, "column": 5,
        "message": "unknown key `retrys` in job `extract`", "hint": "did you mean `retries`?",
    });
    assert_eq!((&report["valid"], &report["problems"][2]), (&json!(false), &typo));
}

#[test]
fn a_folder_is_its_visible_yaml_files_in_name_order() {
    let sandbox = Sandbox::with(&[
        ("b.yaml", HOURLY),
        ("a.YML", &HOURLY.replace("clicks", "views")),
        (".b.yaml", HOURLY),
        ("b.yaml.bak", HOURLY),
        ("old.yaml/b.txt", HOURLY),
        ("docker-compose.yml", "services: {}\n"),
        ("draft.yaml", "jobs: {}\n"),
    ]);
    insta::assert_snapshot!(sandbox.run(&["validate"]));
}

#[test]
fn one_file_is_read_with_the_shared_file_beside_it() {
    let sandbox = Sandbox::with(&[
        ("p/clicks.yaml", &HOURLY.replace("run: x}", "run: x, uses: db}")),
        ("p/broken.yaml", "pipeline: ["),
    ]);
    sandbox.run(&["validate", "p/clicks.yaml"]).exits(1).says("no pool named `db`");
    sandbox.write("p/tidegate.yaml", "pools: {db: 1}");
    assert_eq!(sandbox.json(&["validate", "p/clicks.yaml"])["pipelines"][0]["jobs"], 2);
    sandbox.run(&["validate", "p/tidegate.yaml"]).exits(1).says("give the folder");
}

#[test]
fn a_missing_project_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run(&["validate"]).exits(1).says("tidegate init");
    sandbox.run(&["validate", "nowhere"]).exits(1).says("cannot read nowhere");
    std::os::unix::fs::symlink("gone", sandbox.path().join("link.yaml")).unwrap();
    sandbox.run(&["validate"]).exits(1).says("cannot read link.yaml");
}

#[test]
fn a_file_cannot_drive_the_terminal() {
    let sandbox = Sandbox::with(&[
        ("a.yaml", &format!("{HOURLY}\"\\e[2J\": 1 # \u{202e}\n")),
        ("b\x1b.yaml", "pipeline: \x1b[2J\n"),
    ]);
    let outcome = sandbox.run(&["validate"]).exits(1).says("unknown key");
    assert!(!outcome.stderr.contains(['\x1b', '\u{202e}']), "{outcome}");
}

#[test]
fn a_mistake_far_along_a_line_keeps_its_column() {
    let line = format!("  z: {{run: {}, retries: many}}\n", "é".repeat(5_000));
    let sandbox = Sandbox::with(&[("a.yaml", &format!("{HOURLY}{line}"))]);
    let outcome = sandbox.run(&["validate"]).exits(1).says("a.yaml:6:5023").says("retries: many");
    assert!(outcome.stderr.len() < 1_000, "{outcome}");
}
