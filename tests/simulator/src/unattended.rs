//! Once faults stop and nobody repairs anything, every run that cannot finish by itself must have
//! been named in an alert.

use std::rc::Rc;

use serde_json::Value;
use tidegate_insight::{
    blockers::Blocker,
    view::{JobState, RunView},
};
use tidegate_model::{Alert, Calendar, Instant, Millis};
use tidegate_store::memory::at_once;

use crate::{
    cloud::Cloud,
    rest::{Violation, come_to_rest},
};

/// A daily digest, and then `stuck_after`, take two days. The check before them takes one.
const DAYS: usize = 3;
/// Longer than any job's timeout.
const TIMEOUT: Millis = Millis::minutes(5);
/// The kinds of alert that say that a run has failed or cannot go on.
const KINDS: [&str; 6] = ["failure", "missing", "blocked", "stale", "backfill", "stuck"];

pub(crate) async fn leave_alone(cloud: &Rc<Cloud>) -> Result<(), Violation> {
    let mut runs = come_to_rest(cloud).await?;
    while awaits_a_timeout(cloud, &runs)? {
        runs = pass(cloud, TIMEOUT).await?;
    }
    for _ in 0..if runs.is_empty() { 0 } else { DAYS } {
        runs = pass(cloud, Millis::days(1)).await?;
    }
    let reader = cloud.reader()?;
    let facts = cloud.facts.borrow();
    for run in &runs {
        let has = |states: &[JobState]| {
            run.jobs.iter().any(|job| !job.valid && states.contains(&job.state))
        };
        // Whoever ended a job of the run by hand knows.
        if has(&[JobState::Cancelled, JobState::Skipped]) {
            continue;
        }
        // An earlier alert may be about trouble that has passed, so what waits needs one of its own.
        let waits =
            has(&[JobState::Waiting, JobState::Ready, JobState::Stale, JobState::Succeeded]);
        let kinds = if waits { &["stuck"] } else { &KINDS[..] };
        let calendar = reader.calendar(&run.id.pipeline).map_err(|it| Violation(it.to_string()))?;
        let mut alerts = facts.alerts.iter().filter(|alert| kinds.contains(&alert.kind.as_str()));
        if !alerts.any(|alert| names(alert, run, calendar)) {
            return Err(Violation(format!(
                "guarantee 7: {:?} cannot finish, and no alert of {kinds:?} names it",
                run.id
            )));
        }
    }
    Ok(())
}

/// Steps the clocks, and waits for the next tick and all that follows from it.
async fn pass(cloud: &Rc<Cloud>, time: Millis) -> Result<Vec<RunView>, Violation> {
    cloud.trace(|| format!("{time} pass"));
    cloud.clock.step(time);
    cloud.sleep(Millis::seconds(70)).await;
    come_to_rest(cloud).await
}

/// The end of one such wait can begin the next.
fn awaits_a_timeout(cloud: &Cloud, runs: &[RunView]) -> Result<bool, Violation> {
    let mut reader = cloud.reader()?;
    for (run, job) in runs.iter().flat_map(|run| run.jobs.iter().map(move |job| (run, job))) {
        let ends = |blocker: &Blocker| match blocker {
            Blocker::Input { optional_until, .. } | Blocker::Unopened { optional_until, .. } => {
                *optional_until > Some(cloud.now())
            }
            other => *other == Blocker::Report,
        };
        let blockers = at_once(reader.blockers(&cloud.disk.truth, &run.id, job.index))?;
        // At rest, only an external job can be running.
        if job.state == JobState::Running || blockers.iter().any(ends) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn names(alert: &Alert, run: &RunView, calendar: &Calendar) -> bool {
    let start = |name: &Value| -> Option<Instant> {
        Some(calendar.parse_period(name.as_str()?, alert.at).ok()?.start)
    };
    let covers = |from: &Value, to: &Value| {
        start(from).zip(start(to)).is_some_and(|(from, to)| (from..=to).contains(&run.id.start))
    };
    let list = |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let mut own = list(alert.facts.get("periods"));
    own.extend(alert.facts.get("period").cloned());
    let waiting = list(alert.facts.get("waiting"));
    let waiting = waiting.iter().filter(|each| each["pipeline"] == *run.id.pipeline);
    let mut ranges = waiting.flat_map(|each| list(each.get("periods")));
    (alert.pipeline.as_ref() == Some(&run.id.pipeline) && own.iter().any(|it| covers(it, it)))
        || ranges.any(|range| covers(&range["from"], &range["to"]))
}
