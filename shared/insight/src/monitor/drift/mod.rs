//! The drift check: λ from measured costs, observed backlogs, the demand on pools, and their alerts.
//!
//! It runs beside the scheduler. It writes only its own partition, with one item per pipeline or
//! pool, and its alerts' entries in the log.

mod delays;
mod measured;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use tidegate_analysis::drift::{
    Analysis, Condition, Options, PoolDemand, PoolWatch, Record, Report,
};
use tidegate_engine::{Host, ReadSession, Site};
use tidegate_model::{Alert, Instant, Millis, Name, Pipeline};
use tidegate_store::{Error, Item, Key, Outbox, Scan, SendError, Store, keys};

use self::stored::Stored;
use crate::Reader;

pub use self::measured::{Measured, observe};

/// How often a host should call [`check`].
pub const CHECK_EVERY: Millis = Millis::hours(1);

/// Begins the key of a pool's record. No pipeline's name has a `#`.
const POOL_PREFIX: &str = "pool#";

#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// One for each active pipeline.
    pub reports: Vec<Report>,
    pub sent: Vec<Alert>,
    /// What could not be stored or sent. The next check makes up for it.
    pub errors: Vec<CheckError>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckError {
    #[error("cannot check {pipeline}: {error}")]
    State { pipeline: Name, error: Error },
    #[error("cannot check pool {pool}: {error}")]
    Pool { pool: Name, error: Error },
    #[error("cannot send \"{summary}\": {reason}")]
    Send { summary: String, reason: SendError },
}

/// Checks every active pipeline and pool of a namespace.
pub async fn check(
    store: &impl Store,
    outbox: &impl Outbox,
    namespace: &str,
    site: &Site,
    now: Instant,
) -> Result<Checked, Error> {
    // Read before the costs, so that a slow check cannot overwrite what a later one concluded.
    let items = store.scan(&Scan::partition(keys::DRIFT)).await?;
    let host = Host { namespace: namespace.into(), site: site.clone(), ..Host::passive([0; 32]) };
    let mut reader = Reader::new(ReadSession::open(store, host, now).await?);
    let project = reader.project().clone();
    let mut reports = reports(&mut reader, store).await?;
    let items = items.into_iter().map(|item| (item.key.sort.clone(), item)).collect();
    let full_pools = BTreeSet::new();
    let mut check = Check { store, outbox, reader, items, full_pools, checked: Checked::default() };
    for pool in check.pools() {
        if let Err(error) = check.pool(&pool, &mut reports).await {
            check.checked.errors.push(CheckError::Pool { pool, error });
        }
    }
    for (pipeline, report) in project.pipelines.iter().zip(&mut reports) {
        if let Err(error) = check.pipeline(pipeline, report).await {
            check.checked.errors.push(CheckError::State { pipeline: pipeline.name.clone(), error });
        }
    }
    check.checked.reports = reports;
    Ok(check.checked)
}

/// λ of each active pipeline, in file order, from the scheduler's own costs.
pub async fn reports(reader: &mut Reader, store: &impl Store) -> Result<Vec<Report>, Error> {
    let project = reader.project().clone();
    let measured = Measured::recent(reader, store, &project).await?;
    let timing = |pipeline: &Pipeline, job: &_| measured.timing(pipeline, job, None);
    Ok(Analysis::new(&project, Options::default(), timing).report())
}

/// A pipeline's condition and λ's history, as of the last check. Empty if it never had a cycle.
/// `pipeline` is its [stored name](tidegate_store::PipelineNames::stored).
pub async fn record(store: &impl Store, pipeline: &str) -> Result<Record, Error> {
    let item = store.get(&[Key::new(keys::DRIFT, pipeline)]).await?.pop().flatten();
    Ok(Stored::read(item.as_ref())?.record)
}

struct Check<'a, S, O> {
    store: &'a S,
    outbox: &'a O,
    reader: Reader,
    /// The stored records, by name.
    items: BTreeMap<String, Item>,
    /// Those with an open alert.
    full_pools: BTreeSet<Name>,
    checked: Checked,
}

impl<S: Store, O: Outbox> Check<'_, S, O> {
    /// The active pools, and those that were removed with an alert open.
    fn pools(&self) -> BTreeSet<Name> {
        let stored = self.items.keys().filter_map(|name| name.strip_prefix(POOL_PREFIX));
        self.reader.project().pools.keys().cloned().chain(stored.map(Name::from)).collect()
    }

    fn is_paused(&self, pipeline: &Name) -> bool {
        self.reader.state().progress(pipeline).is_some_and(|progress| progress.paused.is_some())
    }

    /// `reports` are in file order.
    fn demand<'a>(&self, pool: &'a Name, reports: &'a [Report]) -> PoolDemand<'a> {
        let project = self.reader.project();
        let pipelines = project.pipelines.iter().zip(reports);
        let scheduled = pipelines.filter(|(each, _)| !each.manual && !self.is_paused(&each.name));
        let slots = project.pools.get(pool).map_or(0, |pool| pool.slots);
        PoolDemand::new(pool, slots, scheduled.map(|(_, report)| report))
    }

    async fn pool(&mut self, pool: &Name, reports: &mut [Report]) -> Result<(), Error> {
        let name = format!("{POOL_PREFIX}{pool}");
        let before = Stored::<PoolWatch>::read(self.items.get(&name))?;
        let now = self.reader.now();
        // Versions cost reads, and only an alert shows them.
        if before.record.clone().update(&self.demand(pool, reports), now).is_some() {
            let shifts = reports.iter_mut().flat_map(Report::shifts_mut).collect();
            self.reader.name_versions(self.store, shifts).await?;
        }
        let mut watch = before.record.clone();
        let alert = watch.update(&self.demand(pool, reports), now);
        self.full_pools.extend(watch.alert_is_open.then(|| pool.clone()));
        if before.is_claimed(now) {
            return Ok(());
        }
        self.save(&name, &before, watch, alert.into_iter().collect()).await
    }

    async fn pipeline(&mut self, pipeline: &Pipeline, report: &mut Report) -> Result<(), Error> {
        let name = self.reader.names().stored(&pipeline.name);
        let before = Stored::<Record>::read(self.items.get(name.as_str()))?;
        let now = self.reader.now();
        if before.is_claimed(now) {
            return Ok(());
        }
        // A paused pipeline falls behind on purpose, so its backlog neither begins nor ends.
        let alerted = before.record.backlog.job();
        let delays = match self.is_paused(&pipeline.name) {
            true => None,
            false => Some(delays::read(&mut self.reader, self.store, pipeline, alerted).await?),
        };
        let cause_is_elsewhere = report.held_back_by.is_some()
            || report.pools.iter().any(|bound| self.full_pools.contains(&bound.pool));
        let update = |report: &Report| {
            let mut record = before.record.clone();
            let mut alerts: Vec<_> = record.update(report, now).into_iter().collect();
            let cause_alerted = cause_is_elsewhere || record.condition == Condition::Unstable;
            let backlog = |seen: &Vec<_>| record.backlog.update(report, seen, cause_alerted, now);
            alerts.extend(delays.as_ref().and_then(backlog));
            (record, alerts)
        };
        // The observed delay and the versions cost reads, and only an alert shows them.
        if !update(report).1.is_empty() {
            observe(&mut self.reader, self.store, pipeline, report).await?;
            self.reader.name_versions(self.store, report.shifts_mut().collect()).await?;
        }
        let (record, alerts) = update(report);
        self.save(&name, &before, record, alerts).await
    }
}
