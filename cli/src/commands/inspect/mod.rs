//! Commands that look at the state and change nothing.

mod events;
mod history;
mod logs;
mod status;
mod wait;
mod why;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Show the state of every pipeline, run and pool
    ///
    /// Without --period it covers every unfinished run and each pipeline's newest: up to 50 a
    /// pipeline, within about 5,000 jobs in all, and always the latest.
    Status(status::Args),
    /// Follow a job's blockers to their roots, or show where its time went
    Why(why::Args),
    /// Print an attempt's output
    Logs(logs::Args),
    /// Show runtimes, cost and trend
    History(history::Args),
    /// List commands, alerts, rejected events, refused results and skipped periods
    Events(events::Args),
    /// Wait until a job or a run has succeeded
    ///
    /// Exits 0 when it has, 3 when it cannot without a repair or a late report, and 4 at the
    /// timeout.
    Wait(wait::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Status(args) => status::run(&args, output),
            Self::Why(args) => why::run(&args, output),
            Self::Logs(args) => logs::run(&args, output),
            Self::History(args) => history::run(&args, output),
            Self::Events(args) => events::run(&args, output),
            Self::Wait(args) => wait::run(&args, output),
        }
    }
}
