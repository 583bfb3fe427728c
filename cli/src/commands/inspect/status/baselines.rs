//! The baselines' lines in `status`.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;
use tidegate_analysis::forecast::Level;
use tidegate_insight::{
    Reader,
    forecast::{BaselineForecast, WhatIf},
};

use crate::{backend::Backend, baseline_status::BaselineStatus, words::one_line};

#[derive(Serialize)]
pub struct BaselineRow {
    #[serde(flatten)]
    pub baseline: BaselineStatus,
    #[serde(skip)]
    pub line: Vec<String>,
}

/// Each unfinished baseline, or else its next period; the worst off first.
pub fn read(backend: &Backend, reader: &mut Reader) -> Result<Vec<BaselineRow>> {
    if reader.project().pipelines.iter().all(|pipeline| pipeline.baselines.is_empty()) {
        return Ok(Vec::new());
    }
    let mut forecasts = backend.block_on(reader.forecast(backend, &WhatIf::default()))?.baselines;
    forecasts.sort_by_key(|forecast| Reverse(forecast.level));
    Ok(forecasts.iter().map(|forecast| row(reader, forecast)).collect())
}

fn row(reader: &Reader, forecast: &BaselineForecast) -> BaselineRow {
    let instance = &forecast.instance;
    let level = forecast.level;
    let baseline = BaselineStatus::forecast(reader, forecast);
    let when = |at| reader.when(&instance.pipeline, at);
    let verdict = match level {
        Level::Safe => "safe for",
        Level::Warning => "AT RISK for",
        Level::BreachPredicted => "WILL MISS",
        Level::Breached => "HAS MISSED",
    };
    let outlook = [
        forecast.expected.map(|finish| format!("expected {}", when(finish))),
        (level == Level::Safe).then(|| format!("margin {}", baseline.margin())),
        baseline.outlook.as_ref().and_then(|outlook| outlook.cause.as_deref()).map(one_line),
        instance.acknowledged.as_ref().map(|by| format!("acknowledged by {}", one_line(&by.actor))),
    ];
    BaselineRow {
        line: vec![
            baseline.name(),
            baseline.period.clone(),
            format!("{verdict} {}", when(instance.due)),
            outlook.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ],
        baseline,
    }
}
