//! Works out which source sets each job reads, as a BI import, or writes, as a source. The
//! dispatcher uses this to keep an import and its sources from running together.

use tidegate_analysis::sources::{Access, SourceSet};
use tidegate_model::{Job, Name, name::family};
use tidegate_store::{AttemptId, RunId};

use super::EngineState;
use crate::Safeguard;

impl EngineState {
    /// The source sets that hold a job, under this name, one of `earlier`, or its name in the
    /// active version.
    pub(crate) fn sets_written(
        &self,
        pipeline: &str,
        job: &str,
        earlier: &[Name],
    ) -> Vec<SourceSet> {
        if self.sources.sets().is_empty() {
            return Vec::new();
        }
        let mut names = vec![family(job)];
        names.extend(earlier.iter().map(|name| family(name)));
        if let Some(outline) = self.active_outline(pipeline)
            && let Some(today) = outline.find_first(family(job)).map(|ix| outline.job(ix))
        {
            names.extend(today.family_names());
        }
        self.sources.sets().written_by(pipeline, &names)
    }

    /// The access of a job of the definition with this digest.
    pub fn access(&self, pipeline: &str, digest: &str, job: &Job) -> Access {
        if job.is_external() || !self.has(Safeguard::ImportExclusion) {
            return Access::default();
        }
        Access {
            reads: Vec::from_iter(self.sources.read_by(digest, job)),
            writes: self.sets_written(pipeline, &job.name, &job.renamed_from),
        }
    }

    pub fn access_of_attempt(&self, id: &AttemptId) -> Access {
        let pipeline = &id.run.pipeline;
        let run = self.run(&id.run);
        if let Some((run, job)) = run.zip(self.job_of(id)) {
            return self.access(pipeline, &run.opening.definition, run.job(job));
        }
        // Its run has moved to a version that lacks the job, which may have been any of the imports.

        let writes = self.sets_written(pipeline, &id.job, &[]);
        let reads =
            run.into_iter().flat_map(|run| self.sources.read_by_any(&run.opening.definition));
        Access { reads: reads.filter(|set| !writes.contains(set)).collect(), writes }
    }

    /// Recomputes these attempts' slots and source access from the definitions that are loaded now.
    pub(crate) fn reoccupy(&mut self, ids: &[AttemptId]) {
        for attempt in ids.iter().filter_map(|id| self.attempts.get(id)) {
            let access = self.access_of_attempt(&attempt.id);
            self.slots.occupy(attempt, &access);
        }
    }

    /// Updates access after a run has come into memory, or has moved to another definition.
    pub(crate) fn attach_sources(&mut self, id: &RunId) {
        let Some(run) = self.run(id) else { return };
        let digest = run.opening.definition.clone();
        let outline = run.outline.clone();
        let mut attempts: Vec<_> = self.attempts.of_run(id).map(|each| each.id.clone()).collect();
        for pipeline in self.sources.learn_imports(&digest, &outline) {
            attempts.extend(self.attempts.of_pipeline(&pipeline).map(|each| each.id.clone()));
            self.requeue_pipeline(&pipeline);
        }
        self.reoccupy(&attempts);
    }
}
