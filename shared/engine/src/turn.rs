//! The turn: load, decide, commit, and only then send.

use tidegate_model::{Instant, Millis, Name};

use crate::{
    AttemptRecord, Envelope, Error, Host, Reader, Releases, Reply, RunId, baselines,
    decide::{expiry::RUNS_PER_SWEEP, release::Batch},
    error::{Halt, Step},
    keys, lease,
    ports::{Key, Outbox, Scan, Store},
    state::Engine,
    table::Table,
};

/// A turn that meets other writers this often gives up, and its inputs are delivered again.
const MAX_TRIES: usize = 6;

/// A loaded state, and the revision that it came from.
#[derive(Clone)]
pub(crate) struct Session {
    pub engine: Engine,
    pub table: Table,
}

impl Session {
    pub(crate) async fn load(
        store: &impl Store,
        host: Host,
        now: Instant,
        tolerant: bool,
    ) -> Result<Self, Error> {
        let mut table = Table::open(store, now, tolerant).await?;
        let loaded = async {
            let rows = match table.revision() {
                Some(_) => table.scan(store, &Scan::partition(keys::LIVE)).await?,
                None => Vec::new(),
            };
            Engine::new(host, now, &table, rows)
        };
        let engine = loaded.await;
        let mut session = Self { engine: excuse(engine, &table, store).await?, table };
        session.drive(store, Engine::wake).await?;
        session.engine.rows.forget();
        Ok(session)
    }

    /// Runs a step, fetching the rows that it asks for.
    pub(crate) async fn drive<T>(
        &mut self,
        store: &impl Store,
        mut step: impl FnMut(&mut Engine) -> Step<T>,
    ) -> Result<T, Error> {
        let failure = loop {
            let mut keys = match step(&mut self.engine) {
                Ok(value) => return Ok(value),
                Err(Halt::Missing(keys)) => keys,
                Err(Halt::Failed(error)) => break error,
            };
            keys.sort();
            keys.dedup();
            keys.retain(|key| self.engine.rows.bytes(key).is_err());
            if let Err(error) = self.fetch(store, keys).await {
                break error;
            }
        };
        excuse(Err(failure), &self.table, store).await
    }

    async fn fetch(&mut self, store: &impl Store, mut keys: Vec<Key>) -> Result<(), Error> {
        let revocations: Vec<_> =
            keys.extract_if(.., |key| key.partition == keys::REVOCATIONS).collect();
        for key in revocations {
            let standing = lease::revoke(store, &keys::lease(&key.sort), self.engine.now).await?;
            self.engine.rows.supply(keys::lease(&key.sort), Some(standing.clone()));
            self.engine.rows.supply(key, Some(standing));
        }
        if !keys.is_empty() {
            let values = self.table.get(store, &keys).await?;
            keys.into_iter()
                .zip(values)
                .for_each(|(key, value)| self.engine.rows.supply(key, value));
        }
        Ok(())
    }

    /// Returns whether there was anything to commit.
    pub(crate) async fn commit(&mut self, store: &impl Store) -> Result<bool, Error> {
        let now = self.engine.now;
        if let Some(until) = self.engine.turn.record_until.take() {
            self.table.record_until(until);
        }
        match self.engine.take_changes() {
            Some((body, changes)) => self.table.commit(store, body, changes, now).await?,
            None if self.table.has_journal() => self.table.finish_journal(store, now).await?,
            None => return Ok(false),
        }
        Ok(true)
    }

    /// Returns what the outbox would not take.
    async fn send(
        &mut self,
        store: &impl Store,
        outbox: &impl Outbox,
    ) -> Result<Vec<String>, Error> {
        let Batch { tickets, messages, input_pages } = self.drive(store, Engine::outgoing).await?;
        if !input_pages.is_empty() {
            store.write(&input_pages).await?;
        }
        let mut refusals = Vec::new();
        if !messages.is_empty() {
            for (ticket, answer) in tickets.iter().zip(outbox.send(&messages).await) {
                match answer {
                    Ok(()) => self.engine.mark_sent(ticket),
                    Err(refusal) => refusals.push(refusal),
                }
            }
        }
        self.engine.prune_unsent();
        Ok(refusals)
    }

    /// Looks through the next of a pipeline's periods that start before `horizon`.
    async fn sweep(
        &mut self,
        store: &impl Store,
        pipeline: &Name,
        horizon: Instant,
    ) -> Result<(), Error> {
        let from = self.engine.tracks[pipeline].sweep_from.filter(|from| *from < horizon);
        let key = |start| keys::run(&RunId::new(pipeline, start)).sort;
        let scan = Scan {
            from: from.map(key),
            to: Some(key(horizon)),
            limit: Some(RUNS_PER_SWEEP + 1),
            ..Scan::partition(keys::runs(pipeline))
        };
        let starts = self
            .table
            .scan(store, &scan)
            .await?
            .into_iter()
            .filter_map(|(key, _)| key.sort.parse().ok());
        let mut periods: Vec<_> = starts
            .filter(|start| *start < horizon)
            .map(|start| RunId::new(pipeline, start))
            .collect();
        let next_page = periods.get(RUNS_PER_SWEEP).map(|id| id.start);
        periods.truncate(RUNS_PER_SWEEP);
        let next = self.drive(store, |engine| engine.expire(&periods)).await?.or(next_page);
        if let Some(track) = self.engine.tracks.get_mut(pipeline) {
            (track.sweep_from, track.swept_at) = (next, next.is_none().then_some(self.engine.now));
        }
        Ok(())
    }

    /// All that follows the commit. None of it is lost if it fails: a later turn does it again.
    async fn finish(
        &mut self,
        store: &impl Store,
        outbox: &impl Outbox,
    ) -> Result<Vec<String>, Error> {
        let mut refusals = self.send(store, outbox).await?;
        let last_alert = self.engine.outbox.keys().next_back().copied();
        self.drive(store, Engine::upkeep).await?;
        self.drive(store, baselines::watch).await?;
        for (pipeline, horizon) in self.engine.due_sweeps() {
            self.sweep(store, &pipeline, horizon).await?;
        }
        self.commit(store).await?;
        if self.engine.outbox.keys().next_back().copied() > last_alert {
            refusals = self.send(store, outbox).await?;
            self.commit(store).await?;
        }
        self.engine.shrink();
        Ok(refusals)
    }
}

/// Rows of two revisions can look damaged when they are not.
async fn excuse<T>(
    result: Result<T, Error>,
    table: &Table,
    store: &impl Store,
) -> Result<T, Error> {
    if let Err(Error::Damaged(_)) = result {
        table.check(store).await?;
    }
    result
}

/// What a turn did. Its inputs are committed.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    /// One per request, in order.
    pub replies: Vec<Reply>,
    pub ended: Vec<AttemptRecord>,
    /// The reason for each event that was rejected.
    pub rejected: Vec<String>,
    /// When to send a tick, if no other comes first.
    pub next_deadline: Option<Instant>,
    /// An attempt is out, or a retry or a start rate is being waited for.
    pub working: bool,
    /// What went wrong after the commit. A later turn makes up for it.
    pub troubles: Vec<String>,
}

/// The one writer of a namespace. A second one is harmless, but makes both reload.
pub struct Scheduler {
    host: Host,
    cache: Option<Session>,
}

impl Scheduler {
    pub fn new(host: Host) -> Self {
        Self { host, cache: None }
    }

    pub fn set_releases(&mut self, releases: Releases) {
        self.host.releases = releases;
        self.cache = None;
    }

    /// Applies `inputs` in order. After an error they may or may not have been applied, and can
    /// safely be given again. With no inputs it picks up what other writers have committed.
    pub async fn turn(
        &mut self,
        store: &impl Store,
        outbox: &impl Outbox,
        inputs: &[Envelope],
        now: Instant,
    ) -> Result<Turn, Error> {
        let mut tries = 1..MAX_TRIES;
        let mut session = loop {
            match self.decide(store, inputs, now).await {
                Err(Error::Moved) if tries.next().is_some() => {}
                decided => break decided?,
            }
        };
        let finished = session.finish(store, outbox).await;
        let engine = &mut session.engine;
        let mut turn = Turn {
            replies: std::mem::take(&mut engine.turn.replies),
            ended: std::mem::take(&mut engine.turn.ended),
            rejected: std::mem::take(&mut engine.turn.rejected),
            next_deadline: engine.next_deadline(),
            working: engine.is_working(),
            troubles: Vec::new(),
        };
        match finished {
            Ok(refusals) => (turn.troubles, self.cache) = (refusals, Some(session)),
            Err(error) => {
                turn.troubles.push(error.to_string());
                let soon = now + Millis::seconds(1);
                turn.next_deadline =
                    Some(turn.next_deadline.map_or(soon, |deadline| deadline.min(soon)));
            }
        }
        Ok(turn)
    }

    /// The cache is taken out, so any failure, or a dropped future, drops it.
    async fn decide(
        &mut self,
        store: &impl Store,
        inputs: &[Envelope],
        now: Instant,
    ) -> Result<Session, Error> {
        let mut session = match self.cache.take() {
            Some(session) => session,
            None => Session::load(store, self.host.clone(), now, false).await?,
        };
        session.engine.submit(inputs, now);
        session.drive(store, Engine::decide).await?;
        // A commit checks the revision. Deciding that there is nothing to do must be checked too.
        if !session.commit(store).await? {
            session.table.check(store).await?;
        }
        Ok(session)
    }

    /// A copy of the state as of the last turn, as this host sees it, unless the cache was lost.
    pub fn reader(&self) -> Option<Reader> {
        self.cache.clone().map(Reader::from_session)
    }
}
