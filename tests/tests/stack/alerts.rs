//! What tells people of trouble on a stack: subscribers, the heartbeat, and the answer of `post`.

use serde_json::json;
use tidegate_stand_in::StandIn;
use tidegate_tests::{Role, TestStack, block_on, eventually};

use crate::{DAY, IMPORT_AFTER_FILE, pipeline};

#[test]
fn a_stack_makes_sure_that_trouble_is_heard_of() {
    let server = StandIn::start();
    let stack = TestStack::deploy_with("heard", &format!("AllowedHosts={}", server.url));
    let run = |role, line: &str| {
        let output = stack.cli(role, line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    };
    let expect = |role, line: &str, code, part: &str| {
        let (actual, text) = run(role, line);
        assert!(actual == code && text.contains(part), "{line}: {actual}: {text}");
    };
    stack.write("project/tidegate.yaml", &format!("on_alert: cat\nheartbeat: {}/jobs", server.url));
    stack.write("project/sales.yaml", &pipeline("sales", IMPORT_AFTER_FILE));
    expect(Role::Operator, "apply project", 0, "a stack does not run on_alert");
    block_on(stack.aws.inbox().tick("default")).unwrap();
    eventually("a heartbeat", || server.world().calls_of("Job").pop().ok_or("none".into()));

    expect(Role::Operator, "doctor", 3, "no confirmed subscriber");
    let alerts = stack.subscribe("AlertsTopicArn");
    expect(Role::Operator, "doctor", 0, "Nothing is wrong.");

    // Whoever posts it, a mistyped event is sent, so that the scheduler's answer is on record.
    for (role, job, code, part) in [
        (Role::Operator, "sales.vendor_fiel", 1, "did you mean `vendor_file`"),
        (Role::Operator, "slaes.vendor_file", 1, "did you mean `sales`"),
        (Role::Poster, "sales.vendor_flie", 0, "Posted"),
    ] {
        expect(role, &format!("post {job} {DAY} --status succeeded"), code, part);
        assert_eq!(alerts.alert("rejected")["stack"], "heard");
    }

    stack.run(&format!("start sales {DAY}"));
    stack.run(&format!("post sales.vendor_file {DAY} --status failed"));
    let alert = alerts.alert("failure");
    assert_eq!(alert["blocked_imports"], json!(["sales.bi_import"]));
    assert_eq!(alert["command"], format!("tidegate why sales.vendor_file {DAY} --stack heard"));
}
