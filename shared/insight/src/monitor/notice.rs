//! What a baseline's alerts say.

use std::collections::BTreeSet;

use tidegate_analysis::forecast::{Change, Level, Outlook};
use tidegate_engine::{EngineState, Remedy};
use tidegate_model::{Alert, Instant, Millis, Period, Severity, words::some_of};

use crate::{baselines::Instance, forecast::AtFault};

const MAX_KEY_PATH_LISTED: usize = 50;
const MAX_KEY_PATH_IN_TEXT: usize = 12;

/// A change of an incident. Its alert is built only if it does not go into a digest.
pub(super) struct IncidentUpdate<T> {
    pub instance: Instance,
    pub change: Change,
    pub source: T,
}

/// The part of a forecast that an alert reports.
pub(super) struct AlertFacts<'a> {
    pub level: Level,
    pub outlook: &'a Outlook,
    pub cause: Option<AtFault>,
    pub retry_by: Option<Instant>,
    pub key_path: Vec<String>,
}

fn about(state: &EngineState, instance: &Instance, severity: Severity, text: &str) -> Alert {
    let outline = state.active_outline(&instance.pipeline);
    let baseline = outline
        .and_then(|outline| outline.baselines.iter().find(|each| each.name == instance.baseline));
    let summary = format!("baseline {}.{} {text}", instance.pipeline, instance.baseline);
    let alert = Alert {
        pipeline: Some(instance.pipeline.clone()),
        owner: baseline.and_then(|baseline| baseline.owner.clone()),
        ..Alert::new("baseline", severity, state.now(), summary)
    };
    alert.with("baseline", &instance.baseline)
}

fn about_period(
    state: &EngineState,
    instance: &Instance,
    severity: Severity,
    text: &str,
    change: Change,
    finish: Option<Instant>,
) -> Alert {
    let period = state.period_name(&instance.run());
    let margin = finish.map(|finish| instance.alert_at - finish);
    about(state, instance, severity, &format!("for {period} {text}"))
        .with("incident", format!("{}.{}/{period}", instance.pipeline, instance.baseline))
        .with("period", period)
        .with("change", change)
        .with("status", instance.status(finish))
        .with("alert_at", instance.alert_at)
        .with("due", instance.due)
        .with("margin_s", margin.map(Millis::as_seconds_f64))
        .with("margin_minutes", margin.map(minutes))
}

/// The time in the pipeline's zone, with the date unless it is that of the deadline.
fn clock(state: &EngineState, instance: &Instance, at: Instant) -> String {
    state.pipelines()[&instance.pipeline].progress.calendar.clock_near(at, instance.due)
}

/// An incident has opened or got worse, or the forecast is safe again.
pub(super) fn forecast_notice(
    state: &EngineState,
    instance: &Instance,
    change: Change,
    facts: &AlertFacts,
) -> Alert {
    let AlertFacts { level, outlook, cause, retry_by, key_path } = facts;
    let due = clock(state, instance, instance.due);
    let (severity, mut text) = match level {
        Level::Safe => (Severity::Info, format!("has recovered, and is on course for {due}")),
        Level::Warning => (Severity::Warning, format!("is at risk for {due}")),
        Level::BreachPredicted => (Severity::Critical, format!("will miss {due}")),
        Level::Breached => (Severity::Critical, format!("has missed {due}")),
    };
    if let Some(expected) = outlook.expected {
        text += &format!(" (margin {} min)", minutes(instance.alert_at - expected));
    }
    let cause = cause.as_ref().filter(|_| *level != Level::Safe);
    if let Some(cause) = cause {
        text += &format!(": {}", cause.text);
    }
    let mut alert = about_period(state, instance, severity, &text, change, outlook.expected);
    alert.detail = Some(forecast_detail(state, instance, facts));
    alert.command = cause.map(|cause| state.command(&cause.remedy));
    alert
        .with("predicted", *level != Level::Breached)
        .with("expected_finish", outlook.expected)
        .with("p90_finish", outlook.p90)
        .with("chance", (outlook.chance * 100.0).round() / 100.0)
        .with("job", cause.map(|cause| &cause.job.job))
        .with("job_pipeline", cause.map(|cause| &cause.job.pipeline))
        .with("job_period", cause.map(|cause| state.period_name(&(&cause.job).into())))
        .with("retry_by", retry_by)
        .with("key_path", &key_path[..key_path.len().min(MAX_KEY_PATH_LISTED)])
        .with("key_path_jobs", key_path.len())
}

fn forecast_detail(state: &EngineState, instance: &Instance, facts: &AlertFacts) -> String {
    let outlook = facts.outlook;
    let clock = |at| clock(state, instance, at);
    let mut lines = vec![match outlook.expected.zip(outlook.p90) {
        Some((expected, p90)) => format!(
            "Expected at {}, and by {} nine times in ten. The chance of making it is {:.0}%.",
            clock(expected),
            clock(p90),
            outlook.chance * 100.0
        ),
        None => "It cannot finish until someone acts.".into(),
    }];
    lines.extend(outlook.slowdown.map(|factor| {
        format!("Jobs so far have been slow, so the rest are expected to take {factor:.1} times as long as usual.")
    }));
    if let (Some(cause), Level::Warning | Level::BreachPredicted) = (&facts.cause, facts.level) {
        lines.push(match facts.retry_by {
            Some(at) => {
                format!("If {} starts afresh by {}, it still makes it.", cause.next, clock(at))
            }
            None => {
                format!("It is too late for a fresh start of {} to make it.", cause.next)
            }
        });
    }
    lines.push(format!(
        "Key path: {}.",
        some_of(facts.key_path.iter().cloned(), MAX_KEY_PATH_IN_TEXT)
    ));
    lines.push(format!(
        "Times are in {}.",
        state.pipelines()[&instance.pipeline].progress.calendar.schedule().zone_name()
    ));
    lines.join("\n")
}

pub(super) fn closing_notice(state: &EngineState, update: &IncidentUpdate<()>) -> Alert {
    let instance = &update.instance;
    let change = update.change;
    let finish = instance.finished_at.unwrap_or(state.now());
    let at = clock(state, instance, finish);
    let due = clock(state, instance, instance.due);
    let margin = minutes(instance.alert_at - finish);
    let (severity, text) = match change {
        Change::FinishedLate => (
            Severity::Warning,
            format!("finished at {at}, {} after {due}", (finish - instance.due).rounded()),
        ),
        _ => (Severity::Info, format!("has recovered: it finished at {at}, in time for {due}")),
    };
    let mut alert = about_period(
        state,
        instance,
        severity,
        &format!("{text} (margin {margin} min)"),
        change,
        Some(finish),
    );
    let period = state.period_name(&instance.run());
    alert.command = Some(state.command(&Remedy::Explain {
        pipeline: instance.pipeline.clone(),
        baseline: instance.baseline.clone(),
        period,
    }));
    alert.with("predicted", false).with("finished_at", finish)
}

/// One alert for many periods of the baseline of `any`.
pub(super) fn digest_alert(
    state: &EngineState,
    any: &Instance,
    periods: &BTreeSet<Period>,
) -> Alert {
    let progress = &state.pipelines()[&any.pipeline].progress;
    let names: Vec<_> = periods.iter().map(|period| progress.calendar.name(*period)).collect();
    let span = match &names[..] {
        [first, .., last] => format!("{} periods, {first} to {last}", names.len()),
        _ => names.concat(),
    };
    let mut alert = about(state, any, Severity::Critical, &format!("has fallen behind for {span}"));
    let pipeline = any.pipeline.clone();
    alert.command = Some(state.command(&match progress.paused {
        Some(_) => Remedy::Resume(pipeline),
        None => Remedy::ShowBaseline { pipeline, baseline: any.baseline.clone() },
    }));
    alert.with("change", "digest").with("periods", names)
}

/// Closes a digest.
pub(super) fn caught_up_notice(state: &EngineState, any: &Instance) -> Alert {
    about(state, any, Severity::Info, "has recovered: its late periods have caught up")
        .with("change", "caught_up")
}

/// Rounded down, so that any lateness shows as a negative margin.
fn minutes(margin: Millis) -> i64 {
    margin.0.div_euclid(Millis::minutes(1).0)
}
