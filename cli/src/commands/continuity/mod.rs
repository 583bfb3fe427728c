//! The commands that keep state safe: copying it, loading it and checking it.

mod doctor;
mod restore;
mod snapshot;

use anyhow::Result;
use clap::Subcommand;

use crate::output::{Exit, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Check counters, slots, ticks and dead letters, and repair them
    Doctor(doctor::Args),
    /// Write the state to one consistent file while jobs keep running
    Snapshot(snapshot::Args),
    /// Load a snapshot into an empty stack or state folder
    Restore(restore::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Doctor(args) => doctor::run(args, output),
            Self::Snapshot(args) => snapshot::run(args, output),
            Self::Restore(args) => restore::run(args, output),
        }
    }
}
