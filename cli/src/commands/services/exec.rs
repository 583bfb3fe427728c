//! `tidegate exec`. The command ran before Tidegate knew of it, so it runs even if nothing can be
//! posted. It does not run without its period, as it could then overwrite another period's data.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use signal_hook::{
    consts::{SIGCHLD, SIGINT, SIGTERM},
    iterator::Signals,
};
use tidegate_local::{now, runner::take_output};
use tidegate_model::{
    Calendar, Instant, Name, Pipeline, Report, Status, Subject, limits::MAX_POSTED_LIST_BYTES,
    name::unknown, report::check_posted_size,
};

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, note, printable},
    project,
};

#[derive(clap::Args)]
#[command(mut_arg("var", |it| it.requires("project")), mut_arg("vars", |it| it.requires("project")))]
pub struct Args {
    /// The external job
    #[arg(value_name = "PIPELINE.JOB", value_parser = job)]
    job: (Name, Name),
    /// The period whose data the command makes [default: the latest that has opened]
    #[arg(long, value_name = "P")]
    period: Option<String>,
    /// The exit status with which the command says that there was nothing to do
    #[arg(long, value_name = "STATUS", value_parser = clap::value_parser!(u8).range(1..))]
    empty_on: Option<u8>,
    /// Read the schedule from these files, for someone who may post but not read the state
    #[arg(long, value_name = "PATH")]
    project: Option<PathBuf>,
    #[command(flatten)]
    vars: project::Vars,
    #[command(flatten)]
    target: Target,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn job(text: &str) -> Result<(Name, Name), &'static str> {
    let (pipeline, job) = text.split_once('.').ok_or("write the job as PIPELINE.JOB")?;
    Ok((pipeline.into(), job.into()))
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let began = now();
    let backend = args.target.open();
    let (period, mistake) = period(&args, &backend, began).context("the command was not run")?;
    let mut poster = Poster { args: &args, began, backend, period, mistake };
    if let Err(error) = poster.post(Status::Started, Ok(None)) {
        print_error("warning: the start was not posted", &error);
    }
    let folder = tempfile::tempdir()
        .inspect_err(|error| note(format_args!("warning: no TIDEGATE_OUTPUT: {error}")));
    let file = folder.as_ref().ok().map(|folder| folder.path().join("output"));
    let (code, failure) =
        execute(&args, &poster.period, file.as_deref(), output).unwrap_or_else(|error| {
            let why = format!("cannot run {}: {error}", args.command[0].to_string_lossy());
            note(format_args!("error: {}", printable(&why)));
            (if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, Some(why))
        });
    let result = match failure {
        Some(failure) => Err(failure),
        None => file.map_or(Ok(None), |file| read_output(&file)),
    };
    let status = match result {
        Err(_) => Status::Failed,
        Ok(_) if code == 0 => Status::Succeeded,
        Ok(_) => Status::Empty,
    };
    let posted = poster.post(status, result);
    if let Err(error) = &posted {
        print_error("error: the result was not posted", error);
    }
    let (pipeline, job) = &args.job;
    let result = json!({
        "pipeline": pipeline, "job": job, "period": poster.period,
        "status": status, "exit_code": code, "posted": posted.is_ok(),
    });
    output.result(&result, String::new)?;
    Ok(match code {
        0 if posted.is_ok() && status == Status::Succeeded => Exit::Done,
        0 => Exit::Unfinished,
        code => Exit::Other(code),
    })
}

/// Only the scheduler knows whether the job lists shards, and so may have a long list.
fn read_output(file: &Path) -> Result<Option<Value>, String> {
    let output = take_output(file, MAX_POSTED_LIST_BYTES)
        .and_then(|output| output.iter().try_for_each(check_posted_size).map(|()| output));
    output.inspect_err(|why| note(format_args!("error: {why}")))
}

fn print_error(what: &str, error: &anyhow::Error) {
    note(format_args!("{what}: {}", printable(&format!("{error:#}"))));
}

/// The status that a shell would give, and the reason if the command did not succeed.
fn execute(
    args: &Args,
    period: &str,
    file: Option<&Path>,
    output: Output,
) -> io::Result<(u8, Option<String>)> {
    let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM])?;
    let mut child = Command::new(&args.command[0])
        .args(&args.command[1..])
        .envs([("TIDEGATE_PIPELINE", &*args.job.0), ("TIDEGATE_JOB", &*args.job.1)])
        .env("TIDEGATE_PERIOD", period)
        .envs(file.map(|file| ("TIDEGATE_OUTPUT", file)))
        .stdout(if output.json { io::stderr().into() } else { Stdio::inherit() })
        .spawn()?;
    let mut was_interrupted = false;
    let status = loop {
        for signal in signals.wait().filter(|signal| *signal != SIGCHLD) {
            was_interrupted = true;
            let signal = if signal == SIGINT { Signal::INT } else { Signal::TERM };
            // It fails only if the child has already ended.
            let _ = kill_process(Pid::from_child(&child), signal);
        }
        if let Some(status) = child.try_wait()? {
            break status;
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    let is_empty = args.empty_on.is_some_and(|it| status.code() == Some(it.into()));
    let failure = match status.success() || is_empty {
        // A program that is told to stop often exits with 0, halfway through its work.
        true => was_interrupted.then(|| "it was interrupted".into()),
        false => Some(format!("it ended with {status}")),
    };
    Ok((u8::try_from(code).unwrap_or(1), failure))
}

struct Poster<'a> {
    args: &'a Args,
    began: Instant,
    /// One that could not be opened is tried again for the result.
    backend: Result<Backend>,
    /// Settled for the moment that the command began, since it may run past midnight.
    period: String,
    /// Why the job cannot be reported. On a stack, only an alert would tell otherwise.
    mistake: Option<String>,
}

impl Poster<'_> {
    /// `result` is the command's output, or why it has failed.
    fn post(&mut self, status: Status, result: Result<Option<Value>, String>) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            bail!("{mistake}");
        }
        let finished_at = (status != Status::Started).then(now);
        if self.backend.is_err() && status != Status::Started {
            self.backend = self.args.target.open();
        }
        let backend = self.backend.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let (pipeline, job) = self.args.job.clone();
        let report = Report {
            started_at: Some(self.began),
            finished_at,
            message: result.clone().err(),
            output: result.unwrap_or_default(),
            // Running the command again for a period replaces that period's data.
            revision: status.is_success().then(|| self.began.to_string()),
            ..Report::new(Subject::External { pipeline, job, period: self.period.clone() }, status)
        };
        backend.post(report).map(drop)
    }
}

/// The period's name, and what is wrong with the job's if the definitions are at hand.
fn period(
    args: &Args,
    backend: &Result<Backend>,
    began: Instant,
) -> Result<(String, Option<String>)> {
    let named = |pipeline: &Pipeline, calendar: &Calendar| {
        let period = match &args.period {
            Some(text) => calendar.parse_period(text, began)?,
            None => calendar.last_ended_by(pipeline.due_until(began)),
        };
        Ok((calendar.name(period), check_job(&args.job.1, pipeline)))
    };
    if let Some(path) = &args.project {
        let project = project::load(path, &args.vars)?.project;
        let pipeline = project::pipeline(&project, &args.job.0)?;
        return named(pipeline, &Calendar::new(pipeline.schedule.clone()));
    }
    let backend = backend.as_ref().map_err(|error| anyhow!("{error:#}"));
    let reader = backend.and_then(Backend::applied_reader);
    // A date means the same whenever the scheduler reads it, and a poster may not read the state.
    let date = args.period.as_ref().filter(|text| text.starts_with(|c: char| c.is_ascii_digit()));
    let is_known = reader.as_ref().is_ok_and(|it| it.project().pipeline(&args.job.0).is_some());
    if let Some(date) = date.filter(|_| !is_known) {
        return Ok((date.clone(), None));
    }
    let reader =
        reader.context("cannot read the schedule; give --project, or a date in --period")?;
    let pipeline = project::pipeline(reader.project(), &args.job.0)?;
    named(pipeline, reader.calendar(&pipeline.name)?)
}

fn check_job(job: &Name, pipeline: &Pipeline) -> Option<String> {
    match pipeline.jobs.iter().find(|it| it.name == *job) {
        Some(found) if found.is_external() => None,
        Some(_) => Some(format!("`{job}` is not an external job, so Tidegate starts it itself")),
        None => Some(unknown("job", job, pipeline.jobs.iter().map(|job| job.name.as_str()))),
    }
}
