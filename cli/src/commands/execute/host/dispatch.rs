//! The host's outbox. A job starts the moment that it is sent, ahead of the turn's bookkeeping.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    io::Write,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use tidegate_launch::Orders;
use tidegate_local::runner::{Runner, STOP_GRACE, Stop};
use tidegate_model::{Alert, Instant, Release, Report, Status, message::Work};
use tidegate_store::{Outbox, Outgoing};

use super::Options;

pub struct Dispatch {
    pub runner: Runner,
    pub sent: Sent,
    pub rehearse: bool,
    messages: Option<File>,
    /// The flag that withdraws each launched job, by its token, for as long as its thread runs.
    launches: HashMap<String, Weak<AtomicBool>>,
    /// An attempt that was released before this was released by an earlier host.
    since: Instant,
}

/// What one turn sent.
#[derive(Default)]
pub struct Sent {
    pub releases: Vec<Release>,
    pub alerts: Vec<Alert>,
    /// For attempts that were to be stopped, and were not running.
    pub answers: Vec<Report>,
}

impl Dispatch {
    pub fn new(runner: Runner, options: &Options) -> Result<Self> {
        let messages = options.messages.as_ref().map(|path| {
            let file = File::options().append(true).create(true).open(path);
            file.with_context(|| format!("cannot write to {}", path.display()))
        });
        let (messages, rehearse) = (messages.transpose()?, options.rehearse);
        let (launches, since) = (HashMap::new(), tidegate_local::now());
        Ok(Self { runner, sent: Sent::default(), rehearse, messages, launches, since })
    }

    fn take(&mut self, message: &Outgoing) -> Result<(), String> {
        match message {
            // A turn that could not record a release sends it again.
            Outgoing::Release { release, .. } if self.is_running(release) => {}
            Outgoing::Release { release, .. } => {
                self.start(release)?;
                self.sent.releases.push(release.clone());
            }
            Outgoing::Stop(release) if self.is_running(release) => {
                self.runner.stop(Stop::Withdrawn, STOP_GRACE, |each| each.token == release.token);
            }
            Outgoing::Withdraw(release) => {
                // A thread that has ended has a report of its own.
                if let Some(flag) = self.launches.get(&release.token).and_then(Weak::upgrade) {
                    flag.store(true, Ordering::Relaxed);
                }
            }
            Outgoing::Stop(release) => {
                self.sent.answers.push(Report::for_token(&release.token, Status::Returned));
            }
            Outgoing::Alert(alert) => self.sent.alerts.push(alert.clone()),
        }
        Ok(())
    }

    fn is_running(&self, release: &Release) -> bool {
        self.runner.running().any(|each| each.token == release.token)
    }

    fn start(&mut self, release: &Release) -> Result<(), String> {
        let rehearse = self.rehearse;
        match &release.work {
            Work::Run(command) => self.runner.start(release.clone(), command),
            Work::Launch(_) => {
                let resume = release.released_at < self.since;
                let withdraw = Arc::new(AtomicBool::new(false));
                self.launches.retain(|_, flag| flag.strong_count() > 0);
                self.launches.insert(release.token.clone(), Arc::downgrade(&withdraw));
                self.runner.start_thread(release.clone(), move |release, stop| {
                    let orders = Orders { resume, stop, withdraw: &withdraw };
                    tidegate_launch::run_to_end(release, rehearse, orders)
                });
            }
            Work::Message(_) => {
                let file = self.messages.as_mut().ok_or("a message job needs --messages FILE")?;
                let line =
                    serde_json::to_string(release).map_err(|error| error.to_string())? + "\n";
                let written = file.write_all(line.as_bytes());
                written.map_err(|error| format!("cannot write a message job: {error}"))?;
            }
        }
        Ok(())
    }
}

pub struct Outlet<'a>(pub &'a RefCell<Dispatch>);

impl Outbox for Outlet<'_> {
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), String>> {
        let mut dispatch = self.0.borrow_mut();
        messages.iter().map(|message| dispatch.take(message)).collect()
    }
}
