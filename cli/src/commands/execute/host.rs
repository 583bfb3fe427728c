//! The flags that `run` and `serve` share, and the local host that they open.

use std::path::PathBuf;

use anyhow::Result;
use tidegate_host::local::{self, Options};

use super::progress::Printer;
use crate::{backend::Embedded, output::background};

pub type Host = local::Host<Printer>;

#[derive(clap::Args)]
pub struct HostFlags {
    #[command(flatten)]
    pub embedded: Embedded,
    /// Let jobs on AWS services and BI tools succeed without starting them
    #[arg(long)]
    rehearse: bool,
    /// Append released `message` jobs to this file, a line of JSON each; otherwise they wait
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
}

impl HostFlags {
    /// Commands will run in `work`.
    pub fn open(&self, command: &'static str, work: PathBuf, mut printer: Printer) -> Result<Host> {
        printer.target_flags = self.embedded.target_flags();
        let options = Options {
            folder: self.embedded.folder(),
            namespace: self.embedded.namespace(),
            command,
            work,
            rehearse: self.rehearse,
            messages: self.messages.clone(),
        };
        let unread = printer.unread();
        let host = Host::open(options, printer)?;
        // Only now, so that Ctrl-C still ends a wait for the folder.
        background::start(unread)?;
        Ok(host)
    }
}
