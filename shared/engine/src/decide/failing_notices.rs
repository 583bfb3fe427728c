//! The alerts of a failing job's incident.

use std::collections::BTreeMap;

use tidegate_model::{
    Alert, Name, Severity,
    words::{count, some_of},
};
use tidegate_store::{Failing, RunId, Spans};

use crate::{EngineState, Remedy};

/// A day of a five-minute schedule fits.
const MAX_PERIODS_LISTED: usize = 300;
const MAX_RERUNS_LISTED: usize = 100;
const MAX_NAMED_IN_TEXT: usize = 24;

pub(super) enum Ending {
    /// With the period in which it succeeded, or none after a day without a failure.
    Recovered(Option<String>),
    /// Someone has skipped, cancelled or marked done the last period that had failed.
    Settled,
    Retired,
}

/// The alert of one failure.
pub(super) fn own(
    state: &EngineState,
    id: &RunId,
    incident: &Failing,
    change: &str,
    alert: &Alert,
) -> Alert {
    let mut alert = alert.clone();
    if change == "reopened" {
        let note = "It had recovered less than a day ago. Further failures go into a daily digest, \
                    and it counts as recovered after a day without one.";
        alert.detail = Some(lines([Some(note.into()), alert.detail]));
    }
    let alert = alert.with("incident", &incident.id).with("change", change);
    with_periods(alert, &[state.period_name(id)])
}

/// Names the periods that were held back. `last` is the alert of a failure that has just happened.
pub(super) fn digest(
    state: &EngineState,
    pipeline: &Name,
    job: &Name,
    incident: &Failing,
    last: Option<Alert>,
) -> Alert {
    let periods = names(state, pipeline, &incident.held_back);
    let verb = if incident.last.kind == "missing" { "did not report in time" } else { "failed" };
    let summary = format!("{pipeline}.{job} {verb} again in {}", span(&periods));
    let (output, facts) = last.map(|last| (last.detail, last.facts)).unwrap_or_default();
    let detail = lines([
        Some(format!("The last time: {}", incident.last.summary)),
        Some(format!("Since the last alert: {}.", listed(&periods))),
        output,
    ]);
    let period = state.period_name(&RunId::new(pipeline, incident.last.start));
    let why = Remedy::Why { pipeline: pipeline.clone(), job: job.clone(), period: period.clone() };
    let alert = Alert {
        pipeline: Some(pipeline.clone()),
        detail: Some(detail),
        command: Some(state.command(&why)),
        facts,
        ..Alert::new(&incident.last.kind, Severity::Critical, state.now(), summary)
    };
    with_periods(about(alert, job, incident, "digest").with("period", period), &periods)
}

/// One digest for several jobs.
pub(super) fn shared_digest(
    state: &EngineState,
    pipeline: &Name,
    jobs: &BTreeMap<Name, Failing>,
) -> Alert {
    let mut spans = Spans::default();
    jobs.values().flat_map(|it| it.held_back.iter()).for_each(|span| spans.add(span));
    let periods = names(state, pipeline, &spans);
    let job_names: Vec<_> = jobs.keys().map(Name::to_string).collect();
    let summary = format!(
        "{} of {pipeline} failed or did not report in {}",
        count(jobs.len(), "more job"),
        span(&periods)
    );
    let runs: Vec<_> = jobs.values().map(|it| RunId::new(pipeline, it.last.start)).collect();
    let alert = Alert {
        pipeline: Some(pipeline.clone()),
        blocked_imports: state.blocked_imports(runs.iter().zip(jobs.keys())),
        detail: Some(format!("Jobs: {}.\nPeriods: {}.", listed(&job_names), listed(&periods))),
        command: Some(state.command(&Remedy::Status)),
        ..Alert::new("failure", Severity::Critical, state.now(), summary)
    };
    let job_names = &job_names[..job_names.len().min(MAX_RERUNS_LISTED)];
    with_periods(alert.with("change", "digest").with("jobs", job_names), &periods)
}

/// The last alert of an incident. It names what was held back, and what still needs a rerun.
pub(super) fn ending(
    state: &EngineState,
    pipeline: &Name,
    job: &Name,
    incident: &Failing,
    ending: &Ending,
) -> Alert {
    // A run that has expired, or has succeeded in a version without the job, is no longer listed.
    let mut runs = state.listed(pipeline);
    runs.retain(|id| incident.failed.around(id.start).is_some());
    let reruns: Vec<_> = runs.iter().map(|id| state.period_name(id)).collect();
    let (change, news) = match ending {
        Ending::Recovered(Some(period)) => {
            ("recovered", format!("has recovered: it succeeded in {period}"))
        }
        Ending::Recovered(None) => ("recovered", "has recovered: a day without a failure".into()),
        Ending::Settled => ("closed", "has no failed period left".into()),
        Ending::Retired => ("closed", "was failing, and is no longer in the project".into()),
    };
    let mut summary = format!("{pipeline}.{job} {news}");
    let need = if incident.last.kind == "missing" { "a report" } else { "a rerun" };
    if !reruns.is_empty() {
        summary += &format!("; {need} is still needed for {}", span(&reruns));
    }
    let held_back = names(state, pipeline, &incident.held_back);
    let detail = lines([
        (!held_back.is_empty())
            .then(|| format!("Failed since the last alert: {}.", listed(&held_back))),
        (!reruns.is_empty()).then(|| format!("Still in need of {need}: {}.", listed(&reruns))),
    ]);
    let mut spans = incident.held_back.clone();
    let calendar = &state.pipelines()[pipeline].progress.calendar;
    runs.iter().for_each(|id| spans.add(calendar.first_ending_after(id.start)));
    let remedy = reruns.first().map(|period| Remedy::Why {
        pipeline: pipeline.clone(),
        job: job.clone(),
        period: period.clone(),
    });
    let alert = Alert {
        pipeline: Some(pipeline.clone()),
        blocked_imports: state.blocked_imports(runs.iter().map(|id| (id, job))),
        detail: Some(detail).filter(|text| !text.is_empty()),
        command: remedy.map(|remedy| state.command(&remedy)),
        ..Alert::new(&incident.last.kind, Severity::Info, state.now(), summary)
    };
    let alert = about(alert, job, incident, change)
        .with("unrepaired", &reruns[..reruns.len().min(MAX_RERUNS_LISTED)])
        .with("unrepaired_count", reruns.len());
    with_periods(alert, &names(state, pipeline, &spans))
}

fn about(alert: Alert, job: &Name, incident: &Failing, change: &str) -> Alert {
    alert
        .with("job", job)
        .with("incident", &incident.id)
        .with("change", change)
        .with("failures", incident.failures)
}

fn with_periods(mut alert: Alert, periods: &[String]) -> Alert {
    if let [first, .., last] = periods {
        alert = alert.with("first_period", first).with("last_period", last);
    }
    alert.with("periods", &periods[..periods.len().min(MAX_PERIODS_LISTED)])
}

fn names(state: &EngineState, pipeline: &Name, spans: &Spans) -> Vec<String> {
    let calendar = &state.pipelines()[pipeline].progress.calendar;
    let periods = spans.iter().flat_map(|span| calendar.overlapping(span.start, span.end));
    periods.map(|period| calendar.name(period)).collect()
}

fn span(periods: &[String]) -> String {
    match periods {
        [first, .., last] => format!("{} periods, from {first} to {last}", periods.len()),
        _ => periods.concat(),
    }
}

fn listed(names: &[String]) -> String {
    some_of(names.iter().cloned(), MAX_NAMED_IN_TEXT)
}

fn lines<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
