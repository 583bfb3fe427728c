//! Launched jobs across a `kill -9` of `serve`, against the launcher's loopback stand-in of AWS.

use std::process::Stdio;

use serde_json::{Value, json};
use tidegate_stand_in::{Reply, StandIn, State, Twist};

use crate::common::{Running, Sandbox, wait_until};

const DAY: &str = "2026-06-01";

struct Laptop {
    sandbox: Sandbox,
    remote: StandIn,
}

impl Laptop {
    /// The job `a` has these settings, in which `@` stands for the stand-in.
    fn new(settings: &str) -> Self {
        let remote = StandIn::start();
        remote.world().now = tidegate_local::now();
        let settings = settings.replace('@', &remote.url);
        let jobs = format!("{{first: {{run: 'true'}}, a: {{needs: first, {settings}}}}}");
        let file = format!("pipeline: p\nschedule: daily\njobs: {jobs}");
        let laptop = Self { sandbox: Sandbox::with(&[("p.yaml", &file)]), remote };
        laptop.sandbox.run(&["apply", "p.yaml"]).success();
        laptop.tidegate("start", "p");
        laptop
    }

    fn tidegate(&self, command: &str, subject: &str) {
        self.sandbox.run(&[command, subject, "--period", DAY]).success();
    }

    /// Dropping the result sends SIGKILL.
    fn serve(&self) -> Running {
        let mut command = self.sandbox.command(&["serve"]);
        command.env("AWS_ENDPOINT_URL", &self.remote.url).stdout(Stdio::null());
        Running(command.spawn().unwrap())
    }

    fn await_call(&self, operation: &str) {
        wait_until(operation, || !self.remote.world().calls_of(operation).is_empty());
    }

    fn serve_and_kill_after(&self, operation: &str) {
        let _serve = self.serve();
        self.await_call(operation);
    }

    fn states(&self) -> Vec<State> {
        self.remote.world().runs.iter().map(|run| run.state).collect()
    }

    fn job(&self) -> Value {
        self.sandbox.json(&["status", "p", "--period", DAY])["jobs"][1].take()
    }

    /// Lets every remote run succeed, until the job's success is accepted.
    fn finish(&self) {
        wait_until("the job has succeeded", || {
            self.remote.world().end_all(State::Succeeded);
            self.job()["state"] == "succeeded"
        });
    }
}

#[test]
fn a_restarted_serve_follows_its_run_and_accepts_the_result() {
    for (job, poll) in [("glue: nightly", "GetJobRun"), ("http: '@/jobs'", "Status")] {
        let laptop = Laptop::new(job);
        // The run must be found by its stored id, as a listing can lag.
        laptop.remote.reply_once("GetJobRuns", Reply::ok(json!({"JobRuns": []})));
        laptop.serve_and_kill_after(poll);
        let _serve = laptop.serve();
        laptop.finish();
        assert_eq!(laptop.states(), [State::Succeeded], "{job}");
        assert_eq!(laptop.job()["attempts"], 1, "{job}");
    }
}

#[test]
fn a_run_whose_start_was_never_answered_is_found() {
    let laptop = Laptop::new("glue: nightly");
    laptop.remote.twist("StartJobRun", Twist::Hang);
    laptop.serve_and_kill_after("StartJobRun");
    let _serve = laptop.serve();
    laptop.finish();
    assert_eq!(laptop.states(), [State::Succeeded]);
}

#[test]
fn a_job_that_was_cancelled_while_nothing_served_is_stopped() {
    let laptop = Laptop::new("glue: nightly");
    laptop.serve_and_kill_after("GetJobRun");
    laptop.tidegate("cancel", "p.a");
    let _serve = laptop.serve();
    wait_until("the run is stopped", || laptop.states() == [State::Stopped]);
}

#[test]
fn a_stop_that_a_kill_cut_short_is_finished_by_the_next_serve() {
    let laptop = Laptop::new("glue: nightly");
    for _ in 0..100 {
        laptop.remote.reply_once("BatchStopJobRun", Reply::error(400, "ThrottlingException"));
    }
    let serve = laptop.serve();
    laptop.await_call("GetJobRun");
    laptop.tidegate("cancel", "p.a");
    laptop.await_call("BatchStopJobRun");
    drop(serve);
    laptop.remote.world().twists.clear();
    let _serve = laptop.serve();
    wait_until("the run is stopped", || laptop.states() == [State::Stopped]);
}

#[test]
fn a_run_that_went_stale_while_nothing_served_is_stopped_before_the_next_starts() {
    let laptop = Laptop::new("glue: nightly");
    laptop.serve_and_kill_after("GetJobRun");
    laptop.sandbox.run(&["rerun", "p.first", "--period", DAY, "--yes"]).success();
    let _serve = laptop.serve();
    wait_until("the job starts again", || laptop.states().len() == 2);
    assert_eq!(laptop.states(), [State::Stopped, State::Running]);
    laptop.finish();
}

#[test]
fn a_run_past_its_timeout_is_stopped_with_or_without_a_restart() {
    for restarts in [false, true] {
        let laptop = Laptop::new("glue: nightly, timeout: 8s");
        if restarts {
            laptop.serve_and_kill_after("StartJobRun");
            std::thread::sleep(std::time::Duration::from_secs(8));
        }
        let _serve = laptop.serve();
        wait_until("the run is stopped", || laptop.states() == [State::Stopped]);
        wait_until("the job has failed", || laptop.job()["state"] == "failed");
    }
}
