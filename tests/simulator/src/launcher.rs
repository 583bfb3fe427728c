//! A model of the launcher and of a service that is sometimes too busy to accept a job.

use std::rc::Rc;

use tidegate_model::{Millis, Release, Report, Status};

use crate::{
    cloud::{Cloud, Stage, publish, report},
    faults::Fault,
    oracle::begin_attempt,
};

fn stage(cloud: &Cloud, release: &Release) -> Option<Stage> {
    cloud.launches.borrow().get(&release.output_id).copied()
}

fn set_stage(cloud: &Cloud, release: &Release, stage: Stage) {
    cloud.launches.borrow_mut().insert(release.output_id.clone(), stage);
}

pub(crate) async fn start(cloud: &Rc<Cloud>, release: &Release, runtime: Millis, status: Status) {
    if stage(cloud, release).is_some() {
        return;
    }
    set_stage(cloud, release, Stage::Trying);
    if cloud.strikes(Fault::ServiceBusy) {
        cloud.sleep_up_to(50_000).await;
    }
    if stage(cloud, release) != Some(Stage::Trying) {
        return;
    }
    if cloud.facts.borrow().is_known_void(&release.output_id) {
        cloud.violate(format!("guarantee 1: {} was launched after it went stale", release.job));
    }
    let write = begin_attempt(cloud, release, None);
    set_stage(cloud, release, Stage::Running(write));
    publish(cloud, Report::for_token(&release.token, Status::Started).into(), true);
    // By the clock, since the five minutes that a stopped job has are counted by that too.
    let done_at = cloud.now() + runtime;
    while cloud.now() < done_at {
        cloud.sleep((done_at - cloud.now()).min(Millis::seconds(10))).await;
    }
    end(cloud, release, status);
}

fn end(cloud: &Rc<Cloud>, release: &Release, status: Status) {
    if let Some(Stage::Running(write)) = stage(cloud, release) {
        set_stage(cloud, release, Stage::Ended);
        cloud.end_write(write, status == Status::Succeeded);
        report(cloud, release, None, status, true);
    }
}

pub(crate) fn withdraw(cloud: &Rc<Cloud>, release: &Release) {
    if matches!(stage(cloud, release), None | Some(Stage::Trying)) {
        set_stage(cloud, release, Stage::Ended);
        publish(cloud, Report::for_token(&release.token, Status::Returned).into(), true);
    }
}

/// A service takes a while to stop a job, which writes until then.
pub(crate) fn stop(cloud: &Rc<Cloud>, release: &Release) {
    withdraw(cloud, release);
    let later = cloud.clone();
    let release = release.clone();
    cloud.spawn(async move {
        later.sleep_up_to(20_000).await;
        end(&later, &release, Status::Failed);
    });
}
