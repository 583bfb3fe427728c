//! The scheduler and its workers in one process: the loop behind `run` and `serve`.

mod dispatch;
mod lock;
mod progress;
mod rehearsal;

use std::{
    cell::RefCell,
    os::fd::AsFd,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::executor::block_on;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use tidegate_engine::{Command, Envelope, Input, Releases};
use tidegate_insight::{Reader, drift};
use tidegate_local::{
    Bell, Identity, SqliteStore, StateFolder, now,
    runner::{Runner, STOP_GRACE, Stop},
};
use tidegate_model::{Instant, Millis, Name, Project};
use tidegate_runtime::{Scheduler, Turn};
use tidegate_store::Error;

use self::dispatch::{Dispatch, Outlet};
use crate::backend::{self, Embedded};

pub use self::progress::Progress;

/// As on a stack. It also bounds the harm of a clock that jumps, as after a laptop's sleep.
const TICK_EVERY: Millis = Millis::minutes(1);
/// For what no event announces: a store that fails, or a change where there is no bell.
const LOOK_AGAIN: Millis = Millis(500);
/// Nothing announces that the state folder was removed.
const CHECK_FOLDER_EVERY: Millis = Millis::seconds(1);
/// How many turns in a row may fail before a host that is not continuous gives up.
const MAX_FAILED_TURNS: u32 = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    embedded: Embedded,
    /// Let jobs on AWS services and BI tools succeed without starting them
    #[arg(long)]
    rehearse: bool,
    /// Append released `message` jobs to this file, a line of JSON each; otherwise they wait
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
}

pub struct Host {
    pub store: SqliteStore,
    pub folder: StateFolder,
    pub progress: Progress,
    namespace: Name,
    scheduler: Scheduler,
    dispatch: RefCell<Dispatch>,
    bell: Option<Bell>,
    /// Of the state folder, when this host opened it.
    identity: Identity,
    signalled: Arc<AtomicBool>,
    /// Not yet committed.
    inputs: Vec<Envelope>,
    /// It outlasts a failing store, and has no end but a signal.
    continuous: bool,
    working: bool,
    failed_turns: u32,
    last_tick: Instant,
    next_tick: Instant,
}

impl Host {
    /// Waits until this process alone may start jobs. Commands will run in `work`.
    pub fn open(
        options: &Options,
        work: PathBuf,
        mut progress: Progress,
        command: &str,
    ) -> Result<Self> {
        // With a handler, passing a file size limit is an error from `write` and not sudden death.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        let (folder, namespace) = (options.embedded.folder(), options.embedded.namespace.clone());
        progress.target_flags = options.embedded.target_flags();
        let store = folder.create()?;
        let lock = lock::acquire(&folder, command)?;
        let identity = folder.identity();
        let bell = folder.listen(&lock);
        let mut runner = Runner::new(folder.places(work), Some(lock)).with_context(|| {
            format!("cannot prepare to run jobs in {}", folder.path().display())
        })?;
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, signalled.clone())?;
            runner.leave_on(signal)?;
        }
        let engine = tidegate_engine::Host {
            namespace: namespace.clone(),
            messages: options.messages.is_some(),
            ..tidegate_engine::Host::passive(backend::entropy()?)
        };
        let mut host = Self {
            scheduler: Scheduler::new(engine),
            dispatch: RefCell::new(Dispatch::new(runner, options)?),
            store,
            folder,
            progress,
            namespace,
            bell,
            identity,
            signalled,
            inputs: Vec::new(),
            continuous: false,
            working: false,
            failed_turns: 0,
            last_tick: Instant::default(),
            next_tick: Instant::default(),
        };
        // We hold the lock and the runner has cleared up, so whatever the last host ran is dead.
        host.command(Command::Reclaim)?;
        Ok(host)
    }

    /// Queues a command for the first turn, in which all take effect before any job starts.
    pub fn command(&mut self, command: Command) -> Result<()> {
        self.inputs.push(Envelope::new(backend::request(command, None)?.into(), now()));
        Ok(())
    }

    pub fn apply(&mut self, project: &Project, open_periods: bool) -> Result<()> {
        let manifest = block_on(tidegate_store::upload(&self.store, project))?;
        self.command(Command::Apply { manifest, open_periods })
    }

    /// The state, as this host sees it.
    pub fn reader(&self) -> Result<Reader> {
        let stored = || block_on(Reader::open(&self.store, &self.namespace, false, now()));
        Ok(self.scheduler.reader().map_or_else(stored, Ok)?)
    }

    /// Carries out the queued commands, and starts nothing.
    pub fn settle(&mut self) -> Result<()> {
        while !self.inputs.is_empty() {
            self.turn()?;
        }
        Ok(())
    }

    pub fn release(&mut self, releases: Releases) {
        self.continuous = releases == Releases::All;
        self.scheduler.set_releases(releases);
    }

    /// Works until a signal comes, `until` has passed, or a host that is not continuous can do no
    /// more. True for a signal.
    pub fn work(&mut self, until: Option<Instant>) -> Result<bool> {
        loop {
            if self.signalled.swap(false, Ordering::Relaxed) {
                return Ok(true);
            }
            self.step()?;
            let busy = self.working || !self.is_at_rest() || self.next_tick <= now();
            if !(self.continuous || busy) || until.is_some_and(|until| until <= now()) {
                return Ok(false);
            }
            self.sleep(until.map_or(self.next_tick, |until| until.min(self.next_tick)));
        }
    }

    /// Starts nothing more, gives running jobs `grace` to finish, and hands back the rest. Each
    /// further signal skips a wait.
    pub fn wind_down(&mut self, grace: Millis) -> Result<()> {
        self.release(Releases::None);
        let (mut stop_at, mut stop_grace) = (now() + grace, STOP_GRACE);
        while !self.is_at_rest() {
            if self.signalled.swap(false, Ordering::Relaxed) {
                stop_grace = if stop_at <= now() { Duration::ZERO } else { stop_grace };
                stop_at = now();
            }
            let stopping = stop_at <= now();
            self.dispatch.get_mut().runner.stop(Stop::HandedBack, stop_grace, |_| stopping);
            self.sleep(if stopping { now() + TICK_EVERY } else { stop_at });
            self.step()?;
        }
        Ok(())
    }

    pub fn running(&self) -> usize {
        self.dispatch.borrow().runner.running().len()
    }

    fn is_at_rest(&self) -> bool {
        self.running() == 0 && self.inputs.is_empty()
    }

    /// The files that are open would go on working, unseen by other commands and beside a second host.
    fn check_folder(&mut self) -> Result<()> {
        if self.folder.identity() == self.identity {
            return Ok(());
        }
        let runner = &mut self.dispatch.get_mut().runner;
        // With any grace at all, a launched job has time to stop its remote run.
        runner.stop(Stop::HandedBack, Duration::from_millis(1), |_| true);
        while runner.running().len() > 0 {
            runner.wait(None, None);
        }
        bail!(
            "the state folder {} was removed or replaced, so nothing more can be recorded; running \
             jobs were stopped",
            self.folder.path().display()
        )
    }

    /// Takes a turn if there is a reason to.
    fn step(&mut self) -> Result<()> {
        self.check_folder()?;
        let at = now();
        // A clock that was set back must not put the tick off.
        if self.next_tick <= at || at < self.last_tick {
            self.last_tick = at;
            if !self.inputs.iter().any(|queued| queued.input == Input::Tick) {
                self.inputs.push(Envelope::new(Input::Tick, at));
            }
        }
        let has_rung = self.bell.as_ref().is_none_or(Bell::has_rung);
        if has_rung || !self.inputs.is_empty() || self.failed_turns > 0 {
            self.turn()?;
        }
        Ok(())
    }

    fn sleep(&mut self, until: Instant) {
        let longest = match self.failed_turns {
            0 if !self.inputs.is_empty() => Millis::ZERO,
            0 if self.bell.is_some() && !self.progress.is_live() => CHECK_FOLDER_EVERY,
            _ => LOOK_AGAIN,
        };
        let limit = if self.failed_turns > 0 { longest } else { longest.min(until - now()) };
        let bell = self.bell.as_ref().map(AsFd::as_fd);
        let runner = &mut self.dispatch.get_mut().runner;
        self.progress.draw(runner.running());
        let finished = runner.wait(Some(limit.to_std()), bell);
        self.inputs
            .extend(finished.into_iter().map(|each| Envelope::new(each.report.into(), now())));
    }

    fn turn(&mut self) -> Result<()> {
        let floor = self.folder.take_floor();
        let turn = block_on(self.scheduler.turn(
            &self.store,
            &Outlet(&self.dispatch),
            &self.inputs,
            now(),
        ));
        drop(floor);
        match turn {
            Ok(turn) => self.note(turn),
            // The inputs stay queued, so results wait out a full disk.
            Err(error @ (Error::Moved | Error::Store(_)))
                if self.continuous || self.failed_turns < MAX_FAILED_TURNS =>
            {
                self.failed_turns += 1;
                self.progress.trouble(&format!("{error}; trying again"));
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn note(&mut self, turn: Turn) -> Result<()> {
        let sent = std::mem::take(&mut self.dispatch.get_mut().sent);
        self.inputs.clear();
        self.inputs
            .extend(sent.answers.iter().map(|each| Envelope::new(each.clone().into(), now())));
        (self.working, self.failed_turns) = (turn.working, 0);
        // A deadline that the last tick left standing must not make us spin.
        let unmet =
            |deadline| if deadline <= self.last_tick { now() + LOOK_AGAIN } else { deadline };
        let regular = self.last_tick + TICK_EVERY;
        self.next_tick = turn.next_deadline.map_or(regular, unmet).min(regular);
        self.progress.turn(&turn, &sent, || self.scheduler.reader());
        match turn.replies.into_iter().find(|reply| !reply.accepted) {
            Some(refusal) => bail!(refusal.message),
            None => Ok(()),
        }
    }

    /// What a stack's drift function does.
    pub fn check_drift(&mut self) {
        let outlet = Outlet(&self.dispatch);
        let checked = block_on(drift::check(&self.store, &outlet, &self.namespace, now()));
        let troubles = checked.map_or_else(|error| vec![error.to_string()], |it| it.errors);
        let sent = std::mem::take(&mut self.dispatch.get_mut().sent);
        self.progress.turn(&Turn::default(), &sent, || None);
        troubles.iter().for_each(|trouble| self.progress.trouble(trouble));
    }

    /// Housekeeping that may as well fail.
    pub fn tidy(&mut self, retention: Millis) {
        if let Err(error) = self.folder.tidy(&self.store, retention.to_std()) {
            self.progress.trouble(&error.0);
        }
    }
}
