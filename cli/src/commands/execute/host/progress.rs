//! What a host shows while it works: a live view on a terminal, and otherwise plain lines.

use std::{collections::HashMap, io::IsTerminal, time::Duration};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tidegate_insight::Reader;
use tidegate_local::now;
use tidegate_model::{Millis, Release};
use tidegate_runtime::Turn;
use tidegate_store::{Outcome, RunId};

use super::dispatch::Sent;
use crate::{
    backend::TargetFlags,
    commands::execute::lines,
    output::{Output, note, printable},
};

const MAX_RUNNING_SHOWN: usize = 8;
const MAX_NAMES_KEPT: usize = 20_000;
const REPEAT_TROUBLE_AFTER: Duration = Duration::from_secs(60);

pub struct Progress {
    output: Output,
    pub target_flags: TargetFlags,
    /// A log of days: every line has its time, and every alert is shown.
    is_log: bool,
    bar: Option<ProgressBar>,
    period_names: HashMap<RunId, String>,
    last_trouble: Option<(String, std::time::Instant)>,
    /// Attempts that have succeeded in this process.
    pub succeeded: u64,
}

impl Progress {
    pub fn new(output: Output) -> Self {
        let (target_flags, period_names) = Default::default();
        Self {
            output,
            target_flags,
            is_log: false,
            bar: None,
            period_names,
            last_trouble: None,
            succeeded: 0,
        }
    }

    pub fn log(output: Output) -> Self {
        Self { is_log: true, ..Self::new(output) }
    }

    /// Begins the live view, if someone is watching.
    pub fn count_to(&mut self, jobs: usize) {
        let is_capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        if !self.output.json && std::io::stdout().is_terminal() && is_capable {
            let template = "{bar:30.green/dim} {pos}/{len} jobs, {elapsed}{msg}";
            let style = ProgressStyle::with_template(template);
            let bar =
                ProgressBar::with_draw_target(Some(jobs as u64), ProgressDrawTarget::stdout());
            self.bar = style.ok().map(|style| bar.with_style(style.progress_chars("━╸─")));
        }
    }

    pub fn end(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }

    pub fn is_live(&self) -> bool {
        self.bar.is_some()
    }

    pub fn draw<'a>(&self, running: impl ExactSizeIterator<Item = &'a Release>) {
        let Some(bar) = &self.bar else { return };
        let more = running.len().saturating_sub(MAX_RUNNING_SHOWN);
        let line = |release: &Release| {
            let time = Millis::seconds((now() - release.released_at).0 / 1000);
            format!("\n  {}  {time}", lines::name(release))
        };
        let mut text: String = running.take(MAX_RUNNING_SHOWN).map(line).collect();
        text.extend((more > 0).then(|| format!("\n  and {more} more")));
        bar.set_position(self.succeeded);
        bar.set_message(text);
    }

    pub fn say(&self, line: &str) {
        self.print(vec![line.into()]);
    }

    fn print(&self, mut lines: Vec<String>) {
        if self.is_log {
            lines.iter_mut().for_each(|line| *line = lines::timed(line));
        }
        match &self.bar {
            _ if lines.is_empty() => {}
            Some(bar) => bar.println(lines.join("\n")),
            None => self.output.progress(lines.join("\n")),
        }
    }

    pub fn trouble(&mut self, text: &str) {
        let is_repeat = |(last, at): &(String, std::time::Instant)| {
            last == text && at.elapsed() < REPEAT_TROUBLE_AFTER
        };
        if !self.last_trouble.as_ref().is_some_and(is_repeat) {
            self.last_trouble = Some((text.into(), std::time::Instant::now()));
            let warn = || note(format_args!("warning: {}", printable(text)));
            self.bar.as_ref().map_or_else(warn, |bar| bar.suspend(warn));
        }
    }

    /// `reader` is a copy of the whole state, so it is the last resort for a period's name.
    pub fn turn(&mut self, turn: &Turn, sent: &Sent, reader: impl Fn() -> Option<Reader>) {
        if self.period_names.len() > MAX_NAMES_KEPT {
            self.period_names.clear();
        }
        for Release { pipeline, period_start, period, .. } in &sent.releases {
            let run = RunId::new(pipeline, *period_start);
            self.period_names.entry(run).or_insert_with(|| period.clone());
        }
        let reader = std::cell::LazyCell::new(reader);
        let mut lines = Vec::new();
        for record in &turn.ended {
            let run = &record.run;
            let look_up =
                || reader.as_ref().map_or(run.start.to_string(), |it| it.period_name(run));
            lines.push(lines::ended(
                record,
                self.period_names.entry(run.clone()).or_insert_with(look_up),
            ));
            self.succeeded += u64::from(record.outcome == Outcome::Succeeded);
        }
        // The summary of a `run` tells of failures.
        let alerts = sent.alerts.iter().filter(|alert| self.is_log || alert.kind != "failure");
        lines.extend(alerts.map(|alert| lines::alert(alert, &self.target_flags)));
        lines.extend(sent.releases.iter().filter(|_| self.bar.is_none()).map(lines::started));
        self.print(lines);
        turn.errors.iter().for_each(|trouble| self.trouble(&trouble.to_string()));
    }
}
