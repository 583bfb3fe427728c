//! rerun, cancel, skip and mark-done.

use rustix::process::{Pid, test_kill_process};

use crate::{Desk, SALES, each, wait_until};

fn done() -> Desk {
    let desk = Desk::applied(&[("sales.yaml", SALES), ("mended", "")]);
    desk.ok("run . DAY");
    desk.sandbox.write("ran", "");
    desk
}

#[test]
fn from_the_alert_to_the_repair_is_two_commands() {
    let desk = Desk::serving(&[("sales.yaml", SALES)]);
    desk.ok("start sales DAY");
    desk.run("wait sales.bi_import DAY").exits(3);
    let alert = desk.json("events --kind failure")["events"][0]["body"]["command"].take();
    desk.sandbox.write("mended", "");
    desk.obey(alert.as_str().unwrap().strip_prefix("tidegate why ").unwrap(), "--yes");
    desk.ok("wait sales DAY --timeout 2m");
    assert_eq!(desk.ran(), ["bi_import", "costly", "extract", "load"]);
}

#[test]
fn without_a_terminal_or_yes_a_rerun_only_previews() {
    let desk = done();
    desk.run("rerun sales.load DAY").exits(1).says("To run: 2 jobs").says("Nothing was changed");
    let plan = desk.run("rerun sales.load DAY --json").exits(1).json();
    assert_eq!(each(&plan["jobs"], "job"), ["load", "bi_import"]);
    assert_eq!(plan["done"], false);
    assert_eq!(each(&desk.json("status")["jobs"], "state"), ["succeeded"; 4]);
}

#[test]
fn what_follows_a_rerun_is_stale_at_the_top_until_run_redoes_it() {
    let desk = done();
    desk.ok("rerun sales.load DAY --yes")
        .says("`tidegate run` or `tidegate serve` will do the work");
    let status = desk.ok("status").stdout;
    let top: Vec<_> = status.lines().take(2).collect();
    assert!(top[0].starts_with("Stale") && top[1].contains("sales.bi_import"), "{status}");
    desk.ok("why sales.bi_import").says("out of date").says("tidegate serve");
    desk.ok("run . DAY");
    assert_eq!(desk.ran(), ["bi_import", "load"]);
    assert!(!desk.ok("status").stdout.contains("Stale"));
}

#[test]
fn an_excluded_job_stays_visibly_stale() {
    let desk = Desk::serving(&[("sales.yaml", SALES), ("mended", "")]);
    desk.ok("start sales DAY");
    desk.ok("wait sales DAY --timeout 2m");
    desk.sandbox.write("ran", "");
    desk.ok("rerun sales.extract DAY --exclude costly --yes").says("To be left stale");
    desk.ok("wait sales.bi_import DAY --timeout 2m");
    assert_eq!(desk.ran(), ["bi_import", "extract", "load"]);
    desk.ok("status").says("will not be redone by itself");
    desk.ok("rerun sales DAY --only-failed --yes").says("To run: 1 job,");
    desk.ok("wait sales DAY --timeout 2m");
    assert_eq!(desk.ran(), ["bi_import", "costly", "extract", "load"]);
}

#[test]
fn a_rerun_shows_its_version_and_can_take_another() {
    let desk = Desk::serving(&[("sales.yaml", SALES)]);
    desk.ok("start sales DAY");
    desk.until("extract", "failed");
    desk.sandbox.write("sales.yaml", SALES.replace("test -e mended", "true"));
    desk.ok("apply .");
    desk.ok("rerun sales.extract DAY --yes").says("uses version 1, and version 2 is active");
    desk.run("wait sales DAY").exits(3);
    desk.run("rerun sales.extract DAY --version 7 --yes").exits(1).says("7");
    assert_eq!(desk.json("rerun sales.extract DAY --version latest --yes")["version"], 2);
    desk.ok("wait sales DAY --timeout 2m");
}

#[test]
fn cancel_kills_the_job_and_what_it_started() {
    let yaml = "pipeline: p\nschedule: daily\nmanual: true\njobs:
  slow:\n    run: echo begun; sleep 600 & echo $! > pid.new; mv pid.new pid; wait
  after: {run: echo after >> ran, needs: [slow]}";
    let desk = Desk::serving(&[("p.yaml", yaml)]);
    desk.ok("start p DAY");
    wait_until("the job runs", || desk.sandbox.exists("pid"));
    let pid = Pid::from_raw(desk.sandbox.read("pid").trim().parse().unwrap()).unwrap();
    wait_until("its output shows", || desk.ok("logs p.slow").stdout == "begun\n");
    desk.ok("why p.after").says("has been running for");
    assert_eq!(each(&desk.json("status")["pools"][0]["holders"], "job"), ["slow"]);

    desk.ok("cancel p.slow DAY --reason 'wrong input'");
    wait_until("its child is gone", || test_kill_process(pid).is_err());
    wait_until("its slot is free", || desk.json("status")["pools"][0]["used"] == 0);
    assert_eq!(desk.job("slow")["state"], "cancelled");
    desk.ok("why p.after DAY").says("is cancelled, by ada").says("wrong input");
    assert_eq!(desk.json("history p.slow")["jobs"][0]["failures"], 0);
    assert_eq!(desk.ran(), [""; 0]);
    desk.run("cancel p.slow DAY").exits(1).says("has already ended");
}

#[test]
fn skip_keeps_what_follows_shut_and_mark_done_opens_it() {
    let desk = Desk::serving(&[("sales.yaml", SALES)]);
    desk.ok("start sales DAY");
    desk.until("extract", "failed");
    desk.ok("skip sales.extract DAY");
    desk.run("wait sales.bi_import DAY").exits(3).says("was skipped");
    desk.ok("mark-done sales.extract DAY --reason 'loaded by hand'");
    desk.ok("wait sales DAY --timeout 2m");
    assert_eq!(desk.ran(), ["bi_import", "costly", "load"]);
    assert_eq!(desk.job("extract")["marked_done"], true);
    desk.ok("why sales.extract DAY").says("loaded by hand");
    assert_eq!(desk.json("history sales.extract")["jobs"][0]["successes"], 0);
}

#[test]
fn the_command_in_an_alert_can_be_pasted() {
    let desk = Desk { serve: None, sandbox: crate::Sandbox::with(&[("sales.yaml", SALES)]) };
    let flags = "--state 'my state' --namespace eu";
    desk.run(&format!("run . DAY {flags}"));
    let events = desk.json(&format!("events --kind failure {flags}"));
    let command = events["events"][0]["body"]["command"].as_str().unwrap();
    assert_eq!(command, format!("tidegate why sales.extract --period 2025-06-01 {flags}"));
    desk.ok(command.strip_prefix("tidegate ").unwrap());
}
