//! Runs that were opened before their period had ended. They saw only part of its data, so each is
//! done again when the period is due.

use tidegate_model::Instant;

use super::Work;
use crate::{
    Origin, RunId, Safeguard,
    state::{Engine, cell::State},
};

impl Engine {
    pub(crate) fn check_ended(&self, id: &RunId) -> Result<(), String> {
        let Some(track) = self.tracks.get(&id.pipeline) else { return Ok(()) };
        let calendar = &track.ledger.calendar;
        let period = calendar.first_ending_after(id.start);
        if period.end <= self.now {
            return Ok(());
        }
        let (name, end) = (calendar.name(period), calendar.local(period.end));
        Err(format!(
            "{} {name} does not end until {end}, so its data is not complete; with --early it runs \
             now, and again when it is due",
            id.pipeline
        ))
    }

    pub(super) fn next_early_run_due(&self) -> Option<Instant> {
        self.tracks.values().filter_map(|track| Some(track.early_runs().next()?.1)).min()
    }

    /// Whatever the pipeline's `catch_up` or `manual`, as the partial results would otherwise stand.
    pub(super) fn due_early_runs(&self) -> Option<Work> {
        let due = self.tracks.iter().flat_map(|(pipeline, track)| {
            let due = track.early_runs().take_while(|(_, due)| *due <= self.now);
            due.map(|(start, _)| (RunId::new(pipeline, start), Origin::Schedule))
        });
        Some(Vec::from_iter(due)).filter(|runs| !runs.is_empty()).map(Work::Open)
    }

    /// Does nothing unless the run is early and its period has ended.
    pub(super) fn redo_early_run(&mut self, id: &RunId) {
        let is_due =
            |run: &&crate::state::run::Run| run.opening.early && run.opening.period.end <= self.now;
        let Some(outline) = self.run(id).filter(is_due).map(|run| run.outline.clone()) else {
            return;
        };
        self.edit_opening(id, |opening| {
            opening.early = false;
            opening.alerts = 0;
        });
        self.edit_ledger(&id.pipeline, |ledger| _ = ledger.early.remove(&id.start));
        let since = self.cause_offset(id);
        let redoes = self.has(Safeguard::EarlyRun);
        for job in outline.job_indexes().filter(|_| redoes) {
            let is_external = outline.job(job).is_external();
            self.change(id, job, |cell| {
                let is_void = match cell.state {
                    State::Waiting | State::Ready | State::Blocked | State::Skipped => false,
                    // A report that came too early was rejected, so only `mark-done` is left.
                    State::Succeeded if is_external => !cell.has_result(),
                    _ => !is_external,
                };
                if is_void {
                    cell.restart(since);
                }
            });
        }
        self.agenda.recount_runs.insert(id.clone());
        self.agenda.recount_runs.extend(self.waiting_readers(id));
    }
}
