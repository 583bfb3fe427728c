//! What an `apply` asks the scheduler for, and which pipelines that would retire.

use anyhow::Result;
use tidegate_engine::Command;
use tidegate_insight::Reader;
use tidegate_model::{Name, Project};
use tidegate_store::Reply;

use crate::backend::Backend;

pub struct Activation<'a> {
    /// `None` for a rollback.
    pub project: Option<&'a Project>,
    /// The version to roll back to, if not the one before the active one.
    pub version: Option<u32>,
    pub retire: Vec<Name>,
}

impl Activation<'_> {
    /// `manifest` is that of the project, if there is one.
    pub fn command(&self, manifest: Option<String>) -> Command {
        let version = self.version;
        let retire = self.retire.clone();
        match (manifest, retire.is_empty()) {
            (Some(manifest), true) => Command::Apply { manifest, open_periods: true },
            (Some(manifest), false) => Command::ApplyRetiring { manifest, retire },
            (None, true) => Command::Rollback { version },
            (None, false) => Command::RollbackRetiring { version, retire },
        }
    }

    /// Carries it out in the reader only.
    pub fn suppose(&self, backend: &Backend, reader: &mut Reader) -> Result<Reply> {
        let manifest = self.project.map(|project| reader.suppose_uploaded(project));
        Ok(backend.block_on(reader.suppose(backend, self.command(manifest)))?.0)
    }

    /// The active pipelines that it lacks, and that `retire` does not name.
    pub fn unasked(&self, backend: &Backend) -> Result<Vec<Name>> {
        let mut reader = backend.reader()?;
        let manifest = match self.project {
            Some(project) => reader.suppose_uploaded(project),
            None => {
                let previous = reader.version().map(|active| active.number - 1);
                let versions = backend.block_on(reader.versions(backend))?;
                let number = self.version.or(previous);
                match versions.into_iter().find(|version| Some(version.number) == number) {
                    Some(version) => version.manifest,
                    None => return Ok(Vec::new()),
                }
            }
        };
        let mut known = reader.missing_pipelines();
        known.extend(self.retire.iter().map(|name| reader.current_name(name)));
        let partial = Command::ApplyPartial { manifest, open_periods: false };
        backend.block_on(reader.suppose(backend, partial))?;
        Ok(reader.missing_pipelines().into_iter().filter(|name| !known.contains(name)).collect())
    }
}
