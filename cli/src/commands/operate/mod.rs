//! Commands with which an operator repairs, holds back and catches up.

pub mod backfill;
pub mod end;
pub mod hold;
pub mod pause;
pub mod rerun;

use anyhow::Result;
use serde::Serialize;
use tidegate_engine::Command as Order;

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output, printable},
};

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
        output.finish(&done, || done.describe("`tidegate run` or `tidegate serve`"))
    }
}

impl Done {
    fn describe(&self, hosts: &str) -> String {
        let note =
            format!("No scheduler is running on this state; the next {hosts} will do the work.\n");
        format!("{}.\n{}", printable(&self.message), if self.unattended { &note } else { "" })
    }
}
