//! Code that may or may not run: under a condition, or in a loop, that cannot be resolved.
//!
//! Such code is read once. It adds nothing to a DAG from before, and is noted if it tries to.
//! The names that it binds are unknown afterwards, and so is whatever it puts in a list or dict.

use std::collections::BTreeSet;

use super::{Reader, statements::Flow, value::Value};
use crate::place::Place;

pub struct UncertainBlock {
    pub place: Place,
    /// By scope and name.
    pub bound: BTreeSet<(usize, String)>,
    /// How many lists, dicts and DAGs existed when the block began.
    pub lists: usize,
    pub dicts: usize,
    pub dags: usize,
    /// How far the uncertainty extends: further if the block has a `break` or `return`.
    reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Statement,
    Loop,
    Function,
}

impl Reader {
    /// Reads code that may not run.
    pub fn read_uncertain(&mut self, place: &Place, read: impl FnOnce(&mut Self) -> Flow) {
        let height = self.uncertain.len();
        self.begin_uncertain(place, Reach::Statement);
        let reach = match read(self) {
            Flow::Next | Flow::Raise => Reach::Statement,
            Flow::Break | Flow::Continue => Reach::Loop,
            Flow::Return(_) => Reach::Function,
        };
        let reach = self.end_uncertain(height).map_or(reach, |inner| inner.max(reach));
        if reach > Reach::Statement {
            self.begin_uncertain(place, reach);
        }
    }

    /// Ends the uncertain blocks that began in a loop. One that may have returned goes on.
    pub fn leave_loop(&mut self, height: usize) {
        let Some(place) = self.uncertain.get(height).map(|block| block.place.clone()) else {
            return;
        };
        if self.end_uncertain(height) == Some(Reach::Function) {
            self.begin_uncertain(&place, Reach::Function);
        }
    }

    /// Ends all but the first `height` uncertain blocks, and gives the farthest reach among them.
    pub fn end_uncertain(&mut self, height: usize) -> Option<Reach> {
        let ended = self.uncertain.split_off(height.min(self.uncertain.len()));
        for (scope, name) in ended.iter().flat_map(|block| &block.bound) {
            // What is imported under a condition is most likely the same thing from another place.
            let value = self.scopes[*scope].names.get_mut(name);
            if let Some(value) = value.filter(|value| !matches!(value, Value::Imported(_))) {
                *value = Value::Unknown;
            }
        }
        ended.iter().map(|block| block.reach).max()
    }

    fn begin_uncertain(&mut self, place: &Place, reach: Reach) {
        self.spend(super::RECORD_STEPS);
        self.uncertain.push(UncertainBlock {
            place: place.clone(),
            bound: BTreeSet::new(),
            lists: self.lists.len(),
            dicts: self.dicts.len(),
            dags: self.dags.len(),
            reach,
        });
    }

    /// Whether a change to `dag` must be left out. If so, that is noted.
    pub fn skip_if_uncertain(&mut self, dag: Option<usize>) -> bool {
        let block = self.uncertain.last().filter(|block| dag.is_none_or(|dag| dag < block.dags));
        let Some(place) = block.map(|block| block.place.clone()) else { return false };
        let message = "this condition or loop could not be resolved, so the tasks and edges that depend on it were left out";
        self.omission(dag, &place, message);
        true
    }
}
