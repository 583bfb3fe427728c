//! `tidegate pause` and `resume`

use anyhow::Result;
use tidegate_engine::Command;
use tidegate_model::Name;

use super::{Common, Place};
use crate::{
    commands::inspect::place,
    output::{Exit, Output},
};

#[derive(clap::Args)]
pub struct Args {
    pipeline: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args, command: fn(Name) -> Command, output: Output) -> Result<Exit> {
    let place = Place::open(&args.common.target)?;
    let pipeline = place::pipeline(&place.applied_reader()?, &args.pipeline)?;
    args.common.carry_out(&place, command(pipeline), output)
}
