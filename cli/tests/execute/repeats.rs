//! What a second `run` does about an external job.

use crate::*;

#[test]
fn a_failed_external_job_stays_failed_until_it_reports_a_success() {
    let sandbox = project(&["v: {external: true}", "load: {run: NOTE, needs: v}"]);
    sandbox.run(RUN).exits(1);
    post(&sandbox, "p.v", &["failed", "--message", "the export broke"]).success();
    sandbox
        .run(RUN)
        .exits(1)
        .says("Failed: p.v 2026-06-01: the export broke")
        .says("`tidegate post p.v --period 2026-06-01 --status succeeded`")
        .says("1 failed");
    let summary = run_with(&sandbox, &["--json"]).exits(1).json();
    assert_eq!(job(&summary, "v")["state"], "failed");
    assert!(!sandbox.exists("ran"));
    post(&sandbox, "p.v", &["succeeded"]).success();
    sandbox.run(RUN).success();
    assert_eq!(lines(&sandbox, "ran"), ["load"]);
}
