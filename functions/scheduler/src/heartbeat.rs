//! Calls a namespace's `heartbeat` URL after a tick that went well.

use std::time::{Duration, Instant};

use tidegate_aws::Stack;
use tidegate_launch::{Options, heartbeat::call_if_allowed};
use tidegate_model::paging::Heartbeat;

/// A function cannot work on after it has returned, so the namespace's next inputs wait for the call.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Wakes are ticks too. This lets every minute tick through, however its delay varies.
const AT_MOST_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Beats {
    last: Option<Instant>,
}

impl Beats {
    pub async fn call(&mut self, stack: &Stack, heartbeat: &Heartbeat) -> Result<(), String> {
        if self.last.is_some_and(|last| last.elapsed() < AT_MOST_EVERY) {
            return Ok(());
        }
        self.last = Some(Instant::now());
        let Heartbeat::Url(url) = heartbeat else {
            return Err("a stack cannot read its URL from a variable".into());
        };
        let client = stack.signed().http().map_err(|error| error.message)?;
        call_if_allowed(client, &Options::from_env().hosts, url, TIMEOUT).await
    }
}
