//! Edges: `>>`, `<<`, `chain`, `set_upstream` and the like.

use std::collections::BTreeSet;

use super::{
    Reader,
    value::{Arguments, Value},
};
use crate::place::Place;

const UNRESOLVED: &str = "an edge was left out, because one of its ends could not be resolved";

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Upstream,
    Downstream,
}

impl Reader {
    /// Whatever is in a value that is neither a list nor a dict. The unknown rest of a list is one
    /// `Unknown`.
    pub fn flatten(&mut self, value: &Value) -> Vec<Value> {
        let mut found = Vec::new();
        let mut pending = vec![value.clone()];
        let mut seen = BTreeSet::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::List(list) if seen.insert((true, list)) => {
                    let list = self.known_items(&value);
                    pending.extend(list.is_open.then_some(Value::Unknown));
                    pending.extend(list.items.into_iter().rev());
                }
                Value::Dict(dict) if seen.insert((false, dict)) => {
                    pending.extend(self.entries(&value).0.into_iter().map(|entry| entry.value));
                }
                Value::List(_) | Value::Dict(_) => {}
                _ => found.push(value),
            }
        }
        found
    }

    pub fn link(&mut self, from: &Value, to: &Value, place: &Place) {
        let (upstream, knows_upstream) = self.ends(from, Side::Upstream);
        let (downstream, knows_downstream) = self.ends(to, Side::Downstream);
        let dag = upstream.iter().chain(&downstream).find_map(|task| self.tasks[*task].dag);
        if self.skip_if_uncertain(dag.or(self.context.dag)) {
            return;
        }
        if !knows_upstream || !knows_downstream {
            self.omission(dag, place, UNRESOLVED);
        }
        if !self.spend(upstream.len().saturating_mul(downstream.len()).saturating_mul(4)) {
            return;
        }
        for &from in &upstream {
            for &to in &downstream {
                self.tasks[to].upstream.entry(from).or_insert_with(|| place.clone());
                self.tasks[from].downstream.insert(to);
            }
        }
        if let Some(dag) = dag {
            upstream.into_iter().chain(downstream).for_each(|task| self.add_to_dag(task, dag));
        }
    }

    /// The tasks that one side of an edge stands for, and whether those are all.
    fn ends(&mut self, value: &Value, side: Side) -> (Vec<usize>, bool) {
        let mut tasks = Vec::new();
        let mut is_known = true;
        for part in self.flatten(value) {
            match part {
                Value::Task(task) | Value::Output(task) => tasks.push(task),
                Value::Group(group) => {
                    // Airflow passes edges through an empty group, which the reader does not.
                    is_known &= !self.groups[group].tasks.is_empty();
                    tasks.extend(self.group_ends(group, side));
                }
                Value::Label => {}
                _ => is_known = false,
            }
        }
        (tasks, is_known)
    }

    /// A group's first tasks, or its last. What follows a group does not wait for its teardown.
    fn group_ends(&mut self, group: usize, side: Side) -> Vec<usize> {
        let members = &self.groups[group].tasks;
        let tasks = &self.tasks;
        let counts = |task: &usize| {
            side == Side::Downstream
                || tasks[*task].settings.named("is_teardown") != Some(&true.into())
        };
        let is_member = |task: &usize| members.binary_search(task).is_ok() && counts(task);
        let is_end = |task: &usize| match side {
            Side::Upstream => !tasks[*task].downstream.iter().any(is_member),
            Side::Downstream => !tasks[*task].upstream.keys().any(is_member),
        };
        let ends = members.iter().copied().filter(counts).filter(is_end).collect();
        let steps = members
            .iter()
            .map(|task| 1 + tasks[*task].upstream.len() + tasks[*task].downstream.len())
            .sum();
        self.spend(steps);
        ends
    }

    /// Links each argument to the next. `chain` pairs two lists off, and `chain_linear` does not.
    pub fn chain(&mut self, arguments: &Arguments, pairs_lists: bool) {
        let mut steps = Vec::new();
        for step in arguments.positional.iter().chain(arguments.is_open.then_some(&Value::Unknown))
        {
            let parts = self.flatten(step);
            if parts.is_empty() || parts.iter().any(|part| *part != Value::Label) {
                steps.push(step);
            }
        }
        for pair in steps.windows(2) {
            if !(pairs_lists && matches!(pair, [Value::List(_), Value::List(_)])) {
                self.link(pair[0], pair[1], &arguments.place);
                continue;
            }
            match (self.items(pair[0]), self.items(pair[1])) {
                (Some(from), Some(to)) if from.len() == to.len() => {
                    for (from, to) in from.iter().zip(&to) {
                        self.link(from, to, &arguments.place);
                    }
                }
                _ => self.omission(
                    None,
                    &arguments.place,
                    "`chain` has two lists that could not be paired off",
                ),
            }
        }
    }

    pub fn graph_method(
        &mut self,
        owner: &Value,
        name: &str,
        mut arguments: Arguments,
    ) -> Option<Value> {
        let first = arguments.get(0, "task_or_task_list").cloned();
        let place = arguments.place.clone();
        match (owner, name) {
            (_, "set_downstream") => self.link(owner, &first?, &place),
            (_, "set_upstream") => self.link(&first?, owner, &place),
            (Value::Task(_) | Value::Output(_), "as_setup") | (Value::Output(_), "map") => {
                return Some(owner.clone());
            }
            (Value::Task(task) | Value::Output(task), "as_teardown") => {
                self.set_attribute(&Value::Task(*task), "is_teardown", true.into(), place.clone());
                if let Some(setups) = arguments.named("setups") {
                    self.link(setups, owner, &place);
                }
                return Some(owner.clone());
            }
            (Value::Output(_), "zip" | "concat") => {
                return Some(
                    self.new_list([std::slice::from_ref(owner), &arguments.positional].concat()),
                );
            }
            (Value::Dag(_), "task") => {
                arguments.set("dag", owner.clone());
                return self.call_decorator("task", &arguments);
            }
            (Value::Dag(dag), "get_task") => {
                return self.dags[*dag].members.get(arguments.get(0, "task_id")?.text()?).cloned();
            }
            (Value::Dag(dag), "add_task") => match arguments.get(0, "task")? {
                Value::Task(task) if !self.skip_if_uncertain(Some(*dag)) => {
                    self.add_to_dag(*task, *dag)
                }
                _ => return None,
            },
            (Value::Dag(_), "test" | "cli") => {}
            _ => return None,
        }
        Some(Value::None)
    }
}
