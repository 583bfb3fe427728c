//! Moving an open run to another version of its pipeline.

use std::{collections::BTreeSet, sync::Arc};

use tidegate_analysis::graph::{Graph, Outline};
use tidegate_model::{Job, JobIx, Millis};
use tidegate_store::{CELLS_PER_PAGE, Cell, Counter, Opening, Phase, RunId, State, Verdict, keys};

use super::{Engine, agenda::Gained, fan_out::kept_lists};
use crate::{Run, Safeguard, Safeguards, Step, all, job_named, parts::cell::Transitions};

impl Engine {
    /// Results carry over by job name. No invalid result becomes valid, and a result becomes stale
    /// if it gains an input that had not succeeded when its attempt began.
    pub(super) fn move_run(&mut self, id: &RunId, version: u32, digest: &str) -> Step<()> {
        self.state.load(id)?;
        if self.state.run(id).is_none_or(|run| run.opening.definition == digest) {
            return Ok(());
        }
        let declared = self.state.outline(digest)?;
        let (lists, sources) =
            self.state.run(id).map(|run| kept_lists(run, &declared)).unwrap_or_default();
        let outline = declared.with_shards(lists);
        all([
            self.load_first_runs(&id.pipeline, digest, id.start),
            self.early_reports(id, &outline).map(drop),
            self.state.load_all(&self.looking_back_to(id, &outline)),
        ])?;
        let early = self.early_reports(id, &outline)?;
        let added = all(outline.jobs.iter().map(|job| self.cell_of_added_job(id, job)))?;
        self.record_first_runs(&declared, digest, id.start)?;
        // The move may give it work again, about which no backfill would alert.
        if self.state.run(id).is_some_and(Run::is_backfill)
            && !self.state.is_followed_by_its_backfill(id)
        {
            self.reactivate(id);
        }
        let Some(old) = self.state.run(id).map(|run| run.opening.clone()) else { return Ok(()) };
        let opening = Opening {
            version,
            definition: digest.into(),
            lists: sources,
            has_lost_jobs: true,
            ..old
        };
        let cells = self.rebuild_run(id, opening, outline, added);
        let unreported = early.into_iter().filter(|(job, _)| cells[job.index()].attempts == 0);
        self.count_early_reports(id, unreported.collect());
        self.agenda.fan_out.insert(id.clone());
        Ok(())
    }

    /// Gives a run other jobs: those of another version, or the shards of another list. A job that it
    /// did not have gets its cell from `added`. Returns all the cells.
    pub(super) fn rebuild_run(
        &mut self,
        id: &RunId,
        mut opening: Opening,
        outline: Arc<Outline>,
        added: Vec<Cell>,
    ) -> Vec<Cell> {
        let Some(old) = self.state.run(id).cloned() else { return added };
        let moved = Move::new(&old, outline.clone(), self.cause_offset(id));
        let cells = moved.recount(moved.carry_over(added, self.state.host.safeguards));
        // This needs the old definition, from which the message to the launcher is built.
        self.void_attempts(id, &outline, &cells);
        self.state.detach(id);
        for page in cells.len().div_ceil(CELLS_PER_PAGE)..old.pages() {
            self.state.rows.delete(keys::page(id, page));
        }
        opening.has_lost_jobs |= moved.lost().any(|job| old.cell(job).attempts > 0);
        let is_new_list = opening.definition == old.opening.definition;
        self.install(id, Run::new(opening, outline.clone(), cells.clone()));
        self.recount_readers(id);
        self.follow_move(id, &moved, &cells, is_new_list);
        cells
    }

    /// Updates other runs, and the parts of this one that depend on live attempts and sources.
    fn follow_move(&mut self, id: &RunId, moved: &Move, cells: &[Cell], is_new_list: bool) {
        let Move { old, outline, .. } = moved;
        // Nothing can have used a job whose list was lacking, unless someone had marked it done.
        let unused = old
            .outline
            .job_indexes()
            .filter(|job| is_new_list && old.verdict(*job) != Verdict::Good);
        let unused: BTreeSet<_> = unused.map(|job| old.job(job).family()).collect();
        let mut added = Vec::new();
        for (ix, cell) in outline.job_indexes().zip(cells) {
            let job = outline.job(ix);
            match moved.origins[ix.index()] {
                Some(before) => {
                    if old.verdict(before) == Verdict::Good && cell.verdict(job) != Verdict::Good {
                        self.note_change(id, ix, true);
                    }
                    if let Some(gained) = moved.gained(before, ix).filter(|_| cell.has_begun()) {
                        self.agenda.compare.insert((id.clone(), ix), Some(gained));
                    }
                }
                None if unused.contains(job.family()) => self.note_change(id, ix, false),
                // A new shard: jobs that need all shards ran without it.
                None if old.outline.first_of_family(job).is_some() => {
                    self.note_change(id, ix, self.state.has(Safeguard::AddedShard));
                }
                // An earlier version of the run had this job, and jobs that used its result must
                // wait for a new one.
                None if cell.attempts > 0 => self.note_change(id, ix, true),
                None => added.push(ix),
            }
        }
        // Removing an unsuccessful shard must not make the results that lacked it valid.
        let lacked = moved.lost().filter(|job| old.verdict(*job) != Verdict::Good && !is_new_list);
        let lacked = lacked.filter(|_| self.state.has(Safeguard::VoidSuccess));
        for family in BTreeSet::from_iter(lacked.map(|job| old.job(job).family())) {
            outline.find(family).into_iter().for_each(|job| self.note_change(id, job, true));
        }
        for lost in moved.lost().map(|job| old.job(job)).filter(|job| job.fan_out.is_some()) {
            self.accept_unfinished(id, &lost.name, |it| it.start == id.start);
        }
        outline.job_indexes().for_each(|job| self.note_if_maybe_empty(id, job));
        self.redo_look_backs(id, &added);
        let stopping = outline.job_indexes().filter(|job| cells[job.index()].stopping);
        let successors =
            self.state.attempts.void_of_run(id).flat_map(|attempt| self.state.successors(attempt));
        for job in stopping.chain(successors).collect::<Vec<_>>() {
            self.change(id, job, |_| {});
        }
        self.agenda.retrying_sources.insert((id.clone(), None));
        self.agenda.imports.insert(id.clone());
    }

    /// If an earlier version of the run had the job, its attempt numbers and generations continue.
    pub(super) fn cell_of_added_job(&self, id: &RunId, job: &Job) -> Step<Cell> {
        if self.state.run(id).is_some_and(|run| run.outline.counterpart(job).is_some()) {
            return Ok(Cell::default());
        }
        let recorded = self
            .state
            .highest_record(id, &job.name, 1)?
            .map(|record| (record.attempt, record.generation));
        let out = self
            .state
            .attempts
            .of_job(id, &job.name)
            .map(|attempt| (attempt.id.number, attempt.generation));
        Ok(match out.chain(recorded).max() {
            Some((attempts, generation)) => {
                Cell { attempts, recorded: attempts, generation: generation + 1, ..Cell::default() }
            }
            None => Cell::default(),
        })
    }

    fn void_attempts(&mut self, id: &RunId, outline: &Outline, cells: &[Cell]) {
        let void = self.state.attempts.of_run(id).filter(|attempt| {
            let job = job_named(outline, &attempt.id.job);
            attempt.phase == Phase::Valid
                && job.is_none_or(|job| cells[job.index()].state != State::Running)
        });
        for attempt in void.map(|attempt| attempt.id.clone()).collect::<Vec<_>>() {
            self.make_stale(attempt);
        }
    }
}

/// A run, and the definition that it moves to.
struct Move<'a> {
    old: &'a Run,
    outline: Arc<Outline>,
    /// Each old job's place in the new definition, and each new job's in the old.
    positions: Vec<Option<JobIx>>,
    origins: Vec<Option<JobIx>>,
    since: Millis,
}

impl<'a> Move<'a> {
    fn new(old: &'a Run, outline: Arc<Outline>, since: Millis) -> Self {
        let positions: Vec<_> =
            old.outline.jobs.iter().map(|job| outline.counterpart(job)).collect();
        let mut origins = vec![None; outline.jobs.len()];
        for (before, position) in old.outline.job_indexes().zip(&positions) {
            position.inspect(|position| origins[position.index()] = Some(before));
        }
        Self { old, outline, positions, origins, since }
    }

    /// The old jobs that have no place in the new definition.
    fn lost(&self) -> impl Iterator<Item = JobIx> {
        self.old.outline.job_indexes().filter(|job| self.positions[job.index()].is_none())
    }

    /// Whether the job that was at `before` needed the one that is now at `input`.
    fn needed(&self, before: JobIx, input: JobIx) -> bool {
        let needs = &self.old.job(before).needs;
        self.origins[input.index()].is_some_and(|input| needs.binary_search(&input).is_ok())
    }

    fn gained(&self, before: JobIx, after: JobIx) -> Option<Gained> {
        let old = self.old.job(before);
        let new = self.outline.job(after);
        let needs = new.needs.iter().copied().filter(|input| !self.needed(before, *input));
        let links = (0..new.links.len()).filter(|link| !old.links.contains(&new.links[*link]));
        let gained = Gained { needs: needs.collect(), links: links.collect() };
        (!gained.needs.is_empty() || !gained.links.is_empty()).then_some(gained)
    }

    fn has_lost_an_input(&self, before: JobIx, after: JobIx) -> bool {
        let old = self.old.job(before);
        let new = self.outline.job(after);
        let kept = new.needs.iter().filter(|input| self.needed(before, **input)).count();
        kept < old.needs.len() || old.links.iter().any(|link| !new.links.contains(link))
    }

    fn carry_over(&self, mut cells: Vec<Cell>, rules: Safeguards) -> Vec<Cell> {
        for (ix, origin) in self.outline.job_indexes().zip(&self.origins) {
            let Some(origin) = *origin else { continue };
            let before = self.old.job(origin);
            let after = self.outline.job(ix);
            let mut cell = self.old.cell(origin);
            // A result is only accepted for the definition that its attempt was given.
            let changed = (&after.name, &after.kind, &after.shell, &after.env, &after.dir)
                != (&before.name, &before.kind, &before.shell, &before.env, &before.dir);
            // An external or clean-up job that ran, or is running, while an input had not succeeded.
            let lacked_input = (before.always || before.is_external())
                && (cell.has_result() || cell.state == State::Running)
                && (cell.inputs() != Verdict::Good || (cell.unchecked && !after.is_external()));
            // The new definition could make that result valid if the job is now an ordinary one,
            // has changed to or from external, or has lost an input.
            let would_count = !(after.always || after.is_external())
                || before.is_external() != after.is_external()
                || self.has_lost_an_input(origin, ix);
            // Whether it has anything to do must be decided again.
            let may_have_work = before.is_placeholder() != after.is_placeholder()
                || (cell.is_passed_over()
                    && !after.is_placeholder()
                    && (after.always
                        || self.gained(origin, ix).is_some()
                        || self.has_lost_an_input(origin, ix)));
            if (cell.state == State::Running && changed)
                || (may_have_work && cell.has_begun())
                || (cell.state == State::Overdue && !after.is_external())
                || (lacked_input && would_count && rules.has(Safeguard::VoidSuccess))
            {
                cell.restart(self.since);
            }
            cell.unchecked &= after.is_external();
            cell.sources = Verdict::Good;
            cell.awaits_batch = false;
            cells[ix.index()] = cell;
        }
        cells
    }

    /// Works out the same-run counters from nothing, inputs first.
    fn recount(&self, mut cells: Vec<Cell>) -> Vec<Cell> {
        let outline = &self.outline;
        for node in Graph::of(vec![outline.clone()]).sinks_first().iter().rev() {
            let job = outline.job(JobIx(node.0));
            let origin = self.origins[node.index()];
            let verdict = |input: &JobIx| cells[input.index()].verdict(outline.job(*input));
            let needs = Counter::of(job.needs.iter().map(verdict));
            // An unmet input that was met, or was not needed, in the old version.
            let is_new_gap = |input: &JobIx| {
                let before = self.origins[input.index()]
                    .filter(|_| origin.is_some_and(|origin| self.needed(origin, *input)))
                    .map_or(Verdict::Good, |before| self.old.verdict(before));
                verdict(input) != Verdict::Good
                    && (before == Verdict::Good || (job.always && before != verdict(input)))
            };
            let is_stale = job.needs.iter().any(is_new_gap);
            let cell = &mut cells[node.index()];
            if is_stale && cell.has_begun() {
                cell.restart(self.since);
            }
            cell.needs = needs;
            if job.links.is_empty() || !cell.has_begun() {
                cell.links = Counter::of(job.links.iter().map(|_| Verdict::Pending));
            }
            cell.settle(job, self.since);
        }
        cells
    }
}
