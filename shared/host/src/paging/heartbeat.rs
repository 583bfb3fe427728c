//! Calls the `heartbeat` URL once a minute, each time on a thread of its own.

use std::{
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use tidegate_launch::heartbeat::call_and_wait;
use tidegate_model::paging::Heartbeat;

use crate::client::variable;

const EVERY: Duration = Duration::from_secs(60);
/// Less than [`EVERY`], so calls never pile up.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Beats {
    last: Option<Instant>,
}

impl Beats {
    pub fn call_if_due(&mut self, heartbeat: &Heartbeat, warn: &Sender<String>) {
        if self.last.is_some_and(|last| last.elapsed() < EVERY) {
            return;
        }
        self.last = Some(Instant::now());
        let url = match heartbeat {
            Heartbeat::Url(url) => Ok(url.clone()),
            Heartbeat::Env(name) => variable(name).ok_or(format!("the variable {name} is not set")),
        };
        let from_thread = warn.clone();
        let spawned = std::thread::Builder::new().spawn(move || {
            if let Err(why) = url.and_then(|url| call_and_wait(&url, TIMEOUT)) {
                let _ = from_thread.send(format!("the heartbeat failed: {why}"));
            }
        });
        if let Err(error) = spawned {
            let _ = warn.send(format!("the heartbeat failed: cannot start a thread: {error}"));
        }
    }
}
