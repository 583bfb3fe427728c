//! Searching the log.

use tidegate_engine::CLOCK_TOLERANCE;
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::{Error, LogEntry, Scan, Store, keys};

use super::Reader;

const PAGE: usize = 500;

/// What is left empty matches every entry.
#[derive(Clone, Debug, Default)]
pub struct LogFilter {
    /// Of entries, or of alerts.
    pub kinds: Vec<String>,
    pub pipeline: Option<Name>,
    pub since: Option<Instant>,
    pub until: Option<Instant>,
}

impl LogFilter {
    fn matches(&self, entry: &LogEntry) -> bool {
        // The alerts about rejected events would only repeat their entries.
        let of_alert =
            entry.body["kind"].as_str().filter(|kind| entry.kind == "alert" && *kind != "rejected");
        let wanted = |kind: &String| *kind == entry.kind || Some(kind.as_str()) == of_alert;
        (self.kinds.is_empty() || self.kinds.iter().any(wanted))
            && (self.pipeline.is_none() || self.pipeline == entry.pipeline)
    }
}

impl Reader {
    /// The newest `limit` entries that match, newest first. Those that a wrong clock dated in the
    /// future count as the oldest, or they would hide all others.
    pub async fn search_log(
        &mut self,
        store: &impl Store,
        filter: &LogFilter,
        limit: usize,
    ) -> Result<Vec<LogEntry>, Error> {
        let present = self.now() + CLOCK_TOLERANCE;
        let has_future = self.state().last_rewind().is_some_and(|it| it.from > present);
        if !has_future || filter.until.is_some() {
            return self.search_by_time(store, filter, limit).await;
        }
        let past = LogFilter { until: Some(present), ..filter.clone() };
        let future = LogFilter { since: Some(present + Millis(1)), ..filter.clone() };
        let mut found = self.search_by_time(store, &past, limit).await?;
        if filter.since.is_none() {
            found.extend(self.search_by_time(store, &future, limit - found.len()).await?);
        }
        Ok(found)
    }

    async fn search_by_time(
        &mut self,
        store: &impl Store,
        filter: &LogFilter,
        limit: usize,
    ) -> Result<Vec<LogEntry>, Error> {
        let from = filter.since.map(|since| keys::log(since, "").sort);
        let mut to = filter.until.map(|until| keys::log(until, "~").sort);
        let pipeline = filter.pipeline.as_ref().map(|name| self.current_name(name));
        let filter = LogFilter { pipeline, ..filter.clone() };
        let mut found = Vec::new();
        while found.len() < limit && from.as_ref().zip(to.as_ref()).is_none_or(|(a, b)| a <= b) {
            let bounds = Scan { from: from.clone(), to: to.clone(), ..Scan::partition(keys::LOG) };
            let scan = bounds.newest(PAGE);
            let mut rows = self.json_rows::<LogEntry>(store, scan).await?;
            // Bounds are inclusive, so a page begins with the last row of the one before.
            rows.retain(|(key, _)| Some(&key.sort) != to.as_ref());
            let Some((last, _)) = rows.last() else { break };
            to = Some(last.sort.clone());
            found.extend(
                rows.into_iter().map(|(_, entry)| entry).filter(|each| filter.matches(each)),
            );
        }
        found.truncate(limit);
        Ok(found)
    }
}
