//! The namespace's own fields in the head row.
//!
//! Invariant: a sequence number is never given out twice.

use tidegate_store::Meta;

#[derive(Clone, Debug)]
pub(crate) struct HeadFields {
    meta: Meta,
    changed: bool,
}

impl HeadFields {
    pub(crate) fn new(meta: Meta) -> Self {
        Self { meta, changed: false }
    }

    pub(crate) fn get(&self) -> &Meta {
        &self.meta
    }

    pub(crate) fn edit(&mut self) -> &mut Meta {
        self.changed = true;
        &mut self.meta
    }

    /// For a change that is not worth a write, as it would be made again after a reload.
    pub(crate) fn edit_without_saving(&mut self) -> &mut Meta {
        &mut self.meta
    }

    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.edit().sequence += 1;
        self.meta.sequence
    }

    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }
}
