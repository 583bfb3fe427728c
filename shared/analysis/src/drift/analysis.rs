//! Finds and solves a project's cycles. A pipeline's `place` is its index in the project.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use tidegate_model::{Job, Millis, Name, Pipeline, Project};

use super::{
    Origin, Step, Timing,
    network::Network,
    solver::{MAX_COST, Ratio},
    system::{Critical, System, Systems},
};
use crate::volume::{Shards, redone};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Judges every pipeline against this period instead of its schedule's.
    pub period: Option<Millis>,
    /// For the bad week's samples.
    pub seed: u64,
}

pub struct Analysis {
    pub(super) project: Project,
    pub(super) options: Options,
    pub(super) network: Network,
    /// For each job.
    pub(super) timings: Vec<Timing>,
    /// For each job: its shards, and how often `redo_last` redoes them for each new period.
    pub(super) volumes: Vec<(Shards, u16)>,
    /// For each node: the time that it takes in each period, in milliseconds.
    pub(super) costs: Vec<i64>,
    pub(super) systems: Systems,
    /// For each pipeline, the systems with a cycle through it, largest λ first.
    pub(super) ranked: Vec<Vec<usize>>,
    periods: Vec<Millis>,
}

impl Analysis {
    /// `timing` is asked once for each job, in file order.
    pub fn new(
        project: &Project,
        options: Options,
        mut timing: impl FnMut(&Pipeline, &Job) -> Timing,
    ) -> Self {
        let network = Network::new(project);
        let mut timings = Vec::new();
        for pipeline in &project.pipelines {
            timings.extend(pipeline.jobs.iter().map(|job| timing(pipeline, job)));
        }
        let jobs = project.jobs().zip(&timings);
        let shards = jobs.map(|(job, timing)| Shards::new(job, timing.shards, &project.pools));
        let volumes: Vec<_> = shards.zip(redone(&network.graph)).collect();
        let costs = volumes.iter().zip(&timings);
        let mut costs: Vec<_> =
            costs.map(|(volume, it)| time_per_period(*volume, it.value)).collect();
        costs.resize(network.nodes(), 0);
        let systems = Systems::find(&network, &costs);
        let mut ranked = vec![Vec::new(); project.pipelines.len()];
        for (index, system) in systems.all.iter().enumerate() {
            system.criticals.keys().for_each(|&place| ranked[place].push(index));
        }
        for (place, indexes) in ranked.iter_mut().enumerate() {
            indexes.sort_by_key(|&i| std::cmp::Reverse(systems.all[i].criticals[&place].lambda));
        }
        let period = |p: &Pipeline| options.period.unwrap_or_else(|| p.schedule.mean_period());
        let periods = project.pipelines.iter().map(|p| period(p).max(Millis(1))).collect();
        let project = project.clone();
        Self { project, options, network, timings, volumes, costs, systems, ranked, periods }
    }

    pub(super) fn name(&self, place: usize) -> &Name {
        &self.project.pipelines[place].name
    }

    pub(super) fn period(&self, place: usize) -> Millis {
        self.periods[place]
    }

    pub(super) fn systems_of(&self, place: usize) -> impl Iterator<Item = &System> {
        self.ranked[place].iter().map(|&index| &self.systems.all[index])
    }

    pub(super) fn critical(&self, place: usize) -> Option<&Critical> {
        self.systems_of(place).next()?.criticals.get(&place)
    }

    pub(super) fn lambda(&self, place: usize) -> Option<Ratio> {
        Some(self.critical(place)?.lambda)
    }

    pub(super) fn is_unstable(&self, place: usize, lambda: Option<Ratio>) -> bool {
        lambda > Some(Ratio::whole(self.period(place).0))
    }

    pub(super) fn is_guess(&self, node: u32) -> bool {
        self.timings.get(node as usize).is_some_and(|timing| timing.origin == Origin::Guess)
    }

    /// Starts at the pipeline's first job that looks back, which is where a run gets held up.
    pub(super) fn steps(&self, place: usize, critical: &Critical) -> Vec<Step> {
        let network = &self.network;
        let mut arcs: Vec<_> =
            critical.arcs.iter().copied().filter(|arc| network.is_job(arc.to)).collect();
        let first = (0..arcs.len()).min_by_key(|&at| {
            let arc = arcs[at];
            let within = network.place(arc.from) == network.place(arc.to);
            (network.place(arc.to) != place, !network.looks_back(arc), within, arc.to)
        });
        arcs.rotate_left(first.unwrap_or(0));
        let mut steps = Vec::<Step>::new();
        let mut seen = BTreeMap::<_, usize>::new();
        for arc in arcs {
            let (shards, redone) = self.volumes[arc.to as usize];
            let times = 1 + u32::from(redone);
            match seen.entry((network.rule(arc), network.family(arc.to))) {
                Entry::Occupied(step) => steps[*step.get()].times += times,
                Entry::Vacant(step) => {
                    step.insert(steps.len());
                    let timing = &self.timings[arc.to as usize];
                    steps.push(Step {
                        job: network.name(arc.to),
                        duration_s: shards.duration(timing.value).as_seconds_f64(),
                        source: timing.origin,
                        runs: timing.runs,
                        external: network.job(arc.to).is_external(),
                        times,
                        edge: network.dependency(arc),
                    });
                }
            }
        }
        steps
    }

    pub(super) fn names(&self, place: usize, steps: &[Step]) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let jobs = steps.iter().map(|step| &step.job).filter(|job| seen.insert(*job));
        jobs.map(|job| job.seen_from(self.name(place))).collect()
    }
}

/// In milliseconds, for a job of which one attempt takes `runtime`.
pub(super) fn time_per_period((shards, redone): (Shards, u16), runtime: Millis) -> i64 {
    (shards.duration(runtime) * (1 + i64::from(redone))).0.clamp(0, MAX_COST)
}

/// A ratio of milliseconds to periods, as seconds per period.
pub(super) fn seconds(ratio: Ratio) -> f64 {
    Ratio { periods: ratio.periods * 1000, ..ratio }.as_f64()
}
