//! `tidegate start`: opens a period by hand.

use anyhow::Result;
use tidegate_engine::Command;
use tidegate_store::RunId;

use crate::{
    backend::Target,
    flags::ParamFlags,
    output::{Exit, Output, printable},
};

#[derive(clap::Args)]
pub struct Args {
    pipeline: String,
    /// Such as 2026-06-01, 2026-06-01T13:00 or yesterday
    #[arg(long, value_name = "P")]
    period: String,
    /// Open it even if it has not ended; it is run again when it is due
    #[arg(long)]
    early: bool,
    #[command(flatten)]
    params: ParamFlags,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = crate::flags::reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let reader = backend.applied_reader()?;
    let calendar = reader.calendar(&args.pipeline)?;
    let period = calendar.parse_period(&args.period, reader.now())?;
    let pipeline = args.pipeline.into();
    let name = calendar.name(period);
    let run = RunId::new(&pipeline, period.start);
    let command = match (args.params.given(), args.early) {
        (params, early) if !params.is_empty() => Command::StartWith { run, early, params },
        (_, true) => Command::StartEarly(run),
        (_, false) => Command::Start(run),
    };
    let reply = backend.submit(command, args.reason)?;
    let result =
        serde_json::json!({ "pipeline": pipeline, "period": name, "message": reply.message });
    output
        .finish(&result, || format!("{}.{}", printable(&reply.message), super::idle_hint(&backend)))
}
