//! `tidegate cost`.

mod common;

use common::Sandbox;

#[test]
fn it_says_how_far_a_project_is_from_leaving_the_free_tier() {
    let project = |schedule| {
        format!("pipeline: p\nschedule: {schedule}\njobs: {{a: {{run: x, estimate: 5s}}}}")
    };
    let sandbox =
        Sandbox::with(&[("small.yaml", &project("hourly")), ("busy.yaml", &project("every 10s"))]);
    sandbox
        .run(&["cost", "small.yaml"])
        .success()
        .says("$0.00 a month for 24 jobs a day. It stays free up to 51.5 times");
    sandbox
        .run(&["cost", "busy.yaml"])
        .success()
        .says("past the free tier: queue requests run out at 14%");
    assert!(
        sandbox.json(&["cost", "small.yaml", "--on-demand"])["dollars"].as_f64().unwrap() > 0.01
    );
}
