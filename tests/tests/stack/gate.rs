//! What keeps a BI import from partial data, where the stack's own parts have a share in it.

use serde_json::{Value, json};
use tidegate_model::Instant;
use tidegate_tests::TestStack;

use crate::{DAY, external, start};

#[test]
fn a_worker_gets_every_input_and_a_message_job_that_cannot_fails() {
    const SHARDS: usize = 170;
    let stack = TestStack::deploy("many-inputs");
    let shards: Vec<_> = (0..SHARDS).map(|shard| format!("s{shard}")).collect();
    let count =
        "import json, os; print(len(json.load(open(os.environ[\"TIDEGATE_INPUTS_FILE\"]))))";
    let jobs = [
        format!("part: {{external: true, shards: [{}]}}", shards.join(", ")),
        format!("total: {{run: '{count}', shell: python3, needs: part}}"),
        "queued: {message: {}, needs: part}".into(),
        "piped: {run: 'false | gzip'}".into(),
    ];
    start(&stack, 4, jobs);
    let consumer = stack.consumer();
    let _worker = stack.worker("");
    for some in shards.chunks(SHARDS / 2) {
        let event = |shard: &String| {
            let mut event = external(&format!("part[{shard}]"));
            event["output"] = "x".repeat(2_000).into();
            event
        };
        consumer.publish(&Value::from_iter(some.iter().map(event)));
    }
    stack.wait_for(DAY, "total", "succeeded");
    assert!(stack.run(&format!("logs sales.total {DAY}")).contains(&format!("{SHARDS}\n")));
    stack.wait_for(DAY, "piped", "failed");
    stack.wait_for(DAY, "queued", "failed");
    assert!(
        stack.run(&format!("why sales.queued {DAY}")).contains("a queue message holds 120 KiB")
    );
    assert_eq!(consumer.poll(), [] as [Value; 0]);
}

#[test]
fn an_import_waits_for_its_source_in_another_period_and_for_its_repair() {
    let stack = TestStack::deploy("whole-table");
    let alerts = stack.subscribe("AlertsTopicArn");
    let consumer = stack.consumer();
    start(&stack, 4, ["load: {message: {}}", "bi_import: {message: {}, needs: all}"]);
    let monday = consumer.take();
    stack.run("start sales --period 2026-06-02");
    let tuesday = consumer.take();
    consumer.report(&monday, "succeeded");
    stack.wait_for(DAY, "bi_import", "ready");
    consumer.report(&tuesday, "failed");
    let summary = alerts.alert("blocked")["summary"].to_string();
    assert!(summary.contains("its source sales.load 2026-06-02 failed"), "{summary}");
    assert_eq!(consumer.poll(), [] as [Value; 0]);
    stack.run("skip sales.load --period 2026-06-02");
    let import = consumer.take();
    assert_eq!([&import["job"], &import["period"]], ["bi_import", "2026-06-01"]);
}

#[test]
fn a_success_that_is_early_or_from_another_account_opens_nothing() {
    let stack = TestStack::deploy("borders");
    let alerts = stack.subscribe("AlertsTopicArn");
    let consumer = stack.consumer();
    let jobs = [
        "file: {external: true}",
        "enrich: {external: {step_function: enrich, period_from: day}}",
        "bi_import: {message: {}, needs: all}",
    ];
    start(&stack, 4, jobs);
    let execution = |account: &str| {
        let at = "2026-06-02T01:00:00Z".parse::<Instant>().unwrap();
        let arn = format!("arn:aws:states:us-east-1:{account}");
        json!({
            "source": "aws.states", "detail-type": "Step Functions Execution Status Change",
            "account": account, "region": "us-east-1", "time": at,
            "detail": {
                "stateMachineArn": format!("{arn}:stateMachine:enrich"),
                "executionArn": format!("{arn}:execution:enrich:one"),
                "status": "SUCCEEDED", "startDate": at.0, "stopDate": at.0,
                "input": r#"{"day": "2026-06-01"}"#,
            },
        })
    };
    let mut early = external("file");
    early["finished_at"] = "2026-06-01T02:00:00Z".into();
    consumer.publish(&json!([execution("111122223333"), early]));
    let summary = alerts.alert("rejected")["summary"].to_string();
    assert!(summary.contains("was 2026-05-31 meant?"), "{summary}");
    assert!(stack.jobs(DAY).iter().all(|job| job["state"] == "waiting"));
    consumer.publish(&json!([execution("000000000000"), external("file")]));
    assert_eq!(consumer.take()["job"], "bi_import");
}
