//! The bound that pools set: no schedule holds if a period brings more work than its slots can do.

use std::collections::BTreeMap;

use tidegate_model::Name;

use super::{Analysis, PoolBound};

/// What one run asks of one pool, in slot-seconds.
#[derive(Clone, Copy, Default)]
struct Load {
    total: f64,
    retries: f64,
    widest: u32,
    guessed: f64,
}

pub struct Demand<'a> {
    analysis: &'a Analysis,
    /// For each pipeline.
    loads: Vec<BTreeMap<&'a Name, Load>>,
}

impl<'a> Demand<'a> {
    pub fn new(analysis: &'a Analysis) -> Self {
        let loads = |place: usize| {
            let mut loads = BTreeMap::<_, Load>::new();
            for (node, job) in analysis.network.jobs(place) {
                let timing = &analysis.timings[node as usize];
                let (shards, redone) = analysis.volumes[node as usize];
                let attempts = f64::from(shards.count) * f64::from(1 + redone);
                for (pool, slots) in &job.uses {
                    let load = loads.entry(pool).or_default();
                    let held = timing.value + timing.lost_to_retries;
                    load.total += attempts * f64::from(*slots) * held.as_seconds_f64();
                    load.retries +=
                        attempts * f64::from(*slots) * timing.lost_to_retries.as_seconds_f64();
                    load.widest = load.widest.max(*slots);
                    if analysis.is_guess(node) {
                        load.guessed += attempts * f64::from(*slots) * held.as_seconds_f64();
                    }
                }
            }
            loads
        };
        Self { analysis, loads: (0..analysis.project.pipelines.len()).map(loads).collect() }
    }

    /// The pools that a pipeline uses, fullest first.
    pub fn bounds(&self, place: usize) -> Vec<PoolBound> {
        let period_s = self.analysis.period(place).as_seconds_f64();
        let bound = |(&pool, load): (&&Name, &Load)| {
            let slots = self.analysis.project.pools.get(pool)?.slots;
            let others = self.others(place, pool) * period_s;
            let all = to_millis(load.total + others);
            Some(PoolBound {
                pool: pool.clone(),
                slots,
                slot_seconds: to_millis(load.total),
                retry_slot_seconds: to_millis(load.retries),
                guessed_slot_seconds: to_millis(load.guessed),
                other_slot_seconds: to_millis(others),
                bound_s: all / f64::from(slots.max(1)),
                slots_needed: ((all / period_s).ceil() as u64).max(load.widest.into()),
                rests_on_guesses: load.guessed > 0.0,
            })
        };
        let mut bounds: Vec<_> = self.loads[place].iter().filter_map(bound).collect();
        bounds.sort_by(|a, b| b.bound_s.total_cmp(&a.bound_s));
        bounds
    }

    /// The slots that other pipelines keep busy on average. Manual ones have no steady demand.
    fn others(&self, place: usize, pool: &Name) -> f64 {
        let pipelines = &self.analysis.project.pipelines;
        let others =
            (0..pipelines.len()).filter(|&other| other != place && !pipelines[other].manual);
        let busy = others.filter_map(|other| {
            Some(self.loads[other].get(pool)?.total / self.analysis.period(other).as_seconds_f64())
        });
        busy.fold(0.0, |sum, slots| sum + slots)
    }
}

/// Rounds away the error of summing fractions, which could otherwise ask for one slot too many.
fn to_millis(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}
