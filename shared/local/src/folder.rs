//! The state folder: where its files are, and how processes share it.
//!
//! A *host* is the one process, `run` or `serve`, that starts a namespace's jobs. Any other process
//! may change the store, and then wakes the host through a named pipe.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant, SystemTime},
};

use rustix::fs::{Mode, OFlags};
use tidegate_store::StoreError;

use crate::{
    HostLock, LockHolder, SqliteStore, WakePipe, WriterLock,
    runner::{RunnerDirs, file_name, log_path, sweep_logs},
};

const LOGS: &str = "logs";
/// The extension of the [`WakePipe`], which other releases look for too.
const WAKE_PIPE: &str = "bell";
/// A process that keeps the writer lock for longer is taken to be suspended.
const LONGEST_TURN: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(86_400);

/// One namespace of a state folder. Making this value touches nothing.
#[derive(Clone, Debug)]
pub struct StateFolder {
    path: PathBuf,
    namespace: String,
}

impl StateFolder {
    pub const DATABASE_FILE: &str = "tidegate.db";

    pub fn new(path: impl Into<PathBuf>, namespace: &str) -> Self {
        Self { path: path.into(), namespace: namespace.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a runner whose commands run in `work`.
    pub fn runner_dirs(&self, work: PathBuf) -> RunnerDirs {
        RunnerDirs { work, logs: self.path.join(LOGS), running: self.path.join("running") }
    }

    /// Where the output of the namespace's attempts is kept.
    pub fn logs(&self) -> PathBuf {
        self.path.join(LOGS).join(file_name(&self.namespace))
    }

    /// The file of one attempt, running or ended. One that has printed nothing has none.
    pub fn log(&self, pipeline: &str, period: &str, job: &str, attempt: u32) -> PathBuf {
        log_path(&self.logs(), pipeline, period, job, attempt)
    }

    /// Exists while the state may hold successes of jobs that were only rehearsed.
    pub fn rehearsal_marker(&self) -> PathBuf {
        self.namespace_file("rehearsed")
    }

    fn database(&self) -> PathBuf {
        self.path.join(Self::DATABASE_FILE)
    }

    fn namespace_file(&self, extension: &str) -> PathBuf {
        self.path.join(format!("{}.{extension}", file_name(&self.namespace)))
    }

    /// Opens the store, creating the folder if need be.
    pub fn create(&self) -> Result<SqliteStore, StoreError> {
        if !self.exists()? {
            fs::create_dir_all(&self.path).map_err(|error| self.unusable(error))?;
            // Only in a folder of our own making, and it is a convenience.
            let _ = fs::write(self.path.join(".gitignore"), "*\n");
        }
        self.open_database()
    }

    /// SQLite takes an empty file for a new database, on which every period would be run again.
    fn open_database(&self) -> Result<SqliteStore, StoreError> {
        // In this order: another process's first command makes the database before the logs.
        let was_used = self.path.join(LOGS).exists()
            || fs::metadata(self.path.join("tidegate.db-wal")).is_ok_and(|log| log.len() > 0);
        let database = self.database();
        if was_used && fs::metadata(&database).is_ok_and(|found| found.len() == 0) {
            return Err(StoreError(format!(
                "{} is damaged: it is empty, although its folder has been used; restore a snapshot \
                 into a new state folder, or delete this one to begin again",
                database.display()
            )));
        }
        SqliteStore::open(&database, &self.namespace)
    }

    /// Which database and lock file are in the folder now. While a host keeps the two open, no other
    /// files can get their numbers.
    pub fn identity(&self) -> FolderIdentity {
        let file = |path: PathBuf| fs::metadata(path).ok();
        let database = file(self.database()).filter(|found| found.len() > 0);
        FolderIdentity(
            [database, file(self.namespace_file("lock"))]
                .map(|it| it.map(|it| (it.dev(), it.ino()))),
        )
    }

    /// Opens the store if there is one, and creates nothing.
    pub fn open(&self) -> Result<Option<SqliteStore>, StoreError> {
        let database = self.database();
        let found = self.exists()? && database.try_exists().map_err(|e| self.unusable(e))?;
        found.then(|| self.open_database()).transpose()
    }

    fn exists(&self) -> Result<bool, StoreError> {
        match fs::metadata(&self.path) {
            Ok(found) if found.is_dir() => Ok(true),
            Ok(_) => Err(self.unusable("it is a file; choose a folder with --state")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(self.unusable(error)),
        }
    }

    fn unusable(&self, reason: impl std::fmt::Display) -> StoreError {
        StoreError(format!("cannot use {} as the state folder: {reason}", self.path.display()))
    }

    /// Becomes the host, or says who is, if that is known. The folder must exist.
    pub fn try_lock_host(
        &self,
        command: &str,
    ) -> Result<Result<HostLock, Option<LockHolder>>, StoreError> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file =
            options.open(self.namespace_file("lock")).map_err(|error| self.unusable(error))?;
        match file.try_lock() {
            Ok(()) => {
                let holder = LockHolder { command: command.into(), pid: std::process::id() };
                // The note only improves a message, so a full disk does not stop us here.
                let _ = file.set_len(0);
                let _ = file.write_all_at(&serde_json::to_vec(&holder).unwrap_or_default(), 0);
                Ok(Ok(HostLock(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(Err(serde_json::from_reader(&file).ok())),
            Err(TryLockError::Error(error)) => Err(self.unusable(error)),
        }
    }

    /// Makes other processes' turns wait until the result is dropped. This is only for fairness:
    /// the store's guard keeps turns correct, so after a while, or with no lock, we go ahead.
    pub fn lock_writer(&self) -> Option<WriterLock> {
        let file =
            File::options().append(true).create(true).open(self.namespace_file("turn")).ok()?;
        let started = Instant::now();
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            && started.elapsed() < LONGEST_TURN
        {
            std::thread::sleep(Duration::from_micros(500));
        }
        Some(WriterLock(file))
    }

    /// Drops expired items, and logs older than `retention`, unless that was done in the last day.
    pub fn tidy(&self, store: &SqliteStore, retention: Duration) -> Result<(), StoreError> {
        let marker = self.namespace_file("tidied");
        let now = SystemTime::now();
        let last = fs::metadata(&marker).and_then(|found| found.modified());
        if last.is_ok_and(|last| last.elapsed().is_ok_and(|age| age < TIDY_EVERY)) {
            return Ok(());
        }
        sweep_logs(&self.logs(), now.checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH));
        store.sweep(now.into())?;
        fs::write(marker, "\n").map_err(|error| self.unusable(error))
    }

    /// The host's end of the pipe. Some file systems cannot hold one; the host must then poll.
    pub fn listen(&self, _host: &HostLock) -> Option<WakePipe> {
        let path = self.namespace_file(WAKE_PIPE);
        if !path.exists() {
            // The system call has no safe wrapper that also builds on macOS.
            Command::new("mkfifo").arg("--").arg(&path).stderr(Stdio::null()).status().ok()?;
        }
        // Being a writer too keeps the pipe from reading as closed after each wake-up.
        self.open_wake_pipe(OFlags::RDWR).map(WakePipe)
    }

    /// Tells the host that the store has changed. False if no host is listening.
    pub fn wake_host(&self) -> bool {
        // If the pipe is full, the host will wake anyway.
        self.open_wake_pipe(OFlags::WRONLY).map(|mut pipe| pipe.write(&[0])).is_some()
    }

    /// Whether a `run` or `serve` is at work on this namespace.
    pub fn has_host(&self) -> bool {
        self.open_wake_pipe(OFlags::WRONLY).is_some()
    }

    fn open_wake_pipe(&self, access: OFlags) -> Option<File> {
        let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = File::from(
            rustix::fs::open(self.namespace_file(WAKE_PIPE), flags, Mode::empty()).ok()?,
        );
        pipe.metadata().ok()?.file_type().is_fifo().then_some(pipe)
    }
}

/// Device and inode numbers, which change if the folder is removed or replaced.
#[derive(Debug, PartialEq, Eq)]
pub struct FolderIdentity([Option<(u64, u64)>; 2]);
