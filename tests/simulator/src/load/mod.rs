//! The worst load that the stack makes for itself, on the free table of a new account.
//!
//! A fan-out, the rerun of a long running balance, a burst of events and a snapshot all begin
//! together, beside jobs that hold leases. Nothing else goes wrong, so nothing may fail.

mod jobs;

use std::{collections::BTreeSet, fmt, rc::Rc};

use tidegate_engine::{Command, Selection};
use tidegate_insight::Reader;
use tidegate_model::{Instant, Millis, Report, Status, Subject, project::parse_str};
use tidegate_runtime::Snapshot;
use tidegate_store::{
    Outcome, RunId,
    memory::{MemoryStore, at_once},
    upload,
};

use crate::{
    Options, Totals,
    cloud::{Cloud, Wiring},
    commands::order,
    events::{self, publish},
    functions::crowd_out,
    launcher, scheduler,
    store::connect,
};

/// 2026-05-30T00:00:00Z, the period of the daily runs and the end of the hourly ones.
const DAY: Instant = Instant(1_780_099_200_000);
const LEASE_HOLDERS: usize = 20;
const FAN_SLOTS: usize = 200;
/// One job in this many of the fan-out is launched.
const LAUNCHED_ONE_IN: usize = 4;
const CROWDED_OUT_FOR: Millis = Millis::minutes(15);
const RECORD_FOR: Millis = Millis::hours(6);
/// With no job ending.
const STUCK_AFTER: Millis = Millis::hours(2);

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub fan_out: usize,
    pub balance_hours: i64,
}

impl Load {
    pub const FULL: Self = Self { fan_out: 2_000, balance_hours: 8_760 };

    fn project(self) -> String {
        let shards = |count: usize| Vec::from_iter((0..count).map(|n| format!("s{n}"))).join(", ");
        let launched = self.fan_out / LAUNCHED_ONE_IN;
        let since = self.first_hour();
        format!(
            "pools: {{default: 4, fan: {FAN_SLOTS}, long: {LEASE_HOLDERS}}}
---
pipeline: ledger
schedule: hourly
manual: true
since: {since}
jobs: {{balance: {{run: x, needs: balance@-1}}}}
---
pipeline: fan
schedule: daily
manual: true
jobs:
  files: {{external: true, timeout: 2d}}
  work: {{run: x, needs: files, uses: fan, shards: [{}]}}
  launched: {{glue: g, needs: files, uses: fan, shards: [{}]}}
  doomed: {{run: x, needs: files}}
---
pipeline: long
schedule: daily
manual: true
jobs: {{hold: {{run: x, timeout: 30d, uses: long, shards: [{}]}}}}
",
            shards(self.fan_out - launched),
            shards(launched),
            shards(LEASE_HOLDERS),
        )
    }

    fn first_hour(self) -> Instant {
        DAY - Millis::hours(self.balance_hours)
    }

    fn hours(self) -> Vec<RunId> {
        let hour = |n| RunId::new(&"ledger".into(), self.first_hour() + Millis::hours(n));
        (0..self.balance_hours).map(hour).collect()
    }
}

/// What the load went through. Its times are simulated, and count from its beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trial {
    pub snapshot_after: Millis,
    pub fan_out_after: Millis,
    pub rerun_after: Millis,
    /// Of any one message.
    pub most_receives: u32,
    pub totals: Totals,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [snapshot, fan_out, rerun] =
            [self.snapshot_after, self.fan_out_after, self.rerun_after].map(Millis::rounded);
        writeln!(f, "The snapshot took {snapshot}, the fan-out {fan_out} and the rerun {rerun}.")?;
        write!(f, "No message had more than {} receives.\n{:?}", self.most_receives, self.totals)
    }
}

pub fn try_load(load: Load, options: Options) -> Result<Trial, String> {
    let wiring = Wiring {
        poll_inbox: scheduler::poll_inbox,
        consume: jobs::consume,
        launch: |cloud, message| Box::pin(launcher::handle::<jobs::Service>(cloud, message)),
    };
    let cloud = Rc::new(Cloud::without_faults(options, wiring));
    cloud.clock.step(DAY + Millis::days(1) - cloud.now());
    let outcome = Rc::new(std::cell::Cell::new(None));
    let (driver, result) = (cloud.clone(), outcome.clone());
    cloud.spawn(events::tick(cloud.clone()));
    cloud.spawn(async move { result.set(Some(drive(&driver, load).await)) });
    let outcome = loop {
        cloud.executor.step();
        if let Some(outcome) = cloud.violation.take().map(Err).or_else(|| outcome.take()) {
            break outcome;
        }
    };
    cloud.clear();
    outcome.map_err(|violation| format!("{}: {violation}", cloud.now()))
}

async fn drive(cloud: &Rc<Cloud>, load: Load) -> Result<Trial, String> {
    let run = |pipeline: &str| RunId::new(&pipeline.into(), DAY);
    let project = parse_str(&load.project()).expect("the project is valid");
    let manifest = at_once(upload(&cloud.disk.truth, &project)).expect("memory does not fail");
    order(cloud, Command::Apply { manifest, open_periods: true });
    cloud.sleep(Millis::seconds(5)).await;
    for hours in load.hours().chunks(100) {
        order(cloud, Command::Run(hours.to_vec()));
        let ended = cloud.facts.borrow().ended("balance");
        finish(cloud, "balance", ended + hours.len()).await?;
    }
    order(cloud, Command::Run(vec![run("long"), run("fan")]));
    cloud.sleep(Millis::minutes(1)).await;

    cloud.provision();
    cloud.totals.take();
    let began = cloud.clock.real();
    order(cloud, Command::Record { until: Some(cloud.now() + RECORD_FOR) });
    cloud.sleep(Millis::seconds(5)).await;
    // As a bucket's notifications do, the input reports many times over.
    let files =
        Subject::External { pipeline: "fan".into(), job: "files".into(), period: DAY.to_string() };
    for _ in 0..load.fan_out {
        publish(cloud, Report::new(files.clone(), Status::Succeeded).into(), false);
    }
    cloud.sleep(Millis::seconds(30)).await;
    let selection = Selection { run: load.hours().remove(0), job: None };
    let rerun = Command::Rerun {
        selection,
        only_failed: false,
        exclude: vec![],
        version: None,
        params: Default::default(),
    };
    order(cloud, rerun);
    let later = cloud.clone();
    cloud.spawn(async move {
        later.sleep(Millis::minutes(1)).await;
        crowd_out(later, CROWDED_OUT_FOR).await;
    });
    let snapshot = take_snapshot(cloud).await?;
    let snapshot_after = cloud.clock.real() - began;
    order(cloud, Command::Record { until: None });
    let launched = load.fan_out / LAUNCHED_ONE_IN;
    finish(cloud, "launched", launched).await?;
    finish(cloud, "work", load.fan_out - launched).await?;
    let fan_out_after = cloud.clock.real() - began;
    finish(cloud, "balance", 2 * load.hours().len()).await?;
    let rerun_after = cloud.clock.real() - began;
    cloud.finished.set(true);
    finish(cloud, "hold", LEASE_HOLDERS).await?;
    while cloud.facts.borrow().in_transit > 0 || !cloud.inbox.borrow().is_empty() {
        cloud.sleep(Millis::minutes(1)).await;
    }

    check_snapshot(&snapshot, load, cloud.now())?;
    check_end(cloud, load)?;
    let most_receives =
        cloud.inbox.borrow().most_receives.max(cloud.launch_queue.borrow().most_receives);
    let totals = *cloud.totals.borrow();
    Ok(Trial { snapshot_after, fan_out_after, rerun_after, most_receives, totals })
}

/// Waits until so many attempts of a job have ended.
async fn finish(cloud: &Rc<Cloud>, job: &str, attempts: usize) -> Result<(), String> {
    let mut progress = (0, cloud.clock.real());
    while cloud.facts.borrow().ended(job) < attempts {
        cloud.sleep(Millis::seconds(5)).await;
        let ended = cloud.facts.borrow().ended_by_job.values().map(BTreeSet::len).sum();
        if ended > progress.0 {
            progress = (ended, cloud.clock.real());
        } else if cloud.clock.real() - progress.1 > STUCK_AFTER {
            return Err(format!("no job has ended for {STUCK_AFTER}, with {job} unfinished"));
        }
    }
    Ok(())
}

/// As `tidegate snapshot` does, once the scheduler copies its commits.
async fn take_snapshot(cloud: &Rc<Cloud>) -> Result<Snapshot, String> {
    let store = connect(cloud);
    let take = async || Snapshot::take(&store, &"default".into(), cloud.now()).await;
    let taken = match take().await {
        Err(tidegate_store::Error::Moved) => take().await,
        taken => taken,
    };
    taken.map_err(|error| format!("the snapshot failed: {error}"))
}

fn check_snapshot(snapshot: &Snapshot, load: Load, now: Instant) -> Result<(), String> {
    let store = MemoryStore::default();
    at_once(snapshot.restore(&store, [1; 32], now)).map_err(|error| error.to_string())?;
    let audit = async {
        let mut reader = Reader::open(&store, "default", true, now).await?;
        reader.audit(&store, &load.hours()).await
    };
    match at_once(audit) {
        Ok(findings) if findings.is_empty() => Ok(()),
        other => Err(format!("the snapshot is torn: {other:?}")),
    }
}

fn check_end(cloud: &Cloud, load: Load) -> Result<(), String> {
    let store = &cloud.disk.truth;
    let mut reader = cloud.reader().map_err(|error| error.to_string())?;
    let [fan, long] = ["fan", "long"].map(|pipeline| RunId::new(&pipeline.into(), DAY));
    if reader.unfinished_runs() != [fan.clone()] {
        return Err(format!("these runs are unfinished: {:?}", reader.unfinished_runs()));
    }
    for run in load.hours().into_iter().chain([fan, long]) {
        let records = at_once(reader.attempts(store, &run, None)).map_err(|it| it.to_string())?;
        let mut spent = records.iter().filter(|it| it.outcome != Outcome::Succeeded);
        if let Some(record) = spent.find(|record| record.job != "doomed") {
            return Err(format!("a retry was spent: {record:?}"));
        }
    }
    let facts = cloud.facts.borrow();
    let alerts: Vec<_> = facts.alerts.iter().map(|alert| (&*alert.kind, &alert.summary)).collect();
    let failures = alerts.iter().filter(|(kind, _)| *kind == "failure").count();
    let is_false = |(kind, _): &(&str, _)| !["failure", "stuck"].contains(kind);
    let repeats = alerts.len() - BTreeSet::from_iter(&alerts).len();
    if failures != 1 || repeats > 0 || alerts.iter().any(is_false) {
        return Err(format!("the one job that fails has caused these alerts: {alerts:?}"));
    }
    Ok(())
}
