//! Keeps each BI import's record of its complete periods.

use tidegate_model::{Instant, Job, JobIx, Name};
use tidegate_store::{Imported, RunId};

use super::Engine;
use crate::{Step, all};

impl Engine {
    /// Makes an entry for each of these imports that lacks one: it is new, or the state is of
    /// format 1.
    pub(super) fn track_imports<'a>(
        &mut self,
        imports: impl Iterator<Item = (&'a Name, &'a Job)>,
    ) -> Step<()> {
        let track = |(pipeline, job): (&Name, &Job)| {
            if self.state.imported_name(pipeline, job).is_none() {
                let imported = self.state.imported(pipeline, job)?;
                self.store_imported(pipeline, job.family().clone(), imported);
            }
            Ok(())
        };
        all(imports.map(track)).map(drop)
    }

    /// Forgets the imports that the active version lacks under every name.
    pub(super) fn forget_removed_imports(&mut self, pipeline: &Name) {
        let Some(outline) = self.state.active_outline(pipeline).cloned() else { return };
        let is_kept = |name: &Name| outline.find_first(name).is_some();
        if !self.state.pipelines[pipeline].progress.imports.keys().all(is_kept) {
            self.state.pipelines.edit(pipeline, |it| it.imports.retain(|name, _| is_kept(name)));
        }
    }

    pub(super) fn note_completeness(&mut self, id: &RunId, job: JobIx) {
        let Some(run) = self.state.run(id) else { return };
        let Some(name) = self.state.imported_name(&id.pipeline, run.job(job)) else { return };
        let progress = &self.state.pipelines[&id.pipeline].progress;
        let mut imported = progress.imports[&name].clone();
        imported.set(&progress.calendar, run.opening.period, run.is_complete(run.job(job)));
        self.store_imported(&id.pipeline, name, imported);
    }

    /// After a run has opened, moved to other jobs, or ceased to be early.
    pub(super) fn note_completeness_of_run(&mut self, id: &RunId) {
        let Some(outline) = self.state.run_outline(id) else { return };
        if self.state.pipelines[&id.pipeline].progress.imports.is_empty() {
            return;
        }
        self.withdraw_completeness(id);
        let is_first = |job: &JobIx| outline.find_first(outline.job(*job).family()) == Some(*job);
        outline.job_indexes().filter(is_first).for_each(|job| self.note_completeness(id, job));
    }

    pub(super) fn withdraw_completeness(&mut self, id: &RunId) {
        let Some(period) = self.state.run(id).map(|run| run.opening.period) else { return };
        self.state.pipelines.edit(&id.pipeline, |progress| {
            progress.imports.values_mut().for_each(|it| it.withdraw(&progress.calendar, period));
        });
    }

    fn store_imported(&mut self, pipeline: &Name, name: Name, imported: Imported) {
        if self.state.pipelines[pipeline].progress.imports.get(&name) != Some(&imported) {
            self.state
                .pipelines
                .edit(pipeline, |progress| _ = progress.imports.insert(name, imported));
        }
    }

    /// What `complete_through` will be once an attempt has succeeded for `runs`. While the first
    /// period is lacking it is that period's start, so that a job always gets a time.
    pub(super) fn complete_through_after(&self, runs: &[RunId], job: &Job) -> Option<Instant> {
        let pipeline = &runs.first()?.pipeline;
        let progress = &self.state.pipelines[pipeline].progress;
        let mut imported = progress.imports[&self.state.imported_name(pipeline, job)?].clone();
        for run in runs.iter().filter_map(|id| self.state.run(id)) {
            imported.set(&progress.calendar, run.opening.period, !run.opening.early);
        }
        let completeness = self.state.completeness_of(pipeline, &imported);
        completeness.through.or(completeness.next.map(|first| first.start))
    }
}
