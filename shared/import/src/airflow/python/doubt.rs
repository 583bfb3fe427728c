//! Code that may or may not run: under a condition, or in a loop, that cannot be resolved.
//!
//! Such code is read once. It adds nothing to a DAG from before, and is noted if it tries to.
//! The names that it binds are unknown afterwards, and so is whatever it puts in a list or dict.

use std::collections::BTreeSet;

use super::{Reader, statements::Flow, value::Value};
use crate::place::Place;

pub struct Doubt {
    pub place: Place,
    /// By scope and name.
    pub bound: BTreeSet<(usize, String)>,
    /// How many of each there were when the doubt began.
    pub lists: usize,
    pub dicts: usize,
    pub dags: usize,
    /// How far it reaches past its own statement, because that may have jumped.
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
    pub fn perhaps(&mut self, place: &Place, read: impl FnOnce(&mut Self) -> Flow) {
        let height = self.doubts.len();
        self.begin_doubt(place, Reach::Statement);
        let reach = match read(self) {
            Flow::Next | Flow::Raise => Reach::Statement,
            Flow::Break | Flow::Continue => Reach::Loop,
            Flow::Return(_) => Reach::Function,
        };
        let reach = self.end_doubts(height).map_or(reach, |inner| inner.max(reach));
        if reach > Reach::Statement {
            self.begin_doubt(place, reach);
        }
    }

    /// Ends the doubts that began in a loop. One that may have returned goes on.
    pub fn leave_loop(&mut self, height: usize) {
        let place = self.doubts.get(height).map(|doubt| doubt.place.clone());
        if let (Some(Reach::Function), Some(place)) = (self.end_doubts(height), place) {
            self.begin_doubt(&place, Reach::Function);
        }
    }

    /// Ends all but the first `height` doubts, and gives the farthest reach among them.
    pub fn end_doubts(&mut self, height: usize) -> Option<Reach> {
        let ended = self.doubts.split_off(height.min(self.doubts.len()));
        for (scope, name) in ended.iter().flat_map(|doubt| &doubt.bound) {
            // What is imported under a condition is most likely the same thing from another place.
            let value = self.scopes[*scope].names.get_mut(name);
            if let Some(value) = value.filter(|value| !matches!(value, Value::Imported(_))) {
                *value = Value::Unknown;
            }
        }
        ended.iter().map(|doubt| doubt.reach).max()
    }

    fn begin_doubt(&mut self, place: &Place, reach: Reach) {
        self.spend(super::RECORD_STEPS);
        self.doubts.push(Doubt {
            place: place.clone(),
            bound: BTreeSet::new(),
            lists: self.lists.len(),
            dicts: self.dicts.len(),
            dags: self.graph.dags.len(),
            reach,
        });
    }

    /// Whether a change to `dag` must be left out. If so, that is noted.
    pub fn is_in_doubt(&mut self, dag: Option<usize>) -> bool {
        let doubt = self.doubts.last().filter(|doubt| dag.is_none_or(|dag| dag < doubt.dags));
        let Some(place) = doubt.map(|doubt| doubt.place.clone()) else { return false };
        let message = "this condition or loop could not be resolved, so the tasks and edges that depend on it were left out";
        self.gap(dag, &place, message);
        true
    }
}
