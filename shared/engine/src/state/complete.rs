//! `complete_through`: up to when a BI import's periods are all complete.
//!
//! Invariant: where a pipeline's progress has an entry for an import, it agrees with the cells of
//! every run that is kept. Without an entry, the same is worked out from the runs.

use std::iter::successors;

use tidegate_model::{Instant, Job, Name, Period};
use tidegate_store::{Header, Imported, Opening, RunId, keys};

use super::EngineState;
use crate::{Run, Step, all};

/// Without an entry, this many of the newest periods are read. Of older ones, only those that are
/// listed as unfinished or missed count as gaps.
const PERIODS_READ: usize = 2_000;

/// How far a BI import is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completeness {
    /// `None` if not even its first period is.
    pub through: Option<Instant>,
    /// The first period that is not. `None` before it has had any.
    pub next: Option<Period>,
}

impl EngineState {
    /// The name of the import's entry, which may be an earlier or a later name of the job.
    pub(crate) fn imported_name(&self, pipeline: &Name, job: &Job) -> Option<Name> {
        let imports = &self.progress(pipeline).filter(|it| !it.imports.is_empty())?.imports;
        let today =
            self.active_outline(pipeline).and_then(|it| Some(it.job(it.find_first(job.family())?)));
        let mut names = [job].into_iter().chain(today).flat_map(Job::family_names);
        names.find_map(|name| Some(imports.get_key_value(name)?.0.clone()))
    }

    pub fn completeness(&mut self, pipeline: &Name, job: &Job) -> Step<Completeness> {
        let imported = self.imported(pipeline, job)?;
        Ok(self.completeness_of(pipeline, &imported))
    }

    pub(crate) fn completeness_of(&self, pipeline: &Name, imported: &Imported) -> Completeness {
        let progress = &self.pipelines[pipeline].progress;
        let calendar = &progress.calendar;
        let missed = progress.missed.iter().next().map(|missed| missed.start);
        let Some(first) = imported.first.into_iter().chain(missed).min() else {
            return Completeness { through: None, next: None };
        };
        let first = calendar.first_ending_after(first.max(progress.since.unwrap_or(first)));
        let first = if progress.precedes_since(first) { calendar.next(first) } else { first };
        let mut next = first;
        while let Some(span) =
            imported.complete.around(next.start).or(progress.skipped.around(next.start))
            && span.end >= next.end
        {
            next = calendar.first_ending_after(span.end);
        }
        // A period can be skipped ahead of its time.
        let last = calendar.last_ended_by(next.start.min(self.now));
        Completeness { through: (last.start >= first.start).then_some(last.end), next: Some(next) }
    }

    /// The import's entry, or what that would be.
    pub(crate) fn imported(&mut self, pipeline: &Name, job: &Job) -> Step<Imported> {
        let progress = &self.pipelines[pipeline].progress;
        if let Some(name) = self.imported_name(pipeline, job) {
            return Ok(progress.imports[&name].clone());
        }
        let Some(reach) = progress.reach else { return Ok(Imported::default()) };
        let Some(first) = self.first_run_of(pipeline, job)? else { return Ok(Imported::default()) };
        let calendar = progress.calendar.clone();
        let newest =
            successors(Some(calendar.last_ended_by(reach)), |it| Some(calendar.previous(*it)));
        let mut periods: Vec<_> =
            newest.take_while(|it| it.start >= first).take(PERIODS_READ).collect();
        let ids = periods.iter().map(|it| RunId::new(pipeline, it.start));
        let openings = all(ids.map(|id| self.opening_of(&id)))?;
        let has_import = |opening: &Option<Opening>| {
            let Some(opening) = opening else { return Ok(true) };
            Ok(self.outline(&opening.definition)?.first_of_family(job).is_some())
        };
        // An import that a version had removed begins anew.
        let lacking =
            all(openings.iter().map(has_import))?.iter().position(|has_import| !has_import);
        let anew = lacking.map_or(first, |place| periods[place].end);
        periods.truncate(lacking.unwrap_or(usize::MAX));
        let mut listed = self.listed(pipeline);
        listed.retain(|id| id.start >= first);
        self.load_all(&listed)?;
        // An older run that has the import and has not finished it is a gap all the same.
        let is_gap =
            |run: &Run| run.outline.first_of_family(job).is_some() && !run.is_complete(job);
        listed.retain(|id| id.start >= anew || self.run(id).is_some_and(is_gap));

        let mut imported = Imported::default();
        let unread = listed.iter().find(|id| id.start >= anew).zip(periods.last());
        let unread = unread.map(|(id, oldest)| Period { start: id.start, end: oldest.start });
        if let Some(unread) = unread.filter(|it| it.start < it.end) {
            imported.complete.add(unread);
            self.pipelines[pipeline]
                .progress
                .missed
                .iter()
                .for_each(|it| imported.complete.remove(it));
        }
        // A run that is not listed has succeeded.
        let expired = &self.pipelines[pipeline].progress.expired;
        let known =
            periods.into_iter().zip(openings).filter_map(|(period, opening)| match opening {
                Some(opening) => Some((period, !opening.early)),
                None => expired.contains(period.start).then_some((period, true)),
            });
        let listed = listed.iter().filter_map(|id| self.run(id));
        for (period, is_complete) in
            known.chain(listed.map(|it| (it.opening.period, it.is_complete(job))))
        {
            imported.set(&calendar, period, is_complete);
        }
        Ok(imported)
    }

    fn opening_of(&self, id: &RunId) -> Step<Option<Opening>> {
        Ok(match self.runs.entry(id) {
            Some(entry) => entry.header().opening,
            None => self.rows.json::<Header>(&keys::run(id))?.and_then(|header| header.opening),
        })
    }
}

impl Run {
    /// Whether the import, with all its shards, counts towards `complete_through` in this run.
    pub(crate) fn is_complete(&self, import: &Job) -> bool {
        let first = self.outline.first_of_family(import);
        let shards = first.map(|first| self.outline.find(self.job(first).family()));
        shards.is_some_and(|shards| {
            shards.into_iter().all(|it| self.cell(it).is_complete(self.job(it), self.opening.early))
        })
    }
}
