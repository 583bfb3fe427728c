//! Howard's policy iteration on one strongly connected component.
//!
//! A policy picks one input for each node. Each round takes the policy's best cycle, values every
//! node by its path from that cycle, and lets nodes switch to a strictly better input. A cycle that
//! a switch closes has a strictly larger ratio, and without one the values rise, so the rounds end.
//! When no node can switch, the values prove that no cycle has a larger ratio.

use super::{
    Cycle, Deadlock, MAX_COST, Ratio,
    components::{Component, Input},
};

/// `policy` holds an edge's index for each node of the whole graph, and is brought up to date.
pub fn solve(component: &Component, costs: &[i64], policy: &mut [u32]) -> Result<Cycle, Deadlock> {
    let mut rounds = Rounds::new(component, costs, policy);
    let (ratio, root) = loop {
        let (ratio, root) = rounds.best_cycle()?;
        rounds.value(ratio, root);
        if !rounds.improve(ratio) {
            break (ratio, root);
        }
    };
    for (place, &node) in component.nodes.iter().enumerate() {
        policy[node as usize] = rounds.input(place).edge;
    }
    let mut edges: Vec<_> = rounds.around(root).map(|input| input.edge).collect();
    edges.reverse();
    Ok(Cycle { ratio, edges })
}

struct Rounds<'a> {
    component: &'a Component,
    costs: Vec<i64>,
    /// For each node, an index into the component's inputs.
    chosen: Vec<u32>,
    /// A path's cost less ratio × its periods, times the ratio's denominator to keep it whole.
    values: Vec<i128>,
}

impl<'a> Rounds<'a> {
    fn new(component: &'a Component, costs: &[i64], policy: &[u32]) -> Self {
        let Component { nodes, inputs, .. } = component;
        let choose = |(place, &node): (usize, &u32)| {
            let known = inputs.of(place).iter().position(|i| i.edge == policy[node as usize]);
            (inputs.range(place).start + known.unwrap_or(0)) as u32
        };
        Self {
            component,
            costs: nodes.iter().map(|&node| costs[node as usize].clamp(0, MAX_COST)).collect(),
            chosen: nodes.iter().enumerate().map(choose).collect(),
            values: vec![0; nodes.len()],
        }
    }

    fn input(&self, node: usize) -> Input {
        self.component.inputs.items[self.chosen[node] as usize]
    }

    /// The chosen inputs from `root` backwards, once round its cycle.
    fn around(&self, root: usize) -> impl Iterator<Item = Input> {
        std::iter::successors(Some(self.input(root)), move |input| {
            (input.from as usize != root).then(|| self.input(input.from as usize))
        })
    }

    /// The largest ratio among the policy's cycles, and a node on that cycle.
    fn best_cycle(&self) -> Result<(Ratio, usize), Deadlock> {
        let mut walk_of = vec![usize::MAX; self.chosen.len()];
        let mut best: Option<(Ratio, usize)> = None;
        for walk in 0..self.chosen.len() {
            let mut node = walk;
            while walk_of[node] == usize::MAX {
                walk_of[node] = walk;
                node = self.input(node).from as usize;
            }
            if walk_of[node] == walk {
                let ratio = self.ratio(node)?;
                if best.is_none_or(|(largest, _)| ratio > largest) {
                    best = Some((ratio, node));
                }
            }
        }
        best.ok_or(Deadlock)
    }

    fn ratio(&self, root: usize) -> Result<Ratio, Deadlock> {
        let mut ratio = Ratio { cost: 0, periods: 0 };
        for input in self.around(root) {
            ratio.cost += i128::from(self.costs[input.to as usize]);
            ratio.periods += i128::from(input.back);
        }
        if ratio.periods > 0 { Ok(ratio) } else { Err(Deadlock) }
    }

    fn through(&self, input: Input, ratio: Ratio) -> i128 {
        self.values[input.from as usize] - ratio.cost * i128::from(input.back)
    }

    fn own(&self, node: usize, ratio: Ratio) -> i128 {
        ratio.periods * i128::from(self.costs[node])
    }

    /// Values each node by its path from `root`. Nodes whose path starts at a worse cycle are moved
    /// over at once, where plain policy iteration would move them one step a round.
    fn value(&mut self, ratio: Ratio, root: usize) {
        let Component { inputs, outputs, .. } = self.component;
        let mut valued = vec![false; self.chosen.len()];
        let mut kept = outputs.of(root).to_vec();
        let mut others = Vec::new();
        valued[root] = true;
        self.values[root] = 0;
        loop {
            let moved = kept.is_empty();
            let Some(index) = kept.pop().or_else(|| others.pop()) else { return };
            let input = inputs.items[index as usize];
            let node = input.to as usize;
            if valued[node] {
                continue;
            }
            if moved || self.chosen[node] == index {
                valued[node] = true;
                self.chosen[node] = index;
                self.values[node] = self.through(input, ratio) + self.own(node, ratio);
                kept.extend_from_slice(outputs.of(node));
            } else {
                others.push(index);
            }
        }
    }

    /// Lets each node take a strictly better input, and says whether any did.
    fn improve(&mut self, ratio: Ratio) -> bool {
        let inputs = &self.component.inputs;
        let mut improved = false;
        for node in 0..self.chosen.len() {
            let own = self.own(node, ratio);
            for index in inputs.range(node) {
                let value = self.through(inputs.items[index], ratio) + own;
                if value > self.values[node] {
                    self.values[node] = value;
                    self.chosen[node] = index as u32;
                    improved = true;
                }
            }
        }
        improved
    }
}
