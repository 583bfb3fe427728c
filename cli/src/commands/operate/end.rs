//! `tidegate cancel`, `skip` and `mark-done`: three ways to end a job by hand.

use anyhow::Result;
use tidegate_engine::{Command, Selection};

use super::Common;
use crate::output::{Exit, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The job, or a pipeline for every job of the run that has not succeeded
    #[arg(value_name = "PIPELINE[.JOB]")]
    job: String,
    #[arg(long, value_name = "P")]
    period: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args, command: fn(Selection) -> Command, output: Output) -> Result<Exit> {
    let backend = args.common.target.open()?;
    let selection =
        backend.select(&mut backend.applied_reader()?, &args.job, Some(&args.period))?;
    args.common.carry_out(&backend, command(selection), output)
}
