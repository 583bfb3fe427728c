//! Moving an open run to another version of its pipeline.

use tidegate_analysis::graph::{Graph, Outline};
use tidegate_model::{Job, JobIx, Millis};

use crate::{
    RunId,
    error::{Step, all},
    keys,
    state::{
        Engine,
        cell::{Cell, Counter, State, Verdict},
        live::Phase,
        load::job_named,
        run::{Opening, Run},
    },
};

impl Engine {
    /// Results carry over by name. One that gains an input which has not succeeded goes stale.
    pub(super) fn move_run(&mut self, id: &RunId, version: u32, digest: &str) -> Step<()> {
        self.load(id)?;
        if self.run(id).is_none_or(|run| run.opening.definition == digest) {
            return Ok(());
        }
        let outline = self.outline(digest)?;
        all([
            self.prepare_firsts(&id.pipeline, digest, id.start),
            self.early_reports(id, &outline).map(drop),
        ])?;
        let early = self.early_reports(id, &outline)?;
        let newcomers = all(outline.jobs.iter().map(|job| self.newcomer(id, job)))?;
        self.note_firsts(&outline, digest, id.start)?;
        let since = self.cause_offset(id);
        let Some(old) = self.detach(id) else { return Ok(()) };
        let before = carry_over(&old, &outline, newcomers, since);
        let cells = recount(&outline, before.clone(), since);
        self.void_attempts(id, &outline, &cells);
        for before in &old.outline.jobs {
            let gained = |job: &JobIx| {
                outline.job(*job).links.iter().any(|link| !before.links.contains(link))
            };
            self.agenda
                .gained_links
                .extend(outline.counterpart(before).filter(gained).map(|job| (id.clone(), job)));
        }
        for page in cells.len().div_ceil(crate::state::cell::CELLS_PER_PAGE)..old.pages() {
            self.rows.delete(keys::page(id, page));
        }
        let queued = old.opening.queued && !outline.overlap;
        let opening = Opening { version, definition: digest.into(), queued, ..old.opening };
        self.install(id, Run::new(opening, outline.clone(), cells.clone()));
        for (job, (before, after)) in outline.job_indexes().zip(before.iter().zip(&cells)) {
            if before.state == State::Succeeded && after.state != State::Succeeded {
                self.note_change(id, job, true);
            }
        }
        let unreported = early.into_iter().filter(|(job, _)| cells[job.index()].attempts == 0);
        self.count_early_reports(id, unreported.collect());
        Ok(())
    }

    /// A job that the run once had and lost goes on counting its attempts and generations.
    fn newcomer(&self, id: &RunId, job: &Job) -> Step<Cell> {
        if self.run(id).is_some_and(|run| run.outline.counterpart(job).is_some()) {
            return Ok(Cell::default());
        }
        let recorded = self
            .highest_record(id, &job.name, 1)?
            .map(|record| (record.attempt, record.generation));
        let out =
            self.live.of_job(id, &job.name).map(|attempt| (attempt.id.number, attempt.generation));
        Ok(match out.chain(recorded).max() {
            Some((attempts, generation)) => {
                Cell { attempts, recorded: attempts, generation: generation + 1, ..Cell::default() }
            }
            None => Cell::default(),
        })
    }

    fn void_attempts(&mut self, id: &RunId, outline: &Outline, cells: &[Cell]) {
        let void = self.live.of_run(id).filter(|attempt| {
            let job = job_named(outline, &attempt.id.job);
            attempt.phase == Phase::Valid
                && job.is_none_or(|job| cells[job.index()].state != State::Running)
        });
        for attempt in void.map(|attempt| attempt.id.clone()).collect::<Vec<_>>() {
            self.make_stale(attempt);
        }
    }
}

fn carry_over(old: &Run, outline: &Outline, mut cells: Vec<Cell>, since: Millis) -> Vec<Cell> {
    for (before, mut cell) in old.outline.jobs.iter().zip(old.cells().iter().copied()) {
        let Some(ix) = outline.counterpart(before) else { continue };
        let after = outline.job(ix);
        // A result is only accepted for the definition that its attempt was given.
        let changed = after.name != before.name || after.kind != before.kind;
        if (cell.state == State::Running && changed)
            || (cell.state == State::Overdue && !after.is_external())
        {
            cell.restart(since);
        }
        cells[ix.index()] = cell;
    }
    cells
}

/// Works out the same-run counters from nothing, inputs first.
fn recount(outline: &std::sync::Arc<Outline>, mut cells: Vec<Cell>, since: Millis) -> Vec<Cell> {
    for node in Graph::of(vec![outline.clone()]).sinks_first().iter().rev() {
        let job = outline.job(JobIx(node.0));
        let needs = Counter::of(
            job.needs.iter().map(|input| cells[input.index()].verdict(outline.job(*input))),
        );
        let cell = &mut cells[node.index()];
        let unmet = |counter: Counter| counter.pending + counter.bad;
        let gained = unmet(needs) > unmet(cell.needs);
        if gained && cell.has_begun() {
            cell.restart(since);
        }
        cell.needs = needs;
        if job.links.is_empty() || !cell.has_begun() {
            cell.links = Counter::of(job.links.iter().map(|_| Verdict::Pending));
        }
        cell.settle(job, since);
    }
    cells
}
