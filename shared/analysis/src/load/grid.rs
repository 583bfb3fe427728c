//! Demand in each step of the cycle. Work that runs past the cycle's end wraps around to its start.

use std::{cmp::Reverse, collections::BTreeMap};

use tidegate_model::{Calendar, Millis, Pipeline, Project};

use super::{
    Collision,
    cycle::Cycle,
    profile::{Profile, opening_delay},
};
use crate::graph::Graph;

const MAX_COLLISIONS: usize = 5;
/// How many local peaks are looked at to find them.
const MAX_LOCAL_PEAKS: usize = 200;

/// One pipeline's demand on one pool, as (step, slots) in order. A step with no slots lies in a
/// pause within a run.
pub type Footprint = Vec<(usize, u32)>;

pub struct Grid {
    pub cycle: Cycle,
    /// By pipeline, then by pool.
    pub footprints: Vec<BTreeMap<usize, Footprint>>,
    /// By pool, then by step.
    pub demand: Vec<Vec<u32>>,
    /// By pool: slots times time, over the cycle.
    pub slot_time: Vec<Millis>,
}

impl Grid {
    pub fn new(project: &Project, graph: &Graph, profiles: &[Profile], cycle: Cycle) -> Self {
        let mut demand = vec![vec![0_u32; cycle.steps()]; project.pools.len()];
        let mut slot_time = vec![Millis::ZERO; project.pools.len()];
        let mut footprints = vec![BTreeMap::new(); profiles.len()];
        for (place, pipeline) in graph.pipelines.iter().enumerate().filter(|(_, each)| !each.manual)
        {
            let ends = period_ends(pipeline, cycle);
            for (&pool, changes) in &profiles[place].changes {
                let footprint = footprint(changes, &ends, cycle);
                for &(step, slots) in &footprint {
                    demand[pool][step] = demand[pool][step].saturating_add(slots);
                }
                let one_run: Millis = changes.iter().map(|(at, change)| *at * -change).sum();
                slot_time[pool] += one_run * ends.len() as i64;
                footprints[place].insert(pool, footprint);
            }
        }
        Self { cycle, footprints, demand, slot_time }
    }

    pub fn peaks(&self) -> Vec<u32> {
        self.demand.iter().map(|demand| demand.iter().copied().max().unwrap_or(0)).collect()
    }

    /// The different sets of pipelines that meet at the pool's highest local peaks.
    pub fn collisions(&self, graph: &Graph, pool: usize) -> Vec<Collision> {
        let mut found: Vec<Collision> = Vec::new();
        for step in local_peaks(&self.demand[pool]) {
            let busy =
                |place: &usize| self.slots(*place, pool, step).is_some_and(|slots| slots > 0);
            let places: Vec<_> = (0..self.footprints.len()).filter(busy).collect();
            let pipelines: Vec<_> =
                places.iter().map(|at| graph.pipelines[*at].name.clone()).collect();
            if places.len() < 2 || found.iter().any(|known| known.pipelines == pipelines) {
                continue;
            }
            let (times, every) = self.overlaps(&places, pool);
            // The tail of a larger collision is not one of its own.
            let covers = |known: &Collision| {
                known.times >= times && pipelines.iter().all(|name| known.pipelines.contains(name))
            };
            if !found.iter().any(covers) {
                found.push(Collision {
                    pipelines,
                    demand: self.demand[pool][step],
                    first_at: self.cycle.from + self.cycle.step * step as i64,
                    times,
                    every,
                });
            }
            if found.len() == MAX_COLLISIONS {
                break;
            }
        }
        found
    }

    fn slots(&self, pipeline: usize, pool: usize, step: usize) -> Option<u32> {
        let footprint = self.footprints[pipeline].get(&pool)?;
        footprint.binary_search_by_key(&step, |(step, _)| *step).ok().map(|at| footprint[at].1)
    }

    /// How often all of `pipelines` are under way at once, and how far apart if that is regular.
    fn overlaps(&self, pipelines: &[usize], pool: usize) -> (u32, Option<Millis>) {
        let steps = self.cycle.steps();
        let met = |step| pipelines.iter().all(|place| self.slots(*place, pool, step).is_some());
        let met: Vec<_> = (0..steps).map(met).collect();
        let begins = |step: &usize| met[*step] && !met[(step + steps - 1) % steps];
        let starts: Vec<_> = (0..steps).filter(begins).collect();
        let times = starts.len().max(1);
        let regular = self.cycle.repeats
            && !starts.is_empty()
            && starts.windows(2).all(|pair| (pair[1] - pair[0]) * times == steps);
        (times as u32, regular.then(|| Millis(self.cycle.length.0 / times as i64)))
    }
}

/// Where in the cycle each run's profile is laid down.
fn period_ends(pipeline: &Pipeline, Cycle { from, length, .. }: Cycle) -> Vec<Millis> {
    let calendar = Calendar::new(pipeline.schedule.clone());
    if pipeline.business_start.is_none() {
        let ends = calendar.overlapping(from - Millis(1), from + length).map(|it| it.end - from);
        return ends.filter(|end| *end < length).collect();
    }
    // Each period has a delay of its own, and the profile already holds that of the first.
    let delay = opening_delay(pipeline, from);
    let due = calendar.overlapping(pipeline.due_until(from - Millis(1)), from + length);
    let opens = due.map(|period| pipeline.opens(period) - from).filter(|opens| *opens < length);
    opens.map(|opens| Millis((opens - delay).0.rem_euclid(length.0))).collect()
}

/// The steps at which demand has stopped rising, highest and then earliest first.
fn local_peaks(demand: &[u32]) -> Vec<usize> {
    let before = |step: usize| if step == 0 { 0 } else { demand[step - 1] };
    let mut rises: Vec<_> =
        (0..demand.len()).filter(|step| demand[*step] > before(*step)).collect();
    rises.sort_by_key(|step| Reverse(demand[*step]));
    rises.truncate(MAX_LOCAL_PEAKS);
    rises
}

/// One run's most slots in each step, laid down once for each period's end.
fn footprint(changes: &[(Millis, i64)], ends: &[Millis], cycle: Cycle) -> Footprint {
    let steps = cycle.steps();
    let shape = shape(changes, cycle);
    let mut all = vec![None::<u32>; steps];
    for end in ends {
        for &(step, slots) in &shape {
            let cell = &mut all[((end.0 / cycle.step.0) as usize + step) % steps];
            *cell = Some(cell.unwrap_or(0).saturating_add(slots));
        }
    }
    all.into_iter().enumerate().filter_map(|(step, slots)| Some((step, slots?))).collect()
}

/// A run that is longer than the cycle is folded onto it, so the work is bounded.
fn shape(changes: &[(Millis, i64)], cycle: Cycle) -> Footprint {
    let size = cycle.step.0;
    let steps = cycle.steps() as i64;
    let mut stretches = Vec::<(i64, i64, i64)>::new();
    let mut level = 0;
    for pair in changes.windows(2) {
        level += pair[0].1;
        if pair[0].0 == pair[1].0 {
            continue;
        }
        let mut first = pair[0].0.0 / size;
        let last = (pair[1].0.0 - 1) / size;
        // Two stretches that share a step count there as the higher of them.
        if let Some(previous) = stretches.last_mut().filter(|previous| previous.1 == first) {
            let shared = (first, first, previous.2.max(level));
            previous.1 -= 1;
            stretches.push(shared);
            first += 1;
        }
        stretches.extend((first <= last).then_some((first, last, level)));
    }
    let mut shape = BTreeMap::<usize, u32>::new();
    for (first, last, level) in stretches {
        for step in first..=last.min(first + steps - 1) {
            let slots = u32::try_from(level * ((last - step) / steps + 1)).unwrap_or(u32::MAX);
            let cell = shape.entry(step.rem_euclid(steps) as usize).or_default();
            *cell = cell.saturating_add(slots);
        }
    }
    shape.into_iter().collect()
}
