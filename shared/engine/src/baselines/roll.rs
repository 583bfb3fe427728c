//! Which instances are watched: entering them from the calendar, and settling them.
//! None of this needs a forecast, so it is cheap enough for every turn.

use std::{collections::BTreeSet, iter::successors};

use tidegate_analysis::forecast::{Change, Incident, Level};
use tidegate_model::{Instant, Millis, Name, Period};

use super::{
    Instance, Trouble,
    instance::{Book, Voice},
    survey::Prospect,
};
use crate::{
    AttemptRecord, Releases,
    error::{Step, all},
    keys,
    state::{Engine, cell::Verdict, run::Run},
};

/// After a long outage, only so many of the periods that were missed are entered.
const MAX_ENTERED_PERIODS: usize = 100;
/// A missed instance is watched for this long, and only so many of them per pipeline.
const OVERDUE_FOR: Millis = Millis::days(7);
const MAX_OVERDUE: usize = 100;

/// A book brought up to date, and the instances that have left it.
pub(super) struct Roll {
    pub book: Book,
    pub settled: Vec<(Instance, Option<Change>)>,
}

impl Engine {
    /// Changes nothing in the engine.
    pub(super) fn roll(&mut self, pipeline: &Name, thorough: bool) -> Step<Roll> {
        let mut book = self.book(pipeline);
        if self.active(pipeline).is_none_or(|active| active.outline.baselines.is_empty()) {
            return Ok(Roll { book: Book::default(), settled: Vec::new() });
        }
        if thorough {
            self.redefine(pipeline, &mut book);
            self.enter_scheduled(pipeline, &mut book);
        }
        self.enter_opened(pipeline, &mut book, thorough)?;
        book.instances.sort_by_key(|instance| instance.period);
        let prospects =
            all(book.instances.iter().map(|each| self.prospect(pipeline, each.period)))?;
        let finishes = all(book.instances.iter().map(|instance| self.finish_of(instance)))?;
        let mut overdue = book.instances.iter().filter(|instance| instance.due < self.now).count();
        let mut settled = Vec::new();
        for ((mut instance, prospect), finish) in
            std::mem::take(&mut book.instances).into_iter().zip(prospects).zip(finishes)
        {
            if finish.is_some() {
                let status = instance.status(finish);
                instance.finished_at = finish;
                let heard = instance.voice != Voice::Silent;
                let change =
                    heard.then(|| Incident::finish(&mut instance.incident, status, self.now));
                settled.push((instance, change.flatten()));
            } else if self.is_hopeless(&instance, prospect, overdue) {
                overdue -= 1;
                settled.push((instance, None));
            } else if !self.jobs_of(&instance).is_empty() {
                book.instances.push(instance);
            }
        }
        Ok(Roll { book, settled })
    }

    /// Follows the active definition, so that a deploy neither loses nor keeps a deadline.
    fn redefine(&self, pipeline: &Name, book: &mut Book) {
        let Some(outline) = self.active(pipeline).map(|active| &active.outline) else { return };
        let calendar = &self.tracks[pipeline].ledger.calendar;
        book.instances.retain_mut(|instance| {
            let same = outline.baselines.iter().find(|each| each.name == instance.baseline);
            let Some(baseline) = same else { return false };
            let new = Instance::new(outline, baseline, calendar, instance.period);
            (instance.alert_at, instance.due) = (new.alert_at, new.due);
            calendar.starting_at(instance.period.start) == Some(instance.period)
        });
    }

    pub(crate) fn instances_of(
        &self,
        pipeline: &Name,
        period: Period,
    ) -> impl Iterator<Item = Instance> + use<'_> {
        let (active, track) = (self.active(pipeline), self.tracks.get(pipeline));
        active.zip(track).into_iter().flat_map(move |(active, track)| {
            let baselines = active.outline.baselines.iter();
            baselines.map(move |baseline| {
                Instance::new(&active.outline, baseline, &track.ledger.calendar, period)
            })
        })
    }

    /// The first period that has yet to open, unless the pipeline is manual.
    pub(super) fn next_period(&self, pipeline: &Name) -> Option<Period> {
        let outline = &self.active(pipeline).filter(|active| !active.outline.manual)?.outline;
        let ledger = &self.tracks[pipeline].ledger;
        let from = self.now - outline.start_after;
        let first = ledger.calendar.first_ending_after(from.max(ledger.since.unwrap_or(from)));
        Some(if ledger.precedes_since(first) { ledger.calendar.next(first) } else { first })
    }

    /// Deadlines come from the calendar, whether or not a run has opened.
    fn enter_scheduled(&self, pipeline: &Name, book: &mut Book) {
        let ledger = &self.tracks[pipeline].ledger;
        book.cursor = ledger.cursor.map(|cursor| book.cursor.unwrap_or(cursor));
        let Some((cursor, active)) = book.cursor.zip(self.active(pipeline)) else { return };
        if self.host.releases != Releases::All {
            return;
        }
        let latest = ledger.calendar.last_ended_by(self.now - active.outline.start_after);
        book.cursor = Some(cursor.max(latest.end));
        let periods = successors(Some(latest), |period| Some(ledger.calendar.previous(*period)));
        let new =
            periods.take_while(|period| period.end > cursor && !ledger.precedes_since(*period));
        for instance in
            new.take(MAX_ENTERED_PERIODS).flat_map(|period| self.instances_of(pipeline, period))
        {
            if !book.instances.iter().any(|known| known.is(&instance)) {
                book.instances.push(instance);
            }
        }
    }

    /// Runs that the calendar did not enter: started by hand, or older than their baseline.
    fn enter_opened(&self, pipeline: &Name, book: &mut Book, thorough: bool) -> Step<()> {
        let changed = self.turn.runs.iter().filter(|id| id.pipeline == *pipeline).cloned();
        let listed = if thorough { self.listed(pipeline) } else { Vec::new() };
        let ids: BTreeSet<_> = changed.chain(listed).collect();
        let (ledger, mut new) = (&self.tracks[pipeline].ledger, Vec::new());
        for run in
            ids.iter().filter_map(|id| self.run(id)).filter(|run| run.opening.origin.is_live())
        {
            let (period, fresh) = (run.opening.period, run.opening.opened_at == self.now);
            let is_latest = run.outline.opens(ledger.calendar.next(period)) > self.now;
            // A scheduled period is entered when it falls due, even if it was started early.
            if !(thorough || fresh) || book.cursor.is_some_and(|cursor| period.end > cursor) {
                continue;
            }
            for instance in self.instances_of(pipeline, period) {
                let late = instance.due < self.now;
                if (!late || (fresh && is_latest))
                    && !book.instances.iter().any(|known| known.is(&instance))
                {
                    new.push(Instance {
                        voice: if late { Voice::Silent } else { Voice::Own },
                        ..instance
                    });
                }
            }
        }
        let recorded =
            all(new.iter().map(|instance| Ok(self.rows.bytes(&instance.record_key())?.is_some())))?;
        book.instances.extend(
            new.into_iter().zip(recorded).filter(|(_, recorded)| !recorded).map(|(new, _)| new),
        );
        Ok(())
    }

    fn finish_of(&self, instance: &Instance) -> Step<Option<Instant>> {
        let (id, jobs) = (instance.run(), self.jobs_of(instance));
        let done = |run: &&Run| {
            // An early run is done again, and the deadline is for that.
            !run.opening.early
                && !jobs.is_empty()
                && jobs.iter().all(|job| run.verdict(*job) == Verdict::Good)
        };
        let Some(run) = self.run(&id).filter(done) else { return Ok(None) };
        let key = |job| keys::attempt(&id, &run.outline.job(job).name, run.cell(job).accepted);
        let records = all(jobs.iter().map(|job| self.rows.json::<AttemptRecord>(&key(*job))))?;
        let records = || records.iter().flatten();
        let ended: BTreeSet<_> =
            self.turn.ended.iter().filter(|it| it.run == id).map(|it| &it.job).collect();
        // Marked done in this turn, or made valid by an input: no record has that time.
        let unrecorded =
            self.turn.runs.contains(&id) && !records().any(|it| ended.contains(&it.job));
        let latest = records().map(|it| it.finished_at).max().filter(|_| !unrecorded);
        Ok(Some(latest.map_or(self.now, |latest| latest.min(self.now))))
    }

    /// Whether its miss is known, and its end is no longer worth waiting for.
    fn is_hopeless(&self, instance: &Instance, prospect: Prospect, overdue: usize) -> bool {
        let told = instance.voice == Voice::Silent
            || instance.incident.as_ref().is_some_and(|incident| incident.level == Level::Breached);
        let stale = self.now - instance.due > OVERDUE_FOR || overdue > MAX_OVERDUE;
        told && instance.due < self.now && (stale || prospect == Prospect::Stuck(Trouble::Skipped))
    }
}
