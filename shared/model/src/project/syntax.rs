//! Explains why a file is not valid YAML.

use granit_parser::{ErrorKind, Marker, ScanError};

use super::problem::{At, Mistake};
use crate::limits::MAX_NESTING_LEVELS;

pub(super) fn position(marker: &Marker, file: u32) -> At {
    let narrow = |n: usize| u32::try_from(n).unwrap_or(u32::MAX);
    At { file, line: narrow(marker.line().max(1)), column: narrow(marker.col() + 1) }
}

pub(super) fn too_deep(at: At) -> Mistake {
    at.mistake(format!("the nesting exceeds the limit of {MAX_NESTING_LEVELS} levels"))
}

pub(super) fn syntax_mistake(error: &ScanError, text: &str, file: u32) -> Mistake {
    let at = position(error.marker(), file);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(at);
    }
    let line = text.lines().nth(at.line as usize - 1).unwrap_or_default();
    at.mistake(format!("this is not valid YAML: {}", error.info()))
        .maybe_hint(odd_space_hint(text, at).or_else(|| syntax_hint(error.kind(), line)))
}

/// Text that is pasted from a page may have spaces that YAML does not count as such.
fn odd_space_hint(text: &str, at: At) -> Option<String> {
    let mut nearby = (1..=at.line + 1).zip(text.lines()).skip((at.line as usize).saturating_sub(2));
    nearby.find_map(|(number, line)| {
        let odd =
            line.chars().find(|c| !c.is_ascii() && (c.is_whitespace() || *c == '\u{200b}'))?;
        Some(format!(
            "line {number} holds the special space U+{:04X}; type an ordinary one",
            u32::from(odd)
        ))
    })
}

fn syntax_hint(kind: &ErrorKind, line: &str) -> Option<String> {
    let (key, value) = line.trim().split_once(": ").unwrap_or_default();
    let value = value.split(" #").next().unwrap_or_default().trim();
    if key == "schedule" && value.starts_with(['*', '@']) && value.len() < 100 {
        return Some(format!("YAML needs quotes here: `schedule: \"{value}\"`"));
    }
    let indentation = &line[..line.len() - line.trim_start().len()];
    let hint = match kind {
        _ if indentation.contains('\t') => "indent with spaces, not tabs",
        _ if line.starts_with("```") => "remove the Markdown code fence",
        _ if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)) => {
            "the file holds an unresolved merge conflict"
        }
        ErrorKind::UnknownAnchor => {
            "an anchor (`&name`) must come before its alias, in the same document; put text that starts with `*` in quotes"
        }
        _ if key == "run" => "put the whole command in quotes, or on the lines below `run: |`",
        _ if value.contains(": ") && !value.starts_with(['{', '[']) => {
            "put a value that holds `: ` in quotes"
        }
        ErrorKind::UnexpectedCharacter { .. } => "put the value in quotes",
        ErrorKind::MappingValueNotAllowed
        | ErrorKind::ExpectedBlockMappingKey
        | ErrorKind::SimpleKeyExpected
        | ErrorKind::InvalidIndentation => {
            "check the indentation here, and that each key above ends with `: `"
        }
        _ => return None,
    };
    Some(hint.into())
}
