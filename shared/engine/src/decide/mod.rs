//! The state machine, by kind of event.
//!
//! Every step reads all that it needs before it changes anything, so one that lacks a row can
//! simply be tried again. Inputs are applied in order, each with all its consequences, and free
//! slots are filled only after the last.

mod admit;
pub(crate) mod alerts;
mod apply;
mod attempts;
pub(crate) mod audit;
mod commands;
mod deadlines;
mod early;
pub(crate) mod expiry;
mod external;
pub(crate) mod imports;
mod input_times;
mod inputs;
pub(crate) mod jobs;
pub(crate) mod links;
mod look_backs;
mod native;
mod open;
mod overlap;
pub(crate) mod periods;
pub(crate) mod release;
mod repair;
mod reported;
mod results;
pub(crate) mod set_aside;
mod upkeep;
mod versions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tidegate_model::{Instant, JobIx, Subject};

use self::{input_times::Gained, repair::Redo, reported::Reported};
use crate::{
    Envelope, Input, JobRef, Origin, RunId,
    error::{Halt, Step},
    state::{Engine, live::AttemptId},
};

/// An input, or a later part of one.
#[derive(Clone, Debug)]
enum Work {
    Input(Envelope),
    OpenDuePeriods,
    CheckAttempts,
    Open(Vec<(RunId, Origin)>),
    /// Moves an open run to a definition: its version number and digest.
    Move(RunId, u32, String),
    Redo(RunId, Redo),
    /// The second half of a correction, once everything that followed has gone stale.
    Accept(RunId, JobIx, Box<Reported>),
    /// Alerts about what a change in this run was too late to redo.
    EndCorrection {
        run: RunId,
        what: String,
        revision: Option<String>,
    },
    /// Takes the messages that were set aside, up to this number.
    Replay(u64),
}

/// How far staleness that the current input causes is redone.
#[derive(Clone, Debug, Default)]
struct Spread {
    exclude: Vec<JobRef>,
    /// Runs opened before this stay stale.
    oldest: Option<Instant>,
    /// Ended runs that it reaches rank below live work.
    demote: bool,
    left_stale: u32,
    /// An operator's repair lets a blocked import wait for a retry again, until one is blocked anew.
    may_unblock: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    work: VecDeque<Work>,
    /// When the current input was sent, and no later than now.
    cause_at: Instant,
    /// The time that the input bears, if that is later: it is the same in each delivery.
    stamped_ahead: Option<Instant>,
    spread: Spread,
    /// Jobs whose readers have yet to be told, and whether a success was withdrawn.
    changed: BTreeMap<RunId, BTreeMap<JobIx, bool>>,
    /// Runs whose links must all be counted again.
    recount_runs: BTreeSet<RunId>,
    /// Jobs whose links must be counted again, with the successes that were withdrawn.
    recount_jobs: BTreeMap<(RunId, JobIx), Vec<(RunId, JobIx)>>,
    /// Jobs whose success must be compared with the times of their inputs: with all of them, or
    /// with those that a new version has added.
    compare: BTreeMap<(RunId, JobIx), Option<Gained>>,
    /// Runs that may hold a source's unfinished attempt, with the one job that has changed, if so.
    retries: BTreeSet<(RunId, Option<JobIx>)>,
    /// Runs whose BI imports must look at their sources again.
    imports: BTreeSet<RunId>,
    /// A tick or a command may have changed whose turn it is in any pipeline.
    review_overlap: bool,
    /// Stopped and stale attempts, which are over at once if nobody has claimed them.
    stopped: BTreeSet<AttemptId>,
    /// Runs whose listing may be out of date.
    relist: BTreeSet<RunId>,
    opened: bool,
    admitted: usize,
}

/// Why a step did nothing: it could not yet, or it will not.
enum Declined {
    Halt(Halt),
    Refused(String),
}

impl From<Halt> for Declined {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<String> for Declined {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

/// Makes a refusal a value.
fn answer<T>(result: Result<T, Declined>) -> Step<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Declined::Refused(reason)) => Ok(Err(reason)),
        Err(Declined::Halt(halt)) => Err(halt),
    }
}

impl Engine {
    /// Begins a turn.
    pub(crate) fn submit(&mut self, envelopes: &[Envelope], now: Instant) {
        self.now = now;
        self.turn = Default::default();
        self.agenda = Agenda { cause_at: now, ..Agenda::default() };
        let replay = self.due_replay();
        self.agenda.work.extend(replay);
        self.agenda.work.extend(envelopes.iter().cloned().map(Work::Input));
    }

    pub(crate) fn decide(&mut self) -> Step<()> {
        loop {
            self.work_off_agenda()?;
            if self.agenda.opened && self.plan.outdated {
                self.replan();
            }
            self.choose_current_runs();
            self.fill_slots();
            if !self.fail_attempts_with_too_many_inputs()? {
                return Ok(());
            }
        }
    }

    fn work_off_agenda(&mut self) -> Step<()> {
        loop {
            self.follow_up()?;
            // The next input may go by the lists.
            self.relist();
            if let Some(work) = self.agenda.work.pop_front() {
                if let Err(halt) = self.perform(&work) {
                    self.agenda.work.push_front(work);
                    return Err(halt);
                }
                continue;
            }
            self.stop_unsendable();
            self.follow_up()?;
            self.relist();
            if !self.admit()? {
                return Ok(());
            }
        }
    }

    /// Puts the later parts of the current input first in line.
    fn then(&mut self, parts: impl IntoIterator<Item = Work, IntoIter: DoubleEndedIterator>) {
        parts.into_iter().rev().for_each(|part| self.agenda.work.push_front(part));
    }

    fn perform(&mut self, work: &Work) -> Step<()> {
        match work {
            Work::Input(envelope) => self.take_input(envelope),
            Work::OpenDuePeriods => {
                self.open_due_periods();
                Ok(())
            }
            Work::CheckAttempts => self.check_attempts(),
            Work::Open(runs) => self.open(runs),
            Work::Move(id, version, digest) => self.move_run(id, *version, digest),
            Work::Redo(id, redo) => self.redo(id, redo),
            Work::Accept(id, job, reported) => {
                self.end_external(id, *job, reported);
                Ok(())
            }
            Work::EndCorrection { run, what, revision } => {
                self.end_correction(run, what, revision.as_deref());
                Ok(())
            }
            Work::Replay(until) => self.replay(*until),
        }
    }

    fn take_input(&mut self, envelope: &Envelope) -> Step<()> {
        self.agenda.cause_at = envelope.sent_at.min(self.now);
        self.agenda.stamped_ahead = Some(envelope.sent_at).filter(|at| *at > self.now);
        let may_unblock = matches!(envelope.input, Input::Request(_));
        self.agenda.spread = Spread { may_unblock, ..Spread::default() };
        self.agenda.review_overlap |= matches!(envelope.input, Input::Tick | Input::Request(_));
        match &envelope.input {
            Input::Report(report) => {
                let (taken, pipeline) = match &report.subject {
                    Subject::Attempt { token, lease } => {
                        (self.take_result(report, token, lease.as_deref()), None)
                    }
                    Subject::External { pipeline, job, period } => {
                        (self.take_external(report, pipeline, job, period), Some(pipeline))
                    }
                };
                if let Err(reason) = answer(taken)? {
                    let body = serde_json::to_string(report).unwrap_or_default();
                    self.reject(&body, &reason, pipeline);
                }
            }
            Input::Native(event) => self.take_native(event),
            Input::Rejected { body, reason, pipeline } => {
                self.reject(body, reason, pipeline.as_ref())
            }
            Input::Newer { format, body } => self.set_aside(*format, body),
            Input::Tick => self.tick(),
            Input::Request(request) => self.take_request(request)?,
        }
        Ok(())
    }

    /// Carries changes across runs until nothing more follows. Order does not matter here, so a
    /// task that lacks rows steps aside, and all such rows are fetched together.
    fn follow_up(&mut self) -> Step<()> {
        loop {
            let mut round = Round::default();
            for (id, jobs) in std::mem::take(&mut self.agenda.changed) {
                if !round.done(self.tell_readers(&id, &jobs))? {
                    for (job, withdrawn) in jobs {
                        *self
                            .agenda
                            .changed
                            .entry(id.clone())
                            .or_default()
                            .entry(job)
                            .or_default() |= withdrawn;
                    }
                }
            }
            for id in std::mem::take(&mut self.agenda.recount_runs) {
                if !round.done(self.recount_run(&id))? {
                    self.agenda.recount_runs.insert(id);
                }
            }
            for ((id, job), withdrawn) in std::mem::take(&mut self.agenda.recount_jobs) {
                if !round.done(self.recount(&id, job, &withdrawn))? {
                    self.agenda.recount_jobs.entry((id, job)).or_default().extend(withdrawn);
                }
            }
            for attempt in std::mem::take(&mut self.agenda.stopped) {
                if !round.done(self.free_if_unclaimed(&attempt))? {
                    self.agenda.stopped.insert(attempt);
                }
            }
            // These act on counters, which are only right once the tasks above have run out.
            if !round.progressed && round.missing.is_empty() {
                for ((id, job), gained) in std::mem::take(&mut self.agenda.compare) {
                    if !round.done(self.compare_with_inputs(&id, job, gained.as_ref()))? {
                        self.agenda.compare.insert((id, job), gained);
                    }
                }
            }
            if !round.missing.is_empty() {
                return Err(Halt::Missing(round.missing));
            }
            if !round.progressed && !self.update_imports() {
                return Ok(());
            }
        }
    }
}

#[derive(Default)]
struct Round {
    missing: Vec<crate::ports::Key>,
    progressed: bool,
}

impl Round {
    fn done(&mut self, step: Step<()>) -> Step<bool> {
        match step {
            Ok(()) => self.progressed = true,
            Err(Halt::Missing(keys)) => {
                self.missing.extend(keys);
                return Ok(false);
            }
            Err(failed) => return Err(failed),
        }
        Ok(true)
    }
}
