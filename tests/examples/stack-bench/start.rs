//! Cold starts. This plays Lambda's runtime API, so that the emulator's own start-up is left out.

use std::{
    process::Stdio,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use tidegate_engine::{Envelope, Input};
use tidegate_simulator::meter::Bench;
use tidegate_store::{Store, Write};
use tidegate_tests::{Background, Emulator, TestStack, bin_dir, block_on, root};
use tiny_http::{Header, Response, Server};

use crate::{DAY, cpu_ms, median};

const ROUNDS: usize = 15;

struct Start {
    ready_ms: f64,
    reply_ms: f64,
    cpu_ms: f64,
    peak_mib: f64,
}

pub fn first_replies() {
    let stack = TestStack::deploy("start");
    let jobs = "{vendor_file: {external: true}, extract: {run: 'true'}}";
    let pipeline = format!("pipeline: sales\nschedule: daily\nmanual: true\njobs: {jobs}");
    stack.apply(&[("sales.yaml", &pipeline)]);
    stack.run(&format!("start sales {DAY}"));
    let job = block_on(stack.aws.work_queue().receive(1, Duration::from_secs(20)));
    let job: Value = serde_json::from_str(&job.expect("take a job")[0].body).expect("JSON");
    let sample = |name: &str| {
        let path = root().join(format!("events/triggers/{name}.json"));
        std::fs::read_to_string(path).expect("read a sample")
    };
    for (function, event) in [
        ("lease", json!({"token": job["token"], "holder": "bench"}).to_string()),
        ("ingest", sample("ingest-sns")),
        ("scheduler", sample("scheduler-sqs")),
        ("launcher", sample("launcher-sqs")),
        ("drift", sample("drift")),
    ] {
        report(&stack, function, &event, ROUNDS);
    }
}

pub fn cold_reload() {
    let stack = TestStack::deploy("reload");
    let items = Bench::with_100_000_open_jobs(SystemTime::now().into(), "").items();
    // No tick of the emulator's own reaches a namespace that is not registered.
    let store = stack.aws.store("large");
    block_on(store.write(&Vec::from_iter(items.into_iter().map(Write::Put))))
        .expect("fill the table");
    let tick = Envelope::new(Input::Tick, SystemTime::now().into());
    let record = json!({
        "messageId": "1", "receiptHandle": "1", "attributes": {"MessageGroupId": "large"},
        "body": Value::to_string(&json!(tick)),
    });
    report(&stack, "scheduler", &json!({"Records": [record]}).to_string(), 3);
    block_on(stack.aws.namespaces().register("large")).expect("register the namespace");
    report(&stack, "drift", "{}", 1);
}

fn report(stack: &TestStack, function: &str, event: &str, rounds: usize) {
    let starts: Vec<_> = (0..rounds).map(|_| start(stack, function, event)).collect();
    let of = |figure: fn(&Start) -> f64| median(starts.iter().map(figure).collect());
    println!(
        "{function}: ready after {:.1} ms, first reply after {:.1} ms, {:.1} ms of CPU, {:.0} MiB",
        of(|it| it.ready_ms),
        of(|it| it.reply_ms),
        of(|it| it.cpu_ms),
        of(|it| it.peak_mib),
    );
}

fn start(stack: &TestStack, function: &str, event: &str) -> Start {
    let api = Server::http("127.0.0.1:0").expect("listen on loopback");
    let mut command = Emulator::get().root.command(bin_dir().join(format!("tidegate-{function}")));
    command.stdout(Stdio::null()).envs([
        ("AWS_LAMBDA_RUNTIME_API", &*api.server_addr().to_string()),
        ("AWS_LAMBDA_FUNCTION_NAME", function),
        ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
        ("TIDEGATE_OUTPUTS", &json!(stack.aws.outputs()).to_string()),
        ("TIDEGATE_LEASE_SECONDS", "60"),
    ]);
    let next_request = || {
        let request = api.recv_timeout(tidegate_tests::PATIENCE).ok().flatten();
        request.expect("the function calls the runtime API")
    };
    let header = |text: &str| text.parse::<Header>().expect("a header");
    let invocation = Response::from_string(event)
        .with_header(header("Lambda-Runtime-Aws-Request-Id: 1"))
        .with_header(header("Lambda-Runtime-Deadline-Ms: 9999999999999"));

    let started = Instant::now();
    let elapsed_ms = || started.elapsed().as_secs_f64() * 1000.0;
    let process = Background::spawn(&mut command);
    let request = next_request();
    let ready_ms = elapsed_ms();
    request.respond(invocation).expect("hand over the event");
    let mut reply = next_request();
    let reply_ms = elapsed_ms();
    let body = std::io::read_to_string(reply.as_reader()).expect("read the reply");
    assert!(reply.url().ends_with("/response") && !body.contains("itemIdentifier"), "{body}");
    Start { ready_ms, reply_ms, cpu_ms: cpu_ms(process.id()), peak_mib: peak_mib(process.id()) }
}

fn peak_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kib =
        status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(f64::NAN) / 1024.0
}
