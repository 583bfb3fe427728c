//! An attempt's log file. However much a job prints, the start and the end are kept, without secrets.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use tidegate_model::{
    limits::MAX_LOG_TAIL_BYTES,
    mask::{Mask, MaskedStream},
    name,
};

/// How much of the start of an attempt's output its file holds.
pub const LOG_START_BYTES: u64 = 16 << 20;
/// How much of the end follows, where the middle is left out.
pub const LOG_END_BYTES: usize = 256 << 10;
/// What a log shrinks to on a full disk, to leave room for the job's result.
const SHRUNK_BYTES: u64 = 16 << 10;
const MAX_FILE_NAME_BYTES: usize = 230;

/// Where an attempt's output is kept under its namespace's `logs`.
pub(crate) fn log_path(
    logs: &Path,
    pipeline: &str,
    period: &str,
    job: &str,
    attempt: u32,
) -> PathBuf {
    // Two shards from a list may differ only in what a file's name leaves out.
    let shard = job.split_once('[').map_or("", |(_, shard)| shard);
    let is_altered = file_name(shard) != shard;
    let mark = if is_altered { format!("~{}", name::short_hash(job)) } else { String::new() };
    let name = format!("{}{mark}.{attempt}.log", file_name(job));
    logs.join(file_name(pipeline)).join(file_name(period)).join(name)
}

/// `text` as one harmless part of a path.
pub(crate) fn file_name(text: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "-+[]".contains(c) { c } else { '_' };
    let name: String = text.chars().map(safe).collect();
    if name.len() <= MAX_FILE_NAME_BYTES {
        return name;
    }
    // A shard's name is at the end.
    let half = MAX_FILE_NAME_BYTES / 2;
    format!("{}~{}", &name[..half], &name[name.len() - half..])
}

/// Deletes the logs under `logs` that were last written before `before`.
pub fn sweep_logs(logs: &Path, before: SystemTime) {
    for entry in fs::read_dir(logs).into_iter().flatten().flatten() {
        let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
        let is_old = found.modified().is_ok_and(|at| at < before);
        // What cannot be deleted now, such as a folder that is not empty, is tried next time.
        if found.is_dir() {
            sweep_logs(&path, before);
            let _ = is_old.then(|| fs::remove_dir(&path));
        } else if is_old && path.extension().is_some_and(|extension| extension == "log") {
            let _ = fs::remove_file(&path);
        }
    }
}

pub struct Log {
    path: PathBuf,
    /// Made on the first output, so a silent job costs no file.
    file: Option<File>,
    printed_bytes: u64,
    written_bytes: u64,
    end: VecDeque<u8>,
    write_error: Option<io::Error>,
    pub mask: Mask,
    masked: MaskedStream,
}

impl Log {
    pub fn new(path: PathBuf, mask: Mask) -> Self {
        let masked = MaskedStream::default();
        let end = VecDeque::new();
        Self {
            path,
            file: None,
            printed_bytes: 0,
            written_bytes: 0,
            end,
            write_error: None,
            mask,
            masked,
        }
    }

    /// Never fails: a job does not depend on its log.
    pub fn push(&mut self, bytes: &[u8]) {
        self.mask_and_keep(bytes, false);
    }

    fn mask_and_keep(&mut self, bytes: &[u8], is_last: bool) {
        let bytes = &self.masked.pass(&self.mask, bytes, is_last);
        self.printed_bytes += bytes.len() as u64;
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(LOG_END_BYTES));
        let room = LOG_START_BYTES.saturating_sub(self.written_bytes).min(bytes.len() as u64);
        if room == 0 || self.write_error.is_some() {
            return;
        }
        if let Err(error) = self.append(&bytes[..room as usize]) {
            self.write_error = Some(error);
            self.written_bytes = self.written_bytes.min(SHRUNK_BYTES);
            let _ = self.file.as_ref().map(|file| file.set_len(self.written_bytes));
        }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                self.path.parent().map(fs::create_dir_all).transpose()?;
                none.insert(File::create(&self.path)?)
            }
        };
        file.write_all_at(bytes, self.written_bytes)?;
        self.written_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Completes the file. Gives the last lines and the file's path, where there are any.
    pub fn close(mut self) -> (Option<String>, Option<PathBuf>) {
        self.mask_and_keep(&[], true);
        let mut end = std::mem::take(&mut self.end);
        let end = end.make_contiguous();
        let unwritten = self.printed_bytes - self.written_bytes;
        if unwritten > 0 {
            let most = if self.write_error.is_some() { SHRUNK_BYTES } else { u64::MAX };
            let kept = unwritten.min(end.len() as u64).min(most);
            let mut rest = self.gap(unwritten - kept).into_bytes();
            rest.extend(&end[end.len() - kept as usize..]);
            // If this fails too, the last lines are still in the report.
            let _ = self.append(&rest);
        }
        ((!end.is_empty()).then(|| last_lines(end)), self.file.map(|_| self.path))
    }

    fn gap(&self, bytes: u64) -> String {
        match &self.write_error {
            _ if bytes == 0 => String::new(),
            Some(error) => format!("\n[tidegate: {bytes} bytes left out: {error}]\n"),
            None => format!("\n[tidegate: {bytes} bytes left out]\n"),
        }
    }
}

/// Reads an attempt's log file while it grows.
pub struct LogReader {
    path: PathBuf,
    read_bytes: u64,
}

impl LogReader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, read_bytes: 0 }
    }

    /// What has been added since the last call, or `None` if there is no file. Until the attempt
    /// `has_ended`, an unfinished character is left for the next call.
    pub fn read_on(&mut self, has_ended: bool) -> io::Result<Option<String>> {
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.read_bytes))?;
        file.read_to_end(&mut bytes)?;
        let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        bytes.truncate(bytes.len() - if has_ended { 0 } else { unfinished });
        self.read_bytes += bytes.len() as u64;
        Ok(Some(String::from_utf8_lossy(&bytes).into()))
    }
}

/// As much of the end as a report may hold, from the start of a line where there is one.
fn last_lines(bytes: &[u8]) -> String {
    let text =
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2 * MAX_LOG_TAIL_BYTES)..]);
    if text.len() <= MAX_LOG_TAIL_BYTES {
        return text.into();
    }
    let end = &text[text.ceil_char_boundary(text.len() - MAX_LOG_TAIL_BYTES)..];
    end.split_once('\n').filter(|(_, rest)| !rest.trim().is_empty()).map_or(end, |cut| cut.1).into()
}
