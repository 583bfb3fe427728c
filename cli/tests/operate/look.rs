//! status, why, logs, history, events and wait.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use crate::{Desk, Running, SALES, Sandbox, each};

fn failed() -> Desk {
    let desk = Desk::applied(&[("sales.yaml", SALES)]);
    desk.run("run . DAY").exits(1);
    desk
}

#[test]
fn status_puts_the_import_and_the_failure_first_and_says_what_to_type() {
    let desk = failed();
    insta::assert_snapshot!(desk.ok("status"), @"
    exit status 0
    --- stdout
    BI imports
      sales.bi_import  2025-06-01  blocked

    Failed
      sales.extract  2025-06-01  exit status 1

    Runs
      sales  2025-06-01  1 failed, 3 waiting

    Pools
      default  0 of 4 in use

    Version 1 in the state folder .tidegate. No `run` or `serve` is at work, so nothing starts.
    Next: tidegate why sales.extract --period 2025-06-01
    ");
    let jobs = &desk.json("status")["jobs"];
    assert_eq!(each(jobs, "state"), ["failed", "waiting", "waiting", "waiting"]);
    assert_eq!(each(jobs, "attempts"), [1, 0, 0, 0]);
}

#[test]
fn a_date_shows_all_its_hours_in_the_pipelines_own_zone() {
    let hourly =
        "pipeline: clicks\nschedule: hourly\ntimezone: America/New_York\njobs:\n  a: {run: 'true'}";
    let desk = Desk::applied(&[("clicks.yaml", hourly)]);
    desk.ok("run . --from 2025-11-01 --to 2025-11-03");
    let count =
        |arguments: &str| each(&desk.json(&format!("status {arguments}"))["jobs"], "job").len();
    assert_eq!(count("--period 2025-11-02"), 25);
    assert_eq!(count("--period 2025-11-02T13:00"), 1);
    assert_eq!(count("--period 2025-11"), 73);
    assert_eq!(count("--period 2025-10"), 0);
    assert_eq!(count(""), 50);
    desk.run("status --period 2025-11-02T01:00").exits(1).says("fits more than one period");
}

#[test]
fn looking_at_no_state_creates_none() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&["status"])["jobs"], json!([]));
    sandbox.run(&["why", "a.b"]).exits(1).says("has no pipelines yet");
    assert!(!sandbox.exists(".tidegate"));
}

#[test]
fn status_stays_short_with_thousands_of_jobs() {
    let jobs: String =
        (0..2000).map(|job| format!("  j{job}: {{run: 'true', bi_import: true}}\n")).collect();
    let desk =
        Desk::applied(&[("p.yaml", &format!("pipeline: p\nschedule: daily\njobs:\n{jobs}"))]);
    desk.ok("start p DAY");
    desk.ok("cancel p DAY");
    assert!(desk.ok("status").says("and 1988 more").stdout.lines().count() < 45);
    assert_eq!(each(&desk.json("status")["jobs"], "job").len(), 2000);
}

#[test]
fn watch_shows_a_change() {
    let desk = Desk::applied(&[("sales.yaml", SALES)]);
    let mut watch = Running(
        desk.sandbox.command(&["status", "--watch"]).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Version 1")));
    desk.ok("pause sales --reason migration");
    assert!(lines.any(|line| line.contains("paused by ada") && line.ends_with("migration")));
}

#[test]
fn why_goes_to_the_root_and_ends_with_a_command_aimed_at_the_same_state() {
    let desk = Desk::applied(&[("sales.yaml", SALES)]);
    desk.run("run . DAY --state 'my state' --namespace eu").exits(1);
    let why = desk.ok("why sales.bi_import --state 'my state' --namespace eu");
    let why = why.says("exit status 1").says("It holds up sales.load").says("| reading 1");
    let last = why.stdout.lines().last().unwrap().trim();
    assert_eq!(
        last,
        "tidegate rerun sales.extract --period 2025-06-01 --state 'my state' --namespace eu"
    );
}

#[test]
fn logs_and_history_cover_each_attempt() {
    let desk = failed();
    desk.run("logs sales.load").exits(1).says("has had no attempt");
    desk.sandbox.write("mended", "");
    desk.ok("run . DAY");
    assert_eq!(desk.ok("logs sales.extract").says("attempt 2, succeeded").stdout, "reading 2\n");
    assert_eq!(desk.json("logs sales.extract DAY --attempt 1")["text"], "reading 1\n");
    desk.run("logs sales.extract --attempt 3").exits(1).says("its latest is 2");
    let history = desk.json("history sales.extract");
    assert_eq!(each(&history["attempts"], "outcome"), ["failed", "succeeded"]);
    let cost = &history["jobs"][0];
    assert_eq!(
        json!([cost["source"], cost["successes"], cost["failures"]]),
        json!(["measured", 1, 1])
    );
    desk.ok("history sales").says("bi_import");
}

#[test]
fn a_shard_has_its_own_log_and_a_command_that_a_shell_can_read() {
    let yaml = "pipeline: p\nschedule: daily\njobs:\n  a:\n    run: echo $TIDEGATE_SHARD; test $TIDEGATE_SHARD = eu\n    shards: [eu, us]";
    let desk = Desk::applied(&[("p.yaml", yaml)]);
    desk.run("run . DAY").exits(1);
    desk.run("logs p.a").exits(1).says("`p.a[eu]`, `p.a[us]`");
    assert_eq!(desk.ok("logs p.a[us]").stdout, "us\n");
    assert_eq!(desk.json("why p.a")["command"], "tidegate rerun 'p.a[us]' --period 2025-06-01");
}

#[test]
fn wait_tells_success_repair_and_timeout_apart() {
    let desk = failed();
    let wait = |line: &str, code| {
        desk.run(&format!("wait {line} --json")).exits(code).json()["outcome"].take()
    };
    assert_eq!(wait("sales.bi_import DAY", 3), "needs_repair");
    assert_eq!(wait("sales.bi_import DAY --through-failures --timeout 200ms", 4), "timed_out");
    assert_eq!(wait("sales.bi_import --period 2025-06-02 --timeout 0s", 4), "timed_out");
    desk.ok("skip sales --period 2025-06-02");
    assert_eq!(wait("sales.bi_import --period 2025-06-02", 3), "needs_repair");
    desk.run("wait sales.bi_imprt --period 2025-06-03").exits(1).says("did you mean `bi_import`");
    let mut waiting = desk.sandbox.spawn(&[
        "wait",
        "sales",
        "--period",
        crate::DAY,
        "--through-failures",
        "--timeout",
        "2m",
    ]);
    desk.sandbox.write("mended", "");
    desk.ok("run . DAY");
    assert_eq!(waiting.0.wait().unwrap().code(), Some(0));
}

#[test]
fn events_say_who_and_why_and_keep_what_was_rejected() {
    let desk = failed();
    desk.ok("pause sales --reason 'vendor outage'");
    desk.ok("events --kind command").says("sales is paused, by ada: vendor outage");
    assert_eq!(each(&desk.json("events --kind failure")["events"], "kind"), ["alert"]);
    assert_eq!(each(&desk.json("events --limit 1")["events"], "reason"), ["vendor outage"]);
    desk.run("events --kind rejcted").exits(1).says("did you mean `rejected`");
    desk.ok("events --kind rejected").says("no such events");
}

#[test]
fn mistyped_names_get_a_suggestion() {
    let desk = failed();
    for (line, meant) in [
        ("status sale", "`sales`"),
        ("why sale.load", "`sales`"),
        ("why sales.lod", "`load`"),
        ("why bi_import", "`sales.bi_import`"),
        ("logs sales.extrct", "`extract`"),
        ("history sales.lod", "`load`"),
        ("events --pipeline sale", "`sales`"),
        ("rerun sales.lod DAY --yes", "`load`"),
        ("rerun sales.extract DAY --exclude costy --yes", "`costly`"),
        ("hold sales.lod", "`load`"),
        ("hold --pool defalt", "`default`"),
        ("pause sale", "`sales`"),
        ("mark-done sales.extrct DAY", "`extract`"),
        ("backfill start sale --from 2025-01 --to 2025-01", "`sales`"),
    ] {
        desk.run(line).exits(1).says("did you mean").says(meant);
    }
}

#[test]
fn users_text_stays_text() {
    let yaml = "pipeline: p\nschedule: daily\njobs:\n  file: {external: true}\n  noisy:\n    run: printf 'a\\033[2Jb\\007\\rc\\377\\n'; false";
    let desk = Desk::applied(&[("p.yaml", yaml)]);
    desk.run("run . DAY").exits(1);
    let text = "'<script>\u{1b}[2J\u{7}\u{202e}\nFailed'";
    desk.ok(&format!("post p.file DAY --status failed --message {text}"));
    desk.ok(&format!("hold p.noisy --reason {text}"));
    desk.ok(&format!("rerun p.noisy DAY --yes --reason {text}"));
    for line in
        ["status", "why p", "events", "history p.file", "logs p.file", "logs p.noisy", "wait p DAY"]
    {
        let outcome = desk.run(line);
        let all = outcome.stdout + &outcome.stderr;
        assert!(all.contains("<script>") || line == "logs p.noisy", "{line}: {all}");
        assert!(!all.contains(['\u{1b}', '\u{7}', '\r', '\u{202e}']), "{line}: {all:?}");
    }
    assert_eq!(desk.ok("status").stdout.lines().filter(|line| *line == "Failed").count(), 1);
}

#[test]
fn status_shows_a_baseline_that_is_missed_and_its_cause() {
    let yaml = format!("{SALES}baselines:\n  morning: {{jobs: [bi_import], by: \"06:00\"}}\n");
    let desk = Desk::applied(&[(
        "sales.yaml",
        &yaml.replace("jobs:\n", "jobs:\n  file: {external: true}\n"),
    )]);
    desk.run("run . DAY").exits(1);
    desk.ok("status").says("sales.morning  2025-06-01  HAS MISSED 2025-06-02 06:00");
    let baseline = &desk.json("status")["baselines"][0];
    assert_eq!(baseline["status"], "breached");
    assert!(baseline["cause"].as_str().unwrap().contains("sales.extract"), "{baseline}");
}

#[test]
fn why_knows_that_a_message_job_needs_somewhere_to_go() {
    let yaml = "pipeline: p\nschedule: daily\njobs:\n  score: {message: {model: churn}}";
    let desk = Desk::serving(&[("p.yaml", yaml)]);
    desk.ok("start p DAY");
    desk.ok("why p.score").says("tidegate serve --messages");
}
