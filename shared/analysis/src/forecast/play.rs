//! The result of one play, and the chain of waits that led to a finish.

use std::{collections::BTreeSet, ops::Index};

use tidegate_model::{Instant, Name};

use super::{Input, Need, Phase, TaskIx, Workload};

/// When one task ran. A time is `None` if it never came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

#[derive(Clone, Debug, Default)]
pub struct Play {
    pub(super) timings: Vec<Timing>,
    pub(super) starts: Vec<TaskIx>,
    pub(super) ends: Vec<TaskIx>,
}

/// One task on a key path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub task: TaskIx,
    pub wait: Wait,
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
    /// one never ends, the chain starts at the reason. Gates are left out.
    pub fn key_path(&self, workload: &Workload, tasks: &[TaskIx]) -> Vec<Step> {
        let (mut path, mut seen) = (Vec::new(), BTreeSet::new());
        let mut next = tasks.iter().copied().max_by_key(|task| {
            let timing = &self[*task];
            (timing.success().is_none(), timing.given_up.is_some(), timing.end)
        });
        // Work that never succeeds is traced to the reason, and other work to what took the time.
        let stuck = self.finish(tasks, workload.now).is_none();
        while let Some(task) = next.filter(|task| seen.insert(*task)) {
            let wait;
            (wait, next) = self.last_wait(workload, task, stuck);
            path.extend(workload[task].job.is_some().then_some(Step { task, wait }));
        }
        path.reverse();
        path
    }

    /// The key path without the work that only competes for slots. It visits only the ancestors
    /// that end after the path begins, so a long chain of look-backs costs nothing.
    pub fn own_key_path(&self, workload: &Workload, tasks: &[TaskIx]) -> Vec<TaskIx> {
        let path = self.key_path(workload, tasks);
        let begins = path.iter().map(|step| self[step.task].end).min().flatten();
        let (mut ancestors, mut queue) =
            (BTreeSet::from_iter(tasks.iter().copied()), tasks.to_vec());
        while let Some(task) = queue.pop() {
            for input in workload[task].inputs.iter().filter(|input| input.need != Need::Turn) {
                let matters = self[input.task].end.is_none_or(|end| Some(end) >= begins);
                queue.extend((matters && ancestors.insert(input.task)).then_some(input.task));
            }
        }
        path.into_iter().map(|step| step.task).filter(|task| ancestors.contains(task)).collect()
    }

    fn last_wait(&self, workload: &Workload, ix: TaskIx, stuck: bool) -> (Wait, Option<TaskIx>) {
        let (task, timing) = (&workload[ix], &self[ix]);
        let input = match (task.phase, timing.ready) {
            (Phase::Waiting, Some(_)) if timing.start.is_none() => {
                return self.slot_wait(workload, ix);
            }
            (Phase::Waiting, _) if stuck => self.missing_input(&task.inputs),
            (Phase::Waiting, None) => timing.last_input,
            (Phase::Waiting, ready) if ready == timing.start => {
                timing.last_input.filter(|input| self[*input].any_end() == ready)
            }
            (Phase::Waiting, _) => return self.slot_wait(workload, ix),
            _ => None,
        };
        (input.map_or(Wait::Nothing, |_| Wait::Input), input)
    }

    /// An input that never comes right; a failed one, if there is a choice.
    fn missing_input(&self, inputs: &[Input]) -> Option<TaskIx> {
        let missing = inputs.iter().filter(|input| match input.need {
            Need::Until(_) => false,
            Need::Success | Need::End => self[input.task].success().is_none(),
            Need::Turn => self[input.task].any_end().is_none(),
        });
        missing.min_by_key(|input| self[input.task].given_up.is_none()).map(|input| input.task)
    }

    fn slot_wait(&self, workload: &Workload, ix: TaskIx) -> (Wait, Option<TaskIx>) {
        let (task, start) = (&workload[ix], self[ix].start);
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
