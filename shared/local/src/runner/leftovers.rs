//! Processes that outlive a job's command. They get a few seconds to finish, as a compressor behind
//! `tee >(…)` needs. What remains is killed, and fails the attempt if it was still at work.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tidegate_model::words::some_of;

use super::processes::Process;

const GRACE: Duration = Duration::from_secs(5);
/// An idle proxy may have only just started, or still be logging the job's last connection.
const WATCH_FROM: Duration = Duration::from_secs(2);
/// More than the timers of an idle runtime use.
const BUSY_CPU_MS: u64 = 50;

pub struct Leftovers {
    since: Instant,
    /// Each process's CPU time and bytes moved, as of [`WATCH_FROM`].
    before: Option<BTreeMap<u32, (u64, u64)>>,
}

/// The names of what was left when the time was up.
pub enum Killed {
    Busy(String),
    Idle(String),
}

impl Leftovers {
    pub fn new(since: Instant) -> Self {
        Self { since, before: None }
    }

    /// Says why they must be killed, or `None` while they may go on.
    pub fn check(&mut self, left: &[Process], now: Instant) -> Option<Killed> {
        let counters = |process: &Process| (process.id, (process.cpu_ms, process.io_bytes()));
        let Some(before) = &self.before else {
            if now >= self.since + WATCH_FROM {
                self.before = Some(left.iter().map(counters).collect());
                // A late first sample must not shorten the time for which they are observed.
                self.since = now - WATCH_FROM;
            }
            return None;
        };
        if now < self.since + GRACE {
            return None;
        }
        let is_busy = |process: &&Process| {
            before.get(&process.id).is_none_or(|(cpu_ms, io_bytes)| {
                process.cpu_ms >= cpu_ms + BUSY_CPU_MS
                    || process.io_bytes() != *io_bytes
                    || process.state == 'D'
            })
        };
        let busy: Vec<_> = left.iter().filter(is_busy).cloned().collect();
        Some(if busy.is_empty() { Killed::Idle(names(left)) } else { Killed::Busy(names(&busy)) })
    }
}

pub fn names(processes: &[Process]) -> String {
    const NAMED: usize = 5;
    let name = |process: &Process| format!("`{}` (process {})", process.name, process.id);
    some_of(processes.iter().map(name), NAMED)
}

impl Killed {
    pub fn describe(&self) -> String {
        match self {
            Self::Busy(names) => format!(
                "the command had exited, but {names} was still busy {} seconds later, and was \
                 killed; `wait` for it in the command, or `kill` it there if it never ends",
                GRACE.as_secs()
            ),
            Self::Idle(names) => format!("{names} was left running idle, and was killed"),
        }
    }
}
