//! Alerts and stop requests that have yet to be sent.
//!
//! Invariant: each is stored in the commit that caused it, and stays until a queue has taken it.

use std::collections::BTreeMap;

use tidegate_store::{Outgoing, keys};

use super::rows::Rows;

#[derive(Clone, Debug, Default)]
pub(crate) struct UnsentMessages(BTreeMap<u64, Outgoing>);

impl UnsentMessages {
    pub(crate) fn insert_loaded(&mut self, number: u64, message: Outgoing) {
        self.0.insert(number, message);
    }

    pub(crate) fn push(&mut self, number: u64, message: Outgoing, rows: &mut Rows) {
        debug_assert!(self.last() < Some(number), "messages are numbered in order");
        rows.put_json(keys::outbox(number), &message);
        self.0.insert(number, message);
    }

    pub(crate) fn remove(&mut self, number: u64, rows: &mut Rows) {
        self.0.remove(&number);
        rows.delete(keys::outbox(number));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &Outgoing)> {
        self.0.iter().map(|(number, message)| (*number, message))
    }

    pub(crate) fn last(&self) -> Option<u64> {
        self.0.keys().next_back().copied()
    }
}
