//! λ against the period, now and over time.

use maud::{Markup, html};
use tidegate_analysis::drift::{Point, Report, Verdict, words};
use tidegate_insight::drift;
use tidegate_model::Millis;
use tidegate_store::Store;

use crate::{
    Page, Result, Site,
    chart::{Plot, TimeScale, legend, line_sample},
    mark::Tone,
    page::View,
    words::count,
};

const MAX_PIPELINES: usize = 40;

fn share(report: &Report) -> f64 {
    report.lambda_s.unwrap_or_default() / report.period_s
}

pub fn verdict_badge(report: &Report) -> Markup {
    let (tone, word) = match report.verdict {
        Verdict::Unstable => (Tone::Bad, "unstable"),
        _ => (Tone::Good, "stable"),
    };
    let guess = if report.rests_on_guesses { ", guessed" } else { "" };
    tone.badge(&format!("{word}, λ {:.0}% of period{guess}", share(report) * 100.0))
}

/// Text in which backticks mark code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

impl<S: Store> Site<'_, S> {
    pub(super) async fn drift(&mut self) -> Result<Markup> {
        let reports = self.drift_reports().await?;
        let mut cyclic: Vec<_> = reports.iter().filter(|each| each.lambda_s.is_some()).collect();
        cyclic.sort_by(|a, b| share(b).total_cmp(&share(a)));
        let mut sections = Vec::new();
        for report in cyclic.iter().take(MAX_PIPELINES) {
            let name = self.reader.names().stored(&report.pipeline);
            let history = drift::record(self.store, &name).await?.history;
            sections.push(self.drift_section(report, history)?);
        }
        let acyclic = reports.len() - cyclic.len();
        Ok(html! {
            p.soft {
                "λ is the shortest period that a pipeline can hold when its runs wait for earlier "
                "runs. Above the period, each run starts later than the last."
            }
            @for section in sections { (section) }
            @if cyclic.len() > MAX_PIPELINES {
                p.note { "Showing the " (MAX_PIPELINES) " of " (cyclic.len()) " pipelines that are nearest to their limit." }
            }
            @if acyclic > 0 {
                p.note { "With no cycle across runs, and so no λ: " (count(acyclic, "pipeline")) "." }
            }
        })
    }

    fn drift_section(&self, report: &Report, history: Vec<Point>) -> Result<Markup> {
        let graph = Page::of(View::Graph, &report.pipeline);
        let estimated = report.durations.estimate;
        let guessed = report.durations.guess;
        Ok(html! {
            h2 { (report.pipeline) " " (verdict_badge(report)) }
            p { (words::verdict(report)) " " (words::consequence(report).unwrap_or_default()) }
            p { "Critical cycle: " (self.link(graph, words::cycle(&report.critical_cycle))) }
            @if report.verdict == Verdict::Unstable {
                @if let Some(cure) = words::best_cure(report) { p { (with_code(&cure)) } }
            }
            @if estimated + guessed > 0 {
                p.note { "Costs that are not measured: " (estimated) " estimated, " (guessed) " guessed." }
            }
            (self.lambda_chart(report, history)?)
        })
    }

    fn lambda_chart(&self, report: &Report, mut points: Vec<Point>) -> Result<Markup> {
        let Some(first) = points.first().map(|point| point.at) else {
            return Ok(html! {
                p.note { "There is no history yet. A stack, or " code { "tidegate serve" } ", records λ every hour." }
            });
        };
        let now = self.reader.now();
        let lambda = report.lambda_s.map(Millis::from_seconds_f64);
        points.push(Point { at: now, lambda, period: Millis::from_seconds_f64(report.period_s) });
        let most = points.iter().flat_map(|point| point.lambda.into_iter().chain([point.period]));
        let plot = Plot::of_times(most.max().unwrap_or_default());
        let scale = TimeScale::new(first, now, Plot::LEFT);
        let line = |value: fn(&Point) -> Option<Millis>| {
            let points = points.iter().map(|each| (scale.x(each.at), value(each).map(|ms| ms.0)));
            plot.steps(points, scale.right)
        };
        let content = html! {
            (scale.axis(&self.calendar(&report.pipeline)?, (Plot::TOP, Plot::BOTTOM), Plot::LABELS))
            path.limit d=(line(|point| Some(point.period))) {}
            path.series d=(line(|point| point.lambda)) {}
            text.halo x=(Plot::LEFT + 6) y=(plot.y(points[0].period.0) - 6) { "period " (points[0].period.rounded()) }
            @if let Some(lambda) = lambda {
                circle.dot cx=(scale.right) cy=(plot.y(lambda.0)) r="4" {}
                text.halo x=(scale.right) y=(plot.y(lambda.0) - 9) text-anchor="end" { "λ " (lambda.rounded()) }
            }
        };
        Ok(html! {
            (plot.draw(&format!("λ of {} against its period, over time", report.pipeline), &content))
            (legend(&[(line_sample("series"), "λ"), (line_sample("limit"), "period")]))
        })
    }
}
