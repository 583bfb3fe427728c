//! Telling the scheduler something, and waiting for its answer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tidegate_aws::Stack;
use tidegate_engine::{Command, Envelope, Host, Input, Request};
use tidegate_insight::view;
use tidegate_local::now;
use tidegate_model::{Report, limits::DEFAULT_NAMESPACE};
use tidegate_runtime::{Scheduler, Turn};
use tidegate_store::{Error, FORMAT_VERSION, Outbox, Outgoing, Reply};

use super::{Backend, entropy, random_id, target_flags::variable};
use crate::output::note;

const PATIENCE: Duration = Duration::from_secs(120);
const SAY_WAITING_AFTER: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A new request in the user's name.
pub fn request(command: Command, reason: Option<String>) -> Result<Request> {
    let actor = variable("TIDEGATE_ACTOR").unwrap_or_else(|| {
        let user = variable("USER").or_else(|| variable("LOGNAME"));
        let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
    });
    Ok(Request { id: random_id()?, actor, reason, command })
}

impl Backend {
    /// Has the scheduler carry out a command. A refusal is an error that gives the reason.
    pub fn submit(&self, command: Command, reason: Option<String>) -> Result<Reply> {
        let names_definitions = matches!(command, Command::Apply { .. });
        let reply = self.ask(request(command, reason)?)?;
        if reply.accepted {
            return Ok(reply);
        }
        // The reply was a commit, so the stored format is now the scheduler's own.
        if names_definitions && self.block_on(view::format(&self.store))? < Some(FORMAT_VERSION) {
            bail!(
                "{self} is of an earlier release, which cannot read this release's definitions; \
                 upgrade the stack, and apply again"
            );
        }
        bail!(reply.message)
    }

    /// The scheduler's answer, whichever it is. The same request again only gets the same answer.
    pub fn ask(&self, request: Request) -> Result<Reply> {
        let Some(stack) = self.stack() else {
            return self.take_turn(request.into())?.replies.pop().context("there was no reply");
        };
        self.block_on(self.ask_stack(stack, request))
    }

    async fn ask_stack(&self, stack: &Stack, request: Request) -> Result<Reply> {
        let id = request.id.clone();
        // Before sending, so that a state that we may not or cannot read is not changed blindly.
        view::revision(&self.store).await?;
        stack.inbox().send(&self.namespace, &Envelope::new(request.into(), now())).await?;
        let (started, mut pause, mut said) = (Instant::now(), Duration::from_millis(40), false);
        while started.elapsed() < PATIENCE {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 5 / 4);
            match view::reply(&self.store, &id).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) | Err(Error::Moved | Error::Store(_)) => {}
                Err(error) => return Err(error.into()),
            }
            if started.elapsed() > SAY_WAITING_AFTER && !std::mem::replace(&mut said, true) {
                note("Waiting for the scheduler's answer");
            }
        }
        bail!(
            "{self} has not answered in {} seconds. The command is queued and may still be carried \
             out, unless the stack is too old to read it; see `tidegate doctor`",
            PATIENCE.as_secs()
        )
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

    /// Applies an input to the embedded store, and leaves starting jobs to its `run` or `serve`.
    fn take_turn(&self, input: Input) -> Result<Turn> {
        let folder = self.folder().context("only the stack's own scheduler takes its turns")?;
        if !self.exists() {
            bail!(self.nothing_applied());
        }
        let host = Host { namespace: self.namespace.clone(), ..Host::passive(entropy()?) };
        let (mut scheduler, inputs) = (Scheduler::new(host), [Envelope::new(input, now())]);
        let started = Instant::now();
        loop {
            // A busy host commits more often than a cold turn can finish, so it has to stand still.
            let _floor = folder.take_floor();
            match self.block_on(scheduler.turn(&self.store, &Closed, &inputs, now())) {
                Err(Error::Moved) if started.elapsed() < PATIENCE => {}
                turn => {
                    folder.ring();
                    return Ok(turn?);
                }
            }
        }
    }
}

/// A passive turn sends nothing.
struct Closed;

impl Outbox for Closed {
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), String>> {
        vec![Err("left for the next `run` or `serve`".into()); messages.len()]
    }
}
