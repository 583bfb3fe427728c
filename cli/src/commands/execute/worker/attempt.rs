//! One delivery: claim, run, report.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use tidegate_aws::{Delivery, Stack};
use tidegate_local::runner::{Finished, Stop};
use tidegate_model::{Release, Report, Status, Subject, message::Work};
use tokio::time::{sleep, timeout};

use super::{inputs, jobs::Jobs, lease::Lease, warn};
use crate::{commands::execute::lines, output::Output};

/// How long a report is still tried once the lease has gone. The stack finds out by itself too.
const LAST_REPORT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Shared {
    pub stack: Stack,
    pub jobs: Jobs,
    pub output: Output,
}

/// After an error the message comes back by itself, or else the lease runs out.
pub async fn attend(shared: Shared, delivery: Delivery) {
    if let Err(error) = try_attend(&shared, &delivery).await {
        warn(format_args!("{error:#}"));
    }
}

async fn try_attend(shared: &Shared, delivery: &Delivery) -> Result<()> {
    let mut release: Release = serde_json::from_str(&delivery.body)
        .context("cannot read a job, and left it for a worker of the stack's version")?;
    let name = lines::name(&release);
    let Work::Run(command) = release.work.clone() else { bail!("{name} is not a `run` job") };
    // Before the claim, so that a failure here costs the job no attempt.
    let fetched = inputs::fetch(&shared.stack, &mut release).await;
    let claim = match fetched.with_context(|| format!("cannot fetch the inputs of {name}"))? {
        Ok(()) => Lease::claim(&shared.stack, &release.token).await,
        Err(refusal) => Ok(Err(refusal)),
    };
    let claim = claim.with_context(|| format!("cannot claim {name}"))?;
    // The lease now guards the attempt. If this fails, the next delivery only loses its claim.
    let delete = async { drop(shared.stack.work_queue().delete(&delivery.receipt).await) };
    let work = async {
        match claim {
            Ok(lease) => return hold(shared, &lease, release, command).await,
            Err(reason) => shared.output.progress(lines::timed(&lines::dropped(&release, &reason))),
        }
        Ok(())
    };
    tokio::join!(work, delete).0.with_context(|| format!("cannot report {name}"))
}

async fn hold(shared: &Shared, lease: &Lease, release: Release, command: String) -> Result<()> {
    let token = release.token.clone();
    let started = lines::started(&release);
    let mut finished = shared.jobs.run(release, command);
    shared.output.progress(lines::timed(&started));
    let mut lost = pin!(lease.keep());
    let (finished, loss) = tokio::select! {
        finished = &mut finished => (finished?, None),
        reason = &mut lost => {
            shared.jobs.withdraw(&token, lease.stop_grace());
            (finished.await?, Some(reason))
        }
    };
    let report = describe(&finished, loss.as_deref());
    shared.output.progress(lines::timed(&lines::reported(&finished.release, &report)));
    // The lease is kept up while the topic is out of reach, so that finished work is not lost.
    let mut publish = pin!(publish(&shared.stack, lease, &token, report));
    if loss.is_none() {
        tokio::select! {
            () = &mut publish => return Ok(()),
            _ = lost => {}
        }
    }
    timeout(LAST_REPORT, publish).await.context("the events topic is out of reach")
}

fn describe(finished: &Finished, loss: Option<&str>) -> Report {
    let mut report = finished.report.clone();
    if let (Some(Stop::Withdrawn), Some(reason)) = (finished.stopped, loss) {
        report.status = Status::Failed;
        report.message = Some(format!("stopped: {reason}"));
    }
    report.log_url = report.log_url.map(|path| format!("{}:{path}", machine()));
    report
}

async fn publish(stack: &Stack, lease: &Lease, token: &str, mut report: Report) {
    let mut pause = Duration::from_millis(100);
    loop {
        report.subject = Subject::Attempt { token: token.into(), lease: Some(lease.proof()) };
        match stack.events().publish(&report).await {
            Ok(()) => return,
            Err(error) => warn(format_args!("{error}; trying again")),
        }
        sleep(pause).await;
        pause = Duration::from_secs(5).min(pause * 2);
    }
}

pub fn machine() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
