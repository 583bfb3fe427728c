//! The checks of the data, through the stack's own functions and a worker.

use serde_json::{Value, json};
use tidegate_tests::TestStack;

use crate::{DAY, pipeline, start};

fn complete_through(stack: &TestStack) -> Value {
    stack.json("status")["bi_imports"][0]["complete_through"].clone()
}

#[test]
fn a_small_object_stops_the_import_until_it_is_accepted_and_an_empty_day_needs_none() {
    let stack = TestStack::deploy("expect");
    let alerts = stack.subscribe("AlertsTopicArn");
    let consumer = stack.consumer();
    let jobs = [
        "file: {external: {s3: 's3://lake/{date}.csv'}, expect: {size: {min_of_usual: 50%}}}",
        "bi_import: {message: {}, needs: all, coalesce: true}",
    ];
    start(&stack, 4, jobs);
    let upload = |day: u32, size: u32| {
        json!({
            "source": "aws.s3", "detail-type": "Object Created", "time": "2026-06-09T00:00:00Z",
            "account": "000000000000", "region": "us-east-1",
            "detail": {
                "bucket": {"name": "lake"},
                "object": {"key": format!("2026-06-0{day}.csv"), "size": size, "etag": day.to_string()},
            },
        })
    };
    (2..=7).for_each(|day| _ = stack.run(&format!("start sales --period 2026-06-0{day}")));
    // The uploads may arrive in several turns, each of which would release an import of its own.
    stack.run("hold sales.bi_import");
    consumer.publish(&Value::from_iter((1..=5).map(|day| upload(day, 5000))));
    (1..=5).for_each(|day| {
        _ = stack.wait_for(&format!("--period 2026-06-0{day}"), "bi_import", "ready")
    });
    stack.run("unhold sales.bi_import");
    let import = consumer.take();
    let told = import["complete_through"].clone();
    assert_eq!(told, "2026-06-06T00:00:00Z");
    consumer.report(&import, "succeeded");
    stack.wait_for("--period 2026-06-05", "bi_import", "succeeded");

    consumer.publish(&upload(6, 400));
    let alert = alerts.alert("failure");
    assert!(
        alert["summary"].to_string().contains("size is 400, below 50% of the usual 5000"),
        "{alert}"
    );
    assert_eq!(alert["expectations"][0]["recent"].as_array().unwrap().len(), 5);
    assert!(stack.run("why sales.bi_import --period 2026-06-06").contains("size is 400"));
    assert_eq!((consumer.poll(), complete_through(&stack)), (vec![], told));

    stack.run("mark-done sales.file --period 2026-06-06");
    let import = consumer.take();
    assert_eq!(import["inputs"][0]["output"], json!({"size": 400}));
    consumer.report(&import, "succeeded");
    consumer.publish(
        &json!({"pipeline": "sales", "job": "file", "period": "2026-06-07", "status": "empty"}),
    );
    stack.wait_for("--period 2026-06-06", "bi_import", "succeeded");
    stack.wait_for("--period 2026-06-07", "bi_import", "empty");
    assert_eq!(
        (consumer.poll(), complete_through(&stack)),
        (vec![], json!("2026-06-08T00:00:00Z"))
    );
}

#[test]
fn a_worker_hands_in_a_list_that_no_event_could_hold() {
    let stack = TestStack::deploy("long-list");
    // Names that are listed again count once, which keeps the shards few.
    let list = "import json, os; json.dump([name * 1500 for name in \"ab#\" * 150], open(os.environ[\"TIDEGATE_OUTPUT\"], \"w\"))";
    let jobs = [
        format!("list: {{run: '{list}', shell: python3}}"),
        "get: {run: 'case $TIDEGATE_SHARD in b*) exit 99;; esac; echo ${#TIDEGATE_SHARD} > $TIDEGATE_OUTPUT', shards: {from: list}, empty_on: 99}".into(),
        "load: {run: 'echo $TIDEGATE_JOB; cp $TIDEGATE_INPUTS_FILE /dev/stdout', shards: {from: list}, needs: {job: get, by_shard: true}}".into(),
        "bi_import: {run: 'echo through $TIDEGATE_COMPLETE_THROUGH', needs: all}".into(),
    ];
    start(&stack, 4, jobs);
    let _worker = stack.worker("");
    let jobs = stack.wait_for(DAY, "bi_import", "succeeded");
    let states = Vec::from_iter(jobs.iter().map(|job| job["state"].as_str().unwrap()));
    assert_eq!(states[1..7], [["succeeded", "empty", "succeeded"]; 2].concat());
    let log = stack.run(&format!("logs sales.{} {DAY}", jobs[6]["job"].as_str().unwrap()));
    assert!(log.contains("\"output\":1500"), "{log}");
    assert!(
        stack.run(&format!("logs sales.bi_import {DAY}")).contains("through 2026-06-02T00:00:00Z")
    );
}

#[test]
fn a_backfill_and_a_redo_each_share_one_refresh() {
    let stack = TestStack::deploy("coalesce");
    let consumer = stack.consumer();
    let jobs = [
        "load: {message: {}, redo_last: 2}",
        "bi_import: {message: {}, needs: all, coalesce: true}",
    ];
    stack.apply(&[("sales.yaml", &pipeline("sales", jobs))]);
    // Answers loads until the import comes. Returns their periods, and the import.
    let until_import = || {
        let mut periods = Vec::new();
        loop {
            let job = consumer.take();
            if job["job"] == "bi_import" {
                periods.sort();
                return (periods, job);
            }
            periods.push(job["period"].as_str().unwrap().to_owned());
            consumer.report(&job, "succeeded");
        }
    };
    stack.run("backfill start sales --from 2026-06-01 --to 2026-06-05 --max-runs 2");
    let (loaded, import) = until_import();
    assert_eq!((loaded.len(), &import["complete_through"]), (5, &json!("2026-06-06T00:00:00Z")));
    consumer.report(&import, "succeeded");
    stack.wait_for("--period 2026-06-03", "bi_import", "succeeded");

    stack.run("start sales --period 2026-06-06");
    assert!(
        stack.run("why sales.bi_import --period 2026-06-04").contains("`redo_last` is redoing it")
    );
    let (loaded, import) = until_import();
    assert_eq!(loaded, ["2026-06-04", "2026-06-05", "2026-06-06"]);
    assert_eq!(complete_through(&stack), "2026-06-06T00:00:00Z");
    consumer.report(&import, "succeeded");
    stack.wait_for("--period 2026-06-04", "bi_import", "succeeded");
    assert_eq!(
        (consumer.poll(), complete_through(&stack)),
        (vec![], json!("2026-06-07T00:00:00Z"))
    );
}
