//! Becoming the one process that starts a state folder's jobs.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tidegate_local::{Holder, HostLock, StateFolder};

use crate::output::{note, printable};

/// A killed host's lock is free within moments, which is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// Waits for a `run`, which will end, but not for a `serve`.
pub fn acquire(folder: &StateFolder, command: &str) -> Result<HostLock> {
    let (started, path) = (Instant::now(), folder.path().display());
    let mut said = false;
    loop {
        match folder.try_host(command)? {
            Ok(lock) => return Ok(lock),
            Err(_) if started.elapsed() < QUIET_WAIT => {}
            Err(Some(Holder { command, pid })) if command == "serve" => bail!(
                "`tidegate serve` (process {pid}) is running the jobs of {path}; give it work with \
                 `tidegate apply` and `tidegate start`, or choose another folder with --state"
            ),
            Err(Some(Holder { command, pid })) if !std::mem::replace(&mut said, true) => {
                let command = printable(&command);
                note(format_args!(
                    "Waiting for `tidegate {command}` (process {pid}) to leave {path}"
                ));
            }
            Err(_) => {}
        }
        std::thread::sleep(Duration::from_millis(if said { 100 } else { 5 }));
    }
}
