//! A lasting change of a runtime is alerted within a few runs, and noise is not.

use tidegate_insight::Reader;
use tidegate_model::{Millis, Severity};
use tidegate_store::memory::at_once;

use crate::{
    reasons,
    trial::{OVERLAPPING, OWN_PAST, noisy_world, step},
    world::START,
};

#[test]
fn a_step_alerts_within_a_few_runs_and_states_its_drift() {
    let first = step(2, 1.2, 0.0, 0).remove(0);
    assert_eq!((first.slow_runs, &first.alert.facts["drift_per_run_s"]), (3, &720.0.into()));
    for (lambda, most_runs) in [(1.5, 4), (1.2, 8)] {
        let mut runs = [1, 2, 3, 4, 5].map(|seed| step(2, lambda, 0.3, seed)[0].slow_runs);
        runs.sort();
        assert!(runs[2] <= most_runs, "{runs:?} at {lambda}");
    }
}

#[test]
fn noisy_days_page_nobody() {
    for yaml in [OWN_PAST, OVERLAPPING] {
        let alerts = noisy_world(yaml, 0.3, 1, |_| 1.0).watch(3 * 24);
        assert!(alerts.iter().all(|alert| alert.severity < Severity::Critical), "{alerts:?}");
    }
}

#[test]
fn the_alert_and_the_history_say_what_changed_when_and_a_speed_up_ends_it() {
    let yaml = |command: &str, other: &str| {
        let own = OWN_PAST.replace("42m", "40m").replace("run: x", &format!("run: {command}"));
        format!(
            "{own}\n---\npipeline: q\nmanual: true\nschedule: daily\njobs: {{b: {{run: {other}}}}}"
        )
    };
    let scale = |hour| if (72..80).contains(&hour) { 2.25 } else { 1.0 };
    let mut world = noisy_world(&yaml("x", "x"), 0.0, 0, scale);
    world.pass(START + Millis::hours(70) - world.now);
    world.apply(&yaml("y", "x"));
    world.pass(Millis::hours(1));
    // This one is nearer, but changes only another pipeline.
    world.apply(&yaml("y", "y"));

    let alerts = world.watch(8);
    assert_eq!(reasons(&alerts), ["unstable critical", "backlog warning"]);
    let change = serde_json::json!({
        "pipeline": "p", "job": "a", "since": "2026-06-04T00:00:00Z", "from_s": 2400.0,
        "to_s": 5400.0, "runs": 3, "version": 2, "version_applied_at": "2026-06-03T22:00:00Z",
        "on_critical_cycle": true,
    });
    assert_eq!(alerts[0].facts["runtime_changes"][0], change);
    let sentence = "a went from 40m to 1h30m, since 2026-06-04T00:00:00Z (3 runs). Version 2 was";
    assert!(alerts[0].detail.as_ref().unwrap().contains(sentence), "{alerts:?}");
    let mut reader = at_once(Reader::open(&world.store, "default", false, world.now)).unwrap();
    let row = at_once(reader.costs(&world.store, &"p".into())).unwrap().remove(0);
    assert_eq!((row.cost_s, row.runtime_change.unwrap().version), (5400.0, Some(2)));

    let alerts = world.watch(8);
    assert_eq!(reasons(&alerts), ["recovered unstable"]);
    let change = &alerts[0].facts["runtime_changes"][0];
    assert_eq!((&change["to_s"], change["version"].as_u64()), (&2400.0.into(), None));
    assert_eq!(reasons(&world.watch(24)), ["recovered backlog"]);
}
