//! `tidegate completions`: prints a shell's completion script.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::output::{Exit, Output};

#[derive(clap::Args)]
#[command(after_help = "For example, in ~/.bashrc:\n  source <(tidegate completions bash)")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "tidegate", &mut script);
    let script = String::from_utf8(script)?;
    output.finish(&json!({ "shell": args.shell.to_string(), "script": script }), || script)
}
