//! Expectations, empty periods, lists of shards, late data and coalescing, with real commands.

use serde_json::json;

use crate::{DAY, RUN, project};

#[test]
fn a_breach_is_shown_by_why_and_history_and_mark_done_hands_the_output_on() {
    let sandbox = project(&[
        r#"load: {run: 'echo {\"rows\": $(cat rows)} > $TIDEGATE_OUTPUT', expect: {rows: {min_of_usual: 50%}}}"#,
        "bi: {run: 'echo $ROWS > shown', env: {ROWS: '{inputs.load.output.rows}'}, needs: all}",
    ]);
    sandbox.write("rows", "1000");
    sandbox.run(&["run", "p.yaml", "--from=2026-05-27", "--to=2026-05-31"]).success();
    sandbox.write("rows", "90");
    sandbox.run(RUN).exits(1).says("rows is 90, below 50% of the usual 1000");
    assert_eq!(sandbox.read("shown"), "1000\n");
    sandbox.run(&["why", "p.bi"]).says("rows is 90").says("mark-done p.load --period 2026-06-01");
    sandbox.run(&["why", "p.load"]).says("Earlier values of rows: 1000 (2026-05-27)");
    sandbox.run(&["mark-done", "p.load", "--period", DAY]).success();
    sandbox.run(RUN).success();
    assert_eq!(sandbox.read("shown"), "90\n");
    sandbox
        .run(&["history", "p.load"])
        .says("rows 1000\n")
        .says("accepted by hand; rows is 90, below");
}

#[test]
fn only_the_named_exit_status_is_an_empty_period() {
    let sandbox = project(&[
        "get: {run: 'exit $(cat status)', empty_on: 99, expect: {rows: {min: 1}}}",
        "bi: {run: NOTE, needs: all}",
    ]);
    sandbox.write("status", "98");
    sandbox.run(RUN).exits(1);
    sandbox.write("status", "99");
    sandbox.run(RUN).success().says("2 empty");
    assert!(!sandbox.exists("ran"));
    sandbox.run(&["why", "p.bi"]).says("is empty, which counts as complete");
    sandbox.run(&["wait", "p.bi", "--period", DAY, "--timeout=0s"]).success();
    let status = sandbox.json(&["status"]);
    assert_eq!(status["jobs"][1]["state"], "empty");
    let import = &status["bi_imports"][0];
    assert_eq!(
        [&import["pipeline"], &import["job"], &import["complete_through"]],
        ["p", "bi", "2026-06-02T00:00:00Z"]
    );
}

#[test]
fn a_name_from_a_list_reaches_its_shard_whole_and_has_a_log_of_its_own() {
    let sandbox = project(&[
        "list: {run: cp names $TIDEGATE_OUTPUT}",
        r#"get: {run: 'printf "<%s>" "$TIDEGATE_SHARD" "$AGAIN"', env: {AGAIN: '{shard}'}, shards: {from: list}}"#,
    ]);
    let long = "long/".repeat(300);
    let names = [
        "a b",
        "a/b",
        "a_b",
        "../../x",
        "$(touch hacked)",
        "it's \"q\"",
        "two\nlines",
        "-rf",
        "{date}",
        "é#[]",
        &long,
    ];
    sandbox.write("names", json!(names).to_string());
    sandbox.run(RUN).success();
    for name in names {
        let logs = sandbox.json(&["logs", &format!("p.get[{name}]"), "--period", DAY]);
        assert_eq!(logs["text"].as_str().unwrap().trim_end(), format!("<{name}><{name}>"));
    }
    assert!(!sandbox.exists("hacked"));
}

#[test]
fn a_list_may_be_far_larger_than_another_output() {
    let sandbox = project(&[
        "list: {run: cp names $TIDEGATE_OUTPUT}",
        "get: {run: NOTE, shards: {from: list}}",
    ]);
    sandbox
        .write("names", json!(Vec::from_iter((0..200).map(|it| format!("{it:2000}")))).to_string());
    sandbox.run(RUN).success().says("201 of 201 jobs succeeded");
}

#[test]
fn run_redoes_the_last_periods_and_one_refresh_serves_them() {
    let sandbox = project(&[
        "load: {run: echo $TIDEGATE_DATE >> loaded, redo_last: 2}",
        "bi: {run: echo $TIDEGATE_COMPLETE_THROUGH >> refreshed, needs: all, coalesce: true}",
    ]);
    sandbox.run(&["run", "p.yaml", "--from=2026-05-28", "--to=2026-05-31"]).success();
    assert_eq!(sandbox.read("loaded").lines().count(), 4);
    assert_eq!(sandbox.read("refreshed"), "2026-06-01T00:00:00Z\n");
    ["loaded", "refreshed"].iter().for_each(|file| sandbox.write(file, ""));
    sandbox.run(RUN).success();
    let mut loaded = Vec::from_iter(sandbox.read("loaded").lines().map(str::to_owned));
    loaded.sort();
    assert_eq!(loaded, ["2026-05-30", "2026-05-31", DAY]);
    assert_eq!(sandbox.read("refreshed"), "2026-06-02T00:00:00Z\n");
    sandbox.run(&["history", "p.bi"]).says("with the attempt of");
    sandbox.run(&["logs", "p.bi", "--period=2026-05-30"]).success().says("shares the attempt of");
}

#[test]
fn run_finishes_a_redo_that_was_left_and_a_repeat_retries_one_that_failed() {
    let sandbox = project(&[
        "load: {run: 'echo $TIDEGATE_DATE >> loaded; test ! -e $TIDEGATE_DATE', redo_last: 1}",
    ]);
    sandbox.run(&["run", "p.yaml", "--period=2026-05-31"]).success();
    sandbox.run(&["start", "p", "--period", DAY]).success();
    sandbox.write("2026-05-31", "");
    sandbox.run(RUN).exits(1).says("p.load 2026-05-31");
    sandbox.run(RUN).exits(1);
    std::fs::remove_file(sandbox.path().join("2026-05-31")).unwrap();
    sandbox.run(RUN).success();
    sandbox.run(RUN).success();
    assert_eq!(sandbox.read("loaded").matches("2026-05-31").count(), 4);
}
