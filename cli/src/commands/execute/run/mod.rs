//! `tidegate run`: some periods of a project, on this machine, as far as they can go.

mod summary;
mod waits;
mod warnings;

use std::path::PathBuf;

use anyhow::{Result, bail};
use futures::executor::block_on;
use tidegate_engine::{
    Command, Reader, Releases, RunId, Selection,
    view::{JobState, RunView},
};
use tidegate_local::now;
use tidegate_model::{Kind, Millis};

use self::summary::Summary;
use super::host::{Host, Options, Progress};
use crate::{
    commands::{deploy::load, inspect::words::count},
    output::{Exit, Output, note},
    span::Span,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    span: Span,
    /// The size of the default pool
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let loaded = load(&args.path, args.slots)?;
    let mut host = Host::open(&args.options, loaded.folder, Progress::new(output), "run")?;
    let started = now();
    // The periods depend on the calendars after the apply, which a wrong span must not cause.
    let mut reader = host.reader()?;
    let before = reader.project().clone();
    let reply = block_on(reader.suppose_applied(&host.store, &loaded.project, false))?;
    if !reply.accepted {
        bail!(reply.message);
    }
    let runs = args.span.runs(&reader)?;
    let views = block_on(reader.view(&host.store, &runs))?;
    host.apply(&loaded.project, false)?;
    host.command(Command::Run(runs.clone()))?;
    if !args.options.rehearse {
        redo_rehearsed(&mut host, &mut reader, &views)?;
    }
    announce(&mut host, &reader, &runs, &views);
    warnings::of(&before, &reader, &runs)
        .for_each(|warning| note(format_args!("warning: {warning}")));
    drop((before, reader, views));

    host.release(Releases::Only(runs.iter().cloned().collect()));
    let interrupted = host.work(None);
    host.progress.end();
    let interrupted = interrupted?;
    if interrupted {
        note("Stopping jobs; signal again to kill them");
        host.wind_down(Millis::ZERO)?;
    }
    let summary = Summary::read(&host, &runs, now() - started, interrupted)?;
    output.result(&summary, || summary.prose())?;
    host.tidy(loaded.project.settings.retention);
    Ok(if summary.succeeded { Exit::Done } else { Exit::Unfinished })
}

/// A rehearsal did none of the work, so its success must not stand in a real run.
fn redo_rehearsed(host: &mut Host, reader: &mut Reader, views: &[RunView]) -> Result<()> {
    for (view, job) in views.iter().flat_map(|view| view.jobs.iter().map(move |job| (view, job))) {
        let is_launched = matches!(view.pipeline.job(job.index).kind, Kind::Launch(_));
        let active = reader.project().pipeline(&view.id.pipeline);
        let remains = || active.is_some_and(|it| it.jobs.iter().any(|each| each.name == job.name));
        if !(is_launched && job.state == JobState::Succeeded && remains()) {
            continue;
        }
        let attempts = block_on(reader.attempts(&host.store, &view.id, Some(&job.name)))?;
        let accepted = attempts.into_iter().find(|each| Some(each.attempt) == job.accepted);
        if accepted.and_then(|it| it.message).is_some_and(|it| it.starts_with("rehearsed:")) {
            let selection = Selection { run: view.id.clone(), job: Some(job.name.clone()) };
            let (only_failed, exclude) = (false, Vec::new());
            host.command(Command::Rerun { selection, only_failed, exclude, version: None })?;
        }
    }
    Ok(())
}

fn announce(host: &mut Host, reader: &Reader, runs: &[RunId], views: &[RunView]) {
    let size = |run: &RunId| reader.project().pipeline(&run.pipeline).map_or(0, |it| it.jobs.len());
    let jobs: usize = runs.iter().map(size).sum();
    let done = views.iter().flat_map(|view| &view.jobs).filter(|job| job.valid).count();
    let what = match runs {
        [run] => format!("{} {}", run.pipeline, reader.period_name(run)),
        _ => count(runs.len(), "period"),
    };
    let earlier = if done > 0 { format!(", {done} done already") } else { String::new() };
    host.progress.say(&format!("Running {what}: {}{earlier}", count(jobs, "job")));
    host.progress.count_to(jobs.saturating_sub(done));
}
