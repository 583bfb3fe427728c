//! `tidegate logs`

mod source;

use std::{path::PathBuf, thread::sleep, time::Duration};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tidegate_engine::{Label, Remedy};
use tidegate_insight::{
    Reader,
    view::{
        self,
        JobState::{Ready, Retrying, Running, Waiting},
    },
};
use tidegate_local::now;
use tidegate_model::{Instant, Millis, Name, Params};
use tidegate_store::{Outcome, RunId};

use self::source::Source;
use super::wait::is_transient;
use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, note, printable, shown},
    words::{one_line, prefixed, some_of},
};

const FOLDER_PAUSE: Duration = Duration::from_millis(200);
/// Each look at a stack is billed.
const STACK_PAUSE: Duration = Duration::from_secs(1);
/// CloudWatch Logs may take this long to show what it has accepted.
const STREAM_DELAY: Millis = Millis::seconds(10);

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
    /// Wait for the attempt to start, and print its output until it ends
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Default, Serialize)]
struct Logs {
    #[serde(flatten)]
    label: Label,
    attempt: u32,
    /// `None` while it runs.
    outcome: Option<Outcome>,
    message: Option<String>,
    params: Params,
    /// All that `path` or `log_stream` holds or, with neither, the end that the attempt reported.
    text: String,
    path: Option<PathBuf>,
    log_stream: Option<String>,
    log_url: Option<String>,
    /// The job's name when the attempt ran.
    #[serde(skip)]
    job_then: Name,
    #[serde(skip)]
    output_id: String,
    /// False also while it has an outcome and is still being stopped.
    #[serde(skip)]
    has_ended: bool,
    #[serde(skip)]
    finished_at: Instant,
    #[serde(skip)]
    reported_end: String,
}

/// One job in one period, and the state as it was last read.
struct Subject<'a> {
    backend: &'a Backend,
    reader: Reader,
    run: RunId,
    job: Name,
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
    let mut subject = Subject { backend: &backend, reader, run: selection.run, job };
    let mut logs = subject.first_find(args.attempt, args.follow)?;
    let mut source = Source::of(&backend, &subject.reader, &logs);
    let mut printed = 0;
    let is_followed = args.follow && !logs.has_ended;
    if is_followed {
        note(format_args!("{}, attempt {}, is running", logs.label, logs.attempt));
    }
    loop {
        match source.read_on(&backend, &mut logs) {
            Ok(text) => logs.text += &text,
            // The end that the attempt reported is still of use.
            Err(error) if backend.stack().is_some() && !is_followed => {
                note(format_args!("warning: {}", printable(&error.to_string())));
                break;
            }
            Err(error) => return Err(error),
        }
        let lines_end = logs.text.rfind('\n').map_or(0, |at| at + 1);
        if is_followed && !output.json && printed < lines_end {
            output.progress(
                shown(&logs.text[printed..lines_end]).strip_suffix('\n').unwrap_or_default(),
            );
            printed = lines_end;
        }
        let may_come = backend.stack().is_some() && now() < logs.finished_at + STREAM_DELAY;
        let expects_more = if logs.has_ended { may_come && logs.lacks_end() } else { is_followed };
        if !expects_more {
            break;
        }
        if subject.pause_and_read_again()? && !logs.has_ended {
            let Logs { text, path, log_stream, .. } = logs;
            logs = Logs { text, path, log_stream, ..subject.find(Some(logs.attempt))?? };
        }
    }
    let extent = logs.complete();
    if !output.json {
        note(heading(&logs, extent));
    }
    output.finish(&logs, || shown(&logs.text[printed..]))
}

impl Logs {
    fn is_found(&self) -> bool {
        self.path.is_some() || self.log_stream.is_some()
    }

    fn lacks_end(&self) -> bool {
        let last_line = self.reported_end.trim_end().rsplit('\n').next().unwrap_or_default();
        // The reported end may have been cut, and marked so, within its last line.
        let end = &last_line[last_line.ceil_char_boundary(last_line.len().saturating_sub(100))..];
        self.path.is_none() && !self.text.trim_end().ends_with(end)
    }

    /// Adds the end that the attempt reported, where that is missing, and says what the text is.
    fn complete(&mut self) -> &'static str {
        let extent = match (self.is_found(), self.lacks_end(), self.outcome) {
            (true, false, _) => return "",
            (true, true, _) => {
                "\nCloudWatch Logs lacks the end of its output, which follows as it was reported."
            }
            (false, true, _) => "\nThis is the end of its output, as it was reported.",
            (false, false, None) => "\nNo output has been reported yet.",
            (false, false, Some(_)) => "\nIt reported no output.",
        };
        if self.is_found() {
            self.text += "\n[tidegate: some output may be left out or repeated here]\n";
        }
        self.text += &self.reported_end;
        extent
    }
}

impl Subject<'_> {
    /// With `waits`, it waits for an attempt of a job that is yet to have it.
    fn first_find(&mut self, number: Option<u32>, waits: bool) -> Result<Logs> {
        let mut has_said = false;
        loop {
            let absence = match self.find(number)? {
                Ok(logs) => return Ok(logs),
                Err(absence) => absence,
            };
            if !waits || !self.may_yet_run()? {
                return Err(absence);
            }
            if !std::mem::replace(&mut has_said, true) {
                note(format_args!("Waiting: {absence}"));
            }
            while !self.pause_and_read_again()? {}
        }
    }

    fn may_yet_run(&mut self) -> Result<bool> {
        let run = self.backend.block_on(self.reader.run(self.backend, &self.run))?;
        let job = run.iter().flat_map(|run| &run.jobs).find(|job| job.name == self.job);
        Ok(job.is_none_or(|job| match job.state {
            Waiting => !job.blocked,
            state => matches!(state, Ready | Running | Retrying),
        }))
    }

    /// Says whether the state has changed. A store that does not answer is asked again next time.
    fn pause_and_read_again(&mut self) -> Result<bool> {
        let backend = self.backend;
        sleep(if backend.stack().is_some() { STACK_PAUSE } else { FOLDER_PAUSE });
        let read = || -> Result<_> {
            let has_changed = backend.block_on(view::revision(backend))? != self.reader.revision();
            has_changed.then(|| backend.reader()).transpose()
        };
        match read() {
            Ok(reader) => Ok(reader.map(|reader| self.reader = reader).is_some()),
            Err(error) if is_transient(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The inner error says that there is no such attempt.
    fn find(&mut self, number: Option<u32>) -> Result<Result<Logs>> {
        let Self { backend, reader, run, job } = self;
        let label = reader.label(run, Some(job));
        let mut live = backend.block_on(reader.live_attempts(*backend))?;
        live.retain(|each| each.run == *run && each.job == *job);
        let ended = backend.block_on(reader.attempts(*backend, run, Some(job)))?;
        let served = ended
            .iter()
            .map(|it| (it.attempt, &it.served_by))
            .chain(live.iter().map(|it| (it.attempt, &it.served_by)));
        let served: Vec<_> =
            served.filter_map(|(number, by)| Some((number, by.clone()?))).collect();
        let ended = ended.into_iter().map(|each| Logs {
            label: label.clone(),
            attempt: each.attempt,
            outcome: Some(each.outcome),
            message: each.message,
            params: each.params,
            log_url: each.log_url,
            job_then: each.job,
            output_id: each.output_id,
            has_ended: live.iter().all(|live| live.attempt != each.attempt),
            finished_at: each.finished_at,
            reported_end: each.log_tail.unwrap_or_default(),
            ..Logs::default()
        });
        let running = live.iter().map(|each| Logs {
            label: label.clone(),
            attempt: each.attempt,
            log_url: each.log_url.clone(),
            params: each.params.clone(),
            job_then: each.job.clone(),
            output_id: each.output_id.clone(),
            ..Logs::default()
        });
        // Of an attempt that is being stopped there is both; its record comes last, and wins.
        let attempts: Vec<_> = running.chain(ended).collect();
        let Some(latest) = attempts.iter().map(|each| each.attempt).max() else {
            let why = Remedy::Why {
                pipeline: run.pipeline.clone(),
                job: job.clone(),
                period: label.period.clone(),
            };
            let why = reader.command(&why);
            return Ok(Err(anyhow::anyhow!("{label} has had no attempt; `{why}` says why")));
        };
        let number = number.unwrap_or(latest);
        if let Some((_, by)) = served.into_iter().find(|(own, _)| *own == number) {
            *run = by.run;
            note(format_args!("{label} shares the attempt of {}", reader.period_name(run)));
            return self.find(Some(by.number));
        }
        let found = attempts.into_iter().rfind(|each| each.attempt == number);
        Ok(found
            .with_context(|| format!("{label} has no attempt {number}; its latest is {latest}")))
    }
}

fn heading(logs: &Logs, extent: &str) -> String {
    let outcome = logs.outcome.map_or("is running", Outcome::describe);
    let message = prefixed(": ", logs.message.as_deref().map(one_line));
    let link = logs.log_url.as_deref().filter(|_| !extent.is_empty());
    let link = prefixed("\nAll of it: ", link.map(|url| printable(&url.replace('\n', " "))));
    let params = one_line(&logs.params.mention());
    format!("{}, attempt {}{params}, {outcome}{message}{extent}{link}", logs.label, logs.attempt)
}
