//! Works out each job's priority from its longest path to a sink and the baselines that it feeds.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use tidegate_model::{Calendar, Instant, Millis, Period, limits::MAX_LOOK_BACK_PERIODS};

use crate::graph::{Graph, Node};

#[derive(Clone, Debug, Default)]
pub struct JobPriority {
    pub cost: Millis,
    /// Its own cost plus the largest priority among the jobs that need it, look-backs aside.
    pub priority: Millis,
    /// The highest priority among the baselines that it feeds; 0 with none.
    pub baseline_priority: u8,
    /// The baselines of that priority.
    pub baseline_paths: Vec<BaselinePath>,
}

/// A job's longest path to one baseline.
#[derive(Clone, Copy, Debug)]
pub struct BaselinePath {
    pub target: BaselineRef,
    /// The longest path from the job's start to the end of the baseline's jobs.
    pub remaining: Millis,
}

/// A baseline, and which of its periods a job feeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BaselineRef {
    /// An index in the graph's `pipelines`, and in that pipeline's `baselines`.
    pub pipeline: usize,
    pub baseline: usize,
    /// Above 0 where the job is an ancestor only through look-backs.
    pub periods_later: u16,
}

impl BaselineRef {
    /// The alert time that a run of `period` works towards. `calendar` is the baseline's.
    pub fn alert_time(self, graph: &Graph, calendar: &Calendar, period: Period) -> Instant {
        let pipeline = &graph.pipelines[self.pipeline];
        let baseline = &pipeline.baselines[self.baseline];
        let first = calendar.first_ending_after(period.end - Millis(1));
        let fed = calendar.forward(first, self.periods_later);
        pipeline.when(baseline.by, calendar, fed) - baseline.margin
    }
}

impl JobPriority {
    pub fn latest_start(
        &self,
        period: Period,
        mut alert_time: impl FnMut(BaselineRef) -> Instant,
    ) -> Instant {
        let starts =
            self.baseline_paths.iter().map(|path| alert_time(path.target) - path.remaining);
        starts.min().unwrap_or(period.end - self.priority)
    }

    fn add(&mut self, baseline_priority: u8, path: BaselinePath) {
        if baseline_priority > self.baseline_priority {
            self.baseline_priority = baseline_priority;
            self.baseline_paths.clear();
        }
        if baseline_priority == self.baseline_priority {
            self.baseline_paths.push(path);
        }
    }
}

/// Every node's priority. That takes one pass, and each baseline one more over its ancestors.
pub fn job_priorities(graph: &Graph, cost: impl Fn(Node) -> Millis) -> Vec<JobPriority> {
    let mut all: Vec<_> = graph
        .nodes()
        .map(|node| JobPriority { cost: cost(node), ..JobPriority::default() })
        .collect();
    let mut depth = vec![0; graph.len()];
    for (&node, position) in graph.sinks_first().iter().zip(0..) {
        depth[node.index()] = position;
        // Until its turn, a node's priority holds the largest among its dependants.
        let job = &mut all[node.index()];
        job.priority += job.cost;
        let priority = job.priority;
        for edge in graph.inputs(node).iter().filter(|edge| edge.back == 0) {
            let input = &mut all[edge.from.index()].priority;
            *input = priority.max(*input);
        }
    }
    for (place, pipeline) in graph.pipelines.iter().enumerate() {
        for baseline in 0..pipeline.baselines.len() {
            inherit(
                graph,
                BaselineRef { pipeline: place, baseline, periods_later: 0 },
                &depth,
                &mut all,
            );
        }
    }
    all
}

/// Visits a baseline's ancestors, nearest period first and then sinks first, so each only once.
fn inherit(graph: &Graph, target: BaselineRef, depth: &[u32], all: &mut [JobPriority]) {
    let pipeline = &graph.pipelines[target.pipeline];
    let baseline = &pipeline.baselines[target.baseline];
    // Only look-backs need these, and for some crons they take milliseconds.
    let mut known = BTreeMap::new();
    let mut mean_period = |place: usize| {
        *known.entry(place).or_insert_with(|| graph.pipelines[place].schedule.mean_period())
    };
    // Per node: the least time looked back, then the longest path after it.
    let mut best = BTreeMap::new();
    let mut queue = BTreeSet::new();
    for node in baseline.jobs.iter().map(|job| graph.node(target.pipeline, *job)) {
        best.insert(node, (Millis::ZERO, Reverse(Millis::ZERO)));
        queue.insert((Millis::ZERO, depth[node.index()], node));
    }
    while let Some((lag, _, node)) = queue.pop_first() {
        let (best_lag, Reverse(after)) = best[&node];
        if lag > best_lag {
            continue;
        }
        let job = &mut all[node.index()];
        let remaining = after + job.cost;
        let period_ms = if lag > Millis::ZERO { mean_period(target.pipeline).0.max(1) } else { 1 };
        let periods = (lag.0 + period_ms / 2) / period_ms;
        let periods_later = periods.min(MAX_LOOK_BACK_PERIODS.into()) as u16;
        job.add(
            baseline.priority,
            BaselinePath { target: BaselineRef { periods_later, ..target }, remaining },
        );
        for edge in graph.inputs(node) {
            let own_period =
                if edge.back > 0 { mean_period(graph.locate(node).0) } else { Millis::ZERO };
            let label = (lag + own_period * edge.back.into(), Reverse(remaining));
            if best.get(&edge.from).is_none_or(|known| label < *known) {
                best.insert(edge.from, label);
                queue.insert((label.0, depth[edge.from.index()], edge.from));
            }
        }
    }
}
