//! Work that can wait until a turn's releases are sent: recording runtimes, and letting go of runs.

use tidegate_analysis::cost::Runtimes;
use tidegate_model::{JobIx, Millis};

use crate::{
    AttemptRecord, Origin, Outcome, RunId, codec,
    error::{Step, all},
    keys,
    state::{Engine, cell::Cell, ledger::Listing, run::Run},
};

/// A run that is this old and only waits for other runs leaves memory.
const PARK_AFTER: Millis = Millis::days(2);

impl Engine {
    /// Brings the ledgers' lists up to date with the runs that have changed.
    pub(super) fn relist(&mut self) {
        for id in std::mem::take(&mut self.agenda.relist) {
            let Some(run) = self.run(&id) else { continue };
            let active = !run.has_ended()
                || run.tally.unrecorded > 0
                || run.tally.held_imports > 0
                || self.live.of_run(&id).next().is_some();
            let troubled = (run.tally.bad > 0).then_some(Listing::Troubled);
            self.list(&id, if active { Some(Listing::Active) } else { troubled });
        }
    }

    fn list(&mut self, id: &RunId, listing: Option<Listing>) {
        if self.tracks[&id.pipeline].ledger.runs.get(&id.start).copied() != listing {
            self.turn.relisted = true;
            if listing == Some(Listing::Active) {
                let now = self.now;
                self.edit_opening(id, |opening| opening.revived_at = Some(now));
            }
            self.edit_ledger(&id.pipeline, |ledger| match listing {
                Some(listing) => drop(ledger.runs.insert(id.start, listing)),
                None => drop(ledger.runs.remove(&id.start)),
            });
        }
    }

    pub(crate) fn upkeep(&mut self) -> Step<()> {
        // A tick looks at every run, in case an earlier turn ended before its upkeep.
        let candidates = if self.turn.ticked {
            self.loaded_runs()
        } else {
            self.turn.runs.iter().cloned().collect()
        };
        let parking: Vec<_> = candidates.iter().filter(|id| self.may_park(id)).cloned().collect();
        let recording: Vec<_> = candidates
            .iter()
            .filter(|id| self.wants_recording(id) || parking.contains(id))
            .collect();
        let records = all(recording.iter().map(|id| self.unrecorded(id)))?;
        for (id, records) in recording.into_iter().zip(records) {
            self.record_runtimes(id, &records)?;
        }
        self.relist();
        parking.iter().for_each(|id| self.list(id, Some(Listing::Parked)));
        Ok(())
    }

    fn is_at_rest(&self, id: &RunId) -> Option<&Run> {
        self.run(id).filter(|run| run.tally.busy == 0 && self.live.of_run(id).next().is_none())
    }

    /// Recording rewrites the pipeline's history, so it waits until there is enough to record.
    fn wants_recording(&self, id: &RunId) -> bool {
        self.is_at_rest(id).is_some_and(|run| {
            let enough = run.has_ended()
                || run.tally.unrecorded.unsigned_abs() * 4 >= run.cells().len() as u64;
            run.tally.unrecorded > 0 && enough
        })
    }

    fn may_park(&self, id: &RunId) -> bool {
        let active = self.tracks[&id.pipeline].ledger.runs.get(&id.start) == Some(&Listing::Active);
        self.is_at_rest(id).filter(|_| active && self.turn.ticked).is_some_and(|run| {
            let old = self.now - run.opening.opened_at > PARK_AFTER;
            old && !run.has_ended()
                && run.tally.held_imports == 0
                && run.outline.job_indexes().all(|job| self.timer(id, job).is_none())
        })
    }

    /// A run's attempts that are not yet in its pipeline's runtimes.
    pub(crate) fn unrecorded(&self, id: &RunId) -> Step<Vec<(JobIx, AttemptRecord)>> {
        let Some(run) = self.run(id) else { return Ok(Vec::new()) };
        let attempts = run.outline.job_indexes().flat_map(|job| {
            let Cell { recorded, attempts, .. } = run.cell(job);
            (recorded + 1..=attempts).map(move |number| (job, number))
        });
        let read = |(job, number)| {
            Ok(self
                .rows
                .json(&keys::attempt(id, &run.outline.job(job).name, number))?
                .map(|record| (job, record)))
        };
        let history = self.rows.bytes(&keys::runtimes(&id.pipeline)).map(|_| None);
        Ok(all(attempts.map(read).chain([history]))?.into_iter().flatten().collect())
    }

    /// Adds attempts of a run to a pipeline's history.
    pub(crate) fn add_runtimes(
        &self,
        runtimes: &mut Runtimes,
        id: &RunId,
        records: &[(JobIx, AttemptRecord)],
    ) {
        let Some(run) = self.run(id) else { return };
        for (ix, record) in records {
            let (job, at) = (run.outline.job(*ix), record.finished_at.min(self.now));
            let history = runtimes.history_mut(job);
            match (record.outcome, record.runtime()) {
                (Outcome::Succeeded, Some(runtime)) => history.successes.record(at, runtime),
                (outcome, Some(runtime)) if outcome.is_failure() => {
                    history.failures.record(at, runtime)
                }
                _ => {}
            }
            // Only a first, scheduled delivery says when the data usually comes.
            let usual = record.generation == 0 && run.opening.origin == Origin::Schedule;
            if job.is_external() && record.outcome == Outcome::Succeeded && usual {
                history.arrivals.record(at, at - run.opening.period.end);
            }
        }
    }

    fn record_runtimes(&mut self, id: &RunId, records: &[(JobIx, AttemptRecord)]) -> Step<()> {
        let Some(run) = self.run(id).filter(|run| run.tally.unrecorded > 0) else { return Ok(()) };
        let unrecorded = run.outline.job_indexes().map(|job| (job, run.cell(job)));
        let unrecorded: Vec<_> =
            unrecorded.filter(|(_, cell)| cell.attempts > cell.recorded).collect();
        let key = keys::runtimes(&id.pipeline);
        let mut runtimes: Runtimes = self.rows.compact(&key)?.unwrap_or_default();
        self.add_runtimes(&mut runtimes, id, records);
        runtimes.prune(self.now);
        let means = runtimes.means(self.now);
        self.rows.put(key, codec::to_compact(&runtimes), None);
        self.rows.put(keys::means(&id.pipeline), codec::to_compact(&means), None);
        if let Some(track) = self.tracks.get_mut(&id.pipeline) {
            track.means = means;
        }
        self.plan.outdated = true;
        for (job, cell) in unrecorded {
            self.put_cell(id, job, Cell { recorded: cell.attempts, ..cell });
            self.persist_cell(id, job);
        }
        Ok(())
    }
}
