//! Commands with which an operator repairs, holds back and catches up.

mod backfill;
mod end;
mod hold;
mod pause;
mod rerun;

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;
use tidegate_engine::Command as Order;

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, printable},
};

#[derive(Subcommand)]
pub enum Command {
    /// Run a job again, with every job downstream of it
    ///
    /// It shows what would be redone, and asks. With no terminal and no --yes it only shows, and
    /// exits 1.
    Rerun(rerun::Args),
    /// Run a range of past periods, at a lower priority than scheduled runs
    #[command(subcommand)]
    Backfill(backfill::Command),
    /// Stop opening a pipeline's periods and releasing its jobs; what is running finishes
    Pause(pause::Args),
    /// Resume a paused pipeline
    Resume(pause::Args),
    /// Keep a job, or all that uses a pool, from starting
    Hold(hold::HoldArgs),
    /// Lift a hold
    Unhold(hold::Args),
    /// Stop a job or a run; downstream jobs are blocked
    Cancel(end::Args),
    /// Give up on a job or a period; look-backs pass over it, and other downstream jobs are blocked
    Skip(end::Args),
    /// Count a job as succeeded without running it; downstream jobs can then run
    MarkDone(end::Args),
}

impl Command {
    pub fn run(self, output: Output) -> Result<Exit> {
        match self {
            Self::Rerun(args) => rerun::run(&args, output),
            Self::Backfill(command) => command.run(output),
            Self::Pause(args) => pause::run(&args, Order::Pause, output),
            Self::Resume(args) => pause::run(&args, Order::Resume, output),
            Self::Hold(args) => hold::hold(&args, output),
            Self::Unhold(args) => hold::unhold(&args, output),
            Self::Cancel(args) => end::run(&args, Order::Cancel, output),
            Self::Skip(args) => end::run(&args, Order::Skip, output),
            Self::MarkDone(args) => end::run(&args, Order::MarkDone, output),
        }
    }
}

/// What every command of this group takes.
#[derive(clap::Args)]
struct Common {
    /// Why; it is recorded with your name and the time
    #[arg(long, value_name = "TEXT", value_parser = crate::flags::reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// The scheduler's answer to a command that it carried out.
#[derive(Serialize)]
struct Done {
    done: bool,
    message: String,
    /// It made work due, and no `run` or `serve` is there to do it.
    unattended: bool,
}

impl Common {
    fn submit(&self, backend: &Backend, order: Order) -> Result<Done> {
        let makes_work = matches!(
            order,
            Order::Rerun { .. }
                | Order::MarkDone(_)
                | Order::Resume(_)
                | Order::Unhold(_)
                | Order::Backfill(_)
                | Order::ResumeBackfill(_)
        );
        let message = backend.submit(order, self.reason.clone())?.message;
        Ok(Done { done: true, message, unattended: makes_work && backend.is_unattended() })
    }

    fn carry_out(&self, backend: &Backend, order: Order, output: Output) -> Result<Exit> {
        let done = self.submit(backend, order)?;
        output.result(&done, || done.describe("`tidegate run` or `tidegate serve`"))?;
        Ok(Exit::Done)
    }
}

impl Done {
    fn describe(&self, hosts: &str) -> String {
        let note =
            format!("No scheduler is running on this state; the next {hosts} will do the work.\n");
        format!("{}.\n{}", printable(&self.message), if self.unattended { &note } else { "" })
    }
}
