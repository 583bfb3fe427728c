//! Filling free slots, and the messages that follow from it.

use tidegate_analysis::cost::Origin as CostOrigin;
use tidegate_model::{JobIx, Kind, Millis, Release, message::Work};

use super::inputs::Inputs;
use crate::{
    Releases, RunId,
    error::{Step, all},
    keys,
    ports::{Outgoing, Write},
    state::{
        Engine,
        cell::{Cell, State},
        live::{Attempt, AttemptId, Consumer, Phase, Race},
    },
    token::Token,
};

/// An attempt hangs once it has run this many times its cost, and at least the margin longer.
const HANG_FACTOR: i64 = 3;
const HANG_MARGIN: Millis = Millis::seconds(5);

/// What a message stands for in the state, to be crossed off once it is sent.
#[derive(Clone, Debug)]
pub(crate) enum Ticket {
    Attempt(AttemptId),
    Outbox(u64),
}

/// What is to be sent.
#[derive(Default)]
pub(crate) struct Batch {
    /// One for each message.
    pub tickets: Vec<Ticket>,
    pub messages: Vec<Outgoing>,
    /// Rows that the messages refer to, and that must be stored first.
    pub input_pages: Vec<Write>,
}

impl Engine {
    pub(super) fn fill_slots(&mut self) {
        if self.host.releases == Releases::None {
            return;
        }
        while let Some((id, job)) = self.dispatcher.release(self.now) {
            self.begin_attempt(&id, job);
        }
    }

    fn begin_attempt(&mut self, id: &RunId, ix: JobIx) {
        let Some(run) = self.run_mut(id) else { return };
        let Some((demand, _)) = run.offers.remove(&ix) else { return };
        let (outline, old, version) = (run.outline.clone(), run.cell(ix), run.opening.version);
        let job = outline.job(ix);
        let degraded = old.degraded || job.needs.iter().any(|input| run.cell(*input).degraded);
        let ready_at = old.since_at(run.opening.opened_at);
        let rivals = self.live.valid(id, &job.name);
        rivals.iter().for_each(|rival| self.live.edit(rival, |rival| rival.race = Race::Never));
        let cost = self.tracks[&id.pipeline].means.cost(job, self.now);
        let may_race =
            job.safe_to_duplicate && rivals.is_empty() && cost.origin != CostOrigin::Guess;
        let number = old.attempts + 1;
        let attempt = Attempt {
            id: AttemptId { run: id.clone(), job: job.name.clone(), number },
            generation: old.generation,
            version,
            consumer: match job.kind {
                Kind::Message { .. } => Consumer::Queue,
                Kind::Launch(_) => Consumer::Launcher,
                _ => Consumer::Worker,
            },
            uses: job.uses.clone(),
            timeout: job.timeout,
            ready_at: if rivals.is_empty() { ready_at } else { self.now },
            released_at: self.now,
            started_at: None,
            phase: Phase::Valid,
            race: if may_race {
                Race::After((cost.value * HANG_FACTOR).max(cost.value + HANG_MARGIN))
            } else {
                Race::Never
            },
            sent: false,
            missing_inputs: Vec::new(),
            log_url: None,
            cut_short: None,
        };
        self.note_occupied(&attempt.id, demand);
        self.unsent.push(attempt.id.clone());
        self.live.insert(attempt);
        // The attempt says that the job is running, so its page need not be written.
        self.put_cell(id, ix, Cell { state: State::Running, attempts: number, degraded, ..old });
        self.turn.runs.insert(id.clone());
        if degraded != old.degraded {
            self.persist_cell(id, ix);
        }
    }

    pub(crate) fn token_of(&self, attempt: &Attempt) -> Token {
        Token {
            namespace: self.host.namespace.clone(),
            epoch: self.meta.signer.epoch,
            attempt: attempt.id.clone(),
            version: attempt.version,
            released_at: attempt.released_at,
        }
    }

    /// An attempt's message without its inputs, and the queue that its job names.
    pub(super) fn release_of(&mut self, attempt: &Attempt) -> Option<(Release, Option<String>)> {
        let (id, ix) = (&attempt.id.run, self.job_of(&attempt.id)?);
        let (standing, _) = self.standing(id, ix);
        let (run, token) = (self.run(id)?, self.token_of(attempt));
        let job = run.outline.job(ix);
        let (work, queue) = match (&job.kind, attempt.consumer) {
            (Kind::Run(command), Consumer::Worker) => (Work::Run(command.clone()), None),
            (Kind::Message { body, queue }, Consumer::Queue) => {
                (Work::Message(body.clone().into()), queue.clone())
            }
            (Kind::Launch(launch), Consumer::Launcher) => (Work::Launch(launch.clone()), None),
            _ => return None,
        };
        let release = Release {
            namespace: self.host.namespace.clone(),
            pipeline: id.pipeline.clone(),
            job: job.family().clone(),
            shard: job.shard.as_ref().map(|shard| shard.value.clone()),
            period: run.opening.name.clone(),
            period_start: run.opening.period.start,
            period_end: run.opening.period.end,
            attempt: attempt.id.number,
            version: attempt.version,
            priority_s: standing.priority.as_seconds_f64(),
            baseline_priority: standing.baseline_priority,
            timeout_s: attempt.timeout.as_seconds_f64(),
            released_at: attempt.released_at,
            output_id: self.meta.signer.output_id(&token),
            token: self.meta.signer.write(&token),
            inputs: Vec::new(),
            input_pages: None,
            missing_inputs: Vec::new(),
            shell: job.shell.clone(),
            work,
        };
        Some((release, queue))
    }

    /// Everything that is committed and not known to be sent: releases first, best first.
    pub(crate) fn outgoing(&mut self) -> Step<Batch> {
        let mut batch = Batch::default();
        if self.host.releases == Releases::None {
            return Ok(batch);
        }
        self.prune_unsent();
        let unsent = self.unsent.clone();
        let releases = all(unsent.iter().map(|id| self.message_for(id)))?;
        for (id, message) in unsent.into_iter().zip(releases) {
            let Some((mut release, queue)) = message else { continue };
            batch.input_pages.extend(self.page_inputs(&mut release));
            batch.tickets.push(Ticket::Attempt(id));
            batch.messages.push(Outgoing::Release { release, queue });
        }
        batch.tickets.extend(self.outbox.keys().copied().map(Ticket::Outbox));
        batch.messages.extend(self.outbox.values().cloned());
        Ok(batch)
    }

    fn message_for(&mut self, id: &AttemptId) -> Step<Option<(Release, Option<String>)>> {
        let Some(attempt) = self.live.get(id).cloned() else { return Ok(None) };
        // An attempt that went out of date before it was sent must not start, as its inputs may be
        // half rewritten. It may have been sent after all, so it ends like one that is running.
        let sendable = self
            .job_of(id)
            .zip(self.release_of(&attempt))
            .filter(|_| attempt.phase == Phase::Valid);
        let Some((job, (mut release, queue))) = sendable else { return Ok(None) };
        let Inputs { outputs, missing } = self.inputs_of(&id.run, job)?;
        release.inputs = outputs;
        release.missing_inputs = missing;
        self.live.remember(id, |attempt| attempt.missing_inputs = release.missing_inputs.clone());
        Ok(Some((release, queue)))
    }

    /// Stops the attempts that [`Self::message_for`] will never send.
    pub(super) fn stop_unsendable(&mut self) {
        let stale = |id: &&AttemptId| {
            self.live.get(id).is_some_and(|each| !each.sent && each.phase == Phase::Stale)
        };
        for id in self.unsent.iter().filter(stale).cloned().collect::<Vec<_>>() {
            self.stop(&id, crate::Outcome::Stale);
        }
    }

    pub(crate) fn mark_sent(&mut self, ticket: &Ticket) {
        match ticket {
            Ticket::Attempt(id) => self.live.edit(id, |attempt| attempt.sent = true),
            Ticket::Outbox(number) => {
                self.outbox.remove(number);
                self.rows.delete(keys::outbox(*number));
            }
        }
    }

    /// Drops what needs no sending any more from the list of unsent attempts.
    pub(crate) fn prune_unsent(&mut self) {
        let live = &self.live;
        self.unsent.retain(|id| {
            live.get(id).is_some_and(|each| !each.sent && !matches!(each.phase, Phase::Stopping(_)))
        });
    }
}
