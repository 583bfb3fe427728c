//! Makes a job empty without running it, when there is nothing for it to do.

use tidegate_model::{Job, JobIx};
use tidegate_store::{Cell, RunId, State};

use super::Engine;
use crate::{Found, Run, Safeguard, Step, all, parts::cell::Transitions};

impl Engine {
    /// Notes a job that is ready, unless its own run shows that it has work.
    pub(super) fn note_if_maybe_empty(&mut self, id: &RunId, job: JobIx) {
        if self.state.run(id).is_some_and(|run| self.may_be_empty(run, job)) {
            self.agenda.maybe_empty.insert((id.clone(), job));
        }
    }

    /// Comes after the turn's inputs, as one of them may be the report of an external job.
    /// Returns whether it has changed anything.
    pub(super) fn pass_over_empty_jobs(&mut self) -> Step<bool> {
        let jobs = Vec::from_iter(self.agenda.maybe_empty.iter().cloned());
        let verdicts = all(jobs.iter().map(|(id, job)| self.is_empty(id, *job)))?;
        self.agenda.maybe_empty.clear();
        for ((id, job), _) in jobs.iter().zip(&verdicts).filter(|(_, is_empty)| **is_empty) {
            let since = self.cause_offset(id);
            // A BI import further on may have shown the rows that an input has lost.
            let had_data = self.state.run(id).is_some_and(|run| {
                run.job(*job).needs.iter().any(|it| run.cell(*it).empty && run.cell(*it).has_data)
            });
            self.change(id, *job, |cell| {
                cell.pass_over(since);
                cell.has_data |= had_data;
            });
        }
        Ok(verdicts.contains(&true))
    }

    fn may_be_empty(&self, run: &Run, ix: JobIx) -> bool {
        let (job, cell) = (run.job(ix), run.cell(ix));
        // A job that has run in this period must run again, to remove what it wrote then.
        let has_run =
            (cell.attempts > 0 || cell.has_data) && self.state.has(Safeguard::CorrectedToEmpty);
        let has_inputs = !job.needs.is_empty() || !job.links.is_empty();
        cell.state == State::Ready
            && (job.is_placeholder()
                || (has_inputs
                    && !has_run
                    && !job.always
                    && job.needs.iter().all(|input| {
                        only_names(run.job(*input), job)
                            || brings_nothing(run.cell(*input), run, ix)
                    })
                    && job.links.iter().all(|link| link.back == 0)))
    }

    fn is_empty(&mut self, id: &RunId, ix: JobIx) -> Step<bool> {
        let Some(run) = self
            .state
            .run(id)
            .filter(|run| ix.index() < run.cells().len() && self.may_be_empty(run, ix))
        else {
            return Ok(false);
        };
        // Its list job has succeeded, and a list with names would have replaced it by now.
        if run.job(ix).is_placeholder() {
            return Ok(true);
        }
        let linked = self.state.linked_inputs(id, ix)?;
        Ok(linked.iter().all(|linked| {
            match (linked.found, self.state.run(&linked.run), self.state.run(id)) {
                (Found::Job(input), Some(upstream), Some(run)) => {
                    !linked.missing && brings_nothing(upstream.cell(input), run, ix)
                }
                _ => false,
            }
        }))
    }
}

/// An import that reads all periods may have published an input's rows in another period's
/// refresh, so it must run if that input has lost them since.
fn brings_nothing(input: Cell, run: &Run, job: JobIx) -> bool {
    input.empty && !(input.has_data && run.job(job).reads_all_periods())
}

/// A shard that is joined to others of its list gets its data from those, and not from the list.
fn only_names(input: &Job, job: &Job) -> bool {
    job.fan_out.as_ref().is_some_and(|it| it.from == input.name && !it.by_shard.is_empty())
}
