//! The sources of BI imports: which jobs each import reads, and which of those may be half written.
//!
//! Invariant: a job has a row exactly if its state is not the default.

use std::collections::BTreeMap;

use tidegate_analysis::{
    graph::Outline,
    sources::{SourceSet, SourceSets},
};
use tidegate_model::{Instant, Job, Name};
use tidegate_store::{PipelineNames, SourceState, Unfinished, keys};

use super::rows::Rows;

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    /// By pipeline, and then by job or shard.
    states: BTreeMap<Name, BTreeMap<Name, SourceState>>,
    sets: SourceSets,
    /// Each import's source set, by definition digest and job name. Entries for definitions that no
    /// open run uses are harmless, as they hold nothing back.
    imports: BTreeMap<String, BTreeMap<Name, SourceSet>>,
}

impl Sources {
    pub(crate) fn state(&self, pipeline: &str, job: &str) -> Option<&SourceState> {
        self.states.get(pipeline)?.get(job)
    }

    pub(crate) fn read_by(&self, digest: &str, job: &Job) -> Option<SourceSet> {
        let imports = job.reads_all_periods().then(|| self.imports.get(digest))??;
        imports.get(job.family()).copied()
    }

    /// When the first external job that has started times out.
    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        let states = self.states.values().flat_map(BTreeMap::values);
        states.flat_map(|state| state.started.values()).map(|started| started.times_out).min()
    }

    /// The jobs of a pipeline that have a state.
    pub(crate) fn states_of(
        &self,
        pipeline: &str,
    ) -> impl Iterator<Item = (&Name, &SourceState)> + use<'_> {
        self.states.get(pipeline).into_iter().flatten()
    }

    pub(crate) fn states(&self) -> &BTreeMap<Name, BTreeMap<Name, SourceState>> {
        &self.states
    }

    pub(crate) fn unfinished(&self, pipeline: &str, job: &str) -> Option<Unfinished> {
        self.state(pipeline, job)?.unfinished
    }

    pub(crate) fn sets(&self) -> &SourceSets {
        &self.sets
    }

    pub(crate) fn read_by_any(&self, digest: &str) -> impl Iterator<Item = SourceSet> + use<'_> {
        self.imports.get(digest).into_iter().flat_map(BTreeMap::values).copied()
    }

    pub(crate) fn insert_loaded(&mut self, pipeline: &str, job: &str, state: SourceState) {
        self.states.entry(pipeline.into()).or_default().insert(job.into(), state);
    }

    /// Returns whether the edit changed anything.
    pub(crate) fn edit(
        &mut self,
        pipeline: &Name,
        job: &Name,
        rows: &mut Rows,
        edit: impl FnOnce(&mut SourceState),
    ) -> bool {
        let old = self.state(pipeline, job).cloned().unwrap_or_default();
        let mut new = old.clone();
        edit(&mut new);
        if new == old {
            return false;
        }
        let states = self.states.entry(pipeline.clone()).or_default();
        if new == SourceState::default() {
            states.remove(job);
            rows.delete(keys::source(pipeline, job));
        } else {
            rows.put_json(keys::source(pipeline, job), &new);
            states.insert(job.clone(), new);
        }
        true
    }

    /// Forgets the imports, whose sets name pipelines.
    pub(crate) fn update_names(&mut self, names: &PipelineNames) {
        let mut states = std::mem::take(&mut self.states);
        states.retain(|_, jobs| !jobs.is_empty());
        names.update_keys(&mut states);
        *self = Self { states, ..Self::default() };
    }

    /// Learns the imports of a definition. Returns the pipelines whose jobs are in a new set.
    pub(crate) fn learn_imports(&mut self, digest: &str, outline: &Outline) -> Vec<Name> {
        if self.imports.contains_key(digest) {
            return Vec::new();
        }
        let known = self.sets.len();
        let imports = self.sets.add(outline);
        let sets = &self.sets;
        let new = imports.values().filter(|_| sets.len() > known);
        let mut pipelines: Vec<_> = new.flat_map(|set| sets.pipelines(*set)).cloned().collect();
        pipelines.sort();
        pipelines.dedup();
        self.imports.insert(digest.into(), imports);
        pipelines
    }
}
