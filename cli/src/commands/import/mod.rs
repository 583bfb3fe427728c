//! Import commands.

mod convert;
mod write;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Write a project from Airflow, dbt or AWS Data Pipeline definitions
    #[command(subcommand)]
    Import(convert::Source),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Import(source) => source.run(output),
        }
    }
}
