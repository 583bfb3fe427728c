//! `run --only`, `--again` and `--show-output`.

use crate::{
    DAY, RUN, await_text, common::Sandbox, exit_code, lines, project, run_with, spawn_logged,
};

const CHAIN: [&str; 5] = [
    "a: {run: NOTE}",
    "b: {run: NOTE, needs: a}",
    "c: {run: NOTE, needs: b}",
    "side: {run: NOTE; false}",
    "bi: {run: NOTE, needs: all}",
];

#[test]
fn only_runs_the_job_and_what_it_lacks_and_again_leaves_what_follows_stale() {
    let sandbox = project(&CHAIN);
    run_with(&sandbox, &["--only=p.b"])
        .success()
        .says("2 of 2 jobs succeeded")
        .says("the other 3 jobs");
    run_with(&sandbox, &["--only=p.b"]).success();
    assert_eq!(lines(&sandbox, "ran"), ["a", "b"]);
    run_with(&sandbox, &["--slots=1"]).exits(1);

    sandbox.write("ran", "");
    sandbox.write(
        "p.yaml",
        sandbox.read("p.yaml").replace("ran, needs: a", "ran; echo edited >> ran, needs: a"),
    );
    run_with(&sandbox, &["--only=p.b", "--again"]).success();
    assert_eq!(lines(&sandbox, "ran"), ["b", "edited"]);
    sandbox.run(&["wait", "p.c", "--period", DAY, "--timeout=0s"]).exits(4);
    // The failure that it does not need is still there to be seen.
    sandbox.run(&["why", "p.side", "--period", DAY]).says("failed");
    run_with(&sandbox, &["--only=p.c"]).success();
    assert_eq!(lines(&sandbox, "ran"), ["b", "edited", "c"]);
    run_with(&sandbox, &["--only=p.a", "--only=p.c", "--again"]).success();
    assert_eq!(lines(&sandbox, "ran")[3..], ["a", "b", "edited", "c"]);
    run_with(&sandbox, &["--only=p.bi"]).exits(1).says("Failed: p.side");
}

#[test]
fn a_wrong_name_is_refused_before_anything_is_applied() {
    let sandbox = project(&[&CHAIN[..], &["file: {external: true}"]].concat());
    run_with(&sandbox, &["--only=p.file", "--again"]).exits(1).says("is external");
    run_with(&sandbox, &["--only=p.sid"]).exits(1).says("did you mean `side`?");
    run_with(&sandbox, &["--only=p"]).exits(1).says("such as `p.a`");
    run_with(&sandbox, &["--again"]).exits(2);
    sandbox.run(&["apply", "--list"]).exits(1);
}

#[test]
fn only_takes_its_inputs_from_other_pipelines_and_its_own_pipelines_latest_period() {
    let note = "run: 'echo $TIDEGATE_JOB >> ran'";
    let yaml = format!(
        "pipeline: days\nschedule: daily\njobs: {{raw: {{{note}}}, rates: {{{note}, needs: raw}}, other: {{{note}}}}}\n---\n\
         pipeline: hours\nschedule: hourly\njobs: {{j: {{{note}, needs: {{job: days.rates, match: latest}}}}}}\n---\n\
         pipeline: months\nschedule: monthly\njobs: {{m: {{{note}}}}}"
    );
    let sandbox = Sandbox::with(&[("p.yaml", &yaml)]);
    sandbox.run(&["run", "p.yaml", "--only=hours.j"]).success();
    assert_eq!(lines(&sandbox, "ran"), ["raw", "rates", "j"]);
}

#[test]
fn without_overlap_a_period_does_not_wait_for_jobs_that_were_left_out() {
    let sandbox = project(&CHAIN);
    sandbox.write("p.yaml", format!("overlap: false\n{}", sandbox.read("p.yaml")));
    sandbox.run(&["run", "p.yaml", "--from", DAY, "--to=2026-06-03", "--only=p.b"]).success();
    assert_eq!(lines(&sandbox, "ran"), ["a", "b", "a", "b", "a", "b"]);
}

#[test]
fn output_is_shown_while_the_job_runs_and_cannot_drive_the_terminal() {
    let command =
        r#"'echo begun >&2; until [ -e go ]; do sleep 0.05; done; printf "\033]0;x\aend"'"#;
    let sandbox = project(&[&format!("a: {{run: {command}, shards: [eu]}}")]);
    let running = spawn_logged(&sandbox, &[RUN, &["--show-output"]].concat(), "log");
    await_text(&sandbox, "log", "p.a[eu] | begun\n");
    sandbox.write("go", "");
    assert_eq!(exit_code(running), Some(0));
    let log = sandbox.read("log");
    assert!(log.contains("end\nsucceeded p.a[eu]") && !log.contains(['\x1b', '\x07']), "{log}");
}
