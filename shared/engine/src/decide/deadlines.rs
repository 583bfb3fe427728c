//! Attempts that outlive their lease, their timeout or their history; and when to look next.

use tidegate_model::{Alert, Instant, Millis, Severity};

use crate::{
    Outcome, Releases,
    error::{Step, all},
    lease::{GRACE, Lease},
    state::{
        Engine,
        cell::State,
        live::{Attempt, Consumer, Phase, Race},
    },
};

/// A worker ends a job at its timeout itself, and has this long to say so.
const WORKER_TIMEOUT_MARGIN: Millis = Millis::seconds(30);
/// How long a stopped attempt without a lease keeps its slots if nobody confirms its end.
const STOP_MARGIN: Millis = Millis::minutes(5);
const UNSENT_ALERT_AFTER: Millis = Millis::minutes(5);
const RESEND_AFTER: Millis = Millis::seconds(10);

impl Engine {
    pub(super) fn check_attempts(&mut self) -> Step<()> {
        let claimable =
            |attempt: &Attempt| self.host.leases && attempt.consumer == Consumer::Worker;
        let leases = all(self
            .live
            .iter()
            .map(|each| if claimable(each) { self.lease_of(each) } else { Ok(None) }))?;
        let ids: Vec<_> = self.live.iter().map(|attempt| attempt.id.clone()).collect();
        for (id, lease) in ids.iter().zip(leases) {
            if let Some(lease) = &lease {
                self.live.remember(id, |attempt| {
                    attempt.started_at = attempt.started_at.or(Some(lease.claimed_at))
                });
            }
            if let Some(attempt) = self.live.get(id).cloned() {
                self.check_attempt(&attempt, lease.as_ref());
            }
        }
        self.check_delivery();
        Ok(())
    }

    /// By the tick's own time: results sent before it are ahead of it in the inbox.
    fn check_attempt(&mut self, attempt: &Attempt, lease: Option<&Lease>) {
        let at = self.agenda.cause_at;
        let overdue = self.time_limit(attempt) <= at;
        if lease.is_some_and(|lease| lease.revoked) {
            // The turn that revoked it was never committed.
            self.end_unstarted(&attempt.id, Outcome::Returned, None);
        } else if lease.is_some_and(|lease| lease.expires_at + GRACE * 2 < at) {
            self.end_attempt(&attempt.id, Outcome::Lost, None);
        } else if matches!(attempt.phase, Phase::Stopping(_)) {
            if overdue && lease.is_none() {
                self.end_attempt(&attempt.id, Outcome::TimedOut, None);
            }
        } else if overdue {
            self.stop(&attempt.id, Outcome::TimedOut);
        } else if self.hangs_at(attempt).is_some_and(|hangs| hangs <= at) {
            self.live.edit(&attempt.id, |attempt| attempt.race = Race::Wanted);
            if let Some(job) = self.job_of(&attempt.id) {
                self.reoffer(&attempt.id.run, job);
            }
        }
    }

    /// When the attempt began, unless it may still be waiting for a worker.
    pub(crate) fn began(&self, attempt: &Attempt) -> Option<Instant> {
        let immediate = attempt.consumer != Consumer::Worker || !self.host.leases;
        attempt.started_at.or(immediate.then_some(attempt.released_at))
    }

    fn time_limit(&self, attempt: &Attempt) -> Instant {
        match (attempt.phase, attempt.consumer, self.began(attempt)) {
            (Phase::Stopping(since), ..) => since + STOP_MARGIN,
            (_, Consumer::Worker, Some(began)) => {
                began.clamp(
                    attempt.released_at,
                    attempt.released_at + attempt.timeout.max(Millis::ZERO),
                ) + attempt.timeout
                    + WORKER_TIMEOUT_MARGIN
            }
            _ => attempt.released_at + attempt.timeout,
        }
    }

    fn hangs_at(&self, attempt: &Attempt) -> Option<Instant> {
        match (attempt.phase, attempt.race) {
            (Phase::Valid, Race::After(usual)) => Some(self.began(attempt)? + usual),
            _ => None,
        }
    }

    fn check_delivery(&mut self) {
        let (at, patience) = (self.agenda.cause_at, self.project.settings.unclaimed_after);
        let oldest = |stuck: &dyn Fn(&Attempt) -> bool| {
            let attempt =
                self.live.iter().filter(|each| stuck(each)).min_by_key(|each| each.released_at)?;
            Some((
                attempt.id.run.pipeline.clone(),
                self.describe(&attempt.id.run, &attempt.id.job),
                at - attempt.released_at,
            ))
        };
        let unclaimed = oldest(&|each| {
            each.sent && self.began(each).is_none() && each.released_at + patience <= at
        });
        let unsent = oldest(&|each| !each.sent && each.released_at + UNSENT_ALERT_AFTER <= at);
        for (kind, stuck, trouble, command) in [
            (
                "no_worker",
                unclaimed,
                "no worker is listening: nobody has claimed",
                "tidegate worker",
            ),
            (
                "undeliverable",
                unsent,
                "a queue does not take messages: it has refused",
                "tidegate doctor",
            ),
        ] {
            let alert = stuck.map(|(pipeline, job, waited)| Alert {
                pipeline: Some(pipeline),
                command: Some(command.into()),
                ..Alert::new(
                    kind,
                    Severity::Critical,
                    self.now,
                    format!("{trouble} {job} for {}", waited.rounded()),
                )
            });
            self.keep_standing(kind, alert);
        }
    }

    /// When a tick would next have something to do. Leases are left to the minute tick.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let opens = self.host.releases == Releases::All;
        let periods = self.tracks.values().filter_map(|track| track.due_at.filter(|_| opens));
        let attempts = self.live.iter().flat_map(|attempt| {
            let leased = self.host.leases && attempt.consumer == Consumer::Worker;
            let stopping = matches!(attempt.phase, Phase::Stopping(_));
            [(!(leased && stopping)).then(|| self.time_limit(attempt)), self.hangs_at(attempt)]
        });
        let undelivered = !self.unsent.is_empty() || !self.outbox.is_empty();
        let others = [
            self.timers.first().map(|(at, ..)| *at),
            self.dispatcher.next_start(self.now),
            self.meta.rejections.digest_due(),
            self.watch.next_deadline(),
            self.next_early_run_due(),
            self.sources.next_timeout(),
            self.turn.more_to_admit.then(|| self.now + Millis::seconds(1)),
            undelivered.then(|| self.now + RESEND_AFTER),
        ];
        let holds = self.controls.holds.iter().map(|hold| hold.until);
        periods.chain(attempts.chain(others).chain(holds).flatten()).min()
    }

    /// Whether anything that this host releases can still happen with no word from outside.
    pub(crate) fn is_working(&self) -> bool {
        let retrying = |(_, id, job): &(Instant, crate::RunId, tidegate_model::JobIx)| {
            self.run(id).is_some_and(|run| run.cell(*job).state == State::Retrying)
                && self.restraint(id, *job).is_none()
        };
        self.live.iter().any(|attempt| attempt.consumer != Consumer::Queue || self.host.messages)
            || self.dispatcher.next_start(self.now).is_some()
            || self.timers.iter().any(retrying)
    }
}
