//! The version that `apply` or `deploy` is to activate, from its preview to its activation.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, anyhow, bail};
use tidegate_model::{Name, Project, environment::EnvValue};
use tidegate_store::{Error, upload};

use super::{
    activation::Activation,
    preview::{Applied, preview},
};
use crate::{
    backend::Backend,
    bundle::{self, Code},
    output::{note, printable},
    project::Loaded,
    prompt::agreed,
    words::missing_warning,
};

pub struct Candidate {
    /// Without its bundles. `None` for a rollback.
    project: Option<Project>,
    /// The version to roll back to, if not the one before the active one.
    version: Option<u32>,
    code: Option<Code>,
    /// Workers with a folder of their own can do without the code, so a fault with it is a warning.
    may_lack_code: bool,
    /// As far as it can be read.
    active: Project,
    pub retire: Vec<Name>,
}

impl Candidate {
    pub fn plain(project: Option<Project>, version: Option<u32>) -> Self {
        let active = Project::default();
        Self { project, version, code: None, may_lack_code: true, active, retire: Vec::new() }
    }

    /// `architecture` is that of the runners. There is no `backend` before a stack exists.
    pub fn for_stack(
        loaded: &Loaded,
        architecture: &str,
        backend: Option<&Backend>,
    ) -> Result<Self> {
        warn_of_what_runners_lack(&loaded.project);
        let mut candidate = Self::plain(Some(loaded.project.clone()), None);
        // The preview reports a state that cannot be read, or mends it.
        if let Some(reader) = backend.and_then(|backend| backend.reader().ok()) {
            candidate.active = Project::clone(reader.project());
        }
        candidate.may_lack_code = !bundle::is_required(&loaded.project)
            && bundle::digests_in(&candidate.active).is_empty();
        if candidate.may_lack_code && !loaded.has_own_folder {
            return Ok(candidate);
        }
        match Code::build(loaded, architecture) {
            Ok(code) => candidate.code = code,
            Err(error) => candidate.go_without_code(error)?,
        }
        Ok(candidate)
    }

    fn go_without_code(&mut self, error: anyhow::Error) -> Result<()> {
        if !self.may_lack_code {
            return Err(error);
        }
        let why = printable(&format!("{error:#}"));
        note(format_args!("warning: this version has no bundle for `worker --bundle`: {why}"));
        self.code = None;
        Ok(())
    }

    /// Says whether anything had to be uploaded.
    pub fn upload_code(&mut self, backend: &Backend) -> Result<bool> {
        let Some((code, stack)) = self.code.as_ref().zip(backend.stack()) else { return Ok(false) };
        let uploaded = backend.block_on(code.upload(stack, backend.namespace(), &self.active));
        uploaded.or_else(|error| self.go_without_code(error).map(|()| false))
    }

    /// With its bundles.
    pub fn project(&self) -> Option<Project> {
        let mut project = self.project.clone()?;
        self.code.iter().for_each(|code| project.set_bundles(&code.bundles));
        Some(project)
    }

    /// Unless it is a `dry_run`, it may ask whether to retire pipelines, and mend stored definitions.
    pub fn preview(&mut self, backend: &Backend, dry_run: bool) -> Result<Applied> {
        let project = self.project();
        let retire = self.retire.clone();
        let mut activation =
            Activation { project: project.as_ref(), version: self.version, retire };
        let previewed = preview(backend, &activation).or_else(|error| {
            let unreadable =
                matches!(error.downcast_ref(), Some(Error::Damaged(_) | Error::NewerFormat(_)));
            // The cause may be an overwritten definition of this project, which uploading it mends.
            let Some(project) = project.as_ref().filter(|_| unreadable && !dry_run) else {
                return Err(error);
            };
            backend.block_on(upload(backend, project))?;
            let previewed = preview(backend, &activation)?;
            note(format_args!("warning: mended the stored definitions, after this error: {error}"));
            Ok(previewed)
        });
        let applied = match previewed? {
            Ok(applied) => applied,
            Err(refusal) => preview_retiring(backend, &mut activation, refusal, dry_run)?,
        };
        self.retire = activation.retire;
        if let Some(warning) = missing_warning(&applied.missing) {
            note(format_args!("warning: {warning}"));
        }
        Ok(applied)
    }

    pub fn activate(
        self,
        backend: &Backend,
        mut applied: Applied,
        reason: Option<String>,
    ) -> Result<Applied> {
        let project = self.project();
        let manifest = project.as_ref().map(|project| backend.block_on(upload(backend, project)));
        let activation =
            Activation { project: project.as_ref(), version: self.version, retire: self.retire };
        let reply = backend.submit(activation.command(manifest.transpose()?), reason)?;
        (applied.version, applied.message, applied.dry_run) = (reply.version, reply.message, false);
        Ok(applied)
    }
}

/// A runner on Lambda or Fargate has only the project's own folder, and only AWS's variables.
fn warn_of_what_runners_lack(project: &Project) {
    let mut lacked = BTreeSet::new();
    for job in project.jobs().filter(|job| job.runner.as_ref().is_some_and(|it| it.is_serverless()))
    {
        let variables = job.env.values().filter_map(|value| match value {
            EnvValue::Host(name) if !name.starts_with("AWS_") => {
                Some(format!("the variable {name}; keep that in `ssm` or `secrets_manager`"))
            }
            _ => None,
        });
        let outside = job.dir.iter().filter(|dir| Path::new(dir).starts_with(".."));
        let folders = outside.map(|dir| format!("the folder {dir}; move that into the project"));
        lacked.extend(variables.chain(folders).map(|what| (job.runner_name(), what)));
    }
    for (runner, what) in lacked {
        note(format_args!(
            "warning: jobs on the runner `{runner}` will not find {}",
            printable(&what)
        ));
    }
}

/// After a refusal: if all that it takes is to retire more pipelines, adds them to `activation`. A
/// dry run only shows that, and otherwise the user must agree.
fn preview_retiring(
    backend: &Backend,
    activation: &mut Activation,
    refusal: String,
    dry_run: bool,
) -> Result<Applied> {
    let unasked = activation.unasked(backend)?;
    if unasked.is_empty() {
        bail!(refusal);
    }
    activation.retire.extend(unasked.iter().cloned());
    let mut applied = preview(backend, activation)?.map_err(|refusal| anyhow!(refusal))?;
    if dry_run {
        applied.needs_retire = unasked;
        return Ok(applied);
    }
    let question = format!(
        "These pipelines would be retired in {backend}, and open no more periods: {}\nRetire them?",
        unasked.join(", ")
    );
    if agreed(&printable(&question))? { Ok(applied) } else { bail!(refusal) }
}
