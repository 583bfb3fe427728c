//! The scheduler and its workers in one process: the loop behind `run` and `serve`.
//!
//! A host holds its folder's host lock, so no other process starts these jobs. An input stays queued
//! until a turn has committed it.

mod alerts;
mod dispatch;
mod rehearsal;

use std::{
    cell::RefCell,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{self, Duration},
};

use futures::executor::block_on;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use tidegate_engine::{Command, Envelope, Input, Releases};
use tidegate_insight::{Reader, drift};
use tidegate_local::{
    ClockSteps, FolderIdentity, HostLock, LockHolder, SqliteStore, StateFolder, WakePipe, now,
    runner::{Runner, STOP_GRACE},
};
use tidegate_model::{Alert, Instant, Millis, Name, Project, Release};
use tidegate_runtime::{Scheduler, Turn};
use tidegate_store::Error as StateError;

use self::dispatch::{Dispatch, HostOutbox};
use crate::{Error, client};

/// The same interval as on a stack.
const TICK_EVERY: Millis = Millis::minutes(1);
/// How often to retry a failing store, and to look for changes when there is no wake pipe.
const POLL_EVERY: Millis = Millis(500);
/// Nothing announces that the state folder was removed.
const CHECK_FOLDER_EVERY: Millis = Millis::seconds(1);
/// How many turns in a row may fail before a host that is not continuous gives up.
const MAX_FAILED_TURNS: u32 = 5;
/// A killed host's lock is free within moments, so a shorter wait is not reported.
const QUIET_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Options {
    pub folder: StateFolder,
    pub namespace: Name,
    /// `run` or `serve`, for a process that finds the folder taken.
    pub command: &'static str,
    /// Where commands run.
    pub work: PathBuf,
    /// Launched jobs succeed without being started.
    pub rehearse: bool,
    /// The file that released `message` jobs are appended to. Without one they wait.
    pub messages: Option<PathBuf>,
}

/// What one turn sent.
#[derive(Default)]
pub struct Sent {
    pub releases: Vec<Release>,
    pub alerts: Vec<Alert>,
}

/// What a host has to tell its user.
pub trait Progress {
    fn waiting_for(&mut self, holder: &LockHolder, folder: &Path);

    /// `reader` copies the whole state, so call it only as a last resort.
    fn turn_ended(&mut self, turn: &Turn, sent: &Sent, reader: impl Fn() -> Option<Reader>);

    /// Something failed that the host will try again, or can do without.
    fn warn(&mut self, text: &str);

    /// Called before each sleep. Returns whether it wants to be called twice a second.
    fn draw<'a>(&mut self, running: impl ExactSizeIterator<Item = &'a Release>) -> bool;
}

pub struct Host<P> {
    pub store: SqliteStore,
    pub progress: P,
    options: Options,
    scheduler: Scheduler,
    dispatch: RefCell<Dispatch>,
    wake_pipe: Option<WakePipe>,
    /// Of the state folder, when this host opened it.
    identity: FolderIdentity,
    signalled: Arc<AtomicBool>,
    /// Not yet committed.
    inputs: Vec<Envelope>,
    /// True for `serve`, which outlasts a failing store and ends only on a signal.
    continuous: bool,
    working: bool,
    failed_turns: u32,
    /// Whether all that followed the last turn's commit succeeded too.
    turn_completed: bool,
    clock: ClockSteps,
    last_tick: Instant,
    next_tick: Instant,
}

impl<P: Progress> Host<P> {
    /// Waits until this process alone may start jobs.
    pub fn open(options: Options, mut progress: P) -> Result<Self, Error> {
        // With a handler, passing a file size limit is an error from `write` and not sudden death.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(Error::Signals)?;
        let folder = &options.folder;
        let store = folder.create()?;
        let lock = lock_folder(&options, &mut progress)?;
        let identity = folder.identity();
        let wake_pipe = folder.listen(&lock);
        let mut runner = Runner::new(folder.runner_dirs(options.work.clone()), Some(lock))
            .map_err(|error| Error::Runner(folder.path().into(), error))?;
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, signalled.clone()).map_err(Error::Signals)?;
            runner.leave_on(signal).map_err(Error::Signals)?;
        }
        let engine = tidegate_engine::Host {
            namespace: options.namespace.clone(),
            site: client::site(folder),
            messages: options.messages.is_some(),
            ..tidegate_engine::Host::passive(client::entropy()?)
        };
        let mut host = Self {
            scheduler: Scheduler::new(engine),
            dispatch: RefCell::new(Dispatch::new(runner, &store, options.clone())?),
            store,
            progress,
            options,
            wake_pipe,
            identity,
            signalled,
            inputs: Vec::new(),
            continuous: false,
            working: false,
            failed_turns: 0,
            turn_completed: false,
            clock: ClockSteps::new(),
            last_tick: Instant::default(),
            next_tick: Instant::default(),
        };
        // We hold the lock and the runner has cleared up, so the last host's commands are dead.
        host.command(Command::Reclaim)?;
        Ok(host)
    }

    /// Queues a command for the first turn, in which all take effect before any job starts.
    pub fn command(&mut self, command: Command) -> Result<(), Error> {
        self.inputs.push(Envelope::new(client::request(command, None)?.into(), now()));
        Ok(())
    }

    /// Pipelines that `project` lacks become missing.
    pub fn apply(&mut self, project: &Project, open_periods: bool) -> Result<(), Error> {
        let manifest = block_on(tidegate_store::upload(&self.store, project))?;
        self.command(Command::ApplyPartial { manifest, open_periods })
    }

    /// The state, as this host sees it.
    pub fn reader(&self) -> Result<Reader, Error> {
        let stored = || block_on(Reader::open(&self.store, &self.options.namespace, false, now()));
        Ok(self.scheduler.reader().map_or_else(stored, Ok)?)
    }

    /// Carries out the queued commands, and starts nothing.
    pub fn apply_commands(&mut self) -> Result<(), Error> {
        while !self.inputs.is_empty() {
            self.turn()?;
        }
        Ok(())
    }

    pub fn set_releases(&mut self, releases: Releases) {
        self.continuous = releases == Releases::All;
        self.scheduler.set_releases(releases);
    }

    /// Works until a signal comes, `until` has passed, or a host that is not continuous can do no
    /// more. True for a signal.
    pub fn work(&mut self, until: Option<time::Instant>) -> Result<bool, Error> {
        self.work_until(|| until.is_some_and(has_passed))
    }

    fn work_until(&mut self, is_due: impl Fn() -> bool) -> Result<bool, Error> {
        loop {
            if self.signalled.swap(false, Ordering::Relaxed) {
                return Ok(true);
            }
            self.step()?;
            let busy = self.working || !self.is_idle() || self.next_tick <= now();
            if !(self.continuous || busy) || is_due() {
                return Ok(false);
            }
            self.sleep(self.next_tick - now());
        }
    }

    /// Opens periods and runs their jobs until a signal comes.
    pub fn serve(&mut self) -> Result<(), Error> {
        self.set_releases(Releases::All);
        // Upkeep follows the first turn, so that a `serve` that is restarted often does it too.
        let mut upkeep_at = time::Instant::now();
        let mut check_at = now();
        // Periods pass by the wall clock, so drift is checked by it too, as after a night's sleep.
        // Tidying is not, because a clock that is briefly ahead must delete nothing.
        while !self.work_until(|| has_passed(upkeep_at) || now() >= check_at)? {
            check_at = now() + drift::CHECK_EVERY;
            self.check_drift();
            if has_passed(upkeep_at) {
                upkeep_at = time::Instant::now() + drift::CHECK_EVERY.to_std();
                if let Ok(reader) = self.reader() {
                    self.tidy(reader.project().settings.retention);
                }
            }
        }
        Ok(())
    }

    /// Starts nothing more, gives running jobs `grace` to finish, and hands back the rest. Each
    /// further signal skips a wait.
    pub fn wind_down(&mut self, grace: Millis) -> Result<(), Error> {
        self.set_releases(Releases::None);
        let mut stop_at = time::Instant::now() + grace.to_std();
        let mut stop_grace = STOP_GRACE;
        while !self.is_idle() {
            if self.signalled.swap(false, Ordering::Relaxed) {
                stop_grace = if has_passed(stop_at) { Duration::ZERO } else { stop_grace };
                stop_at = time::Instant::now();
            }
            let stopping = has_passed(stop_at);
            if stopping {
                self.dispatch.get_mut().hand_back_all(&self.store, stop_grace);
            }
            let left = stop_at.saturating_duration_since(time::Instant::now());
            self.sleep(if stopping {
                TICK_EVERY
            } else {
                Millis::from_seconds_f64(left.as_secs_f64())
            });
            self.step()?;
        }
        Ok(())
    }

    pub fn running(&self) -> usize {
        self.dispatch.borrow().runner.running().len()
    }

    fn is_idle(&self) -> bool {
        self.running() == 0 && self.inputs.is_empty()
    }

    /// Ends the host if its folder is gone. Its open files would go on working, but other commands
    /// would not see them, and a second host could start.
    fn check_folder(&mut self) -> Result<(), Error> {
        if self.options.folder.identity() == self.identity {
            return Ok(());
        }
        let dispatch = self.dispatch.get_mut();
        // With any grace at all, a launched job has time to stop its remote run.
        dispatch.hand_back_all(&self.store, Duration::from_millis(1));
        while dispatch.runner.running().len() > 0 {
            dispatch.runner.wait(None, None);
        }
        Err(Error::FolderRemoved(self.options.folder.path().into()))
    }

    /// Takes a turn if there is a reason to.
    fn step(&mut self) -> Result<(), Error> {
        self.check_folder()?;
        let at = self.read_clock();
        // A clock that was set back must not put the tick off.
        if self.next_tick <= at || at < self.last_tick {
            self.last_tick = at;
            if !self.inputs.iter().any(|queued| queued.input == Input::Tick) {
                self.inputs.push(Envelope::new(Input::Tick, at));
            }
        }
        let was_woken = self.wake_pipe.as_ref().is_none_or(WakePipe::was_woken);
        if was_woken || !self.inputs.is_empty() || self.failed_turns > 0 {
            self.turn()?;
        }
        self.page();
        Ok(())
    }

    /// The wall clock, after passing on any step that it has made.
    fn read_clock(&mut self) -> Instant {
        let (now, step) = self.clock.read();
        if let Some(step) = step {
            self.scheduler.note_clock_step(step);
            self.dispatch.get_mut().note_clock_step(step);
            self.next_tick = now;
        }
        now
    }

    fn sleep(&mut self, at_most: Millis) {
        let runner = &mut self.dispatch.get_mut().runner;
        let redraws = self.progress.draw(runner.running());
        let longest = match self.failed_turns {
            0 if !self.inputs.is_empty() => Millis::ZERO,
            0 if self.wake_pipe.is_some() && !redraws => CHECK_FOLDER_EVERY,
            _ => POLL_EVERY,
        };
        let limit = if self.failed_turns > 0 { longest } else { longest.min(at_most) };
        let finished = runner.wait(Some(limit.to_std()), self.wake_pipe.as_ref().map(AsFd::as_fd));
        self.inputs
            .extend(finished.into_iter().map(|each| Envelope::new(each.report.into(), now())));
    }

    fn turn(&mut self) -> Result<(), Error> {
        let lock = self.options.folder.lock_writer();
        self.read_clock();
        let outbox = HostOutbox { dispatch: &self.dispatch, store: &self.store };
        let turn = block_on(self.scheduler.turn_by_clock(&self.store, &outbox, &self.inputs, now));
        drop(lock);
        match turn {
            Ok(turn) => self.after_turn(turn),
            // The inputs stay queued, so results wait out a full disk.
            Err(error @ (StateError::Moved | StateError::Store(_)))
                if self.continuous || self.failed_turns < MAX_FAILED_TURNS =>
            {
                self.failed_turns += 1;
                self.progress.warn(&format!("{error}; trying again"));
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn after_turn(&mut self, turn: Turn) -> Result<(), Error> {
        let dispatch = self.dispatch.get_mut();
        let sent = std::mem::take(&mut dispatch.sent);
        self.inputs.clear();
        self.inputs.extend(dispatch.answers.drain(..).map(|it| Envelope::new(it.into(), now())));
        self.working = turn.working;
        self.failed_turns = 0;
        self.turn_completed = turn.errors.is_empty();
        // A deadline that the last tick did not clear must not cause a busy loop.
        let unmet =
            |deadline| if deadline <= self.last_tick { now() + POLL_EVERY } else { deadline };
        let regular = self.last_tick + TICK_EVERY;
        self.next_tick = turn.next_deadline.map_or(regular, unmet).min(regular);
        self.progress.turn_ended(&turn, &sent, || self.scheduler.reader());
        match turn.replies.into_iter().find(|reply| !reply.accepted) {
            Some(refusal) => Err(Error::Refused(refusal.message)),
            None => Ok(()),
        }
    }

    /// What a stack's drift function does.
    fn check_drift(&mut self) {
        let outbox = HostOutbox { dispatch: &self.dispatch, store: &self.store };
        let Options { namespace, folder, .. } = &self.options;
        let checked =
            block_on(drift::check(&self.store, &outbox, namespace, &client::site(folder), now()));

        let sent = std::mem::take(&mut self.dispatch.get_mut().sent);
        self.progress.turn_ended(&Turn::default(), &sent, || None);
        match checked {
            Ok(checked) => checked.errors.iter().for_each(|it| self.progress.warn(&it.to_string())),
            Err(error) => self.progress.warn(&error.to_string()),
        }
    }

    /// Deletes expired rows and old logs. A failure is only a warning.
    pub fn tidy(&mut self, retention: Millis) {
        if self.reader().is_ok_and(|reader| reader.doubts_the_year()) {
            return;
        }
        if let Err(error) = self.options.folder.tidy(&self.store, retention.to_std()) {
            self.progress.warn(&error.to_string());
        }
    }
}

fn has_passed(at: time::Instant) -> bool {
    at <= time::Instant::now()
}

/// Waits for a `run`, which will end, but not for a `serve`.
fn lock_folder(options: &Options, progress: &mut impl Progress) -> Result<HostLock, Error> {
    let folder = options.folder.path();
    let started = time::Instant::now();
    let mut reported = false;
    loop {
        match options.folder.try_lock_host(options.command)? {
            Ok(lock) => return Ok(lock),
            Err(_) if started.elapsed() < QUIET_WAIT => {}
            Err(Some(holder)) if holder.command == "serve" => {
                return Err(Error::AlreadyServed { pid: holder.pid, folder: folder.into() });
            }
            Err(Some(holder)) if !reported => {
                reported = true;
                progress.waiting_for(&holder, folder);
            }
            Err(_) => {}
        }
        std::thread::sleep(Duration::from_millis(if reported { 100 } else { 5 }));
    }
}
