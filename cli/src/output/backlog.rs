//! Output that its reader has yet to take, oldest first.
//!
//! Invariant: memory is bounded, and wherever lines were dropped, a line says how many.

use std::{collections::VecDeque, fs::File, io, os::unix::fs::FileExt};

use tidegate_model::words::count;

/// About 40,000 lines.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;
/// What a pipe takes in one piece.
const CHUNK_BYTES: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    memory: VecDeque<u8>,
    /// What does not fit goes to a temporary file. Otherwise it is dropped.
    spills: bool,
    /// Newer than all that is in memory.
    spill: Option<Spill>,
    /// Since the last text that was kept.
    dropped_lines: usize,
}

struct Spill {
    file: File,
    read: u64,
    written: u64,
}

impl Backlog {
    pub fn new(spills: bool) -> Self {
        Self { spills, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.memory.is_empty() && self.spill.is_none() && self.dropped_lines == 0
    }

    /// Adds `text`, or drops it if there is no room.
    pub fn offer(&mut self, text: &[u8]) {
        // After a drop it waits until half is free, so that a slow reader gets long stretches.
        let limit = MAX_BYTES_IN_MEMORY / if self.dropped_lines > 0 { 2 } else { 1 };
        if self.spill.is_none() && self.memory.len() + text.len() <= limit {
            self.keep(text);
        } else if !self.spills || self.dropped_lines > 0 || self.write_spill(text).is_err() {
            self.dropped_lines += text.iter().filter(|byte| **byte == b'\n').count();
        }
    }

    /// Adds `text` whatever its size. For a command's result, of which there is only one.
    pub fn keep(&mut self, text: &[u8]) {
        let notice = self.take_drop_notice();
        let text = [notice.as_bytes(), text].concat();
        if self.spill.is_some() && self.write_spill(&text).is_ok() {
            return;
        }
        // On a full disk this overtakes what was spilled, which is better than losing it.
        self.memory.extend(text);
    }

    /// The next bytes to write. Empty only if the backlog is.
    pub fn take_chunk(&mut self) -> Vec<u8> {
        if !self.memory.is_empty() {
            // It ends with a line if it can, as other processes may write to the same pipe.
            let most = self.memory.len().min(CHUNK_BYTES);
            let last_line = self.memory.range(..most).rposition(|byte| *byte == b'\n');
            return self.memory.drain(..last_line.map_or(most, |end| end + 1)).collect();
        }
        let Some(mut spill) = self.spill.take() else { return self.take_drop_notice().into() };
        let mut chunk = vec![0; (spill.written - spill.read).min(CHUNK_BYTES as u64) as usize];
        if let Err(error) = spill.file.read_exact_at(&mut chunk, spill.read) {
            return format!("\nwarning: output was lost in a temporary file: {error}\n").into();
        }
        spill.read += chunk.len() as u64;
        self.spill = Some(spill).filter(|spill| spill.read < spill.written);
        chunk
    }

    fn write_spill(&mut self, text: &[u8]) -> io::Result<()> {
        if let Some(spill) = &mut self.spill {
            spill.file.write_all_at(text, spill.written)?;
            spill.written += text.len() as u64;
        } else {
            let file = tempfile::tempfile()?;
            file.write_all_at(text, 0)?;
            self.spill = Some(Spill { file, read: 0, written: text.len() as u64 });
        }
        Ok(())
    }

    fn take_drop_notice(&mut self) -> String {
        match std::mem::take(&mut self.dropped_lines) {
            0 => String::new(),
            lines => format!(
                "warning: dropped {} here, as this output was not being read; `tidegate events` \
                 has the alerts, and `tidegate history` the attempts\n",
                count(lines, "line")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: usize = 6_000;

    fn line(number: usize) -> String {
        format!("{number:01023}\n")
    }

    /// Offers 6 MiB and a result while nothing is read, and then reads it all.
    fn overflow(mut backlog: Backlog) -> String {
        for number in 0..LINES {
            backlog.offer(line(number).as_bytes());
            assert!(backlog.memory.len() <= MAX_BYTES_IN_MEMORY);
        }
        backlog.keep(b"result\n");
        let mut read = Vec::new();
        while !backlog.is_empty() {
            read.extend(backlog.take_chunk());
        }
        String::from_utf8(read).unwrap()
    }

    #[test]
    fn what_is_dropped_is_counted_in_its_place() {
        let read = overflow(Backlog::new(false));
        let rest = read.strip_prefix(&(0..4096).map(line).collect::<String>()).unwrap();
        assert!(rest.starts_with("warning: dropped 1904 lines here"), "{rest}");
        assert!(rest.ends_with("attempts\nresult\n"), "{rest}");
    }

    #[test]
    fn what_is_spilled_arrives_whole_and_in_order() {
        let all = (0..LINES).map(line).collect::<String>() + "result\n";
        assert!(overflow(Backlog::new(true)) == all);
    }
}
