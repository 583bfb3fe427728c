//! What depends on the calendar and on the clock.

use serde_json::{Value, json};
use tidegate_aws::signed::{Request, Service};
use tidegate_tests::{TestStack, block_on, eventually};

use crate::{DAY, pipeline, start};

#[test]
fn a_daily_import_waits_for_every_hour_of_a_long_day() {
    let stack = TestStack::deploy("hourly");
    let zone = "timezone: America/New_York\nmanual: true";
    let clicks =
        format!("pipeline: clicks\nschedule: hourly\n{zone}\njobs:\n  land: {{external: true}}");
    let jobs = "  sum: {message: {}, needs: [clicks.land]}\n  bi_import: {message: {}, needs: all}";
    let sales = format!("pipeline: sales\nschedule: daily\n{zone}\njobs:\n{jobs}");
    stack.apply(&[("clicks.yaml", &clicks), ("sales.yaml", &sales)]);
    stack.run("start sales --period 2025-11-02");

    // The clocks went back that night, so 01:00 came twice.
    let summer = (0..2).map(|hour| format!("2025-11-02T{hour:02}:00-04:00"));
    let winter = (1..24).map(|hour| format!("2025-11-02T{hour:02}:00-05:00"));
    let mut hours: Vec<String> = summer.chain(winter).collect();
    let late = hours.remove(2);
    let consumer = stack.consumer();
    let land = |hour: &str| {
        stack.run(&format!("start clicks --period {hour}"));
        consumer.publish(
            &json!({"pipeline": "clicks", "job": "land", "period": hour, "status": "succeeded"}),
        );
    };
    hours.iter().for_each(|hour| land(hour));
    eventually("24 hours to land", || {
        let jobs = stack.jobs("--period 2025-11-02");
        let landed = jobs.iter().filter(|job| job["state"] == "succeeded").count();
        if landed == 24 { Ok(()) } else { Err(format!("{jobs:?}")) }
    });
    assert_eq!(consumer.poll(), [] as [Value; 0], "the second 01:00 is missing");

    land(&late);
    for name in ["sum", "bi_import"] {
        let job = consumer.take();
        assert_eq!((&job["job"], &job["period"]), (&json!(name), &json!("2025-11-02")));
        consumer.report(&job, "succeeded");
    }
    stack.wait_for("--period 2025-11-02", "bi_import", "succeeded");
}

#[test]
fn a_retry_does_not_wait_for_the_minute_tick() {
    let stack = TestStack::deploy("wake");
    let rule = json!({"Name": "wake-tick"});
    let disable =
        Request::target(Service::new("EventBridge", "events"), "AWSEvents.DisableRule", &rule);
    block_on(stack.aws.signed().send_retrying(&disable, "stop the tick")).map(drop).unwrap();
    start(&stack, 1, ["flaky: {message: {}, retries: 1}"]);
    let consumer = stack.consumer();
    let first = consumer.take();
    consumer.report(&first, "failed");
    let second = consumer.take();
    assert_eq!(second["attempt"], 2);
    assert!(second["token"] != first["token"] && second["output_id"] != first["output_id"]);
}

/// The timeout is too far off for a wake, so only the schedule can bring it about.
#[test]
fn the_minute_tick_reaches_a_namespace_of_its_own() {
    let stack = TestStack::deploy("tick");
    let alerts = stack.subscribe("AlertsTopicArn");
    stack.write("sales.yaml", &pipeline("sales", ["lost: {message: {}, timeout: 65s}"]));
    stack.run("apply sales.yaml --namespace team");
    stack.run(&format!("start sales {DAY} --namespace team"));
    assert_eq!(alerts.alert("failure")["namespace"], "team");
}
