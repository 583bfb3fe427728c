//! Which files below a project's folder are part of it.

use std::os::unix::fs::symlink;

use crate::common::Sandbox;

fn daily(name: &str) -> String {
    format!("pipeline: {name}\nschedule: daily\njobs: {{j: {{run: 'touch ran-{name}'}}}}\n")
}

/// A pipeline at each path, named after its file.
fn with_pipelines(paths: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for path in paths {
        sandbox.write(path, daily(path.rsplit('/').next().unwrap().trim_end_matches(".yaml")));
    }
    sandbox
}

/// The pipelines of the project, which must be read without a warning.
#[track_caller]
fn pipelines(sandbox: &Sandbox, path: &str) -> Vec<String> {
    let outcome = sandbox.run(&["validate", path, "--json"]).success();
    assert_eq!(outcome.stderr, "");
    let names = outcome.json()["pipelines"].as_array().unwrap().clone();
    names.iter().map(|each| each["pipeline"].as_str().unwrap().into()).collect()
}

#[test]
fn moving_a_file_changes_neither_the_version_nor_where_commands_run() {
    let sandbox = with_pipelines(&["p/close.yaml", "p/keep.yaml"]);
    sandbox.run(&["apply", "p"]).success();
    std::fs::remove_file(sandbox.path().join("p/close.yaml")).unwrap();
    sandbox.write("p/teams/finance/close.yaml", daily("close"));
    sandbox.run(&["apply", "p"]).success().says("version 1 is already active");
    sandbox.run(&["run", "p", "--period", "2026-06-01"]).success();
    assert!(sandbox.exists("p/ran-close"));
}

#[test]
fn ignore_files_have_the_syntax_of_git() {
    let sandbox = with_pipelines(&[
        "a.yaml",
        "top.yaml",
        "old/b.yaml",
        "team/top.yaml",
        "team/old/c.yaml",
        "team/draft-d.yaml",
        "team/draft-e.yaml",
        "team/f.yaml",
        "team/deep/g.yaml",
        "other/f.yaml",
    ]);
    sandbox.write("team/.tidegateignore", "/f.yaml\n!draft-e.yaml\n");
    let patterns = "# parked\r\nold/  \r\n/top.yaml\r\ndraft-*\r\n**/deep/*.yaml\r\n!old/b.yaml";
    let utf_16 = format!("\u{feff}{patterns}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [Vec::from(patterns), utf_16] {
        sandbox.write(".tidegateignore", bytes);
        assert_eq!(pipelines(&sandbox, "."), ["a", "draft-e", "f", "top"]);
    }
    assert_eq!(pipelines(&sandbox, "old/b.yaml"), ["b"]);
    sandbox.write(".tidegateignore", b"old/\n\xff\n");
    sandbox.run(&["validate"]).exits(1).says("cannot read .tidegateignore: line 2");
}

#[test]
fn the_rest_of_a_repository_is_skipped_without_a_word() {
    let sandbox = with_pipelines(&[
        "p/sales.yaml",
        "p/.git/sales.yaml",
        "p/node_modules/x/sales.yaml",
        "p/env/share/sales.yaml",
        "p/target/debug/sales.yaml",
        "p/state/sales.yaml",
        "p/v2/fx.yaml",
        "shared/linked.yaml",
        "neighbour/other.yaml",
    ]);
    for (path, text) in [
        ("env/pyvenv.cfg", ""),
        ("target/CACHEDIR.TAG", ""),
        ("state/tidegate.db", ""),
        ("dbt/models/schema.yml", "version: 2\nmodels:\n  - name: {{ var('x') }} y\n"),
        ("dbt/packages.yml", ""),
        ("aws/stack.yaml", "Resources:\n  Q: {Type: AWS::SQS::Queue, Name: !Sub '${A}'}\n"),
        ("chart/job.yaml", "{{- if .on }}\nlabels:\n  pipeline: {{ .name }}\n{{- end }}\n"),
        ("ci/azure.yml", "jobs:\n  - job: build\n"),
        ("config/sales.yaml", "pipeline: sales\ntable: orders\n"),
        ("config/binary.yaml", "\0\x01"),
    ] {
        sandbox.write(&format!("p/{path}"), text);
    }
    for (link, target) in [
        ("again", "."),
        ("up", ".."),
        ("loop", "loop"),
        ("current", "v2"),
        ("fx.yaml", "v2/fx.yaml"),
        ("common", "../shared"),
    ] {
        symlink(target, sandbox.path().join("p").join(link)).unwrap();
    }
    assert_eq!(pipelines(&sandbox, "p"), ["fx", "linked", "sales"]);
}

#[test]
fn what_resembles_a_pipeline_is_a_mistake_or_a_warning() {
    let sandbox = with_pipelines(&["a.yaml"]);
    let with = |text: &str| {
        sandbox.write("team/b.yaml", text);
        sandbox.run(&["validate"])
    };
    with(&daily("b").replace("pipeline", "pipline")).exits(1).says("team/b.yaml:1:1");
    with(&daily("b").replace("}}", "}")).exits(1).says("team/b.yaml");
    with(&daily("a")).exits(1).says("the other is in a.yaml").says(".tidegateignore");
    with("pipeline: b\nschedule: daily\nsteps: []").success().says("it has no `jobs:`");
    with("retention: 1d").success().says("team/b.yaml is ignored: shared settings belong");
    sandbox.write("a.yaml", daily("a").replace("{run:", "{uses: db, run:"));
    with("pools: {db: 1}").success();
    symlink("gone", sandbox.path().join("team/c.yaml")).unwrap();
    sandbox.run(&["validate"]).success().says("warning: cannot read team/c.yaml");
}

#[test]
fn one_file_of_a_subfolder_keeps_the_settings_and_the_folder_of_its_project() {
    let sandbox = with_pipelines(&["p/teams/close.yaml", "p/old/parked.yaml"]);
    sandbox.write("p/tidegate.yaml", "retention: 900d\n");
    sandbox.write("p/.tidegateignore", "old/\n");
    sandbox.run(&["apply", "p"]).success();
    sandbox.run(&["run", "p/teams/close.yaml", "--period", "2026-06-01"]).success();
    assert!(sandbox.exists("p/ran-close"));
    sandbox.run(&["apply", "p"]).success().says("version 1 is already active");

    sandbox.run(&["run", "p/old/parked.yaml", "--period", "2026-06-01"]).success();
    assert!(sandbox.exists("p/old/ran-parked"));
}
