//! The active version of the project, and the compiled definitions that runs use.
//!
//! Invariant: a definition is named by its digest and never changes, so one that was dropped from
//! memory can always be loaded again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tidegate_analysis::graph::Outline;
use tidegate_model::{Pipeline, Project};
use tidegate_store::{Version, damaged, keys};

use super::rows::Rows;
use crate::Step;

#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions {
    version: Version,
    project: Arc<Project>,
    /// By digest.
    outlines: BTreeMap<String, Arc<Outline>>,
}

impl Definitions {
    pub(crate) fn new(version: Version) -> Self {
        Self { version, ..Self::default() }
    }

    pub(crate) fn version(&self) -> &Version {
        &self.version
    }

    pub(crate) fn project(&self) -> &Arc<Project> {
        &self.project
    }

    pub(crate) fn add_version(&mut self, version: Version, rows: &mut Rows) {
        debug_assert_eq!(version.number, self.version.number + 1);
        rows.put_json(keys::active_version(), &version);
        rows.put_json(keys::version(version.number), &version);
        self.version = version;
    }

    pub(crate) fn set_project(&mut self, project: Project) {
        self.project = Arc::new(project);
    }

    pub(crate) fn outline(&mut self, digest: &str, rows: &Rows) -> Step<Arc<Outline>> {
        if let Some(outline) = self.outlines.get(digest) {
            return Ok(outline.clone());
        }
        let pipeline = rows.definition::<Pipeline>(digest)?;
        let needs = pipeline.jobs.iter().flat_map(|job| &job.needs);
        let mut named = needs.chain(pipeline.baselines.iter().flat_map(|baseline| &baseline.jobs));
        if named.any(|job| job.index() >= pipeline.jobs.len()) {
            return Err(damaged(&keys::definition(digest), "it names a job that it lacks").into());
        }
        let outline = Arc::new(Outline::new(Arc::new(pipeline)));
        self.outlines.insert(digest.into(), outline.clone());
        Ok(outline)
    }

    pub(crate) fn unload_except(&mut self, digests: &BTreeSet<&String>) {
        self.outlines.retain(|digest, _| digests.contains(digest));
    }
}
