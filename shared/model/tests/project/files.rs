//! Which files belong to a project.

use tidegate_model::project::{Parsed, Problem};

use crate::{daily, parse, refused};

fn beside(name: &str, bytes: &[u8]) -> Result<Parsed, Vec<Problem>> {
    parse(&[("p.yaml", daily("a: {run: x}").as_bytes()), (name, bytes)])
}

#[test]
fn other_tools_files_are_passed_over_in_silence() {
    for text in [
        "services:\n  db: {image: postgres}\n",
        "name: shop\nversion: 1.0.0\nmodels: {}\n",
        "on: push\njobs: {test: {runs-on: ubuntu-latest}}\n",
        "Resources:\n  Queue: {Properties: {Name: !Ref Name}}\n",
        "- hosts: all\n",
    ] {
        let parsed = beside("other.yml", text.as_bytes()).unwrap();
        assert_eq!((parsed.project.pipelines.len(), parsed.warnings), (1, vec![]), "{text}");
    }
}

#[test]
fn a_doubtful_file_gets_a_warning() {
    for bytes in [
        &b""[..],
        b"jobs: {a: {run: x}}",
        b"my_pipeline: [",
        b"pools: {}\ncolour: red",
        b"name: caf\xe9",
    ] {
        let warnings = beside("other.yml", bytes).unwrap().warnings;
        assert_eq!(warnings[0].file, "other.yml");
        assert!(warnings[0].message.contains("this file is ignored"));
    }
}

#[test]
fn a_damaged_pipeline_is_never_passed_over() {
    for bytes in [
        &b"pipline: q\nschedule: daily\njobs: {a: {run: x}}"[..],
        b"Pipeline: q\njobs: {a: {run: x}}",
        b"schedule: daily\njobs: {a: {run: x}}",
        b"pipeline: q\njobs: {a: [",
        b"pipeline: q # caf\xe9",
        b"pipeline: q",
        &"pipeline: q # é".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    ] {
        assert_eq!(beside("q.yaml", bytes).unwrap_err()[0].file, "q.yaml");
    }
}

#[test]
fn the_shared_file_is_read_strictly_and_may_be_empty() {
    let problems = beside("dir/tidegate.yaml", b"pool: {db: 2}").unwrap_err();
    assert_eq!(problems[0].hint.as_deref(), Some("did you mean `pools`?"));
    assert_eq!(beside("tidegate.yaml", b"# nothing yet\n").unwrap().warnings, []);
}

#[test]
fn an_unreadable_file_causes_no_mistakes_in_others() {
    let user = daily("a: {run: x, needs: q.b, uses: db}");
    let problems =
        parse(&[("p.yaml", user.as_bytes()), ("q.yaml", b"pipeline: q\njobs: [")]).unwrap_err();
    assert_eq!(problems.iter().map(|problem| &problem.file).collect::<Vec<_>>(), ["q.yaml"]);
}

#[test]
fn nothing_may_be_stated_twice_in_two_ways() {
    let p = daily("a: {run: x}");
    refused(&format!("{p}---\n{p}"), "already has a pipeline named `p`");
    refused(&format!("{p}pools: {{db: 1}}\n---\npools: {{db: 2}}"), "another size");
    refused(&format!("{p}---\nretention: 1d\n---\nretention: 2d"), "another value");
    refused("pools: {db: 1}", "no pipeline");
}
