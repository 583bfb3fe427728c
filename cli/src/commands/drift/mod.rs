//! Drift commands.

mod analyze;
mod baselines;
mod check;
mod comment;
mod definitions;
mod durations;
mod foreign;
mod git;
mod prose;
mod what_if;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Say whether each pipeline can hold its schedule: λ, the critical cycle and what to do
    Analyze(analyze::Args),
    /// Compare the working tree with a git reference; exit 3 if drift or a baseline gets worse
    Check(check::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Analyze(args) => analyze::run(args, output),
            Self::Check(args) => check::run(args, output),
        }
    }
}
