//! A stack takes over a table whose live attempts were sent to another stack's queues.
//!
//! An attempt is sent again with the same token, so whatever stops a repeated delivery from running
//! it twice also does so here: a worker's lease, and the launcher's record.
//!
//! While two stacks share a table, only the later one sends attempts. Otherwise each would keep
//! taking over from the other.

use tidegate_model::{Kind, Millis, words::count};
use tidegate_store::{Attempt, Consumer, LogEntry, Outcome, Outgoing, Phase, QueuesInUse};

use super::Engine;

/// An earlier stack takes the table back once the later one has left an attempt unsent for this
/// long, as it does when it has been deleted.
const TAKE_BACK_AFTER: Millis = Millis::minutes(10);

impl Engine {
    /// Begins every turn, and changes nothing while the host's queues are the ones in use.
    pub(super) fn claim_queues(&mut self) {
        let state = &self.state;
        let Some(own) = state.host.queues.as_ref().filter(|_| state.version().number > 0) else {
            return;
        };
        let is_abandoned = |attempt| state.now - state.unsent_since(attempt) >= TAKE_BACK_AFTER;
        let takes_over = match state.attempts.queues() {
            Some(known) if known.queues == *own => return,
            Some(known)
                if own.yields_to(&known.queues) && !state.attempts.unsent().any(is_abandoned) =>
            {
                return;
            }
            Some(_) => true,
            // Format 1 does not say. A project from before these queues was run through others.
            None => state.version().applied_at < own.created_at,
        };
        let took_over_at = takes_over.then_some(state.now);
        let in_use = QueuesInUse { queues: own.clone(), took_over_at };
        self.state.attempts.set_queues(Some(in_use), &mut self.state.rows);
        let attempts: Vec<_> = self.state.attempts.iter().cloned().collect();
        if takes_over && !attempts.is_empty() {
            attempts.iter().for_each(|attempt| self.redirect_attempt(attempt));
            let out = count(attempts.len(), "attempt");
            let text = format!("this stack took over the table, with {out} out");
            self.log(LogEntry::new("takeover", self.state.now, None, text));
        }
    }

    fn redirect_attempt(&mut self, attempt: &Attempt) {
        let id = &attempt.id;
        let is_overdue = attempt.released_at + attempt.timeout <= self.state.now;
        match (attempt.consumer, attempt.phase) {
            // The request to stop it may have been lost with the old queue.
            (Consumer::Launcher, Phase::Stopping(_)) => {
                if let Some((release, _)) = self.release_of(attempt) {
                    self.enqueue(Outgoing::Stop(release));
                }
            }
            // This also restarts the polls of a job that is running, which went through the queue.
            (Consumer::Launcher, _) => self.state.attempts.send_again(id),
            (_, Phase::Stale | Phase::Stopping(_)) | (Consumer::Shared { .. }, _) => {}
            // Nothing would stop a second consumer from running it beside the first.
            (Consumer::Queue, _) if attempt.started_at.is_some() || self.names_queue(attempt) => {}
            // Its time ran out while no stack could deliver it, which is no failure of the job.
            _ if is_overdue && attempt.started_at.is_none() => self.stop(id, Outcome::Returned),
            _ => self.state.attempts.send_again(id),
        }
    }

    /// Whether it went to a queue of the user's own, which outlives any stack.
    fn names_queue(&self, attempt: &Attempt) -> bool {
        let job = self.state.run(&attempt.id.run).zip(self.state.job_of(&attempt.id));
        job.is_some_and(|(run, ix)| {
            matches!(run.job(ix).kind, Kind::Message { queue: Some(_), .. })
        })
    }
}
