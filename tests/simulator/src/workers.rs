//! Whoever takes jobs from the queues.

use std::rc::Rc;

use tidegate_engine::lease::{GRACE, LeaseReply, LeaseRequest, Leases};
use tidegate_model::{Instant, Millis, Release, Report, Status, Subject, message::Work};

use crate::{
    cloud::{Cloud, MAX_SKEW, publish},
    faults::Fault,
    store::SimulatedStore,
};

const LEASE: Millis = Millis::seconds(30);
const RENEW_EVERY: Millis = Millis::seconds(10);

pub(crate) async fn consume(cloud: Rc<Cloud>, release: Release, delay: Millis) {
    cloud.sleep(delay).await;
    let runtime = cloud.up_to(if cloud.strikes(Fault::JobHang) { 150_000 } else { 8_000 });
    let status = if cloud.strikes(Fault::JobFailure) { Status::Failed } else { Status::Succeeded };
    if matches!(release.work, Work::Run(_)) {
        return work(&cloud, &release, runtime, status).await;
    }
    cloud.sleep(runtime).await;
    if !cloud.strikes(Fault::WorkerDeath) {
        report(&cloud, &release, None, status, true);
    }
}

/// As `tidegate worker` does it, except that a pause goes unnoticed.
async fn work(cloud: &Rc<Cloud>, release: &Release, runtime: Millis, mut status: Status) {
    let holder = cloud.facts.borrow_mut().next_name();
    let (mut proof, mut expires_at) = match ask(cloud, release, &holder).await {
        Ok(granted) => granted,
        Err(reason) if reason.contains("another worker") && cloud.strikes(Fault::Impostor) => {
            return report(cloud, release, None, Status::Succeeded, false);
        }
        Err(_) => return,
    };
    let done_at = cloud.now() + runtime;
    loop {
        if cloud.strikes(Fault::WorkerDeath) {
            return;
        }
        if cloud.strikes(Fault::HandBack) {
            status = Status::Returned;
            break;
        }
        cloud.sleep((done_at - cloud.now()).min(RENEW_EVERY)).await;
        if cloud.strikes(Fault::WorkerPause) {
            cloud.sleep_up_to(LEASE.0 * 3).await;
        }
        if cloud.now() >= done_at {
            break;
        }
        let Ok(renewed) = ask(cloud, release, &holder).await else {
            status = Status::Failed;
            break;
        };
        (proof, expires_at) = renewed;
    }
    let held = cloud.now() <= expires_at + GRACE + MAX_SKEW * 2;
    report(cloud, release, Some(proof), status, held);
}

/// Claims or renews. Returns the proof, and the latest time until which it can be good.
async fn ask(
    cloud: &Rc<Cloud>,
    release: &Release,
    holder: &str,
) -> Result<(String, Instant), String> {
    let request = LeaseRequest::new(&release.token, holder);
    loop {
        let now = cloud.now();
        match Leases::new(LEASE)
            .answer(&SimulatedStore::new(cloud), &request, now + cloud.skew())
            .await
        {
            Ok(LeaseReply::Granted { proof, .. }) => {
                if let Err(violation) = cloud.facts.borrow_mut().granted(release, holder) {
                    cloud.violate(violation);
                }
                return Ok((proof, now + LEASE));
            }
            Ok(LeaseReply::Refused { reason }) => return Err(reason),
            Ok(LeaseReply::Inputs(_)) | Err(_) => cloud.sleep_up_to(500).await,
        }
    }
}

/// Each report has its own output, which shows whose result was accepted.
fn report(
    cloud: &Rc<Cloud>,
    release: &Release,
    lease: Option<String>,
    status: Status,
    entitled: bool,
) {
    let output = cloud.facts.borrow_mut().reported(release, entitled);
    let report = Report {
        output: Some(output.into()),
        ..timed(
            cloud,
            Report::new(Subject::Attempt { token: release.token.clone(), lease }, status),
            &release.job,
        )
    };
    publish(cloud, report.into(), true);
}

/// Every job says that it took its estimate, so priorities do not depend on when they are read.
pub(crate) fn timed(cloud: &Cloud, report: Report, job: &str) -> Report {
    let finished_at = cloud.now();
    Report {
        started_at: Some(finished_at - cloud.plan.estimate(job)),
        finished_at: Some(finished_at),
        ..report
    }
}
