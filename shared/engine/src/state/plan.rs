//! Each job's standing, and from it a ready job's rank.

use std::{cmp::Reverse, collections::BTreeMap};

use tidegate_analysis::{
    dispatch::Rank,
    graph::{Graph, Node},
    priority::{Standing, standings},
};
use tidegate_model::JobIx;

use super::{Engine, run::RunId};

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub graph: Graph,
    standings: Vec<Standing>,
    /// For definitions that are no longer active, by digest.
    earlier: BTreeMap<String, Vec<(Standing, u32)>>,
    /// Costs have changed. They take effect when a run next opens, not on every event.
    pub outdated: bool,
}

impl Plan {
    pub(crate) fn new(graph: Graph) -> Self {
        Self { graph, standings: Vec::new(), earlier: BTreeMap::new(), outdated: true }
    }
}

impl Engine {
    /// Works priorities out anew, and puts every ready job back in line.
    pub(crate) fn replan(&mut self) {
        self.plan.standings = self.standings_of(&self.plan.graph);
        self.plan.earlier.clear();
        self.plan.outdated = false;
        for id in self.loaded_runs() {
            if let Some(run) = self.run_mut(&id) {
                run.alert_times.clear();
            }
            self.reoffer_run(&id);
        }
    }

    fn standings_of(&self, graph: &Graph) -> Vec<Standing> {
        let mut costs = Vec::with_capacity(graph.len());
        for outline in &graph.pipelines {
            let means = &self.tracks[&outline.name].means;
            costs.extend(outline.jobs.iter().map(|job| means.cost(job, self.now).value));
        }
        standings(graph, |node: Node| costs[node.index()])
    }

    /// A job's standing and its place in file order. The run must be open and in memory.
    pub(crate) fn standing(&mut self, id: &RunId, job: JobIx) -> (Standing, u32) {
        let Some(run) = self.run(id) else { return Default::default() };
        let digest = &run.opening.definition;
        if let Some(active) = self.active(&id.pipeline).filter(|active| active.digest == *digest) {
            let node = self.plan.graph.node(active.place, job);
            return (self.plan.standings[node.index()].clone(), node.0);
        }
        let digest = digest.clone();
        if !self.plan.earlier.contains_key(&digest) {
            self.plan.earlier.insert(digest.clone(), self.earlier_standings(id));
        }
        self.plan.earlier[&digest][job.index()].clone()
    }

    /// Jobs that still exist stand as they do now, which counts other pipelines and baselines.
    fn earlier_standings(&self, id: &RunId) -> Vec<(Standing, u32)> {
        let Some(run) = self.run(id) else { return Vec::new() };
        let own = self.standings_of(&Graph::of(vec![run.outline.clone()]));
        let each = |(job, own): (JobIx, Standing)| {
            let active = self.active(&id.pipeline);
            let node = active.and_then(|active| {
                Some(
                    self.plan
                        .graph
                        .node(active.place, active.outline.counterpart(run.outline.job(job))?),
                )
            });
            match node {
                Some(node) => (self.plan.standings[node.index()].clone(), node.0),
                None => (Standing { baseline_priority: 0, stakes: Vec::new(), ..own }, job.0),
            }
        };
        run.outline.job_indexes().zip(own).map(each).collect()
    }

    pub(crate) fn rank(&mut self, id: &RunId, job: JobIx) -> Rank {
        let (standing, file_order) = self.standing(id, job);
        let Some(run) = self.entries.get_mut(id).and_then(|entry| entry.run.as_mut()) else {
            return Rank::default();
        };
        let (graph, tracks, period) = (&self.plan.graph, &self.tracks, run.opening.period);
        let latest_start = standing.latest_start(period, |goal| {
            *run.alert_times.entry(goal).or_insert_with(|| {
                let calendar = &tracks[&graph.pipelines[goal.pipeline].name].ledger.calendar;
                goal.alert_time(graph, calendar, period)
            })
        });
        Rank {
            backfill: !run.opening.origin.is_live(),
            baseline_priority: Reverse(standing.baseline_priority),
            latest_start,
            file_order,
        }
    }
}
