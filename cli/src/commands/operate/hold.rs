//! `tidegate hold` and `unhold`

use anyhow::{Result, bail, ensure};
use tidegate_engine::Command;
use tidegate_insight::Reader;
use tidegate_model::{Instant, Millis};
use tidegate_store::{HoldTarget, JobRef};

use super::Common;
use crate::{
    backend::select::split,
    output::{Exit, Output},
};

/// A hold with an end raises no `stuck` alert, so one that ends in the wrong year would be silent.
const MAX_UNTIL_AHEAD: Millis = Millis::days(90);

#[derive(clap::Args)]
pub struct Args {
    /// The job, in every period
    #[arg(value_name = "PIPELINE.JOB", required_unless_present = "pool", conflicts_with = "pool")]
    job: Option<String>,
    /// A pool instead of a job
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct HoldArgs {
    /// Lift it after this long, such as 2h [default: never]
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Millis>,
    /// Lift it at this time, such as 2026-06-01T06:00Z
    #[arg(long, value_name = "INSTANT", conflicts_with = "length")]
    until: Option<Instant>,
    #[command(flatten)]
    held: Args,
}

pub fn hold(args: HoldArgs, output: Output) -> Result<Exit> {
    let backend = args.held.common.target.open()?;
    let reader = backend.applied_reader()?;
    let target = args.held.hold_target(&reader)?;
    let now = reader.now();
    let until = args.until.or(args.length.map(|length| now + length));
    ensure!(until.is_none_or(|until| until > now), "that hold would already have ended");
    if let Some(until) = args.until.filter(|until| *until - now > MAX_UNTIL_AHEAD) {
        bail!(
            "{until} is {} away; is the year mistyped? For a hold that long, give --for, or no end",
            (until - now).rounded()
        );
    }
    args.held.common.carry_out(&backend, Command::Hold { target, until }, output)
}

pub fn unhold(args: Args, output: Output) -> Result<Exit> {
    let backend = args.common.target.open()?;
    let target = args.hold_target(&backend.applied_reader()?)?;
    args.common.carry_out(&backend, Command::Unhold(target), output)
}

impl Args {
    fn hold_target(&self, reader: &Reader) -> Result<HoldTarget> {
        if let Some(pool) = &self.pool {
            return Ok(HoldTarget::Pool(pool.as_str().into()));
        }
        let typed = self.job.as_deref().unwrap_or_default();
        if reader.project().pools.contains_key(typed) && reader.calendar(typed).is_err() {
            bail!("`{typed}` is a pool; write `--pool {typed}`");
        }
        match split(reader, typed)? {
            (pipeline, Some(job)) => Ok(HoldTarget::Job(JobRef { pipeline, job })),
            (pipeline, None) => {
                bail!(
                    "a hold is on a job or a pool; a pipeline has `tidegate pause {pipeline}` and `resume`"
                )
            }
        }
    }
}
