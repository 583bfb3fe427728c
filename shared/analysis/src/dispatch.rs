//! The one rule for which ready job gets a slot next, on AWS, on a laptop and in every forecast.
//!
//! A job needs slots in its pools. A BI import also needs that none of its sources is running, and
//! a source that no import of it is. A job that has to wait reserves what it lacks against every
//! job of a worse rank. Ready jobs that need the same slots and sources share a queue, so only the
//! head of each queue is looked at.
//!
//! Invariants, which debug builds assert:
//! - A release never overfills a pool, and never runs an import beside one of its sources. Only
//!   `resize` and `occupy` can cause either, when the definitions change under running attempts.
//! - Each `vacate` follows a `release` or `occupy` of the same demand.
//! - `heads` holds exactly the best job of each queue that is not empty.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use tidegate_model::{Instant, Millis, Name, Pool};

use crate::sources::{Access, SourceSet};

const RATE_WINDOW: Millis = Millis::seconds(1);

/// A ready job's position in a queue: the least goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub backfill: bool,
    pub baseline_priority: Reverse<u8>,
    pub latest_start: Instant,
    pub file_order: u32,
}

/// The slots and the access to sources that jobs ask for. It is valid only in its own dispatcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand(u32);

/// Why a pool keeps a ready job from starting now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Held,
    /// It asks for more than the whole pool.
    TooSmall,
    /// The slots are in use, or reserved for a job of better rank.
    NoSlot,
    StartRate,
}

/// Why a BI import waits for its sources, or a source for an import.
#[derive(Debug, PartialEq)]
pub struct Conflict<T> {
    pub sources: SourceSet,
    /// The job that waits is the import.
    pub is_reader: bool,
    /// The job of better rank that has reserved the sources. `None` if running attempts use them.
    pub reserved_by: Option<T>,
}

enum Wait<T> {
    Pool(usize, Obstacle),
    Conflict(Conflict<T>),
}

/// How many running attempts read and write one source set.
#[derive(Clone, Copy, Debug, Default)]
struct SetState {
    readers: u32,
    writers: u32,
}

/// What waiting jobs have reserved against jobs of a worse rank.
struct Reserved<'a, T> {
    slots: BTreeMap<usize, u32>,
    for_reader: BTreeMap<SourceSet, &'a T>,
    for_writer: BTreeMap<SourceSet, &'a T>,
}

#[derive(Clone, Debug)]
struct PoolState {
    name: Name,
    limits: Pool,
    used: u32,
    /// How many queues with a ready job ask for it.
    wanted_by: usize,
    held: bool,
    recent_starts: VecDeque<Instant>,
}

impl PoolState {
    /// When the start rate next allows a start.
    fn next_start(&self) -> Option<Instant> {
        let allowed = self.limits.starts_per_second? as usize;
        let oldest = self.recent_starts.len().checked_sub(allowed)?;
        self.recent_starts.get(oldest).map(|start| *start + RATE_WINDOW)
    }

    fn obstacle(&self, slots: u32, kept: u32, now: Instant) -> Option<Obstacle> {
        if self.held {
            Some(Obstacle::Held)
        } else if slots > self.limits.slots {
            Some(Obstacle::TooSmall)
        } else if self.used.saturating_add(kept).saturating_add(slots) > self.limits.slots {
            Some(Obstacle::NoSlot)
        } else {
            self.next_start().is_some_and(|at| at > now).then_some(Obstacle::StartRate)
        }
    }
}

/// The ready jobs that have the same demand.
#[derive(Clone, Debug)]
struct Queue<T> {
    slots: Vec<(usize, u32)>,
    access: Access,
    ready: BTreeSet<(Rank, T)>,
}

/// Ready jobs, named by `T`, and the pools that they wait for.
#[derive(Clone, Debug)]
pub struct Dispatcher<T> {
    pools: Vec<PoolState>,
    pool_indexes: BTreeMap<Name, usize>,
    queues: Vec<Queue<T>>,
    demands: BTreeMap<Vec<(Name, u32)>, BTreeMap<Access, Demand>>,
    sets: BTreeMap<SourceSet, SetState>,
    /// The sets whose first running import was released since [`Self::release`] last gave `None`.
    just_opened: BTreeSet<SourceSet>,
    /// How many queues with a ready job ask for no slot.
    slotless_queues: usize,
    /// The best job of each queue that has any.
    heads: BTreeSet<(Rank, T, Demand)>,
}

impl<T> Default for Dispatcher<T> {
    fn default() -> Self {
        Self {
            pools: Vec::new(),
            pool_indexes: BTreeMap::new(),
            queues: Vec::new(),
            demands: BTreeMap::new(),
            sets: BTreeMap::new(),
            just_opened: BTreeSet::new(),
            slotless_queues: 0,
            heads: BTreeSet::new(),
        }
    }
}

impl<T: Ord + Clone> Dispatcher<T> {
    pub fn new(pools: &BTreeMap<Name, Pool>) -> Self {
        let mut dispatcher = Self::default();
        pools.iter().for_each(|(name, pool)| dispatcher.resize(name, *pool));
        dispatcher
    }

    /// A pool that was never sized has no slots.
    fn pool_index(&mut self, name: &Name) -> usize {
        *self.pool_indexes.entry(name.clone()).or_insert_with(|| {
            self.pools.push(PoolState {
                name: name.clone(),
                limits: Pool { slots: 0, starts_per_second: None },
                used: 0,
                wanted_by: 0,
                held: false,
                recent_starts: VecDeque::new(),
            });
            self.pools.len() - 1
        })
    }

    fn pool_mut(&mut self, name: &Name) -> &mut PoolState {
        let index = self.pool_index(name);
        &mut self.pools[index]
    }

    pub fn resize(&mut self, pool: &Name, limits: Pool) {
        self.pool_mut(pool).limits = limits;
    }

    pub fn hold(&mut self, pool: &Name, held: bool) {
        self.pool_mut(pool).held = held;
    }

    pub fn demand(&mut self, uses: &[(Name, u32)], access: &Access) -> Demand {
        if let Some(demand) = self.demands.get(uses).and_then(|demands| demands.get(access)) {
            return *demand;
        }
        let slots = uses.iter().map(|(pool, slots)| (self.pool_index(pool), *slots)).collect();
        let demand = Demand(u32::try_from(self.queues.len()).unwrap_or(u32::MAX));
        self.queues.push(Queue { slots, access: access.clone(), ready: BTreeSet::new() });
        self.demands.entry(uses.to_vec()).or_default().insert(access.clone(), demand);
        demand
    }

    pub fn access(&self, demand: Demand) -> &Access {
        &self.queues[demand.0 as usize].access
    }

    pub fn offer(&mut self, demand: Demand, rank: Rank, job: T) {
        self.edit_queue(demand, |ready| ready.insert((rank, job)));
    }

    pub fn withdraw(&mut self, demand: Demand, rank: Rank, job: T) {
        self.edit_queue(demand, |ready| ready.remove(&(rank, job)));
    }

    fn edit_queue(&mut self, demand: Demand, edit: impl FnOnce(&mut BTreeSet<(Rank, T)>) -> bool) {
        let Queue { ready, slots, .. } = &mut self.queues[demand.0 as usize];
        let before = usize::from(!ready.is_empty());
        if let Some((rank, job)) = ready.first().cloned() {
            let was_listed = self.heads.remove(&(rank, job, demand));
            debug_assert!(was_listed, "the best job of a queue is missing from `heads`");
        }
        edit(ready);
        if let Some((rank, job)) = ready.first().cloned() {
            self.heads.insert((rank, job, demand));
        }
        let recount = |count: &mut usize| *count = *count + usize::from(!ready.is_empty()) - before;
        slots.iter().for_each(|(pool, _)| recount(&mut self.pools[*pool].wanted_by));
        if slots.is_empty() {
            recount(&mut self.slotless_queues);
        }
    }

    /// Counts what an attempt already holds.
    pub fn occupy(&mut self, demand: Demand) {
        self.count(demand, u32::saturating_add);
    }

    pub fn vacate(&mut self, demand: Demand) {
        self.count(demand, |held, freed| {
            debug_assert!(freed <= held, "vacated more than was occupied");
            held.saturating_sub(freed)
        });
    }

    fn count(&mut self, demand: Demand, change: fn(u32, u32) -> u32) {
        let Queue { slots, access, .. } = &self.queues[demand.0 as usize];
        for &(pool, slots) in slots {
            self.pools[pool].used = change(self.pools[pool].used, slots);
        }
        for set in &access.reads {
            let set = self.sets.entry(*set).or_default();
            set.readers = change(set.readers, 1);
        }
        for set in &access.writes {
            let set = self.sets.entry(*set).or_default();
            set.writers = change(set.writers, 1);
        }
    }

    /// Takes the best job that may start now off its queue, and gives it its slots.
    pub fn release(&mut self, now: Instant) -> Option<T> {
        // There can be a queue for each pipeline, so the scan is skipped when every pool is full.
        let has_room = |pool: &PoolState| pool.wanted_by > 0 && pool.used < pool.limits.slots;
        let may_fit = self.slotless_queues > 0 || self.pools.iter().any(has_room);
        let best = may_fit.then(|| self.scan(now, |_, wait| wait.is_none())).flatten();
        let Some((rank, job, demand)) = best.map(|(head, _)| head.clone()) else {
            // An import that could not join the others now waits for its sources, and so no longer
            // reserves slots that another job may fit.
            let was_open = !std::mem::take(&mut self.just_opened).is_empty();
            return if was_open { self.release(now) } else { None };
        };
        self.withdraw(demand, rank, job.clone());
        let queue = &self.queues[demand.0 as usize];
        for &(pool, slots) in &queue.slots {
            let pool = &mut self.pools[pool];
            debug_assert!(pool.obstacle(slots, 0, now).is_none(), "`{}` has no room", pool.name);
            if pool.limits.starts_per_second.is_some() {
                pool.recent_starts.retain(|start| *start + RATE_WINDOW > now);
                pool.recent_starts.push_back(now);
            }
        }
        let running = |set| self.sets.get(set).copied().unwrap_or_default();
        let Access { reads, writes } = &queue.access;
        debug_assert!(reads.iter().all(|set| running(set).writers == 0), "a source is running");
        debug_assert!(writes.iter().all(|set| running(set).readers == 0), "an import is running");
        self.just_opened.extend(reads.iter().filter(|set| running(set).readers == 0));
        self.occupy(demand);
        Some(job)
    }

    /// Goes through the heads, best first, until `stop`.
    fn scan(
        &self,
        now: Instant,
        stop: impl Fn(Demand, Option<&Wait<T>>) -> bool,
    ) -> Option<Stop<'_, T>> {
        let mut reserved =
            Reserved { slots: [].into(), for_reader: [].into(), for_writer: [].into() };
        for head @ (_, job, demand) in &self.heads {
            let queue = &self.queues[demand.0 as usize];
            let wait = self.wait(queue, &reserved, now);
            if stop(*demand, wait.as_ref()) {
                return Some((head, wait));
            }
            let sets = |of: &[SourceSet], into: &mut BTreeMap<_, _>| {
                of.iter().for_each(|set| _ = into.entry(*set).or_insert(job));
            };
            match wait {
                // Freed slots would not let it start, so it reserves nothing.
                None | Some(Wait::Pool(_, Obstacle::Held | Obstacle::TooSmall)) => continue,
                Some(Wait::Pool(..)) => {
                    for &(pool, slots) in &queue.slots {
                        *reserved.slots.entry(pool).or_default() += slots;
                    }
                }
                // This wait can take hours, so its slots are left to others meanwhile.
                Some(Wait::Conflict(_)) => sets(&queue.access.writes, &mut reserved.for_writer),
            }
            sets(&queue.access.reads, &mut reserved.for_reader);
        }
        None
    }

    fn wait(&self, queue: &Queue<T>, reserved: &Reserved<T>, now: Instant) -> Option<Wait<T>> {
        let obstacles = queue.slots.iter().filter_map(|&(pool, slots)| {
            let kept = reserved.slots.get(&pool).copied().unwrap_or(0);
            self.pools[pool].obstacle(slots, kept, now).map(|obstacle| (pool, obstacle))
        });
        match obstacles.min_by_key(|(_, obstacle)| *obstacle as u8) {
            Some((pool, lasting @ (Obstacle::Held | Obstacle::TooSmall))) => {
                Some(Wait::Pool(pool, lasting))
            }
            passing => (self.find_conflict(&queue.access, reserved).map(Wait::Conflict))
                .or(passing.map(|(pool, obstacle)| Wait::Pool(pool, obstacle))),
        }
    }

    fn find_conflict(&self, access: &Access, reserved: &Reserved<T>) -> Option<Conflict<T>> {
        let reads = access.reads.iter().map(|set| (*set, true));
        let mut sets = reads.chain(access.writes.iter().map(|set| (*set, false)));
        sets.find_map(|(sources, is_reader)| {
            let state = self.sets.get(&sources).copied().unwrap_or_default();
            let (running, reserved_by) = match is_reader {
                // Imports that are ready together start together, whatever their ranks. Otherwise a
                // backfill's import would starve while live runs keep the sources busy.
                true if self.just_opened.contains(&sources) => return None,
                true => (state.writers, reserved.for_writer.get(&sources)),
                false => (state.readers, reserved.for_reader.get(&sources)),
            };
            let reserved_by = reserved_by.filter(|_| running == 0).map(|job| (*job).clone());
            (running > 0 || reserved_by.is_some()).then_some(Conflict {
                sources,
                is_reader,
                reserved_by,
            })
        })
    }

    /// The pool that keeps the jobs that ask for `demand` waiting, and how.
    pub fn obstacle(&self, demand: Demand, now: Instant) -> Option<(&Name, Obstacle)> {
        match self.scan(now, |head, _| head == demand)?.1? {
            Wait::Pool(pool, obstacle) => Some((&self.pools[pool].name, obstacle)),
            Wait::Conflict(_) => None,
        }
    }

    /// The sources that keep the jobs that ask for `demand` waiting.
    pub fn conflict(&self, demand: Demand, now: Instant) -> Option<Conflict<T>> {
        match self.scan(now, |head, _| head == demand)?.1? {
            Wait::Pool(..) => None,
            Wait::Conflict(conflict) => Some(conflict),
        }
    }

    /// The earliest time after `now` at which a start rate stops holding back a ready job.
    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        let wanted = self.pools.iter().filter(|pool| pool.wanted_by > 0);
        wanted.filter_map(PoolState::next_start).filter(|at| *at > now).min()
    }

    pub fn used(&self, pool: &str) -> u32 {
        self.pool_indexes.get(pool).map_or(0, |index| self.pools[*index].used)
    }

    /// The ready jobs that want a slot of `pool`, best first.
    pub fn queue(&self, pool: &str) -> Vec<&(Rank, T)> {
        let index = self.pool_indexes.get(pool).copied();
        let wants = |queue: &&Queue<T>| queue.slots.iter().any(|(pool, _)| Some(*pool) == index);
        let mut queue: Vec<_> =
            self.queues.iter().filter(wants).flat_map(|queue| &queue.ready).collect();
        queue.sort();
        queue
    }

    /// The starts that still count against a start rate; they must outlive a restart.
    pub fn recent_starts(&self, now: Instant) -> Vec<(Name, Instant)> {
        let starts = self.pools.iter().flat_map(|pool| {
            let recent = pool.recent_starts.iter().filter(move |at| **at + RATE_WINDOW > now);
            recent.map(|at| (pool.name.clone(), *at))
        });
        starts.collect()
    }

    /// For when the clock has gone back: these would hold up their pools until it returned.
    pub fn forget_starts_after(&mut self, now: Instant) {
        self.pools.iter_mut().for_each(|pool| pool.recent_starts.retain(|start| *start <= now));
    }

    pub fn recall_start(&mut self, pool: &Name, at: Instant) {
        self.pool_mut(pool).recent_starts.push_back(at);
    }
}

/// The head at which a scan stopped, and what is in its way.
type Stop<'a, T> = (&'a (Rank, T, Demand), Option<Wait<T>>);

#[cfg(test)]
mod tests;
