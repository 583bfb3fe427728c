//! The state as pages: served on loopback, or written to a file.

mod report;
mod ui;

use anyhow::Result;
use clap::Subcommand;
use tidegate_insight::Reader;
use tidegate_pages::{Site, Source};

use crate::{
    backend::{AnyStore, Backend},
    output::{Exit, Output},
};

#[derive(Subcommand)]
pub enum Command {
    /// Serve read-only pages of the state to a browser on this machine
    Ui(ui::Args),
    /// Write the same pages as one self-contained HTML file
    Report(report::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Ui(args) => ui::run(&args, output),
            Self::Report(args) => report::run(&args, output),
        }
    }
}

fn site(backend: &Backend, reader: Reader) -> Site<'_, AnyStore> {
    let source = Source { name: backend.to_string(), unattended: backend.is_unattended() };
    Site::new(reader, backend.store(), source)
}
