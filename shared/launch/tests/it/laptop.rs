//! The same services, followed by one waiting process.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::json;
use tidegate_launch::{Orders, follow_to_end, run_to_end};
use tidegate_model::{Release, Report, Status};

use crate::{
    harness::{Rig, context, release, settings},
    stand_in::{Reply, StandIn, State, Twist},
};

fn job(kind: &str, remote: &StandIn) -> Release {
    remote.world().now = SystemTime::now().into();
    release(kind, settings(kind, &remote.url), SystemTime::now().into())
}

/// Follows the job, and calls `meanwhile` once its remote run exists.
fn follow(remote: &StandIn, release: &Release, meanwhile: impl FnOnce(Orders) + Send) -> Report {
    let (stop, withdraw, began) = (AtomicBool::new(false), AtomicBool::new(false), Instant::now());
    let orders = Orders { resume: false, stop: &stop, withdraw: &withdraw };
    thread::scope(|scope| {
        scope.spawn(|| {
            while remote.world().runs.is_empty() && began.elapsed() < Duration::from_secs(60) {
                thread::sleep(Duration::from_millis(5));
            }
            meanwhile(orders);
        });
        to_end(remote, release, orders)
    })
}

fn to_end(remote: &StandIn, release: &Release, orders: Orders) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(follow_to_end(&context(&remote.url, "", None), release, orders))
}

#[test]
pub fn a_job_is_followed_to_its_end_through_a_lost_reply() {
    let remote = StandIn::start();
    remote.twist("StartExecution", Twist::LoseReply);
    let report = follow(&remote, &job("step_function", &remote), |_| {
        remote.world().end_all(State::Succeeded)
    });
    assert_eq!((report.status, report.output), (Status::Succeeded, Some(json!({"rows": 3}))));
    assert!(report.log_url.unwrap().contains("eu-west-1.console.aws.amazon.com/states"));
    assert_eq!(remote.world().runs.len(), 1);
}

#[test]
fn a_long_function_is_waited_for() {
    let remote = StandIn::start();
    remote.reply_once("GetFunctionConfiguration", Reply::ok(json!({"Timeout": 900})));
    assert_eq!(follow(&remote, &job("lambda", &remote), |_| {}).status, Status::Succeeded);
}

#[test]
fn an_interrupt_stops_the_remote_run_and_hands_the_attempt_back() {
    let remote = StandIn::start();
    let report =
        follow(&remote, &job("glue", &remote), |orders| orders.stop.store(true, Ordering::Relaxed));
    assert_eq!((report.status, remote.world().runs[0].state), (Status::Returned, State::Stopped));
}

#[test]
fn a_timeout_stops_the_remote_run_and_fails() {
    let remote = StandIn::start();
    let report = follow(&remote, &Release { timeout_s: 4.0, ..job("glue", &remote) }, |_| {});
    assert_eq!((report.status, report.message.as_deref()), (Status::Failed, Some("timed out")));
    assert!(remote.world().runs.iter().all(|run| run.state == State::Stopped));
}

#[test]
fn the_run_of_a_host_that_was_killed_is_followed_and_not_started_again() {
    for kind in ["glue", "batch", "step_function"] {
        let rig = Rig::new(kind);
        rig.start();
        rig.world().end_all(State::Succeeded);
        let release = Release { timeout_s: 3e9, ..rig.release.clone() };
        let unset = &AtomicBool::new(false);
        let report =
            to_end(&rig.remote, &release, Orders { resume: true, stop: unset, withdraw: unset });
        assert_eq!((report.status, rig.world().runs.len()), (Status::Succeeded, 1), "{kind}");
    }
}

#[test]
fn a_withdrawal_starts_nothing_and_stops_nothing() {
    let remote = StandIn::start();
    let (stop, withdraw) = (&AtomicBool::new(false), &AtomicBool::new(true));
    let report = to_end(&remote, &job("glue", &remote), Orders { resume: false, stop, withdraw });
    assert_eq!((report.status, report.started_at), (Status::Returned, None));
    assert_eq!(remote.world().calls.len(), 0);

    let report = follow(&remote, &job("glue", &remote), |orders| {
        orders.withdraw.store(true, Ordering::Relaxed);
        remote.world().end_all(State::Succeeded);
    });
    assert_eq!(report.status, Status::Succeeded);
}

#[test]
fn a_rehearsal_calls_nothing() {
    let remote = StandIn::start();
    let mut settings = settings("http", &remote.url);
    settings["headers"] = json!({});
    let release = release("http", settings, SystemTime::now().into());
    let unset = &AtomicBool::new(false);
    let report = run_to_end(&release, true, Orders { resume: false, stop: unset, withdraw: unset });
    assert_eq!((report.status, remote.world().calls.len()), (Status::Succeeded, 0));
    assert!(report.message.unwrap().starts_with("rehearsed: http"));
}
