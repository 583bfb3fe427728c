//! Holds and backfills.
//!
//! Invariants: a target has at most one hold, and a backfill's cursor never moves back.

use std::collections::BTreeMap;

use tidegate_model::{Name, Pool};
use tidegate_store::{Backfill, Controls, Hold, HoldTarget, PipelineNames, keys};

use super::rows::Rows;

const BACKFILLS_KEPT: usize = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct OperatorControls {
    row: Controls,
    changed: bool,
}

impl OperatorControls {
    pub(crate) fn new(row: Controls) -> Self {
        Self { row, changed: false }
    }

    pub(crate) fn get(&self) -> &Controls {
        &self.row
    }

    /// Replaces the target's hold, or removes it.
    pub(crate) fn set_hold(&mut self, target: &HoldTarget, hold: Option<Hold>) {
        self.row.holds.retain(|hold| hold.target != *target);
        self.row.holds.extend(hold);
        self.changed = true;
    }

    /// Replaces a backfill of the same name, which must be over.
    pub(crate) fn add_backfill(&mut self, new: Backfill) {
        debug_assert!(self.row.backfill(&new.spec.name).is_none_or(Backfill::is_over));
        let backfills = &mut self.row.backfills;
        backfills.retain(|backfill| backfill.spec.name != new.spec.name);
        if backfills.len() >= BACKFILLS_KEPT
            && let Some(oldest) = backfills.iter().position(Backfill::is_over)
        {
            backfills.remove(oldest);
        }
        backfills.push(new);
        self.changed = true;
    }

    pub(crate) fn edit_backfill(&mut self, index: usize, edit: impl FnOnce(&mut Backfill)) {
        let backfill = &mut self.row.backfills[index];
        let cursor = backfill.cursor;
        edit(backfill);
        debug_assert!(backfill.cursor >= cursor, "a backfill would admit a period twice");
        self.changed = true;
    }

    /// Keeps the pools of the `old` version that the `new` one lacks, as open runs may use them.
    pub(crate) fn retire_pools(&mut self, old: &BTreeMap<Name, Pool>, new: &BTreeMap<Name, Pool>) {
        let mut pools = self.row.retired_pools.clone();
        pools.extend(old.clone());
        pools.retain(|name, _| !new.contains_key(name));
        self.changed |= pools != self.row.retired_pools;
        self.row.retired_pools = pools;
    }

    pub(crate) fn update_names(&mut self, names: &PipelineNames) {
        names.update(&mut self.row);
    }

    pub(crate) fn save(&mut self, rows: &mut Rows) {
        if std::mem::take(&mut self.changed) {
            rows.put_json(keys::controls(), &self.row);
        }
    }
}
