//! A rehearsal does none of the work, so no real job may build on its success.

use std::collections::BTreeMap;

use futures::executor::block_on;
use tidegate_engine::{Command, Selection};
use tidegate_insight::{Reader, view::JobState};
use tidegate_model::Name;
use tidegate_store::{AttemptRecord, RunId};

use super::{Host, Progress};
use crate::Error;

impl<P: Progress> Host<P> {
    /// A rehearsal marks the folder. In a marked folder, a real host reruns every rehearsed job of
    /// every period. Call this after the definitions are applied.
    pub fn mark_or_redo_rehearsal(&mut self) -> Result<(), Error> {
        let marker = self.options.folder.rehearsal_marker();
        let unwritable = |error| Error::Write(marker.clone(), error);
        if self.options.rehearse {
            return std::fs::write(&marker, "").map_err(unwritable);
        }
        if !marker.exists() {
            return Ok(());
        }
        self.apply_commands()?;
        let mut reader = self.reader()?;
        for (run, jobs) in self.rehearsed_jobs(&mut reader)? {
            redo(&reader, &run, &jobs).into_iter().try_for_each(|command| self.command(command))?;
        }
        self.apply_commands()?;
        std::fs::remove_file(&marker).map_err(unwritable)
    }

    fn rehearsed_jobs(&self, reader: &mut Reader) -> Result<Vec<(RunId, Vec<Name>)>, Error> {
        let mut attempts = BTreeMap::<_, Vec<_>>::new();
        for pipeline in reader.pipeline_names() {
            let records = block_on(reader.attempts_from(&self.store, &pipeline, None))?;
            for record in records.into_iter().filter(AttemptRecord::is_rehearsed) {
                attempts.entry(record.run).or_default().push((record.job, Some(record.attempt)));
            }
        }
        let views = block_on(reader.view(&self.store, &Vec::from_iter(attempts.keys().cloned())))?;
        let rehearsed = views.iter().map(|view| {
            let jobs = view.jobs.iter().filter(|job| {
                job.state == JobState::Succeeded
                    && attempts[&view.id].contains(&(job.name.clone(), job.accepted))
            });
            (view.id.clone(), jobs.map(|job| job.name.clone()).collect())
        });
        Ok(rehearsed.collect())
    }
}

/// What was rehearsed may have been corrected or deleted since, so only the active version may run.
fn redo(reader: &Reader, run: &RunId, jobs: &[Name]) -> Vec<Command> {
    let select = |job: &Name| Selection { run: run.clone(), job: Some(job.clone()) };
    let rerun = |job, version| Command::Rerun {
        selection: select(job),
        only_failed: false,
        exclude: Vec::new(),
        version,
        params: Default::default(),
    };
    let active = reader.project().pipeline(&run.pipeline);
    let remains = |job: &&Name| active.is_some_and(|it| it.jobs.iter().any(|it| it.name == **job));
    let mut commands: Vec<_> = jobs.iter().map(|job| rerun(job, None)).collect();
    match jobs.iter().find(remains) {
        Some(job) => commands.push(rerun(job, reader.version().map(|version| version.number))),
        None => commands.extend(jobs.iter().map(select).map(Command::Cancel)),
    }
    commands
}
