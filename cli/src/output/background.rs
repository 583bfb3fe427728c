//! Standard output and error for the commands that run jobs. Threads do the writing, so a reader
//! that stops, such as a pager, a log shipper or a terminal after Ctrl-S, stalls only those threads.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, RawFd},
        unix::fs::MetadataExt,
    },
    sync::{
        Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::backlog::Backlog;

/// How long a process that is to stop waits for its reader.
const LAST_WAIT: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(20);

static STREAMS: OnceLock<Streams> = OnceLock::new();

/// What becomes of output that is not being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    /// All of it is kept, and the process waits for its reader at the end, until it is signalled.
    Kept,
    /// For a process that runs for weeks: only so much is kept.
    Dropped,
}

pub(super) struct Streams {
    pub out: Arc<Stream>,
    /// The same as `out` if both lead to one file, so that their lines stay in order.
    pub error: Arc<Stream>,
    unread: Unread,
    signalled: Arc<AtomicBool>,
}

/// From now on, printing never waits. With [`Unread::Kept`] this catches SIGINT and SIGTERM, so the
/// caller must be handling them already.
pub fn start(unread: Unread) -> Result<()> {
    let streams = Streams::start(unread).context("cannot set up standard output")?;
    let _ = STREAMS.set(streams);
    Ok(())
}

pub(super) fn streams() -> Option<&'static Streams> {
    STREAMS.get()
}

/// Whether standard output has taken all that was printed.
pub fn is_caught_up() -> bool {
    streams().is_none_or(|streams| streams.out.lock().is_written())
}

/// Standard output, for a live view to draw on.
pub fn terminal() -> console::Term {
    console::Term::read_write_pair(io::stdin(), QueuedStdout)
}

impl Streams {
    fn start(unread: Unread) -> io::Result<Self> {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let error = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let is_shared = identity(&out)? == identity(&error)?;
        let out = Stream::start(out, unread)?;
        let error = if is_shared { out.clone() } else { Stream::start(error, unread)? };
        let signalled = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| unread == Unread::Kept) {
            signal_hook::flag::register(signal, signalled.clone())?;
        }
        Ok(Self { out, error, unread, signalled })
    }

    /// Waits for standard output to be read. It is an error if the command's result was not.
    pub fn flush_out(&self) -> Result<()> {
        if !self.flush(&self.out) {
            let lost = "the end of standard output is missing, as it was not being read";
            if self.unread == Unread::Kept {
                bail!(lost);
            }
            self.error.keep(format!("warning: {lost}\n").as_bytes());
        }
        match self.out.lock().last_error.take() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).context("cannot write to standard output")
            }
            _ => Ok(()),
        }
    }

    pub fn flush_error(&self) {
        if !Arc::ptr_eq(&self.out, &self.error) {
            self.flush(&self.error);
        }
    }

    /// False if it gave up.
    fn flush(&self, stream: &Stream) -> bool {
        let mut stopping_since = None;
        let mut queue = stream.lock();
        while !queue.is_written() {
            let is_stopping =
                self.unread == Unread::Dropped || self.signalled.load(Ordering::Relaxed);
            if is_stopping && stopping_since.get_or_insert_with(Instant::now).elapsed() > LAST_WAIT
            {
                return false;
            }
            let waited = stream.changed.wait_timeout(queue, LOOK_EVERY);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }
}

pub(super) struct Stream {
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    backlog: Backlog,
    is_writing: bool,
    /// Of the latest write. Work goes on after an error, and so does writing: a disk may have room again.
    last_error: Option<io::Error>,
}

impl Queue {
    fn is_written(&self) -> bool {
        self.backlog.is_empty() && !self.is_writing
    }
}

impl Stream {
    fn start(mut file: File, unread: Unread) -> io::Result<Arc<Self>> {
        let backlog = Backlog::new(unread == Unread::Kept);
        let queue = Mutex::new(Queue { backlog, is_writing: false, last_error: None });
        let stream = Arc::new(Self { queue, changed: Condvar::new() });
        let shared = stream.clone();
        std::thread::Builder::new().spawn(move || {
            loop {
                shared.write_next_chunk(&mut file);
            }
        })?;
        Ok(stream)
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// See [`Backlog::offer`].
    pub fn offer(&self, text: &[u8]) {
        self.lock().backlog.offer(text);
        self.changed.notify_all();
    }

    /// See [`Backlog::keep`].
    pub fn keep(&self, text: &[u8]) {
        self.lock().backlog.keep(text);
        self.changed.notify_all();
    }

    fn write_next_chunk(&self, file: &mut File) {
        let waited = self.changed.wait_while(self.lock(), |queue| queue.backlog.is_empty());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let chunk = queue.backlog.take_chunk();
        queue.is_writing = true;
        drop(queue);
        let written = write_all_waiting(file, &chunk);
        let mut queue = self.lock();
        queue.is_writing = false;
        queue.last_error = written.err();
        self.changed.notify_all();
    }
}

/// Some parents hand over a pipe that does not block, and refuses a write when it is full.
fn write_all_waiting(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(LOOK_EVERY);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[derive(Debug)]
struct QueuedStdout;

impl Write for QueuedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(streams) = streams() else { return io::stdout().write(bytes) };
        streams.out.offer(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For the terminal's size.
impl AsRawFd for QueuedStdout {
    fn as_raw_fd(&self) -> RawFd {
        io::stdout().as_raw_fd()
    }
}
