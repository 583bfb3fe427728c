//! `run --show-output`: follows the logs of running attempts, and puts a name before each line.

use console::style;
use tidegate_local::runner::{LogReader, RunnerDirs, job_name};
use tidegate_model::Release;

use crate::output::shown;

/// A line with no end, such as a progress bar, is shown once it is this long.
const MAX_UNFINISHED_BYTES: usize = 64 << 10;

pub struct JobOutput {
    dirs: RunnerDirs,
    /// Whether the same job can be running for several periods.
    names_periods: bool,
    logs: Vec<Followed>,
}

struct Followed {
    output_id: String,
    name: String,
    file: LogReader,
    unfinished: String,
}

impl JobOutput {
    pub fn new(dirs: RunnerDirs, names_periods: bool) -> Self {
        Self { dirs, names_periods, logs: Vec::new() }
    }

    pub fn follow(&mut self, release: &Release) {
        let period =
            if self.names_periods { format!(" {}", release.period) } else { String::new() };
        self.logs.push(Followed {
            output_id: release.output_id.clone(),
            name: format!("{}.{}{period} |", release.pipeline, job_name(release)),
            file: LogReader::new(self.dirs.log_of(release)),
            unfinished: String::new(),
        });
    }

    /// The new lines of every attempt, and all the rest of those whose `output_id` `has_ended`.
    pub fn read(&mut self, has_ended: impl Fn(&str) -> bool) -> Vec<String> {
        let mut lines = Vec::new();
        self.logs.retain_mut(|log| {
            let has_ended = has_ended(&log.output_id);
            // Showing a log is never a reason to stop the work.
            log.unfinished.extend(log.file.read_on(has_ended).unwrap_or_default());
            let end = match log.unfinished.rfind('\n') {
                Some(last) if !has_ended => last + 1,
                None if !has_ended && log.unfinished.len() <= MAX_UNFINISHED_BYTES => 0,
                _ => log.unfinished.len(),
            };
            let text = shown(log.unfinished.drain(..end).as_str());
            lines.extend(text.lines().map(|line| format!("{} {line}", style(&log.name).dim())));
            !has_ended
        });
        lines
    }
}
