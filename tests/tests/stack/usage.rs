//! The bill's model, against the requests that a stack really makes.

use tidegate_analysis::bill::Usage;
use tidegate_model::{Job, Kind, Millis};
use tidegate_tests::{Proxy, TestStack};

use crate::{DAY, start};

const JOBS: u32 = 40;

#[test]
fn the_model_counts_what_a_chain_of_jobs_uses() {
    let stack = TestStack::deploy("usage");
    let proxy = Proxy::before(&stack);
    let chain = (0..JOBS).map(|n| {
        format!(
            "j{n}: {{run: 'true', needs: {}}}",
            n.checked_sub(1).map_or("go".into(), |m| format!("j{m}"))
        )
    });
    start(&stack, 4, chain.chain(["go: {external: true}".into()]));
    let _worker = proxy.worker(&stack, "--concurrency 1");
    proxy.take_counts();
    stack.consumer().publish(&crate::external("go"));
    stack.wait_for(DAY, &format!("j{}", JOBS - 1), "succeeded");
    let counts = proxy.take_counts();
    let model = Usage::of_attempt(&Job::new("j", Kind::Run("true".into())), Millis::ZERO);
    // Lambda's own receive and delete on the inbox do not pass the proxy.
    let visible_queue_requests = model.queue_requests + model.fifo_requests - 2.0;
    for (what, counted, modelled) in [
        ("publishes", counts.starting_with("sns:") as f64, model.publishes),
        ("queue requests", counts.starting_with("sqs:") as f64, visible_queue_requests),
        ("lease calls", counts.starting_with("lambda:") as f64, model.invocations - 2.0),
        ("write units", counts.write_units, model.write_units),
    ] {
        let each = counted / f64::from(JOBS);
        assert!(
            (0.8..=1.25).contains(&(each / modelled)),
            "{what}: {each} a job, modelled {modelled}; {counts:?}"
        );
    }
}
