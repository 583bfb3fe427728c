//! A BI import with `reads: all` reads what its sources wrote in every period. The dispatcher keeps
//! it apart from their attempts; here it is held back while a source's table may be half written.

use tidegate_analysis::sources::SourceSet;
use tidegate_model::{Alert, Instant, Job, JobIx, Name, Severity, limits::CLOCK_SKEW};

use crate::{
    Outcome, RunId, Safeguard,
    state::{
        Engine,
        cell::{Cell, State, Verdict},
        load::job_named,
        sources::{SourceState, Started, Unfinished},
    },
};

/// A job, in the period that holds an import back.
#[derive(Clone, Debug)]
pub(crate) struct HeldBy<T> {
    pub run: RunId,
    pub job: Name,
    pub detail: T,
}

impl Engine {
    /// Notes how an attempt that may have written has ended, once it is known to have stopped.
    pub(super) fn note_end(
        &mut self,
        id: &RunId,
        job: &Name,
        outcome: Outcome,
        began: Option<Instant>,
        at: Instant,
    ) {
        if outcome != Outcome::Succeeded {
            let retrying = self.will_be_retried(id, job);
            let old = self.sources.state(&id.pipeline, job).and_then(|state| state.unfinished);
            let later = old.filter(|old| old.start != id.start && old.at > at);
            let unfinished =
                later.unwrap_or(Unfinished { start: id.start, outcome, began, at, retrying });
            return self.set_unfinished(&id.pipeline, job, Some(unfinished));
        }
        // A success that was only slow to end, or to arrive, is not the job's most recent attempt.
        // Of two that are released together, the earlier period's comes first.
        let began_later = |it: &Unfinished| {
            began.zip(it.began).is_none_or(|(own, other)| (own, id.start) > (other, it.start))
        };
        self.accept_unfinished(id, job, |it| {
            it.start == id.start || (began_later(it) && it.at <= at + CLOCK_SKEW)
        });
    }

    /// Forgets the job's unfinished attempt, under any of its names, if `is_settled`.
    pub(super) fn accept_unfinished(
        &mut self,
        id: &RunId,
        job: &Name,
        is_settled: impl Fn(&Unfinished) -> bool,
    ) {
        if self.sources.states.get(&id.pipeline).is_none_or(|states| states.is_empty()) {
            return;
        }
        let outline = self.run(id).map(|run| &run.outline);
        let defined = outline.and_then(|outline| Some(outline.job(job_named(outline, job)?)));
        let others = defined.into_iter().flat_map(|it| it.renamed_from.iter().chain([it.family()]));
        for name in others.chain([job]).cloned().collect::<Vec<_>>() {
            let unfinished = self.sources.state(&id.pipeline, &name).and_then(|it| it.unfinished);
            if unfinished.as_ref().is_some_and(&is_settled) {
                self.set_unfinished(&id.pipeline, &name, None);
            }
        }
    }

    fn is_unfinished_in(&self, id: &RunId, job: &Name) -> bool {
        let unfinished = self.sources.state(&id.pipeline, job).and_then(|state| state.unfinished);
        unfinished.is_some_and(|it| it.start == id.start)
    }

    /// The jobs that are unfinished in this period, though its run may have lost them since.
    pub(super) fn unfinished_in(&self, id: &RunId) -> Vec<Name> {
        let jobs = self.sources.states.get(&id.pipeline).into_iter().flat_map(|it| it.keys());
        jobs.filter(|job| self.is_unfinished_in(id, job)).cloned().collect()
    }

    /// For a period that is skipped before it opens, or that expires.
    pub(super) fn forget_sources_in(&mut self, id: &RunId) {
        let states = self.sources.states.get(&id.pipeline).cloned().unwrap_or_default();
        for job in states.keys() {
            if self.is_unfinished_in(id, job) {
                self.set_unfinished(&id.pipeline, job, None);
            }
            self.note_external_end(id, job);
        }
    }

    fn set_unfinished(&mut self, pipeline: &Name, job: &Name, new: Option<Unfinished>) {
        let old = self.sources.state(pipeline, job).and_then(|state| state.unfinished);
        self.edit_source(pipeline, job, |state| state.unfinished = new);
        if old.map(|it| it.retrying) != new.map(|it| it.retrying) {
            self.revisit_imports_of(pipeline, job);
        }
    }

    /// A start with no stated time may be a repeat of the last, so it has no timeout of its own.
    pub(super) fn note_external_start(&mut self, id: &RunId, job: &Job, is_timed: bool) {
        if self.sets_written(&id.pipeline, &job.name, &job.renamed_from).is_empty() {
            return;
        }
        let started = Started { at: self.now, times_out: self.agenda.cause_at + job.timeout };
        let add = |state: &mut SourceState| {
            let known = state.started.entry(id.start).or_insert(started);
            if is_timed {
                known.times_out = known.times_out.max(started.times_out);
            }
        };
        if self.edit_source(&id.pipeline, &job.name, add) {
            self.revisit_imports_of(&id.pipeline, &job.name);
        }
    }

    pub(super) fn note_external_end(&mut self, id: &RunId, job: &Name) {
        if self.edit_source(&id.pipeline, job, |state| _ = state.started.remove(&id.start)) {
            self.revisit_imports_of(&id.pipeline, job);
        }
    }

    pub(super) fn time_out_external_starts(&mut self) {
        let mut overdue = Vec::new();
        for (pipeline, states) in &self.sources.states {
            for (job, state) in states {
                let due =
                    state.started.iter().filter(|(_, it)| it.times_out <= self.agenda.cause_at);
                overdue.extend(due.map(|(start, _)| (RunId::new(pipeline, *start), job.clone())));
            }
        }
        overdue.iter().for_each(|(id, job)| self.note_external_end(id, job));
    }

    /// A run with an import that is ready or held back is always in memory.
    fn revisit_imports_of(&mut self, pipeline: &Name, job: &Name) {
        let sets = self.sets_written(pipeline, job, &[]);
        for (id, entry) in self.entries.iter().filter(|_| !sets.is_empty()) {
            let Some(run) =
                entry.run.as_ref().filter(|it| it.tally.busy + it.tally.held_imports > 0)
            else {
                continue;
            };
            let read =
                |ix: &JobIx| self.sources.read_by(&run.opening.definition, run.outline.job(*ix));
            if run.outline.imports().iter().filter_map(read).any(|set| sets.contains(&set)) {
                self.agenda.imports.insert(id.clone());
            }
        }
    }

    /// For a new version, which can rename or remove a source.
    pub(super) fn revisit_all_imports(&mut self) {
        if !self.sources.states.is_empty() {
            self.agenda.imports.extend(self.loaded_runs());
        }
    }

    /// Returns whether there was anything to do.
    pub(super) fn update_imports(&mut self) -> bool {
        for (id, job) in std::mem::take(&mut self.agenda.retries) {
            self.update_retrying(&id, job);
        }
        let runs = std::mem::take(&mut self.agenda.imports);
        for id in &runs {
            let Some(outline) = self.run(id).map(|run| run.outline.clone()) else { continue };
            for &import in outline.imports() {
                self.change(id, import, |_| {});
                self.reoffer(id, import);
            }
        }
        !runs.is_empty()
    }

    fn update_retrying(&mut self, id: &RunId, only: Option<JobIx>) {
        let Some((run, states)) = self.run(id).zip(self.sources.states.get(&id.pipeline)) else {
            return;
        };
        let names = match only.and_then(|job| run.outline.jobs.get(job.index())) {
            Some(job) => [&job.name].into_iter().chain(&job.renamed_from).cloned().collect(),
            None => Vec::from_iter(states.keys().cloned()),
        };
        for job in names {
            let unfinished = self.sources.state(&id.pipeline, &job).and_then(|it| it.unfinished);
            if let Some(old) = unfinished.filter(|it| it.start == id.start) {
                let retrying = self.will_be_retried(id, &job);
                self.set_unfinished(&id.pipeline, &job, Some(Unfinished { retrying, ..old }));
            }
        }
    }

    /// A job that waits in a run with nothing to do may be waiting for the import itself, through a
    /// look-back. That must alert, so it does not count as a retry.
    fn will_be_retried(&self, id: &RunId, job: &Name) -> bool {
        let Some(run) = self.run(id) else { return false };
        run.outline.find(job).into_iter().any(|ix| match run.cell(ix).state {
            State::Ready | State::Running | State::Retrying => true,
            State::Waiting => run.tally.busy > 0,
            _ => false,
        })
    }

    pub(super) fn retries_a_source(&self, id: &RunId) -> bool {
        let states = self.sources.states.get(&id.pipeline).into_iter().flat_map(|it| it.values());
        states.filter_map(|state| state.unfinished).any(|it| it.start == id.start && it.retrying)
    }

    /// The states of an import's sources. One that no definition has any more will never be written
    /// again, so nothing could lift its mark.
    fn states_of_sources(
        &self,
        id: &RunId,
        import: JobIx,
    ) -> impl Iterator<Item = (&Name, &Name, &SourceState)> {
        let run = self.run(id).filter(|_| !self.sources.states.is_empty());
        let read = |run: &crate::state::run::Run| {
            self.sources.read_by(&run.opening.definition, run.outline.job(import))
        };
        let own = id.pipeline.clone();
        let of_pipeline = move |(set, pipeline): (SourceSet, &'_ Name)| {
            let outline = match run.filter(|_| *pipeline == own) {
                Some(run) => Some(&run.outline),
                None => self.active(pipeline).map(|active| &active.outline),
            };
            let (pipeline, states) = self.sources.states.get_key_value(pipeline)?;
            let is_source = move |(_, job, _): &(&Name, &Name, &SourceState)| {
                outline.is_some_and(|outline| self.has_job(outline, job))
                    && self.sets_written(pipeline, job, &[]).contains(&set)
            };
            Some(states.iter().map(move |(job, state)| (pipeline, job, state)).filter(is_source))
        };
        let set = run.and_then(read).into_iter();
        let pipelines =
            set.flat_map(|set| self.sources.sets.pipelines(set).map(move |it| (set, it)));
        pipelines.filter_map(of_pipeline).flatten()
    }

    /// Under that name, or under one that today's definition says it had.
    fn has_job(&self, outline: &tidegate_analysis::graph::Outline, job: &Name) -> bool {
        let today = self.active(&outline.name).map(|active| &active.outline);
        outline.find_first(job).is_some()
            || today
                .and_then(|today| outline.counterpart(today.job(today.find_first(job)?)))
                .is_some()
    }

    pub(crate) fn unfinished_sources(&self, id: &RunId, import: JobIx) -> Vec<HeldBy<Unfinished>> {
        let held_by = |(pipeline, job, state): (&Name, &Name, &SourceState)| {
            let detail = state.unfinished?;
            Some(HeldBy { run: RunId::new(pipeline, detail.start), job: job.clone(), detail })
        };
        self.states_of_sources(id, import).filter_map(held_by).collect()
    }

    /// An external source that had reported its start when the import became ready. Later ones are
    /// not waited for: Tidegate cannot hold them back, and they could overlap for ever.
    pub(crate) fn started_source(&self, id: &RunId, import: JobIx) -> Option<HeldBy<Started>> {
        let run = self.run(id).filter(|_| self.has(Safeguard::StartedSource))?;
        let ready_at = run.cell(import).since_at(run.opening.opened_at);
        self.states_of_sources(id, import).find_map(|(pipeline, job, state)| {
            let (start, detail) = state.started.iter().find(|(_, it)| it.at <= ready_at)?;
            Some(HeldBy { run: RunId::new(pipeline, *start), job: job.clone(), detail: *detail })
        })
    }

    /// No source is unfinished or has reported a start. A second attempt beside one that hangs
    /// needs this, as the job's own state says nothing of what has happened since the first began.
    pub(super) fn has_quiet_sources(&self, id: &RunId, job: JobIx) -> bool {
        self.states_of_sources(id, job).next().is_none()
    }

    /// Whether an import may be waiting because of this period, which must then not expire.
    pub(super) fn holds_back_an_import(&self, id: &RunId) -> bool {
        let mut states =
            self.sources.states.get(&id.pipeline).into_iter().flat_map(|it| it.values());
        let is_held = |held: &RunId| {
            let run = self.run(held).filter(|run| run.tally.held_imports > 0);
            run.into_iter().flat_map(|run| run.outline.imports()).any(|import| {
                self.unfinished_sources(held, *import).iter().any(|source| source.run == *id)
            })
        };
        states.any(|state| {
            state.started.contains_key(&id.start)
                || (state.unfinished.is_some_and(|it| it.start == id.start)
                    && self.entries.keys().any(is_held))
        })
    }

    /// What [`Cell::sources`] must be. A block can itself start a source, through `always` or an
    /// optional input. If that retry lifted the block, the two would undo each other for ever.
    pub(super) fn sources_verdict(&self, id: &RunId, job: JobIx, cell: &Cell) -> Verdict {
        if !cell.is_due()
            || cell.own_inputs() != Verdict::Good
            || !self.has(Safeguard::UnfinishedSource)
        {
            return Verdict::Good;
        }
        match self.unfinished_sources(id, job).iter().map(|it| it.detail.retrying).min() {
            None => Verdict::Good,
            Some(true) if cell.sources != Verdict::Bad || self.agenda.spread.may_unblock => {
                Verdict::Pending
            }
            Some(_) => Verdict::Bad,
        }
    }

    pub(super) fn alert_blocked_import(&mut self, id: &RunId, import: JobIx) {
        let sources = self.unfinished_sources(id, import);
        let source = sources.iter().find(|source| !source.detail.retrying);
        let Some((source, run)) = source.zip(self.run(id)) else { return };
        let import = run.outline.job(import).name.clone();
        let summary = format!(
            "{} cannot run: its source {} {}, and may have left its table half written",
            self.describe(id, &import),
            self.describe(&source.run, &source.job),
            source.detail.outcome.describe()
        );
        let mut alert = Alert::new("blocked", Severity::Critical, self.now, summary);
        alert.detail = Some(
            "The import goes on by itself when that job next succeeds, in any period. If the table \
             is fit to be shown as it is, `skip` or `mark-done` that job."
                .into(),
        );
        self.alert_job(id, &import, alert);
    }
}
