//! Commands for jobs that run on other services.

mod exec;
mod policy;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Print the least IAM policy that lets the launcher start a project's jobs
    Policy(policy::Args),
    /// Run a command, and post its start and result as an external job
    Exec(exec::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Policy(args) => policy::run(&args, output),
            Self::Exec(args) => exec::run(&args, output),
        }
    }
}
