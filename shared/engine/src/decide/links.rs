//! Inputs in other runs, and optional ones. Their counters are always counted afresh from the
//! upstream runs, so order and repeats cannot matter.

use std::{collections::BTreeMap, sync::Arc};

use tidegate_analysis::graph::Outline;
use tidegate_model::{Alert, Instant, JobIx, Link, Name, Period, Severity, name::family};

use crate::{
    RunId, Safeguard,
    error::{Halt, Step, all},
    keys,
    state::{
        Engine,
        cell::{Counter, State, Verdict},
        ledger::Firsts,
    },
};

/// Staleness can run down a look-back for a year; this many periods are read at a time.
const READ_AHEAD_PERIODS: usize = 48;

/// What stands where a link looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Job(JobIx),
    /// Or opened early, while the run that needs it was not.
    Unopened,
    /// The run's version has no such job.
    NoSuchJob,
    SkippedPeriod,
    BeforeSince,
    /// A look-back that reaches before the job's earliest run, or passes over a skipped one.
    Excused,
}

/// One job of one run that a link needs.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub run: RunId,
    pub job: Name,
    /// The link's place in the dependant's `links`.
    pub link: usize,
    pub found: Found,
    pub verdict: Verdict,
    /// The dependant goes ahead without it.
    pub missing: bool,
    pub degraded: bool,
    pub optional_until: Option<Instant>,
}

/// Until when a job waits for an optional input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub stated: Instant,
    /// A run that opens after the stated time allows an input that is under way the usual span.
    pub under_way: Instant,
}

impl Engine {
    pub(crate) fn patience(&self, id: &RunId, link: &Link) -> Option<Patience> {
        let (moment, run) = (link.optional_until?, self.run(id)?);
        let (period, opened_at) = (run.opening.period, run.opening.opened_at);
        let stated =
            run.outline.when(moment, &self.tracks.get(&id.pipeline)?.ledger.calendar, period);
        let late = opened_at + (stated - run.outline.opens(period));
        Some(Patience { stated, under_way: if opened_at > stated { late } else { stated } })
    }

    /// The upstream periods that a link of a job with this period needs.
    pub(crate) fn linked_periods(
        &self,
        pipeline: &Name,
        period: Period,
        link: &Link,
    ) -> Vec<Period> {
        let (Some(own), Some(upstream)) =
            (self.tracks.get(pipeline), self.tracks.get(&link.pipeline))
        else {
            return vec![period];
        };
        let period =
            if link.back == 0 { period } else { own.ledger.calendar.back(period, link.back) };
        if link.pipeline == *pipeline {
            vec![period]
        } else {
            upstream.ledger.calendar.inputs(period, link.matching)
        }
    }

    /// Everything that a job's links need, as it stands now.
    pub(crate) fn sources(&mut self, id: &RunId, job: JobIx) -> Step<Vec<Source>> {
        let Some(run) = self.run(id) else { return Ok(Vec::new()) };
        let (outline, period) = (run.outline.clone(), run.opening.period);
        let is_early = run.opening.early;
        let mut steps = Vec::new();
        for (place, link) in outline.job(job).links.iter().enumerate() {
            let look_back = link.back > 0 && link.pipeline == id.pipeline;
            for upstream in self.linked_periods(&id.pipeline, period, link) {
                let found = self.find(link, upstream, look_back, is_early);
                let judge =
                    |(run, found)| Source { link: place, ..self.judge(id, link, run, found) };
                steps.push(found.map(|found| found.into_iter().map(judge).collect::<Vec<_>>()));
            }
        }
        Ok(all(steps)?.concat())
    }

    /// What a link finds in one upstream period and, for a look-back, in those that it steps to.
    pub(crate) fn find(
        &mut self,
        link: &Link,
        mut period: Period,
        look_back: bool,
        for_early_run: bool,
    ) -> Step<Vec<(RunId, Found)>> {
        let mut found = Vec::new();
        loop {
            let id = RunId::new(&link.pipeline, period.start);
            self.load(&id)?;
            if !for_early_run && self.run(&id).is_some_and(|run| run.opening.early) {
                found.push((id, Found::Unopened));
                return Ok(found);
            }
            let here = self.find_in(&id, period, link);
            let skipped = |found: &Found| match found {
                Found::Job(job) => self.run(&id).is_some_and(|run| run.cell(*job).is_skipped()),
                other => matches!(other, Found::SkippedPeriod | Found::NoSuchJob),
            };
            let step_over = here.iter().all(skipped);
            if !look_back || !(step_over || here == [Found::Unopened]) {
                found.extend(here.into_iter().map(|each| (id.clone(), each)));
                return Ok(found);
            }
            let before_first = self.first_run(link)?.is_none_or(|first| period.start < first);
            found.push((
                id,
                if before_first || step_over { Found::Excused } else { Found::Unopened },
            ));
            if before_first || !step_over {
                return Ok(found);
            }
            let ledger = &self.tracks[&link.pipeline].ledger;
            let gap = ledger.skipped.around(period.start).unwrap_or(period);
            let earlier = ledger.calendar.last_ended_by(gap.start);
            if earlier.start >= period.start {
                return Ok(found);
            }
            period = earlier;
        }
    }

    fn find_in(&self, id: &RunId, period: Period, link: &Link) -> Vec<Found> {
        let Some(run) = self.run(id) else {
            return vec![match self.tracks.get(&id.pipeline).map(|track| &track.ledger) {
                Some(ledger) if ledger.precedes_since(period) => Found::BeforeSince,
                Some(ledger) if ledger.skipped.around(period.start).is_some() => {
                    Found::SkippedPeriod
                }
                _ => Found::Unopened,
            }];
        };
        let jobs = self.find_linked(&run.outline, link);
        if jobs.is_empty() {
            vec![Found::NoSuchJob]
        } else {
            jobs.into_iter().map(Found::Job).collect()
        }
    }

    /// The job that a link names, or its shards, in one version of the upstream.
    pub(super) fn find_linked(&self, outline: &Outline, link: &Link) -> Vec<JobIx> {
        let mut found = self.names_of(link).into_iter().map(|name| outline.find(&name));
        found.find(|jobs| !jobs.is_empty()).unwrap_or_default()
    }

    /// The name that a link uses, and the job's other names.
    fn names_of(&self, link: &Link) -> Vec<Name> {
        let mut names = vec![link.job.clone()];
        if let Some(outline) = self.active(&link.pipeline).map(|active| &active.outline)
            && let Some(job) = outline.find(&link.job).first().map(|job| outline.job(*job))
            && !job.renamed_from.is_empty()
        {
            names.extend([job.family()].into_iter().chain(&job.renamed_from).cloned());
        }
        names
    }

    /// The start of the job's earliest run, counting missed periods that are still to be opened.
    fn first_run(&mut self, link: &Link) -> Step<Option<Instant>> {
        let firsts = self.firsts(&link.pipeline)?;
        let owed =
            self.tracks.get(&link.pipeline).and_then(|track| track.ledger.owed.iter().next());
        let owed = owed.filter(|_| self.has(Safeguard::OwedLookBack)).map(|owed| owed.start);
        Ok(self
            .names_of(link)
            .iter()
            .filter_map(|name| firsts.get(name).copied())
            .chain(owed)
            .min())
    }

    pub(super) fn firsts(&mut self, pipeline: &Name) -> Step<Arc<Firsts>> {
        let Some(track) = self.tracks.get_mut(pipeline) else { return Ok(Arc::default()) };
        if track.firsts.is_none() {
            track.firsts =
                Some(Arc::new(self.rows.json(&keys::firsts(pipeline))?.unwrap_or_default()));
        }
        Ok(track.firsts.clone().unwrap_or_default())
    }

    fn judge(&self, reader: &RunId, link: &Link, run: RunId, found: Found) -> Source {
        let mut source = Source {
            run,
            job: link.job.clone(),
            link: 0,
            found,
            verdict: Verdict::Good,
            missing: false,
            degraded: false,
            optional_until: None,
        };
        let (mut under_way, mut being_redone) = (false, false);
        match (found, self.run(&source.run)) {
            (Found::Job(ix), Some(run)) => {
                let (cell, job) = (run.cell(ix), run.outline.job(ix));
                (source.job, source.verdict) = (job.name.clone(), run.verdict(ix));
                // Along a look-back, one degraded period would mark every later one.
                source.degraded = cell.degraded && link.back == 0;
                under_way = source.verdict == Verdict::Pending && !job.is_external();
                being_redone = source.verdict == Verdict::Pending && cell.stale;
            }
            (Found::BeforeSince, _) => source.missing = link.pipeline != reader.pipeline,
            (Found::Excused, _) => {}
            (Found::SkippedPeriod, _) => source.verdict = Verdict::Bad,
            _ => source.verdict = Verdict::Pending,
        }
        if let Some(patience) =
            self.patience(reader, link).filter(|_| source.verdict != Verdict::Good)
        {
            let until = if under_way { patience.under_way } else { patience.stated };
            source.optional_until = Some(until);
            source.missing = self.now >= until && !being_redone;
            source.verdict = if source.missing { Verdict::Good } else { Verdict::Pending };
        }
        source.degraded |= source.missing;
        source
    }

    pub(super) fn recount(
        &mut self,
        id: &RunId,
        job: JobIx,
        withdrawn: &[(RunId, JobIx)],
    ) -> Step<()> {
        let sources = self.sources(id, job)?;
        let Some(run) = self.run(id) else { return Ok(()) };
        let (old, waited) = (run.cell(job), self.now - run.opening.opened_at);
        let expired = self.timer(id, job).is_some_and(|at| at <= self.now);
        for source in sources.iter().filter(|source| source.found != Found::BeforeSince) {
            self.add_reader(&source.run, id);
        }
        let used = |(run, input): &(RunId, JobIx)| {
            sources.iter().any(|source| source.found == Found::Job(*input) && source.run == *run)
        };
        let links = Counter::of(sources.iter().map(|source| source.verdict));
        self.change_input(id, job, withdrawn.iter().any(used), |cell| {
            cell.links = links;
            if !cell.has_begun() {
                cell.degraded = sources.iter().any(|source| source.degraded);
            }
            if cell.state == State::Waiting && expired {
                cell.since = waited;
            }
        });
        // While a failure blocks the job too, that has had its own alert.
        let mut bad = sources.iter().filter(|source| source.verdict == Verdict::Bad);
        if links.bad != old.links.bad
            && !old.has_begun()
            && bad.clone().all(|source| self.is_skipped(source))
            && let Some(skipped) = bad.next()
        {
            self.alert_skipped_input(id, job, &self.describe(&skipped.run, &skipped.job));
        }
        Ok(())
    }

    fn is_skipped(&self, source: &Source) -> bool {
        match source.found {
            Found::Job(job) => {
                self.run(&source.run).is_some_and(|run| run.cell(job).state == State::Skipped)
            }
            found => found == Found::SkippedPeriod,
        }
    }

    pub(super) fn alert_skipped_input(&mut self, id: &RunId, job: JobIx, input: &str) {
        let Some(job) =
            self.run(id).map(|run| run.outline.job(job).clone()).filter(|job| !job.always)
        else {
            return;
        };
        let summary =
            format!("{} cannot run: its input {input} was skipped", self.describe(id, &job.name));
        self.alert_job(id, &job.name, Alert::new("blocked", Severity::Critical, self.now, summary));
    }

    fn add_reader(&mut self, upstream: &RunId, reader: &RunId) {
        let Some(entry) = self.entries.get_mut(upstream) else { return };
        if entry.readers.entry(reader.pipeline.clone()).or_default().insert(reader.start) {
            self.dirty.headers.insert(upstream.clone());
        }
    }

    pub(super) fn recount_run(&mut self, id: &RunId) -> Step<()> {
        self.load(id)?;
        let Some(outline) = self.run(id).map(|run| run.outline.clone()) else { return Ok(()) };
        for job in outline.job_indexes().filter(|job| !outline.job(*job).links.is_empty()) {
            self.agenda.recount_jobs.entry((id.clone(), job)).or_default();
        }
        Ok(())
    }

    /// For a change that is in no one run: skipped periods, `since`, a calendar or an earliest run.
    pub(super) fn recount_all_that_need(&mut self, pipeline: &Name) {
        let links = |outline: &Outline| outline.linked_to(pipeline).is_some();
        for (name, track) in &self.tracks {
            let by_default = track.active.as_ref().is_none_or(|active| links(&active.outline));
            let listed = track.ledger.runs.keys().map(|start| RunId::new(name, *start));
            let needing: Vec<_> = listed
                .filter(|id| self.run(id).map_or(by_default, |run| links(&run.outline)))
                .collect();
            self.agenda.recount_runs.extend(needing);
        }
    }

    pub(super) fn is_listed(&self, id: &RunId) -> bool {
        self.tracks.get(&id.pipeline).is_some_and(|track| track.ledger.runs.contains_key(&id.start))
    }

    /// A run that has fully succeeded waits for nothing, so only a withdrawal concerns it.
    pub(super) fn waiting_readers(&self, id: &RunId) -> Vec<RunId> {
        let readers = self.entries.get(id).into_iter().flat_map(|entry| entry.readers());
        readers
            .filter(|reader| self.is_listed(reader) || self.agenda.relist.contains(reader))
            .collect()
    }

    pub(super) fn tell_readers(&mut self, id: &RunId, changed: &BTreeMap<JobIx, bool>) -> Step<()> {
        let readers = match changed.values().any(|withdrawn| *withdrawn) {
            true => self.entries.get(id).into_iter().flat_map(|entry| entry.readers()).collect(),
            false => self.waiting_readers(id),
        };
        self.load_all(&readers).map_err(|halt| self.read_ahead(id, &readers, halt))?;
        for reader in readers {
            for (job, input) in self.linked_jobs(&reader, id, changed.keys().copied()) {
                let task = self.agenda.recount_jobs.entry((reader.clone(), job)).or_default();
                task.extend(changed[&input].then(|| (id.clone(), input)));
            }
        }
        Ok(())
    }

    /// The jobs of `reader` that have a link to one of these jobs of `id`, each with that job.
    pub(super) fn linked_jobs(
        &self,
        reader: &RunId,
        id: &RunId,
        inputs: impl Iterator<Item = JobIx>,
    ) -> Vec<(JobIx, JobIx)> {
        let linked = self.run(reader).and_then(|run| run.outline.linked_to(&id.pipeline));
        let Some((linked, upstream)) = linked.zip(self.run(id)) else { return Vec::new() };
        let active = self.active(&id.pipeline).map(|active| &active.outline);
        let mut found = Vec::new();
        for input in inputs {
            let then = upstream.outline.job(input);
            let now = active.and_then(|active| Some(active.job(active.counterpart(then)?)));
            let jobs = [then].into_iter().chain(now);
            let names = jobs.flat_map(|job| job.renamed_from.iter().chain([job.family()]));
            let readers = names.filter_map(|name| linked.get(family(name))).flatten();
            found.extend(readers.map(|job| (*job, input)));
        }
        found
    }

    fn read_ahead(&self, id: &RunId, readers: &[RunId], halt: Halt) -> Halt {
        let Halt::Missing(mut wanted) = halt else { return halt };
        let unread = |reader: &&RunId| {
            reader.pipeline == id.pipeline && self.rows.bytes(&keys::run(reader)).is_err()
        };
        if let Some(next) = readers.iter().find(unread) {
            let ledger = &self.tracks[&id.pipeline].ledger;
            let later = ledger.calendar.overlapping(next.start, ledger.reach.unwrap_or(next.start));
            for run in
                later.take(READ_AHEAD_PERIODS).map(|period| RunId::new(&id.pipeline, period.start))
            {
                wanted.extend([keys::run(&run), keys::page(&run, 0)]);
            }
        }
        Halt::Missing(wanted)
    }
}
