//! The names of pipelines: finding one by an earlier name, and giving it a new one in memory.
//!
//! [`PipelineNames`] says which name is used where.

use tidegate_model::Name;
use tidegate_store::{PipelineNames, RunId};

use super::EngineState;
use crate::Slots;

impl EngineState {
    pub fn names(&self) -> &PipelineNames {
        self.rows.names()
    }

    /// Also knows a name in `renamed_from` that the pipeline never had in this namespace.
    pub fn current_name(&self, name: &Name) -> Name {
        let current = self.names().current(name);
        if self.pipelines.contains(&current) {
            return current;
        }
        let renamed = self.project().pipelines.iter().find(|it| it.renamed_from.contains(name));
        renamed.map_or(current, |pipeline| pipeline.name.clone())
    }

    /// What a run's version calls its own pipeline, or one that it links to. Its jobs are given
    /// these names, as their commands and parameters were written for them.
    pub(crate) fn name_in_version(&self, id: &RunId, pipeline: &Name) -> Name {
        let run = self.run(id).filter(|_| !self.names().is_empty());
        let mut written =
            run.into_iter().flat_map(|run| self.definitions.written_names(&run.opening.definition));
        written.find(|name| self.names().current(name) == *pipeline).unwrap_or(pipeline).clone()
    }

    /// Replaces any pipeline that is called `to`, which must have no history. This empties the
    /// slots and timers, so the caller must activate a version, and attach every run again.
    pub(crate) fn rename_pipeline(&mut self, from: &Name, to: &Name) {
        // What is still to be saved is listed under the old names.
        self.runs.save(&mut self.rows);
        self.pipelines.save(&mut self.rows);
        self.runs.unload_periods_of(to);
        self.pipelines.remove(to, &mut self.rows);
        self.rows.rename(from, to);

        let names = self.rows.names();
        self.definitions.update_names(names);
        self.pipelines.update_names(names, &self.definitions);
        self.runs.update_names(names, &self.definitions);
        self.attempts.update_names(names);
        self.controls.update_names(names);
        self.sources.update_names(names);
        self.failing.update_names(names);
        self.slots = Slots::new(&self.slots.dispatcher().recent_starts(self.now));
        self.turn.runs = self.turn.runs.iter().map(|id| names.current_run(id)).collect();
        names.update(&mut self.turn.ended);
    }
}
