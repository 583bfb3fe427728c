//! What a command gets from `env`, `dir`, `vars` and `params`, and what becomes of its secrets.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::json;
use tidegate_model::environment::OWN_VARIABLES;

use crate::{
    DAY, RUN,
    common::{Outcome, Sandbox},
    job, lines, post, project, run_with,
};

const SECRET: &str = "pa'ss \"w0rd\"/$(x)";

fn with_keys(keys: &str, jobs: &[&str]) -> Sandbox {
    let sandbox = project(jobs);
    sandbox.write("p.yaml", format!("{keys}\n{}", sandbox.read("p.yaml")));
    sandbox
}

#[test]
fn any_value_arrives_as_its_text() {
    let hostile = "it's \"$(touch hacked)\" `touch hacked`; ${HOME}\n- a: [b {date} {{ x }} \\{job} {vars.v} {params.p} #é\\";
    let a =
        r#"a: {run: 'printf %s "$F" > $TIDEGATE_OUTPUT', env: {F: "'$(touch hacked)\"\n{job}"}}"#;
    let b = r#"b: {run: 'for n in V P I; do printf %s "${!n}" > $n; done', needs: a, env: {V: '<{vars.v}>', P: '{params.p}', I: '{inputs.a.output}'}}"#;
    let sandbox = with_keys("vars: {v: x}\nparams: {p: x}", &[a, b]);
    run_with(&sandbox, &["--var", &format!("v={hostile}"), "--param", &format!("p={hostile}")])
        .success();
    assert_eq!((sandbox.read("V"), sandbox.read("P")), (format!("<{hostile}>"), hostile.into()));
    assert_eq!(sandbox.read("I"), "'$(touch hacked)\"\na");
    assert!(!sandbox.exists("hacked"));
}

#[test]
fn the_date_is_local_whatever_the_schedule_and_env_cannot_take_a_name_of_tidegates() {
    let sandbox =
        project(&["a: {run: 'echo $TIDEGATE_DATE $TIDEGATE_PERIOD_START > date; env > env'}"]);
    let hourly = sandbox.read("p.yaml").replace("daily", "hourly\ntimezone: Asia/Tokyo");
    sandbox.write("p.yaml", hourly);
    sandbox.run(&["run", "p.yaml", "--period", "2026-06-01T03:00"]).success();
    assert_eq!(lines(&sandbox, "date"), ["2026-06-01 2026-05-31T18:00:00Z"]);
    let env = sandbox.read("env");
    let names =
        env.lines().filter(|it| it.starts_with("TIDEGATE_")).filter_map(|it| it.split('=').next());
    assert_eq!(names.collect::<BTreeSet<_>>(), OWN_VARIABLES.into());
}

#[test]
fn dir_is_from_the_projects_folder() {
    let sandbox = Sandbox::with(&[
        ("shop/tidegate.yaml", "defaults: {dir: etl}"),
        (
            "shop/flows/p.yaml",
            "pipeline: p\nschedule: daily\njobs: {a: {run: cat here}, b: {run: 'true', dir: gone}}",
        ),
        ("shop/etl/here", "found"),
    ]);
    let outcome = sandbox.run(&["run", "shop/flows/p.yaml", "--period", DAY, "--show-output"]);
    outcome.exits(1).says("p.a | found\n").says("its `dir`, gone, is not a folder of the project");
}

fn assert_nowhere_under(folder: &Path, text: &str) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            assert_nowhere_under(&path, text);
        } else if path.is_file() {
            let bytes = fs::read(&path).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(text), "{}", path.display());
        }
    }
}

#[test]
fn a_secret_reaches_its_command_and_nothing_that_is_kept_or_shown() {
    let prints = r#"a: {run: 'printf %s "$PW" > got; printf %s "${PW:0:9}"; sleep 0.2; echo "${PW:9}"; echo "db://$PW" > $TIDEGATE_OUTPUT'}"#;
    let fails = r#"b: {run: 'echo "$TIDEGATE_INPUTS"; export -p; printf "%q\n" "$PW"; set -x; false "$PW"', needs: a}"#;
    let uses = "c: {run: NOTE, needs: a, env: {URL: '{inputs.a.output}'}}";
    let sandbox = with_keys("defaults: {env: {PW: {env: THE_PASSWORD}}}", &[prints, fails, uses]);
    sandbox.write("tidegate.yaml", "on_alert: cat >> alerts");
    let mut command = sandbox.command(&[RUN, &["--show-output"]].concat());
    let outcome = Outcome::from(command.env("THE_PASSWORD", SECRET).output().unwrap()).exits(1);
    assert_eq!(sandbox.read("got"), SECRET);
    let outcome = outcome.says("that value held a secret and was masked, for URL");
    let outcome = outcome.says("p.a | [secret]\n").says(r#""output":"db://[secret]""#);
    let outcome = outcome.says("a secret in its output was masked").says("+ false '[secret]'");
    assert!(sandbox.read("alerts").contains("false '[secret]'"));
    sandbox.run(&["report", "--out", "report.html"]).success();
    let kept = ["logs p.a", "logs p.b", "events", "history p.a", "why p.b"]
        .map(|line| sandbox.json(&Vec::from_iter(line.split(' '))).to_string());
    assert!(!format!("{outcome}{kept:?}").contains("w0rd"), "{outcome}{kept:?}");
    fs::remove_file(sandbox.path().join("got")).unwrap();
    assert_nowhere_under(sandbox.path(), "w0rd");
}

#[test]
fn a_value_that_cannot_be_had_fails_the_attempt_before_its_command() {
    let sandbox = project(&[
        "unset: {run: NOTE, env: {PW: {env: NOT_SET_ANYWHERE}}}",
        "quiet: {run: 'echo {} > $TIDEGATE_OUTPUT'}",
        "unfilled: {run: NOTE, needs: quiet, env: {F: '{inputs.quiet.output.file}'}}",
    ]);
    let outcome = run_with(&sandbox, &[]).exits(1);
    outcome.says("PW is to come from the variable NOT_SET_ANYWHERE").says("has no `file`, for F");
    assert!(!sandbox.exists("ran"));
}

#[test]
fn parameters_are_for_the_attempts_of_their_own_command_and_are_shown_with_each() {
    let note = "run: 'echo $TIDEGATE_JOB $N >> ran', env: {N: '{params.n}'}";
    let jobs = [
        format!("a: {{{note}}}"),
        "file: {external: true}".into(),
        format!("b: {{{note}, needs: [a, file]}}"),
    ];
    let sandbox = with_keys("params: {n: 0}", &jobs.each_ref().map(String::as_str));
    run_with(&sandbox, &["--param=m=1"]).exits(1).says("p has no parameter named `m`");
    run_with(&sandbox, &["--param=n=x"]).exits(1).says("must be a whole number");
    run_with(&sandbox, &["--param=n=1"]).exits(1).says("p.a 2026-06-01, with n=1");
    post(&sandbox, "p.file", &["succeeded"]).success();
    run_with(&sandbox, &[]).success();
    // What `rerun` and `start` have asked for holds, whichever host does the work.
    sandbox.run(&["rerun", "p.a", "--period", DAY, "--param=n=2", "--yes"]).success();
    run_with(&sandbox, &[]).success();
    sandbox.run(&["start", "p", "--period=2026-06-02", "--param=n=3"]).success();
    sandbox.run(&["run", "p.yaml", "--period=2026-06-02"]).exits(1);
    assert_eq!(lines(&sandbox, "ran"), ["a 1", "b 0", "a 2", "b 2", "a 3"]);

    let history = sandbox.json(&["history", "p.a"]);
    let recorded =
        Vec::from_iter(history["attempts"].as_array().unwrap().iter().map(|it| &it["params"]["n"]));
    assert_eq!(json!(recorded), json!([1, 2, 3]));
    sandbox.run(&["history", "p.b"]).says("n=2");
    sandbox
        .run(&["logs", "p.a", "--period", DAY, "--attempt=1"])
        .says("attempt 1, with n=1, succeeded");
    sandbox.run(&["report", "--out", "report.html"]).success();
    assert!(sandbox.read("report.html").contains("n=3"));
}

#[test]
fn backfill_redoes_one_job_with_its_parameters() {
    let b = "b: {run: 'echo b$N >> ran', env: {N: '{params.n}'}, needs: a}";
    let sandbox = with_keys(
        "manual: true\nparams: {n: 0}",
        &["a: {run: NOTE}", b, "c: {run: NOTE, needs: b}"],
    );
    let span = ["--from", DAY, "--to", "2026-06-02"];
    sandbox.run(&[&["run", "p.yaml"][..], &span].concat()).success();
    sandbox.write("ran", "");
    let started = sandbox
        .json(&[&["backfill", "start", "p.b", "--param=n=7", "--max-runs=1"][..], &span].concat());
    assert_eq!(started["name"], "p-b-2026-06-01");
    let _serve = sandbox.spawn(&["serve"]);
    crate::common::wait_until("the backfill has ended", || {
        sandbox.json(&["backfill", "list"])["backfills"][0]["state"] == "finished"
    });
    assert_eq!(lines(&sandbox, "ran"), ["b7", "c", "b7", "c"]);
    sandbox.run(&["backfill", "list"]).says("p.b 2026-06-01 to 2026-06-02, with n=7");
}

#[test]
fn a_success_with_other_variables_is_not_passed_over_in_silence() {
    for value in ["{vars.retention}", "{params.target}"] {
        let keys = "vars: {retention: dev}\nparams: {target: '{vars.retention}'}";
        let sandbox = with_keys(keys, &[&format!("a: {{run: NOTE, env: {{T: '{value}'}}}}")]);
        let run =
            |more: &[&str]| sandbox.run(&[&["run", ".", "--period", DAY, "--json"], more].concat());
        run(&[]).success();
        run(&["--param=target=x"]).success().says("--param has had no effect");
        // As a file of the project, this would be a setting with a mistake.
        sandbox.write("prod.yaml", "retention: prod");
        let outcome = run(&["--vars=prod.yaml"]).success().says("succeeded with other `env`");
        assert_eq!(job(&outcome.json(), "a")["attempts"], 1);
    }
}

#[test]
fn after_a_failure_the_suggested_commands_have_its_parameters() {
    let sandbox = with_keys("params: {full: false, n: 1}", &["a: {run: 'false'}"]);
    sandbox.write("tidegate.yaml", "on_alert: cat >> alerts");
    run_with(&sandbox, &["--param=full=true"]).exits(1).says("It had full=true, which");
    sandbox
        .run(&["why", "p.a"])
        .says("tidegate rerun p.a --period 2026-06-01 --param 'full=true'\n");
    assert!(sandbox.read("alerts").contains(r#""params":{"full":true,"n":1}"#));
    let plain = run_with(&sandbox, &[]).exits(1).says("with full=false");
    assert!(
        !plain.stdout.contains("It had")
            && !sandbox.run(&["why", "p.a"]).stdout.contains("--param")
    );
}
