//! `tidegate status`

mod baselines;
mod prose;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tidegate_engine::Remedy;
use tidegate_insight::{
    Reader,
    view::{JobRow, Overview},
};
use tidegate_model::{Millis, Name};
use tidegate_store::RunId;

pub use self::prose::holder_line;
use crate::{
    backend::{Backend, Target, select},
    output::{self, Exit, Output},
    words::relative,
};

const WATCH_FOLDER_EVERY: Duration = Duration::from_secs(1);
/// Each look at a stack is billed.
const WATCH_STACK_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Only this pipeline
    pipeline: Option<String>,
    /// The runs within this period, day or month
    #[arg(long, value_name = "P")]
    period: Option<String>,
    /// Keep showing it as it changes
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    overview: Overview,
    baselines: Vec<baselines::BaselineRow>,
    last_tick_age_s: Option<f64>,
    /// A stack's ticks arrive, or a `run` or `serve` is at work.
    scheduler_alive: bool,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    if args.watch {
        ensure!(!output.json, "--watch is for people, and --json prints one document; choose one");
        return watch(&args, backend);
    }
    let status = read(&args, &backend)?;
    output.finish(&status, || describe(&status, &args, &backend))
}

fn watch(args: &Args, mut backend: Backend) -> Result<Exit> {
    let terminal = console::Term::stdout();
    let mut shown = String::new();
    loop {
        let text = match read(args, &backend) {
            Ok(status) => describe(&status, args, &backend),
            Err(error) if shown.is_empty() => return Err(error),
            Err(error) => format!("error: {}\n", output::printable(&format!("{error:#}"))),
        };
        if text != shown {
            let mut lines = usize::MAX;
            if terminal.is_term() {
                terminal.clear_screen()?;
                // What is wrong comes first, and must not scroll away.
                lines = usize::from(terminal.size().0).saturating_sub(1);
            }
            if text.lines().take(lines).try_for_each(|line| terminal.write_line(line)).is_err() {
                return Ok(Exit::Done);
            }
            shown = text;
        }
        std::thread::sleep(if backend.stack().is_some() {
            WATCH_STACK_EVERY
        } else {
            WATCH_FOLDER_EVERY
        });
        if !backend.exists() {
            backend = args.target.open()?;
        }
    }
}

fn read(args: &Args, backend: &Backend) -> Result<Status> {
    let mut reader = backend.reader()?;
    let only =
        args.pipeline.as_deref().map(|typed| select::pipeline(&reader, typed)).transpose()?;
    let wanted = |pipeline: &Name| only.as_ref().is_none_or(|only| only == pipeline);
    let mut runs = Vec::new();
    match &args.period {
        Some(text) => {
            for pipeline in reader.pipeline_names().into_iter().filter(wanted) {
                runs.extend(runs_within(backend, &mut reader, &pipeline, text)?);
            }
        }
        None => runs = backend.block_on(reader.current_runs(backend))?,
    }
    runs.retain(|run| wanted(&run.pipeline));
    let mut overview = backend.block_on(reader.overview(backend, &runs))?;
    overview.pipelines.retain(|row| wanted(&row.pipeline));
    overview.bi_imports.retain(|row| wanted(&row.pipeline));
    overview.backfills.retain(|row| wanted(&row.pipeline));
    let mut baselines = baselines::read(backend, &mut reader)?;
    baselines.retain(|row| wanted(&row.baseline.pipeline));
    let age = overview.last_tick.map(|tick| overview.now - tick);
    let scheduler_alive = match backend.stack() {
        Some(_) => age.is_some_and(|age| age < Overview::TICK_OVERDUE),
        None => !backend.is_unattended(),
    };
    Ok(Status {
        overview,
        baselines,
        last_tick_age_s: age.map(Millis::as_seconds_f64),
        scheduler_alive,
    })
}

fn runs_within(
    backend: &Backend,
    reader: &mut Reader,
    pipeline: &Name,
    text: &str,
) -> Result<Vec<RunId>> {
    let calendar = reader.calendar(pipeline)?;
    let span =
        calendar.parse_span(text, reader.now()).with_context(|| format!("for {pipeline}"))?;
    Ok(backend.block_on(reader.runs_within(backend, pipeline, span))?)
}

fn describe(status: &Status, args: &Args, backend: &Backend) -> String {
    let overview = &status.overview;
    if overview.version == 0 {
        return format!("There are no pipelines yet in {}.\n", backend);
    }
    let scheduler = match (backend.stack(), overview.last_tick) {
        (None, _) if status.scheduler_alive => "A `run` or `serve` is at work.".into(),
        (None, _) => "No `run` or `serve` is at work, so nothing starts.".into(),
        (_, None) => "No tick has been stored yet.".into(),
        (_, Some(tick)) if status.scheduler_alive => {
            format!("Last stored tick: {}.", relative(tick, overview.now))
        }
        (_, Some(tick)) => format!(
            "TICKS HAVE STOPPED: the last was stored {}. Type `{}`.",
            relative(tick, overview.now),
            backend.command(&Remedy::Doctor)
        ),
    };
    let stopped =
        backend.stack().is_some() && overview.last_tick.is_some() && !status.scheduler_alive;
    let (top, bottom) =
        if stopped { (scheduler + "\n\n", String::new()) } else { (String::new(), scheduler) };
    let next = prose::worst(overview).map(|job| {
        let JobRow { pipeline, job, period, .. } = job.clone();
        format!("Next: {}\n", backend.command(&Remedy::Why { pipeline, job, period }))
    });
    let baselines = status.baselines.iter().map(|row| row.line.clone()).collect();
    let sections = prose::sections(overview, baselines, args.period.is_some());
    format!(
        "{top}{sections}Version {} in {}. {bottom}\n{}",
        overview.version,
        backend,
        next.unwrap_or_default()
    )
}
