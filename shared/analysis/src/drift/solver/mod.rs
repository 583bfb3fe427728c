//! The largest ratio of cost to periods looked back over a graph's cycles, in exact arithmetic.
//!
//! Nothing here recurses, so depth is no limit.

mod components;
mod howard;

use std::cmp::Ordering;

use components::Component;

/// Costs are cut to this (about 35 years in milliseconds), so that no sum or product overflows.
pub const MAX_COST: i64 = 1 << 40;

/// `to` needs `from`, `back` periods earlier. One edge may look ahead; a whole cycle may not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub back: i32,
}

/// An exact fraction. `periods` is positive.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub cost: i128,
    pub periods: i128,
}

impl Ratio {
    pub fn whole(cost: i64) -> Self {
        Self { cost: cost.into(), periods: 1 }
    }

    pub fn as_f64(self) -> f64 {
        self.cost as f64 / self.periods as f64
    }
}

impl Ord for Ratio {
    fn cmp(&self, other: &Self) -> Ordering {
        debug_assert!(self.periods > 0 && other.periods > 0);
        (self.cost * other.periods).cmp(&(other.cost * self.periods))
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

#[derive(Debug, PartialEq)]
pub struct Cycle {
    pub ratio: Ratio,
    /// Indexes of the edges, each leading to where the next begins.
    pub edges: Vec<u32>,
}

/// A cycle that does not look back, so that its nodes would wait for each other for ever.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("a cycle does not look back")]
pub struct Deadlock;

/// The input that each node last waited for longest. Kept between solves, it makes them quick.
#[derive(Clone, Debug, Default)]
pub struct Policy(Vec<u32>);

/// The shape of a graph, ready to be solved for any costs.
pub struct Solver {
    nodes: usize,
    components: Vec<Component>,
}

impl Solver {
    /// Only the edges whose index passes `keep` count.
    pub fn new(nodes: usize, edges: &[Edge], keep: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<_> =
            (0..).zip(edges.iter().copied()).filter(|(index, _)| keep(*index as usize)).collect();
        Self { nodes, components: components::split(nodes, &kept) }
    }

    /// The nodes of each strongly connected component that holds a cycle.
    pub fn components(&self) -> impl Iterator<Item = &[u32]> {
        self.components.iter().map(|component| &component.nodes[..])
    }

    /// The critical cycle of each of [`Self::components`], given every node's cost.
    pub fn solve(&self, costs: &[i64], policy: &mut Policy) -> Result<Vec<Cycle>, Deadlock> {
        policy.0.resize(self.nodes, u32::MAX);
        self.components.iter().map(|part| howard::solve(part, costs, &mut policy.0)).collect()
    }
}
