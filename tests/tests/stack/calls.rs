//! The calls to DynamoDB, SQS and SNS, which no SDK makes for Tidegate.

use std::{
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use aws_config::timeout::TimeoutConfig;
use serde_json::{Value, json};
use tidegate_aws::Stack;
use tidegate_stand_in::objections;
use tidegate_store::{Commit, Item, Key, Store, Transaction, Write};
use tidegate_tests::{Identity, Proxy, Role, TestStack, block_on, succeed};

use crate::{DAY, start};

/// A call's `Authorization` header and its body.
type Seen = (String, Value);

/// A stack whose calls get these replies in turn. For `None` a call is never answered.
fn scripted(replies: &[Option<(u16, &'static str)>]) -> (Stack, Receiver<Seen>) {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", server.server_addr());
    let names = "Version TableName EventsTopicArn AlertsTopicArn InboxQueueUrl WorkQueueUrl \
        MessageQueueUrl LaunchQueueUrl EventsDeadLetterQueueUrl InboxDeadLetterQueueUrl \
        LaunchDeadLetterQueueUrl LeaseFunctionName DriftFunctionName HttpsAlertFormat";
    let outputs: Value = names.split(' ').map(|name| (name, name)).collect();
    let parameter = json!({"Parameter": {"Value": outputs.to_string()}}).to_string();
    let (tell, seen) = channel();
    let replies = replies.to_vec();
    thread::spawn(move || {
        server.recv().unwrap().respond(tiny_http::Response::from_string(parameter)).unwrap();
        let mut unanswered = Vec::new();
        for (reply, mut call) in replies.into_iter().zip(server.incoming_requests()) {
            let header = call.headers().iter().find(|it| it.field.equiv("authorization"));
            let header = header.unwrap().value.to_string();
            tell.send((header, serde_json::from_reader(call.as_reader()).unwrap())).unwrap();
            match reply {
                Some((status, body)) => call
                    .respond(tiny_http::Response::from_string(body).with_status_code(status))
                    .unwrap(),
                None => unanswered.push(call),
            }
        }
    });
    let config =
        Identity { endpoint, access_key: "test".into(), secret_key: "test".into() }.config();
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(3));
    let config = config.into_builder().timeout_config(timeouts.build()).build();
    (block_on(Stack::find_with(config, "scripted")).unwrap(), seen)
}

fn transaction() -> Transaction {
    let guard = Item { key: Key::new("a", "b"), version: 1, value: vec![1], expires_at: None };
    Transaction { guard, expected: None, writes: vec![Write::Delete(Key::new("a", "c"))] }
}

#[test]
fn a_transaction_that_hangs_is_repeated_under_the_same_token() {
    let in_progress = r#"{"__type": "dynamodb#TransactionInProgressException"}"#;
    let (stack, seen) = scripted(&[None, Some((400, in_progress)), Some((200, "{}"))]);
    assert_eq!(block_on(stack.store("default").commit(&transaction())), Commit::Applied);
    let tokens =
        Vec::from_iter(seen.try_iter().map(|(_, body)| body["ClientRequestToken"].clone()));
    assert!(tokens[0].is_string() && tokens == vec![tokens[0].clone(); 3], "{tokens:?}");
}

#[test]
fn only_a_failed_guard_refuses_a_commit() {
    let refused =
        r#"{"CancellationReasons": [{"Code": "ConditionalCheckFailed"}, {"Code": "None"}]}"#;
    let conflict =
        r#"{"CancellationReasons": [{"Code": "None"}, {"Code": "TransactionConflict"}]}"#;
    let (stack, _seen) = scripted(&[Some((400, refused)), Some((400, conflict))]);
    let commit = || block_on(stack.store("default").commit(&transaction()));
    assert_eq!(commit(), Commit::Refused);
    assert!(matches!(commit(), Commit::Unknown(error) if error.0.contains("TransactionConflict")));
}

#[test]
fn an_item_is_settled_once_no_transaction_holds_it() {
    let conflict = Some((400, r#"{"CancellationReasons": [{"Code": "TransactionConflict"}]}"#));
    let (stack, seen) = scripted(&[conflict, conflict, Some((200, r#"{"Responses": [{}]}"#))]);
    assert_eq!(block_on(stack.store("default").settle(&Key::new("a", "b"))), Ok(()));
    assert_eq!(seen.try_iter().count(), 3);
}

#[test]
fn a_reply_that_is_not_dynamodbs_is_not_taken_for_a_missing_item() {
    let (stack, _seen) = scripted(&[Some((200, "<html>Sign in</html>")), Some((200, ""))]);
    for _ in 0..2 {
        let read = block_on(stack.store("default").get(&[Key::new("a", "b")]));
        assert!(read.unwrap_err().0.starts_with("cannot read the table"));
    }
}

#[test]
fn a_read_that_is_throttled_past_the_clients_tries_waits_and_goes_on() {
    let throttled = Some((400, r#"{"__type": "x#ProvisionedThroughputExceededException"}"#));
    let (stack, seen) = scripted(&[throttled, throttled, throttled, throttled, Some((200, "{}"))]);
    assert_eq!(block_on(stack.store("default").get(&[Key::new("a", "b")])), Ok(vec![None]));
    assert_eq!(seen.try_iter().count(), 5);
}

#[test]
fn a_queue_in_another_region_is_called_in_that_region() {
    let (stack, seen) = scripted(&[Some((200, r#"{"Successful": [{"Id": "0"}]}"#))]);
    let queue = stack.queue("https://sqs.eu-west-1.amazonaws.com/111122223333/scoring");
    block_on(queue.send(&1, Duration::ZERO)).unwrap();
    assert!(seen.recv().unwrap().0.contains("/eu-west-1/sqs/aws4_request"));
}

#[test]
fn every_request_fits_botocores_models() {
    let stack = TestStack::deploy("models");
    let proxy = Proxy::before(&stack);
    let retried = "a: {run: '[ $TIDEGATE_ATTEMPT = 2 ]', retries: 1, retry_delay: 2s}";
    start(&stack, 2, [retried, "b: {run: 'true', needs: a}"]);
    let _worker = proxy.worker(&stack, "");
    stack.wait_for(DAY, "b", "succeeded");
    for line in ["apply project --namespace copy", "snapshot all", "status", "history sales.a"] {
        succeed(&mut proxy.cli(&stack, Role::Admin, line));
    }
    let restore = "restore all --from default --namespace restored";
    succeed(&mut proxy.cli(&stack, Role::Admin, restore));
    let calls = proxy.json_calls();
    let operations = "GetItem BatchGetItem Query Scan PutItem BatchWriteItem TransactWriteItems \
        TransactGetItems SendMessageBatch ReceiveMessage DeleteMessage GetQueueAttributes";
    for operation in operations.split(' ') {
        assert!(calls.iter().any(|it| it["call"]["operation"] == operation), "no {operation}");
    }
    assert_eq!(objections(&calls), "");
}
