//! Kills a dead host's jobs, so that none carries on beside its replacement.
//!
//! One small shell reads `+ GROUP` and `- GROUP` lines from a pipe. The pipe closes when the host
//! ends, however it ends, and the shell then kills the groups that are left. It holds the host's
//! lock until it has, so the next host cannot start sooner.

use std::{
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use crate::HostLock;

const SCRIPT: &str = r#"# tidegate watchdog
trap '' HUP INT TERM
groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    *" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

/// Put before a job's command, with [`Watchdog::pipe`] as its input. The job enrols itself because
/// the host could die between starting it and writing a line; the pipe stays open until it has.
pub const ENROL: &str = "echo + $$ >&0; exec </dev/null; ";

pub struct Watchdog {
    // Dropped in this order: closing the pipe is what ends the shell.
    pipe: PipeWriter,
    shell: Reaped,
}

struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl Watchdog {
    pub fn start(lock: Option<&HostLock>) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let lock = lock.map(|lock| lock.0.try_clone()).transpose()?;
        let shell = Command::new(super::SHELL)
            .args(["-c", SCRIPT])
            .env_clear()
            .current_dir("/")
            .stdin(reader)
            .stdout(lock.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            // Whatever kills the host's whole group must spare this one.
            .process_group(0)
            .spawn()?;
        Ok(Self { pipe, shell: Reaped(shell) })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.shell.0.try_wait(), Ok(None))
    }

    pub fn pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    pub fn watch(&self, group: u32) {
        self.tell('+', group);
    }

    pub fn forget(&self, group: u32) {
        self.tell('-', group);
    }

    fn tell(&self, change: char, group: u32) {
        // One write, so that lines never mix. A watchdog that has died is replaced at the next start.
        let _ = (&self.pipe).write_all(format!("{change} {group}\n").as_bytes());
    }
}
