//! The state that a command works on, and the names and periods that users type for it.

use std::ops::Deref;

use anyhow::{Context, Result, anyhow, bail};
use tidegate_engine::{Reader, RunId, Selection};
use tidegate_model::{Name, limits::DEFAULT_NAMESPACE, name::suggest};

use crate::backend::{Backend, DEFAULT_STATE, Target};

pub struct Place {
    backend: Backend,
    /// What a suggested command needs in order to reach the same state.
    flags: String,
}

impl Deref for Place {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

impl Place {
    pub fn open(target: &Target) -> Result<Self> {
        let backend = target.open()?;
        let inherited = |key| std::env::var(key).ok().filter(|value| !value.is_empty());
        let (stack, usual_stack) = (target.stack_name(), inherited("TIDEGATE_STACK"));
        let state = backend.folder().map(|folder| folder.path().to_string_lossy().into_owned());
        let usual_namespace = inherited("TIDEGATE_NAMESPACE").unwrap_or(DEFAULT_NAMESPACE.into());
        let namespace = Some(backend.namespace().to_string());
        let flags = [
            ("--state", state.filter(|state| state != DEFAULT_STATE || usual_stack.is_some())),
            ("--stack", stack.filter(|stack| Some(stack) != usual_stack.as_ref())),
            ("--namespace", namespace.filter(|namespace| *namespace != usual_namespace)),
        ];
        let flag = |(flag, value): &(&str, Option<String>)| {
            Some(format!(" {flag} {}", shlex::try_quote(value.as_ref()?).ok()?))
        };
        Ok(Self { flags: flags.iter().filter_map(flag).collect(), backend })
    }

    /// A command to suggest, aimed at this state.
    pub fn aim(&self, command: &str) -> String {
        format!("{command}{}", self.flags)
    }

    /// Whether this is a state folder in which nothing starts jobs.
    pub fn is_unattended(&self) -> bool {
        self.folder().is_some_and(|folder| !folder.has_host())
    }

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
                let calendar = reader.calendar(&pipeline).map_err(|unknown| anyhow!(unknown))?;
                RunId::new(&pipeline, calendar.parse_period(text, reader.now())?.start)
            }
            None => self
                .block_on(reader.likely_run(self.store(), &pipeline, job.as_ref()))?
                .with_context(|| format!("{pipeline} is retired, and has no run"))?,
        };
        Ok(Selection { run, job })
    }

    /// The jobs that a selection names.
    pub fn jobs(&self, reader: &mut Reader, selection: &Selection) -> Result<Vec<Name>> {
        self.block_on(reader.selected(self.store(), selection))?.map_err(|unknown| anyhow!(unknown))
    }
}

/// Reads `PIPELINE` or `PIPELINE.JOB`. Only the pipeline is checked, as jobs differ by version.
pub fn split(reader: &Reader, typed: &str) -> Result<(Name, Option<Name>)> {
    let (pipeline, job) = typed.split_once('.').map_or((typed, None), |(a, b)| (a, Some(b)));
    let Err(unknown) = reader.calendar(pipeline) else {
        return Ok((pipeline.into(), job.map(Name::from)));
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
