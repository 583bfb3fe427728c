//! Places pipelines one by one, each as early as it can be without raising a peak.

use std::cmp::Reverse;

use tidegate_model::Millis;

use super::{grid::Grid, profile::Profile};
use crate::graph::Graph;

/// The most that a pipeline is delayed to flatten the load.
const MAX_OFFSET: Millis = Millis::hours(6);
const MAX_CANDIDATES: i64 = 72;

/// The pipelines to move, by place, and by how much.
pub fn propose(grid: &Grid, graph: &Graph, profiles: &[Profile]) -> Vec<(usize, Millis)> {
    let steps = grid.cycle.steps();
    let mut demand = vec![vec![0_u32; steps]; grid.demand.len()];
    // No offset brings a pool's peak below that of one pipeline alone.
    let mut peaks = vec![0; grid.demand.len()];
    for (pool, footprint) in grid.footprints.iter().flatten() {
        peaks[*pool] = footprint.iter().map(|(_, slots)| *slots).fold(peaks[*pool], u32::max);
    }
    let mut places: Vec<_> = (0..profiles.len()).collect();
    places.sort_by_key(|place| {
        let busy: usize = grid.footprints[*place].values().map(Vec::len).sum();
        (profiles[*place].slack, Reverse(busy))
    });
    let mut moves = Vec::new();
    for place in places {
        let peak_with = |pool: usize, shift: usize| {
            let cells = grid.footprints[place][&pool].iter();
            let sums = cells
                .map(|(step, slots)| demand[pool][(step + shift) % steps].saturating_add(*slots));
            sums.fold(peaks[pool], u32::max)
        };
        let rise = |shift: &usize| {
            let pools = grid.footprints[place].keys();
            pools.map(|pool| u64::from(peak_with(*pool, *shift) - peaks[*pool])).sum::<u64>()
        };
        let period = graph.pipelines[place].schedule.mean_period();
        let shift = best(shifts(period, profiles[place].slack, grid.cycle.step), rise);
        for (&pool, footprint) in &grid.footprints[place] {
            for (step, slots) in footprint {
                let cell = &mut demand[pool][(step + shift) % steps];
                *cell = cell.saturating_add(*slots);
                peaks[pool] = peaks[pool].max(*cell);
            }
        }
        moves.extend((shift > 0).then(|| (place, grid.cycle.step * shift as i64)));
    }
    moves.sort_unstable();
    moves
}

/// The first shift with the least rise.
fn best(shifts: impl Iterator<Item = usize>, rise: impl Fn(&usize) -> u64) -> usize {
    let mut best = (u64::MAX, 0);
    for shift in shifts {
        best = best.min((rise(&shift), shift));
        if best.0 == 0 {
            break;
        }
    }
    best.1
}

/// Round offsets within `slack`, in steps of the grid.
fn shifts(period: Millis, slack: Millis, step: Millis) -> impl Iterator<Item = usize> {
    let limit = slack.min(MAX_OFFSET).min(period - Millis(1));
    let strides = [5, 15, 60, 300].map(Millis::seconds).into_iter();
    let mut strides = strides.filter(|stride| *stride >= step && *stride * MAX_CANDIDATES >= limit);
    let stride = strides.next().unwrap_or(step);
    (0..=limit.0 / stride.0).map(move |count| (count * stride.0 / step.0) as usize)
}
