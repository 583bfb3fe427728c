//! The commands, in groups. Each command has a file of its own.

mod continuity;
mod deploy;
mod drift;
mod execute;
mod import;
mod inspect;
mod operate;
mod pages;
mod plan;
mod project;
mod services;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Project(project::Command),
    #[command(flatten)]
    Execute(execute::Command),
    #[command(flatten)]
    Deploy(deploy::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Plan(plan::Command),
    #[command(flatten)]
    Drift(drift::Command),
    #[command(flatten)]
    Pages(pages::Command),
    #[command(flatten)]
    Continuity(continuity::Command),
    #[command(flatten)]
    Services(services::Command),
    #[command(flatten)]
    Import(import::Command),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Project(command) => command.run(output),
            Self::Execute(command) => command.run(output),
            Self::Deploy(command) => command.run(output),
            Self::Inspect(command) => command.run(output),
            Self::Operate(command) => command.run(output),
            Self::Plan(command) => command.run(output),
            Self::Drift(command) => command.run(output),
            Self::Pages(command) => command.run(output),
            Self::Continuity(command) => command.run(output),
            Self::Services(command) => command.run(output),
            Self::Import(command) => command.run(output),
        }
    }
}
