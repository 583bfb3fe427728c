//! `tidegate forecast`

use anyhow::Result;
use serde::Serialize;
use tidegate_engine::Label;
use tidegate_insight::{
    Reader,
    blockers::BlockerKind,
    forecast::{Bar, BaselineForecast, Prediction, WhatIf},
};
use tidegate_model::{Instant, Millis, Name};

use super::{
    Chosen,
    gantt::{Chart, Row},
    what_if,
};
use crate::{
    backend::Target,
    baseline_status::{BaselineStatus, clock},
    output::{Exit, Output},
    words::word,
};

/// Further instances get their headline only.
const CHARTS_DRAWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// PIPELINE or PIPELINE.BASELINE [default: all]
    name: Option<String>,
    /// Only this period
    #[arg(long, value_name = "P")]
    period: Option<String>,
    #[command(flatten)]
    what_if: what_if::Args,
    /// Draw every job
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Report {
    now: Instant,
    plays: usize,
    baselines: Vec<BaselineRow>,
    /// Of all open runs.
    jobs: Vec<JobRow>,
}

#[derive(Serialize)]
struct BaselineRow {
    #[serde(flatten)]
    baseline: BaselineStatus,
    plain_finish: Instant,
    /// How the expected finish differs from that without the what-ifs.
    what_if_gain_s: Option<f64>,
    jobs: Vec<JobRow>,
}

#[derive(Serialize)]
struct JobRow {
    #[serde(flatten)]
    label: Label,
    start: Option<Instant>,
    end: Option<Instant>,
    on_key_path: bool,
    trouble: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_start: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_finish: Option<Instant>,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let chosen = Chosen::read(&reader, args.name.as_deref())?;
    let what_if = args.what_if.read(reader.project())?;
    let mut predict = |what_if: &WhatIf| backend.block_on(reader.forecast(&backend, what_if));
    let mut prediction = predict(&WhatIf::default())?;
    let finishes: Vec<_> = prediction.baselines.iter().map(|each| each.expected).collect();
    if let Some(what_if) = &what_if {
        prediction = predict(what_if)?;
    }

    let in_period = |job_pipeline: &Name, start: Instant| -> Result<bool> {
        let (Some(text), Ok(calendar)) = (&args.period, reader.calendar(job_pipeline)) else {
            return Ok(true);
        };
        let (from, to) = calendar.parse_span(text, reader.now())?;
        Ok((from..to).contains(&start))
    };
    let Prediction { now, plays, baselines, open_jobs } = prediction;
    let mut forecasts = Vec::new();
    let mut rows = Vec::new();
    let mut bars = Vec::new();
    for (forecast, before) in baselines.into_iter().zip(finishes) {
        if chosen.has(&forecast.instance)
            && in_period(&forecast.instance.pipeline, forecast.instance.period.start)?
        {
            rows.push(baseline_row(&reader, &forecast, before.filter(|_| what_if.is_some())));
            forecasts.push(forecast);
        }
    }
    for bar in open_jobs.into_iter().filter(|bar| chosen.has_pipeline(&bar.job.pipeline)) {
        bars.extend(in_period(&bar.job.pipeline, bar.job.period.start)?.then_some(bar));
    }
    let report = Report {
        now,
        plays,
        baselines: rows,
        jobs: bars.iter().map(|bar| job_row(&reader, bar)).collect(),
    };
    let printer = Printer { reader: &reader, all_rows: args.all, spread: plays > 1 };
    output.finish(&report, || printer.prose(&report, &forecasts, &bars))
}

fn baseline_row(
    reader: &Reader,
    forecast: &BaselineForecast,
    before: Option<Instant>,
) -> BaselineRow {
    BaselineRow {
        baseline: BaselineStatus::forecast(reader, forecast),
        plain_finish: forecast.plain,
        what_if_gain_s: before
            .zip(forecast.expected)
            .map(|(before, after)| (before - after).as_seconds_f64()),
        jobs: forecast.jobs.iter().map(|bar| job_row(reader, bar)).collect(),
    }
}

fn job_row(reader: &Reader, bar: &Bar) -> JobRow {
    JobRow {
        label: reader.job_label(&bar.job),
        start: bar.start,
        end: bar.end,
        on_key_path: bar.on_key_path,
        trouble: bar.trouble.map(|kind| match kind {
            BlockerKind::SkippedPeriod => "skipped".into(),
            BlockerKind::BackfillPaused => "held".into(),
            BlockerKind::NoSuchJob => "not_in_version".into(),
            kind => word(kind),
        }),
        latest_start: bar.latest.map(|latest| latest.start),
        latest_finish: bar.latest.map(|latest| latest.finish),
    }
}

struct Printer<'a> {
    reader: &'a Reader,
    all_rows: bool,
    /// Several futures were played.
    spread: bool,
}

impl Printer<'_> {
    fn prose(&self, report: &Report, forecasts: &[BaselineForecast], open_jobs: &[Bar]) -> String {
        let mut parts = Vec::new();
        for (row, forecast) in report.baselines.iter().zip(forecasts) {
            let drawn = self.all_rows || parts.len() < CHARTS_DRAWN;
            let chart =
                if drawn { self.chart(&forecast.jobs, Some(forecast)) } else { String::new() };
            parts.push(self.headline(row, forecast) + &chart);
        }
        match (parts.is_empty(), open_jobs) {
            (true, []) => "Nothing is unfinished, and no baseline has a period ahead.".into(),
            (true, _) => self.chart(open_jobs, None),
            _ if self.spread => parts.join("\n"),
            _ => {
                parts.join("\n")
                    + "\nEvery job was played at its cost, so this forecast has no spread."
            }
        }
    }

    fn headline(&self, row: &BaselineRow, forecast: &BaselineForecast) -> String {
        let baseline = &row.baseline;
        let time = |at| clock(self.reader, &baseline.pipeline, at, baseline.due);
        let due = clock(self.reader, &baseline.pipeline, baseline.due, self.reader.now());
        let mut text =
            format!("{} {}, due {due}: {}\n", baseline.name(), baseline.period, baseline.verdict());
        if let Some((expected, p90)) = forecast.expected.zip(forecast.p90) {
            let spread = format!(", p90 {}, chance {:.0}%", time(p90), forecast.chance * 100.0);
            let spread = if self.spread { &spread } else { "" };
            text +=
                &format!("Expected {}, margin {}{spread}.\n", time(expected), baseline.margin());
        }
        if let Some(factor) = forecast.slowdown {
            text += &format!(
                "Jobs so far have been slow, so the rest are played at {factor:.1} times their cost.\n"
            );
        }
        text += &match row.what_if_gain_s.map(|gain| Millis::from_seconds_f64(gain).rounded()) {
            None => String::new(),
            Some(Millis::ZERO) => "The change makes no difference.\n".into(),
            Some(gain) if gain > Millis::ZERO => format!("The change makes it {gain} earlier.\n"),
            Some(gain) => format!("The change makes it {} later.\n", gain * -1),
        };
        if let Some(cause) = forecast.blamed() {
            text += &format!("{}. Next: {}\n", cause.text, self.reader.command(&cause.remedy));
        }
        text
    }

    /// Times are in the zone of the baseline's pipeline, or else of each job's own.
    fn chart(&self, bars: &[Bar], baseline: Option<&BaselineForecast>) -> String {
        let instance = baseline.map(|forecast| &forecast.instance);
        let now = self.reader.now();
        let from =
            bars.iter().filter_map(|bar| bar.ready.or(bar.start)).min().unwrap_or(now).max(now);
        let end = bars.iter().filter_map(|bar| bar.end).max().unwrap_or(from);
        // A distant deadline would squeeze all the work into one column.
        let due = instance.map(|each| each.due);
        let to = due.filter(|due| *due - from < (end - from) * 3).map_or(end, |due| due.max(end));
        let row = |bar: &Bar| {
            let (zone, near) =
                instance.map_or((&bar.job.pipeline, now), |each| (&each.pipeline, each.due));
            let time = |at: Option<Instant>| {
                at.map_or("-".into(), |at| clock(self.reader, zone, at, near))
            };
            let own = instance.is_some_and(|each| each.run() == (&bar.job).into());
            let latest = instance.map(|_| time(bar.latest.map(|latest| latest.start)));
            Row {
                label: if own {
                    bar.job.job.to_string()
                } else {
                    self.reader.job_label(&bar.job).to_string()
                },
                key: bar.on_key_path,
                times: bar
                    .start
                    .zip(bar.end)
                    .map(|(start, end)| [bar.ready.unwrap_or(start), start, end]),
                notes: [time(bar.start), time(bar.end)]
                    .into_iter()
                    .chain(latest)
                    .chain([note(bar)])
                    .collect(),
            }
        };
        let headings = &["START", "END", "LATEST START"][..if instance.is_some() { 3 } else { 2 }];
        Chart { from, to, due, headings, all_rows: self.all_rows }
            .draw(bars.iter().map(row).collect())
    }
}

fn note(bar: &Bar) -> String {
    match (bar.trouble, &bar.waits_for) {
        (Some(trouble), _) => trouble.describe().into(),
        (_, Some(pool)) => format!("waits for pool {pool}"),
        _ if bar.running => "is running".into(),
        _ => String::new(),
    }
}
