//! `tidegate cancel`, `skip` and `mark-done`: three ways to end a job by hand.

use anyhow::Result;
use tidegate_engine::{Command, Selection};

use super::{Common, Place};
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

pub fn run(args: &Args, command: fn(Selection) -> Command, output: Output) -> Result<Exit> {
    let place = Place::open(&args.common.target)?;
    let selection = place.select(&mut place.applied_reader()?, &args.job, Some(&args.period))?;
    args.common.carry_out(&place, command(selection), output)
}
