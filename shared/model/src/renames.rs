//! Definitions with other names for their pipelines, so that versions from before and after a
//! rename can be used together.

use std::sync::Arc;

use crate::{Name, Pipeline, Project};

impl Pipeline {
    /// Its own name, and those of the pipelines that it links to, with repeats.
    pub fn pipeline_names(&self) -> impl Iterator<Item = &Name> {
        let links = self.jobs.iter().flat_map(|job| &job.links);
        [&self.name].into_iter().chain(links.map(|link| &link.pipeline))
    }

    /// With each of [`Self::pipeline_names`] replaced. It is copied only if any changes.
    pub fn with_pipeline_names(self: &Arc<Self>, new_name: impl Fn(&Name) -> Name) -> Arc<Self> {
        if self.pipeline_names().all(|name| new_name(name) == *name) {
            return self.clone();
        }
        let mut pipeline = Self { name: new_name(&self.name), ..Self::clone(self) };
        for link in pipeline.jobs.iter_mut().flat_map(|job| &mut job.links) {
            link.pipeline = new_name(&link.pipeline);
        }
        Arc::new(pipeline)
    }
}

impl Project {
    pub fn with_pipeline_names(&self, new_name: impl Fn(&Name) -> Name) -> Self {
        let pipelines = self.pipelines.iter().map(|each| each.with_pipeline_names(&new_name));
        Self { pipelines: pipelines.collect(), ..self.clone() }
    }

    /// With the names that its pipelines have in `other`, as far as `renamed_from` in either tells.
    pub fn with_names_from(&self, other: &Self) -> Self {
        let added = other.pipelines.iter().filter(|new| self.pipeline(&new.name).is_none());
        let mut added: Vec<_> = added.collect();
        let mut renames = std::collections::BTreeMap::new();
        for old in self.pipelines.iter().filter(|old| other.pipeline(&old.name).is_none()) {
            let same = added.iter().position(|new| {
                new.renamed_from.contains(&old.name) || old.renamed_from.contains(&new.name)
            });
            renames.extend(same.map(|place| (&old.name, &added.remove(place).name)));
        }
        self.with_pipeline_names(|name| renames.get(name).copied().unwrap_or(name).clone())
    }
}
