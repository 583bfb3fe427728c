//! How a drift record and its alerts are stored and sent.
//!
//! An alert is stored and logged in one transaction with the change that caused it, and whoever made
//! that guarded write sends it. So two checks at once alert once, and an alert that could not be
//! sent goes out with the next check.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tidegate_analysis::cost::MAX_CLOCK_SKEW;
use tidegate_engine::Remedy;
use tidegate_model::{Alert, Instant, Millis};
use tidegate_store::{
    Commit, Error, Item, Key, LogEntry, Outbox, Outgoing, SendError, Store, StoreError,
    Transaction, Write, chunks, codec, keys, read_json_item,
};

use super::{Check, CheckError};

/// After this long, a check that was sending counts as dead, and another takes over.
const CLAIM: Millis = Millis::minutes(2);
/// While nothing can be sent, only the latest alerts are kept.
const MAX_UNSENT: usize = 4;
/// The record of a pipeline or pool that is gone goes after this long.
const KEPT_FOR: Millis = Millis::days(400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stored<R> {
    pub record: R,
    /// Oldest first.
    unsent: Vec<Alert>,
    claimed_until: Option<Instant>,
    /// That of the item, as it was read.
    #[serde(skip)]
    version: Option<u64>,
}

impl<R: Default + DeserializeOwned> Stored<R> {
    pub fn read(item: Option<&Item>) -> Result<Self, Error> {
        let stored = item.map_or_else(|| Ok(Self::default()), read_json_item)?;
        Ok(Self { version: item.map(|item| item.version), ..stored })
    }

    /// Another check is sending its alerts.
    pub fn is_claimed(&self, now: Instant) -> bool {
        self.claimed_until.is_some_and(|until| until > now && until <= now + MAX_CLOCK_SKEW)
    }
}

impl<S: Store, O: Outbox> Check<'_, S, O> {
    /// Stores a new record with the alerts that it calls for, and sends whatever is unsent.
    pub(super) async fn save<R: Clone + PartialEq + Serialize>(
        &mut self,
        name: &str,
        before: &Stored<R>,
        record: R,
        alerts: Vec<Alert>,
    ) -> Result<(), Error> {
        let alerts: Vec<_> = alerts.into_iter().map(|alert| self.address(alert)).collect();
        let mut next = Stored { record, ..before.clone() };
        next.unsent.extend_from_slice(&alerts);
        next.unsent.drain(..next.unsent.len().saturating_sub(MAX_UNSENT));
        next.claimed_until = (!next.unsent.is_empty()).then_some(self.reader.now() + CLAIM);
        if next != *before
            && self.write(name, &mut next, &alerts).await?
            && next.claimed_until.take().is_some()
        {
            self.send(&mut next.unsent).await;
            self.write(name, &mut next, &[]).await?;
        }
        Ok(())
    }

    fn address(&self, alert: Alert) -> Alert {
        let state = self.reader.state();
        let remedy = alert.pipeline.clone().map(Remedy::Analyze);
        state.complete_alert(Alert { command: remedy.map(|it| state.command(&it)), ..alert })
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

    /// Returns false if another check wrote first.
    async fn write<R: Serialize>(
        &self,
        name: &str,
        stored: &mut Stored<R>,
        new_alerts: &[Alert],
    ) -> Result<bool, Error> {
        let key = Key::new(keys::DRIFT, name);
        let items =
            chunks::split(&key, &codec::to_json(stored), Some(self.reader.now() + KEPT_FOR));
        let [item] = <[Item; 1]>::try_from(items)
            .map_err(|_| StoreError("the drift record does not fit one item".into()))?;
        let expected = stored.version;
        let version = expected.map_or(1, |version| version + 1);
        stored.version = Some(version);
        let entry =
            |(place, alert)| self.log_entry(&format!("drift#{name}#{version}#{place}"), alert);
        let writes = new_alerts.iter().enumerate().flat_map(entry).map(Write::Put).collect();
        let guard = Item { version, ..item };
        match self.store.commit(&Transaction { guard, expected, writes }).await {
            Commit::Applied => Ok(true),
            Commit::Refused => Ok(false),
            Commit::Unknown(error) => Err(error.into()),
        }
    }

    /// Its items have version 0, so the scheduler does not take them for another scheduler's.
    fn log_entry(&self, name: &str, alert: &Alert) -> Vec<Item> {
        let now = self.reader.now();
        let expires_at = now + LogEntry::kept_for(self.reader.project().settings.retention);
        let entry = LogEntry::of_alert(alert, now);
        chunks::split(&keys::log(now, name), &codec::to_json(&entry), Some(expires_at))
    }
}
