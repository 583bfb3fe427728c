//! Commands that look at the state and change nothing.

pub mod events;
pub mod history;
pub mod logs;
pub mod status;
pub mod wait;
pub mod why;
