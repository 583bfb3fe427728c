//! Commands that work on a project's files alone.

pub mod completions;
pub mod graph;
pub mod init;
pub mod periods;
pub mod schema;
pub mod validate;

use std::{path::PathBuf, sync::Arc};

use crate::project;
use anyhow::Result;
use tidegate_model::{Pipeline, Project};

#[derive(clap::Args)]
struct Selection {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: project::Vars,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
}

impl Selection {
    fn load(&self) -> Result<Project> {
        Ok(project::load(&self.path, &self.vars)?.project)
    }

    fn of<'a>(&self, project: &'a Project) -> Result<&'a [Arc<Pipeline>]> {
        let Some(wanted) = &self.pipeline else { return Ok(&project.pipelines) };
        project::pipeline(project, wanted).map(std::slice::from_ref)
    }
}
