//! The launcher as `run` and `serve` drive it: on a state file, with its queue in memory.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

use serde_json::json;
use tempfile::TempDir;
use tidegate_launch::laptop::{Control, follow_to_end, request_stop, requested_stops};
use tidegate_local::SqliteStore;
use tidegate_model::{Release, Report, Status};
use tidegate_stand_in::{Reply, StandIn, State, Twist, World};
use tokio::time::{sleep, timeout};

use crate::harness::{FOLLOWED, context, release, settings};

const PATIENCE: Duration = Duration::from_secs(120);

/// One attempt, and all that outlives the processes that follow it.
struct Laptop {
    remote: StandIn,
    release: Release,
    folder: TempDir,
    stop: AtomicBool,
    withdraw: AtomicBool,
}

impl Laptop {
    fn new(kind: &str) -> Self {
        let remote = StandIn::start();
        let now = SystemTime::now().into();
        remote.world().now = now;
        Self {
            release: release(kind, settings(kind, &remote.url), now),
            remote,
            folder: TempDir::new().unwrap(),
            stop: AtomicBool::new(false),
            withdraw: AtomicBool::new(false),
        }
    }

    fn store(&self) -> SqliteStore {
        SqliteStore::open(&self.folder.path().join("db"), "default").unwrap()
    }

    async fn follow(&self, resume: bool) -> Report {
        let context = context(&self.remote.url, &self.remote.url, None);
        let control = Control { resume, stop: &self.stop, withdraw: &self.withdraw };
        let follow = follow_to_end(context, self.store(), &self.release, control);
        timeout(PATIENCE, follow).await.expect("the attempt never ended")
    }

    async fn until(&self, holds: impl Fn(&World) -> bool) {
        while !holds(&self.remote.world()) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Follows the job, and calls `meanwhile` once its remote run exists.
    async fn follow_and(&self, meanwhile: impl FnOnce()) -> Report {
        let meanwhile = async {
            self.until(|world| !world.runs.is_empty()).await;
            meanwhile();
        };
        tokio::join!(self.follow(false), meanwhile).0
    }

    /// Follows the job, and is dropped with no warning once it has called `operation`.
    async fn die_after(&self, operation: &str) {
        let called = |world: &World| {
            !world.runs.is_empty()
                && world.calls.last().is_some_and(|call| call.operation == operation)
        };
        tokio::select! {
            report = self.follow(false) => panic!("it ended: {report:?}"),
            () = self.until(called) => {}
        }
    }

    fn states(&self) -> Vec<State> {
        self.remote.world().runs.iter().map(|run| run.state).collect()
    }
}

/// Every kind with a run to follow, and the operations that start and poll it.
fn followed() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    FOLLOWED.into_iter().chain([("http", "Job", "Status")])
}

#[tokio::test]
pub async fn a_job_is_followed_to_its_end_through_a_lost_reply() {
    let laptop = Laptop::new("step_function");
    laptop.remote.twist("StartExecution", Twist::LoseReply);
    let report = laptop.follow_and(|| laptop.remote.world().end_all(State::Succeeded)).await;
    assert_eq!((report.status, report.output), (Status::Succeeded, Some(json!({"rows": 3}))));
    assert!(report.log_url.unwrap().contains("eu-west-1.console.aws.amazon.com/states"));
    assert_eq!(laptop.states(), [State::Succeeded]);
}

#[tokio::test]
async fn a_long_function_is_waited_for() {
    let laptop = Laptop::new("lambda");
    laptop.remote.reply_once("GetFunctionConfiguration", Reply::ok(json!({"Timeout": 900})));
    assert_eq!(laptop.follow(false).await.status, Status::Succeeded);
}

#[tokio::test]
async fn a_stop_ends_the_remote_run_even_if_its_start_is_unanswered() {
    for start_hangs in [false, true] {
        let laptop = Laptop::new("glue");
        if start_hangs {
            laptop.remote.twist("StartJobRun", Twist::Hang);
        }
        let report = laptop.follow_and(|| laptop.stop.store(true, Ordering::Relaxed)).await;
        assert_eq!((report.status, laptop.states()), (Status::Returned, vec![State::Stopped]));
    }
}

#[tokio::test]
async fn after_a_kill_every_kind_of_run_is_followed_by_its_stored_id() {
    let check = async |(kind, start, poll)| {
        let laptop = Laptop::new(kind);
        laptop.die_after(poll).await;
        laptop.remote.world().end_all(State::Succeeded);
        assert_eq!(laptop.follow(true).await.status, Status::Succeeded, "{kind}");
        assert_eq!(laptop.remote.world().calls_of(start).len(), 1, "{kind}");
    };
    futures::future::join_all(followed().map(check)).await;
}

#[tokio::test]
async fn after_a_kill_during_the_start_call_the_run_is_found() {
    let check = async |(kind, start, _)| {
        let laptop = Laptop::new(kind);
        laptop.remote.twist(start, Twist::Hang);
        laptop.die_after(start).await;
        laptop.remote.world().end_all(State::Succeeded);
        assert_eq!(laptop.follow(true).await.status, Status::Succeeded, "{kind}");
        assert_eq!(laptop.states(), [State::Succeeded], "{kind}");
    };
    futures::future::join_all(FOLLOWED.map(check)).await;
}

#[tokio::test]
async fn a_run_whose_record_was_lost_is_searched_for() {
    let mut laptop = Laptop::new("glue");
    laptop.die_after("GetJobRun").await;
    laptop.folder = TempDir::new().unwrap();
    laptop.remote.world().end_all(State::Succeeded);
    assert_eq!(laptop.follow(true).await.status, Status::Succeeded);
    assert_eq!(laptop.states(), [State::Succeeded]);
}

#[tokio::test]
async fn a_result_that_the_scheduler_never_got_is_given_again_with_no_call() {
    for kind in ["lambda", "publish", "glue"] {
        let laptop = Laptop::new(kind);
        let first = laptop.follow_and(|| laptop.remote.world().end_all(State::Succeeded)).await;
        let calls = laptop.remote.world().calls.len();
        assert_eq!(laptop.follow(true).await, first, "{kind}");
        assert_eq!((first.status, laptop.remote.world().calls.len()), (Status::Succeeded, calls));
    }
}

#[tokio::test]
async fn a_requested_stop_is_carried_out_after_a_kill() {
    let check = async |(kind, _, poll)| {
        let laptop = Laptop::new(kind);
        laptop.die_after(poll).await;
        request_stop(&laptop.store(), &laptop.release).await.unwrap();
        assert_eq!(requested_stops(&laptop.store()).await, Ok(vec![laptop.release.clone()]));
        assert_eq!(laptop.follow(true).await.status, Status::Returned, "{kind}");
        assert_eq!(laptop.states(), [State::Stopped], "{kind}");
        assert_eq!(requested_stops(&laptop.store()).await, Ok(vec![]));
    };
    // Power BI cancels only enhanced refreshes.
    let stoppable = FOLLOWED.into_iter().filter(|(kind, ..)| *kind != "power_bi");
    futures::future::join_all(stoppable.map(check)).await;
}

#[tokio::test]
async fn a_stop_that_is_refused_says_so_and_stays_requested() {
    let laptop = Laptop::new("glue");
    laptop.die_after("GetJobRun").await;
    request_stop(&laptop.store(), &laptop.release).await.unwrap();
    laptop.remote.reply_once("BatchStopJobRun", Reply::error(400, "AccessDeniedException"));
    assert!(laptop.follow(true).await.message.unwrap().contains("may still be running"));
    laptop.follow(true).await;
    assert_eq!(laptop.states(), [State::Stopped]);
}

#[tokio::test]
async fn a_withdrawal_starts_nothing_and_stops_nothing() {
    let laptop = Laptop::new("glue");
    laptop.withdraw.store(true, Ordering::Relaxed);
    for resume in [false, true] {
        let report = laptop.follow(resume).await;
        assert_eq!((report.status, report.started_at), (Status::Returned, None));
        assert_eq!(laptop.remote.world().calls.len(), 0);
    }

    let laptop = Laptop::new("glue");
    let withdraw = || {
        laptop.withdraw.store(true, Ordering::Relaxed);
        laptop.remote.world().end_all(State::Succeeded);
    };
    assert_eq!(laptop.follow_and(withdraw).await.status, Status::Succeeded);
}
