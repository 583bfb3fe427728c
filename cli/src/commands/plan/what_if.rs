//! Reads the changes that `forecast` is to try.

use anyhow::{Result, bail, ensure};
use tidegate_analysis::runtime_change::RuntimeChange;
use tidegate_insight::forecast::WhatIf;
use tidegate_model::{Name, Project, limits::DEFAULT_POOL, name};
use tidegate_store::JobRef;

use super::list;
use crate::{flags::Slots, project};

const FORMS: &str = "write JOB=45m, JOB=+20m, JOB=150% or pool:NAME=8";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    slots: Slots,
    /// Try a change: JOB=45m, JOB=+20m, JOB=150% or pool:NAME=8; may be repeated
    #[arg(long, value_name = "CHANGE", value_parser = parse)]
    what_if: Vec<Typed>,
}

#[derive(Clone)]
enum Typed {
    Pool(Name, u32),
    Job(String, RuntimeChange),
}

fn parse(text: &str) -> Result<Typed, String> {
    let (name, value) = text.split_once('=').ok_or(FORMS)?;
    let name = name.trim();
    let value = value.trim();
    if let Some(pool) = name.strip_prefix("pool:") {
        let slots = value.parse().ok().filter(|slots| *slots > 0);
        return Ok(Typed::Pool(pool.into(), slots.ok_or("a pool has one slot or more")?));
    }
    let pace = value.parse().map_err(|error| format!("{error}; {FORMS}"))?;
    Ok(Typed::Job(name.into(), pace))
}

impl Args {
    /// `None` if nothing is to be tried.
    pub fn read(&self, project: &Project) -> Result<Option<WhatIf>> {
        let mut what_if = WhatIf::default();
        what_if.slots.extend(self.slots.slots.map(|slots| (DEFAULT_POOL.into(), slots)));
        for typed in &self.what_if {
            match typed {
                Typed::Pool(pool, slots) => {
                    let known = project.pools.keys().map(Name::as_str);
                    ensure!(project.pools.contains_key(pool), name::unknown("pool", pool, known));
                    what_if.slots.push((pool.clone(), *slots));
                }
                Typed::Job(job, pace) => what_if.runtimes.push((find_job(project, job)?, *pace)),
            }
        }
        Ok((self.slots.slots.is_some() || !self.what_if.is_empty()).then_some(what_if))
    }
}

/// Reads `PIPELINE.JOB`, or a bare job that only one pipeline has.
fn find_job(project: &Project, typed: &str) -> Result<JobRef> {
    let (pipeline, job) = typed.split_once('.').map_or((None, typed), |(a, b)| (Some(a), b));
    if let Some(name) = pipeline {
        project::pipeline(project, name)?;
    }
    let pipelines =
        || project.pipelines.iter().filter(|each| pipeline.is_none_or(|name| each.name == name));
    let found: Vec<_> = pipelines()
        .filter(|each| each.jobs.iter().any(|it| it.name == job || *it.family() == job))
        .collect();
    match &found[..] {
        [only] => Ok(JobRef { pipeline: only.name.clone(), job: job.into() }),
        [] => bail!(name::unknown(
            "job",
            job,
            pipelines().flat_map(|each| &each.jobs).map(|it| it.family().as_str())
        )),
        _ => bail!(
            "several jobs are named `{job}`: {}",
            list(found.iter().map(|each| format!("{}.{job}", each.name)))
        ),
    }
}
