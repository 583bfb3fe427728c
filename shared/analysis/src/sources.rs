//! Finds the jobs that write the tables that each BI import with `reads: all` reads.
//!
//! An import's *sources* are the jobs that it needs, directly or through jobs of its own pipeline,
//! optional inputs aside. They are named by family, so a set holds for every shard and period.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tidegate_model::{JobIx, Name, graph::reachable, name::family};

use crate::graph::Outline;

/// One set of sources. Imports that have the same sources share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceSet(pub(crate) u32);

/// The source sets that a job reads as an import, and those that it is a member of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub reads: Vec<SourceSet>,
    pub writes: Vec<SourceSet>,
}

impl Access {
    /// Whether two jobs must not run at the same time.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let reads = |a: &Self, b: &Self| a.reads.iter().any(|set| b.writes.contains(set));
        reads(self, other) || reads(other, self)
    }
}

/// Job names, by pipeline.
type Members = BTreeMap<Name, BTreeSet<Name>>;

#[derive(Clone, Debug, Default)]
pub struct SourceSets {
    members: Vec<Arc<Members>>,
    known: BTreeMap<Arc<Members>, SourceSet>,
    /// The sets that have a member in each pipeline.
    by_pipeline: BTreeMap<Name, Vec<SourceSet>>,
}

impl SourceSets {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Adds the sets of a pipeline's imports, and gives each import's by its family name.
    pub fn add(&mut self, outline: &Outline) -> BTreeMap<Name, SourceSet> {
        let mut imports = BTreeMap::new();
        for &import in outline.imports() {
            let family = outline.job(import).family();
            if !imports.contains_key(family) {
                imports.insert(family.clone(), self.intern(members(outline, import)));
            }
        }
        imports
    }

    fn intern(&mut self, members: Members) -> SourceSet {
        if let Some(set) = self.known.get(&members) {
            return *set;
        }
        let set = SourceSet(u32::try_from(self.members.len()).unwrap_or(u32::MAX));
        for pipeline in members.keys() {
            self.by_pipeline.entry(pipeline.clone()).or_default().push(set);
        }
        let members = Arc::new(members);
        self.members.push(members.clone());
        self.known.insert(members, set);
        set
    }

    /// The pipelines that have a member of `set`.
    pub fn pipelines(&self, set: SourceSet) -> impl Iterator<Item = &Name> {
        self.members[set.0 as usize].keys()
    }

    /// The sets that hold a job of `pipeline` under one of these family names.
    pub fn written_by(&self, pipeline: &str, names: &[&str]) -> Vec<SourceSet> {
        let holds = |set: &&SourceSet| {
            let jobs = &self.members[set.0 as usize][pipeline];
            names.iter().any(|name| jobs.contains(*name))
        };
        self.by_pipeline.get(pipeline).into_iter().flatten().filter(holds).copied().collect()
    }
}

fn members(outline: &Outline, import: JobIx) -> Members {
    // The shards of one job have their inputs in the same families, so the first stands for all.
    let first_shard = |job: &JobIx| outline.find_first(outline.job(*job).family());
    let import = first_shard(&import).unwrap_or(import);
    let ancestors = reachable([import], |job| {
        let job = outline.job(job);
        let links = job.required_links().filter(|link| link.pipeline == outline.name);
        let linked = links.filter_map(|link| outline.find_first(&link.job));
        job.needs.iter().filter_map(first_shard).chain(linked)
    });
    let mut members = Members::new();
    for ix in ancestors {
        let job = outline.job(ix);
        for link in job.required_links().filter(|link| link.pipeline != outline.name) {
            members.entry(link.pipeline.clone()).or_default().insert(link.job.clone());
        }
        if ix != import {
            let names = job.names().map(|name| family(name).into());
            members.entry(outline.name.clone()).or_default().extend(names);
        }
    }
    members
}

#[cfg(test)]
mod tests {
    use tidegate_model::project::parse_str;

    use super::*;

    #[test]
    fn sources_are_required_inputs_as_far_as_the_own_pipeline_goes() {
        let yaml = "
pipeline: raw
schedule: daily
jobs: {fetch: {run: x}, land: {run: x, needs: fetch}}
---
pipeline: mart
schedule: daily
jobs:
  rates: {external: true}
  seed: {run: x}
  unrelated: {run: x}
  load: {run: x, shards: [eu, us], renamed_from: fill, needs: [raw.land, seed@-1]}
  bi: {run: x, bi_import: true, needs: [load, bi@-1, {job: rates, optional_until: 1h}]}
  swap: {run: x, bi_import: true, reads: period, needs: unrelated}
";
        let outline = Outline::new(parse_str(yaml).unwrap().pipelines[1].clone());
        let mut sets = SourceSets::default();
        let imports = sets.add(&outline);
        assert_eq!(Vec::from_iter(imports.keys().map(Name::as_str)), ["bi"]);
        let listed = sets.members[0].iter().map(|(pipeline, jobs)| {
            format!("{pipeline}: {}", Vec::from_iter(jobs.iter().map(Name::as_str)).join(" "))
        });
        assert_eq!(Vec::from_iter(listed), ["mart: fill load seed", "raw: land"]);
        assert_eq!((sets.add(&outline), sets.len()), (imports, 1));
    }
}
