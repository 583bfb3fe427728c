//! The names and periods that users type.

use anyhow::{Context, Result, bail};
use tidegate_engine::Selection;
use tidegate_insight::Reader;
use tidegate_model::{Name, name::suggest};
use tidegate_store::RunId;

use super::Backend;

impl Backend {
    /// With no period, the run that is most likely meant.
    pub fn select(
        &self,
        reader: &mut Reader,
        typed: &str,
        period: Option<&str>,
    ) -> Result<Selection> {
        let (pipeline, job) = split(reader, typed)?;
        let run = match period {
            Some(text) => {
                let calendar = reader.calendar(&pipeline)?;
                RunId::new(&pipeline, calendar.parse_period(text, reader.now())?.start)
            }
            None => self
                .block_on(reader.likely_run(self, &pipeline, job.as_ref()))?
                .with_context(|| format!("{pipeline} is retired or missing, and has no run"))?,
        };
        Ok(Selection { run, job })
    }

    /// The jobs that a selection names.
    pub fn jobs(&self, reader: &mut Reader, selection: &Selection) -> Result<Vec<Name>> {
        Ok(self.block_on(reader.selected(self, selection))?)
    }
}

/// Reads `PIPELINE` or `PIPELINE.JOB`. Only the pipeline is checked, as jobs differ by version.
pub fn split(reader: &Reader, typed: &str) -> Result<(Name, Option<Name>)> {
    let (pipeline, job) = typed.split_once('.').map_or((typed, None), |(a, b)| (a, Some(b)));
    // A command from an old alert or script may have an earlier name.
    let pipeline = reader.current_name(&pipeline.into());
    let Err(unknown) = reader.calendar(&pipeline) else {
        return Ok((pipeline, job.map(Name::from)));
    };
    let pipelines = &reader.project().pipelines;
    let jobs =
        || pipelines.iter().flat_map(|each| each.jobs.iter().map(move |job| (each, job.family())));
    let near_pipeline = suggest(typed, pipelines.iter().map(|each| each.name.as_str()));
    let near_job = suggest(typed, jobs().map(|(_, job)| job.as_str()));
    match jobs().find(|(_, job)| Some(job.as_str()) == near_job) {
        Some((pipeline, name)) if job.is_none() && near_pipeline.is_none() => {
            bail!("{unknown}; did you mean the job `{}.{name}`?", pipeline.name)
        }
        _ => bail!(unknown),
    }
}

/// Reads the name of a pipeline where a job would make no sense.
pub fn pipeline(reader: &Reader, typed: &str) -> Result<Name> {
    match split(reader, typed)? {
        (pipeline, None) => Ok(pipeline),
        (pipeline, Some(_)) => {
            bail!("this takes a whole pipeline, such as `{pipeline}`, and not a job")
        }
    }
}
