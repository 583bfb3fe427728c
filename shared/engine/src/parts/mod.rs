//! The parts of a namespace's state. Each keeps its fields private, so it alone can break its
//! invariant, and each remembers which of its rows have changed.

pub(crate) mod attempts;
pub(crate) mod cell;
pub(crate) mod controls;
pub(crate) mod definitions;
pub(crate) mod head;
pub(crate) mod outbox;
pub(crate) mod pipelines;
pub(crate) mod priorities;
pub(crate) mod rows;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod slots;
pub(crate) mod sources;
