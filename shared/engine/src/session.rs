//! Connects the engine to a store: loads the state, fetches the rows that a step lacks, and commits.
//!
//! A session is tied to the revision that it loaded. After any error it must be dropped.

use tidegate_model::{Instant, Millis, Name};
use tidegate_store::{
    Changes, Error, Key, Naming, Outbox, Outgoing, RunId, Scan, SendError, SigningKey, Store,
    Table, keys, revoke_lease,
};

use crate::{
    AttemptSteps, EngineState, Envelope, Halt, Host, Incidents, MonitorOutput, SentMessages, Step,
    TurnLog,
    decide::{
        Engine,
        expiry::RUNS_PER_SWEEP,
        release::{Batch, MessageId},
    },
};

/// A loaded state, and the revision that it came from.
#[derive(Clone)]
pub struct Session {
    pub(crate) engine: Engine,
    pub(crate) table: Table,
    /// It is only read, perhaps on another machine, whose clock says nothing about the scheduler's.
    is_copy: bool,
}

impl Session {
    pub async fn load(store: &impl Store, host: Host, now: Instant) -> Result<Self, Error> {
        Self::open(store, host, now, false).await
    }

    pub(crate) async fn open(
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
            EngineState::new(host, now, table.body()?, rows).map(Engine::new)
        };
        let mut engine = check_if_damaged(loaded.await, &table, store).await?;
        // Readers may not read it.
        if !tolerant && let Some(key) = SigningKey::read(store).await? {
            engine.state.head.set_stored_key(key);
        }
        engine.state.clock.recall(table.committed_at());
        let mut session = Self { engine, table, is_copy: tolerant };
        session.drive(store, |engine| engine.state.load_active()).await?;
        session.engine.state.rows.forget();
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
            keys.retain(|key| self.engine.state.rows.bytes(key).is_err());
            if let Err(error) = self.fetch(store, keys).await {
                break error;
            }
        };
        check_if_damaged(Err(failure), &self.table, store).await
    }

    async fn fetch(&mut self, store: &impl Store, mut keys: Vec<Key>) -> Result<(), Error> {
        let revocations: Vec<_> =
            keys.extract_if(.., |key| key.partition == keys::REVOCATIONS).collect();
        for key in revocations {
            let lease = revoke_lease(store, &keys::lease(&key.sort), self.engine.state.now).await?;
            self.engine.state.rows.supply(keys::lease(&key.sort), Some(lease.clone()));
            self.engine.state.rows.supply(key, Some(lease));
        }
        if !keys.is_empty() {
            let values = self.table.get(store, &keys).await?;
            for (key, value) in keys.into_iter().zip(values) {
                self.engine.state.rows.supply(key, value);
            }
        }
        Ok(())
    }

    pub(crate) async fn scan(
        &mut self,
        store: &impl Store,
        scan: &Scan,
    ) -> Result<Vec<(Key, Vec<u8>)>, Error> {
        self.table.scan(store, &self.engine.state.names().stored_scan(scan)).await
    }

    pub fn state(&self) -> &EngineState {
        &self.engine.state
    }

    /// Applies `inputs` in order and fills free slots, in memory. This begins a turn.
    pub async fn decide(
        &mut self,
        store: &impl Store,
        inputs: &[Envelope],
        now: Instant,
        incidents: &mut dyn Incidents,
    ) -> Result<(), Error> {
        self.engine.submit(inputs, now);
        if !self.is_copy {
            self.engine.note_delays(inputs);
            self.engine.read_clock(inputs);
        }
        self.review_runs(store).await?;
        self.drive(store, |engine| engine.decide(incidents)).await?;
        // An input may have accepted the clock, or changed a schedule.
        if self.review_runs(store).await? {
            self.drive(store, |engine| engine.decide(incidents)).await?;
        }
        Ok(())
    }

    /// Finds and discards the runs that came too soon. Returns whether there was a reason to look.
    async fn review_runs(&mut self, store: &impl Store) -> Result<bool, Error> {
        let Some(starts) = self.engine.due_review() else { return Ok(false) };
        let mut stored = Vec::new();
        for (pipeline, start) in &starts {
            let from = Some(keys::run(&RunId::new(pipeline, *start)).sort);
            let scan = Scan { from, ..Scan::partition(keys::runs(pipeline)) };
            let headers = self.scan(store, &scan).await?;
            let found = headers.into_iter().filter_map(|(key, _)| key.sort.parse().ok());
            stored.extend(found.map(|start| RunId::new(pipeline, start)));
        }
        self.drive(store, |engine| engine.review(&starts, &stored)).await?;
        Ok(true)
    }

    /// Tells the state how far the clock has stepped during each live attempt: by `known`, and then
    /// by `step`. Returns the sums, which the host must give to its next session.
    pub fn add_clock_step(&mut self, known: &AttemptSteps, step: Millis) -> AttemptSteps {
        let state = &mut self.engine.state;
        let sums = state.attempts.iter().filter_map(|attempt| {
            let key = (state.names().stored_attempt(&attempt.id), attempt.released_at);
            let sum = known.get(&key).copied().unwrap_or_default() + step;
            (sum != Millis::ZERO).then_some((key, sum))
        });
        let steps: AttemptSteps = sums.collect();
        state.clock.set_steps(steps.clone());
        steps
    }

    /// Records runtimes, and parks runs that have long waited.
    pub async fn upkeep(&mut self, store: &impl Store) -> Result<(), Error> {
        self.drive(store, Engine::upkeep).await
    }

    /// Runs a monitor's check. What it has put out before a missing row is kept.
    pub async fn monitor(
        &mut self,
        store: &impl Store,
        mut check: impl FnMut(&mut EngineState, &mut MonitorOutput) -> Step<()>,
    ) -> Result<(), Error> {
        let step = |engine: &mut Engine| {
            let mut output = MonitorOutput::default();
            let checked = check(&mut engine.state, &mut output);
            engine.record_output(output);
            checked
        };
        self.drive(store, step).await
    }

    /// Deletes runs that are past their retention.
    pub async fn expire(&mut self, store: &impl Store) -> Result<(), Error> {
        for (pipeline, horizon) in self.engine.due_sweeps() {
            self.sweep(store, &pipeline, horizon).await?;
        }
        Ok(())
    }

    /// The number of the newest alert or stop request that is waiting to be sent.
    pub fn last_unsent(&self) -> Option<u64> {
        self.engine.state.outbox.last()
    }

    /// When a tick would next have something to do.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.engine.next_deadline()
    }

    /// Whether anything that this host releases can still happen without an event from outside.
    pub fn is_working(&self) -> bool {
        self.engine.is_working()
    }

    /// Ends a turn: returns what it did, and frees memory if all of it is `committed`.
    pub fn end_turn(&mut self, committed: bool) -> TurnLog {
        if committed {
            self.engine.state.shrink();
        }
        std::mem::take(&mut self.engine.state.turn)
    }

    /// Fails with [`Error::Moved`] if another writer has committed.
    pub async fn check_revision(&self, store: &impl Store) -> Result<(), Error> {
        self.table.check(store).await
    }

    /// Prepares a copy of the state for a snapshot: hands back every attempt, and ends its tokens.
    pub async fn seal(
        &mut self,
        store: &impl Store,
        incidents: &mut dyn Incidents,
    ) -> Result<(), Error> {
        self.table.record_until(None);
        self.engine.submit(&[], self.engine.state.now);
        self.engine.end_epoch();
        self.drive(store, |engine| engine.decide(incidents)).await
    }

    /// Commits a snapshot's state and its `live` rows into this empty namespace, under new keys.
    pub async fn restore(
        mut self,
        store: &impl Store,
        mut snapshot: EngineState,
        live: Changes,
    ) -> Result<(), Error> {
        let own = &self.engine.state;
        let meta = snapshot.head.edit();
        meta.naming = Naming::new(meta.naming.epoch, own.host.entropy);
        meta.last_tick = Some(own.now);
        meta.sequence += own.head.get().sequence;
        self.table.commit(store, snapshot.head_body(), live, own.now).await
    }

    /// Returns whether there was anything to commit.
    pub async fn commit(&mut self, store: &impl Store) -> Result<bool, Error> {
        let now = self.engine.state.now;
        if let Some(until) = self.engine.state.turn.record_until.take() {
            self.table.record_until(until);
        }
        let changes = self.engine.state.take_changes();
        if changes.is_none() && !self.table.has_journal() {
            return Ok(false);
        }
        if let Some(key) = self.engine.state.head.take_unstored_key() {
            key.create(store).await?;
        }
        match changes {
            Some((body, changes)) => self.table.commit(store, body, changes, now).await?,
            None => self.table.finish_journal(store, now).await?,
        }
        Ok(true)
    }

    /// Completes a small commit, which counts already. It can wait until the releases are sent.
    pub async fn write_carried(&mut self, store: &impl Store) -> Result<(), Error> {
        self.table.write_carried(store, self.engine.state.now).await
    }

    /// Marks what an earlier session has sent, and could not record.
    pub fn recall_sent(&mut self, sent: &SentMessages) {
        for (number, message) in &sent.0 {
            if self.engine.state.outbox.iter().any(|unsent| unsent == (*number, message)) {
                self.engine.mark_sent(&MessageId::Outbox(*number));
            }
        }
    }

    /// Sends all that is committed and unsent, and adds to `sent`. Returns an error for each
    /// message that was not taken.
    pub async fn send(
        &mut self,
        store: &impl Store,
        outbox: &impl Outbox,
        sent: &mut SentMessages,
    ) -> Result<Vec<SendError>, Error> {
        let Batch { ids, messages, input_pages } = self.drive(store, Engine::outgoing).await?;
        if !input_pages.is_empty() {
            store.write(&input_pages).await?;
        }
        // A turn can stand still for minutes, in which another scheduler may have sent the alert.
        if messages.iter().any(|message| matches!(message, Outgoing::Alert(_))) {
            self.check_revision(store).await?;
        }
        let mut refusals = Vec::new();
        if !messages.is_empty() {
            let answers = outbox.send(&messages).await;
            for ((id, message), answer) in ids.into_iter().zip(messages).zip(answers) {
                if let Err(refusal) = answer {
                    refusals.push(refusal);
                    continue;
                }
                self.engine.mark_sent(&id);
                if let MessageId::Outbox(number) = id {
                    sent.0.push((number, message));
                }
            }
        }
        self.engine.state.attempts.prune_unsent();
        Ok(refusals)
    }

    /// Expires the next batch of a pipeline's periods that start before `horizon`.
    async fn sweep(
        &mut self,
        store: &impl Store,
        pipeline: &Name,
        horizon: Instant,
    ) -> Result<(), Error> {
        let from = self.engine.state.pipelines[pipeline].sweep_from.filter(|from| *from < horizon);
        let key = |start| keys::run(&RunId::new(pipeline, start)).sort;
        let scan = Scan {
            from: from.map(key),
            to: Some(key(horizon)),
            limit: Some(RUNS_PER_SWEEP + 1),
            ..Scan::partition(keys::runs(pipeline))
        };
        let starts =
            self.scan(store, &scan).await?.into_iter().filter_map(|(key, _)| key.sort.parse().ok());
        let mut periods: Vec<_> = starts
            .filter(|start| *start < horizon)
            .map(|start| RunId::new(pipeline, start))
            .collect();
        let next_page = periods.get(RUNS_PER_SWEEP).map(|id| id.start);
        periods.truncate(RUNS_PER_SWEEP);
        let (deleted, next) = self.drive(store, |engine| engine.expire(&periods)).await?;
        self.delete_rows_of_dropped_jobs(store, &deleted).await?;
        self.engine.state.pipelines.note_sweep(pipeline, next.or(next_page), self.engine.state.now);
        Ok(())
    }

    /// A run names only the jobs of its last version, so the attempts and reports of others are
    /// found by their keys. `runs` are of one pipeline, oldest first.
    async fn delete_rows_of_dropped_jobs(
        &mut self,
        store: &impl Store,
        runs: &[RunId],
    ) -> Result<(), Error> {
        let Some((first, last)) = runs.first().zip(runs.last()) else { return Ok(()) };
        let prefix = |id: &RunId| format!("{}#", id.start);
        let prefixes: Vec<_> = runs.iter().map(prefix).collect();
        for partition in [keys::attempts(&first.pipeline), keys::external(first, "").partition] {
            let scan = Scan { from: Some(prefix(first)), ..Scan::prefix(partition, &prefix(last)) };
            for (key, _) in self.scan(store, &scan).await? {
                if prefixes.iter().any(|prefix| key.sort.starts_with(prefix)) {
                    self.engine.state.rows.delete(key);
                }
            }
        }
        Ok(())
    }
}

/// Rows of two revisions can look damaged when they are not. If another writer has committed, this
/// returns [`Error::Moved`] instead, so that the caller reloads.
async fn check_if_damaged<T>(
    result: Result<T, Error>,
    table: &Table,
    store: &impl Store,
) -> Result<T, Error> {
    if let Err(Error::Damaged(_)) = result {
        // A transaction's deletions can be seen before its head.
        store.settle(&keys::head()).await?;
        table.check(store).await?;
    }
    result
}
