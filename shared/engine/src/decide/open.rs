//! Opening runs.

use std::sync::Arc;

use tidegate_analysis::graph::Outline;
use tidegate_model::{Instant, Name, Period, name};

use super::Declined;
use crate::{
    Origin, RunId,
    error::{Step, all},
    keys,
    state::{
        Engine,
        cell::{Cell, Counter},
        ledger::{Active, Listing},
        run::{Opening, Run},
    },
};

impl Engine {
    pub(crate) fn unknown_pipeline(&self, pipeline: &str) -> String {
        if self.version.number == 0 {
            return format!("no pipeline named `{pipeline}`: nothing has been applied yet");
        }
        name::unknown(
            "pipeline",
            pipeline,
            self.project.pipelines.iter().map(|each| each.name.as_str()),
        )
    }

    pub(super) fn known(&self, pipeline: &str) -> Result<Active, String> {
        self.active(pipeline).cloned().ok_or_else(|| self.unknown_pipeline(pipeline))
    }

    /// The period of a run that could be opened.
    pub(super) fn period_of(&self, id: &RunId) -> Result<Period, Declined> {
        self.known(&id.pipeline)?;
        let ledger = &self.tracks[&id.pipeline].ledger;
        let period = ledger.calendar.starting_at(id.start);
        let period = period
            .ok_or_else(|| format!("{} has no period that starts at {}", id.pipeline, id.start))?;
        if ledger.precedes_since(period) {
            let name = ledger.calendar.name(period);
            return Err(format!(
                "{} has no period {name}: that is before its `since`",
                id.pipeline
            )
            .into());
        }
        Ok(period)
    }

    /// Opens those of `runs` that are not open yet, all before any of them looks at its inputs.
    pub(super) fn open(&mut self, runs: &[(RunId, Origin)]) -> Step<()> {
        all(runs.iter().map(|(id, _)| self.prepare_to_open(id)))?;
        for (id, origin) in runs {
            self.redo_early_run(id);
            if let (None, Ok(period), Ok(active)) =
                (self.run(id), self.period_of(id), self.known(&id.pipeline))
            {
                self.open_one(id, period, origin, active)?;
            }
        }
        Ok(())
    }

    /// The last period of the skipped stretch that `id` lies in. Look-backs step in from there.
    fn last_skipped_with(&self, id: &RunId) -> Option<RunId> {
        let ledger = &self.tracks.get(&id.pipeline)?.ledger;
        let gap = ledger.skipped.around(id.start)?;
        Some(RunId::new(&id.pipeline, ledger.calendar.last_ended_by(gap.end).start))
    }

    /// A skipped period has opened after all, so what stepped over it is out of date.
    fn fill_gap(&mut self, id: &RunId, last_skipped: &RunId, outline: &Outline) {
        let readers = self
            .entries
            .get(last_skipped)
            .and_then(|entry| entry.readers.get(&id.pipeline))
            .cloned();
        if let (Some(entry), Some(readers)) = (self.entries.get_mut(id), readers) {
            entry.readers.entry(id.pipeline.clone()).or_default().extend(readers);
        }
        outline.job_indexes().for_each(|job| self.note_change(id, job, true));
        self.recount_all_that_need(&id.pipeline);
    }

    fn prepare_to_open(&mut self, id: &RunId) -> Step<()> {
        let Some(active) = self.active(&id.pipeline).cloned() else { return Ok(()) };
        let after_gap = self.last_skipped_with(id).map_or(Ok(()), |last| self.load(&last));
        all([
            self.load(id),
            after_gap,
            self.prepare_firsts(&id.pipeline, &active.digest, id.start),
        ])?;
        let is_new = self.run(id).is_none();
        let later = if is_new { self.looking_back_to(id, &active.outline) } else { Vec::new() };
        all([self.load_all(&later), self.early_reports(id, &active.outline).map(drop)]).map(drop)
    }

    fn open_one(
        &mut self,
        id: &RunId,
        period: Period,
        origin: &Origin,
        active: Active,
    ) -> Step<()> {
        let Active { outline, digest, .. } = active;
        let early = self.early_reports(id, &outline)?;
        self.note_firsts(&outline, &digest, id.start)?;
        let ledger = &self.tracks[&id.pipeline].ledger;
        let last_skipped = self.last_skipped_with(id);
        let is_early = period.end > self.now;
        let opening = Opening {
            period,
            name: ledger.calendar.name(period),
            opened_at: self.now,
            revived_at: None,
            origin: origin.clone(),
            version: self.version.number,
            definition: digest,
            early: is_early,
            alerts: 0,
        };
        self.edit_ledger(&id.pipeline, |ledger| {
            ledger.runs.insert(id.start, Listing::Active);
            ledger.reach = ledger.reach.max(Some(period.end));
            ledger.early.extend(is_early.then_some(id.start));
            ledger.skipped.remove(period);
            ledger.owed.remove(period);
            if ledger.cursor.is_some_and(|cursor| cursor < period.end) {
                ledger.opened_ahead.add(period);
            }
        });
        let cells = outline.jobs.iter().map(|job| {
            // Links hold the job back until they have been counted.
            let unmet = |count: usize| Counter {
                pending: u32::try_from(count).unwrap_or(u32::MAX),
                bad: 0,
            };
            let mut cell = Cell {
                needs: unmet(job.needs.len()),
                links: unmet(job.links.len()),
                ..Cell::default()
            };
            cell.settle(job, tidegate_model::Millis::ZERO);
            cell
        });
        self.install(id, Run::new(opening, outline.clone(), cells.collect()));
        self.agenda.opened = true;
        if let Some(last) = last_skipped {
            self.fill_gap(id, &last, &outline);
        }
        self.redo_look_backs(id, &Vec::from_iter(outline.job_indexes()));
        self.count_early_reports(id, early);
        Ok(())
    }

    /// Puts a new or rebuilt run in place, and has its links and its readers counted.
    pub(super) fn install(&mut self, id: &RunId, mut run: Run) {
        run.dirty_pages = (0..run.pages()).collect();
        self.entries.entry(id.clone()).or_default().run = Some(run);
        self.dirty.headers.insert(id.clone());
        self.dirty.runs.insert(id.clone());
        self.touch(id);
        self.attach(id);
        self.agenda.recount_runs.insert(id.clone());
        self.agenda.recount_runs.extend(self.waiting_readers(id));
    }

    fn firsts_cover(&self, pipeline: &Name, digest: &str, start: Instant) -> bool {
        let cover = self.tracks.get(pipeline).and_then(|track| track.ledger.firsts_cover.as_ref());
        cover.is_some_and(|(covered, from)| covered == digest && *from <= start)
    }

    pub(super) fn prepare_firsts(
        &mut self,
        pipeline: &Name,
        digest: &str,
        start: Instant,
    ) -> Step<()> {
        if self.firsts_cover(pipeline, digest, start) {
            Ok(())
        } else {
            self.firsts(pipeline).map(drop)
        }
    }

    /// Records that the jobs of this definition have, or will have, a run from `start`.
    pub(super) fn note_firsts(
        &mut self,
        outline: &Outline,
        digest: &str,
        start: Instant,
    ) -> Step<()> {
        let pipeline = &outline.name;
        if self.firsts_cover(pipeline, digest, start) {
            return Ok(());
        }
        let old = self.firsts(pipeline)?;
        let mut firsts = (*old).clone();
        for job in &outline.jobs {
            let first = firsts.entry(job.family().clone()).or_insert(start);
            *first = start.min(*first);
        }
        self.edit_ledger(pipeline, |ledger| ledger.firsts_cover = Some((digest.into(), start)));
        if firsts != *old {
            self.rows.put_json(keys::firsts(pipeline), &firsts);
            if let Some(track) = self.tracks.get_mut(pipeline) {
                track.firsts = Some(Arc::new(firsts));
            }
            let ledger = &self.tracks[pipeline].ledger;
            if outline.linked_to(pipeline).is_some() || !ledger.look_backs.is_empty() {
                self.agenda.recount_runs.extend(self.listed(pipeline));
            }
        }
        Ok(())
    }
}
