//! `tidegate start`: opens a period by hand.

use anyhow::{Result, anyhow};
use tidegate_engine::{Command, RunId};

use crate::{
    backend::Target,
    output::{Exit, Output, note},
};

#[derive(clap::Args)]
pub struct Args {
    pipeline: String,
    /// Such as 2026-06-01, 2026-06-01T13:00 or yesterday
    #[arg(long, value_name = "P")]
    period: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = crate::flags::reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let reader = backend.applied_reader()?;
    let calendar = reader.calendar(&args.pipeline).map_err(|unknown| anyhow!(unknown))?;
    let period = calendar.parse_period(&args.period, reader.now())?;
    let (pipeline, name) = (args.pipeline.into(), calendar.name(period));
    let reply = backend.submit(Command::Start(RunId::new(&pipeline, period.start)), args.reason)?;
    if period.end > reader.now() {
        note(format_args!("warning: {pipeline} {name} has not ended, so its data may be partial"));
    }
    let result =
        serde_json::json!({ "pipeline": pipeline, "period": name, "message": reply.message });
    output.result(&result, || format!("{}.{}", reply.message, super::idle_hint(&backend)))?;
    Ok(Exit::Done)
}
