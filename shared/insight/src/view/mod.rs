//! Reading the state without changing it.

mod audit;
mod events;
mod history;
pub(crate) mod inputs;
mod jobs;
mod naming;
mod overview;
mod preview;
mod why;

use std::sync::Arc;

use tidegate_analysis::cost::Runtimes;
use tidegate_engine::{Command, EngineState, Host, ReadSession, RequestError};
use tidegate_model::{Calendar, Instant, Name, Project};
use tidegate_store::{
    AttemptRecord, Error, Header, Key, LogEntry, Reply, RunId, Scan, Store, Table, Version, codec,
    damaged, keys,
};

use crate::Monitor;

pub use self::{
    events::LogFilter,
    history::{AttemptRow, CostRow, CostSource},
    jobs::{Blocker, JobState, JobView, LiveAttempt, RunView},
    naming::{Label, starts_within},
    overview::{BackfillRow, HoldRow, Holder, JobRow, Overview, PipelineRow, PoolRow, RunRow},
    preview::{Affected, Effect, Preview},
    why::{Cause, CauseKind, PastHolder, PeriodRange, Stretch, StretchKind, Why},
};

/// A namespace as it stood when opened. Older runs are read on demand, and may be a little newer.
#[derive(Clone)]
pub struct Reader {
    pub(crate) session: ReadSession,
    pub(crate) monitor: Monitor,
}

impl Reader {
    /// `leases` is as for the scheduler's [`Host`]: true on a stack.
    pub async fn open(
        store: &impl Store,
        namespace: &str,
        leases: bool,
        now: Instant,
    ) -> Result<Self, Error> {
        let host = Host { namespace: namespace.into(), leases, ..Host::passive([0; 32]) };
        Ok(Self::new(ReadSession::open(store, host, now).await?, Monitor::default()))
    }

    pub fn new(session: ReadSession, monitor: Monitor) -> Self {
        Self { session, monitor }
    }

    pub(crate) fn engine(&self) -> &EngineState {
        self.session.state()
    }

    pub fn now(&self) -> Instant {
        self.engine().now()
    }

    /// Changes with every commit; `None` for an empty namespace.
    pub fn revision(&self) -> Option<u64> {
        self.session.revision()
    }

    /// The active definitions. There are no pipelines before the first `apply`.
    pub fn project(&self) -> &Arc<Project> {
        self.engine().project()
    }

    pub fn version(&self) -> Option<&Version> {
        Some(self.engine().version()).filter(|version| version.number > 0)
    }

    /// A pipeline's periods, across changes of schedule. Retired pipelines keep theirs.
    pub fn calendar(&self, pipeline: &str) -> Result<&Calendar, RequestError> {
        let tracked = self.engine().pipelines().get(pipeline);
        tracked
            .map(|tracked| &tracked.progress.calendar)
            .ok_or_else(|| self.engine().unknown_pipeline(pipeline))
    }

    /// Refuses a period that has not ended, in the words that the scheduler would.
    pub fn check_ended(&self, run: &RunId) -> Result<(), RequestError> {
        self.engine().check_ended(run)
    }

    /// Every run that has not fully succeeded.
    pub fn unfinished_runs(&self) -> Vec<RunId> {
        let engine = self.engine();
        let listed = engine.pipelines().iter().flat_map(|(pipeline, _)| engine.listed(pipeline));
        listed
            .filter(|id| engine.run(id).is_none_or(|run| !run.has_ended() || run.counts.bad > 0))
            .collect()
    }

    /// A pipeline's open runs that start within `from..=to`: at most `limit`, newest first.
    pub async fn runs(
        &mut self,
        store: &impl Store,
        pipeline: &Name,
        (from, mut to): (Option<Instant>, Option<Instant>),
        limit: usize,
    ) -> Result<Vec<RunId>, Error> {
        let second = |at: Instant| at.whole_second().to_string();
        let mut runs = Vec::new();
        // Periods that have only readers or early reports have a row too.
        while runs.len() < limit && from.zip(to).is_none_or(|(from, to)| from <= to) {
            let page = (limit - runs.len()).saturating_add(8).min(1000);
            let bounds = Scan {
                from: from.map(second),
                to: to.map(second),
                ..Scan::partition(keys::runs(pipeline))
            };
            let rows = self
                .json_rows::<Header>(store, Scan { descending: true, limit: Some(page), ..bounds })
                .await?;
            for (key, header) in &rows {
                let start = key.sort.parse().map_err(|_| damaged(key, "not an instant"))?;
                runs.extend(header.opening.is_some().then(|| RunId::new(pipeline, start)));
                to = Some(start - tidegate_model::Millis::seconds(1));
            }
            if rows.len() < page {
                break;
            }
        }
        runs.truncate(limit);
        Ok(runs)
    }

    /// The ended attempts of one job, or of the whole run: by job, then by number.
    pub async fn attempts(
        &mut self,
        store: &impl Store,
        run: &RunId,
        job: Option<&str>,
    ) -> Result<Vec<AttemptRecord>, Error> {
        let prefix =
            format!("{}#{}", run.start, job.map(|job| format!("{job}#")).unwrap_or_default());
        self.json_values(store, Scan::prefix(keys::attempts(&run.pipeline), &prefix)).await
    }

    /// The ended attempts of a pipeline's periods that start at or after `from`.
    pub async fn attempts_from(
        &mut self,
        store: &impl Store,
        pipeline: &str,
        from: Option<Instant>,
    ) -> Result<Vec<AttemptRecord>, Error> {
        let from = from.map(|from| from.whole_second().to_string());
        self.json_values(store, Scan { from, ..Scan::partition(keys::attempts(pipeline)) }).await
    }

    /// A pipeline's last 30 days, with the attempts of runs that are still going.
    pub async fn runtimes(
        &mut self,
        store: &impl Store,
        pipeline: &Name,
    ) -> Result<Runtimes, Error> {
        self.session.read(store, |engine| engine.runtimes(pipeline)).await
    }

    /// The log from `since` on: at most `limit` entries, newest first.
    pub async fn log(
        &mut self,
        store: &impl Store,
        since: Option<Instant>,
        limit: usize,
    ) -> Result<Vec<LogEntry>, Error> {
        let from = since.map(|since| keys::log(since, "").sort);
        self.json_values(
            store,
            Scan { from, descending: true, limit: Some(limit), ..Scan::partition(keys::LOG) },
        )
        .await
    }

    /// Every version, newest first.
    pub async fn versions(&mut self, store: &impl Store) -> Result<Vec<Version>, Error> {
        self.json_values(store, Scan { descending: true, ..Scan::partition(keys::VERSIONS) }).await
    }

    /// Carries out a command in this reader only, to see what it would do. Nothing is stored or
    /// released. Returns the reply, and the runs that changed.
    pub async fn suppose(
        &mut self,
        store: &impl Store,
        command: Command,
    ) -> Result<(Reply, Vec<RunId>), Error> {
        self.session.suppose(store, command, &mut self.monitor).await
    }

    /// As [`Self::suppose`], for applying `project`. Afterwards the calendars show the cut-overs.
    pub async fn suppose_applied(
        &mut self,
        store: &impl Store,
        project: &Project,
        open_periods: bool,
    ) -> Result<Reply, Error> {
        let manifest = self.session.suppose_uploaded(project);
        Ok(self.suppose(store, Command::Apply { manifest, open_periods }).await?.0)
    }

    async fn json_rows<T: serde::de::DeserializeOwned>(
        &mut self,
        store: &impl Store,
        scan: Scan,
    ) -> Result<Vec<(Key, T)>, Error> {
        let decode =
            |(key, bytes): (Key, Vec<u8>)| codec::from_json(&key, &bytes).map(|value| (key, value));
        self.session.scan(store, &scan).await?.into_iter().map(decode).collect()
    }

    pub(crate) async fn json_values<T: serde::de::DeserializeOwned>(
        &mut self,
        store: &impl Store,
        scan: Scan,
    ) -> Result<Vec<T>, Error> {
        Ok(self.json_rows(store, scan).await?.into_iter().map(|(_, value)| value).collect())
    }
}

/// The scheduler's answer to a request, once there is one. It costs two reads.
pub async fn reply(store: &impl Store, request: &str) -> Result<Option<Reply>, Error> {
    let key = keys::reply(request);
    let bytes = Table::open(store, Instant::default(), true).await?.get_one(store, &key).await?;
    bytes.map(|bytes| codec::from_json(&key, &bytes)).transpose()
}

/// The format of the last commit, which is that of the release that made it.
pub async fn format(store: &impl Store) -> Result<Option<u16>, Error> {
    Ok(Table::peek(store).await?.format)
}

/// The stored revision: a cheap way to learn whether anything has changed.
pub async fn revision(store: &impl Store) -> Result<Option<u64>, Error> {
    Ok(Table::peek(store).await?.revision())
}
