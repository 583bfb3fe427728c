//! Baselines: how the unfinished ones will end, and how the past ones did.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};
use tidegate_analysis::forecast::{Level, Status};
use tidegate_insight::{baselines::Instance, forecast::BaselineForecast};
use tidegate_model::{Instant, Millis};
use tidegate_store::Store;

use crate::{
    Result, Site,
    mark::Tone,
    words::{signed, table},
};

/// The on-time record looks back over this many periods.
const RECORD_PERIODS: usize = 30;

/// The forecast status of an instance or, with no forecast, the one that it ended with.
pub fn status_badge(
    instance: &Instance,
    forecast: Option<&BaselineForecast>,
    finished: Option<Instant>,
) -> Markup {
    let status = match forecast.map(|forecast| forecast.level) {
        Some(Level::BreachPredicted) => return Tone::Bad.badge("breach predicted"),
        Some(level) => level.status(),
        None => instance.status(finished),
    };
    let tone = match status {
        Status::Safe => Tone::Good,
        Status::Warning => Tone::Warn,
        Status::Breached => Tone::Bad,
    };
    tone.badge(status.as_str())
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn baselines(&mut self) -> Result<Markup> {
        let project = self.reader.project().clone();
        let mut settled = BTreeMap::<_, Vec<_>>::new();
        if project.pipelines.iter().all(|pipeline| pipeline.baselines.is_empty()) {
            return Ok(html! {});
        }
        for pipeline in project.pipelines.iter().filter(|each| !each.baselines.is_empty()) {
            let limit = RECORD_PERIODS * pipeline.baselines.len();
            for past in self.reader.settled_instances(self.store, &pipeline.name, limit).await? {
                settled
                    .entry((past.pipeline.clone(), past.baseline.clone()))
                    .or_default()
                    .push(past);
            }
        }
        let prediction = self.prediction().await?;
        let mut ahead: Vec<_> = prediction.baselines.iter().collect();
        ahead.sort_by_key(|forecast| Reverse(forecast.level));
        let mut rows = Vec::new();
        for forecast in &ahead {
            let key = (forecast.instance.pipeline.clone(), forecast.instance.baseline.clone());
            let past = settled.get(&key).map_or(&[][..], Vec::as_slice);
            rows.push(self.baseline_row(&forecast.instance, Some(forecast), past));
        }
        // A baseline with nothing ahead, as in a manual pipeline, shows its latest period.
        for ((pipeline, name), past) in &settled {
            let same = |each: &Instance| (&each.pipeline, &each.baseline) == (pipeline, name);
            if !ahead.iter().any(|forecast| same(&forecast.instance)) {
                rows.push(self.baseline_row(&past[0], None, past));
            }
        }
        let columns = ["Baseline", "Period", "Status", "Finish", "Due", "On time"];
        Ok(table("Baselines", &columns, rows))
    }

    fn baseline_row(
        &self,
        instance: &Instance,
        forecast: Option<&BaselineForecast>,
        past: &[Instance],
    ) -> Markup {
        let label = self.reader.label(&instance.run(), None);
        let on_time = past.iter().filter(|each| each.status(each.finished_at) != Status::Breached);

        html! {
            th scope="row" { (instance.pipeline) "." (instance.baseline) }
            td.period { (self.link(&label, &label.period)) }
            td {
                (status_badge(instance, forecast, instance.finished_at))
                @if let Some(cause) = forecast.and_then(BaselineForecast::blamed) {
                    @let job = self.reader.job_label(&cause.job);
                    div.detail { (self.link(&job, &cause.text)) }
                }
                @if let Some(by) = &instance.acknowledged {
                    div.detail { "Acknowledged " (signed(by, self.reader.now())) }
                }
            }
            td { (self.finish(instance, forecast, instance.finished_at)) }
            td.period {
                (self.reader.when(&instance.pipeline, instance.due))
                @if let Ok(calendar) = self.reader.calendar(&instance.pipeline) {
                    div.detail { (calendar.schedule().zone_name()) }
                }
            }
            td.period { @if !past.is_empty() { (on_time.count()) " of " (past.len()) } }
        }
    }

    /// When an instance will finish or has, and how that compares with its committed time.
    pub(super) fn finish(
        &self,
        instance: &Instance,
        forecast: Option<&BaselineForecast>,
        finished: Option<Instant>,
    ) -> Markup {
        let when = |at| self.reader.when(&instance.pipeline, at);
        let minutes = |at: Instant| {
            let length = (at - instance.due).max(instance.due - at);
            if length.0 < 120_000 { length } else { Millis::minutes(length.0 / 60_000) }
        };
        html! {
            @match forecast.map_or(finished, |forecast| forecast.expected) {
                None => { @if forecast.is_some() { span.period { "needs a repair" } } @else { "unfinished" } }
                Some(at) => {
                    span.period { @if forecast.is_some() { "about " } (when(at)) }
                    div.detail {
                        (minutes(at).rounded()) @if at > instance.due { " late" } @else { " to spare" }
                    }
                }
            }
        }
    }
}
