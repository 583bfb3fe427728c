//! Flags that mean the same in every command that has them.

use std::path::Path;

use anyhow::{Result, bail};
use tidegate_local::now;
use tidegate_model::{Calendar, Instant, Millis, Params, Project, Schedule, limits::DEFAULT_POOL};

use crate::project::{self, Loaded, Vars, assignment};

/// Reasons are stored with the state that every turn reads.
const MAX_REASON_CHARS: usize = 1_000;

#[derive(Clone, Copy, clap::Args)]
pub struct Slots {
    /// The size of the default pool
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub slots: Option<u32>,
}

impl Slots {
    pub fn load(self, path: &Path, vars: &Vars) -> Result<Loaded> {
        let mut loaded = project::load(path, vars)?;
        self.resize(&mut loaded.project)?;
        Ok(loaded)
    }

    pub fn resize(self, project: &mut Project) -> Result<()> {
        let Some(slots) = self.slots else { return Ok(()) };
        for pipeline in &project.pipelines {
            for job in &pipeline.jobs {
                let too_wide =
                    job.uses.iter().find(|(pool, used)| *pool == DEFAULT_POOL && *used > slots);
                if let Some((_, used)) = too_wide {
                    let job = format!("{}.{}", pipeline.name, job.name);
                    bail!("{job} uses {used} slots, so --slots {slots} is too few");
                }
            }
        }
        project.pools.entry(DEFAULT_POOL.into()).and_modify(|pool| pool.slots = slots);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct ParamFlags {
    /// Set a parameter of the pipeline for the attempts that this causes; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
}

impl ParamFlags {
    /// Each as text, which is read as its type where the pipeline is known.
    pub fn given(&self) -> Params {
        Params(
            self.params
                .iter()
                .map(|(name, text)| (name.as_str().into(), text.as_str().into()))
                .collect(),
        )
    }
}

pub fn reason(text: &str) -> Result<String, String> {
    match text.chars().count() {
        ..=MAX_REASON_CHARS => Ok(text.into()),
        _ => Err(format!("a reason has at most {MAX_REASON_CHARS} characters")),
    }
}

pub fn since(text: &str) -> Result<Instant, String> {
    let days = Calendar::new(Schedule::parse("daily", "UTC").map_err(|error| error.to_string())?);
    let ago = text.parse::<Millis>().ok().map(|ago| now() - ago);
    let day = || days.parse_span(text, now()).ok().map(|(start, _)| start);
    let since = ago.or_else(|| text.parse().ok()).or_else(day);
    since.ok_or_else(|| "write a time ago like 7d, or a date like 2026-06-01".into())
}
