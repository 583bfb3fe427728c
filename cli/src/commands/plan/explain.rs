//! `tidegate explain`

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use tidegate_analysis::forecast::{Holder, JobRun, Part, Status};
use tidegate_insight::{Reader, baselines::Explanation, view::Label};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::RunId;

use super::{Chosen, list};
use crate::{
    backend::Target,
    output::{Exit, Output},
    standing::clock,
    words::{count, section},
};

const JOBS_SHOWN: usize = 30;
const MAX_HOLDERS: usize = 20;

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
struct Shares {
    input_s: f64,
    slots_s: f64,
    worker_s: f64,
    retries_s: f64,
    slow_s: f64,
    usual_s: f64,
}

#[derive(Serialize)]
struct JobRow {
    pipeline: Name,
    job: Name,
    period: String,
    #[serde(flatten)]
    shares: Shares,
    holders: Vec<HolderRow>,
}

#[derive(Serialize)]
struct HolderRow {
    #[serde(flatten)]
    job: Label,
    pool: Name,
    held_s: f64,
}

impl Shares {
    fn of(parts: &[Part]) -> Self {
        let sum =
            |share: fn(&Part) -> Millis| parts.iter().map(share).sum::<Millis>().as_seconds_f64();
        Self {
            input_s: sum(|part| part.input),
            slots_s: sum(|part| part.slots),
            worker_s: sum(|part| part.worker),
            retries_s: sum(|part| part.retries),
            slow_s: sum(|part| part.slow),
            usual_s: sum(|part| part.usual),
        }
    }

    /// The shares that are worth a mention beside `total_s`.
    fn named(&self, total_s: f64) -> impl Iterator<Item = (f64, &'static str)> {
        let shares = [
            (self.input_s, "waiting for input"),
            (self.slots_s, "waiting for the pool"),
            (self.worker_s, "waiting for a worker"),
            (self.retries_s, "in failures and retries"),
            (self.slow_s, "running longer than usual"),
            (self.usual_s, "running as usual"),
        ];
        shares.into_iter().filter(move |(seconds, _)| *seconds > total_s / 1000.0)
    }
}

pub fn run(args: &Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let Chosen { pipeline, baseline } = Chosen::read(&reader, Some(&args.name))?;
    let pipeline = pipeline.unwrap_or_default();
    let run = match &args.period {
        Some(_) => backend.select(&mut reader, &pipeline, args.period.as_deref())?.run,
        None => {
            let mut runs =
                backend.block_on(reader.runs(backend.store(), &pipeline, (None, None), 1))?;
            runs.pop().with_context(|| format!("{pipeline} has no run yet"))?
        }
    };
    let explained = backend.block_on(reader.explain(backend.store(), &run, baseline.as_deref()))?;
    let report = report(&reader, &run, &explained.map_err(|refusal| anyhow!(refusal))?);
    output.result(&report, || prose(&report, &reader))?;
    Ok(Exit::Done)
}

fn report(reader: &Reader, run: &RunId, explained: &Explanation) -> Report {
    let Explanation { instance, finished, past, split } = explained;
    let period = |job: &JobRun| reader.period_name(&job.into());
    let holder = |Holder { job, pool, held }: &Holder| HolderRow {
        job: reader.label(&job.into(), Some(&job.job)),
        pool: pool.clone(),
        held_s: held.as_seconds_f64(),
    };
    let row = |part: &Part| {
        let job = &past.traces[part.trace].job;
        JobRow {
            pipeline: job.pipeline.clone(),
            job: job.job.clone(),
            period: period(job),
            shares: Shares::of(std::slice::from_ref(part)),
            holders: part.holders.iter().take(MAX_HOLDERS).map(holder).collect(),
        }
    };
    Report {
        pipeline: run.pipeline.clone(),
        baseline: instance.as_ref().map(|each| each.baseline.clone()),
        period: reader.period_name(run),
        opened_at: past.opened,
        finished_at: finished.then_some(split.end),
        due: instance.as_ref().map(|each| each.due),
        status: instance.as_ref().filter(|_| *finished).map(|each| each.status(Some(split.end))),
        total_s: (split.end - past.opened).as_seconds_f64(),
        shares: Shares::of(&split.parts),
        jobs: split.parts.iter().map(row).collect(),
    }
}

fn prose(report: &Report, reader: &Reader) -> String {
    let time = |at| clock(reader, &report.pipeline, at, report.opened_at);
    let baseline = report.baseline.as_ref().map(|name| format!(".{name}")).unwrap_or_default();
    let opened = clock(reader, &report.pipeline, report.opened_at, reader.now());
    let mut text =
        format!("{}{baseline} {} opened at {opened} and ", report.pipeline, report.period);
    text += &report
        .finished_at
        .map_or("has not finished".into(), |at| format!("finished at {}", time(at)));
    if let Some(due) = report.due {
        let late = report.finished_at.map(|at| at - due).filter(|late| *late > Millis::ZERO);
        let late = late.map(|late| format!(", so it was {} late", length(late.as_seconds_f64())));
        text += &format!(". It was due at {}{}", time(due), late.unwrap_or_default());
    }
    let share = |(seconds, what): (f64, &str)| {
        vec![
            format!("{:.0}%", seconds / report.total_s * 100.0),
            format!("{} {what}", length(seconds)),
        ]
    };
    let shares = report.shares.named(report.total_s).map(share).collect();
    let jobs = report.jobs.iter().map(|row| job_line(row, report)).collect();
    let heading = format!("Where {} went", length(report.total_s));
    let sections = section(&heading, shares, usize::MAX)
        + &section("Along the jobs that decided it", jobs, JOBS_SHOWN);
    format!("{text}.\n\n{}", sections.trim_end())
}

fn job_line(row: &JobRow, report: &Report) -> Vec<String> {
    let shares = row
        .shares
        .named(report.total_s)
        .map(|(seconds, what)| format!("{} {what}", length(seconds)));
    let mut text = shares.collect::<Vec<_>>().join(", ");
    if let Some(first) = row.holders.first() {
        let holders =
            row.holders.iter().map(|holder| format!("{} ({})", holder.job, length(holder.held_s)));
        text += &format!("; {} was held by {}", first.pool, list(holders));
    }
    match (&row.pipeline, &row.period) == (&report.pipeline, &report.period) {
        true => vec![row.job.to_string(), text],
        false => vec![format!("{}.{} {}", row.pipeline, row.job, row.period), text],
    }
}

/// Minutes add up more easily than hours and minutes.
fn length(seconds: f64) -> String {
    match seconds {
        120.0..36_000.0 => count((seconds / 60.0).round() as usize, "minute"),
        _ => Millis::from_seconds_f64(seconds).rounded().to_string(),
    }
}
