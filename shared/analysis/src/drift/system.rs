//! Splits the network into systems, its strongly connected components, and solves each for λ.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use indexmap::IndexMap;
use tidegate_model::graph::{Lists, strongly_connected};

use super::{
    network::{Network, NetworkArc, Rule},
    solver::{Deadlock, Policy, Ratio, Solver},
    unroll::{self, Layout},
};

/// A pipeline's λ in milliseconds, and the arcs of a cycle that sets it.
#[derive(Clone)]
pub struct Critical {
    pub lambda: Ratio,
    pub arcs: Arc<[NetworkArc]>,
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
    pub incomplete: BTreeSet<usize>,
}

impl Systems {
    pub fn find(network: &Network, costs: &[i64]) -> Self {
        let mut systems = Self::default();

        let mut within_schedules = Vec::new();
        for arcs in cyclic_groups(network, &network.arcs) {
            if !systems.add(network, &arcs, costs) {
                systems.incomplete.extend(arcs.iter().map(|arc| network.place(arc.to)));
                within_schedules
                    .extend(arcs.iter().filter(|arc| unroll::one_schedule(network, **arc)));
            }
        }
        for arcs in cyclic_groups(network, &within_schedules) {
            systems.add(network, &arcs, costs);
        }

        systems
    }

    /// Says whether the cycles of these arcs could be laid out and solved.
    fn add(&mut self, network: &Network, arcs: &[NetworkArc], costs: &[i64]) -> bool {
        let Some(layout) = unroll::lay_out(network, arcs) else { return false };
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
    pub fn lambda(&self, place: usize) -> Option<Ratio> {
        Some(self.criticals.get(&place)?.lambda)
    }

    /// Solves again for other costs, starting from the known solution.
    pub fn with_costs(&self, network: &Network, cost: impl Fn(u32) -> i64) -> Criticals {
        self.solve_again(network, &self.solver, cost)
    }

    /// Solves again without some arcs, starting from the known solution.
    pub fn without(&self, network: &Network, rule: Rule, costs: &[i64]) -> Criticals {
        let Layout { nodes, edges, arcs, .. } = &self.layout;
        let keep = |edge: usize| network.rule(arcs[edge]) != rule;
        self.solve_again(network, &Solver::new(nodes.len(), edges, keep), |node| {
            costs[node as usize]
        })
    }

    fn solve_again(
        &self,
        network: &Network,
        solver: &Solver,
        cost: impl Fn(u32) -> i64,
    ) -> Criticals {
        // Validation refuses a deadlock, and neither other costs nor fewer arcs can make one.
        solve(network, &self.layout, solver, cost, &mut self.policy.clone()).unwrap_or_default()
    }

    /// The arcs that lie on some cycle, with repeats.
    pub fn cyclic_arcs(&self) -> impl Iterator<Item = NetworkArc> {
        let mut component = vec![None; self.layout.nodes.len()];
        for (index, copies) in self.solver.components().enumerate() {
            copies.iter().for_each(|&copy| component[copy as usize] = Some(index));
        }
        self.layout.edges.iter().zip(&self.layout.arcs).filter_map(move |(edge, &arc)| {
            (component[edge.from as usize]? == component[edge.to as usize]?).then_some(arc)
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
        let arcs: Arc<[_]> = cycle.edges.iter().map(|&e| layout.arcs[e as usize]).collect();
        let mut places: Vec<_> =
            copies.iter().map(|&copy| network.place(layout.nodes[copy as usize])).collect();
        places.dedup();
        for place in places {
            let periods = cycle.ratio.periods * i128::from(layout.periods[&place]);
            let lambda = Ratio { periods, ..cycle.ratio };
            if criticals.get(&place).is_none_or(|known| lambda > known.lambda) {
                criticals.insert(place, Critical { lambda, arcs: arcs.clone() });
            }
        }
    }
    Ok(criticals)
}

/// The arcs inside each strongly connected component that has any, in the order of their first arcs.
fn cyclic_groups(network: &Network, arcs: &[NetworkArc]) -> Vec<Vec<NetworkArc>> {
    let ends = arcs.iter().map(|arc| (arc.from, arc.to));
    let (_, label) = strongly_connected(&Lists::new(network.nodes(), ends));
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for arc in arcs.iter().filter(|arc| label[arc.from as usize] == label[arc.to as usize]) {
        groups.entry(label[arc.to as usize]).or_default().push(*arc);
    }
    groups.into_values().collect()
}
