//! The commands that keep state safe: copying it, loading it and checking it.

pub mod doctor;
pub mod restore;
pub mod snapshot;
