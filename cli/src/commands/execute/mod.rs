//! The commands that run jobs.

mod host;
mod lines;
mod progress;
mod run;
mod serve;
mod worker;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

/// With the time that a stop may take, it fits the 30 seconds that ECS and Kubernetes allow.
const DEFAULT_GRACE: &str = "10s";

#[derive(Subcommand)]
pub enum Command {
    /// Run a project on this machine, doing whatever has not yet succeeded
    Run(run::Args),
    /// Keep running pipelines on this machine, as their periods open
    Serve(serve::Args),
    /// Take jobs from a stack's work queue and run them
    Worker(worker::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Run(args) => run::run(args, output),
            Self::Serve(args) => serve::run(args, output),
            Self::Worker(args) => worker::run(args, output),
        }
    }
}
