//! What would lower λ: each look-back on the critical cycle removed, each of its jobs halved.
//!
//! No other change of these kinds can help, as the critical cycle would survive it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Action, Analysis, Change, DependencyKind,
    analysis::seconds,
    network::{NetworkArc, Rule},
    solver::Ratio,
    system::{Critical, Criticals},
};

/// Each trial solves the system again, so trials times edges is kept to about this.
const EDGE_BUDGET: usize = 1_000_000;
/// The least and the most trials, whatever the budget.
const TRIALS: (usize, usize) = (32, 200);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trial {
    Remove(Rule),
    /// All shards of the job that begins at this node.
    Halve(u32),
}

pub struct Planner<'a> {
    analysis: &'a Analysis,
    /// By each system's number too. Pipelines on one cycle share its trials.
    tried: BTreeMap<(Trial, usize), Criticals>,
}

impl<'a> Planner<'a> {
    pub fn new(analysis: &'a Analysis) -> Self {
        Self { analysis, tried: BTreeMap::new() }
    }

    /// The actions, best first, and how many more there would have been.
    pub fn plan(&mut self, place: usize) -> (Vec<Action>, usize) {
        let analysis = self.analysis;
        let Some(critical) = analysis.critical(place) else { return (Vec::new(), 0) };
        let edges: usize = analysis.systems_of(place).map(|it| it.layout.edges.len()).sum();
        let limit = (EDGE_BUDGET / edges).clamp(TRIALS.0, TRIALS.1);
        let (candidates, untried) = candidates(analysis, critical, limit);
        let before = rules(analysis, critical);
        let mut actions = Vec::new();
        for (trial, arc) in candidates {
            let after = self.critical_after(trial, place);
            let after = after.as_ref();
            let other = after
                .filter(|after| after.arcs != critical.arcs && rules(analysis, after) != before);
            let lambda = after.map(|after| after.lambda);
            actions.push((lambda, action(analysis, place, (trial, arc), lambda, other)));
        }
        actions.sort_by_key(|(lambda, _)| *lambda);
        (actions.into_iter().map(|(_, action)| action).collect(), untried)
    }

    /// With `by_shard` each shard has a system of its own, and one change reaches them all.
    fn critical_after(&mut self, trial: Trial, place: usize) -> Option<Critical> {
        let Analysis { network, costs, systems, ranked, .. } = self.analysis;
        let mut worst: Option<Critical> = None;
        for &number in &ranked[place] {
            let system = &systems.all[number];
            // They come worst first, and no trial raises λ.
            let lambda = worst.as_ref().map(|worst| worst.lambda);
            if system.lambda(place) <= lambda {
                break;
            }
            let criticals = self.tried.entry((trial, number)).or_insert_with(|| match trial {
                Trial::Remove(rule) => system.without(network, rule, costs),
                Trial::Halve(family) => system.with_costs(network, |node| {
                    costs[node as usize] / if network.family(node) == family { 2 } else { 1 }
                }),
            });
            worst = criticals.get(&place).filter(|it| Some(it.lambda) > lambda).cloned().or(worst);
        }
        worst
    }
}

/// A cycle as its author sees it: the same whichever shards or periods it passes through.
fn rules(analysis: &Analysis, cycle: &Critical) -> BTreeSet<Rule> {
    cycle.arcs.iter().map(|arc| analysis.network.rule(*arc)).collect()
}

/// At most `limit` trials, each with the arc that led to it, and how many were left out.
fn candidates(
    analysis: &Analysis,
    cycle: &Critical,
    limit: usize,
) -> (Vec<(Trial, NetworkArc)>, usize) {
    let network = &analysis.network;
    let cost = |arc: &NetworkArc| analysis.costs[arc.to as usize];
    let mut arcs = cycle.arcs.to_vec();
    arcs.sort_by_key(|arc| (Reverse(cost(arc)), arc.to));
    let mut removals = Vec::new();
    let mut halvings = Vec::new();
    let mut seen = BTreeSet::new();
    for arc in arcs {
        let remove = Trial::Remove(network.rule(arc));
        if network.looks_back(arc) && seen.insert(remove) {
            removals.push((remove, arc));
        }
        let halve = Trial::Halve(network.family(arc.to));
        if cost(&arc) > 0 && seen.insert(halve) {
            halvings.push((halve, arc));
        }
    }
    removals.truncate(limit.saturating_sub(halvings.len()).max(limit / 2));
    removals.extend(halvings);
    removals.truncate(limit);
    let untried = seen.len() - removals.len();
    (removals, untried)
}

fn action(
    analysis: &Analysis,
    place: usize,
    (trial, arc): (Trial, NetworkArc),
    lambda: Option<Ratio>,
    other: Option<&Critical>,
) -> Action {
    let network = &analysis.network;
    let (change, cure) = match trial {
        Trial::Remove(_) => {
            let edge = network.dependency(arc);
            let cure = cure(edge.kind);
            (Change::RemoveEdge { edge }, cure)
        }
        Trial::Halve(_) => {
            let (shards, _) = analysis.volumes[arc.to as usize];
            let to_s = seconds(Ratio::whole(
                shards.duration(analysis.timings[arc.to as usize].value).0 / 2,
            ));
            let external = network.job(arc.to).is_external();
            let cure = if external { HALVE_EXTERNAL } else { HALVE };
            (Change::HalveJob { job: network.name(arc.to), to_s }, cure)
        }
    };
    Action {
        change,
        lambda_s: lambda.map(seconds),
        sustainable: !analysis.is_unstable(place, lambda),
        takes_over: other.map(|other| analysis.names(place, &analysis.steps(place, other))),
        cure,
    }
}

const HALVE: &str = "Shard the job, or split off the part that does not need the earlier run.";
const HALVE_EXTERNAL: &str = "It runs elsewhere: speed it up there, and see how much is waiting.";

fn cure(kind: DependencyKind) -> &'static str {
    match kind {
        DependencyKind::OwnPast => {
            "Compute each period into its own partition, and keep only a small merge in order."
        }
        DependencyKind::EarlierRun | DependencyKind::SameRun => {
            "Give each period its own output, or look further back if older data will do."
        }
        DependencyKind::OtherPipeline => {
            "If older data will do, look further back, or make the input optional."
        }
        DependencyKind::NoOverlap => {
            "Let runs overlap, and have only the jobs that must go in order need their own past."
        }
    }
}
