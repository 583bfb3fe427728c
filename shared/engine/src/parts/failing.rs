//! The incidents of failing jobs.
//!
//! Invariant: an incident has a row exactly as long as it is here, and the two are equal.

use std::collections::BTreeMap;

use tidegate_model::Name;
use tidegate_store::{Failing, PipelineNames, keys};

use super::rows::Rows;

/// By pipeline, and then by the family name that the job had when it last failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct FailingJobs(BTreeMap<Name, BTreeMap<Name, Failing>>);

impl FailingJobs {
    pub(crate) fn of(&self, pipeline: &str) -> Option<&BTreeMap<Name, Failing>> {
        self.0.get(pipeline)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Name, &Failing)> {
        self.0.iter().flat_map(|(pipeline, jobs)| {
            jobs.iter().map(move |(job, incident)| (pipeline, job, incident))
        })
    }

    pub(crate) fn insert_loaded(&mut self, pipeline: &str, job: &str, incident: Failing) {
        self.0.entry(pipeline.into()).or_default().insert(job.into(), incident);
    }

    pub(crate) fn update_names(&mut self, names: &PipelineNames) {
        names.update_keys(&mut self.0);
    }

    pub(crate) fn put(&mut self, pipeline: &str, job: &str, incident: Failing, rows: &mut Rows) {
        if self.of(pipeline).and_then(|jobs| jobs.get(job)) != Some(&incident) {
            rows.put_json(keys::failing(pipeline, job), &incident);
            self.insert_loaded(pipeline, job, incident);
        }
    }

    pub(crate) fn remove(&mut self, pipeline: &str, job: &str, rows: &mut Rows) {
        let Some(jobs) = self.0.get_mut(pipeline) else { return };
        if jobs.remove(job).is_some() {
            rows.delete(keys::failing(pipeline, job));
        }
        if jobs.is_empty() {
            self.0.remove(pipeline);
        }
    }
}
