//! The commands that start, pause, resume and cancel a backfill.

use tidegate_model::{JobIx, Name, name, words::count};
use tidegate_store::{
    Attribution, Backfill, BackfillMode, BackfillSpec, BackfillState, Listing, Origin, RunId, State,
};

use super::{
    Engine,
    backfill_progress::Occasion,
    declined::{Declined, refusal_as_value},
    rerun::select,
};
use crate::{Remedy, Run, Selection, Step};

const MAX_BACKFILL_RUNS: u32 = crate::state::batches::MAX_BATCH_RUNS as u32;

impl Engine {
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
        select(&active.outline, spec.job.as_ref())?;
        let params = self.take_params(&spec.pipeline, &active.outline, &spec.params)?;
        let progress = &self.state.pipelines[&spec.pipeline].progress;
        let from = spec.from.max(progress.since.unwrap_or(spec.from));
        // A period that is not due yet has only part of its data.
        let last =
            progress.calendar.last_ended_by(spec.to.min(active.outline.due_until(self.state.now)));
        let first =
            progress.calendar.overlapping(from, last.end).find(|period| period.start >= from);
        let first = first.ok_or_else(|| {
            format!("no period of {} in that range has fallen due", spec.pipeline)
        })?;
        let message = format!(
            "backfill {} covers {}{} to {}{}{}",
            spec.name,
            spec.job
                .as_ref()
                .map(|job| format!("{job} and what follows from it, "))
                .unwrap_or_default(),
            progress.calendar.name(first),
            progress.calendar.name(last),
            params.mention(),
            self.mention_pause(&spec.pipeline)
        );
        let spec = BackfillSpec { from: first.start, to: last.end, params, ..spec.clone() };
        self.state.controls.add_backfill(Backfill::new(spec, by));
        self.state.requeue_active_runs();
        Ok(message)
    }

    fn mention_pause(&self, pipeline: &Name) -> String {
        if self.state.progress(pipeline).is_none_or(|progress| progress.paused.is_none()) {
            return String::new();
        }
        let resume = self.state.command(&Remedy::Resume(pipeline.clone()));
        format!(", but waits while {pipeline} is paused; `{resume}` lets it go on")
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
        if backfills[position].is_over() {
            return Err(format!("backfill {name} has already ended").into());
        }
        if state == BackfillState::Cancelled {
            return Ok(self.cancel_backfill(position)?);
        }
        let pipeline = backfills[position].spec.pipeline.clone();
        self.state.controls.edit_backfill(position, |backfill| backfill.state = state);
        self.state.requeue_pipeline(&pipeline);
        Ok(match state {
            BackfillState::Paused => format!("backfill {name} is paused"),
            _ => format!("backfill {name} is resumed{}", self.mention_pause(&pipeline)),
        })
    }

    /// Reads all that it needs first. From then on nothing can refuse, so it is never half done.
    fn cancel_backfill(&mut self, position: usize) -> Step<String> {
        let backfill = self.state.controls().backfills[position].clone();
        let BackfillSpec { name, pipeline, .. } = &backfill.spec;
        let runs: Vec<_> = backfill.runs_under_way().collect();
        self.state.load_all(&runs)?;
        let outdated = self.outdated_ahead(&backfill)?;
        let failed = self.failed_periods(&backfill, Run::has_failed_job);
        let alert = self.backfill_alert(&backfill, &failed, Occasion::Cancelled)?;

        self.state
            .controls
            .edit_backfill(position, |backfill| backfill.end(BackfillState::Cancelled));
        for id in runs {
            let origin = self.state.run(&id).map(|run| &run.opening.origin);
            if origin == Some(&Origin::Backfill(name.clone())) {
                // The only refusal is that the run has nothing left to cancel.
                let selection = Selection { run: id.clone(), job: None };
                _ = refusal_as_value(self.end_jobs(&selection, State::Cancelled))?;
                // A success may still wait for its inputs, and no backfill will tell of its trouble.
                if self.state.run(&id).is_some_and(|run| !run.has_ended()) {
                    self.state.runs.edit_opening(&id, |opening| opening.origin = Origin::CatchUp);
                }
            }
        }
        for (id, job) in &outdated {
            self.change(id, *job, |cell| cell.state = State::Stale);
        }
        self.state.requeue_active_runs();
        alert.into_iter().for_each(|alert| self.alert(alert));

        let mut message = format!("backfill {name} is cancelled");
        if !outdated.is_empty() {
            let next = backfill.under_way.first().copied().unwrap_or(backfill.cursor);
            let from = failed.first().map_or(next, |first| next.min(*first));
            let again = Remedy::BackfillAgain {
                pipeline: pipeline.clone(),
                from: self.state.period_name(&RunId::new(pipeline, from)),
                to: self.last_period_name(&backfill),
                mode: BackfillMode::All,
                job: backfill.spec.job.clone(),
                params: backfill.spec.params.clone(),
            };
            message += &format!(
                ", and leaves {} stale that used what it redid; `{}` finishes the work",
                count(outdated.len(), "job"),
                self.state.command(&again)
            );
        }
        Ok(message)
    }

    /// The jobs whose results a backfill of everything has made stale, and that wait for it to get
    /// further. Without it they would be redone on a mix of old and new inputs.
    fn outdated_ahead(&mut self, backfill: &Backfill) -> Step<Vec<(RunId, JobIx)>> {
        if backfill.spec.mode != BackfillMode::All || backfill.cursor >= backfill.spec.to {
            return Ok(Vec::new());
        }
        let listed = self.state.pipelines.iter().flat_map(|(name, _)| self.state.listed(name));
        let unfinished =
            |id: &RunId| self.state.pipelines.listing(id) != Some(Listing::Unsuccessful);
        let ids: Vec<_> = listed.filter(unfinished).collect();
        self.state.load_all(&ids)?;
        let mut jobs = Vec::new();
        for (id, run) in ids.iter().filter_map(|id| Some((id, self.state.run(id)?))) {
            if run.is_behind(backfill) && backfill.is_before(run.opening.period) {
                let is_outdated = |job: &JobIx| run.cell(*job).stale && run.cell(*job).is_due();
                jobs.extend(
                    run.outline.job_indexes().filter(is_outdated).map(|it| (id.clone(), it)),
                );
            }
        }
        Ok(jobs)
    }
}
