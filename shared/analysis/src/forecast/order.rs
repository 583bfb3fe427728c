//! Other schedulers' orders, for comparison. They change a task's rank and nothing else.

use tidegate_model::Instant;

use super::{TaskIx, Workload};
use crate::dispatch::Rank;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Tidegate's own.
    #[default]
    Priority,
    FirstReady,
    /// Airflow's default weight.
    MostDescendants,
}

impl Order {
    /// Every task's rank. `topological` has inputs before their dependants.
    pub(super) fn ranks(self, workload: &Workload, topological: &[TaskIx]) -> Vec<Rank> {
        let ranks = workload.tasks().map(|(_, task)| task.rank);
        let plain = |rank: Rank, key| Rank {
            latest_start: Instant(key),
            file_order: rank.file_order,
            ..Rank::default()
        };
        match self {
            Self::Priority => ranks.collect(),
            Self::FirstReady => ranks.map(|rank| plain(rank, 0)).collect(),
            Self::MostDescendants => {
                let counts = descendants(workload, topological);
                ranks.zip(counts).map(|(rank, count)| plain(rank, -count)).collect()
            }
        }
    }

    pub(super) fn when_ready(self, rank: Rank, at: Instant) -> Rank {
        if self == Self::FirstReady { Rank { latest_start: at, ..rank } } else { rank }
    }
}

/// Counts each task's descendants within its run, 128 at a time, so that memory stays linear.
fn descendants(workload: &Workload, topological: &[TaskIx]) -> Vec<i64> {
    let run = |task: TaskIx| workload[task].job.as_ref().map(|job| (&job.pipeline, job.period));
    let mut edges = Vec::new();
    for &task in topological.iter().rev() {
        let inputs = workload[task].inputs.iter().filter(|input| run(input.task) == run(task));
        edges.extend(inputs.map(|input| (task.index(), input.task.index())));
    }
    let mut counts = vec![0; workload.len()];
    for batch in topological.chunks(u128::BITS as usize) {
        let mut reached = vec![0_u128; workload.len()];
        batch.iter().zip(0..).for_each(|(task, bit)| reached[task.index()] = 1 << bit);
        edges.iter().for_each(|&(task, input)| reached[input] |= reached[task]);
        for (count, reached) in counts.iter_mut().zip(reached) {
            *count += i64::from(reached.count_ones());
        }
    }
    counts
}
