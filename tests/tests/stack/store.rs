//! The AWS adapters against a deployed table and queues.

use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::json;
use tidegate_aws::Stack;
use tidegate_tests::{Emulator, TestStack, block_on};

#[test]
fn dynamodb_keeps_the_store_contract() {
    let stack = TestStack::deploy("contract");
    block_on(tidegate_simulator::contract::check(async |namespace| stack.aws.store(namespace)));
}

#[test]
fn a_stack_that_is_not_there_is_named_with_its_region() {
    let error = block_on(Stack::find_with(Emulator::get().root.config(), "absent")).err().unwrap();
    assert!(error.message.starts_with("no stack named `absent` in us-east-1"), "{error}");
}

#[test]
fn a_message_that_is_handed_back_comes_again_and_a_deleted_one_does_not() {
    let stack = TestStack::deploy("queue");
    let create = aws_sdk_sqs::Client::new(stack.aws.config()).create_queue().queue_name("own");
    let create = create.attributes(QueueAttributeName::VisibilityTimeout, "600");
    block_on(async {
        create.send().await.unwrap();
        let queue = stack.aws.find_queue("arn:aws:sqs:us-east-1:000000000000:own").await.unwrap();
        queue.send(&json!("é\u{ffff}"), Duration::ZERO).await.unwrap();
        let first = queue.receive(10, Duration::from_secs(20)).await.unwrap().remove(0);
        assert_eq!(queue.receive(10, Duration::ZERO).await, Ok(vec![]));
        queue.set_visibility(&first.receipt, Duration::ZERO).await.unwrap();
        let again = queue.receive(10, Duration::from_secs(20)).await.unwrap().remove(0);
        assert_eq!(serde_json::from_str::<String>(&again.body).unwrap(), "é\u{ffff}");
        queue.delete(&again.receipt).await.unwrap();
        assert_eq!(queue.count().await, Ok(0));
    });
}
