//! Records which sources of BI imports have started or were left unfinished, and updates the imports.

use tidegate_model::{Instant, Job, JobIx, Name, limits::CLOCK_SKEW};
use tidegate_store::{Outcome, RunId, SourceState, Started, Unfinished};

use super::Engine;
use crate::job_named;

impl Engine {
    /// Records whether an attempt that has stopped finished its work, or may have left a table half
    /// written.
    pub(super) fn note_end(
        &mut self,
        id: &RunId,
        job: &Name,
        outcome: Outcome,
        began: Option<Instant>,
        at: Instant,
    ) {
        self.note_rows_left(id, job, outcome);
        // An empty result has written nothing, so it repairs no other period's table.
        if outcome == Outcome::Empty {
            return self.accept_unfinished(id, job, |it| it.start == id.start && !it.spans_periods);
        }
        if outcome != Outcome::Succeeded {
            // No attempt of a shard that its list has lost would ever clear the mark.
            if self.state.run(id).is_some_and(|run| run.has_dropped_shard(job)) {
                return;
            }
            let retrying = self.state.will_be_retried(id, job);
            let old = self.state.sources.unfinished(&id.pipeline, job);
            let spans_periods = old.is_some_and(|old| old.spans_periods || old.start != id.start);
            let new = Unfinished {
                start: id.start,
                outcome,
                began,
                at,
                retrying,
                covers_another: false,
                spans_periods,
            };
            let unfinished = match old.filter(|old| old.start != id.start) {
                Some(old) if old.at > at => {
                    Unfinished { covers_another: true, spans_periods, ..old }
                }
                Some(old) => {
                    Unfinished { covers_another: Some(old.at + CLOCK_SKEW) > began, ..new }
                }
                None => new,
            };
            return self.set_unfinished(&id.pipeline, job, Some(unfinished));
        }
        // A success clears an unfinished attempt of another period only if it began later and did
        // not end earlier. If both began at once, the later period counts as later.
        let began_later = |it: &Unfinished| {
            began.zip(it.began).is_none_or(|(own, other)| (own, id.start) > (other, it.start))
        };
        self.accept_unfinished(id, job, |it| {
            it.start == id.start || (began_later(it) && it.at <= at + CLOCK_SKEW)
        });
    }

    /// Once an unfinished attempt has ceased to block imports, one of them may have shown its rows.
    fn note_rows_left(&mut self, id: &RunId, job: &Name, outcome: Outcome) {
        let found = self.state.run(id).and_then(|run| {
            let ix = job_named(&run.outline, job)?;
            Some((ix, run.cell(ix)))
        });
        let broke_off = !outcome.is_success();
        let Some((ix, _)) = found.filter(|(_, cell)| cell.broke_off || broke_off) else { return };
        let has_blocked = self.state.is_unfinished_in(id, job);
        self.change(id, ix, |cell| {
            cell.has_data |= cell.broke_off && !has_blocked;
            cell.broke_off = broke_off;
        });
    }

    /// Forgets the job's unfinished attempt, under any of its names, if `is_settled`.
    pub(super) fn accept_unfinished(
        &mut self,
        id: &RunId,
        job: &Name,
        is_settled: impl Fn(&Unfinished) -> bool,
    ) {
        if self.state.sources.states_of(&id.pipeline).next().is_none() {
            return;
        }
        let outline = self.state.run(id).map(|run| &run.outline);
        let defined = outline.and_then(|outline| Some(outline.job(job_named(outline, job)?)));
        let others = defined.into_iter().flat_map(|it| it.names().chain([it.family()]));
        for name in others.chain([job]).cloned().collect::<Vec<_>>() {
            let unfinished = self.state.sources.unfinished(&id.pipeline, &name);
            if unfinished.as_ref().is_some_and(&is_settled) {
                self.set_unfinished(&id.pipeline, &name, None);
            }
        }
    }

    /// Forgets the period's unfinished and started sources, when it is skipped before it opens, or
    /// expires.
    pub(super) fn forget_sources_in(&mut self, id: &RunId) {
        let states = self.state.sources.states().get(&id.pipeline).cloned().unwrap_or_default();
        for job in states.keys() {
            if self.state.is_unfinished_in(id, job) {
                self.set_unfinished(&id.pipeline, job, None);
            }
            self.note_external_end(id, job);
        }
    }

    pub(super) fn set_unfinished(&mut self, pipeline: &Name, job: &Name, new: Option<Unfinished>) {
        let old = self.state.sources.unfinished(pipeline, job);
        self.state
            .sources
            .edit(pipeline, job, &mut self.state.rows, |state| state.unfinished = new);
        if old.map(|it| it.retrying) != new.map(|it| it.retrying) {
            self.revisit_imports_of(pipeline, job);
        }
    }

    /// Records that an external source has started. A further start extends the timeout only if it
    /// states its time (`is_timed`), as it may otherwise be a repeat.
    pub(super) fn note_external_start(&mut self, id: &RunId, job: &Job, is_timed: bool) {
        if self.state.sets_written(&id.pipeline, &job.name, &job.renamed_from).is_empty() {
            return;
        }
        let started = Started { at: self.state.now, times_out: self.agenda.cause_at + job.timeout };
        let add = |state: &mut SourceState| {
            let known = state.started.entry(id.start).or_insert(started);
            if is_timed {
                known.times_out = known.times_out.max(started.times_out);
            }
        };
        if self.state.sources.edit(&id.pipeline, &job.name, &mut self.state.rows, add) {
            self.revisit_imports_of(&id.pipeline, &job.name);
        }
    }

    pub(super) fn note_external_end(&mut self, id: &RunId, job: &Name) {
        if self.state.sources.edit(&id.pipeline, job, &mut self.state.rows, |state| {
            _ = state.started.remove(&id.start)
        }) {
            self.revisit_imports_of(&id.pipeline, job);
        }
    }

    pub(super) fn time_out_external_starts(&mut self) {
        let mut overdue = Vec::new();
        for (pipeline, states) in self.state.sources.states() {
            for (job, state) in states {
                let due = state.started.iter().filter(|(_, it)| it.times_out <= self.heard_until());
                overdue.extend(due.map(|(start, _)| (RunId::new(pipeline, *start), job.clone())));
            }
        }
        overdue.iter().for_each(|(id, job)| self.note_external_end(id, job));
    }

    /// Queues the imports that read this job for another look. Their runs are always in memory.
    fn revisit_imports_of(&mut self, pipeline: &Name, job: &Name) {
        let sets = self.state.sets_written(pipeline, job, &[]);
        for (id, entry) in self.state.runs.entries().filter(|_| !sets.is_empty()) {
            let Some(run) =
                entry.run.as_ref().filter(|it| it.counts.busy + it.counts.held_imports > 0)
            else {
                continue;
            };
            let read =
                |ix: &JobIx| self.state.sources.read_by(&run.opening.definition, run.job(*ix));
            if run.outline.imports().iter().filter_map(read).any(|set| sets.contains(&set)) {
                self.agenda.imports.insert(id.clone());
            }
        }
    }

    /// Queues every import for another look, as a new version can rename or remove a source.
    pub(super) fn revisit_all_imports(&mut self) {
        if !self.state.sources.states().is_empty() {
            self.agenda.imports.extend(self.state.runs.open_ids());
        }
    }

    /// Returns whether there was anything to do.
    pub(super) fn update_imports(&mut self) -> bool {
        for (id, job) in std::mem::take(&mut self.agenda.retrying_sources) {
            self.update_retrying(&id, job);
        }
        let runs = std::mem::take(&mut self.agenda.imports);
        for id in &runs {
            let Some(outline) = self.state.run_outline(id) else { continue };
            for &import in outline.imports() {
                self.change(id, import, |_| {});
                self.state.requeue(id, import);
            }
        }
        !runs.is_empty()
    }

    fn update_retrying(&mut self, id: &RunId, only: Option<JobIx>) {
        let Some((run, states)) =
            self.state.run(id).zip(self.state.sources.states().get(&id.pipeline))
        else {
            return;
        };
        let names = match only.and_then(|job| run.outline.jobs.get(job.index())) {
            Some(job) => job.names().cloned().collect(),
            None => Vec::from_iter(states.keys().cloned()),
        };
        for job in names {
            let unfinished = self.state.sources.unfinished(&id.pipeline, &job);
            if let Some(old) = unfinished.filter(|it| it.start == id.start) {
                let retrying = self.state.will_be_retried(id, &job);
                self.set_unfinished(&id.pipeline, &job, Some(Unfinished { retrying, ..old }));
            }
        }
    }

    pub(super) fn alert_blocked_import(&mut self, id: &RunId, import: JobIx) {
        let sources = self.state.unfinished_sources(id, import);
        let source = sources.iter().find(|source| !source.detail.retrying);
        let Some((source, run)) = source.zip(self.state.run(id)) else { return };
        let import = run.job(import).name.clone();
        let summary = format!(
            "{} cannot run: its source {} {}, and may have left its table half written",
            self.state.describe(id, &import),
            self.state.describe(&source.run, &source.job),
            source.detail.outcome.describe()
        );
        let mut alert = self.critical("blocked", summary);
        alert.detail = Some(
            "The import continues by itself when that job next succeeds, in any period. If the table \
             is fit to be shown as it is, `skip` or `mark-done` that job."
                .into(),
        );
        self.alert_job(id, &import, alert);
    }
}
