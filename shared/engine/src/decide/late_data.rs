//! `redo_last`: a new live period has some earlier ones redone, for data that has come since.

use std::collections::BTreeSet;

use tidegate_model::{Job, JobIx};
use tidegate_store::{Cell, Origin, RunId, State};

use super::{
    Engine,
    agenda::{StaleScope, Work},
};
use crate::{Step, parts::cell::Transitions};

impl Engine {
    /// Whether opening the period now has earlier ones redone. An early run does so when it is due.
    pub(super) fn redoes_earlier_periods(&self, id: &RunId, origin: &Origin) -> bool {
        let (Some(outline), Ok(period)) =
            (self.state.active_outline(&id.pipeline), self.period_of(id))
        else {
            return false;
        };
        let progress = &self.state.pipelines[&id.pipeline].progress;
        // A period that is started by hand after later ones fills a gap, as a backfill would.
        let is_live = match origin {
            Origin::Request => progress.reach.is_none_or(|reach| reach <= period.end),
            other => *other == Origin::Schedule,
        };
        let is_first =
            self.state.run(id).map_or(!self.state.has_expired(id), |run| run.opening.early);
        is_live
            && is_first
            && period.end <= self.state.now
            && outline.jobs.iter().any(|job| job.redo_last > 0)
    }

    /// A redo takes the active version's fixes, unless that would give its period other jobs or
    /// inputs, which might never come.
    fn move_to_same_graph(&self, id: &RunId) -> Option<Work> {
        let (run, active) = self.state.run(id).zip(self.state.active(&id.pipeline))?;
        let (old, new) = (&run.outline.declared().jobs, &active.outline.jobs);
        let is_alike = |(old, new): (&Job, &Job)| {
            (&old.name, &old.needs, &old.links, &old.fan_out, old.always, old.is_external())
                == (&new.name, &new.needs, &new.links, &new.fan_out, new.always, new.is_external())
        };
        (run.opening.definition != active.digest
            && old.len() == new.len()
            && old.iter().zip(new).all(is_alike))
        .then(|| Work::Move(id.clone(), self.state.version().number, active.digest.clone()))
    }

    /// All at once, so that what follows from several of these jobs is redone once.
    pub(super) fn redo_last(&mut self, opened: &[RunId]) -> Step<()> {
        let mut wanted = Vec::new();
        for (id, run) in opened.iter().filter_map(|id| Some((id, self.state.run(id)?))) {
            let calendar = &self.state.pipelines[&id.pipeline].progress.calendar;
            let jobs = run.outline.declared().jobs.iter().filter(|job| job.redo_last > 0);
            let jobs: Vec<_> = jobs.cloned().collect();
            let mut period = run.opening.period;
            for back in 1..=jobs.iter().map(|job| job.redo_last).max().unwrap_or(0) {
                period = calendar.previous(period);
                let jobs = jobs.iter().filter(|job| job.redo_last >= back).cloned();
                wanted.push((RunId::new(&id.pipeline, period.start), Vec::from_iter(jobs)));
            }
        }
        self.state.load_all(&Vec::from_iter(wanted.iter().map(|(id, _)| id.clone())))?;
        let mut redone = BTreeSet::<(RunId, JobIx)>::new();
        for (id, jobs) in &wanted {
            let Some(run) = self.state.run(id).filter(|run| !run.opening.early) else { continue };
            let jobs = jobs.iter().flat_map(|job| run.outline.instances_of(job));
            let jobs = jobs.filter(|job| is_redone(run.cell(*job)) && !run.job(*job).is_external());
            redone.extend(jobs.map(|job| (id.clone(), job)));
        }
        if redone.is_empty() {
            return Ok(());
        }
        let runs = BTreeSet::from_iter(redone.iter().map(|(id, _)| id));
        let moves = Vec::from_iter(runs.into_iter().filter_map(|id| self.move_to_same_graph(id)));
        if !moves.is_empty() {
            self.do_next(moves.into_iter().chain([Work::RedoLast(opened.into())]));
            return Ok(());
        }
        let scope = StaleScope { is_late_data: true, ..StaleScope::default() };
        let outer = std::mem::replace(&mut self.agenda.stale_scope, scope);
        self.do_next([Work::RestoreScope(Box::new(outer))]);
        for (id, job) in redone {
            let since = self.cause_offset(&id);
            // An earlier restart in this loop may have reached it already.
            self.change(&id, job, |cell| {
                if cell.has_begun() {
                    cell.restart(since);
                }
            });
        }
        // The redone periods of a BI import may then wait for the new one, and share its attempt.
        opened.iter().for_each(|id| self.join_batch(id));
        Ok(())
    }
}

/// A job that has not begun will see the late data anyway, and one that someone has ended stays so.
fn is_redone(cell: Cell) -> bool {
    cell.has_begun() && (cell.state != State::Succeeded || cell.has_result())
}
