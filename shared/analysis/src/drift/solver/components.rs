//! Cuts a graph into the strongly connected components that hold a cycle.

use std::ops::Range;

use super::Edge;

const UNSEEN: u32 = u32::MAX;

/// Items in one array, grouped by a dense key and otherwise in their given order.
pub struct Grouped<T> {
    starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Grouped<T> {
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 1];
        for (key, _) in pairs.clone() {
            starts[key as usize + 1] += 1;
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        let mut next = starts.clone();
        let mut items = vec![T::default(); starts[keys] as usize];
        for (key, item) in pairs {
            items[next[key as usize] as usize] = item;
            next[key as usize] += 1;
        }
        Self { starts, items }
    }

    pub fn range(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    pub fn of(&self, key: usize) -> &[T] {
        &self.items[self.range(key)]
    }
}

/// An edge between two nodes of a component, by their places in it.
#[derive(Clone, Copy, Default)]
pub struct Input {
    pub from: u32,
    pub to: u32,
    pub back: i32,
    /// Its index in the whole graph.
    pub edge: u32,
}

pub struct Component {
    /// In the order of one run, so that a single sweep carries a change to the run's end.
    pub nodes: Vec<u32>,
    pub inputs: Grouped<Input>,
    /// Indexes into `inputs.items`, by the node that they come from.
    pub outputs: Grouped<u32>,
}

pub fn split(nodes: usize, edges: &[(u32, Edge)]) -> Vec<Component> {
    let (count, label) = strongly_connected(nodes, edges.iter().map(|(_, e)| (e.from, e.to)));
    let order = run_order(nodes, edges);
    let members = Grouped::new(count, order.iter().map(|&node| (label[node as usize], node)));
    let mut place = vec![0; nodes];
    for component in 0..count {
        for (index, &node) in members.of(component).iter().enumerate() {
            place[node as usize] = index as u32;
        }
    }
    let inner = edges.iter().filter(|(_, e)| label[e.from as usize] == label[e.to as usize]);
    let inner = inner.map(|&(edge, Edge { from, to, back })| {
        let input = Input { from: place[from as usize], to: place[to as usize], back, edge };
        (label[to as usize], input)
    });
    let inner = Grouped::new(count, inner);
    let cyclic = (0..count).filter(|&component| !inner.of(component).is_empty());
    cyclic.map(|component| assemble(members.of(component), inner.of(component))).collect()
}

fn assemble(nodes: &[u32], inputs: &[Input]) -> Component {
    let inputs = Grouped::new(nodes.len(), inputs.iter().map(|input| (input.to, *input)));
    let outputs = inputs.items.iter().zip(0..).map(|(input, index)| (input.from, index));
    Component { nodes: nodes.to_vec(), outputs: Grouped::new(nodes.len(), outputs), inputs }
}

/// Every node, after its inputs of the same period as far as that is possible.
fn run_order(nodes: usize, edges: &[(u32, Edge)]) -> Vec<u32> {
    let within = edges.iter().filter(|(_, e)| e.back == 0).map(|(_, e)| (e.from, e.to));
    let dependants = Grouped::new(nodes, within);
    let mut waits = vec![0_u32; nodes];
    for &to in &dependants.items {
        waits[to as usize] += 1;
    }
    let mut order: Vec<_> = (0..nodes as u32).filter(|&node| waits[node as usize] == 0).collect();
    let mut done = 0;
    while let Some(&node) = order.get(done) {
        done += 1;
        for &to in dependants.of(node as usize) {
            waits[to as usize] -= 1;
            if waits[to as usize] == 0 {
                order.push(to);
            }
        }
    }
    order.extend((0..nodes as u32).filter(|&node| waits[node as usize] > 0));
    order
}

/// Tarjan's algorithm: how many components there are, and each node's.
pub fn strongly_connected(
    nodes: usize,
    edges: impl Iterator<Item = (u32, u32)> + Clone,
) -> (usize, Vec<u32>) {
    let next = Grouped::new(nodes, edges);
    let (mut found, mut low) = (vec![UNSEEN; nodes], vec![0; nodes]);
    let mut label = vec![UNSEEN; nodes];
    let (mut clock, mut count) = (0, 0);
    let (mut open, mut path) = (Vec::new(), Vec::new());
    for root in 0..nodes {
        if found[root] == UNSEEN {
            path.push((root, 0));
        }
        while let Some((node, tried)) = path.pop() {
            if tried == 0 {
                (found[node], low[node]) = (clock, clock);
                clock += 1;
                open.push(node);
            }
            if let Some(&to) = next.of(node).get(tried) {
                path.push((node, tried + 1));
                if found[to as usize] == UNSEEN {
                    path.push((to as usize, 0));
                } else if label[to as usize] == UNSEEN {
                    low[node] = low[node].min(found[to as usize]);
                }
            } else if low[node] == found[node] {
                let first = open.iter().rposition(|&member| member == node).unwrap_or(0);
                open.drain(first..).for_each(|member| label[member] = count);
                count += 1;
            } else if let Some(&(parent, _)) = path.last() {
                low[parent] = low[parent].min(low[node]);
            }
        }
    }
    (count as usize, label)
}
