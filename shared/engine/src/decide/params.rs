//! Gives the parameters of a command to the attempts that it causes.
//!
//! Those are the attempts of the jobs that it opens or redoes in its own pipeline, and of the jobs
//! after them in the same run, retries included. A job's later generations have the defaults again.

use tidegate_analysis::graph::Outline;
use tidegate_model::{JobIx, Name, Params, graph::reachable};
use tidegate_store::RunId;

use super::{Engine, declined::Declined};
use crate::{Releases, Run};

impl Engine {
    /// Checks a command's parameters, and sets them for the rest of that command's work.
    pub(super) fn take_params(
        &mut self,
        pipeline: &Name,
        outline: &Outline,
        given: &Params,
    ) -> Result<Params, Declined> {
        let params = outline.params.check(pipeline, given).map_err(|error| error.to_string())?;
        self.agenda.stale_scope.params = Some((pipeline.clone(), params.clone()));
        Ok(params)
    }

    /// The current command's parameters, if it has any for this run.
    pub(super) fn given_params(&self, id: &RunId) -> Option<&Params> {
        let (pipeline, params) = self.agenda.stale_scope.params.as_ref()?;
        (*pipeline == id.pipeline && !params.is_empty()).then_some(params)
    }

    /// As [`Self::store_params`], for those of the current command.
    pub(super) fn store_given_params(&mut self, id: &RunId) -> Option<u32> {
        let params = self.given_params(id)?.clone();
        self.store_params(id, params)
    }

    /// Stores them with the run, unless there are none. Returns the number by which cells name them.
    pub(super) fn store_params(&mut self, id: &RunId, params: Params) -> Option<u32> {
        let run = self.state.run(id).filter(|_| !params.is_empty())?;
        let numbered = || (1..).zip(&run.opening.params);
        if let Some((number, _)) = numbered().find(|(_, stored)| **stored == params) {
            return Some(number);
        }
        let unused = (1..).find(|number| run.cells().iter().all(|cell| cell.params != *number))?;
        self.state.runs.edit_opening(id, |opening| {
            match opening.params.get_mut(unused as usize - 1) {
                Some(stored) => *stored = params,
                None => opening.params.push(params),
            }
        });
        Some(unused)
    }

    /// Gives the command's parameters, or else the defaults, to what is due from these jobs on.
    pub(super) fn assign_params(&mut self, id: &RunId, from: Vec<JobIx>) {
        let Some(run) = self.state.run(id) else { return };
        if run.opening.params.is_empty() && self.given_params(id).is_none() {
            return;
        }
        let mut jobs = reachable(from, |job| run.outline.dependants(job).iter().copied());
        jobs.retain(|job| run.cell(*job).is_due());
        let number = self.store_given_params(id).unwrap_or(0);
        jobs.into_iter().for_each(|job| self.change(id, job, |cell| cell.params = number));
    }

    /// The values of an attempt that is released now.
    pub(super) fn params_of(&self, id: &RunId, run: &Run, job: JobIx) -> Params {
        let stored = run.given_params(job);
        let of_host = match &self.state.host.releases {
            Releases::Only(scope) => scope.params.get(&id.pipeline),
            _ => None,
        };
        stored
            .into_iter()
            .chain(of_host)
            .fold(run.outline.params.clone(), |all, given| all.with(given))
    }
}
