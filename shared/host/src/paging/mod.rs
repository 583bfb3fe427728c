//! How `run` and `serve` reach people: the `on_alert` command and the `heartbeat` URL.
//!
//! The host's outbox puts each alert in a stored [`queue`] before it counts as sent. A thread takes
//! them from there (`delivery`), and another calls the URL (`heartbeat`), so neither can hold up a
//! turn. Nothing here repeats the command, its output or the URL, as they may hold secrets.

mod delivery;
mod heartbeat;
pub mod queue;

use std::{path::PathBuf, sync::mpsc, time::Duration};

use futures::executor::block_on;
use tidegate_local::{SqliteStore, StateFolder};
use tidegate_model::paging::Paging;
use tidegate_store::Error as StateError;

use self::{
    delivery::{Delivery, Setup},
    heartbeat::Beats,
};

/// How long `on_alert` may take for one alert.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Pager {
    folder: StateFolder,
    work: PathBuf,
    /// `None` until a turn has shown the active definitions.
    paging: Option<Paging>,
    /// The number of the last alert that was queued. It never goes back while this host lives.
    last_number: u64,
    /// Whether the queue may hold alerts that `delivery` has not been told of.
    has_news: bool,
    delivery: Option<Delivery>,
    beats: Beats,
    warn: mpsc::Sender<String>,
    warnings: mpsc::Receiver<String>,
}

impl Pager {
    /// The command will run in `work`.
    pub fn new(
        folder: StateFolder,
        work: PathBuf,
        store: &SqliteStore,
    ) -> Result<Self, StateError> {
        let last = block_on(queue::last_number(store))?;
        let (warn, warnings) = mpsc::channel();
        Ok(Self {
            folder,
            work,
            paging: None,
            last_number: last.unwrap_or(0),
            has_news: last.is_some(),
            delivery: None,
            beats: Beats::default(),
            warn,
            warnings,
        })
    }

    /// The number to queue the next alert under.
    pub fn next_number(&mut self) -> u64 {
        self.has_news = true;
        self.last_number += 1;
        self.last_number
    }

    /// Call after each turn, with what the active definitions say.
    pub fn configure(&mut self, paging: &Paging) {
        if self.paging.as_ref() == Some(paging) {
            return;
        }
        let old = self.paging.replace(paging.clone()).unwrap_or_default();
        if old.on_alert != paging.on_alert {
            self.has_news |= self.delivery.take().is_some();
        }
        self.beats = Beats::default();
    }

    /// Passes new alerts on, and calls the heartbeat if it is due and all `is_well`. Returns warnings.
    pub fn poll(&mut self, store: &SqliteStore, is_well: bool) -> Vec<String> {
        if let Err(error) = self.pass_on_news(store) {
            let _ = self.warn.send(format!("on_alert: {error}"));
        }
        let alerts_arrive = !self.has_news && self.delivery.as_ref().is_none_or(Delivery::works);
        let heartbeat = self.paging.as_ref().and_then(|paging| paging.heartbeat.as_ref());
        if let Some(heartbeat) = heartbeat.filter(|_| is_well && alerts_arrive) {
            self.beats.call_if_due(heartbeat, &self.warn);
        }
        self.warnings.try_iter().collect()
    }

    /// Whether an alert is on its way, and the command has not just failed.
    pub fn is_delivering(&self) -> bool {
        self.delivery.as_ref().is_some_and(Delivery::is_busy)
    }

    fn pass_on_news(&mut self, store: &SqliteStore) -> Result<(), String> {
        let Some(paging) = self.paging.as_ref().filter(|_| self.has_news) else { return Ok(()) };
        match (&paging.on_alert, &self.delivery) {
            // A turn may both set the command and raise an alert, so the outbox cannot know this.
            (None, _) => block_on(queue::clear(store)).map_err(|error| error.to_string())?,
            (Some(_), Some(delivery)) => delivery.wake(),
            (Some(command), None) => {
                let setup = Setup {
                    folder: self.folder.clone(),
                    work: self.work.clone(),
                    command: command.clone(),
                    time_limit: TIME_LIMIT,
                };
                let started = Delivery::start(setup, self.warn.clone());
                self.delivery = Some(started.map_err(|it| format!("cannot start a thread: {it}"))?);
            }
        }
        self.has_news = false;
        Ok(())
    }
}
