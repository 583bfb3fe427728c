//! The graph algorithms that every crate shares: order, components, cycles and reachability.
//!
//! None of them recurses, since a chain of jobs can be 100,000 long. Their results depend only on
//! the numbering of the nodes and the order of the edges.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

/// A list for each key from 0 up, all in one allocation. Items keep the order they were given in.
#[derive(Clone, Debug)]
pub struct Lists<T> {
    starts: Vec<u32>,
    pub items: Vec<T>,
}

/// A directed graph: for each node, the nodes that its edges lead to.
pub type Adjacency = Lists<u32>;

impl<T: Copy> Lists<T> {
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 1];
        let mut items = Vec::new();
        for (key, item) in pairs.clone() {
            starts[key as usize + 1] += 1;
            items.push(item);
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        let mut next = starts.clone();
        for (key, item) in pairs {
            items[next[key as usize] as usize] = item;
            next[key as usize] += 1;
        }
        Self { starts, items }
    }

    pub fn key_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where the key's list lies in `items`.
    pub fn range(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    pub fn of(&self, key: usize) -> &[T] {
        &self.items[self.range(key)]
    }
}

/// Which node a topological order takes next when several are ready.
#[derive(Clone, Copy)]
pub enum Ties {
    FirstReady,
    /// Keeps the nodes' own order as far as the edges allow.
    LowestNumber,
}

/// Orders the nodes so that every edge leads forwards. The second list has the nodes that cannot
/// be ordered, because they lie on or after a cycle.
pub fn topological_order(graph: &Adjacency, ties: Ties) -> (Vec<u32>, Vec<u32>) {
    let nodes = 0..graph.key_count() as u32;
    let mut unmet = vec![0_u32; nodes.len()];
    graph.items.iter().for_each(|&to| unmet[to as usize] += 1);
    let mut ready: VecDeque<_> = nodes.clone().filter(|&node| unmet[node as usize] == 0).collect();
    let mut order = Vec::new();
    while let Some(node) = ready.pop_front() {
        order.push(node);
        for &to in graph.of(node as usize) {
            unmet[to as usize] -= 1;
            match (unmet[to as usize], ties) {
                (0, Ties::FirstReady) => ready.push_back(to),
                (0, Ties::LowestNumber) => ready.insert(ready.partition_point(|&n| n < to), to),
                _ => {}
            }
        }
    }
    (order, nodes.filter(|&node| unmet[node as usize] > 0).collect())
}

/// The number of strongly connected components, and each node's, by Tarjan's algorithm.
pub fn strongly_connected(graph: &Adjacency) -> (usize, Vec<u32>) {
    const UNSEEN: u32 = u32::MAX;
    let mut found = vec![UNSEEN; graph.key_count()];
    let mut low = found.clone();
    let mut component = found.clone();
    let mut clock = 0;
    let mut count = 0;
    let mut open = Vec::new();
    for root in 0..graph.key_count() {
        // Each node on the path, with how many of its edges have been tried.
        let mut path = Vec::from_iter((found[root] == UNSEEN).then_some((root, 0)));
        while let Some((node, tried)) = path.pop() {
            if tried == 0 {
                found[node] = clock;
                low[node] = clock;
                clock += 1;
                open.push(node);
            }
            if let Some(&to) = graph.of(node).get(tried) {
                path.push((node, tried + 1));
                if found[to as usize] == UNSEEN {
                    path.push((to as usize, 0));
                } else if component[to as usize] == UNSEEN {
                    low[node] = low[node].min(found[to as usize]);
                }
            } else if low[node] == found[node] {
                let first = open.iter().rposition(|&member| member == node).unwrap_or(0);
                open.drain(first..).for_each(|member| component[member] = count);
                count += 1;
            } else if let Some(&(parent, _)) = path.last() {
                low[parent] = low[parent].min(low[node]);
            }
        }
    }
    (count as usize, component)
}

/// Cycles that share no node, each as its edges in order. There is one if the graph has any cycle.
pub fn disjoint_cycles<E: Copy>(edges: &Lists<E>, target: impl Fn(E) -> usize) -> Vec<Vec<E>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        /// At this index of the path.
        OnPath(usize),
        Done,
    }
    let mut marks = vec![Mark::New; edges.key_count()];
    let mut cycles = Vec::new();
    for root in 0..marks.len() {
        if marks[root] != Mark::New {
            continue;
        }
        marks[root] = Mark::OnPath(0);
        let mut path = vec![(root, 0)];
        while let Some((node, tried)) = path.last_mut() {
            let Some(next) = edges.of(*node).get(*tried).copied().map(&target) else {
                marks[*node] = Mark::Done;
                path.pop();
                continue;
            };
            *tried += 1;
            match marks[next] {
                Mark::New => {
                    marks[next] = Mark::OnPath(path.len());
                    path.push((next, 0));
                }
                Mark::OnPath(start) => {
                    path[start..].iter().for_each(|&(node, _)| marks[node] = Mark::Done);
                    let cycle = path.drain(start..).map(|(node, tried)| edges.of(node)[tried - 1]);
                    cycles.push(cycle.collect());
                }
                Mark::Done => {}
            }
        }
    }
    cycles
}

/// `starts`, and every node that `next` leads to from them in any number of steps.
pub fn reachable<N: Copy + Ord, I: IntoIterator<Item = N>>(
    starts: impl IntoIterator<Item = N>,
    mut next: impl FnMut(N) -> I,
) -> BTreeSet<N> {
    let mut seen = BTreeSet::from_iter(starts);
    let mut pending = Vec::from_iter(seen.iter().copied());
    while let Some(node) = pending.pop() {
        pending.extend(next(node).into_iter().filter(|next| seen.insert(*next)));
    }
    seen
}
