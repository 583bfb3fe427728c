//! Filling free slots, and the messages that follow from it.

use tidegate_analysis::cost::Origin as CostOrigin;
use tidegate_model::{
    JobIx, Kind, Millis, Release, limits,
    message::{InputOutput, Work},
};

use super::links::Found;
use crate::{
    Releases, RunId,
    error::{Step, all},
    keys,
    ports::Outgoing,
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
const MAX_MISSING_NAMED: usize = 20;

/// What a message stands for in the state, to be crossed off once it is sent.
#[derive(Clone, Debug)]
pub(crate) enum Ticket {
    Attempt(AttemptId),
    Outbox(u64),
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
        run.offers.remove(&ix);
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
        };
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
            missing_inputs: Vec::new(),
            work,
        };
        Some((release, queue))
    }

    /// Everything that is committed and not known to be sent: releases first, best first.
    pub(crate) fn outgoing(&mut self) -> Step<Vec<(Ticket, Outgoing)>> {
        if self.host.releases == Releases::None {
            return Ok(Vec::new());
        }
        self.prune_unsent();
        let releases = all(self.unsent.clone().iter().map(|id| self.message_for(id)))?;
        let stored =
            self.outbox.iter().map(|(number, message)| (Ticket::Outbox(*number), message.clone()));
        Ok(releases.into_iter().flatten().chain(stored).collect())
    }

    fn message_for(&mut self, id: &AttemptId) -> Step<Option<(Ticket, Outgoing)>> {
        let Some(attempt) = self.live.get(id).cloned() else { return Ok(None) };
        // An attempt that went out of date before it was sent must not start, as its inputs may be
        // half rewritten. It may have been sent after all, so it ends like one that is running.
        let sendable = self
            .job_of(id)
            .zip(self.release_of(&attempt))
            .filter(|_| attempt.phase == Phase::Valid);
        let Some((job, (mut release, queue))) = sendable else { return Ok(None) };
        (release.inputs, release.missing_inputs) = self.inputs_of(&id.run, job)?;
        self.live.remember(id, |attempt| attempt.missing_inputs = release.missing_inputs.clone());
        Ok(Some((Ticket::Attempt(id.clone()), Outgoing::Release { release, queue })))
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

    /// The outputs of a job's inputs, and the inputs that it goes without.
    fn inputs_of(&mut self, id: &RunId, job: JobIx) -> Step<(Vec<InputOutput>, Vec<String>)> {
        let sources = self.sources(id, job)?;
        let missing = sources.iter().filter(|source| source.missing).take(MAX_MISSING_NAMED);
        let mut missing: Vec<_> =
            missing.map(|source| self.describe(&source.run, &source.job)).collect();
        let needs = self
            .run(id)
            .into_iter()
            .flat_map(|run| &run.outline.job(job).needs)
            .map(|input| (id, *input));
        let links =
            sources.iter().filter(|source| !source.missing).filter_map(|source| {
                match source.found {
                    Found::Job(input) => Some((&source.run, input)),
                    _ => None,
                }
            });
        let mut outputs: Vec<_> =
            all(needs.chain(links).map(|(run, input)| self.output_of(run, input)))?
                .into_iter()
                .flatten()
                .collect();
        let (count, mut bytes) = (outputs.len(), 0);
        outputs.retain(|output| {
            bytes += serde_json::to_string(output).map_or(0, |json| json.len());
            bytes <= limits::MAX_INPUTS_BYTES
        });
        if outputs.len() < count {
            missing.push(format!(
                "the outputs of {} inputs, past the limit of {} bytes",
                count - outputs.len(),
                limits::MAX_INPUTS_BYTES
            ));
        }
        Ok((outputs, missing))
    }

    fn output_of(&self, id: &RunId, ix: JobIx) -> Step<Option<InputOutput>> {
        let Some(run) = self.run(id).filter(|run| run.cell(ix).has_output) else { return Ok(None) };
        let job = run.outline.job(ix);
        Ok(self.accepted_record(id, ix)?.map(|record| InputOutput {
            pipeline: id.pipeline.clone(),
            job: job.name.clone(),
            period: run.opening.name.clone(),
            output_id: record.output_id,
            output: record.output.unwrap_or_default(),
        }))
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
