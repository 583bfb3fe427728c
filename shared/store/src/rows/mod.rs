//! The type of every row that the scheduler stores.
//!
//! A JSON row may gain a field that has a default. The head, live attempts and pages of cells are
//! packed by position, so any change to them needs a step in `upgrade.rs`.

pub(crate) mod attempt;
pub(crate) mod cell;
pub(crate) mod controls;
pub(crate) mod external;
pub(crate) mod head;
pub(crate) mod progress;
pub(crate) mod records;
pub(crate) mod run;
pub(crate) mod source;
pub(crate) mod spans;
pub(crate) mod version;
