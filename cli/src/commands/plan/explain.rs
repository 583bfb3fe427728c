//! `tidegate explain`

use anyhow::{Context, Result};
use serde::Serialize;
use tidegate_analysis::forecast::Status;
use tidegate_engine::Label;
use tidegate_insight::{
    Reader, length,
    timeline::{Explanation, JobSpans, PastHolder, Shares},
};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::RunId;

use super::{Chosen, list};
use crate::{
    backend::Target,
    baseline_status::clock,
    output::{Exit, Output},
    words::{prefixed, section},
};

const JOBS_SHOWN: usize = 30;
const MAX_HOLDERS: usize = 20;
/// A smaller share of the whole time is not worth a mention.
const LEAST_SHARE: f64 = 0.001;

#[derive(clap::Args)]
pub struct Args {
    /// PIPELINE.BASELINE, or PIPELINE for a whole run
    name: String,
    /// The run's period [default: the latest]
    #[arg(long, value_name = "P")]
    period: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Report {
    pipeline: Name,
    baseline: Option<Name>,
    period: String,
    opened_at: Instant,
    finished_at: Option<Instant>,
    due: Option<Instant>,
    /// Of a baseline that has finished.
    status: Option<Status>,
    total_s: f64,
    #[serde(flatten)]
    shares: Shares,
    /// The chain that decided the end, first job first.
    jobs: Vec<JobRow>,
}

#[derive(Serialize)]
struct JobRow {
    #[serde(flatten)]
    label: Label,
    #[serde(flatten)]
    shares: Shares,
    holders: Vec<HolderRow>,
}

#[derive(Serialize)]
struct HolderRow {
    #[serde(flatten)]
    holder: PastHolder,
    pool: Name,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let Chosen { pipeline, baseline } = Chosen::read(&reader, Some(&args.name))?;
    let pipeline = pipeline.unwrap_or_default();
    let run = match &args.period {
        Some(period) => backend.select(&mut reader, &pipeline, Some(period))?.run,
        None => {
            let mut runs = backend.block_on(reader.runs(&backend, &pipeline, (None, None), 1))?;
            runs.pop().with_context(|| format!("{pipeline} has no run yet"))?
        }
    };
    let explained = backend.block_on(reader.explain(&backend, &run, baseline.as_deref()))?;
    let report = report(&reader, &run, explained);
    output.finish(&report, || prose(&report, &reader))
}

fn report(reader: &Reader, run: &RunId, explained: Explanation) -> Report {
    let Explanation { instance, finished, timeline, shares, total } = explained;
    let finished_at = finished.then_some(timeline.end);
    Report {
        pipeline: run.pipeline.clone(),
        baseline: instance.as_ref().map(|each| each.baseline.clone()),
        period: reader.period_name(run),
        opened_at: timeline.opened,
        finished_at,
        due: instance.as_ref().map(|each| each.due),
        status: instance.filter(|_| finished).map(|each| each.status(finished_at)),
        total_s: (timeline.end - timeline.opened).as_seconds_f64(),
        shares: total,
        jobs: timeline.jobs.into_iter().zip(shares).map(job_row).collect(),
    }
}

fn job_row((job, shares): (JobSpans, Shares)) -> JobRow {
    let mut holders = Vec::new();
    for span in job.spans {
        let Some(pool) = span.pool else { continue };
        holders.extend(
            span.holders.into_iter().map(|holder| HolderRow { holder, pool: pool.clone() }),
        );
    }
    holders.sort_by(|a, b| b.holder.held_s.total_cmp(&a.holder.held_s));
    holders.truncate(MAX_HOLDERS);
    JobRow { label: job.label, shares, holders }
}

fn prose(report: &Report, reader: &Reader) -> String {
    let time = |at| clock(reader, &report.pipeline, at, report.opened_at);
    let baseline = prefixed(".", report.baseline.as_ref());
    let opened = clock(reader, &report.pipeline, report.opened_at, reader.now());
    let mut text =
        format!("{}{baseline} {} opened at {opened} and ", report.pipeline, report.period);
    text += &report
        .finished_at
        .map_or("has not finished".into(), |at| format!("finished at {}", time(at)));
    if let Some(due) = report.due {
        let late = report.finished_at.map(|at| at - due).filter(|late| *late > Millis::ZERO);
        let late = late.map(|late| format!(", so it was {} late", length(late)));
        text += &format!(". It was due at {}{}", time(due), late.unwrap_or_default());
    }
    let share = |(seconds, what): (f64, &str)| {
        vec![
            format!("{:.0}%", seconds / report.total_s * 100.0),
            format!("{} {what}", length(Millis::from_seconds_f64(seconds))),
        ]
    };
    let shares = report.shares.named(report.total_s * LEAST_SHARE).map(share);
    let jobs = report.jobs.iter().map(|row| job_line(row, report));
    let heading = format!("Where {} went", length(Millis::from_seconds_f64(report.total_s)));
    let sections = section(&heading, shares, usize::MAX)
        + &section("Along the jobs that decided it", jobs, JOBS_SHOWN);
    format!("{text}.\n\n{}", sections.trim_end())
}

fn job_line(row: &JobRow, report: &Report) -> Vec<String> {
    let shares = row
        .shares
        .named(report.total_s * LEAST_SHARE)
        .map(|(seconds, what)| format!("{} {what}", length(Millis::from_seconds_f64(seconds))));
    let mut text = shares.collect::<Vec<_>>().join(", ");
    if let Some(first) = row.holders.first() {
        let holders = row.holders.iter().map(|it| {
            format!("{} ({})", it.holder.label, length(Millis::from_seconds_f64(it.holder.held_s)))
        });
        text += &format!("; {} was held by {}", first.pool, list(holders));
    }
    let own = row.label.pipeline == report.pipeline && row.label.period == report.period;
    let name = row.label.job.as_ref().filter(|_| own);
    vec![name.map_or(row.label.to_string(), Name::to_string), text]
}
