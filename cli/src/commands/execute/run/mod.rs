//! `tidegate run`: some periods of a project, on this machine, as far as they can go.

mod scope;
mod summary;
mod warnings;

use std::{collections::BTreeSet, path::PathBuf, time::Instant};

use anyhow::{Result, bail};
use futures::executor::block_on;
use tidegate_engine::{Command, Releases, RunScope, Selection};
use tidegate_host::paging;
use tidegate_insight::{Reader, view::RunView};
use tidegate_model::{Job, Millis, Name};
use tidegate_store::RunId;

use self::summary::Summary;
use super::{
    host::{Host, HostFlags},
    job_output::JobOutput,
    progress::Printer,
};
use crate::{
    flags::{ParamFlags, Slots},
    output::{Exit, Output, note},
    project::Vars,
    span::Span,
    words::count,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    span: Span,
    /// Also run periods that have not ended; each is run again when it is due
    #[arg(long)]
    early: bool,
    /// Run only this job and what it still lacks, and nothing after it; may be repeated
    #[arg(long, value_name = "PIPELINE.JOB")]
    only: Vec<String>,
    /// Redo that job even if it has succeeded; what follows from it goes stale
    #[arg(long, requires = "only")]
    again: bool,
    /// Print the jobs' output as it comes, each line after its job's name
    #[arg(long)]
    show_output: bool,
    #[command(flatten)]
    params: ParamFlags,
    #[command(flatten)]
    slots: Slots,
    #[command(flatten)]
    host: HostFlags,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let loaded = args.slots.load(&args.path, &args.vars)?;
    let mut host = args.host.open("run", loaded.folder.clone(), Printer::new(output))?;
    let started = Instant::now();
    // The periods depend on the calendars after the apply, which a wrong span must not cause.
    let mut reader = host.reader()?;
    let reply = block_on(reader.suppose_applied(&host.store, &loaded.project, false))?;
    if !reply.accepted {
        bail!(reply.message);
    }
    let (mut scope, wanted) = scope::of(&args, &reader, &host.store)?;
    let mut runs = Vec::from_iter(scope.runs.keys().cloned());
    let place =
        |run: &RunId| reader.project().pipelines.iter().position(|it| it.name == run.pipeline);
    runs.sort_by_cached_key(|run| (run.start, place(run)));
    host.apply(&loaded.project, false)?;
    host.mark_or_redo_rehearsal()?;
    let open = |runs| if args.early { Command::RunEarly(runs) } else { Command::Run(runs) };
    let mut opened = runs.clone();
    if args.only.is_empty() && loaded.project.jobs().any(|job| job.redo_last > 0) {
        opened.extend(scope::add_unfinished_redos(&mut scope, &reader, &host.store)?);
        scope::add_redone(&mut scope, &reader, &host.store, open(opened.clone()))?;
    }
    host.command(open(opened))?;
    let again = if args.again { wanted } else { Vec::new() };
    let views = block_on(reader.view(&host.store, &runs))?;
    let done = done_already(&views, &scope, &again);
    announce(&mut host, &reader, &scope, done.len());
    again.into_iter().try_for_each(|selection| host.command(Command::rerun(selection)))?;
    for warning in warnings::of(&reader, &runs, &done) {
        note(format_args!("warning: {warning}"));
    }
    drop((reader, views));
    if args.show_output {
        let dirs = args.host.embedded.folder().runner_dirs(loaded.folder);
        let pipelines = BTreeSet::from_iter(runs.iter().map(|run| &run.pipeline));
        host.progress.job_output = Some(JobOutput::new(dirs, runs.len() > pipelines.len()));
    }

    host.set_releases(Releases::Only(scope.clone()));
    let interrupted = host.work(None);
    host.progress.end();
    let interrupted = interrupted?;
    if interrupted {
        note("Stopping jobs; signal again to kill them");
        host.wind_down(Millis::ZERO)?;
    }
    let elapsed = Millis::from_seconds_f64(started.elapsed().as_secs_f64());
    let redone = scope.runs.iter().filter(|(_, only)| args.only.is_empty() && only.is_some());
    runs.splice(..0, redone.map(|(run, _)| run.clone()));
    let mut summary = Summary::read(&host, &runs, &scope, elapsed, interrupted)?;
    summary.left_out.take_if(|_| args.only.is_empty());
    if summary.succeeded && host.progress.succeeded == 0 && !args.params.given().is_empty() {
        note(
            "warning: --param has had no effect, as everything had succeeded; use --only with --again, or `rerun`",
        );
    }
    if !interrupted {
        host.finish_paging(paging::TIME_LIMIT);
    }
    output.result(&summary, || summary.prose())?;
    host.tidy(loaded.project.settings.retention);
    Ok(if summary.succeeded { Exit::Done } else { Exit::Unfinished })
}

/// The jobs in scope that have a valid success, and are not to be redone.
fn done_already<'a>(
    views: &'a [RunView],
    scope: &RunScope,
    again: &[Selection],
) -> Vec<(&'a RunView, &'a Job)> {
    let valid = |view: &'a RunView| {
        view.jobs
            .iter()
            .filter(|job| job.valid)
            .map(move |job| (view, view.pipeline.job(job.index)))
    };
    let stays = |(view, job): &(&RunView, &Job)| {
        let names = |it: &Name| *it == job.name || it == job.family();
        let is_redone =
            again.iter().any(|it| it.run == view.id && it.job.as_ref().is_some_and(names));
        scope.has(&view.id, &job.name) && !is_redone
    };
    views.iter().flat_map(valid).filter(stays).collect()
}

fn announce(host: &mut Host, reader: &Reader, scope: &RunScope, done: usize) {
    let size = |(run, only): (&RunId, &Option<BTreeSet<Name>>)| match only {
        Some(jobs) => jobs.len(),
        None => reader.project().pipeline(&run.pipeline).map_or(0, |it| it.jobs.len()),
    };
    let jobs: usize = scope.runs.iter().map(size).sum();
    let what = match Vec::from_iter(scope.runs.keys())[..] {
        [run] => reader.label(run, None).to_string(),
        _ => count(scope.runs.len(), "period"),
    };
    let earlier = if done > 0 { format!(", {done} done already") } else { String::new() };
    host.progress.say(&format!("Running {what}: {}{earlier}", count(jobs, "job")));
    host.progress.count_to(jobs.saturating_sub(done));
}
