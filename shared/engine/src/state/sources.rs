//! What BI imports must know of their sources across all periods, and the access to those sources
//! that each job asks of the dispatcher.
//!
//! Every attempt that is out occupies exactly the demand that `occupied` has for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_analysis::{
    dispatch::Demand,
    graph::Outline,
    sources::{Access, SourceSet, SourceSets},
};
use tidegate_model::{Instant, Job, Name, name::family};

use super::{Engine, live::AttemptId, run::RunId};
use crate::{Outcome, Safeguard, keys};

/// One job, whatever the period. Only a job with something to tell has a row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceState {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// For an external job: the periods, by start, for which it has reported a start and no end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub started: BTreeMap<Instant, Started>,
}

/// The job's last attempt to end, if that did not finish its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    /// The start of its period.
    pub start: Instant,
    pub outcome: Outcome,
    /// When it was released or, for an external job, says that it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Instant>,
    pub at: Instant,
    /// Another attempt in that period is out, or needs only a slot or the end of a delay.
    pub retrying: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Started {
    /// When the scheduler heard of it.
    pub at: Instant,
    pub times_out: Instant,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    /// By pipeline, and then by job or shard.
    pub states: BTreeMap<Name, BTreeMap<Name, SourceState>>,
    pub sets: SourceSets,
    /// The set of each import, by the digest of its definition and its family name. A set that no
    /// open run reads holds nothing back, so what is known here beyond those changes no decision.
    imports: BTreeMap<String, BTreeMap<Name, SourceSet>>,
    occupied: BTreeMap<AttemptId, Demand>,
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
}

impl Engine {
    /// Returns whether the edit changed anything.
    pub(crate) fn edit_source(
        &mut self,
        pipeline: &Name,
        job: &Name,
        edit: impl FnOnce(&mut SourceState),
    ) -> bool {
        let old = self.sources.state(pipeline, job).cloned().unwrap_or_default();
        let mut new = old.clone();
        edit(&mut new);
        if new == old {
            return false;
        }
        let states = self.sources.states.entry(pipeline.clone()).or_default();
        if new == SourceState::default() {
            states.remove(job);
            self.rows.delete(keys::source(pipeline, job));
        } else {
            self.rows.put_json(keys::source(pipeline, job), &new);
            states.insert(job.clone(), new);
        }
        true
    }

    /// Learns the imports of a definition. Returns the pipelines whose jobs are in a new set.
    pub(crate) fn learn_imports(&mut self, digest: &str, outline: &Outline) -> Vec<Name> {
        if self.sources.imports.contains_key(digest) {
            return Vec::new();
        }
        let known = self.sources.sets.len();
        let imports = self.sources.sets.add(outline);
        let sets = &self.sources.sets;
        let new = imports.values().filter(|_| sets.len() > known);
        let mut pipelines: Vec<_> = new.flat_map(|set| sets.pipelines(*set)).cloned().collect();
        pipelines.sort();
        pipelines.dedup();
        self.sources.imports.insert(digest.into(), imports);
        pipelines
    }

    /// The sets that hold a job, under this name, one of the earlier names given, or today's.
    pub(crate) fn sets_written(
        &self,
        pipeline: &str,
        job: &str,
        earlier: &[Name],
    ) -> Vec<SourceSet> {
        if self.sources.sets.is_empty() {
            return Vec::new();
        }
        let mut names = vec![family(job)];
        names.extend(earlier.iter().map(|name| family(name)));
        if let Some(outline) = self.active(pipeline).map(|active| &active.outline)
            && let Some(today) = outline.find_first(family(job)).map(|ix| outline.job(ix))
        {
            names.extend(today.renamed_from.iter().chain([today.family()]).map(|it| family(it)));
        }
        self.sources.sets.written_by(pipeline, &names)
    }

    /// The access of a job of the definition with this digest.
    pub(crate) fn access(&self, pipeline: &str, digest: &str, job: &Job) -> Access {
        if job.is_external() || !self.has(Safeguard::ImportExclusion) {
            return Access::default();
        }
        Access {
            reads: Vec::from_iter(self.sources.read_by(digest, job)),
            writes: self.sets_written(pipeline, &job.name, &job.renamed_from),
        }
    }

    pub(crate) fn access_of_attempt(&self, id: &AttemptId) -> Access {
        let (pipeline, run) = (&id.run.pipeline, self.run(&id.run));
        if let Some((run, job)) = run.zip(self.job_of(id)) {
            return self.access(pipeline, &run.opening.definition, run.outline.job(job));
        }
        // Its run has moved to a version that lacks the job, which may have been any of the imports.
        let imports = run.and_then(|run| self.sources.imports.get(&run.opening.definition));
        let writes = self.sets_written(pipeline, &id.job, &[]);
        let reads = imports.into_iter().flat_map(BTreeMap::values);
        Access { reads: reads.filter(|set| !writes.contains(set)).copied().collect(), writes }
    }

    /// Notes the demand that the dispatcher has given to a new attempt.
    pub(crate) fn note_occupied(&mut self, id: &AttemptId, demand: Demand) {
        self.sources.occupied.insert(id.clone(), demand);
    }

    pub(crate) fn vacate(&mut self, id: &AttemptId) {
        if let Some(demand) = self.sources.occupied.remove(id) {
            self.dispatcher.vacate(demand);
        }
    }

    /// Makes an attempt that is out occupy what it should by the definitions that are known now.
    pub(crate) fn reoccupy(&mut self, id: &AttemptId) {
        self.vacate(id);
        let Some(attempt) = self.live.get(id) else { return };
        let access = self.access_of_attempt(id);
        let demand = self.dispatcher.demand(&attempt.uses, &access);
        self.dispatcher.occupy(demand);
        self.note_occupied(id, demand);
    }

    pub(crate) fn reoccupy_all(&mut self) {
        let ids: Vec<_> = self.live.iter().map(|attempt| attempt.id.clone()).collect();
        ids.iter().for_each(|id| self.reoccupy(id));
    }

    /// For a run that has come into memory, or has moved to another definition.
    pub(crate) fn attach_sources(&mut self, id: &RunId) {
        let Some(run) = self.run(id) else { return };
        let (digest, outline) = (run.opening.definition.clone(), run.outline.clone());
        let mut attempts: Vec<_> = self.live.of_run(id).map(|each| each.id.clone()).collect();
        for pipeline in self.learn_imports(&digest, &outline) {
            attempts.extend(self.live.of_pipeline(&pipeline).map(|each| each.id.clone()));
            self.listed(&pipeline).iter().for_each(|run| self.reoffer_run(run));
        }
        attempts.iter().for_each(|attempt| self.reoccupy(attempt));
    }

    /// The attempts that are out, and that keep the readers of `set` waiting, or else its writers.
    pub(crate) fn attempts_against(&self, set: SourceSet, readers: bool) -> Vec<&AttemptId> {
        let is_against = |demand: &Demand| {
            let access = self.dispatcher.access(*demand);
            (if readers { &access.writes } else { &access.reads }).contains(&set)
        };
        self.sources
            .occupied
            .iter()
            .filter(|(_, demand)| is_against(demand))
            .map(|it| it.0)
            .collect()
    }
}
