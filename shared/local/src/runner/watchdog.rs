//! Kills a dead host's jobs, so that none carries on beside its replacement.
//!
//! Small shells read from pipes that close when the host ends, however it ends. The *watchdog* covers
//! every attempt from its start, and holds the host's lock until it is done, so that the next host
//! cannot start sooner. Each longer attempt also has a *guard* in its own process group, in case the
//! watchdog is killed with the host. If all of them are, the next runner kills the jobs: see
//! [`super::scratch`].

use std::{
    io::{self, PipeReader, PipeWriter, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, Stdio},
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::tree::OwnChild;
use crate::HostLock;

/// Kills the processes whose tag begins with `$tag`, again and again in case they fork meanwhile.
const KILL_TAGGED: &str = r#"kill_tagged() {
  for round in 1 2 3 4 5 6 7 8 9 10; do
    found=$(grep -lsF "_PROCESS_TAG=$tag" /proc/[0-9]*/environ)
    [ -n "$found" ] || return
    for file in $found; do file=${file#/proc/}; kill -s KILL "${file%/*}"; done
  done
}"#;

/// Reads `+ GROUP` and `- GROUP` lines.
const WATCHDOG: &str = r#"# tidegate watchdog
trap '' HUP INT
groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    *" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
kill_tagged"#;

/// It does not name Tidegate, so that killing Tidegate by name spares it.
const GUARD: &str = "read -r _; kill_tagged; kill -s KILL 0";

fn shell(script: &str, tag: &str, input: PipeReader) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{KILL_TAGGED}\n{script}")]);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("tag", tag);
    command.current_dir("/").stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Whether a process was ended by one of the signals that ask for a stop.
pub fn was_told_to_stop(child: &OwnChild) -> bool {
    matches!(child.exit().and_then(|exit| exit.signal()), Some(SIGTERM | SIGINT | SIGHUP))
}

pub struct Watchdog {
    /// When it closes, the shell kills the jobs.
    pipe: Option<PipeWriter>,
    pub shell: OwnChild,
}

impl Watchdog {
    /// `tag` begins the tag of each of the runner's attempts.
    pub fn start(tag: &str, lock: Option<&HostLock>) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let lock = lock.map(|lock| lock.0.try_clone()).transpose()?;
        let mut command = shell(WATCHDOG, tag, reader);
        // Whatever kills the host's whole group must spare this one.
        command.stdout(lock.map_or_else(Stdio::null, Stdio::from)).process_group(0);
        Ok(Self { pipe: Some(pipe), shell: OwnChild::spawn(&mut command)? })
    }

    pub fn watch(&self, group: u32) {
        self.send('+', group);
    }

    pub fn forget(&self, group: u32) {
        self.send('-', group);
    }

    fn send(&self, change: char, group: u32) {
        // A watchdog that has died is replaced, and told of every group again.
        let line = format!("{change} {group}\n");
        let _ = self.pipe.as_ref().map(|mut pipe| pipe.write_all(line.as_bytes()));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.pipe = None;
        self.shell.wait();
    }
}

/// Being in the attempt's group, it also shows whether someone else has signalled that group.
pub struct Guard {
    _pipe: PipeWriter,
    pub shell: OwnChild,
}

impl Guard {
    pub fn start(tag: &str, group: u32) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let mut command = shell(GUARD, tag, reader);
        command.process_group(group.cast_signed());
        Ok(Self { _pipe: pipe, shell: OwnChild::spawn(&mut command)? })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.shell.kill();
    }
}
