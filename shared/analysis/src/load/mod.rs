//! All schedules played over their common cycle: the demand on each pool, the pipelines that
//! coincide at its peaks, and offsets that lower them.

mod cycle;
mod grid;
mod offsets;
mod profile;

use tidegate_model::{Instant, Millis, Name, Project};

use self::{cycle::Cycle, grid::Grid};
use crate::{
    graph::{Graph, Node},
    volume::Volume,
};

#[derive(Debug)]
pub struct Load {
    /// Where the stretch that was played starts.
    pub from: Instant,
    pub cycle: Millis,
    /// False if the schedules do not repeat within five weeks, which were played instead.
    pub repeats: bool,
    /// Runs that come closer than this may count as coinciding.
    pub resolution: Millis,
    pub pools: Vec<PoolLoad>,
    /// Empty if no offsets were found that lower a peak.
    pub offsets: Vec<Offset>,
}

#[derive(Debug)]
pub struct PoolLoad {
    pub pool: Name,
    pub slots: u32,
    /// The slots wanted in each step of the cycle, with every run going as it would alone.
    pub demand: Vec<u32>,
    pub mean: f64,
    pub peak: u32,
    pub peak_with_offsets: u32,
    /// Highest first.
    pub collisions: Vec<Collision>,
}

/// Pipelines whose runs use one pool at the same time.
#[derive(Debug)]
pub struct Collision {
    pub pipelines: Vec<Name>,
    pub demand: u32,
    pub first_at: Instant,
    /// In one cycle.
    pub times: u32,
    /// The time from one to the next, if it is always the same.
    pub every: Option<Millis>,
}

#[derive(Debug)]
pub struct Offset {
    pub pipeline: Name,
    pub later_by: Millis,
    /// The `start_after` that has this effect, without any `spread`.
    pub start_after: Millis,
}

/// Plays the cycle that starts at `from`. Manual pipelines have no part in it.
pub fn load(
    project: &Project,
    graph: &Graph,
    cost: &dyn Fn(Node) -> Volume,
    from: Instant,
) -> Load {
    let cycle = Cycle::common(graph, from);
    let mut delays: Vec<_> =
        graph.pipelines.iter().map(|it| profile::opening_delay(it, from)).collect();
    let profiles = profile::profiles(project, graph, cost, &delays, from);
    let grid = Grid::new(project, graph, &profiles, cycle);

    let shifts = offsets::propose(&grid, graph, &profiles);
    let mut offsets = Vec::new();

    for (place, later_by) in shifts {
        delays[place] = profiles[place].first_start + later_by;
        let pipeline = graph.pipelines[place].name.clone();
        offsets.push(Offset { pipeline, later_by, start_after: delays[place] });
    }
    // The search is a heuristic, so its proposal is simulated and dropped unless it helps.
    let moved = profile::profiles(project, graph, cost, &delays, from);
    let before = grid.peaks();
    let mut after = Grid::new(project, graph, &moved, cycle).peaks();
    if before == after || before.iter().zip(&after).any(|(before, after)| after > before) {
        offsets.clear();
        after.clone_from(&before);
    }

    let pool_load = |(place, (pool, size)): (usize, (&Name, &tidegate_model::Pool))| PoolLoad {
        pool: pool.clone(),
        slots: size.slots,
        demand: grid.demand[place].clone(),
        mean: grid.slot_time[place].0 as f64 / cycle.length.0 as f64,
        peak: before[place],
        peak_with_offsets: after[place],
        collisions: grid.collisions(graph, place),
    };
    let pools = project.pools.iter().enumerate().map(pool_load).collect();
    Load {
        from,
        cycle: cycle.length,
        repeats: cycle.repeats,
        resolution: cycle.step,
        pools,
        offsets,
    }
}
