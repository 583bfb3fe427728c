//! The files by which the processes that share a state folder exclude and wake each other.

use std::{
    fs::File,
    io::Read,
    os::fd::{AsFd, BorrowedFd},
};

use serde::{Deserialize, Serialize};

/// The right to start jobs. The kernel frees it when every process that holds it has ended.
#[derive(Debug)]
pub struct HostLock(pub(crate) File);

/// The process that has the [`HostLock`].
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockHolder {
    pub command: String,
    pub pid: u32,
}

/// Held for one turn, while other processes' turns wait.
pub struct WriterLock(pub(crate) File);

impl Drop for WriterLock {
    fn drop(&mut self) {
        // Closing is not enough while a job that is just starting still has a copy.
        let _ = self.0.unlock();
    }
}

/// A named pipe that becomes readable when another process has changed the store.
pub struct WakePipe(pub(crate) File);

impl WakePipe {
    /// Whether it was written to since the last call.
    pub fn was_woken(&self) -> bool {
        (&self.0).read(&mut [0; 4096]).is_ok_and(|count| count > 0)
    }
}

impl AsFd for WakePipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
