//! λ against the real engine, and the drift check over a store.

mod backlog;
mod capacity;
mod check;
mod prediction;
mod slowdown;
mod trial;
mod world;

use tidegate_model::Alert;

const FEATURES: &str = "
pipeline: features
schedule: hourly
owner: ml
jobs:
  build: {run: x, estimate: 2000s, needs: [build@-1, train@-1]}
  train: {run: x, estimate: 2000s, needs: [build, train@-1]}
";

/// Each alert's reason, with its severity or with what has recovered.
fn reasons(alerts: &[Alert]) -> Vec<String> {
    let reason = |alert: &Alert| {
        let fact = |key| alert.facts.get(key).and_then(|value| value.as_str());
        format!(
            "{} {}",
            fact("reason").unwrap(),
            fact("recovered_from").unwrap_or(alert.severity.as_str())
        )
    };
    alerts.iter().map(reason).collect()
}
