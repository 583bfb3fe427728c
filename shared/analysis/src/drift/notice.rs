//! What the alerts about one pipeline's drift share: the report as keys, and as prose.

use serde_json::{Map, Value};
use tidegate_model::{Alert, Instant, Severity, words::count};

use super::{Report, words};

/// Lists in an alert are cut to this, which keeps it within a message whatever the names.
pub(super) const MAX_LISTED: usize = 50;

pub(super) fn alert(
    report: &Report,
    reason: &str,
    severity: Severity,
    summary: String,
    now: Instant,
) -> Alert {
    let alert = Alert {
        pipeline: Some(report.pipeline.clone()),
        detail: Some(detail(report)),
        facts: facts(report),
        ..Alert::new("drift", severity, now, summary)
    };
    alert.with("reason", reason)
}

fn detail(report: &Report) -> String {
    let estimated = report.cycle.iter().filter(|step| step.runs == 0).count();
    let head = [Some(words::verdict(report)), words::consequence(report)];
    let rest = [
        report
            .lambda_s
            .map(|_| format!("Critical cycle: {}", words::cycle(&report.critical_cycle))),
        (estimated > 0).then(|| format!("Not measured yet: {}.", count(estimated, "job"))),
        words::best_cure(report).map(|cure| format!("Best cure: {cure}")),
    ];
    let head = head.into_iter().flatten().chain(words::runtime_changes(report));
    head.chain(rest.into_iter().flatten()).collect::<Vec<_>>().join("\n")
}

/// The keys that `analyze` gives, with only the best action and with long lists cut.
fn facts(report: &Report) -> Map<String, Value> {
    let mut short = report.clone();
    short.plan.truncate(1);
    for cycle in short.plan.iter_mut().flat_map(|action| &mut action.takes_over) {
        cycle.truncate(MAX_LISTED);
    }
    let Ok(Value::Object(mut facts)) = serde_json::to_value(short) else {
        return Map::new();
    };
    facts.remove("pipeline");
    facts.values_mut().filter_map(Value::as_array_mut).for_each(|list| list.truncate(MAX_LISTED));
    facts.insert("critical_cycle_jobs".into(), report.critical_cycle.len().into());
    facts
}
