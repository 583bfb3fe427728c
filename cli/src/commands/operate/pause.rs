//! `tidegate pause` and `resume`

use anyhow::Result;
use tidegate_engine::Command;
use tidegate_model::Name;

use super::Common;
use crate::{
    backend::select,
    output::{Exit, Output},
};

#[derive(clap::Args)]
pub struct Args {
    pipeline: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args, command: fn(Name) -> Command, output: Output) -> Result<Exit> {
    let backend = args.common.target.open()?;
    let pipeline = select::pipeline(&backend.applied_reader()?, &args.pipeline)?;
    args.common.carry_out(&backend, command(pipeline), output)
}
