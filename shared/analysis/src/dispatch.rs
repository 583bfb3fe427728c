//! The one rule for which ready job gets a slot next, on AWS, on a laptop and in every forecast.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use tidegate_model::{Instant, Millis, Name, Pool};

const RATE_WINDOW: Millis = Millis::seconds(1);

/// A ready job's place in line: the least goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub backfill: bool,
    pub baseline_priority: Reverse<u8>,
    pub latest_start: Instant,
    pub file_order: u32,
}

/// A set of slots that jobs ask for. Only the dispatcher that made it can read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand(u32);

/// Why a ready job cannot start now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Held,
    /// It asks for more than the whole pool.
    TooSmall,
    /// In use, or kept for a better job.
    NoSlot,
    StartRate,
}

#[derive(Clone, Debug)]
struct PoolState {
    name: Name,
    limits: Pool,
    used: u32,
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

/// The ready jobs that ask for the same slots.
#[derive(Clone, Debug)]
struct Line<T> {
    slots: Vec<(usize, u32)>,
    ready: BTreeSet<(Rank, T)>,
}

/// Ready jobs, named by `T`, and the pools that they wait for.
#[derive(Clone, Debug)]
pub struct Dispatcher<T> {
    pools: Vec<PoolState>,
    pool_places: BTreeMap<Name, usize>,
    lines: Vec<Line<T>>,
    demands: BTreeMap<Vec<(Name, u32)>, Demand>,
    /// The best job of each line that has any.
    fronts: BTreeSet<(Rank, T, Demand)>,
}

impl<T> Default for Dispatcher<T> {
    fn default() -> Self {
        Self {
            pools: Vec::new(),
            pool_places: BTreeMap::new(),
            lines: Vec::new(),
            demands: BTreeMap::new(),
            fronts: BTreeSet::new(),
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
    fn pool_place(&mut self, name: &Name) -> usize {
        *self.pool_places.entry(name.clone()).or_insert_with(|| {
            self.pools.push(PoolState {
                name: name.clone(),
                limits: Pool { slots: 0, starts_per_second: None },
                used: 0,
                held: false,
                recent_starts: VecDeque::new(),
            });
            self.pools.len() - 1
        })
    }

    fn pool_mut(&mut self, name: &Name) -> &mut PoolState {
        let place = self.pool_place(name);
        &mut self.pools[place]
    }

    pub fn resize(&mut self, pool: &Name, limits: Pool) {
        self.pool_mut(pool).limits = limits;
    }

    pub fn hold(&mut self, pool: &Name, held: bool) {
        self.pool_mut(pool).held = held;
    }

    pub fn demand(&mut self, uses: &[(Name, u32)]) -> Demand {
        if let Some(demand) = self.demands.get(uses) {
            return *demand;
        }
        let slots = uses.iter().map(|(pool, slots)| (self.pool_place(pool), *slots)).collect();
        let demand = Demand(u32::try_from(self.lines.len()).unwrap_or(u32::MAX));
        self.lines.push(Line { slots, ready: BTreeSet::new() });
        self.demands.insert(uses.to_vec(), demand);
        demand
    }

    pub fn offer(&mut self, demand: Demand, rank: Rank, job: T) {
        self.edit_line(demand, |ready| ready.insert((rank, job)));
    }

    pub fn withdraw(&mut self, demand: Demand, rank: Rank, job: T) {
        self.edit_line(demand, |ready| ready.remove(&(rank, job)));
    }

    fn edit_line(&mut self, demand: Demand, edit: impl FnOnce(&mut BTreeSet<(Rank, T)>) -> bool) {
        let ready = &mut self.lines[demand.0 as usize].ready;
        if let Some((rank, job)) = ready.first().cloned() {
            self.fronts.remove(&(rank, job, demand));
        }
        edit(ready);
        if let Some((rank, job)) = ready.first().cloned() {
            self.fronts.insert((rank, job, demand));
        }
    }

    /// Counts slots that an attempt already holds.
    pub fn occupy(&mut self, demand: Demand) {
        for &(pool, slots) in &self.lines[demand.0 as usize].slots {
            self.pools[pool].used += slots;
        }
    }

    pub fn vacate(&mut self, demand: Demand) {
        for &(pool, slots) in &self.lines[demand.0 as usize].slots {
            self.pools[pool].used = self.pools[pool].used.saturating_sub(slots);
        }
    }

    /// Takes the best job that may start now out of line, and gives it its slots.
    pub fn release(&mut self, now: Instant) -> Option<T> {
        let (rank, job, demand) = self.walk(now, |_, obstacle| obstacle.is_none())?.0.clone();
        self.withdraw(demand, rank, job.clone());
        self.occupy(demand);
        for &(pool, _) in &self.lines[demand.0 as usize].slots {
            let pool = &mut self.pools[pool];
            if pool.limits.starts_per_second.is_some() {
                pool.recent_starts.retain(|start| *start + RATE_WINDOW > now);
                pool.recent_starts.push_back(now);
            }
        }
        Some(job)
    }

    /// Goes through the fronts, best first, until `stop`. A front that has to wait keeps its slots
    /// from worse jobs, so a wide job is not starved; one that no free slot could help keeps none.
    fn walk(
        &self,
        now: Instant,
        stop: impl Fn(Demand, Option<(usize, Obstacle)>) -> bool,
    ) -> Option<Stop<'_, T>> {
        let mut kept = BTreeMap::<usize, u32>::new();
        for front in &self.fronts {
            let slots = &self.lines[front.2.0 as usize].slots;
            let obstacles = slots.iter().filter_map(|&(pool, slots)| {
                let kept = kept.get(&pool).copied().unwrap_or(0);
                self.pools[pool].obstacle(slots, kept, now).map(|obstacle| (pool, obstacle))
            });
            let worst = obstacles.min_by_key(|(_, obstacle)| *obstacle as u8);
            if stop(front.2, worst) {
                return Some((front, worst));
            }
            if matches!(worst, Some((_, Obstacle::NoSlot | Obstacle::StartRate))) {
                slots.iter().for_each(|&(pool, slots)| *kept.entry(pool).or_default() += slots);
            }
        }
        None
    }

    /// What keeps the jobs that ask for `demand` waiting, and in which pool.
    pub fn obstacle(&self, demand: Demand, now: Instant) -> Option<(&Name, Obstacle)> {
        let (pool, obstacle) = self.walk(now, |front, _| front == demand)?.1?;
        Some((&self.pools[pool].name, obstacle))
    }

    /// The earliest time after `now` at which a start rate stops holding back a ready job.
    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        let wanted = self.fronts.iter().flat_map(|front| &self.lines[front.2.0 as usize].slots);
        wanted.filter_map(|&(pool, _)| self.pools[pool].next_start()).filter(|at| *at > now).min()
    }

    pub fn used(&self, pool: &str) -> u32 {
        self.pool_places.get(pool).map_or(0, |place| self.pools[*place].used)
    }

    /// The ready jobs that want a slot of `pool`, best first.
    pub fn queue(&self, pool: &str) -> Vec<&(Rank, T)> {
        let place = self.pool_places.get(pool).copied();
        let wants = |line: &&Line<T>| line.slots.iter().any(|(pool, _)| Some(*pool) == place);
        let mut queue: Vec<_> =
            self.lines.iter().filter(wants).flat_map(|line| &line.ready).collect();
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

    pub fn recall_start(&mut self, pool: &Name, at: Instant) {
        self.pool_mut(pool).recent_starts.push_back(at);
    }
}

/// The front at which a walk stopped, and what is in its way.
type Stop<'a, T> = (&'a (Rank, T, Demand), Option<(usize, Obstacle)>);

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant(0);

    fn dispatcher(pools: &[(&str, u32)]) -> Dispatcher<&'static str> {
        let pool =
            |&(name, slots): &(&str, u32)| (name.into(), Pool { slots, starts_per_second: None });
        Dispatcher::new(&pools.iter().map(pool).collect())
    }

    fn offer(
        to: &mut Dispatcher<&'static str>,
        job: &'static str,
        place: u32,
        uses: &[(&str, u32)],
    ) -> Demand {
        let uses: Vec<_> = uses.iter().map(|&(pool, slots)| (pool.into(), slots)).collect();
        let demand = to.demand(&uses);
        to.offer(demand, Rank { file_order: place, ..Rank::default() }, job);
        demand
    }

    #[test]
    fn a_cpu_job_runs_beside_a_warehouse_job_instead_of_its_twin() {
        let mut pools = dispatcher(&[("cpu", 1), ("default", 3), ("warehouse", 1)]);
        offer(&mut pools, "train", 0, &[("cpu", 1), ("default", 1)]);
        let twin = offer(&mut pools, "score", 1, &[("cpu", 1), ("default", 1)]);
        offer(&mut pools, "load", 2, &[("default", 1), ("warehouse", 1)]);
        assert_eq!([(); 3].map(|()| pools.release(NOW)), [Some("train"), Some("load"), None]);
        assert_eq!(pools.obstacle(twin, NOW), Some((&"cpu".into(), Obstacle::NoSlot)));
    }

    #[test]
    fn a_job_that_can_never_fit_keeps_no_slot() {
        let mut pools = dispatcher(&[("default", 2)]);
        let huge = offer(&mut pools, "huge", 0, &[("default", 3)]);
        offer(&mut pools, "small", 1, &[("default", 1)]);
        assert_eq!(pools.release(NOW), Some("small"));
        assert_eq!(pools.obstacle(huge, NOW), Some((&"default".into(), Obstacle::TooSmall)));
    }

    #[test]
    fn a_start_rate_holds_in_any_one_second() {
        let mut pools = dispatcher(&[]);
        pools.resize(&"api".into(), Pool { slots: 9, starts_per_second: Some(2) });
        for (job, place) in ["a", "b", "c", "d"].into_iter().zip(0..) {
            offer(&mut pools, job, place, &[("api", 1)]);
        }
        let starts = [0, 600, 999, 1000, 1599, 1600].map(|at| pools.release(Instant(at)));
        assert_eq!(starts, [Some("a"), Some("b"), None, Some("c"), None, Some("d")]);
    }
}
