//! The host's side of [`crate::paging`].

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures::executor::block_on;

use super::{Host, Progress};
use crate::paging::queue;

const POLL_EVERY: Duration = Duration::from_millis(10);

impl<P: Progress> Host<P> {
    /// Hands new alerts to `on_alert`, and calls the heartbeat if it is due. It waits for neither.
    pub(super) fn page(&mut self) {
        let pager = &mut self.dispatch.get_mut().pager;
        self.scheduler.paging().inspect(|paging| pager.configure(paging));
        let is_well = self.continuous && self.failed_turns == 0 && self.turn_completed;
        for warning in pager.poll(&self.store, is_well) {
            self.progress.warn(&warning);
        }
    }

    /// Gives `on_alert` up to `limit` for the alerts that are queued. A failure or a signal ends the wait.
    pub fn finish_paging(&mut self, limit: Duration) {
        let started = Instant::now();
        self.page();
        while self.dispatch.get_mut().pager.is_delivering()
            && started.elapsed() < limit
            && !self.signalled.swap(false, Ordering::Relaxed)
        {
            std::thread::sleep(POLL_EVERY);
        }
        self.page();
        if let Ok(Some(_)) = block_on(queue::first(&self.store)) {
            self.progress
                .warn("on_alert has not taken every alert; the next `run` or `serve` tries again");
        }
    }
}
