//! A bad week: λ when every job's duration is drawn from its own measured runs.

use std::collections::BTreeMap;

use super::{
    Analysis, BadWeek, analysis::seconds, solver::Ratio, system::System, timing::percentile,
};

/// A job with fewer runs than this counts as constant.
const MIN_RUNS: usize = 5;
/// Each sample solves the system again, so samples times edges is kept to about this.
const EDGE_BUDGET: usize = 2_000_000;
/// The least and the most samples, whatever the budget.
const SAMPLES: (usize, usize) = (100, 1000);
/// What solving even the smallest system costs, in edges.
const OVERHEAD: usize = 20;

/// By the place of each pipeline that has a job with a spread on one of its cycles.
pub fn bad_weeks(analysis: &Analysis) -> BTreeMap<usize, BadWeek> {
    let spread = |node: u32| {
        let samples = &analysis.timings.get(node as usize)?.samples;
        (samples.len() >= MIN_RUNS).then_some(samples)
    };
    let varies = |system: &&System| system.layout.nodes.iter().any(|&n| spread(n).is_some());
    let varying: Vec<_> = analysis.systems.all.iter().filter(varies).collect();
    let edges: usize = varying.iter().map(|system| system.layout.edges.len() + OVERHEAD).sum();
    let count = (EDGE_BUDGET / edges.max(1)).clamp(SAMPLES.0, SAMPLES.1);

    let mut lambdas = BTreeMap::<usize, Vec<Ratio>>::new();
    let mut costs = analysis.costs.clone();
    for system in varying {
        // Seeded anew, so that a pipeline's figures do not move when another is added.
        let first = analysis.network.family(system.layout.nodes[0]);
        let mut random = fastrand::Rng::with_seed(seed(analysis, first));
        let mut nodes = system.layout.nodes.clone();
        nodes.dedup();
        for sample in 0..count {
            for (node, samples) in nodes.iter().filter_map(|&node| Some((node, spread(node)?))) {
                let drawn = samples[random.u64(..samples.len() as u64) as usize];
                costs[node as usize] =
                    super::analysis::time_per_period(analysis.volumes[node as usize], drawn);
            }
            for (place, drawn) in system.with_costs(&analysis.network, |n| costs[n as usize]) {
                let all = lambdas.entry(place).or_insert_with(|| vec![Ratio::whole(0); count]);
                all[sample] = all[sample].max(drawn.lambda);
            }
        }
    }
    let summarise = |(place, mut lambdas): (usize, Vec<Ratio>)| {
        // The largest λ that never varies is a lower bound on every sample.
        if let Some(constant) = analysis.systems_of(place).find(|system| !varies(system)) {
            lambdas
                .iter_mut()
                .for_each(|lambda| *lambda = constant.criticals[&place].lambda.max(*lambda));
        }
        Some((place, summary(analysis, place, lambdas)?))
    };
    lambdas.into_iter().filter_map(summarise).collect()
}

fn seed(analysis: &Analysis, job: u32) -> u64 {
    let name = analysis.network.name(job);
    let bytes = name.pipeline.bytes().chain([b'.']).chain(name.job.bytes());
    bytes.fold(analysis.options.seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()))
}

fn summary(analysis: &Analysis, place: usize, mut lambdas: Vec<Ratio>) -> Option<BadWeek> {
    lambdas.sort();
    let unstable = |lambda: &&Ratio| analysis.is_unstable(place, Some(**lambda));
    Some(BadWeek {
        samples: lambdas.len(),
        lambda_p50_s: seconds(percentile(&lambdas, 50)?),
        lambda_p95_s: seconds(percentile(&lambdas, 95)?),
        share_above_period: lambdas.iter().filter(unstable).count() as f64 / lambdas.len() as f64,
    })
}
