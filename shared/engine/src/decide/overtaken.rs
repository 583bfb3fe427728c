//! Accepts a success that was published in time, although a tick overtook it and failed its job.
//!
//! It counts as if it had come first, unless something has since been done about that failure.

use tidegate_model::{JobIx, Report, graph::reachable};
use tidegate_store::{AttemptId, AttemptRecord, Outcome, State, Token, keys};

use super::{Engine, attempts::with_report, results::outcome_of};
use crate::{Run, Step, parts::cell::Transitions};

impl Engine {
    /// Returns whether the report was accepted.
    pub(super) fn take_overtaken_success(
        &mut self,
        report: &Report,
        token: &Token,
        proof: Option<&str>,
    ) -> Step<bool> {
        if !report.status.is_success() {
            return Ok(false);
        }
        let id = self.state.names().current_attempt(&token.attempt);
        let record = self.state.rows.json(&keys::attempt(&id.run, &id.job, id.number))?;
        // Such a record's `finished_at` is when the tick was sent.
        let Some(record) = record.filter(|record: &AttemptRecord| {
            matches!(record.outcome, Outcome::Lost | Outcome::TimedOut)
                && record.released_at == token.released_at
                && self.agenda.cause_at < record.finished_at
        }) else {
            return Ok(false);
        };
        if self.state.host.leases && self.lease_fault(token, proof)?.is_some() {
            return Ok(false);
        }
        let Some(job) = self.job_left_as_it_failed(&id, &record)? else { return Ok(false) };
        let report = &self.state.judge(&id.run, job, report.clone())?;
        let Some(outcome) = outcome_of(report.status).filter(|it| it.is_success()) else {
            return Ok(false);
        };
        let finished_at = self.agenda.cause_at.max(record.released_at);
        let record = AttemptRecord { outcome, finished_at, message: None, refused: None, ..record };
        let record = with_report(record, report);
        self.write_record(&record);
        let began = self.state.at_latest_now(record.released_at);
        self.note_end(&id.run, &id.job, outcome, Some(began), record.finished_at);
        self.change(&id.run, job, |cell| {
            cell.failures = cell.failures.saturating_sub(1);
            cell.accept(&record);
        });
        // One that timed out is still being asked to stop.
        self.free_slots(&id);
        Ok(true)
    }

    /// The attempt's job, unless a retry, a clean-up, an operator or an input has acted since.
    fn job_left_as_it_failed(
        &mut self,
        id: &AttemptId,
        record: &AttemptRecord,
    ) -> Step<Option<JobIx>> {
        self.state.load(&id.run)?;
        let readers: Vec<_> = self.state.runs.readers(&id.run).collect();
        self.state.load_all(&readers)?;
        let Some((run, job)) = self.state.run(&id.run).zip(self.state.job_of(id)) else {
            return Ok(None);
        };
        let cell = run.cell(job);
        let is_untouched = cell.awaits_late_result
            && (cell.attempts, cell.generation) == (record.attempt, record.generation)
            && run.opening.version == record.version
            && (cell.is_due() || cell.state == State::Failed);
        // A job that runs whatever its inputs' outcome may have removed what this one wrote.
        let cleans_up = |run: &Run, job: JobIx| run.job(job).always && run.cell(job).attempts > 0;
        let downstream = reachable([job], |job| run.outline.dependants(job).iter().copied());
        let mut readers = readers.iter().filter_map(|reader| self.state.run(reader));
        let is_cleaned_up = cell.state == State::Failed
            && (downstream.into_iter().any(|other| other != job && cleans_up(run, other))
                || readers.any(|run| run.outline.job_indexes().any(|job| cleans_up(run, job))));
        // Its success would clear the mark, and let BI imports read the other period's half.
        let unfinished = self.state.sources.unfinished(&id.run.pipeline, &id.job);
        let hides_another =
            unfinished.is_some_and(|it| it.start == id.run.start && it.covers_another);
        Ok((is_untouched && !is_cleaned_up && !hides_another).then_some(job))
    }
}
