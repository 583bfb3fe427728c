//! One run as a Gantt chart: what happened, what is forecast, and the deadlines.

mod gantt;
mod lanes;

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use tidegate_analysis::forecast::{JobRun, Part};
use tidegate_engine::Selection;
use tidegate_insight::{
    baselines::{BaselineForecast, Explanation, Instance, Prediction},
    view::{JobView, RunView},
};
use tidegate_model::{Instant, JobIx, Millis, Name};
use tidegate_store::{AttemptRecord, RunId, Store};

use super::baselines::{level_badge, status_badge};
use crate::{
    Error, Page, Site,
    mark::{Mark, Tone, tally},
    page::View,
    words::table,
};

/// One baseline in this run.
struct Deadline<'a> {
    instance: Instance,
    forecast: Option<&'a BaselineForecast>,
    finished: Option<Instant>,
    key_path: Vec<JobRun>,
}

fn chain(explanation: &Explanation) -> Vec<JobRun> {
    let parts = explanation.split.parts.iter();
    parts.map(|part| explanation.past.traces[part.trace].job.clone()).collect()
}

/// A forecast's path begins now. What made it late is often a job that has finished since.
fn add_past(key: &mut BTreeSet<Name>, run: &RunView, records: &[AttemptRecord]) {
    let ends: BTreeMap<_, _> = records.iter().map(|each| (&each.job, each.finished_at)).collect();
    let needs =
        |job: JobIx| run.pipeline.job(job).needs.iter().map(|input| &run.jobs[input.index()]);
    let last_input = |job: &&JobView| {
        let done = needs(job.index).all(|input| input.valid);
        needs(job.index).filter(|_| done).max_by_key(|input| ends.get(&input.name))
    };
    let heads = run.jobs.iter().filter(|job| !job.valid && key.contains(&job.name));
    for head in heads.collect::<Vec<_>>() {
        key.extend(std::iter::successors(Some(head), last_input).map(|job| job.name.clone()));
    }
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn run(&mut self, page: &Page) -> Result<Markup, Error> {
        let id = match self.named_run(page)? {
            Some(id) => Some(id),
            None => self.latest_runs(&page.pipeline, 1).await?.pop(),
        };
        let Some(id) = id else { return Ok(html! { p { "No period has opened." } }) };
        let run = self.reader.view(self.store, std::slice::from_ref(&id)).await?.pop();
        let causes = match &run {
            Some(run) if run.succeeded => html! {},
            _ => {
                let why = self.why(&Selection { run: id.clone(), job: None }).await?;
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

    fn neighbours(&self, id: &RunId) -> Result<Markup, Error> {
        let calendar = self.calendar(&id.pipeline)?;
        let period = calendar.first_ending_after(id.start);
        let href =
            |period| self.href(&Page::of(View::Run, &id.pipeline).at(&calendar.name(period)));
        Ok(html! {
            @if let Some(href) = href(calendar.previous(period)) { a href=(href) { "← Previous period" } }
            @if let Some(href) = href(calendar.next(period)) { a href=(href) { "Next period →" } }
        })
    }

    async fn timeline(&mut self, page: &Page, run: &RunView) -> Result<Markup, Error> {
        let prediction = if run.succeeded { None } else { Some(self.prediction().await?) };
        let deadlines = self.deadlines(run, prediction.as_deref()).await?;
        let whole = self.reader.explain(self.store, &run.id, None).await?.ok();
        let own = |job: &JobRun| RunId::from(job) == run.id;
        let bars = prediction.iter().flat_map(|each| &each.open_jobs);
        let bars: Vec<_> = bars.filter(|bar| own(&bar.job)).collect();
        let mut path: Vec<_> = deadlines.iter().flat_map(|each| each.key_path.clone()).collect();
        if deadlines.is_empty() {
            path.extend(bars.iter().filter(|bar| bar.on_key_path).map(|bar| bar.job.clone()));
        }
        if path.is_empty() {
            path.extend(whole.iter().flat_map(chain));
        }
        let mut key: BTreeSet<Name> = path.into_iter().filter(own).map(|job| job.job).collect();
        let records = self.reader.attempts(self.store, &run.id, None).await?;
        add_past(&mut key, run, &records);

        let live = self.reader.live_attempts(self.store).await?;
        let mut lanes = lanes::of(run, &records, &live, &bars, self.reader.now());
        lanes.retain(|lane| page.finds(&lane.job));
        lanes.iter_mut().for_each(|lane| lane.key = key.contains(&lane.job));
        let all = lanes.len();
        lanes::choose(&mut lanes);
        let rows = deadlines.iter().map(|deadline| self.deadline_row(deadline));
        let instances: Vec<_> = deadlines.iter().map(|each| &each.instance).collect();
        Ok(html! {
            (table("Baselines", &["Baseline", "Status", "Finish", "Alert time", "Due"], rows))
            h2 { "Timeline" }
            @if let Some(whole) = whole.filter(|whole| whole.finished) { p { (time_spent(&whole)) } }
            (self.left_out(lanes.len(), all, "those in trouble, the key path, then the longest"))
            (self.gantt(run, &lanes, &instances)?)
        })
    }

    async fn deadlines<'a>(
        &mut self,
        run: &RunView,
        prediction: Option<&'a Prediction>,
    ) -> Result<Vec<Deadline<'a>>, Error> {
        let mut deadlines = Vec::new();
        for baseline in &run.pipeline.baselines {
            let forecast = prediction.iter().flat_map(|each| &each.baselines).find(|each| {
                each.instance.run() == run.id && each.instance.baseline == baseline.name
            });
            if let Some(ahead) = forecast {
                let (instance, key_path) = (ahead.instance.clone(), ahead.key_path.clone());
                deadlines.push(Deadline { instance, forecast, finished: None, key_path });
            } else if let Ok(past) =
                self.reader.explain(self.store, &run.id, Some(&baseline.name)).await?
            {
                let (finished, key_path) = (past.finished.then_some(past.past.now), chain(&past));
                deadlines.extend(past.instance.map(|instance| Deadline {
                    instance,
                    forecast,
                    finished,
                    key_path,
                }));
            }
        }
        Ok(deadlines)
    }

    fn deadline_row(&self, Deadline { instance, forecast, finished, .. }: &Deadline) -> Markup {
        html! {
            th scope="row" { (instance.baseline) }
            td {
                @match forecast {
                    Some(forecast) => (level_badge(forecast.level)),
                    None => (status_badge(instance.status(*finished))),
                }
            }
            td { (self.finish(instance, *forecast, *finished)) }
            td { (self.reader.when(&instance.pipeline, instance.alert_at)) }
            td { (self.reader.when(&instance.pipeline, instance.due)) }
        }
    }
}

fn time_spent(whole: &Explanation) -> String {
    let total = |of: fn(&Part) -> Millis| whole.split.total(of);
    let parts = [
        (total(|part| part.usual + part.slow), "running"),
        (total(|part| part.slots), "waiting for slots"),
        (total(|part| part.input), "waiting for input"),
        (total(|part| part.worker), "waiting for a worker"),
        (total(|part| part.retries), "on retries"),
    ];
    let length = whole.split.end - whole.past.opened;
    let notable = parts.iter().filter(|(time, _)| *time * 100 > length);
    let parts: Vec<_> = notable.map(|(time, what)| format!("{} {what}", time.rounded())).collect();
    let colon = if parts.is_empty() { "" } else { ": " };
    format!("It first succeeded {} after it opened{colon}{}.", length.rounded(), parts.join(", "))
}
