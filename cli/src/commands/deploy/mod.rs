//! The commands that give a scheduler its definitions, periods and events.

mod apply;
mod post;
mod stack;
mod start;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Activate a new version of the definitions, or roll back to an earlier one
    Apply(apply::Args),
    /// Open a period by hand
    Start(start::Args),
    /// Report an external job, or answer a message job
    Post(post::Args),
    /// Say how to deploy the AWS stack that goes with this version
    Stack,
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Apply(args) => apply::run(args, output),
            Self::Start(args) => start::run(args, output),
            Self::Post(args) => post::run(args, output),
            Self::Stack => stack::run(output),
        }
    }
}

/// A hint for a state folder in which no `run` or `serve` will start the jobs that are now due.
fn idle_hint(backend: &crate::backend::Backend) -> &'static str {
    if backend.is_unattended() {
        "\nJobs run here under `tidegate serve` or `tidegate run`."
    } else {
        ""
    }
}
