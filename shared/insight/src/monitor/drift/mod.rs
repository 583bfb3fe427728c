//! The drift check: λ from measured costs, its history, and its alerts.
//!
//! It runs beside the scheduler and writes only its own partition, one item per pipeline. An alert
//! is stored with the change that caused it, and whoever made that guarded write sends it. So two
//! checks at once alert once, and an alert that could not be sent goes out with the next check.

mod measured;

use serde::{Deserialize, Serialize};
use tidegate_analysis::drift::{Analysis, Options, Record, Report};
use tidegate_engine::{Host, ReadSession, Remedy, Site};
use tidegate_model::{Alert, Instant, Millis, Name, Pipeline};
use tidegate_store::{
    Commit, Error, Item, Key, Outbox, Outgoing, Scan, SendError, Store, StoreError, Transaction,
    chunks, codec, keys, read_json_item,
};

use crate::Reader;

pub use self::measured::{Measured, observe};

/// How often a host should call [`check`].
pub const CHECK_EVERY: Millis = Millis::hours(1);

/// After this long, a check that was sending counts as dead, and another takes over.
const CLAIM: Millis = Millis::minutes(2);
/// While nothing can be sent, only the latest alerts are kept.
const MAX_UNSENT: usize = 4;
/// The record of a pipeline that is retired goes after this long.
const KEPT_FOR: Millis = Millis::days(400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    record: Record,
    /// Oldest first.
    unsent: Vec<Alert>,
    claimed_until: Option<Instant>,
}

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
    #[error("cannot send \"{summary}\": {reason}")]
    Send { summary: String, reason: SendError },
}

/// Checks every active pipeline of a namespace.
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
    let reports = reports(&mut reader, store).await?;
    let mut check = Check { store, outbox, reader, checked: Checked::default() };
    for (pipeline, mut report) in project.pipelines.iter().zip(reports) {
        let item = items.iter().find(|item| item.key.sort == *pipeline.name);
        if let Err(error) = check.pipeline(pipeline, &mut report, item).await {
            check.checked.errors.push(CheckError::State { pipeline: pipeline.name.clone(), error });
        }
        check.checked.reports.push(report);
    }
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
pub async fn record(store: &impl Store, pipeline: &str) -> Result<Record, Error> {
    let item = store.get(&[Key::new(keys::DRIFT, pipeline)]).await?.pop().flatten();
    Ok(read(item.as_ref())?.record)
}

fn read(item: Option<&Item>) -> Result<Stored, Error> {
    item.map_or_else(|| Ok(Stored::default()), read_json_item)
}

struct Check<'a, S, O> {
    store: &'a S,
    outbox: &'a O,
    reader: Reader,
    checked: Checked,
}

impl<S: Store, O: Outbox> Check<'_, S, O> {
    async fn pipeline(
        &mut self,
        pipeline: &Pipeline,
        report: &mut Report,
        item: Option<&Item>,
    ) -> Result<(), Error> {
        let before = read(item)?;
        let now = self.reader.now();
        if before.claimed_until.is_some_and(|until| until > now) {
            return Ok(());
        }
        // The observed delay costs reads, and only an alert shows it.
        if before.record.clone().update(report, now).is_some() {
            observe(&mut self.reader, self.store, pipeline, report).await?;
        }
        let mut next = before.clone();
        let state = self.reader.state();
        let alert = next.record.update(report, now);
        let command = Some(state.command(&Remedy::Analyze(pipeline.name.clone())));
        next.unsent.extend(alert.map(|alert| state.complete_alert(Alert { command, ..alert })));
        next.unsent.drain(..next.unsent.len().saturating_sub(MAX_UNSENT));
        next.claimed_until = (!next.unsent.is_empty()).then_some(now + CLAIM);
        if next == before {
            return Ok(());
        }
        let version = self.write(pipeline, &next, item.map(|item| item.version)).await?;
        if version.is_some() && next.claimed_until.take().is_some() {
            self.send(&mut next.unsent).await;
            self.write(pipeline, &next, version).await?;
        }
        Ok(())
    }

    /// Stops at the first failure, so that a recovery notice never overtakes its alert.
    async fn send(&mut self, unsent: &mut Vec<Alert>) {
        while let Some(alert) = unsent.first() {
            match self.outbox.send(&[Outgoing::Alert(alert.clone())]).await.pop() {
                Some(Ok(())) => self.checked.sent.push(unsent.remove(0)),
                answer => {
                    let reason = answer
                        .and_then(Result::err)
                        .unwrap_or(SendError::Failed("the outbox gave no answer".into()));
                    self.checked
                        .errors
                        .push(CheckError::Send { summary: alert.summary.clone(), reason });
                    return;
                }
            }
        }
    }

    /// The new version, or `None` if another check wrote first.
    async fn write(
        &self,
        pipeline: &Pipeline,
        stored: &Stored,
        expected: Option<u64>,
    ) -> Result<Option<u64>, Error> {
        let key = Key::new(keys::DRIFT, &*pipeline.name);
        let expires_at = self.reader.now() + KEPT_FOR;
        let items = chunks::split(&key, &codec::to_json(stored), Some(expires_at));
        let [item] = <[Item; 1]>::try_from(items)
            .map_err(|_| StoreError("the drift record does not fit one item".into()))?;
        let version = expected.map_or(1, |version| version + 1);
        let guard = Item { version, ..item };
        match self.store.commit(&Transaction { guard, expected, writes: Vec::new() }).await {
            Commit::Applied => Ok(Some(version)),
            Commit::Refused => Ok(None),
            Commit::Unknown(error) => Err(error.into()),
        }
    }
}
