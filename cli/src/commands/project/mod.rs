//! Commands that work on a project's files alone.

mod completions;
mod graph;
mod init;
mod periods;
mod schema;
mod validate;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow};
use clap::Subcommand;
use tidegate_model::{Pipeline, Project, name};

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working project
    Init(init::Args),
    /// Report every mistake in a project, with file, line and column
    Validate(validate::Args),
    /// List each pipeline's coming periods, and when they open
    Periods(periods::Args),
    /// Print the job graph as Mermaid or DOT
    Graph(graph::Args),
    /// Print the JSON Schema of a file or a message
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Init(args) => init::run(&args, output),
            Self::Validate(args) => validate::run(&args, output),
            Self::Periods(args) => periods::run(&args, output),
            Self::Graph(args) => graph::run(&args, output),
            Self::Schema(args) => schema::run(&args, output),
            Self::Completions(args) => completions::run(&args, output),
        }
    }
}

#[derive(clap::Args)]
struct Selection {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
}

impl Selection {
    fn of<'a>(&self, project: &'a Project) -> Result<&'a [Arc<Pipeline>]> {
        let Some(wanted) = &self.pipeline else { return Ok(&project.pipelines) };
        let known = project.pipelines.iter().map(|pipeline| pipeline.name.as_str());
        let found = project.pipeline(wanted).map(std::slice::from_ref);
        found.ok_or_else(|| anyhow!(name::unknown("pipeline", wanted, known)))
    }
}
