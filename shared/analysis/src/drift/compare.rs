//! Whether a change to the definitions makes drift worse.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidegate_model::{Millis, Name};

use super::{
    Analysis, Dependency, Report, Verdict,
    network::{Cause, NetworkArc},
};

/// Stricter rules than the usual ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub fail_on_new_edge: bool,
    pub max_increase_percent: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub pipeline: Name,
    /// Why the change is refused; empty if it is not.
    pub reasons: Vec<Reason>,
    /// `None` for a new pipeline.
    pub before: Option<Report>,
    pub after: Report,
    pub new_edges: Vec<NewEdge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    BecomesUnstable,
    MoreUnstable,
    /// A new cycle with unknown durations, on a schedule of less than a day.
    NewCycle,
    NewEdge,
    Increase,
}

/// A look-back that is new, or that the change puts on a cycle.
#[derive(Debug, Serialize)]
pub struct NewEdge {
    pub edge: Dependency,
    pub on_cycle: bool,
    /// It was there before, but on no cycle.
    pub existed: bool,
}

#[derive(Clone, Copy)]
struct LookBack {
    arc: NetworkArc,
    on_cycle: bool,
    /// Some job that it shares cycles with has a guessed duration.
    guessed: bool,
}

/// One comparison for each pipeline that exists after the change.
pub fn compare(before: &Analysis, after: &Analysis, gate: Gate) -> Vec<Comparison> {
    let old = look_backs(before);
    let new = look_backs(after);
    let places: BTreeMap<_, _> =
        before.project.pipelines.iter().map(|p| &p.name).zip(0..).collect();
    let none = BTreeMap::new();
    let one = |(report, look_backs): (Report, &BTreeMap<Dependency, LookBack>)| {
        let place: Option<usize> = places.get(&report.pipeline).copied();
        let earlier = place.map(|place| before.verdict(place));
        let was_sub_daily = earlier.as_ref().is_some_and(is_sub_daily);
        let mut new_edges = Vec::new();
        let mut unknown_cycle = false;
        for (edge, now) in look_backs {
            let then = former(after, edge, now.arc, place.map_or(&none, |place| &old[place]));
            let cycled = then.is_some_and(|then| then.on_cycle);
            unknown_cycle |= now.guessed && !(cycled && was_sub_daily) && is_sub_daily(&report);
            if then.is_none() || now.on_cycle && !cycled {
                new_edges.push(NewEdge {
                    edge: edge.clone(),
                    on_cycle: now.on_cycle,
                    existed: then.is_some(),
                });
            }
        }
        let pipeline = report.pipeline.clone();
        let mut comparison =
            Comparison { pipeline, reasons: Vec::new(), before: earlier, after: report, new_edges };
        comparison.reasons = reasons(&comparison, unknown_cycle, gate);
        comparison
    };
    after.report().into_iter().zip(&new).map(one).collect()
}

fn is_sub_daily(report: &Report) -> bool {
    report.period_s < Millis::days(1).as_seconds_f64()
}

fn reasons(comparison: &Comparison, unknown_cycle: bool, gate: Gate) -> Vec<Reason> {
    let Comparison { before, after, new_edges, .. } = comparison;
    let unstable = |report: &&Report| report.verdict == Verdict::Unstable;
    let was_unstable = before.as_ref().filter(unstable);
    // Per unit of time, not per run, so that a change of schedule is judged fairly.
    let backlog_rate = |report: &Report| report.drift_per_run_s / report.period_s;
    let worse = was_unstable.is_some_and(|was| backlog_rate(after) > backlog_rate(was) + 1e-12);
    let lambda_before = before.as_ref().and_then(|report| report.lambda_s);
    let increase = gate.max_increase_percent.zip(lambda_before.zip(after.lambda_s));
    let increase = increase.is_some_and(|(most, (was, is))| (is - was) * 100.0 > was * most + 1e-6);
    let all = [
        (Reason::BecomesUnstable, unstable(&after) && was_unstable.is_none()),
        (Reason::MoreUnstable, worse),
        (Reason::NewCycle, unknown_cycle),
        (Reason::NewEdge, gate.fail_on_new_edge && !new_edges.is_empty()),
        (Reason::Increase, increase),
    ];
    all.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect()
}

/// For each pipeline, the look-backs that its definition holds.
fn look_backs(analysis: &Analysis) -> Vec<BTreeMap<Dependency, LookBack>> {
    let network = &analysis.network;
    let mut cyclic = BTreeMap::new();
    for system in &analysis.systems.all {
        let guessed = system.layout.nodes.iter().any(|&node| analysis.is_guess(node));
        let arcs = system.cyclic_arcs().filter(|arc| network.looks_back(*arc));
        cyclic.extend(arcs.map(|arc| (network.rule(arc), guessed)));
    }
    let mut all = vec![BTreeMap::new(); analysis.project.pipelines.len()];
    let mut seen = BTreeSet::new();
    for &arc in network.arcs.iter().filter(|arc| network.looks_back(**arc)) {
        let guessed = cyclic.get(&network.rule(arc)).copied();
        if (network.back(arc) > 0 || guessed.is_some()) && seen.insert(network.rule(arc)) {
            let found =
                LookBack { arc, on_cycle: guessed.is_some(), guessed: guessed == Some(true) };
            all[network.place(arc.to)].insert(network.dependency(arc), found);
        }
    }
    all
}

/// The same look-back before the change, when either of its jobs may have had another name.
fn former(
    after: &Analysis,
    edge: &Dependency,
    arc: NetworkArc,
    old: &BTreeMap<Dependency, LookBack>,
) -> Option<LookBack> {
    if arc.cause == Cause::NextRun {
        return old.get(edge).copied();
    }
    let names = |node| after.network.job(node).family_names();
    let mut pairs = names(arc.to).flat_map(|to| names(arc.from).map(move |from| (from, to)));
    pairs.find_map(|(from, to)| {
        let mut edge = Dependency { job: Some(to.into()), ..edge.clone() };
        edge.needs.as_mut()?.job = from.into();
        old.get(&edge).copied()
    })
}
