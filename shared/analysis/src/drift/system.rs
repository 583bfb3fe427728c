//! A set of jobs that all wait for each other over time, ready to be solved.

use std::{collections::BTreeMap, sync::Arc};

use tidegate_model::graph::{Lists, strongly_connected};

use super::{
    network::{Bundle, Network},
    solver::{Deadlock, Policy, Ratio, Solver},
    unroll::{self, Layout},
};

/// A pipeline's λ in milliseconds, and the wires of a cycle that sets it.
#[derive(Clone)]
pub struct Critical {
    pub lambda: Ratio,
    pub wires: Arc<[u32]>,
}

/// By the place of each pipeline that has a job on a cycle.
pub type Criticals = BTreeMap<usize, Critical>;

pub struct System {
    pub layout: Layout,
    pub criticals: Criticals,
    solver: Solver,
    policy: Policy,
}

/// A project's systems, and the pipelines whose cycles across schedules had to be left out.
#[derive(Default)]
pub struct Systems {
    pub all: Vec<System>,
    pub incomplete: Vec<usize>,
}

impl Systems {
    pub fn find(network: &Network, costs: &[i64]) -> Self {
        let mut systems = Self::default();
        let wires: Vec<_> = (0..network.wires.len() as u32).collect();
        let mut within_schedules = Vec::new();
        for wires in cyclic_groups(network, &wires) {
            if !systems.add(network, &wires, costs) {
                let ends = wires.iter().map(|&wire| network.wires[wire as usize].to);
                systems.incomplete.extend(ends.map(|node| network.place(node)));
                let plain = |wire: &u32| unroll::one_schedule(network, *wire);
                within_schedules.extend(wires.into_iter().filter(plain));
            }
        }
        if !within_schedules.is_empty() {
            for wires in cyclic_groups(network, &within_schedules) {
                systems.add(network, &wires, costs);
            }
        }
        systems.incomplete.sort_unstable();
        systems.incomplete.dedup();
        systems
    }

    /// Says whether the cycles of these wires could be laid out and solved.
    fn add(&mut self, network: &Network, wires: &[u32], costs: &[i64]) -> bool {
        let Some(layout) = unroll::lay_out(network, wires) else { return false };
        let solver = Solver::new(layout.nodes.len(), &layout.edges, |_| true);
        let mut policy = Policy::default();
        let cost = |node: u32| costs[node as usize];
        let Ok(criticals) = solve(network, &layout, &solver, cost, &mut policy) else {
            return false;
        };
        self.all.push(System { layout, criticals, solver, policy });
        true
    }
}

impl System {
    /// Solves again for other costs, starting from the known solution.
    pub fn with_costs(&self, network: &Network, cost: impl Fn(u32) -> i64) -> Criticals {
        self.again(network, &self.solver, cost)
    }

    /// Solves again without some wires, starting from the known solution.
    pub fn without(&self, network: &Network, bundle: Bundle, costs: &[i64]) -> Criticals {
        let Layout { nodes, edges, wires, .. } = &self.layout;
        let keep = |edge: usize| network.bundle(network.wires[wires[edge] as usize]) != bundle;
        self.again(network, &Solver::new(nodes.len(), edges, keep), |node| costs[node as usize])
    }

    fn again(&self, network: &Network, solver: &Solver, cost: impl Fn(u32) -> i64) -> Criticals {
        // Validation refuses a deadlock, and neither other costs nor fewer wires can make one.
        solve(network, &self.layout, solver, cost, &mut self.policy.clone()).unwrap_or_default()
    }

    /// The wires that lie on some cycle, with repeats.
    pub fn cyclic_wires(&self) -> impl Iterator<Item = u32> {
        let mut component = vec![None; self.layout.nodes.len()];
        for (index, copies) in self.solver.components().enumerate() {
            copies.iter().for_each(|&copy| component[copy as usize] = Some(index));
        }
        self.layout.edges.iter().zip(&self.layout.wires).filter_map(move |(edge, &wire)| {
            (component[edge.from as usize]? == component[edge.to as usize]?).then_some(wire)
        })
    }
}

fn solve(
    network: &Network,
    layout: &Layout,
    solver: &Solver,
    cost: impl Fn(u32) -> i64,
    policy: &mut Policy,
) -> Result<Criticals, Deadlock> {
    let costs: Vec<_> = layout.nodes.iter().map(|&node| cost(node)).collect();
    let mut criticals = Criticals::new();
    for (copies, cycle) in solver.components().zip(solver.solve(&costs, policy)?) {
        let wires: Arc<[u32]> = cycle.edges.iter().map(|&e| layout.wires[e as usize]).collect();
        let mut places: Vec<_> =
            copies.iter().map(|&copy| network.place(layout.nodes[copy as usize])).collect();
        places.dedup();
        for place in places {
            let periods = cycle.ratio.periods * i128::from(layout.periods[&place]);
            let lambda = Ratio { periods, ..cycle.ratio };
            if criticals.get(&place).is_none_or(|known| lambda > known.lambda) {
                criticals.insert(place, Critical { lambda, wires: wires.clone() });
            }
        }
    }
    Ok(criticals)
}

/// The wires inside each strongly connected component that has any.
fn cyclic_groups(network: &Network, wires: &[u32]) -> Vec<Vec<u32>> {
    let ends = |&wire: &u32| (network.wires[wire as usize].from, network.wires[wire as usize].to);
    let (count, label) = strongly_connected(&Lists::new(network.nodes(), wires.iter().map(ends)));
    let inner = wires.iter().filter_map(|wire| {
        let (from, to) = ends(wire);
        (label[from as usize] == label[to as usize]).then_some((label[to as usize], *wire))
    });
    let groups = Lists::new(count, inner);
    let mut groups: Vec<_> = (0..count).map(|group| groups.of(group).to_vec()).collect();
    groups.retain(|group| !group.is_empty());
    groups.sort_by_key(|group| group[0]);
    groups
}
