//! What `run` does, and what it says about what it cannot.

use serde_json::json;

use crate::{common::repository, *};

#[test]
fn one_slot_takes_the_longest_path_first() {
    let sandbox = project(&[
        "a: {run: NOTE, estimate: 10s}",
        "b: {run: NOTE, estimate: 30s}",
        "c: {run: NOTE, estimate: 10s, needs: a}",
        "d: {run: NOTE, estimate: 5s, needs: [b, c]}",
        "e: {run: NOTE, estimate: 50s}",
        "f: {run: NOTE, estimate: 10s, needs: [d, e]}",
    ]);
    run_with(&sandbox, &["--slots", "1"]).success().says("6 of 6 jobs succeeded");
    assert_eq!(lines(&sandbox, "ran").concat(), "ebacdf");
    sandbox.run(RUN).success().says("6 done already");
    assert_eq!(lines(&sandbox, "ran").len(), 6);
}

#[test]
fn a_failure_keeps_the_import_shut_and_the_fixed_file_does_only_the_rest() {
    let good = "good: {run: NOTE}";
    let import = "bi: {run: NOTE, needs: all}";
    let bad = r#"bad: {run: 'seq 100; printf "\033]0;title\007no table\n" >&2; exit 3'}"#;
    let sandbox = project(&[good, bad, import]);
    let outcome = sandbox.run(RUN).exits(1).says("p.bad 2026-06-01: exit status 3");
    let outcome = outcome.says("| 100\n").says("no table").says("bad.1.log");
    let outcome = outcome.says("p.bi 2026-06-01 waits for p.bad 2026-06-01");
    assert!(!outcome.stdout.contains("| 1\n") && !outcome.stdout.contains('\x1b'), "{outcome}");
    assert!(sandbox.read(".tidegate/logs/default/p/2026-06-01/bad.1.log").starts_with("1\n2\n"));

    rewrite(&sandbox, &[good, "bad: {run: NOTE}", import]);
    let summary = sandbox.json(RUN);
    assert_eq!(lines(&sandbox, "ran"), ["good", "bad", "bi"]);
    assert_eq!(
        (&summary["succeeded"], &job(&summary, "bad")["attempts"]),
        (&json!(true), &json!(2))
    );
}

#[test]
fn retries_are_waited_for_and_a_timeout_is_a_failure() {
    let sandbox = project(&[
        "flaky: {run: test $TIDEGATE_ATTEMPT = 3, retries: 2, retry_delay: 50ms}",
        "slow: {run: sleep 600, timeout: 200ms}",
    ]);
    let summary = run_with(&sandbox, &["--json"]).exits(1).json();
    assert_eq!(job(&summary, "flaky")["state"], "succeeded");
    assert_eq!(job(&summary, "flaky")["attempts"], 3);
    assert_eq!(job(&summary, "slow")["message"], "timed out after 200ms");
}

#[test]
fn what_nobody_will_answer_is_named_and_not_waited_for() {
    let sandbox = project(&["vendor: {external: true}", "score: {message: {model: churn}}"]);
    let outcome = sandbox.run(RUN).exits(1);
    outcome
        .says("tidegate post p.vendor --period 2026-06-01")
        .says("score 2026-06-01 waits for a consumer");
}

#[test]
fn a_corrected_input_has_only_what_follows_redone() {
    let load = r#"load: {run: 'echo "$TIDEGATE_INPUTS" >> inputs', needs: vendor}"#;
    let sandbox = project(&["vendor: {external: true}", "other: {run: NOTE}", load]);
    sandbox.run(RUN).exits(1);
    for revision in ["one", "two", "two"] {
        post(&sandbox, "p.vendor", &["succeeded", "--revision", revision, "--output", revision])
            .success();
        sandbox.run(RUN).success();
    }
    let output = |line: &String| serde_json::from_str::<Value>(line).unwrap()[0]["output"].clone();
    assert_eq!(lines(&sandbox, "inputs").iter().map(output).collect::<Vec<_>>(), ["one", "two"]);
    assert_eq!(lines(&sandbox, "ran"), ["other"]);
}

#[test]
fn shards_have_their_own_value_and_log() {
    let sandbox = project(&["s: {run: echo $TIDEGATE_SHARD, shards: [eu, us]}"]);
    sandbox.run(RUN).success().says("succeeded p.s[us]");
    for shard in ["eu", "us"] {
        let log = format!(".tidegate/logs/default/p/2026-06-01/s[{shard}].1.log");
        assert_eq!(lines(&sandbox, &log), [shard]);
    }
}

#[test]
fn commands_run_in_the_project_folder_and_namespaces_are_apart() {
    let sandbox = project(&["a: {run: NOTE}"]);
    sandbox.write("sub/p.yaml", sandbox.read("p.yaml"));
    for namespace in ["one", "two", "one"] {
        sandbox.run(&["run", "sub", "--state", "kept", "--namespace", namespace]).success();
    }
    assert_eq!(lines(&sandbox, "sub/ran").len(), 2);
    assert!(sandbox.exists("kept/tidegate.db") && !sandbox.exists(".tidegate"));
}

#[test]
fn bad_input_runs_nothing() {
    let sandbox = project(&["a: {run: NOTE, needs: absent}"]);
    sandbox.run(RUN).exits(1).says("p.yaml:4:");
    assert!(!sandbox.exists(".tidegate"));
    rewrite(&sandbox, &["a: {run: NOTE, uses: {default: 2}}"]);
    run_with(&sandbox, &["--slots", "1"]).exits(1).says("p.a uses 2 slots");
    run_with(&sandbox, &["--slots", "0"]).exits(2);
    run_with(&sandbox, &["--namespace", "a/b"]).exits(2);
    run_with(&sandbox, &["--state", "p.yaml"]).exits(1).says("it is a file");
    sandbox.run(&["worker"]).exits(1).says("a worker needs a stack");
    assert!(!sandbox.exists("ran"));
}

#[test]
fn a_rehearsed_success_does_not_stand_in_a_real_run() {
    // Nothing can listen on port 0.
    let sandbox = project(&[
        "a: {run: NOTE}",
        "hook: {http: {url: 'http://127.0.0.1:0/'}, needs: a, timeout: 1s}",
    ]);
    run_with(&sandbox, &["--rehearse"]).success().says("rehearsed:");
    let summary = run_with(&sandbox, &["--json"]).exits(1).json();
    assert_eq!(job(&summary, "hook")["state"], "failed");
    assert_eq!(lines(&sandbox, "ran"), ["a"]);
}

#[test]
fn in_the_race_example_only_the_winners_data_is_used() {
    let sandbox = Sandbox::new();
    for file in ["race.yaml", "export.sh", "dashboard.sh"] {
        sandbox.write(file, std::fs::read(repository("examples/race").join(file)).unwrap());
    }
    sandbox.run(&["run", ".", "--period", DAY]).success().says("was beaten by another attempt");
    assert!(sandbox.read("out/dashboard-2026-06-01.txt").starts_with("100 orders"));
    assert_eq!(std::fs::read_dir(sandbox.path().join("out")).unwrap().count(), 3);
}
