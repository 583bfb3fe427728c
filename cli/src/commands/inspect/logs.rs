//! `tidegate logs`

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tidegate_engine::{Label, Remedy};
use tidegate_insight::Reader;
use tidegate_model::Name;
use tidegate_store::{Outcome, RunId};

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, note, printable},
    words::{one_line, prefixed, some_of},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PIPELINE.JOB")]
    job: String,
    /// [default: the newest in which the job has yet to succeed, or else the latest]
    #[arg(long, value_name = "P")]
    period: Option<String>,
    /// [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Logs {
    #[serde(flatten)]
    label: Label,
    attempt: u32,
    /// `None` while it runs.
    outcome: Option<Outcome>,
    message: Option<String>,
    /// All that `path` holds or, with no path, the end that the attempt reported.
    text: String,
    path: Option<PathBuf>,
    log_url: Option<String>,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let selection = backend.select(&mut reader, &args.job, args.period.as_deref())?;
    let job = match &backend.jobs(&mut reader, &selection)?[..] {
        [job] => job.clone(),
        jobs => {
            let names = jobs.iter().map(|job| format!("`{}.{job}`", selection.run.pipeline));
            bail!("name one job, such as {}", some_of(names, 3))
        }
    };
    let mut logs = find(&backend, &mut reader, &selection.run, &job, args.attempt)?;
    read_file(&backend, &reader, &mut logs, &job)?;
    if !output.json {
        note(heading(&logs));
    }
    // Colours are dropped, and whatever else could drive the terminal is spelled out.
    let line = |line| format!("{}\n", printable(&console::strip_ansi_codes(line)));
    output.finish(&logs, || logs.text.lines().map(line).collect())
}

fn find(
    backend: &Backend,
    reader: &mut Reader,
    run: &RunId,
    job: &Name,
    number: Option<u32>,
) -> Result<Logs> {
    let label = reader.label(run, Some(job));
    let logs = |attempt, log_url| {
        let label = label.clone();
        let text = String::new();
        Logs { label, attempt, outcome: None, message: None, text, path: None, log_url }
    };
    let live = backend.block_on(reader.live_attempts(backend))?.into_iter();
    let live = live
        .filter(|each| each.run == *run && each.job == *job)
        .map(|each| logs(each.attempt, each.log_url));
    let ended =
        backend.block_on(reader.attempts(backend, run, Some(job)))?.into_iter().map(|each| Logs {
            outcome: Some(each.outcome),
            message: each.message,
            text: each.log_tail.unwrap_or_default(),
            ..logs(each.attempt, each.log_url)
        });
    // Of an attempt that is being stopped there is both; its record comes last, and wins.
    let attempts: Vec<_> = live.chain(ended).collect();
    let Some(latest) = attempts.iter().map(|each| each.attempt).max() else {
        let why = Remedy::Why {
            pipeline: run.pipeline.clone(),
            job: job.clone(),
            period: label.period.clone(),
        };
        bail!("{label} has had no attempt; `{}` says why", reader.command(&why));
    };
    let number = number.unwrap_or(latest);
    let found = attempts.into_iter().rfind(|each| each.attempt == number);
    found.with_context(|| format!("{label} has no attempt {number}; its latest is {latest}"))
}

fn read_file(backend: &Backend, reader: &Reader, logs: &mut Logs, job: &Name) -> Result<()> {
    let Some(folder) = backend.folder() else { return Ok(()) };
    // The file has the name that the pipeline had in the attempt's version.
    let Label { pipeline, period, .. } = &logs.label;
    let under = |name: &Name| folder.log(name, period, job, logs.attempt);
    let earlier = reader.names().earlier(pipeline).map(under).find(|path| path.exists());
    let path = earlier.unwrap_or_else(|| under(pipeline));
    match fs::read(&path) {
        Ok(bytes) => {
            logs.text = String::from_utf8_lossy(&bytes).into();
            logs.path = Some(path);
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
    Ok(())
}

fn heading(logs: &Logs) -> String {
    let outcome = logs.outcome.map_or("is running", Outcome::describe);
    let message = prefixed(": ", logs.message.as_deref().map(one_line));
    let extent = match (&logs.path, logs.text.is_empty(), logs.outcome) {
        (Some(_), ..) => "",
        (None, true, None) => "\nNo output has been reported yet.",
        (None, true, Some(_)) => "\nIt reported no output.",
        (None, false, _) => "\nThis is the end of its output, as it was reported.",
    };
    let link = logs.log_url.as_deref().filter(|_| logs.path.is_none());
    let link = prefixed("\nAll of it: ", link.map(|url| printable(&url.replace('\n', " "))));
    format!("{}, attempt {}, {outcome}{message}{extent}{link}", logs.label, logs.attempt)
}
