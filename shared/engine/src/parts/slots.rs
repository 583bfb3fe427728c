//! Pool slots: the dispatcher, what each attempt occupies in it, and the jobs in its queues.
//!
//! Invariant: the slots in use are exactly those of the attempts that have no outcome, so there is
//! no separate counter that could leak.

use std::collections::BTreeMap;

use tidegate_analysis::{
    dispatch::{Demand, Dispatcher, Rank},
    sources::{Access, SourceSet},
};
use tidegate_model::{Instant, JobIx, Name, Pool};
use tidegate_store::{Attempt, AttemptId, RunId};

#[derive(Clone, Default)]
pub struct Slots {
    dispatcher: Dispatcher<(RunId, JobIx)>,
    occupied: BTreeMap<AttemptId, Demand>,
    queued: BTreeMap<RunId, BTreeMap<JobIx, (Demand, Rank)>>,
}

impl Slots {
    /// `starts` are the recent starts that count against a pool's rate.
    pub(crate) fn new(starts: &[(Name, Instant)]) -> Self {
        let mut slots = Self::default();
        starts.iter().for_each(|(pool, at)| slots.dispatcher.recall_start(pool, *at));
        slots
    }

    pub fn dispatcher(&self) -> &Dispatcher<(RunId, JobIx)> {
        &self.dispatcher
    }

    pub(crate) fn resize(&mut self, name: &Name, pool: Pool) {
        self.dispatcher.resize(name, pool);
    }

    pub(crate) fn forget_starts_after(&mut self, now: Instant) {
        self.dispatcher.forget_starts_after(now);
    }

    pub(crate) fn hold(&mut self, pool: &Name, held: bool) {
        self.dispatcher.hold(pool, held);
    }

    /// `None` unless the job is waiting for slots.
    pub fn queued(&self, id: &RunId, job: JobIx) -> Option<(Demand, Rank)> {
        self.queued.get(id)?.get(&job).copied()
    }

    pub(crate) fn enqueue(
        &mut self,
        id: &RunId,
        job: JobIx,
        uses: &[(Name, u32)],
        access: &Access,
        rank: Rank,
    ) {
        debug_assert!(self.queued(id, job).is_none(), "{id:?} {job:?} is queued twice");
        let demand = self.dispatcher.demand(uses, access);
        self.dispatcher.offer(demand, rank, (id.clone(), job));
        self.queued.entry(id.clone()).or_default().insert(job, (demand, rank));
    }

    pub(crate) fn dequeue(&mut self, id: &RunId, job: JobIx) {
        if let Some((demand, rank)) = self.unlist(id, job) {
            self.dispatcher.withdraw(demand, rank, (id.clone(), job));
        }
    }

    pub(crate) fn dequeue_run(&mut self, id: &RunId) {
        for (job, (demand, rank)) in self.queued.remove(id).unwrap_or_default() {
            self.dispatcher.withdraw(demand, rank, (id.clone(), job));
        }
    }

    fn unlist(&mut self, id: &RunId, job: JobIx) -> Option<(Demand, Rank)> {
        let jobs = self.queued.get_mut(id)?;
        let entry = jobs.remove(&job);
        if jobs.is_empty() {
            self.queued.remove(id);
        }
        entry
    }

    /// Gives slots to the best queued job that can have them, under the id that `name` returns.
    pub(crate) fn release(
        &mut self,
        now: Instant,
        name: impl FnOnce(&RunId, JobIx) -> Option<AttemptId>,
    ) -> Option<(AttemptId, JobIx)> {
        let (id, job) = self.dispatcher.release(now)?;
        let attempt = name(&id, job).zip(self.unlist(&id, job));
        debug_assert!(attempt.is_some(), "{id:?} {job:?} was queued without its run");
        let (attempt, (demand, _)) = attempt?;
        self.occupied.insert(attempt.clone(), demand);
        Some((attempt, job))
    }

    /// Replaces whatever the attempt occupied.
    pub(crate) fn occupy(&mut self, attempt: &Attempt, access: &Access) {
        self.vacate(&attempt.id);
        let demand = self.dispatcher.demand(&attempt.uses, access);
        self.dispatcher.occupy(demand);
        self.occupied.insert(attempt.id.clone(), demand);
    }

    pub(crate) fn vacate(&mut self, id: &AttemptId) {
        if let Some(demand) = self.occupied.remove(id) {
            self.dispatcher.vacate(demand);
        }
    }

    pub(crate) fn occupants(&self) -> impl Iterator<Item = &AttemptId> {
        self.occupied.keys()
    }

    /// With `readers`, the live attempts that write `set`, and so block its readers. Otherwise
    /// those that read it.
    pub fn attempts_against(&self, set: SourceSet, readers: bool) -> Vec<&AttemptId> {
        let is_against = |demand: &Demand| {
            let access = self.dispatcher.access(*demand);
            (if readers { &access.writes } else { &access.reads }).contains(&set)
        };
        self.occupied.iter().filter(|(_, demand)| is_against(demand)).map(|it| it.0).collect()
    }
}
