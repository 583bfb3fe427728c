//! Submits commands and events to the scheduler of a stack or a state folder.

use anyhow::{Context, Result, bail};
use tidegate_engine::{Command, Input, Request};
use tidegate_host::client::{self, ANSWER_TIMEOUT};
use tidegate_insight::view;
use tidegate_model::{Report, limits::DEFAULT_NAMESPACE};
use tidegate_runtime::Turn;
use tidegate_store::{FORMAT_VERSION, Reply};

use super::Backend;
use crate::output::note;

impl Backend {
    /// Has the scheduler carry out a command. A refusal is an error that gives the reason.
    pub fn submit(&self, command: Command, reason: Option<String>) -> Result<Reply> {
        let names_definitions = matches!(command, Command::Apply { .. });
        let reply = self.ask(client::request(command, reason)?)?;
        if reply.accepted {
            return Ok(reply);
        }
        // The reply was a commit, so the stored format is now the scheduler's own.
        if names_definitions && self.block_on(view::format(self))? < Some(FORMAT_VERSION) {
            bail!(
                "{self} is of an earlier release, which cannot read this release's definitions; \
                 upgrade the stack, and apply again"
            );
        }
        bail!(reply.message)
    }

    /// The scheduler's answer, even if it is a refusal.
    fn ask(&self, request: Request) -> Result<Reply> {
        let Some(stack) = self.stack() else {
            return self.take_turn(request.into())?.replies.pop().context("there was no reply");
        };
        let on_slow = || note("Waiting for the scheduler's answer");
        let reply = self.block_on(client::ask_stack(stack, &self.namespace, request, on_slow))?;
        reply.with_context(|| {
            format!(
                "{self} has not answered in {} seconds. The command is queued and may still be \
                 carried out, unless the stack is too old to read it; see `tidegate doctor`",
                ANSWER_TIMEOUT.as_secs()
            )
        })
    }

    /// A poster may not read a stack's state, so there only an alert can tell of a rejection.
    pub fn post(&self, report: Report) -> Result<Report> {
        let namespace = Some(self.namespace.clone()).filter(|it| *it != DEFAULT_NAMESPACE);
        let report = Report { namespace, ..report };
        if let Some(stack) = self.stack() {
            self.block_on(stack.events().publish(&report))?;
        } else if let Some(reason) = self.take_turn(report.clone().into())?.rejected.pop() {
            bail!("the event was rejected: {reason}");
        }
        Ok(report)
    }

    fn take_turn(&self, input: Input) -> Result<Turn> {
        let folder = self.folder().context("only the stack's own scheduler takes its turns")?;
        if !self.exists() {
            bail!(self.nothing_applied());
        }
        Ok(client::take_turn(folder, self, &self.namespace, input)?)
    }
}
