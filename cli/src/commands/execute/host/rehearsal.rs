//! A rehearsal does none of the work, so no real job may build on its success.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::executor::block_on;
use tidegate_engine::{AttemptRecord, Command, Selection, view::JobState};

use super::Host;

impl Host {
    /// A real host begins by making every rehearsed job due again, in whichever period.
    pub(super) fn keep_rehearsals_apart(&mut self, rehearse: bool) -> Result<()> {
        let marker = self.folder.rehearsal_marker();
        let unwritable = || format!("cannot write {}", marker.display());
        if rehearse {
            return std::fs::write(&marker, "").with_context(unwritable);
        }
        if !marker.exists() {
            return Ok(());
        }
        for selection in self.rehearsed_jobs()? {
            let (only_failed, exclude) = (false, Vec::new());
            self.command(Command::Rerun { selection, only_failed, exclude, version: None })?;
        }
        self.settle()?;
        std::fs::remove_file(&marker).with_context(unwritable)
    }

    fn rehearsed_jobs(&self) -> Result<Vec<Selection>> {
        let (mut reader, mut by_run) = (self.reader()?, BTreeMap::<_, Vec<_>>::new());
        for pipeline in reader.pipeline_names() {
            let records = block_on(reader.attempts_from(&self.store, &pipeline, None))?;
            for record in records.into_iter().filter(AttemptRecord::is_rehearsed) {
                by_run.entry(record.run).or_default().push((record.job, Some(record.attempt)));
            }
        }
        let runs: Vec<_> = by_run.keys().cloned().collect();
        let mut selections = Vec::new();
        for view in block_on(reader.view(&self.store, &runs))? {
            let rehearsed = view.jobs.iter().filter(|job| {
                job.state == JobState::Succeeded
                    && by_run[&view.id].contains(&(job.name.clone(), job.accepted))
            });
            selections.extend(
                rehearsed
                    .map(|job| Selection { run: view.id.clone(), job: Some(job.name.clone()) }),
            );
        }
        Ok(selections)
    }
}
