//! How many attempts one job of the definitions stands for in each period: one for each shard from
//! a list, and more again where `redo_last` redoes it.

use std::collections::{BTreeMap, BinaryHeap};

use tidegate_model::{Job, Millis, Name, Pool, graph::Lists};

use crate::graph::{Graph, Node};

/// What is expected of one job of the definitions in one run.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    /// Of one attempt.
    pub cost: Millis,
    /// 1, unless its shards come from a list.
    pub shards: u32,
}

/// The shards of one placeholder in its pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shards {
    pub count: u32,
    /// How many of them the pools let run at once.
    pub at_once: u32,
}

impl Shards {
    pub fn new(job: &Job, count: u32, pools: &BTreeMap<Name, Pool>) -> Self {
        let fit =
            job.uses.iter().filter_map(|(pool, slots)| pools.get(pool)?.slots.checked_div(*slots));
        let count = count.max(1);
        Self { count, at_once: fit.fold(count, u32::min).max(1) }
    }

    /// How long they all take, if one takes `cost`.
    pub fn duration(self, cost: Millis) -> Millis {
        cost * self.count.div_ceil(self.at_once).into()
    }
}

/// For each node, how often `redo_last` has it redone for each new period.
pub fn redone(graph: &Graph) -> Vec<u16> {
    redone_by(graph, |_| true)
}

/// As [`redone`], counting only the `redo_last` of the pipelines at some places.
pub fn redone_by(graph: &Graph, is_cause: impl Fn(usize) -> bool) -> Vec<u16> {
    let mut times = vec![0; graph.len()];
    let causes = graph.nodes().filter(|node| graph.job(*node).redo_last > 0);
    let causes = causes.filter(|node| is_cause(graph.locate(*node).0));
    let mut pending: BinaryHeap<_> = causes.map(|it| (graph.job(it).redo_last, it)).collect();
    if pending.is_empty() {
        return times;
    }
    let edges = graph
        .nodes()
        .flat_map(|to| graph.inputs(to).iter().map(move |it| (it.from.0, (to, it.back))));
    let dependants = Lists::<(Node, u16)>::new(graph.len(), Vec::from_iter(edges).into_iter());
    while let Some((count, node)) = pending.pop() {
        if count > times[node.index()] {
            times[node.index()] = count;
            let next = dependants.of(node.index()).iter();
            pending.extend(next.map(|(to, back)| (count.saturating_sub(*back), *to)));
        }
    }
    // One more attempt serves all the periods that are redone.
    for node in graph.nodes().filter(|node| graph.job(*node).coalesces()) {
        times[node.index()] = times[node.index()].min(1);
    }
    times
}
