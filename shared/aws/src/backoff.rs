//! Waits that double, with jitter so that throttled callers do not return together.

use std::time::Duration;

const FIRST_WAIT_MS: u64 = 50;

pub(crate) struct Backoff {
    waits: u32,
    max_waits: u32,
}

impl Backoff {
    pub fn new(max_waits: u32) -> Self {
        Self { waits: 0, max_waits }
    }

    pub fn reset(&mut self) {
        self.waits = 0;
    }

    /// Sleeps, unless it is time to give up.
    pub async fn wait(&mut self) -> bool {
        if self.waits == self.max_waits {
            return false;
        }
        let half_ms = (FIRST_WAIT_MS << self.waits) / 2;
        self.waits += 1;
        let jitter_ms = getrandom::u64().unwrap_or_default() % half_ms;
        tokio::time::sleep(Duration::from_millis(half_ms + jitter_ms)).await;
        true
    }
}
