//! Each runner's own folder, for the files that its attempts are given.
//!
//! A runner keeps its folder locked, so one that is not locked belongs to a runner that has died. Its
//! name begins the tags of that runner's processes, which is how the next runner finds and ends them.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{leftovers::names, processes};

/// A killed process is gone within moments, unless it is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Scratch {
    root: PathBuf,
    pub id: String,
    _lock: File,
}

impl Scratch {
    pub fn create(root: &Path) -> io::Result<Self> {
        let id = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let id = format!("{id:016x}");
        let root = std::path::absolute(root)?;
        Ok(Self { _lock: lock_folder(&root, &id)?, root, id })
    }

    /// The folder, made again if someone has cleaned it away.
    pub fn folder(&mut self) -> io::Result<PathBuf> {
        let folder = self.root.join(&self.id);
        if !folder.exists() {
            self._lock = lock_folder(&self.root, &self.id)?;
        }
        Ok(folder)
    }

    /// Ends the processes of every dead runner that kept its folder beside this one.
    pub fn clear_dead_runners(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let id = entry.file_name().to_string_lossy().into_owned();
            let is_runner =
                id.len() == self.id.len() && id.bytes().all(|it| it.is_ascii_hexdigit());
            let lock = File::open(entry.path()).ok().filter(|_| is_runner);
            if lock.as_ref().is_some_and(|lock| lock.try_lock().is_ok()) {
                kill_tagged(&id)?;
                // What is left of it is tried again next time.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.root.join(&self.id));
    }
}

/// It gets its name only once it is locked, or another runner could take it for a dead one's.
fn lock_folder(root: &Path, id: &str) -> io::Result<File> {
    let unnamed = root.join(format!(".{id}"));
    fs::create_dir_all(&unnamed)?;
    let lock = File::open(&unnamed)?;
    lock.lock()?;
    fs::rename(unnamed, root.join(id))?;
    Ok(lock)
}

fn kill_tagged(runner: &str) -> io::Result<()> {
    let started = Instant::now();
    loop {
        let all = processes::all();
        let tagged = all.iter().filter(|it| it.tag().is_some_and(|tag| tag.starts_with(runner)));
        let groups: Vec<_> = tagged.map(|process| process.group).collect();
        let roots = all.iter().filter(|process| groups.contains(&process.group));
        let mut left = processes::with_descendants(&all, roots.cloned().collect());
        left.retain(|process| process.id != std::process::id());
        if left.is_empty() {
            return Ok(());
        }
        if started.elapsed() > KILL_TIMEOUT {
            let left = names(&left);
            return Err(io::Error::other(format!("{left} of an earlier attempt cannot be killed")));
        }
        left.iter().for_each(|process| process.signal(Signal::KILL));
        std::thread::sleep(Duration::from_millis(5));
    }
}
