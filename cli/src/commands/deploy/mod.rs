//! The commands that give a scheduler its definitions, periods and events.

mod apply;
mod post;
mod stack;
mod start;

use std::path::Path;

use anyhow::{Result, bail};
use clap::Subcommand;
use tidegate_model::{Project, limits::DEFAULT_POOL};

use crate::{
    output::{Exit, Output},
    project::{self, Loaded},
};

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

/// Loads a project, with its default pool sized by `--slots`.
pub fn load(path: &Path, slots: Option<u32>) -> Result<Loaded> {
    let mut loaded = project::load(path)?;
    size_default_pool(&mut loaded.project, slots)?;
    Ok(loaded)
}

pub fn size_default_pool(project: &mut Project, slots: Option<u32>) -> Result<()> {
    let Some(slots) = slots else { return Ok(()) };
    for pipeline in &project.pipelines {
        for job in &pipeline.jobs {
            let too_wide =
                job.uses.iter().find(|(pool, used)| *pool == DEFAULT_POOL && *used > slots);
            if let Some((_, used)) = too_wide {
                bail!(
                    "{}.{} uses {used} slots, so --slots {slots} is too few",
                    pipeline.name,
                    job.name
                );
            }
        }
    }
    project.pools.entry(DEFAULT_POOL.into()).and_modify(|pool| pool.slots = slots);
    Ok(())
}

/// Says so where nothing is there to run what a command has made due.
fn idle_hint(backend: &crate::backend::Backend) -> &'static str {
    match backend.folder() {
        Some(folder) if !folder.has_host() => {
            "\nJobs run here under `tidegate serve` or `tidegate run`."
        }
        _ => "",
    }
}
