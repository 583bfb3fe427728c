//! The stack under faults, and its state moved to another.

use std::time::{Duration, Instant};

use tidegate_insight::Reader;
use tidegate_store::{Outcome, RunId};
use tidegate_tests::{Proxy, Role, TestStack, block_on, succeed};

use crate::{DAY, start};

const LAYERS: usize = 20;
const WIDTH: usize = 25;

fn reader(stack: &TestStack) -> Reader {
    block_on(Reader::open(&stack.aws.store("default"), "default", true, tidegate_local::now()))
        .unwrap()
}

/// 500 jobs, each of which needs two of the layer before, and the import.
fn layered_jobs() -> impl Iterator<Item = String> {
    let job = r#"run: 'echo "$TIDEGATE_JOB $TIDEGATE_OUTPUT_ID" >> ran; sleep 0.1', retries: 50, retry_delay: 0s"#;
    let layered = (0..LAYERS * WIDTH).map(move |n| {
        let above =
            n.checked_sub(WIDTH).map(|m| format!("j{m}, j{}", m / WIDTH * WIDTH + (m + 7) % WIDTH));
        format!("j{n}: {{{job}, needs: [{}]}}", above.unwrap_or_default())
    });
    layered.chain([format!("bi_import: {{{job}, needs: all}}")])
}

#[test]
fn five_hundred_jobs_have_one_result_each_whatever_fails() {
    let stack = TestStack::deploy_with("faults", "LeaseSeconds=10");
    let proxy = Proxy::before(&stack);
    start(&stack, 16, layered_jobs());
    proxy.set_faults(25);
    let hire = || proxy.worker(&stack, "--concurrency 4");
    let mut workers = [(); 3].map(|()| hire());
    let mut random = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    let mut progress = (0, Instant::now());
    while !reader(&stack).unfinished_runs().is_empty() {
        // Leases are checked on ticks, which would otherwise come once a minute.
        block_on(stack.aws.inbox().tick("default")).unwrap();
        std::thread::sleep(Duration::from_secs(1));
        let ran = stack.read("ran").lines().count();
        if ran > progress.0 {
            progress = (ran, Instant::now());
        }
        assert!(
            progress.1.elapsed() < tidegate_tests::PATIENCE,
            "stuck after {ran} jobs:\n{}",
            stack.run("status")
        );
        if kills < ran / 60 {
            workers[random.usize(..3)] = hire();
            kills += 1;
        }
    }
    proxy.set_faults(0);

    let run = RunId::new(&"sales".into(), "2026-06-01T00:00:00Z".parse().unwrap());
    let attempts =
        block_on(reader(&stack).attempts(&stack.aws.store("default"), &run, None)).unwrap();
    let accepted: Vec<_> =
        attempts.iter().filter(|attempt| attempt.outcome == Outcome::Succeeded).collect();
    assert_eq!(accepted.len(), LAYERS * WIDTH + 1);
    assert!(accepted.windows(2).all(|pair| pair[0].job != pair[1].job));
    let ran = stack.read("ran");
    assert!(
        accepted
            .iter()
            .all(|attempt| ran.contains(&format!("{} {}\n", attempt.job, attempt.output_id)))
    );
    assert!(ran.lines().last().unwrap().starts_with("bi_import"));
    let counts = proxy.take_counts();
    assert!(
        kills > 0 && counts.throttled > 0 && counts.cancelled > 0 && counts.dropped > 0,
        "{counts:?}"
    );
    stack.subscribe("AlertsTopicArn");
    assert_eq!(stack.json("doctor")["problems"], serde_json::json!([]));
    println!("{kills} workers killed, {} attempts, {counts:?}", attempts.len());
}

#[test]
fn a_snapshot_taken_mid_run_finishes_on_another_stack() {
    let old = TestStack::deploy("snapshot-from");
    let new = TestStack::deploy("snapshot-to");
    start(
        &old,
        4,
        [
            "extract: {message: {}}",
            "load: {message: {}, needs: extract}",
            "bi_import: {message: {}, needs: all}",
        ],
    );
    let consumer = old.consumer();
    consumer.report(&consumer.take(), "succeeded");
    let interrupted = consumer.take();
    let file = old.folder().join("copy").display().to_string();
    succeed(&mut old.cli(Role::Admin, &format!("snapshot {file}")));
    succeed(&mut new.cli(Role::Admin, &format!("restore {file}")));

    let consumer = new.consumer();
    let alerts = new.subscribe("AlertsTopicArn");
    consumer.report(&interrupted, "succeeded");
    assert!(alerts.alert("rejected").to_string().contains("before the state was restored"));
    for (name, attempt) in [("load", 2), ("bi_import", 1)] {
        let job = consumer.take();
        assert_eq!((job["job"].as_str(), job["attempt"].as_u64()), (Some(name), Some(attempt)));
        consumer.report(&job, "succeeded");
    }
    assert!(
        new.wait_for(DAY, "bi_import", "succeeded").iter().all(|job| job["state"] == "succeeded")
    );
    assert!(new.run("doctor").contains("Nothing is wrong."));
}

#[test]
fn doctor_finds_a_dead_letter_and_sends_it_back() {
    let stack = TestStack::deploy("redrive");
    start(&stack, 4, ["vendor_file: {external: true}"]);
    let dead_letters = stack.aws.queue(&stack.aws.outputs().events_dead_letter_queue_url);
    block_on(dead_letters.send(&crate::external("vendor_file"), Duration::ZERO)).unwrap();
    let diagnosis = stack.cli(Role::Admin, "doctor").output().unwrap();
    assert_eq!(diagnosis.status.code(), Some(3), "{diagnosis:?}");
    assert!(
        String::from_utf8_lossy(&diagnosis.stdout).contains("dead letters for the events: 1"),
        "{diagnosis:?}"
    );
    stack.subscribe("AlertsTopicArn");
    succeed(&mut stack.cli(Role::Admin, "doctor --redrive"));
    stack.wait_for(DAY, "vendor_file", "succeeded");
}
