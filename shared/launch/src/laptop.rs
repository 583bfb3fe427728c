//! Launched jobs on a laptop, where one process can simply wait.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

use tidegate_model::{
    Instant, Millis, Release, Report, Status, launch::Target, message::REHEARSED, message::Work,
};

use crate::{
    Context, Hosts, Options,
    attempt::{Attempt, MAX_UNSURE_STARTS},
    service::{Fault, Outcome, Run, Started},
};

/// Someone is watching, so polls come sooner than on a stack.
const LONGEST_PAUSE: Millis = Millis::seconds(15);
/// How long a start may take to name its run once the attempt must end.
const START_GRACE: Duration = Duration::from_secs(5);

/// What the host asks of a launched job. A stop or a withdrawal ends in [`Status::Returned`].
#[derive(Clone, Copy)]
pub struct Orders<'a> {
    /// A host that has died may have started the run, so look for it first.
    pub resume: bool,
    /// Stops the remote run.
    pub stop: &'a AtomicBool,
    /// Gives up starting it. A run that its service has accepted goes on.
    pub withdraw: &'a AtomicBool,
}

/// Runs a launched job with the user's AWS credentials, and blocks until it ends.
///
/// With `rehearse` nothing is called, and the job succeeds at once.
pub fn run_to_end(release: &Release, rehearse: bool, orders: Orders<'_>) -> Report {
    let Work::Launch(launch) = &release.work else {
        return plain(release, Status::Failed, "it is not a launched job".into());
    };
    if rehearse {
        return plain(release, Status::Succeeded, format!("{REHEARSED} {launch} was not started"));
    }
    let mut options = Options::from_env();
    if options.hosts.is_empty() {
        // Whoever runs a project here already lets it run any command.
        options.hosts = Hosts::listed(match &*launch.target {
            Target::Http(http) => http.origin(),
            Target::Tableau(tableau) => &tableau.server,
            _ => "",
        });
    }
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(async {
            let context = Context::new(tidegate_aws::load_config().await, options);
            follow_to_end(&context, release, orders).await
        }),
        Err(error) => plain(release, Status::Failed, format!("cannot start a runtime: {error}")),
    }
}

/// [`run_to_end`] within a runtime, with the caller's own settings.
pub async fn follow_to_end(context: &Context, release: &Release, orders: Orders<'_>) -> Report {
    let attempt = match Attempt::new(context, release, now()) {
        Ok(attempt) => attempt,
        Err(why) => return plain(release, Status::Failed, why),
    };
    let began = attempt.now;
    let unsure = u32::from(orders.resume);
    let mut watch = Watch { attempt, orders, run: None, unsure, last_fault: None };
    let outcome = watch.outcome().await;
    if outcome.is_none() && watch.is_withdrawn() && watch.unsure == 0 {
        return watch.attempt.report_unstarted();
    }
    let is_returned = outcome.is_none() && orders.stop.load(Ordering::Relaxed);
    let outcome = match outcome {
        Some(outcome) => outcome,
        None => Err(watch.abandon(is_returned).await),
    };
    let report = watch.attempt.report_end(watch.run.as_ref(), outcome, now());
    let status = if is_returned { Status::Returned } else { report.status };
    Report { status, started_at: Some(watch.run.map_or(began, |run| run.since)), ..report }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn now() -> Instant {
    SystemTime::now().into()
}

fn plain(release: &Release, status: Status, message: String) -> Report {
    Report { message: Some(message), ..Report::for_token(&release.token, status) }
}

struct Watch<'a> {
    attempt: Attempt<'a>,
    orders: Orders<'a>,
    run: Option<Run>,
    unsure: u32,
    last_fault: Option<Fault>,
}

impl Watch<'_> {
    fn is_withdrawn(&self) -> bool {
        self.run.is_none() && self.orders.withdraw.load(Ordering::Relaxed)
    }

    /// `None` if the attempt was stopped, withdrawn or timed out first.
    async fn outcome(&mut self) -> Option<Outcome> {
        let (stop, deadline) = (self.orders.stop, self.attempt.deadline());
        let is_over = || stop.load(Ordering::Relaxed) || now() >= deadline;
        while !is_over() {
            self.attempt.now = now();
            if self.is_withdrawn() {
                if self.unsure == 0 {
                    return None;
                }
                self.run = self.attempt.find().await.ok().flatten();
                if self.run.is_none() {
                    return Some(Err("it was withdrawn; it may have started".into()));
                }
            }
            let stepped = tokio::select! {
                stepped = self.step() => stepped,
                () = async { until(is_over).await; tokio::time::sleep(START_GRACE).await } => break,
            };
            let pause = self.attempt.pause(false).min(LONGEST_PAUSE);
            let wait = match &stepped {
                Ok(Some(outcome)) => return Some(outcome.clone()),
                Err(Fault::Refused(why)) => return Some(Err(why.clone())),
                Err(fault) if self.run.is_none() && self.unsure >= MAX_UNSURE_STARTS => {
                    // The last start may have taken effect too.
                    self.run = self.attempt.find().await.ok().flatten();
                    if self.run.is_none() {
                        return Some(Err(format!("{}; it may have started", fault.why())));
                    }
                    pause
                }
                Err(Fault::Busy(_, Some(asked))) => pause.max(*asked),
                Err(Fault::Unsure(_)) if self.run.is_none() => pause * i64::from(self.unsure),
                _ => pause,
            };
            self.last_fault = stepped.err();
            // After a start of unknown effect, the service needs the whole wait to list its run.
            let is_called_off = || is_over() || (self.is_withdrawn() && self.unsure == 0);
            let _ = tokio::time::timeout(wait.to_std(), until(is_called_off)).await;
        }
        None
    }

    async fn step(&mut self) -> Result<Option<Outcome>, Fault> {
        if let Some(run) = &self.run {
            return self.attempt.poll(run).await;
        }
        // Counted first, in case this call is cut short.
        self.unsure += 1;
        match self.attempt.start(self.unsure > 1).await {
            Ok(Started::Running(run)) => self.run = Some(run),
            Ok(Started::Ended(outcome)) => return Ok(Some(outcome)),
            Ok(Started::Detached) => return Err("its result goes to a stack".to_owned().into()),
            Err(fault) => {
                self.unsure -= u32::from(matches!(fault, Fault::Busy(..)));
                return Err(fault);
            }
        }
        Ok(None)
    }

    /// Stops the remote run, and says how that went.
    async fn abandon(&mut self, was_asked: bool) -> String {
        let mut words = vec![if was_asked { "interrupted".into() } else { "timed out".to_owned() }];
        words.extend(self.last_fault.iter().map(|fault| fault.why().into()));
        let stopped = async {
            if self.run.is_none() && self.unsure > 0 {
                self.run = self.attempt.find().await?;
            }
            match &self.run {
                Some(run) => self.attempt.stop(run).await,
                None => Ok(()),
            }
        };
        if let Err(fault) = stopped.await {
            words.push(format!("it may still be running: {}", fault.why()));
        }
        words.join("; ")
    }
}
