//! Drift commands.

pub mod analyze;
mod baselines;
pub mod check;
mod comment;
mod definitions;
mod durations;
mod foreign;
mod git;
mod prose;
mod what_if;
