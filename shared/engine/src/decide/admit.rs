//! Missed periods and backfills, which are let in a few at a time.

use tidegate_model::{Name, Period};

use super::{Declined, Spread, Work, repair::Redo};
use crate::{
    Backfill, BackfillMode, BackfillSpec, BackfillState, Origin, Releases, RunId, Selection,
    Signature,
    error::Step,
    state::{Engine, ledger::Listing},
};

/// How many of a pipeline's missed periods may have work ready or running.
const MAX_BUSY_CATCH_UP_RUNS: usize = 24;
const MAX_BACKFILL_RUNS: u32 = 500;
const BACKFILLS_REMEMBERED: usize = 20;

impl Engine {
    /// Returns whether it has put anything on the agenda.
    pub(super) fn admit(&mut self) -> Step<bool> {
        (0..self.controls.backfills.len()).for_each(|place| self.count_progress(place));
        if self.host.releases != Releases::All {
            return Ok(false);
        }
        self.agenda.spread = Spread { demote: true, ..Spread::default() };
        self.agenda.cause_at = self.now;
        for pipeline in self.owing.clone() {
            if self.admit_owed(&pipeline)? {
                return Ok(true);
            }
        }
        for place in 0..self.controls.backfills.len() {
            if self.admit_backfill(place)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first periods within `span`, as far as `room` and the turn's bound allow.
    fn next_periods(&mut self, pipeline: &Name, span: Period, room: usize) -> Vec<Period> {
        let ledger = &self.tracks[pipeline].ledger;
        if ledger.paused.is_some() {
            return Vec::new();
        }
        let left = self.host.admitted_per_turn.saturating_sub(self.agenda.admitted);
        self.turn.more_to_admit |= room > 0 && left == 0;
        ledger.calendar.overlapping(span.start, span.end).take(room.min(left)).collect()
    }

    fn admit_owed(&mut self, pipeline: &Name) -> Step<bool> {
        let Some(span) = self.tracks[pipeline].ledger.owed.iter().next() else { return Ok(false) };
        let listed = self.listed(pipeline);
        let runs = listed.iter().filter(|id| id.start < span.start).filter_map(|id| self.run(id));
        let busy =
            runs.filter(|run| run.opening.origin == Origin::CatchUp && run.tally.busy > 0).count();
        if self.tracks[pipeline].ledger.calendar.overlapping(span.start, span.end).next().is_none()
        {
            self.edit_ledger(pipeline, |ledger| ledger.owed.remove(span));
            return Ok(true);
        }
        let periods =
            self.next_periods(pipeline, span, MAX_BUSY_CATCH_UP_RUNS.saturating_sub(busy));
        let Some(last) = periods.last() else { return Ok(false) };
        self.agenda.admitted += periods.len();
        self.edit_ledger(pipeline, |ledger| {
            ledger.owed.remove(Period { start: span.start, end: last.end })
        });
        let runs =
            periods.iter().map(|period| (RunId::new(pipeline, period.start), Origin::CatchUp));
        self.then([Work::Open(runs.collect())]);
        Ok(true)
    }

    fn admit_backfill(&mut self, place: usize) -> Step<bool> {
        let backfill = &self.controls.backfills[place];
        if backfill.state != BackfillState::Running || backfill.cursor >= backfill.spec.to {
            return Ok(false);
        }
        let (spec, span) =
            (backfill.spec.clone(), Period { start: backfill.cursor, end: backfill.spec.to });
        let room = (spec.max_runs as usize).saturating_sub(backfill.under_way.len());
        let Some(active) = self.active(&spec.pipeline).cloned() else { return Ok(false) };
        let periods = self.next_periods(&spec.pipeline, span, room);
        let Some(last) = periods.last() else { return Ok(false) };
        let ids: Vec<_> =
            periods.iter().map(|period| RunId::new(&spec.pipeline, period.start)).collect();
        self.load_all(&ids)?;
        self.agenda.admitted += ids.len();
        let origin = Origin::Backfill(spec.name);
        let mut parts =
            vec![Work::Open(ids.iter().map(|id| (id.clone(), origin.clone())).collect())];
        self.controls_mut().backfills[place].cursor = last.end;
        for id in ids {
            let wanted = self.run(&id).is_none_or(|run| match spec.mode {
                BackfillMode::Missing => false,
                BackfillMode::Failed => run.tally.bad > 0,
                BackfillMode::All => true,
            });
            if !wanted {
                self.controls.backfills[place].left_alone += 1;
                continue;
            }
            self.controls.backfills[place].under_way.insert(id.start);
            if self.run(&id).is_some() {
                let redo = Redo {
                    job: None,
                    only_failed: spec.mode != BackfillMode::All,
                    origin: origin.clone(),
                };
                parts.extend([
                    Work::Move(id.clone(), self.version.number, active.digest.clone()),
                    Work::Redo(id, redo),
                ]);
            }
        }
        self.then(parts);
        Ok(true)
    }

    fn count_progress(&mut self, place: usize) {
        let backfill = &self.controls.backfills[place];
        let Some(track) = self.tracks.get(&backfill.spec.pipeline).filter(|_| !backfill.is_over())
        else {
            return;
        };
        let ended = backfill.under_way.iter().filter_map(|start| {
            let failed = match (
                self.run(&RunId::new(&backfill.spec.pipeline, *start)),
                track.ledger.runs.get(start),
            ) {
                (Some(run), _) => run.has_ended().then_some(run.tally.bad > 0),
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
        let backfill = &mut self.controls_mut().backfills[place];
        for (start, failed) in ended {
            backfill.under_way.remove(&start);
            *(if failed { &mut backfill.failed } else { &mut backfill.succeeded }) += 1;
        }
        if finished {
            backfill.state = BackfillState::Finished;
        }
    }

    pub(super) fn start_backfill(
        &mut self,
        spec: &BackfillSpec,
        by: Signature,
    ) -> Result<String, Declined> {
        let active = self.known(&spec.pipeline)?;
        if self.controls.backfill(&spec.name).is_some_and(|backfill| !backfill.is_over()) {
            return Err(format!("a backfill named `{}` is still under way", spec.name).into());
        }
        if !(1..=MAX_BACKFILL_RUNS).contains(&spec.max_runs) {
            return Err(
                format!("a backfill may have 1 to {MAX_BACKFILL_RUNS} runs under way").into()
            );
        }
        let ledger = &self.tracks[&spec.pipeline].ledger;
        let from = spec.from.max(ledger.since.unwrap_or(spec.from));
        // A period that is not due yet has only part of its data.
        let last =
            ledger.calendar.last_ended_by(spec.to.min(self.now - active.outline.start_after));
        let first = ledger.calendar.overlapping(from, last.end).find(|period| period.start >= from);
        let first = first.ok_or_else(|| {
            format!("no period of {} in that range has fallen due", spec.pipeline)
        })?;
        let message = format!(
            "backfill {} covers {} to {}",
            spec.name,
            ledger.calendar.name(first),
            ledger.calendar.name(last)
        );
        let backfills = &mut self.controls_mut().backfills;
        backfills.retain(|backfill| backfill.spec.name != spec.name);
        if backfills.len() >= BACKFILLS_REMEMBERED
            && let Some(oldest) = backfills.iter().position(Backfill::is_over)
        {
            backfills.remove(oldest);
        }
        backfills.push(Backfill {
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
        let backfills = &self.controls.backfills;
        let names = backfills.iter().map(|backfill| backfill.spec.name.as_str());
        let place = backfills.iter().position(|backfill| backfill.spec.name == *name);
        let place = place.ok_or_else(|| tidegate_model::name::unknown("backfill", name, names))?;
        let backfill = &backfills[place];
        if backfill.is_over() {
            return Err(format!("backfill {name} is over").into());
        }
        let runs: Vec<_> = backfill
            .under_way
            .iter()
            .map(|start| RunId::new(&backfill.spec.pipeline, *start))
            .collect();
        self.load_all(&runs)?;
        self.controls_mut().backfills[place].state = state;
        for run in runs {
            self.reoffer_run(&run);
            let own = self
                .run(&run)
                .is_some_and(|run| run.opening.origin == Origin::Backfill(name.clone()));
            if state == BackfillState::Cancelled && own {
                self.end_jobs(&Selection { run, job: None }, crate::state::cell::State::Cancelled)?;
            }
        }
        Ok(match state {
            BackfillState::Paused => format!("backfill {name} is paused"),
            BackfillState::Running => format!("backfill {name} goes on"),
            _ => format!("backfill {name} is cancelled"),
        })
    }
}
