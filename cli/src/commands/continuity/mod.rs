//! The commands that keep state safe: copying it, loading it and checking it.

mod alert_delivery;
pub mod doctor;
pub mod restore;
pub mod snapshot;
