//! `expect`, `empty_on`, `shards: {from}`, `redo_last` and `coalesce`.

use serde_json::json;
use tidegate_model::expect::Bounds;

use crate::{daily, job, needs, parsed, pipeline, refused, valid};

#[test]
fn bounds_are_read_as_they_are_commonly_written() {
    let project = valid(&daily(
        "a: {run: x, expect: {rows: {min: 1_000, max: '2e6', min_of_usual: 12.5 %, max_of_usual: 300%}, a.b: {min: -0.5}}}",
    ));
    let expect = &job(&project, "a").expect;
    let rows = Bounds {
        min: Some(1e3),
        max: Some(2e6),
        min_of_usual: Some(12.5),
        max_of_usual: Some(300.0),
    };
    assert_eq!(expect["rows"], rows);
    let breach = |output| expect["a.b"].check("a.b", Some(&output), None).breach;
    assert_eq!([json!({"a": {"b": -0.5}}), json!({"a.b": "0"})].map(breach), [None, None]);
    assert_eq!(breach(json!({"a": {"b": -1}})).unwrap(), "a.b is -1, below the minimum of -0.5");
}

#[test]
fn a_bound_that_could_be_misread_or_never_met_is_refused() {
    for (expect, words) in [
        ("{rows: {min_of_usual: 0.5}}", "a percentage such as `50%`"),
        ("{rows: {min_of_usual: -5%}}", "a percentage"),
        ("{rows: {min: 50%}}", "a number"),
        ("{rows: {min: .nan}}", "a number"),
        ("{rows: {min: '1,000'}}", "a number"),
        ("{rows: {min: 2, max: 1}}", "no value could pass"),
        ("{rows: {minimum: 1}}", "minimum"),
        ("{rows: {}}", "states no bound"),
        ("{rows: 1}", "for example"),
        ("{min: 1}", "for example"),
        ("[rows]", "for example"),
    ] {
        refused(&daily(&format!("a: {{run: x, expect: {expect}}}")), words);
    }
}

#[test]
fn a_job_needs_its_list() {
    let project = valid(&daily("list: {run: x}\nget: {run: x, shards: {from: list}}"));
    assert!(job(&project, "get").is_placeholder());
    assert_eq!(needs(&project, "get"), ["list"]);
}

#[test]
fn a_key_is_refused_where_it_could_not_work() {
    let from = "shards: {from: list}";
    let ecs =
        "ecs: {task_definition: t, subnets: [s], container: c, command: [sh, -c, 'get {shard}']}";
    for (jobs, words) in [
        ("a: {message: 1, empty_on: 99}".into(), "only a `run` job has `empty_on`"),
        ("a: {run: x, empty_on: 0}".into(), "empty_on"),
        ("a: {run: x, coalesce: true}".into(), "only a BI import"),
        ("a: {run: x, env: {T: '{complete_through}'}}".into(), "only a BI import"),
        ("a: {external: true, redo_last: 1}".into(), "cannot be redone"),
        ("a: {run: x, redo_last: 101}".into(), "100"),
        (format!("a: {{run: x, {from}}}"), "list"),
        (format!("a: {{external: true, {from}}}\nlist: {{run: x}}"), "an external job cannot"),
        (format!("a: {{{ecs}, {from}}}\nlist: {{run: x}}"), "would be run as part of the script"),
        (
            format!("a: {{{}, {from}}}\nlist: {{run: x}}", ecs.replace("[sh,", "[psql,")),
            "part of the script",
        ),
        (format!("a: {{run: x, {from}}}\nlist: {{run: x, shards: [x]}}"), "has no one list"),
        (format!("a: {{run: x, {from}}}\nlist: {{run: x, needs: a}}"), "need each other"),
        ("a: {run: x, shards: {from: a@-1}}".to_owned(), "of the same run"),
        (
            format!(
                "list: {{run: x}}\na: {{run: x, {from}}}\nb: {{run: x, shards: [x], needs: {{job: a, by_shard: true}}}}"
            ),
            "the same list",
        ),
    ] {
        refused(&daily(&jobs), words);
    }
}

#[test]
fn redo_last_is_refused_above_an_external_job_in_any_pipeline_and_allowed_below_one() {
    let own = daily(
        "file: {external: true}\na: {run: x, needs: file, redo_last: 3}\nb: {run: x, needs: a}",
    );
    assert_eq!(job(&valid(&own), "a").redo_last, 3);
    let other = pipeline("q", "schedule: daily", "sync: {external: true, needs: p.b}");
    refused(&format!("{own}---\n{other}"), "the external job `q.sync` follows from it");
}

#[test]
fn a_default_goes_only_to_the_jobs_that_can_take_it() {
    let defaults = "schedule: daily\ndefaults: {empty_on: 99, redo_last: 2, coalesce: true}";
    let project = valid(&pipeline(
        "p",
        defaults,
        "file: {external: true}\na: {run: x}\nbi: {message: 1, needs: all}",
    ));
    let keys = |name| {
        (
            job(&project, name).empty_on,
            job(&project, name).redo_last,
            job(&project, name).coalesces(),
        )
    };
    assert_eq!(
        ["file", "a", "bi"].map(keys),
        [(None, 0, false), (Some(99), 2, false), (None, 2, true)]
    );
}

#[test]
fn coalescing_an_import_that_reads_one_period_is_warned_of() {
    let warnings =
        parsed(&daily("bi: {run: x, bi_import: true, reads: period, coalesce: true}")).warnings;
    assert!(warnings[0].message.contains("may import only that one"), "{warnings:?}");
}
