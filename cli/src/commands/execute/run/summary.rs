//! How a `run` ended: what failed, with its last lines, and what still waits and why.

use std::collections::BTreeSet;

use anyhow::Result;
use console::style;
use futures::executor::block_on;
use serde::Serialize;
use tidegate_engine::{Label, Remedy, RunScope};
use tidegate_insight::{
    Reader,
    blockers::Blocker,
    view::{JobState, JobView, RunView},
};
use tidegate_model::{Millis, Params};
use tidegate_store::RunId;

use crate::{
    commands::execute::host::Host,
    output::printable,
    words::{count, last_lines, seconds, some_of},
};

const MAX_FAILURES_SHOWN: usize = 10;
const MAX_WAITING_SHOWN: usize = 20;
/// A month of days.
const MAX_WAITS_SHOWN: usize = 31;
const LAST_LINES: usize = 15;

#[derive(Serialize)]
pub struct Summary {
    /// Every job that was asked for has a valid success.
    pub succeeded: bool,
    interrupted: bool,
    elapsed_s: f64,
    jobs: Vec<Job>,
    /// With `--only`: the other jobs of these periods that have no valid success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<usize>,
    #[serde(skip)]
    done_now: usize,
}

#[derive(Serialize)]
struct Job {
    #[serde(flatten)]
    label: Label,
    state: JobState,
    attempts: u32,
    degraded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_tail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_url: Option<String>,
    /// For a job that failed: the parameters that it had other values for than their defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Params>,
    /// For a job that failed by its `expect`: the command that accepts its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    accept: Option<String>,
    /// For an external job that failed: the command that reports its success.
    #[serde(skip_serializing_if = "Option::is_none")]
    post: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waits_for: Vec<String>,
    /// `waits_for` names jobs. Otherwise it holds the rest of a sentence.
    #[serde(skip)]
    waits_for_inputs: bool,
    #[serde(skip)]
    bi_import: bool,
    /// It only waits for other jobs of this summary, so it explains nothing.
    #[serde(skip)]
    follows: bool,
    /// It waits for a period that this `run` did not take.
    #[serde(skip)]
    needs_more_periods: bool,
}

impl Summary {
    pub fn read(
        host: &Host,
        runs: &[RunId],
        scope: &RunScope,
        elapsed: Millis,
        interrupted: bool,
    ) -> Result<Self> {
        let mut reader = host.reader()?.with_target_flags(host.progress.target_flags.clone());
        let views = block_on(reader.view(&host.store, runs))?;
        let ours: BTreeSet<_> = runs.iter().collect();
        let mut jobs = Vec::new();
        let (mut left_out, mut are_valid) = (0, true);
        for view in &views {
            for job in &view.jobs {
                if scope.has(&view.id, &job.name) {
                    are_valid &= job.valid;
                    jobs.push(block_on(Job::read(host, &mut reader, &ours, view, job))?);
                } else {
                    left_out += usize::from(!job.valid);
                }
            }
        }
        Ok(Self {
            succeeded: views.len() == runs.len() && are_valid,
            left_out: Some(left_out).filter(|count| *count > 0),
            interrupted,
            elapsed_s: elapsed.as_seconds_f64(),
            jobs,
            done_now: host.progress.succeeded as usize,
        })
    }

    pub fn prose(&self) -> String {
        let failed: Vec<_> = self.jobs.iter().filter(|job| job.state == JobState::Failed).collect();
        let mut parts: Vec<_> =
            failed.iter().take(MAX_FAILURES_SHOWN).map(|job| job.failure()).collect();
        let rest = failed.get(MAX_FAILURES_SHOWN..).unwrap_or_default();
        if !rest.is_empty() {
            parts.push(format!(
                "Also failed: {}\n",
                some_of(rest.iter().map(|job| job.label.to_string()), MAX_WAITING_SHOWN)
            ));
        }
        parts.extend(self.waiting());
        parts.push(self.verdict());
        format!("\n{}", parts.join("\n"))
    }

    /// Causes and BI imports first, as the list may be cut.
    fn waiting(&self) -> Option<String> {
        let is_left = |job: &&Job| {
            !matches!(job.state, JobState::Succeeded | JobState::Empty | JobState::Failed)
        };
        let mut left: Vec<_> = self.jobs.iter().filter(is_left).collect();
        left.sort_by_key(|job| (job.follows, !job.bi_import));
        let mut text: String = left.iter().take(MAX_WAITING_SHOWN).map(|job| job.wait()).collect();
        let more = left.len().saturating_sub(MAX_WAITING_SHOWN);
        if more > 0 {
            text += &format!("  and {more} more; --json lists them all\n");
        }
        (!left.is_empty()).then(|| format!("{}\n{}", style("Not done:").bold(), printable(&text)))
    }

    fn verdict(&self) -> String {
        let with = |state| self.jobs.iter().filter(|job| job.state == state).count();
        let succeeded = with(JobState::Succeeded);
        let empty = with(JobState::Empty);
        let failed = with(JobState::Failed);
        let mut text = format!("{succeeded} of {} succeeded", count(self.jobs.len(), "job"));
        let degraded = self.jobs.iter().filter(|job| job.degraded).count();
        for (number, what) in [
            (succeeded.saturating_sub(self.done_now), "of them earlier"),
            (degraded, "degraded"),
            (empty, "empty"),
            (failed, "failed"),
            (self.jobs.len() - succeeded - empty - failed, "not done"),
        ] {
            if number > 0 {
                text += &format!(", {number} {what}");
            }
        }
        let elapsed = seconds(self.elapsed_s);
        if self.succeeded {
            let left = self
                .left_out
                .map(|it| format!(" `run` without --only does the other {}.", count(it, "job")));
            return format!(
                "{} {text}, in {elapsed}.{}",
                style("Done:").green().bold(),
                left.unwrap_or_default()
            );
        }
        let word =
            style(if self.interrupted { "Interrupted:" } else { "Unfinished:" }).red().bold();
        let next = match self.jobs.iter().any(|job| job.needs_more_periods) {
            true => "Some inputs are in other periods: take those too, with --from and --to.",
            false => "The same command again does only what is left.",
        };
        format!("{word} {text}, in {elapsed}. {next}")
    }
}

impl Job {
    async fn read(
        host: &Host,
        reader: &mut Reader,
        ours: &BTreeSet<&RunId>,
        view: &RunView,
        job: &JobView,
    ) -> Result<Self> {
        let mut blockers = Vec::new();
        let mut last = None;
        if job.state == JobState::Failed {
            last = reader.attempts(&host.store, &view.id, Some(&job.name)).await?.pop();
        } else if !job.valid {
            blockers = reader.blockers(&host.store, &view.id, job.index).await?;
        }
        let mut waits_for: Vec<_> =
            blockers.iter().filter_map(|it| input_name(reader, it)).collect();
        let waits_for_inputs = !waits_for.is_empty();
        for blocker in blockers.iter().filter(|_| !waits_for_inputs) {
            let (mut text, remedy) =
                reader.describe_blocker(&host.store, &view.id, &job.name, blocker).await?;
            // What only lacks a scheduler is done by the next `run`, as the last line says.
            let remedy = remedy.filter(|remedy| !matches!(remedy, Remedy::Serve { .. }));
            text.extend(remedy.map(|remedy| format!(": `{}`", reader.command(&remedy))));
            waits_for.push(text);
        }
        let is_ours = |it: &Blocker| matches!(it, Blocker::Input { run, .. } if ours.contains(run));
        let label = reader.label(&view.id, Some(&job.name));
        let must_report = job.state == JobState::Failed
            && view.pipeline.job(job.index).is_external()
            && view.pipeline.job(job.index).expect.is_empty()
            && !view.pipeline.list_jobs().contains(&job.name);
        let is_breach = !view.pipeline.job(job.index).expect.is_empty()
            && last.as_ref().is_some_and(|it| it.is_breach());
        Ok(Self {
            accept: is_breach.then(|| reader.command(&Remedy::MarkDone(label.clone()))),
            post: must_report.then(|| reader.command(&Remedy::Post(label.clone()))),
            label,
            state: job.state,
            attempts: job.attempts,
            degraded: job.degraded,
            message: last
                .as_ref()
                .map(|it| it.message.clone().unwrap_or(it.outcome.describe().into())),
            log_tail: last.as_ref().and_then(|it| Some(last_lines(it.log_tail.as_ref()?, LAST_LINES))),
            params: last.as_ref().map(|it| it.params.beyond(&view.pipeline.params)).filter(|it| !it.is_empty()),
            log_url: last.and_then(|it| it.log_url),
            waits_for, waits_for_inputs,
            needs_more_periods: blockers.iter().any(|it| {
                matches!(it, Blocker::Input { run, .. } | Blocker::Unopened { run, .. } if !ours.contains(run))
            }),
            bi_import: view.pipeline.job(job.index).bi_import,
            follows: !blockers.is_empty() && blockers.iter().all(is_ours),
        })
    }

    fn failure(&self) -> String {
        let mut text = self.label.to_string();
        if self.attempts > 1 {
            text += &format!(" on attempt {}", self.attempts);
        }
        text += &format!(": {}\n", self.message.as_deref().unwrap_or("failed"));
        text.extend(self.log_tail.iter().flat_map(|it| it.lines()).map(|it| format!("  | {it}\n")));
        text.extend(self.log_url.iter().map(|log| format!("  All of its output: {log}\n")));
        text.extend(
            self.params.iter().map(|it| {
                format!("  It had {it}, which the next attempt gets only from --param.\n")
            }),
        );
        text.extend(
            self.accept.iter().map(|it| format!("  If the data is right as it is: `{it}`\n")),
        );
        text.extend(self.post.iter().map(|post| {
            format!(
                "  It is external, so `run` cannot repeat it. Once it has succeeded: `{post}`\n"
            )
        }));
        format!("{} {}", style("Failed:").red().bold(), printable(&text))
    }

    fn wait(&self) -> String {
        let shown = if self.follows { 3 } else { MAX_WAITS_SHOWN };
        let waits = some_of(self.waits_for.iter().cloned(), shown);
        match self.waits_for_inputs {
            true => format!("  {} waits for {waits}\n", self.label),
            false if waits.is_empty() => format!("  {} is {}\n", self.label, self.state),
            false => format!("  {} {waits}\n", self.label),
        }
    }
}

/// `None` for a blocker that is not an input.
fn input_name(reader: &Reader, blocker: &Blocker) -> Option<String> {
    let (run, job, note, until) = match blocker {
        Blocker::Input { run, job, optional_until } => (run, job, "", *optional_until),
        Blocker::Unopened { run, job, optional_until, .. } => {
            (run, job, " (not run yet)", *optional_until)
        }
        Blocker::SkippedPeriod { run, job } => (run, job, " (skipped)", None),
        Blocker::NoSuchJob { run, job } => {
            (run, job, " (that run's version has no such job)", None)
        }
        _ => return None,
    };
    let until = until.map(|at| format!(" (optional from {at})")).unwrap_or_default();
    Some(format!("{}{note}{until}", reader.label(run, Some(job))))
}
