//! The words and facts of `stuck` alerts.

use tidegate_engine::{EngineState, Remedy};
use tidegate_model::{
    Alert, Severity,
    words::{count, some_of},
};

use super::Announced;
use crate::{
    PeriodRange,
    blockers::{BlockerKind, Cause, OfPipeline, Standstill},
    length,
};

/// These keep an alert within the size of a message.
const PIPELINES_LISTED: usize = 20;
const RANGES_LISTED: usize = 20;
const PIPELINES_NAMED: usize = 5;

type Waiting = OfPipeline<Vec<PeriodRange>>;

pub(super) fn stuck(
    state: &EngineState,
    found: &Standstill,
    cause: &Cause,
    told: &Announced,
    is_reminder: bool,
) -> Alert {
    let waiting = found.waiting.ranges(state);
    let runs = total(&waiting);
    let summary = format!(
        "{} {} stuck for {}: {}",
        count(runs, "run"),
        if runs == 1 { "has been" } else { "have been" },
        length(state.now() - told.since),
        cause.text
    );
    let next = match found.id.kind {
        kind if kind.is_deliberate() => {
            "There will be another alert only if more runs are held up."
        }
        BlockerKind::Paused => {
            "There will be a reminder each day. To stop its schedule for good, resume it with \
             `manual: true`."
        }
        _ => {
            "There will be a reminder each day, until these runs move or are skipped or cancelled."
        }
    };
    let period = cause.periods.first().map(|range| range.from.clone()).unwrap_or_default();
    let why = Remedy::Why {
        pipeline: cause.pipeline.clone(),
        job: cause.job.clone(),
        period: period.clone(),
    };
    // `why` says when it is safe to post or skip, and which of several cancelled jobs comes first.
    // `apply .` is right only in the project's folder, and once its files are mended.
    let remedy = match &cause.remedy {
        Some(Remedy::Apply) => &Remedy::Status,
        Some(Remedy::Post(_) | Remedy::Skip(_)) | None => &why,
        Some(_) if found.id.kind.is_deliberate() => &why,
        Some(remedy) => remedy,
    };
    let blocked_imports = found.blocked_imports(state);
    let severity = if blocked_imports.is_empty() { Severity::Warning } else { Severity::Critical };
    let alert = Alert {
        pipeline: Some(cause.pipeline.clone()),
        detail: Some(format!("Waiting: {}.\n{next}", describe(&waiting))),
        command: Some(state.command(remedy)),
        blocked_imports,
        ..Alert::new("stuck", severity, state.now(), summary)
    };
    with_facts(alert, told, if is_reminder { "reminder" } else { "opened" }, waiting)
        .with("cause", found.id.kind)
        .with("job", &cause.job)
        .with("period", period)
}

/// `others` are the causes that still last.
pub(super) fn over(state: &EngineState, last: &Announced, others: &[Standstill]) -> Alert {
    let freed = others.iter().fold(last.waiting.clone(), |rest, it| rest.without(&it.waiting));
    let still = last.waiting.clone().without(&freed).ranges(state);
    let detail = (!still.is_empty())
        .then(|| format!("Still waiting, for another reason: {}.", describe(&still)));
    let summary =
        format!("no longer in the way, after {}: {}", length(state.now() - last.since), last.text);
    let alert = Alert {
        pipeline: Some(last.pipeline.clone()),
        command: detail.as_ref().map(|_| state.command(&Remedy::Status)),
        detail,
        ..Alert::new("stuck", Severity::Info, state.now(), summary)
    };
    with_facts(alert, last, "recovered", still)
}

fn with_facts(alert: Alert, told: &Announced, change: &str, mut waiting: Vec<Waiting>) -> Alert {
    let runs = total(&waiting);
    waiting.truncate(PIPELINES_LISTED);
    waiting.iter_mut().for_each(|each| each.periods.truncate(RANGES_LISTED));
    alert
        .with("incident", &told.name)
        .with("change", change)
        .with("since", told.since)
        .with("runs", runs)
        .with("waiting", waiting)
}

fn total(waiting: &[Waiting]) -> usize {
    waiting.iter().flat_map(|each| &each.periods).map(|range| range.count).sum()
}

fn describe(waiting: &[Waiting]) -> String {
    let describe = |it: &Waiting| format!("{} {}", it.pipeline, PeriodRange::describe(&it.periods));
    some_of(waiting.iter().map(describe), PIPELINES_NAMED)
}
