//! What `run --only` must do: some jobs, and the inputs that they still lack.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_engine::{Command, EngineState, Found, Selection, Step};
use tidegate_model::{JobIx, Name};
use tidegate_store::{RunId, Store, Verdict};

use crate::{QueryError, Reader};

/// The names of jobs, by their run.
type Jobs = BTreeMap<RunId, BTreeSet<Name>>;

impl Reader {
    /// The `wanted` jobs, and all that they need which has no valid success, in any pipeline. A
    /// period that has not opened is taken if it `may_open`, but never for a look-back, since that
    /// could go back without end. With `again`, the wanted jobs count as not done.
    pub async fn lacking(
        &self,
        store: &impl Store,
        wanted: &[Selection],
        again: bool,
        may_open: impl Fn(&RunId) -> bool,
    ) -> Result<Jobs, QueryError> {
        // `run` opens each run or moves it to the active version, which may change what it lacks.
        let mut copy = self.clone();
        let mut taken = BTreeSet::new();
        let mut new = BTreeSet::from_iter(wanted.iter().map(|it| it.run.clone()));
        let mut reruns = wanted.iter().filter(|_| again).cloned().map(Command::rerun);
        loop {
            let open = Command::RunEarly(Vec::from_iter(new.iter().cloned()));
            for command in [open].into_iter().chain(reruns.by_ref()) {
                let (reply, _) = copy.suppose(store, command).await?;
                if !reply.accepted {
                    return Err(QueryError::Refused(reply.message));
                }
            }
            taken.append(&mut new);
            let jobs = copy.session.read(store, |state| walk(state, wanted, &may_open)).await?;
            new.extend(jobs.keys().filter(|id| !taken.contains(id)).cloned());
            if new.is_empty() {
                return Ok(jobs);
            }
        }
    }
}

/// A period that is yet to be opened is listed with no jobs.
fn walk(
    state: &mut EngineState,
    wanted: &[Selection],
    may_open: impl Fn(&RunId) -> bool,
) -> Step<Jobs> {
    state.load_all(&Vec::from_iter(wanted.iter().map(|it| it.run.clone())))?;
    let is_lacking = |state: &EngineState, id: &RunId, job: JobIx| {
        state.run(id).is_some_and(|run| run.verdict(job) != Verdict::Good)
    };
    let mut next = Vec::new();
    for Selection { run: id, job } in wanted {
        let jobs = state.run(id).zip(job.as_ref()).map(|(run, job)| run.outline.find(job));
        next.extend(jobs.into_iter().flatten().map(|job| (id.clone(), job)));
    }
    let mut found = Jobs::new();
    while let Some((id, ix)) = next.pop() {
        let Some(outline) = state.run(&id).map(|run| run.outline.clone()) else { continue };
        let job = outline.job(ix);
        let is_new = found.entry(id.clone()).or_default().insert(job.name.clone());
        if !is_new || !is_lacking(state, &id, ix) {
            continue;
        }
        let mut inputs = Vec::from_iter(job.needs.iter().map(|input| (id.clone(), *input)));
        for linked in state.linked_inputs(&id, ix)? {
            let is_wanted = match linked.found {
                _ if state.active(&linked.run.pipeline).is_none() => false,
                Found::Job(input) => {
                    inputs.push((linked.run, input));
                    continue;
                }
                Found::Unopened => job.links[linked.link].back == 0 && may_open(&linked.run),
                other => other == Found::NoSuchJob,
            };
            if is_wanted {
                found.entry(linked.run).or_default();
            }
        }
        next.extend(inputs.into_iter().filter(|(id, input)| is_lacking(state, id, *input)));
    }
    Ok(found)
}
