//! `tidegate run`: some periods of a project, on this machine, as far as they can go.

mod summary;
mod warnings;

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, bail};
use futures::executor::block_on;
use tidegate_engine::{Command, Releases};
use tidegate_host::paging;
use tidegate_insight::{Reader, view::RunView};
use tidegate_model::Millis;
use tidegate_store::RunId;

use self::summary::Summary;
use super::{
    host::{Host, HostFlags},
    progress::Printer,
};
use crate::{
    flags::Slots,
    output::{Exit, Output, note},
    span::Span,
    words::count,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    span: Span,
    /// Also run periods that have not ended; each is run again when it is due
    #[arg(long)]
    early: bool,
    #[command(flatten)]
    slots: Slots,
    #[command(flatten)]
    host: HostFlags,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let loaded = args.slots.load(&args.path)?;
    let mut host = args.host.open("run", loaded.folder, Printer::new(output))?;
    let started = Instant::now();
    // The periods depend on the calendars after the apply, which a wrong span must not cause.
    let mut reader = host.reader()?;
    let reply = block_on(reader.suppose_applied(&host.store, &loaded.project, false))?;
    if !reply.accepted {
        bail!(reply.message);
    }
    let runs = args.span.runs(&reader)?;
    let views = block_on(reader.view(&host.store, &runs))?;
    if !args.early {
        for run in &runs {
            reader.check_ended(run)?;
        }
    }
    host.apply(&loaded.project, false)?;
    host.mark_or_redo_rehearsal()?;
    host.command(if args.early {
        Command::RunEarly(runs.clone())
    } else {
        Command::Run(runs.clone())
    })?;
    announce(&mut host, &reader, &runs, &views);
    for warning in warnings::of(&reader, &runs) {
        note(format_args!("warning: {warning}"));
    }
    drop((reader, views));

    host.set_releases(Releases::Only(runs.iter().cloned().collect()));
    let interrupted = host.work(None);
    host.progress.end();
    let interrupted = interrupted?;
    if interrupted {
        note("Stopping jobs; signal again to kill them");
        host.wind_down(Millis::ZERO)?;
    }
    let elapsed = Millis::from_seconds_f64(started.elapsed().as_secs_f64());
    let summary = Summary::read(&host, &runs, elapsed, interrupted)?;
    if !interrupted {
        host.finish_paging(paging::TIME_LIMIT);
    }
    output.result(&summary, || summary.prose())?;
    host.tidy(loaded.project.settings.retention);
    Ok(if summary.succeeded { Exit::Done } else { Exit::Unfinished })
}

fn announce(host: &mut Host, reader: &Reader, runs: &[RunId], views: &[RunView]) {
    let size = |run: &RunId| reader.project().pipeline(&run.pipeline).map_or(0, |it| it.jobs.len());
    let jobs: usize = runs.iter().map(size).sum();
    let done = views.iter().flat_map(|view| &view.jobs).filter(|job| job.valid).count();
    let what = match runs {
        [run] => reader.label(run, None).to_string(),
        _ => count(runs.len(), "period"),
    };
    let earlier = if done > 0 { format!(", {done} done already") } else { String::new() };
    host.progress.say(&format!("Running {what}: {}{earlier}", count(jobs, "job")));
    host.progress.count_to(jobs.saturating_sub(done));
}
