//! Gives a run a shard for each name that its list jobs have put out.
//!
//! Invariant: while a list job has a valid success, the run has exactly the shards of that result.
//! While it has none, the run keeps the last ones, which wait for it.

use std::collections::BTreeMap;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Job, Name, fan_out::Lists};
use tidegate_store::{AttemptRecord, Cell, ListSource, Opening, RunId, State, Verdict};

use super::Engine;
use crate::{
    Run, Safeguard, Step, all, parts::cell::Transitions, state::expectations::listed_names,
};

pub(super) type ListSources = BTreeMap<Name, ListSource>;

impl Engine {
    pub(super) fn fan_out(&mut self, id: &RunId) -> Step<()> {
        let Some(run) = self.state.run(id) else { return Ok(()) };
        let jobs = run.outline.list_jobs().filter_map(|name| run.outline.find_first(name));
        let mut jobs: Vec<_> = jobs.filter(|job| run.verdict(*job) == Verdict::Good).collect();
        let source = |job| run.opening.lists.get(&run.job(job).name).map(|it| it.attempt);
        let wanted = |cell: Cell| Some(cell.accepted).filter(|it| *it > 0 && !cell.empty);
        jobs.retain(|job| source(*job) != wanted(run.cell(*job)));
        jobs.retain(|job| source(*job).is_none() || self.state.has(Safeguard::NewList));
        let records = all(jobs.iter().map(|job| self.state.accepted_record(id, *job)))?;
        // One list at a time, as the size of the run with each depends on the others.
        for (job, record) in jobs.into_iter().zip(records) {
            let name = run.job(job).name.clone();
            let record = record.filter(|it| !run.cell(job).empty && !it.is_rehearsed());
            let names = record.as_ref().map(|it| listed_names(run, &name, it.output.as_ref()));
            match names.unwrap_or(Ok(Vec::new())) {
                Ok(names) if names.is_empty() && source(job).is_none() => continue,
                Ok(names) => self.replace_list(id, name, names, record)?,
                // The result is from a version in which the job listed nothing.
                Err(_) => {
                    let since = self.cause_offset(id);
                    self.change(id, job, |cell| cell.restart(since));
                }
            }
            self.agenda.fan_out.insert(id.clone());
            break;
        }
        Ok(())
    }

    fn replace_list(
        &mut self,
        id: &RunId,
        job: Name,
        names: Vec<Name>,
        record: Option<AttemptRecord>,
    ) -> Step<()> {
        let Some(run) = self.state.run(id) else { return Ok(()) };
        let mut lists = run.outline.lists().clone();
        let mut opening = run.opening.clone();
        let is_same = lists.remove(&job).as_ref() == Some(&names);
        opening.lists.remove(&job);

        if let Some(record) = record.filter(|_| !names.is_empty()) {
            opening
                .lists
                .insert(job.clone(), ListSource { job: record.job, attempt: record.attempt });
            lists.insert(job, names);
        }
        if is_same {
            self.state.runs.edit_opening(id, |stored| *stored = opening);
            return Ok(());
        }
        let outline = run.outline.with_shards(lists);
        let cells = all(outline.jobs.iter().map(|job| self.cell_of_new_shard(id, job)))?;
        self.rebuild_run(id, opening, outline, cells);
        Ok(())
    }

    /// A new shard takes over what was decided for its whole job.
    fn cell_of_new_shard(&self, id: &RunId, job: &Job) -> Step<Cell> {
        let Some(run) = self.state.run(id).filter(|_| job.fan_out.is_some()) else {
            return Ok(Cell::default());
        };
        let Some(first) = run.outline.find_first(job.family()) else { return Ok(Cell::default()) };
        // Only then can an earlier shard of this name have left attempts, so most lists read nothing.
        let new = if run.opening.has_lost_jobs {
            self.cell_of_added_job(id, job)?
        } else {
            Cell::default()
        };
        let old = run.cell(first);
        let is_ended_by_hand =
            matches!(old.state, State::Skipped | State::Cancelled) || old.is_marked_done();
        Ok(Cell {
            state: if is_ended_by_hand && run.job(first).is_placeholder() {
                old.state
            } else {
                new.state
            },
            params: old.params,
            still_complete: old.still_complete,
            has_data: old.has_data || (job.is_placeholder() && has_run(run, job)),
            ..new
        })
    }
}

fn has_run(run: &Run, job: &Job) -> bool {
    run.outline
        .find(job.family())
        .into_iter()
        .map(|it| run.cell(it))
        .any(|it| it.attempts > 0 || it.has_data)
}

/// The lists that a run keeps when it moves to `declared`, under the names that their jobs have there.
pub(super) fn kept_lists(run: &Run, declared: &Outline) -> (Lists, ListSources) {
    let Opening { lists: sources, .. } = &run.opening;
    let kept = run.outline.lists().iter().filter_map(|(job, names)| {
        let name = &declared.job(declared.counterpart(run.job(run.outline.find_first(job)?))?).name;
        let source = sources.get(job).filter(|_| declared.lists_shards(name))?;
        Some(((name.clone(), names.clone()), (name.clone(), source.clone())))
    });
    let (lists, sources): (Lists, ListSources) = kept.unzip();
    let fits = declared.check_size_with(|job| lists.get(job).map_or(0, Vec::len)).is_ok();
    if fits { (lists, sources) } else { Default::default() }
}
