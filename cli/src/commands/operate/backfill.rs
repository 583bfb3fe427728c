//! `tidegate backfill`: starts, lists, pauses, resumes and cancels backfills.

use anyhow::{Context, Result};
use clap::{Subcommand, ValueEnum};
use serde_json::json;
use tidegate_engine::{Command as Order, Remedy};
use tidegate_model::{Name, Period};
use tidegate_store::{BackfillMode, BackfillSpec};

use super::Common;
use crate::{
    backend::{Target, select},
    flags::ParamFlags,
    output::{Exit, Output, note, table},
    span,
    words::{backfill_line, prefixed},
};

#[derive(Subcommand)]
pub enum Command {
    /// Begin a backfill; its periods are let in oldest first, a few at a time
    Start(Start),
    /// Show each backfill's progress
    List {
        #[command(flatten)]
        target: Target,
    },
    /// Release no more of its jobs; what is running finishes
    Pause(Named),
    /// Let a paused backfill go on
    Resume(Named),
    /// End it, and stop its jobs
    Cancel(Named),
}

#[derive(clap::Args)]
pub struct Start {
    /// A pipeline, or one job to redo with what follows from it
    #[arg(value_name = "PIPELINE[.JOB]")]
    pipeline: String,
    /// The first period, day or month
    #[arg(long, value_name = "P")]
    from: String,
    /// The last one, which is included
    #[arg(long, value_name = "P")]
    to: String,
    /// [default: the pipeline, the job and the first date]
    #[arg(long, value_parser = tidegate_model::name::parse)]
    name: Option<Name>,
    /// [default: missing for a pipeline, and all for a job]
    #[arg(long)]
    mode: Option<Mode>,
    /// How many of its runs may be under way at once
    #[arg(long, value_name = "N", default_value_t = 8)]
    max_runs: u32,
    #[command(flatten)]
    params: ParamFlags,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Periods that never ran, and what a cancelled backfill left
    Missing,
    /// Those, and whatever has not succeeded in the others
    Failed,
    /// Everything, successes too
    All,
}

#[derive(clap::Args)]
pub struct Named {
    name: String,
    #[command(flatten)]
    common: Common,
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        let (args, order): (_, fn(Name) -> Order) = match self {
            Self::Start(args) => return start(&args, output),
            Self::List { target } => return list(&target, output),
            Self::Pause(args) => (args, Order::PauseBackfill),
            Self::Resume(args) => (args, Order::ResumeBackfill),
            Self::Cancel(args) => (args, Order::CancelBackfill),
        };
        let backend = args.common.target.open()?;
        let done = args.common.submit(&backend, order(args.name.as_str().into()))?;
        output.finish(&done, || done.describe("`tidegate serve`"))
    }
}

fn start(args: &Start, output: Output) -> Result<Exit> {
    let backend = args.common.target.open()?;
    let reader = backend.applied_reader()?;
    let (pipeline, job) = select::split(&reader, &args.pipeline)?;
    let calendar = reader.calendar(&pipeline)?;
    let definition = reader.project().pipeline(&pipeline).with_context(|| {
        format!("{pipeline} is retired or missing; apply a project that has it before a backfill")
    })?;
    let Period { start: from, end: to } =
        span::bounds(definition, calendar, &args.from, &args.to, reader.now())?;
    let name = args.name.clone().unwrap_or_else(|| {
        let job = prefixed("-", job.as_ref()).replace('[', "-").replace(']', "");
        format!("{pipeline}{job}-{}", calendar.local_date(from)).into()
    });
    let mode = match args.mode.unwrap_or(if job.is_some() { Mode::All } else { Mode::Missing }) {
        Mode::Missing => BackfillMode::Missing,
        Mode::Failed => BackfillMode::Failed,
        Mode::All => BackfillMode::All,
    };
    if mode == BackfillMode::Missing && args.mode.is_none() && !args.params.given().is_empty() {
        note(
            "note: periods that have succeeded will not get these parameters; `--mode all` redoes them",
        );
    }
    let spec = BackfillSpec {
        name: name.clone(),
        pipeline,
        from,
        to,
        mode,
        max_runs: args.max_runs,
        job,
        params: args.params.given(),
    };
    let done = args.common.submit(&backend, Order::Backfill(spec))?;
    let mut value = serde_json::to_value(&done)?;
    value["name"] = json!(name);
    output.finish(&value, || {
        format!(
            "{}Progress: {}",
            done.describe("`tidegate serve`"),
            backend.command(&Remedy::ListBackfills)
        )
    })
}

fn list(target: &Target, output: Output) -> Result<Exit> {
    let reader = target.open()?.applied_reader()?;
    let backfills = reader.backfills();
    output.finish(&json!({ "backfills": backfills }), || match backfills.is_empty() {
        true => "There are no backfills.".into(),
        false => table(backfills.iter().map(|each| backfill_line(each, reader.now()))),
    })
}
