//! The baselines' lines in `status`.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;
use tidegate_analysis::forecast::{Level, Status};
use tidegate_engine::{
    Reader,
    baselines::{BaselineForecast, WhatIf},
};
use tidegate_model::{Instant, Name};

use crate::commands::inspect::{
    place::Place,
    words::{one_line, seconds},
};

#[derive(Serialize)]
pub struct BaselineRow {
    pub pipeline: Name,
    baseline: Name,
    period: String,
    status: Status,
    due: Instant,
    /// `None` if it cannot finish until someone acts.
    expected_finish: Option<Instant>,
    margin_s: Option<f64>,
    cause: Option<String>,
    #[serde(skip)]
    pub line: Vec<String>,
}

/// Each unfinished baseline, or else its next period; the worst off first.
pub fn read(place: &Place, reader: &mut Reader) -> Result<Vec<BaselineRow>> {
    if reader.project().pipelines.iter().all(|pipeline| pipeline.baselines.is_empty()) {
        return Ok(Vec::new());
    }
    let mut forecasts =
        place.block_on(reader.forecast(place.store(), &WhatIf::default()))?.baselines;
    forecasts.sort_by_key(|forecast| Reverse(forecast.level));
    Ok(forecasts.iter().map(|forecast| row(reader, forecast)).collect())
}

fn row(reader: &Reader, forecast: &BaselineForecast) -> BaselineRow {
    let (instance, level) = (&forecast.instance, forecast.level);
    let (period, when) =
        (reader.period_name(&instance.run()), |at| reader.when(&instance.pipeline, at));
    let margin_s = forecast.expected.map(|finish| (instance.alert_at - finish).as_seconds_f64());
    let cause =
        forecast.cause.as_ref().filter(|_| level != Level::Safe).map(|cause| cause.text.clone());
    let verdict = match level {
        Level::Safe => "safe for",
        Level::Warning => "AT RISK for",
        Level::BreachPredicted => "WILL MISS",
        Level::Breached => "HAS MISSED",
    };
    let outlook = [
        forecast.expected.map(|finish| format!("expected {}", when(finish))),
        margin_s
            .filter(|_| level == Level::Safe)
            .map(|margin| format!("{} to spare", seconds(margin))),
        cause.as_deref().map(one_line),
        instance.acknowledged.as_ref().map(|by| format!("acknowledged by {}", one_line(&by.actor))),
    ];
    BaselineRow {
        line: vec![
            format!("{}.{}", instance.pipeline, instance.baseline),
            period.clone(),
            format!("{verdict} {}", when(instance.due)),
            outlook.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ],
        pipeline: instance.pipeline.clone(),
        baseline: instance.baseline.clone(),
        period,
        status: level.status(),
        due: instance.due,
        expected_finish: forecast.expected,
        margin_s,
        cause,
    }
}
