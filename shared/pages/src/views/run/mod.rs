//! One run as a Gantt chart: what happened, what is forecast, and the deadlines.

mod gantt;
mod lanes;

use std::collections::BTreeSet;

use maud::{Markup, html};
use tidegate_analysis::forecast::JobRun;
use tidegate_engine::Selection;
use tidegate_insight::{
    QueryError,
    baselines::Instance,
    forecast::{BaselineForecast, Prediction},
    timeline::{Explanation, Timeline},
    view::RunView,
};
use tidegate_model::{Instant, Name};
use tidegate_store::{RunId, Store};

use super::baselines::status_badge;
use crate::{
    Page, Result, Site,
    mark::{Mark, Tone, tally},
    words::{seconds, table},
};

/// One baseline in this run.
struct Deadline<'a> {
    instance: Instance,
    forecast: Option<&'a BaselineForecast>,
    finished: Option<Instant>,
    /// Its jobs in this run.
    key_path: BTreeSet<Name>,
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn run(&mut self, page: &Page) -> Result<Markup> {
        let id = match self.named_run(page)? {
            Some(id) => Some(id),
            None => self.latest_runs(&page.pipeline, 1).await?.pop(),
        };
        let Some(id) = id else { return Ok(html! { p { "No period has opened." } }) };
        let run = self.reader.run(self.store, &id).await?;
        let causes = match &run {
            Some(run) if run.succeeded => html! {},
            _ => {
                let why =
                    self.reader.why(self.store, &Selection { run: id.clone(), job: None }).await?;
                self.causes(&why)
            }
        };
        let chart = match &run {
            Some(run) => self.timeline(page, run).await?,
            None => html! {},
        };
        let period = self.reader.period_name(&id);
        Ok(html! {
            div.tools { (self.finder(&page.clone().at(&period))) (self.neighbours(&id)?) }
            p.lead {
                (period) " "
                @match &run {
                    Some(run) => (tally(run.jobs.iter().map(Mark::of_view))),
                    None => (Tone::Idle.badge("not opened")),
                }
            }
            (chart)
            (causes)
        })
    }

    fn neighbours(&self, id: &RunId) -> Result<Markup> {
        let calendar = self.calendar(&id.pipeline)?;
        let period = calendar.first_ending_after(id.start);
        let href = |period| self.href(&Page::run(&id.pipeline, &calendar.name(period)));
        Ok(html! {
            @if let Some(href) = href(calendar.previous(period)) { a href=(href) { "← Previous period" } }
            @if let Some(href) = href(calendar.next(period)) { a href=(href) { "Next period →" } }
        })
    }

    async fn timeline(&mut self, page: &Page, run: &RunView) -> Result<Markup> {
        let prediction = if run.succeeded { None } else { Some(self.prediction().await?) };
        let deadlines = self.deadlines(run, prediction.as_deref()).await?;
        let whole = self.reader.explain(self.store, &run.id, None).await?;
        let bars = prediction.iter().flat_map(|each| &each.open_jobs);
        let bars: Vec<_> = bars.filter(|bar| RunId::from(&bar.job) == run.id).collect();

        let mut key: BTreeSet<_> =
            deadlines.iter().flat_map(|each| each.key_path.clone()).collect();
        if deadlines.is_empty() {
            key = self
                .key_path(run, bars.iter().filter(|bar| bar.on_key_path).map(|bar| &bar.job))
                .await?;
        }
        if key.is_empty() {
            key = own_jobs(&whole.timeline, run);
        }
        let spans = self.reader.run_spans(self.store, &run.id).await?;
        let mut lanes = lanes::of(run, spans, &bars, self.reader.now());
        lanes.retain(|lane| page.finds(&lane.job));
        for lane in &mut lanes {
            lane.key = key.contains(&lane.job);
        }
        let all = lanes.len();
        lanes::choose(&mut lanes);

        let rows = deadlines.iter().map(|deadline| self.deadline_row(deadline));
        let instances: Vec<_> = deadlines.iter().map(|each| &each.instance).collect();
        Ok(html! {
            (table("Baselines", &["Baseline", "Status", "Finish", "Alert time", "Due"], rows))
            h2 { "Timeline" }
            @if whole.finished { p { (time_spent(&whole)) } }
            (self.left_out(lanes.len(), all, "those in trouble, the key path, then the longest"))
            (self.gantt(run, &lanes, &instances)?)
        })
    }

    /// A forecast's path begins now, so the finished jobs that led up to it are added.
    async fn key_path(
        &mut self,
        run: &RunView,
        ahead: impl Iterator<Item = &JobRun>,
    ) -> Result<BTreeSet<Name>> {
        let own: Vec<_> =
            ahead.filter(|job| RunId::from(*job) == run.id).map(|job| job.job.clone()).collect();
        let first = Vec::from_iter(
            run.jobs.iter().find(|job| own.first() == Some(&job.name)).map(|job| job.index),
        );
        let past =
            self.reader.deciding_jobs(self.store, &run.id, &first, self.reader.now()).await?;
        Ok(own_jobs(&past, run).into_iter().chain(own).collect())
    }

    async fn deadlines<'a>(
        &mut self,
        run: &RunView,
        prediction: Option<&'a Prediction>,
    ) -> Result<Vec<Deadline<'a>>> {
        let mut deadlines = Vec::new();
        for baseline in &run.pipeline.baselines {
            let mut forecasts = prediction.iter().flat_map(|each| &each.baselines);
            let forecast = forecasts.find(|each| {
                each.instance.run() == run.id && each.instance.baseline == baseline.name
            });
            if let Some(ahead) = forecast {
                let key_path = self.key_path(run, ahead.key_path.iter()).await?;
                deadlines.push(Deadline {
                    instance: ahead.instance.clone(),
                    forecast,
                    finished: None,
                    key_path,
                });
                continue;
            }
            let past = match self.reader.explain(self.store, &run.id, Some(&baseline.name)).await {
                // The active version no longer has it.
                Err(QueryError::Unknown { .. }) => continue,
                past => past?,
            };
            let finished = past.finished.then_some(past.timeline.end);
            let key_path = own_jobs(&past.timeline, run);
            deadlines.extend(past.instance.map(|instance| Deadline {
                instance,
                forecast,
                finished,
                key_path,
            }));
        }
        Ok(deadlines)
    }

    fn deadline_row(&self, Deadline { instance, forecast, finished, .. }: &Deadline) -> Markup {
        html! {
            th scope="row" { (instance.baseline) }
            td { (status_badge(instance, *forecast, *finished)) }
            td { (self.finish(instance, *forecast, *finished)) }
            td { (self.reader.when(&instance.pipeline, instance.alert_at)) }
            td { (self.reader.when(&instance.pipeline, instance.due)) }
        }
    }
}

fn own_jobs(timeline: &Timeline, run: &RunView) -> BTreeSet<Name> {
    let own = timeline.jobs.iter().filter(|job| job.run == run.id);
    own.filter_map(|job| job.label.job.clone()).collect()
}

fn time_spent(whole: &Explanation) -> String {
    let length = whole.timeline.end - whole.timeline.opened;
    let shares = whole.total.named(length.as_seconds_f64() / 100.0);
    let parts: Vec<_> = shares.map(|(time, what)| format!("{} {what}", seconds(time))).collect();
    let colon = if parts.is_empty() { "" } else { ": " };
    format!("It first succeeded {} after it opened{colon}{}.", length.rounded(), parts.join(", "))
}
