//! Which changes the gate refuses.

use tidegate_analysis::drift::{Gate, Reason, compare};

use crate::{FEATURES, analysis, hourly};

fn gated(before: &str, after: &str, gate: Gate) -> Vec<Reason> {
    compare(&analysis(before), &analysis(after), gate).remove(0).reasons
}

fn reasons(before: &str, after: &str) -> Vec<Reason> {
    gated(before, after, Gate::default())
}

#[test]
fn only_a_change_for_the_worse_is_refused() {
    let stable = FEATURES.replace("[build@-1, train@-1]", "[build@-1]");
    assert_eq!(reasons(&stable, FEATURES), [Reason::BecomesUnstable]);
    assert_eq!(reasons(&hourly("jobs: {a: {run: x}}"), FEATURES), [Reason::BecomesUnstable]);
    assert_eq!(reasons(FEATURES, &FEATURES.replace("2000s", "2001s")), [Reason::MoreUnstable]);
    assert_eq!(reasons(FEATURES, &FEATURES.replace("hourly", "every 30m")), [Reason::MoreUnstable]);
    for better in [FEATURES, &stable, &FEATURES.replace("2000s", "1900s")] {
        assert_eq!(reasons(FEATURES, better), []);
    }
}

#[test]
fn without_durations_a_new_cycle_is_refused_on_a_sub_daily_schedule() {
    let open = hourly("jobs: {a: {run: x, needs: b@-1}, b: {run: x}}");
    let closed = open.replace("b: {run: x}", "b: {run: x, needs: a}");
    let daily = |yaml: &str| yaml.replace("hourly", "daily");
    assert_eq!(reasons(&open, &closed), [Reason::NewCycle]);
    assert_eq!(reasons(&open, &format!("{open}overlap: false")), [Reason::NewCycle]);
    assert_eq!(reasons(&daily(&closed), &closed), [Reason::NewCycle]);
    assert_eq!(reasons(&daily(&open), &daily(&closed)), []);
    assert_eq!(reasons(&closed, &closed), []);
    assert_eq!(reasons(&open, &closed.replace("run: x", "run: x, estimate: 1m")), []);
}

#[test]
fn a_renamed_job_brings_no_new_edge() {
    let before = hourly("jobs: {a: {run: x, needs: a@-1}}");
    let after = hourly("jobs: {b: {run: x, needs: b@-1, renamed_from: a}}");
    assert_eq!(gated(&before, &after, Gate { fail_on_new_edge: true, ..Gate::default() }), []);
}

#[test]
fn stricter_gates_refuse_new_edges_and_increases() {
    let before = hourly("jobs: {a: {run: x, estimate: 100s, needs: a@-1}, b: {run: x}}");
    let edge = before.replace("b: {run: x}", "b: {run: x, needs: a@-1}");
    assert_eq!(reasons(&before, &edge), []);
    let no_edges = Gate { fail_on_new_edge: true, ..Gate::default() };
    assert_eq!(gated(&before, &edge, no_edges), [Reason::NewEdge]);
    let tenth = Gate { max_increase_percent: Some(10.0), ..Gate::default() };
    assert_eq!(gated(&before, &before.replace("100s", "110s"), tenth), []);
    assert_eq!(gated(&before, &before.replace("100s", "111s"), tenth), [Reason::Increase]);
}
