//! What a host shows while it works: a live view on a terminal, and otherwise plain lines.

use std::{collections::HashMap, io::IsTerminal, path::Path, time::Duration};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tidegate_engine::TargetFlags;
use tidegate_host::local::{Progress, Sent};
use tidegate_insight::Reader;
use tidegate_local::{LockHolder, now};
use tidegate_model::{Millis, Release};
use tidegate_runtime::Turn;
use tidegate_store::RunId;

use super::{job_output::JobOutput, lines};
use crate::output::{
    Output,
    background::{self, Unread},
    note, printable,
};

const MAX_RUNNING_SHOWN: usize = 8;
const DRAWS_PER_SECOND: u8 = 20;
const MAX_NAMES_KEPT: usize = 20_000;
const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);

pub fn warning(text: &str) -> String {
    format!("warning: {}", printable(text))
}

pub fn winding_down(grace: Millis) -> String {
    format!("Giving running jobs {grace} to finish; signal again to stop them")
}

#[derive(Default)]
pub struct Printer {
    output: Output,
    pub target_flags: TargetFlags,
    /// For `serve`: every line has its time, and every alert is shown.
    is_log: bool,
    bar: Option<ProgressBar>,
    period_names: HashMap<RunId, String>,
    last_warning: Option<(String, std::time::Instant)>,
    pub job_output: Option<JobOutput>,
    /// Attempts that have succeeded in this process.
    pub succeeded: u64,
}

impl Printer {
    pub fn new(output: Output) -> Self {
        Self { output, ..Self::default() }
    }

    pub fn log(output: Output) -> Self {
        Self { is_log: true, ..Self::new(output) }
    }

    pub fn unread(&self) -> Unread {
        if self.is_log { Unread::Dropped } else { Unread::Kept }
    }

    /// Begins the live view, if someone is watching.
    pub fn count_to(&mut self, jobs: usize) {
        let is_capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        if !self.output.json && std::io::stdout().is_terminal() && is_capable {
            let template = "{bar:30.green/dim} {pos}/{len} jobs, {elapsed}{msg}";
            let style = ProgressStyle::with_template(template);
            let target = ProgressDrawTarget::term(background::terminal(), DRAWS_PER_SECOND);
            let bar = ProgressBar::with_draw_target(Some(jobs as u64), target);
            self.bar = style.ok().map(|style| bar.with_style(style.progress_chars("━╸─")));
        }
    }

    pub fn end(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    fn new_job_output(&mut self, has_ended: impl Fn(&str) -> bool) -> Vec<String> {
        self.job_output.as_mut().map(|output| output.read(has_ended)).unwrap_or_default()
    }

    pub fn say(&self, line: &str) {
        self.print(vec![line.into()]);
    }

    fn print(&self, mut lines: Vec<String>) {
        if self.is_log {
            for line in &mut lines {
                *line = lines::timed(line);
            }
        }
        match &self.bar {
            _ if lines.is_empty() => {}
            Some(bar) => bar.println(lines.join("\n")),
            None => self.output.progress(lines.join("\n")),
        }
    }
}

impl Progress for Printer {
    fn waiting_for(&mut self, LockHolder { command, pid }: &LockHolder, folder: &Path) {
        let command = printable(command);
        note(format_args!(
            "Waiting for `tidegate {command}` (process {pid}) to leave {}",
            folder.display()
        ));
    }

    fn draw<'a>(&mut self, running: impl ExactSizeIterator<Item = &'a Release>) -> bool {
        let lines = self.new_job_output(|_| false);
        self.print(lines);
        let Some(bar) = &self.bar else { return self.job_output.is_some() };
        // Frames would only pile up in front of a terminal that has been stopped.
        if !background::is_caught_up() {
            return true;
        }
        let running_count = running.len();
        let more = running_count.saturating_sub(MAX_RUNNING_SHOWN);
        let line = |release: &Release| {
            let time = Millis::seconds((now() - release.released_at).0 / 1000);
            format!("\n  {}  {time}", lines::name(release))
        };
        let mut text: String = running.take(MAX_RUNNING_SHOWN).map(line).collect();
        if more > 0 {
            text += &format!("\n  and {more} more");
        }
        // A list can bring more jobs than were counted.
        bar.set_length(bar.length().unwrap_or_default().max(self.succeeded + running_count as u64));
        bar.set_position(self.succeeded);
        bar.set_message(text);
        true
    }

    fn warn(&mut self, text: &str) {
        let is_repeat = |(last, at): &(String, std::time::Instant)| {
            last == text && at.elapsed() < REPEAT_WARNING_AFTER
        };
        if !self.last_warning.as_ref().is_some_and(is_repeat) {
            self.last_warning = Some((text.into(), std::time::Instant::now()));
            let warn = || note(warning(text));
            self.bar.as_ref().map_or_else(warn, |bar| bar.suspend(warn));
        }
    }

    fn turn_ended(&mut self, turn: &Turn, sent: &Sent, reader: impl Fn() -> Option<Reader>) {
        if self.period_names.len() > MAX_NAMES_KEPT {
            self.period_names.clear();
        }
        for Release { pipeline, period_start, period, .. } in &sent.releases {
            let run = RunId::new(pipeline, *period_start);
            self.period_names.entry(run).or_insert_with(|| period.clone());
        }
        let reader = std::cell::LazyCell::new(reader);
        let mut lines = self.new_job_output(|id| turn.ended.iter().any(|it| it.output_id == id));
        if let Some(output) = &mut self.job_output {
            sent.releases.iter().for_each(|release| output.follow(release));
        }
        for record in &turn.ended {
            let run = &record.run;
            let look_up =
                || reader.as_ref().map_or(run.start.to_string(), |it| it.period_name(run));
            lines.push(lines::ended(
                record,
                self.period_names.entry(run.clone()).or_insert_with(look_up),
            ));
            self.succeeded += u64::from(record.outcome.is_success());
        }
        // The summary of a `run` lists the failures.
        let alerts = sent.alerts.iter().filter(|alert| self.is_log || alert.kind != "failure");
        lines.extend(alerts.map(|alert| lines::alert(alert, &self.target_flags)));
        lines.extend(sent.releases.iter().filter(|_| self.bar.is_none()).map(lines::started));
        self.print(lines);
        for error in &turn.errors {
            self.warn(&error.to_string());
        }
    }
}
