//! Opens missed periods and those of backfills, a few at a time, so that no turn grows large.

use tidegate_model::{Name, Period, name};
use tidegate_store::{
    Attribution, Backfill, BackfillMode, BackfillSpec, BackfillState, Listing, Origin, RunId, State,
};

use super::{
    Engine,
    agenda::{Redo, StaleScope, Work},
    declined::Declined,
};
use crate::{Releases, Selection, Step};

/// How many of a pipeline's missed periods may have work ready or running.
const MAX_BUSY_CATCH_UP_RUNS: usize = 24;
const MAX_BACKFILL_RUNS: u32 = 500;

impl Engine {
    /// Returns whether it has put anything on the agenda.
    pub(super) fn admit(&mut self) -> Step<bool> {
        for position in 0..self.state.controls().backfills.len() {
            self.count_progress(position);
        }
        if self.state.host.releases != Releases::All {
            return Ok(false);
        }
        self.agenda.stale_scope = StaleScope { demote: true, ..StaleScope::default() };
        self.agenda.cause_at = self.state.now;
        for pipeline in self.state.pipelines.with_missed_periods().clone() {
            if self.admit_missed(&pipeline) {
                return Ok(true);
            }
        }
        for position in 0..self.state.controls().backfills.len() {
            if self.admit_backfill(position)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first periods within `span`: at most `room`, and at most what this turn may still admit.
    fn next_periods(&mut self, pipeline: &Name, span: Period, room: usize) -> Vec<Period> {
        let progress = &self.state.pipelines[pipeline].progress;
        if progress.paused.is_some() {
            return Vec::new();
        }
        let left = self.state.host.admitted_per_turn.saturating_sub(self.agenda.admitted);
        self.state.turn.more_to_admit |= room > 0 && left == 0;
        progress.calendar.overlapping(span.start, span.end).take(room.min(left)).collect()
    }

    fn admit_missed(&mut self, pipeline: &Name) -> bool {
        let progress = &self.state.pipelines[pipeline].progress;
        let Some(span) = progress.missed.iter().next() else {
            return false;
        };
        let listed = self.state.listed(pipeline);
        let runs =
            listed.iter().filter(|id| id.start < span.start).filter_map(|id| self.state.run(id));
        let busy =
            runs.filter(|run| run.opening.origin == Origin::CatchUp && run.counts.busy > 0).count();
        if progress.calendar.overlapping(span.start, span.end).next().is_none() {
            self.state.pipelines.edit(pipeline, |progress| progress.missed.remove(span));
            return true;
        }
        let periods =
            self.next_periods(pipeline, span, MAX_BUSY_CATCH_UP_RUNS.saturating_sub(busy));
        let Some(last) = periods.last() else { return false };
        self.agenda.admitted += periods.len();
        self.state.pipelines.edit(pipeline, |progress| {
            progress.missed.remove(Period { start: span.start, end: last.end })
        });
        let runs =
            periods.iter().map(|period| (RunId::new(pipeline, period.start), Origin::CatchUp));
        self.do_next([Work::Open(runs.collect())]);
        true
    }

    fn admit_backfill(&mut self, position: usize) -> Step<bool> {
        let backfill = &self.state.controls().backfills[position];
        if backfill.state != BackfillState::Running || backfill.cursor >= backfill.spec.to {
            return Ok(false);
        }
        let spec = backfill.spec.clone();
        let span = Period { start: backfill.cursor, end: backfill.spec.to };
        let room = (spec.max_runs as usize).saturating_sub(backfill.under_way.len());
        let Some(active) = self.state.active(&spec.pipeline).cloned() else { return Ok(false) };
        let periods = self.next_periods(&spec.pipeline, span, room);
        let Some(last) = periods.last() else { return Ok(false) };
        let ids: Vec<_> =
            periods.iter().map(|period| RunId::new(&spec.pipeline, period.start)).collect();
        self.state.load_all(&ids)?;
        self.agenda.admitted += ids.len();
        let origin = Origin::Backfill(spec.name);
        let mut parts =
            vec![Work::Open(ids.iter().map(|id| (id.clone(), origin.clone())).collect())];
        self.state.controls.edit_backfill(position, |backfill| backfill.cursor = last.end);
        for id in ids {
            let wanted = self.state.run(&id).is_none_or(|run| match spec.mode {
                BackfillMode::Missing => false,
                BackfillMode::Failed => run.counts.bad > 0,
                BackfillMode::All => true,
            });
            if !wanted {
                self.state.controls.edit_backfill(position, |backfill| backfill.left_alone += 1);
                continue;
            }
            self.state
                .controls
                .edit_backfill(position, |backfill| _ = backfill.under_way.insert(id.start));
            if self.state.run(&id).is_some() {
                let redo = Redo {
                    job: None,
                    only_failed: spec.mode != BackfillMode::All,
                    origin: origin.clone(),
                };
                parts.extend([
                    Work::Move(id.clone(), self.state.version().number, active.digest.clone()),
                    Work::Redo(id, redo),
                ]);
            }
        }
        self.do_next(parts);
        Ok(true)
    }

    fn count_progress(&mut self, position: usize) {
        let backfill = &self.state.controls().backfills[position];
        let Some(tracked) =
            self.state.pipelines.get(&backfill.spec.pipeline).filter(|_| !backfill.is_over())
        else {
            return;
        };
        let ended = backfill.under_way.iter().filter_map(|start| {
            let failed = match (
                self.state.run(&RunId::new(&backfill.spec.pipeline, *start)),
                tracked.progress.runs.get(start),
            ) {
                (Some(run), _) => run.has_ended().then_some(run.counts.bad > 0),
                (None, listing) => (listing != Some(&Listing::Parked)).then_some(listing.is_some()),
            };
            Some((*start, failed?))
        });
        let ended: Vec<_> = ended.collect();
        let finished =
            backfill.under_way.len() == ended.len() && backfill.cursor >= backfill.spec.to;
        if ended.is_empty() && !finished {
            return;
        }
        self.state.controls.edit_backfill(position, |backfill| {
            for (start, failed) in ended {
                backfill.under_way.remove(&start);
                *(if failed { &mut backfill.failed } else { &mut backfill.succeeded }) += 1;
            }
            if finished {
                backfill.state = BackfillState::Finished;
            }
        });
    }

    pub(super) fn start_backfill(
        &mut self,
        spec: &BackfillSpec,
        by: Attribution,
    ) -> Result<String, Declined> {
        let active = self.require_active(&spec.pipeline)?;
        if self.state.controls().backfill(&spec.name).is_some_and(|backfill| !backfill.is_over()) {
            return Err(format!("a backfill named `{}` is still under way", spec.name).into());
        }
        if !(1..=MAX_BACKFILL_RUNS).contains(&spec.max_runs) {
            return Err(
                format!("a backfill may have 1 to {MAX_BACKFILL_RUNS} runs under way").into()
            );
        }
        let progress = &self.state.pipelines[&spec.pipeline].progress;
        let from = spec.from.max(progress.since.unwrap_or(spec.from));
        // A period that is not due yet has only part of its data.
        let last = progress
            .calendar
            .last_ended_by(spec.to.min(self.state.now - active.outline.start_after));
        let first =
            progress.calendar.overlapping(from, last.end).find(|period| period.start >= from);
        let first = first.ok_or_else(|| {
            format!("no period of {} in that range has fallen due", spec.pipeline)
        })?;
        let message = format!(
            "backfill {} covers {} to {}",
            spec.name,
            progress.calendar.name(first),
            progress.calendar.name(last)
        );
        self.state.controls.add_backfill(Backfill {
            spec: BackfillSpec { from: first.start, to: last.end, ..spec.clone() },
            by,
            state: BackfillState::Running,
            cursor: first.start,
            under_way: Default::default(),
            succeeded: 0,
            failed: 0,
            left_alone: 0,
        });
        Ok(message)
    }

    pub(super) fn set_backfill_state(
        &mut self,
        name: &Name,
        state: BackfillState,
    ) -> Result<String, Declined> {
        let backfills = &self.state.controls().backfills;
        let names = backfills.iter().map(|backfill| backfill.spec.name.as_str());
        let position = backfills.iter().position(|backfill| backfill.spec.name == *name);
        let position = position.ok_or_else(|| name::unknown("backfill", name, names))?;
        let backfill = &backfills[position];
        if backfill.is_over() {
            return Err(format!("backfill {name} has already ended").into());
        }
        let runs: Vec<_> = backfill
            .under_way
            .iter()
            .map(|start| RunId::new(&backfill.spec.pipeline, *start))
            .collect();
        self.state.load_all(&runs)?;
        self.state.controls.edit_backfill(position, |backfill| backfill.state = state);
        for run in runs {
            self.state.requeue_run(&run);
            let own = self
                .state
                .run(&run)
                .is_some_and(|run| run.opening.origin == Origin::Backfill(name.clone()));
            if state == BackfillState::Cancelled && own {
                self.end_jobs(&Selection { run, job: None }, State::Cancelled)?;
            }
        }
        Ok(match state {
            BackfillState::Paused => format!("backfill {name} is paused"),
            BackfillState::Running => format!("backfill {name} is resumed"),
            _ => format!("backfill {name} is cancelled"),
        })
    }
}
