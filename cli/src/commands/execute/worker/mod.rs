//! `tidegate worker`: takes `run` jobs from a stack's work queue.

mod attempt;
mod inputs;
mod jobs;
mod lease;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use tidegate_aws::{Delivery, Stack};
use tidegate_local::{StateFolder, runner::Places};
use tidegate_model::{Millis, limits::DEFAULT_NAMESPACE};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
    time::sleep,
};

use self::{attempt::Shared, jobs::Jobs};
use crate::{
    backend::{self, DEFAULT_STATE},
    output::{Exit, Output, note, printable},
};

const LONG_POLL: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The AWS stack to work for
    #[arg(long, env = "TIDEGATE_STACK", value_name = "NAME")]
    stack: Option<String>,
    /// How many jobs to run at once
    #[arg(long, visible_alias = "slots", value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// How long running jobs may take to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "DURATION", default_value = super::DEFAULT_GRACE)]
    grace: Millis,
    /// The folder that keeps jobs' output
    #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE)]
    state: PathBuf,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let Some(name) = args.stack.as_deref().filter(|name| !name.is_empty()) else {
        bail!(
            "a worker needs a stack: give --stack NAME or set TIDEGATE_STACK; \
             without one, `tidegate serve` and `tidegate run` have workers of their own"
        );
    };
    let places = Places {
        logs: args.state.join("worker-logs"),
        ..StateFolder::new(&args.state, DEFAULT_NAMESPACE).places(".".into())
    };
    backend::runtime()?.block_on(async {
        let signals = Signals::new().context("cannot listen for signals")?;
        let stack = backend::find_stack(name).await?;
        // A wrong policy should end the worker now, and not look like a quiet queue.
        stack.work_queue().count().await?;
        let shared = Shared { stack, jobs: Jobs::start(places)?, output };
        output.progress(format_args!("Working for {name}, {} jobs at a time", args.concurrency));
        let mut worker = Worker { shared, signals, attempts: JoinSet::new(), attended: 0 };
        worker.work(args.concurrency.into()).await;
        let all_reported = worker.wind_down(args.grace).await;
        let summary = serde_json::json!({ "deliveries": worker.attended });
        output.result(&summary, || "Stopped".into())?;
        Ok(if all_reported { Exit::Done } else { Exit::Unfinished })
    })
}

struct Worker {
    shared: Shared,
    signals: Signals,
    attempts: JoinSet<()>,
    attended: u64,
}

impl Worker {
    /// Until the first signal. It asks only for as many jobs as it can start at once.
    async fn work(&mut self, concurrency: usize) {
        loop {
            while self.attempts.try_join_next().is_some() {}
            let free = concurrency - self.attempts.len();
            // A poll is never dropped for a freed place: its answer would be hidden for a minute.
            let deliveries = tokio::select! {
                biased;
                () = self.signals.next() => return,
                _ = self.attempts.join_next(), if free == 0 => continue,
                deliveries = receive(&self.shared.stack, free), if free > 0 => deliveries,
            };
            for delivery in deliveries.into_iter().take(free) {
                self.attended += 1;
                self.attempts.spawn(attempt::attend(self.shared.clone(), delivery));
            }
        }
    }

    /// False if a third signal cut the last reports short.
    async fn wind_down(&mut self, grace: Millis) -> bool {
        if !self.attempts.is_empty() {
            note(format_args!("Giving running jobs {grace} to finish; signal again to stop them"));
        }
        tokio::select! {
            () = drain(&mut self.attempts) => return true,
            () = self.signals.next() => {}
            () = sleep(grace.to_std()) => {}
        }
        self.shared.jobs.hand_back();
        tokio::select! {
            () = drain(&mut self.attempts) => true,
            () = self.signals.next() => false,
        }
    }
}

async fn drain(attempts: &mut JoinSet<()>) {
    while attempts.join_next().await.is_some() {}
}

/// A worker outlasts any outage of the queue.
async fn receive(stack: &Stack, most: usize) -> Vec<Delivery> {
    let mut pause = Duration::from_millis(250);
    loop {
        match stack.work_queue().receive(most, LONG_POLL).await {
            Ok(deliveries) => return deliveries,
            Err(error) => warn(format_args!("{error}; trying again")),
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn warn(text: impl std::fmt::Display) {
    note(format_args!("warning: {}", printable(&text.to_string())));
}

struct Signals([Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
