//! A state folder that was last written under a clock that was ahead.

use futures::executor::block_on;
use tidegate_engine::{Envelope, Host, Input, Releases};
use tidegate_local::{StateFolder, now};
use tidegate_model::{Instant, Millis};
use tidegate_runtime::Scheduler;
use tidegate_store::memory::MemoryOutbox;

use crate::common::{Sandbox, wait_until};

const EVERY_SECOND: &str = "pipeline: p
schedule: every 1s
catch_up: latest
jobs: {a: {run: echo $TIDEGATE_PERIOD_END >> ran}}";

/// Applies the pipeline, and takes a tick at each of these distances from the present.
fn after_ticks_ahead(by: &[Millis]) -> Sandbox {
    let sandbox = Sandbox::with(&[("p.yaml", EVERY_SECOND)]);
    sandbox.run(&["apply", "p.yaml"]).success();
    let store = StateFolder::new(sandbox.path().join(".tidegate"), "default").create().unwrap();
    let mut scheduler = Scheduler::new(Host { releases: Releases::All, ..Host::passive([7; 32]) });
    for at in by.iter().map(|by| now() + *by) {
        let tick = [Envelope::new(Input::Tick, at)];
        block_on(scheduler.turn(&store, &MemoryOutbox::default(), &tick, at)).unwrap();
    }
    sandbox
}

fn has_run_a_period_that_ended(sandbox: &Sandbox) -> bool {
    let ends = std::fs::read_to_string(sandbox.path().join("ran")).unwrap_or_default();
    ends.lines().filter_map(|end| end.parse::<Instant>().ok()).any(|end| end <= now())
}

#[test]
fn serve_goes_on_from_the_present_and_says_so() {
    let sandbox = after_ticks_ahead(&[Millis::days(7)]);
    sandbox.run(&["doctor"]).exits(3).says("but the state has reached");
    let _serve = sandbox.spawn(&["serve"]);
    wait_until("a period has run", || has_run_a_period_that_ended(&sandbox));
    sandbox.run(&["events", "--kind", "clock"]).says("ran too soon");
    sandbox.run(&["doctor"]).success().says("The clock went back from");
}

#[test]
fn a_clock_that_was_ahead_for_long_must_be_accepted() {
    let sandbox = after_ticks_ahead(&[7, 13, 19, 25].map(Millis::days));
    let _serve = sandbox.spawn(&["serve"]);
    let alerts = || sandbox.run(&["events", "--kind", "clock"]).stdout;
    wait_until("it has alerted", || alerts().contains("so no period opens"));
    sandbox.run(&["doctor"]).exits(3).says("Next: tidegate doctor --accept-clock");
    assert!(!has_run_a_period_that_ended(&sandbox));
    sandbox.run(&["doctor", "--accept-clock"]).success();
    wait_until("a period has run", || has_run_a_period_that_ended(&sandbox));
}

#[test]
fn a_hold_until_a_mistyped_year_is_refused() {
    let sandbox = after_ticks_ahead(&[]);
    let hold = |option, value| sandbox.run(&["hold", "p.a", option, value]);
    hold("--until", "2962-06-01T00:00Z").exits(1).says("is the year mistyped?");
    hold("--for", "365d").success();
}
