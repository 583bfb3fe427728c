//! The manual's Python examples, as they stand.

use tidegate_tests::{Role, TestStack, root, succeed};

use crate::{DAY, IMPORT_AFTER_FILE, start};

/// The emulator's Python has boto3.
const PYTHON: &str =
    r#". infra/tools.sh; exec "$(python_tools infra/emulator/requirements.txt)/python" -c "$0""#;

fn examples(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let blocks = text.split("```python\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.map(String::from).collect()
}

#[test]
fn the_poster_and_the_consumer_finish_a_run() {
    let stack = TestStack::deploy("manual");
    start(&stack, 4, IMPORT_AFTER_FILE);
    let run = |role, example: &str| {
        let mut python = stack.identity(role).command("bash");
        python.args(["-c", PYTHON, example]).current_dir(root());
        python.env("EVENTS_TOPIC", stack.output("EventsTopicArn"));
        succeed(python.env("MESSAGE_QUEUE", stack.output("MessageQueueUrl")))
    };
    let [poster, consumer] = &examples("docs/events.md")[..] else { panic!("two examples") };
    assert_eq!(examples("README.md"), std::slice::from_ref(poster));
    run(Role::Poster, poster);
    stack.wait_for(DAY, "bi_import", "running");
    assert_eq!(run(Role::Consumer, consumer), "scoring {} for 2026-06-01\n");
    stack.wait_for(DAY, "bi_import", "succeeded");
}
