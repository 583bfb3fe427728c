//! Whether an instance had finished before a rerun, backfill or correction undid its jobs.

use tidegate_engine::{EngineState, Run, Step, all};
use tidegate_model::{Instant, JobIx};
use tidegate_store::{State, Verdict};

use super::{Instance, jobs_of};

impl Instance {
    /// When it first finished, if one of its jobs has been undone since. For an instance that is
    /// not on a watch list, because those are settled as soon as they finish.
    pub(crate) fn finish_before_rerun(&self, state: &EngineState) -> Step<Option<Instant>> {
        let Some(run) = state.run(&self.run()).filter(|run| !run.opening.early) else {
            return Ok(None);
        };
        let jobs = jobs_of(state, self);
        let has_first_result =
            |job: &JobIx| run.cell(*job).generation == 0 && run.verdict(*job) == Verdict::Good;
        let may_have_succeeded = |job: &JobIx| {
            let cell = run.cell(*job);
            cell.generation > 0 || matches!(cell.state, State::Succeeded | State::Stale)
        };
        if jobs.iter().all(has_first_result) || !jobs.iter().all(may_have_succeeded) {
            return Ok(None);
        }
        let record: Option<Self> = state.rows().json(&self.record_key())?;
        if let Some(at) = record.and_then(|it| it.finished_at).filter(|at| *at <= state.now()) {
            return Ok(Some(at));
        }
        // It has no record if it finished before it had a baseline, or before a scheduler saw it.
        let successes = all(jobs.iter().map(|job| self.first_success(state, run, *job)))?;
        Ok(successes.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()))
    }

    fn first_success(&self, state: &EngineState, run: &Run, ix: JobIx) -> Step<Option<Instant>> {
        let id = self.run();
        let job = run.job(ix);
        let cell = run.cell(ix);
        // A clean-up or external job can succeed although one of its inputs has not.
        if cell.state == State::Succeeded && run.verdict(ix) != Verdict::Good {
            return Ok(None);
        }
        let records =
            all((1..=cell.attempts).map(|number| state.attempt_record(&id, job, number)))?;
        // What ran before its period had ended read only part of the data.
        let first = records.into_iter().flatten().find(|record| {
            record.outcome.is_success()
                && (job.is_external() || record.released_at >= self.period.end)
        });
        Ok(first.map(|record| record.finished_at))
    }
}
