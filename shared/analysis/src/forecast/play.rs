//! The result of one play, and the chain of waits that led to a finish.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Index,
};

use tidegate_model::{Instant, Millis, Name, graph::reachable};

use super::{Input, Need, Phase, Task, TaskIx, Workload};

/// When one task ran. A time is `None` if it never came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub ready: Option<Instant>,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    pub(super) last_input: Option<TaskIx>,
    /// When it, or an input, had failed for good.
    pub(super) given_up: Option<Instant>,
}

impl Timing {
    fn success(&self) -> Option<Instant> {
        self.end.filter(|_| self.given_up.is_none())
    }

    fn any_end(&self) -> Option<Instant> {
        self.end.or(self.given_up)
    }
}

#[derive(Debug, Default)]
pub struct Play {
    pub(super) timings: Vec<Timing>,
    pub(super) starts: Vec<TaskIx>,
    pub(super) ends: Vec<TaskIx>,
}

/// One task on a key path.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub task: TaskIx,
    pub wait: Wait,
    /// The path's goal needs this task. Any other only holds a slot, or is of the previous run.
    pub is_ancestor: bool,
}

/// What a step waits for last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Nothing that another task does: it is under way, stuck, or waits for a time.
    Nothing,
    /// The step before it, as an input, as part of the previous run, or because one of the two is
    /// a BI import and the other its source.
    Input,
    /// A slot of this pool, which the step before it, if any, frees.
    Slot(Name),
}

/// For tasks that never succeed: the runtime of the longest chain of such tasks that ends in each,
/// and its number of tasks, which breaks ties.
type StuckLengths = BTreeMap<TaskIx, (Millis, usize)>;

impl Index<TaskIx> for Play {
    type Output = Timing;

    fn index(&self, task: TaskIx) -> &Timing {
        &self.timings[task.index()]
    }
}

impl Play {
    /// The tasks that started, in the order in which they did.
    pub fn starts(&self) -> &[TaskIx] {
        &self.starts
    }

    /// When the last task ended.
    pub fn end(&self) -> Option<Instant> {
        self[*self.ends.last()?].end
    }

    /// When all of `tasks` have succeeded: `None` if one never does, and `now` if there are none.
    pub fn finish(&self, tasks: &[TaskIx], now: Instant) -> Option<Instant> {
        tasks.iter().try_fold(now, |finish, task| Some(finish.max(self[*task].success()?)))
    }

    /// The chain of inputs and slot waits behind the last of `tasks`, first step first. If that
    /// one never ends, the chain starts at the reason and takes the longest way from there. Gates
    /// are left out.
    pub fn key_path(&self, workload: &Workload, tasks: &[TaskIx]) -> Vec<Step> {
        let stuck = self.stuck_lengths(workload, tasks);
        let mut path = Vec::new();
        let mut seen = BTreeSet::new();
        let mut next = tasks
            .iter()
            .copied()
            .max_by_key(|task| (self.stuck_rank(&stuck, *task), self[*task].end));
        while let Some(task) = next.filter(|task| seen.insert(*task)) {
            let (wait, before) = self.last_wait(workload, task, &stuck);
            path.extend(workload[task].job.is_some().then_some((task, wait)));
            next = before;
        }
        let begins = path.iter().map(|(task, _)| self[*task].end).min().flatten();
        let ancestors = self.ancestors(workload, tasks, begins);
        let step = |(task, wait)| Step { task, wait, is_ancestor: ancestors.contains(&task) };
        path.into_iter().rev().map(step).collect()
    }

    /// Leaves out those that end before `since`, so a long chain of look-backs costs nothing.
    fn ancestors(
        &self,
        workload: &Workload,
        tasks: &[TaskIx],
        since: Option<Instant>,
    ) -> BTreeSet<TaskIx> {
        let matters = |input: &&Input| {
            input.need != Need::Turn && self[input.task].end.is_none_or(|end| Some(end) >= since)
        };
        reachable(tasks.iter().copied(), |task| {
            workload[task].inputs.iter().filter(matters).map(|input| input.task)
        })
    }

    /// The inputs that never come right.
    fn missing_inputs<'a>(&'a self, task: &'a Task) -> impl DoubleEndedIterator<Item = &'a Input> {
        task.inputs.iter().filter(|input| match input.need {
            Need::Until(_) => false,
            Need::Success | Need::End => self[input.task].success().is_none(),
            Need::Turn => self[input.task].any_end().is_none(),
        })
    }

    /// Measures those of `tasks` that never succeed, and their ancestors that never do.
    fn stuck_lengths(&self, workload: &Workload, tasks: &[TaskIx]) -> StuckLengths {
        let mut lengths = StuckLengths::new();
        let stuck = tasks.iter().filter(|task| self[**task].success().is_none());
        let mut stack: Vec<_> = stuck.map(|task| (*task, false)).collect();
        while let Some((task, inputs_known)) = stack.pop() {
            let inputs =
                self.missing_inputs(&workload[task]).filter(|input| input.need != Need::Turn);
            if inputs_known {
                let longest = inputs.map(|input| lengths[&input.task]).max().unwrap_or_default();
                lengths.insert(task, (longest.0 + workload[task].runtime.mean, longest.1 + 1));
            } else if let Entry::Vacant(new) = lengths.entry(task) {
                new.insert(Default::default());
                stack.push((task, true));
                stack.extend(inputs.map(|input| (input.task, false)));
            }
        }
        lengths
    }

    /// A failure outranks a pause or a hold, and then the longer chain wins.
    fn stuck_rank(&self, stuck: &StuckLengths, task: TaskIx) -> impl Ord + use<> {
        (self[task].given_up.is_some(), stuck.get(&task).copied())
    }

    fn last_wait(
        &self,
        workload: &Workload,
        ix: TaskIx,
        stuck: &StuckLengths,
    ) -> (Wait, Option<TaskIx>) {
        let task = &workload[ix];
        let timing = &self[ix];
        let worst_input = || {
            let inputs = self.missing_inputs(task).rev().map(|input| input.task);
            inputs.max_by_key(|input| self.stuck_rank(stuck, *input))
        };
        let input = match (task.phase, timing.ready) {
            (Phase::Waiting, Some(_)) if timing.start.is_none() => {
                return self.slot_wait(workload, ix);
            }
            (Phase::Waiting, _) if !stuck.is_empty() => worst_input(),
            // A stale or cancelled task cannot be redone before an input that has ended so too.
            (Phase::Failed, _) => worst_input().filter(|input| self[*input].given_up.is_some()),
            (Phase::Waiting, None) => timing.last_input,
            (Phase::Waiting, ready) if ready == timing.start => {
                timing.last_input.filter(|input| self[*input].any_end() == ready)
            }
            (Phase::Waiting, _) => return self.slot_wait(workload, ix),
            _ => None,
        };
        (input.map_or(Wait::Nothing, |_| Wait::Input), input)
    }

    fn slot_wait(&self, workload: &Workload, ix: TaskIx) -> (Wait, Option<TaskIx>) {
        let task = &workload[ix];
        let start = self[ix].start;
        let first = self.ends.partition_point(|other| self[*other].end < start);
        let freed = self.ends[first..].iter().take_while(|other| self[**other].end == start);
        // A task that took no time stands in nobody's way.
        let mut holders = freed.filter(|other| self[**other].start < start);
        let conflicts = |other: &&TaskIx| task.access.conflicts_with(&workload[**other].access);
        if let Some(other) = holders.clone().find(conflicts) {
            return (Wait::Input, Some(*other));
        }
        if let Some((pool, holder)) =
            holders.find_map(|other| Some((task.shares_pool(&workload[*other])?, *other)))
        {
            return (Wait::Slot(pool.clone()), Some(holder));
        }
        let shut = |(pool, slots): &&(Name, u32)| {
            workload.held_pools.contains(pool)
                || workload.pools.get(pool).is_none_or(|size| size.slots < *slots)
        };
        let pool = task.uses.iter().find(shut).or(task.uses.first());
        let wait = pool.map_or(Wait::Nothing, |(pool, _)| Wait::Slot(pool.clone()));
        (wait, self[ix].last_input.filter(|_| start.is_some()))
    }
}
