//! One `run` job's processes.

use std::{
    fs::{self, File},
    io::{self, PipeReader, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::{Pid, Signal, kill_process_group, test_kill_process_group},
};
use serde_json::Value;
use tidegate_model::{Release, Report, Status, limits::MAX_OUTPUT_BYTES};

use super::{
    Places, SHELL,
    log::{Log, file_name, log_path},
    watchdog::{ENROL, Watchdog},
};

/// More than a pipe holds, so all that a job wrote before it ended is read. The bound is for a
/// process that has left the group and goes on writing.
const MAX_LAST_READ_BYTES: usize = 2 << 20;

pub struct Shell {
    child: Child,
    exit: Option<ExitStatus>,
    /// Standard output and error together, until they close.
    pipe: Option<PipeReader>,
    log: Log,
    output_file: PathBuf,
}

impl Shell {
    pub fn start(
        release: &Release,
        command: &str,
        places: &Places,
        output_file: PathBuf,
        watchdog: &Watchdog,
    ) -> io::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let child = Command::new(SHELL)
            .arg0("sh")
            .args(["-c", &format!("{ENROL}{command}")])
            .current_dir(&places.work)
            .envs(variables(release))
            .env("TIDEGATE_OUTPUT", &output_file)
            .stdin(watchdog.pipe()?)
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let Release { namespace, pipeline, period, attempt, .. } = release;
        let logs = places.logs.join(file_name(namespace));
        let log = Log::new(log_path(&logs, pipeline, period, &super::job_name(release), *attempt));
        Ok(Self { child, exit: None, pipe: Some(pipe), log, output_file })
    }

    pub fn group(&self) -> u32 {
        self.child.id()
    }

    pub fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only when there is nobody left to signal.
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }

    /// Moves one buffer of output to the log, and says how much that was.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        match self.pipe.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(0)) => self.pipe = None,
            Some(Ok(count)) => {
                self.log.push(&buffer[..count]);
                return count;
            }
            Some(Err(_)) | None => {}
        }
        0
    }

    pub fn reap(&mut self) {
        self.exit = self.child.try_wait().ok().flatten();
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    pub fn has_survivors(&self) -> bool {
        test_kill_process_group(Pid::from_child(&self.child)).is_ok()
    }

    /// Once the shell has exited: ends what it left behind, which could otherwise go on changing
    /// data that dependants are reading, and says how the job went.
    pub fn finish(mut self, token: &str, buffer: &mut [u8]) -> Report {
        self.signal(Signal::KILL);
        let mut read_bytes = 0;
        while let count @ 1.. = self.read(buffer)
            && read_bytes < MAX_LAST_READ_BYTES
        {
            read_bytes += count;
        }
        let output = take_output(&self.output_file);
        let mut report = match self.exit.and_then(complaint).map_or(output, Err) {
            Ok(output) => Report { output, ..Report::for_token(token, Status::Succeeded) },
            Err(message) => super::failure(token, message),
        };
        let (tail, path) = self.log.close();
        report.log_tail = tail;
        report.log_url = path.map(|path| path.display().to_string());
        report
    }
}

/// All are always set, so that a job never sees those of a Tidegate further out.
fn variables(release: &Release) -> [(&'static str, String); 10] {
    [
        ("TIDEGATE_PIPELINE", release.pipeline.to_string()),
        ("TIDEGATE_JOB", release.job.to_string()),
        ("TIDEGATE_SHARD", release.shard.as_deref().unwrap_or_default().into()),
        ("TIDEGATE_PERIOD", release.period.clone()),
        ("TIDEGATE_PERIOD_START", release.period_start.to_string()),
        ("TIDEGATE_PERIOD_END", release.period_end.to_string()),
        ("TIDEGATE_ATTEMPT", release.attempt.to_string()),
        ("TIDEGATE_OUTPUT_ID", release.output_id.clone()),
        ("TIDEGATE_INPUTS", serde_json::to_string(&release.inputs).unwrap_or_default()),
        ("TIDEGATE_MISSING_INPUTS", release.missing_inputs.join("\n")),
    ]
}

fn complaint(exit: ExitStatus) -> Option<String> {
    match exit.code() {
        Some(0) => None,
        Some(126) => Some("exit status 126 (the command is not executable)".into()),
        Some(127) => Some("exit status 127 (the command was not found)".into()),
        Some(code) => Some(format!("exit status {code}")),
        None => Some(format!("killed by signal {}", exit.signal().unwrap_or_default())),
    }
}

/// Reads and deletes what the job wrote to `TIDEGATE_OUTPUT`. Part of it would mislead dependants,
/// so output that does not fit fails the job.
fn take_output(path: &Path) -> Result<Option<Value>, String> {
    let unreadable = |error: io::Error| format!("cannot read TIDEGATE_OUTPUT: {error}");
    // Without blocking, in case the job has put a pipe there.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(None),
        opened => File::from(opened.map_err(|error| unreadable(error.into()))?),
    };
    let _ = fs::remove_file(path);
    // The limit is on compact JSON, so the file may be longer by its layout.
    let most_bytes = 16 * MAX_OUTPUT_BYTES;
    let mut bytes = Vec::new();
    file.take(most_bytes as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let too_long =
        || format!("TIDEGATE_OUTPUT holds more than the {MAX_OUTPUT_BYTES} bytes allowed");
    if bytes.len() > most_bytes {
        return Err(too_long());
    }
    let text = String::from_utf8(bytes).map_err(|_| "TIDEGATE_OUTPUT is not UTF-8 text")?;
    match parse_output(&text) {
        Some(output) if output.to_string().len() > MAX_OUTPUT_BYTES => Err(too_long()),
        output => Ok(output),
    }
}

/// JSON, or else text. A number stays text unless it reads back the same: `1.10` may be a version.
pub fn parse_output(text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_faithful = |value: &Value| value.as_number().is_none_or(|n| n.to_string() == text);
    let json = serde_json::from_str(text).ok().filter(is_faithful);
    (!text.is_empty()).then(|| json.unwrap_or_else(|| text.into()))
}
