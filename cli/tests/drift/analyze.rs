use serde_json::json;
use tidegate_model::{Instant, Millis};

use crate::{FEATURES, common::Sandbox, stable, without_estimates};

fn project(yaml: &str) -> Sandbox {
    Sandbox::with(&[("features.yaml", yaml)])
}

#[test]
fn an_unstable_pipeline_gets_its_verdict_cycle_and_plan() {
    let sandbox = project(FEATURES);
    insta::assert_snapshot!(sandbox.run(&["analyze", "."]));
    let report = &sandbox.json(&["analyze", "."])["pipelines"][0];
    let fixed = json!({
        "pipeline": "features", "lambda_s": 4000.0, "period_s": 3600.0, "verdict": "unstable",
        "drift_per_run_s": 400.0, "critical_cycle": ["build", "train"],
    });
    for (key, value) in fixed.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key}");
    }
    let edge = &report["plan"][0]["edge"];
    assert_eq!((&edge["file"], &edge["line"]), (&json!("features.yaml"), &json!(9)));
    assert!(!sandbox.exists(".tidegate"));
}

#[test]
fn a_stable_pipeline_gets_its_headroom_and_one_with_no_cycle_no_lambda() {
    let sandbox = project(&stable());
    let long =
        "pipeline: long\nschedule: hourly\njobs: {a: {run: x, estimate: 100m, uses: {db: 1}}}";
    sandbox.write("a_long.yaml", long);
    sandbox.write("tidegate.yaml", "pools: {db: 1}");
    insta::assert_snapshot!(sandbox.run(&["analyze", "."]));
    let only = sandbox.json(&["analyze", ".", "--pipeline", "long"]);
    let [report] = &only["pipelines"].as_array().unwrap()[..] else { panic!("{only}") };
    assert_eq!((&report["lambda_s"], &report["verdict"]), (&json!(null), &json!("not_applicable")));
}

#[test]
fn a_guess_is_named_until_a_duration_is_assumed() {
    let sandbox = project(&without_estimates(FEATURES));
    sandbox
        .run(&["analyze", "."])
        .success()
        .says("stable, on guessed durations")
        .says("build, train");
    let assumed = sandbox.run(&["analyze", ".", "--assume-duration", "2000s"]).says("is unstable:");
    assert!(!assumed.stdout.contains("guess"), "{assumed}");
}

#[test]
fn another_period_changes_the_verdict_and_not_lambda() {
    let report = &project(FEATURES).json(&["analyze", ".", "--period", "2h"])["pipelines"][0];
    assert_eq!((&report["lambda_s"], &report["verdict"]), (&json!(4000.0), &json!("stable")));
    assert_eq!(report["headroom"], json!({"fresher_by_s": 3200.0, "more_runs_per_day": 9}));
}

#[test]
fn no_overlap_is_cited_at_its_line() {
    let sandbox = project("pipeline: p\nschedule: hourly\noverlap: false\njobs: {a: {run: x}}");
    sandbox.run(&["analyze", "."]).says("overlap: false  features.yaml:3");
}

#[test]
fn what_ifs_are_tried_alone_and_together() {
    let changes = ["train=500s", "features.build=25%", "drop-edge=train@-1->build"];
    let args = changes.iter().flat_map(|change| ["--what-if", change]);
    let args: Vec<_> = ["analyze", "."].into_iter().chain(args).collect();
    let sandbox = project(FEATURES);
    let tried = sandbox.json(&args);
    let tried = tried["what_if"].as_array().unwrap().iter();
    let lambdas: Vec<_> =
        tried.map(|one| one["pipelines"][0]["lambda_s"].as_f64().unwrap()).collect();
    assert_eq!(lambdas, [2500.0, 2500.0, 2000.0, 500.0]);
    let longer = sandbox.json(&["analyze", ".", "--what-if", "train=+500s"]);
    assert_eq!(longer["what_if"][0]["pipelines"][0]["lambda_s"], 4500.0);
    sandbox.run(&args).says("What if train=500s\n  features: λ = 2500 s (41m40s), stable");
}

#[test]
fn bad_arguments_name_their_cause() {
    let sandbox = project(FEATURES);
    for (flag, value, code, cause) in [
        ("--what-if", "trian=1m", 1, "did you mean `train`"),
        ("--what-if", "train", 2, "JOB=45m"),
        ("--what-if", "train=NaN%", 2, "percentage"),
        ("--what-if", "drop-edge=train-", 2, "in quotes"),
        ("--what-if", "allow-overlap=nope", 1, "no pipeline named `nope`"),
        ("--pipeline", "feature", 1, "did you mean `features`"),
        ("--since", "a while", 2, "like 7d"),
        ("--durations", "airflow.db", 1, "for Airflow and dbt"),
        ("--period", "0s", 2, "longer than zero"),
        ("--assume-duration", "2000", 2, "2000s"),
    ] {
        sandbox.run(&["analyze", ".", flag, value]).exits(code).says(cause);
    }
}

#[test]
fn measured_runs_replace_estimates() {
    let sandbox =
        project(&FEATURES.replace("./build.sh", "sleep 0.05").replace("./train.sh", "'true'"));
    sandbox.run(&["analyze", ".", "--statistic", "p95"]).success().says("found no measured run");
    sandbox.run(&["run", ".", "--from", "2026-06-01T00:00", "--to", "2026-06-01T04:00"]).success();
    let report =
        |flags: &[&str]| sandbox.json(&[&["analyze", "."], flags].concat())["pipelines"][0].take();
    let lambda = |flags: &[&str]| {
        let report = report(flags);
        assert_eq!(
            (&report["cycle"][0]["runs"], &report["bad_week"]["samples"]),
            (&json!(5), &json!(1000))
        );
        report["lambda_s"].as_f64().unwrap()
    };
    assert!((0.05..2000.0).contains(&lambda(&[])));
    assert!(lambda(&["--statistic", "p50"]) <= lambda(&["--statistic", "p95", "--since", "1d"]));
    sandbox.run(&["analyze", "."]).says("measured, 5 runs").says("A bad week");
    for flags in [["--since", "2999-01-01"], ["--state", "elsewhere"]] {
        assert_eq!(report(&flags)["lambda_s"], 4000.0);
    }
}

#[test]
fn it_takes_the_size_of_the_default_pool() {
    let sandbox = Sandbox::with(&[(
        "p.yaml",
        "pipeline: p\nschedule: hourly\njobs: {j: {run: x, estimate: 1m}}",
    )]);
    sandbox.run(&["analyze", "--slots", "7"]).success().says("on 7 slots");
}

#[test]
fn history_and_analyze_name_a_lasting_change() {
    let sandbox =
        project("pipeline: p\nschedule: hourly\njobs: {a: {external: true, needs: a@-1}}");
    sandbox.run(&["apply", "."]).success();
    let first = Instant((tidegate_local::now().0 / 3_600_000 - 48) * 3_600_000);
    let start = |run: i64| first + Millis::hours(12 + run * 2);
    for (run, minutes) in (0..).zip([40, 40, 40, 40, 40, 90, 90, 90]) {
        let times = [first + Millis::hours(run), start(run), start(run) + Millis::minutes(minutes)];
        let [period, started, finished] = times.map(|at| at.to_string());
        sandbox.run(&["start", "p", "--period", &period]).success();
        let post = ["post", "p.a", "--period", &period, "--status", "succeeded"];
        let times = ["--started-at", &started, "--finished-at", &finished];
        sandbox.run(&[&post[..], &times].concat()).success();
    }
    let sentence = "a went from 40m to 1h30m, since ";
    sandbox.run(&["history", "p"]).says(sentence).says("No version was applied around then.");
    sandbox.run(&["analyze", "."]).says("p is unstable").says(sentence);
    let history = sandbox.json(&["history", "p"])["jobs"][0]["runtime_change"].take();
    let report = sandbox.json(&["analyze", ".", "--since", "7d"])["pipelines"][0].take();
    for change in [&history, &report["runtime_changes"][0]] {
        let stated = [&change["since"], &change["from_s"], &change["to_s"]];
        assert_eq!(stated, [&json!(start(5)), &json!(2400.0), &json!(5400.0)]);
    }
}
