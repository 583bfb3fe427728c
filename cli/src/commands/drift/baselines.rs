//! How a change moves baselines: both versions are simulated as `tidegate simulate` would.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use tidegate_analysis::forecast::{Order, Status};
use tidegate_insight::simulate::{PlayedBaseline, SimulationPlan};
use tidegate_model::{Calendar, Instant, Millis, Name, Pipeline, Project};

use super::durations::Durations;
use crate::{baseline_status::job_names, span::Span};

/// A baseline whose finish or status changes, or that is new or gone.
#[derive(Serialize)]
pub struct Moved {
    pub pipeline: Name,
    pub baseline: Name,
    pub before: Option<Predicted>,
    pub after: Option<Predicted>,
    pub refused: bool,
}

/// The worst of a baseline's periods.
#[derive(Serialize)]
pub struct Predicted {
    pub status: Status,
    /// For people: `05:20`.
    #[serde(skip)]
    pub finish: String,
    /// Both are `None` if it never finishes.
    pub finish_after_period_s: Option<f64>,
    pub margin_s: Option<f64>,
    pub key_path: Vec<String>,
}

pub fn compare(
    before: &Project,
    after: &Project,
    durations: &mut Durations,
    now: Instant,
) -> Result<Vec<Moved>> {
    let mut earlier = predict(before, durations, now)
        .context("cannot simulate the baselines of the earlier version")?;
    let later = predict(after, durations, now).context("cannot simulate the baselines")?;
    let mut pairs: Vec<_> =
        later.into_iter().map(|(key, after)| (earlier.remove(&key), Some(after), key)).collect();
    pairs.extend(earlier.into_iter().map(|(key, before)| (Some(before), None, key)));
    let figures = |one: &Option<Predicted>| {
        one.as_ref().map(|one| (one.status, one.finish_after_period_s, one.margin_s))
    };
    let status = |one: &Option<Predicted>| one.as_ref().map_or(Status::Safe, |one| one.status);
    pairs.retain(|(before, after, _)| figures(before) != figures(after));
    let moved = |(before, after, (pipeline, baseline))| Moved {
        pipeline,
        baseline,
        refused: status(&after) > status(&before),
        before,
        after,
    };
    Ok(pairs.into_iter().map(moved).collect())
}

/// By pipeline and baseline.
fn predict(
    project: &Project,
    durations: &mut Durations,
    now: Instant,
) -> Result<BTreeMap<(Name, Name), Predicted>> {
    if project.pipelines.iter().all(|pipeline| pipeline.baselines.is_empty()) {
        return Ok(BTreeMap::new());
    }
    let (mut project, history) = durations.costs(project)?;
    // `since` is dropped, so that a pipeline that begins next month is checked too.
    for pipeline in &mut project.pipelines {
        std::sync::Arc::make_mut(pipeline).since = None;
    }
    // The slowest pipeline's period can hold too many of the fastest one's.
    let one_day = Span { period: Some("yesterday".into()), ..Span::default() };
    let runs =
        Span::default().runs_of(&project, now).or_else(|_| one_day.runs_of(&project, now))?;
    let mut played =
        SimulationPlan::new(&project, &runs, &history, now)?.play(Order::Priority).baselines;
    played.sort_by_key(|one| (one.status, std::cmp::Reverse(one.margin())));
    let mut worst = BTreeMap::new();
    for one in &played {
        if let Some(pipeline) = project.pipeline(&one.instance.pipeline) {
            worst.insert(
                (pipeline.name.clone(), one.instance.baseline.clone()),
                describe(one, pipeline),
            );
        }
    }
    Ok(worst)
}

fn describe(played: &PlayedBaseline, pipeline: &Pipeline) -> Predicted {
    let period = played.instance.period;
    let day = Millis::days(1);
    let finish = match played.finish {
        None => "never".into(),
        Some(at) if pipeline.schedule.mean_period() >= day && at - pipeline.opens(period) < day => {
            Calendar::new(pipeline.schedule.clone()).clock(at)
        }
        Some(at) => format!("{} after its period", at - period.end),
    };
    Predicted {
        status: played.status,
        finish,
        finish_after_period_s: played.finish.map(|at| (at - period.end).as_seconds_f64()),
        margin_s: played.margin().map(Millis::as_seconds_f64),
        key_path: job_names(&played.key_path, &pipeline.name),
    }
}
