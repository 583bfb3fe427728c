//! Positions in a source, and the notes and errors that cite them.

use std::{fmt, path::Path, sync::Arc};

use serde::Serialize;

/// A line of a source. `file` is relative to the imported folder, or is the imported file's name,
/// or for a server says where on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Arc<str>,
    /// Counted from 1. Absent where the source has no lines, or the whole file is meant.
    pub line: Option<u32>,
}

impl Place {
    pub(crate) fn whole(file: impl AsRef<Path>) -> Self {
        Self { file: file.as_ref().to_string_lossy().into(), line: None }
    }

    pub(crate) fn on_line(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line: u32::try_from(line).ok() }
    }

    pub(crate) fn note(&self, message: impl Into<String>) -> Note {
        Note { place: self.clone(), message: message.into(), incomplete: false }
    }

    /// A note about something that may hide jobs or edges.
    pub(crate) fn omission(&self, message: impl Into<String>) -> Note {
        Note { incomplete: true, ..self.note(message) }
    }

    pub(crate) fn error(&self, message: impl ToString) -> Error {
        Error { place: self.clone(), message: message.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

/// Something in the source that was not translated, or not exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Note {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
    /// The graph may differ from the source's because of it: jobs or edges may be missing.
    pub incomplete: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// Why a source is refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    pub place: Place,
    pub message: String,
}

impl Error {
    /// The note for a file, module or DAG that this error keeps out of the import.
    pub(crate) fn left_out(&self, what: &str) -> Note {
        self.place.omission(format!("the {what} was left out: {}", self.message))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// An error with those that caused it, which is where clients keep the useful part.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
