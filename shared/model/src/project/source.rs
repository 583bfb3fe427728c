//! Turns a file's bytes into the text that the YAML parser reads.

use super::{
    SourceFile,
    problem::{At, Read},
};
use crate::{
    encoding::{DecodeError, decode},
    limits::MAX_FILE_BYTES,
};

/// YAML reserves `@`, but `schedule: @daily` is how cron users write it. A line that is not
/// indented cannot be part of a job's text.
fn quote_schedule(text: &str) -> String {
    let quoted = |line: &str| {
        let value = line.strip_prefix("schedule:")?.trim_start_matches(' ').strip_prefix('@')?;
        let rest = value.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let ends = rest.trim().is_empty() || rest.trim_start().starts_with('#');
        let before = &line[..line.len() - value.len() - 1];
        let word = &value[..value.len() - rest.len()];
        ends.then(|| format!("{before}'@{word}'{rest}"))
    };

    text.split_inclusive('\n').map(|line| quoted(line).unwrap_or_else(|| line.into())).collect()
}

pub(super) fn text_of(file: &SourceFile, index: u32) -> Read<String> {
    let at = At::start_of(index);
    if file.bytes.len() > MAX_FILE_BYTES {
        return Err(
            at.mistake(format!("the file exceeds the limit of {} MiB", MAX_FILE_BYTES >> 20))
        );
    }
    // This also keeps NUL from the YAML scanner, which would take it for the end of the file.
    decode(&file.bytes).map(|text| quote_schedule(&text)).map_err(|error| {
        let (DecodeError::Invalid { line, .. } | DecodeError::Nul { line }) = error;
        At { line: line.try_into().unwrap_or(1), ..at }.mistake(error)
    })
}
