//! A stack is deleted with attempts out, and another takes over its table.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
};

use tidegate_tests::{TestStack, block_on, eventually};
use tiny_http::{Header, Method, Response, Server};

use crate::{DAY, start};

/// The remote end of an `http` job, which runs until it is told to end.
#[derive(Default)]
struct Remote {
    starts: AtomicU32,
    polls: AtomicU32,
    has_ended: AtomicBool,
}

fn serve(remote: Arc<Remote>) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let location = Header::from_bytes("Location", format!("{url}/run")).unwrap();
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let is_poll = *request.method() == Method::Get;
            (if is_poll { &remote.polls } else { &remote.starts }).fetch_add(1, SeqCst);
            let status = if remote.has_ended.load(SeqCst) { 200 } else { 202 };
            let _ = request.respond(Response::empty(status).with_header(location.clone()));
        }
    });
    url
}

#[test]
fn a_stack_made_again_under_the_same_name_finishes_the_attempts_that_were_out() {
    let remote = Arc::<Remote>::default();
    let url = serve(remote.clone());
    let allowed = format!("AllowedHosts={url}");
    let old = TestStack::deploy_with("takeover", &allowed);
    let jobs = [
        "work: {run: echo work >> ran}".into(),
        "message: {message: {}}".into(),
        format!("launch: {{http: {{url: '{url}/start', method: POST}}}}"),
    ];
    start(&old, 4, jobs);
    eventually("the first poll", || {
        (remote.polls.load(SeqCst) > 0).then_some(()).ok_or("none".into())
    });
    let table = old.output("TableName").to_owned();
    old.delete();

    let new = TestStack::deploy_with("takeover", &format!("{allowed} ExistingTableName={table}"));
    remote.has_ended.store(true, SeqCst);
    block_on(new.aws.inbox().tick("default")).unwrap();
    let _worker = new.worker("");
    let consumer = new.consumer();
    consumer.report(&consumer.take(), "succeeded");
    new.wait_for(DAY, "work", "succeeded");
    new.wait_for(DAY, "message", "succeeded");
    let jobs = new.wait_for(DAY, "launch", "succeeded");
    assert!(jobs.iter().all(|job| job["attempts"] == 1), "{jobs:?}");
    assert_eq!((new.read("ran").as_str(), remote.starts.load(SeqCst)), ("work\n", 1));
    assert!(new.run("events --kind takeover").contains("with 3 attempts out"));
}
