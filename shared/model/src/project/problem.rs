//! Collects the mistakes in a project's files, without repeats and up to a limit.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use crate::{
    ValueError,
    excerpt::{cut, quoted},
    limits::MAX_LISTED_PROBLEMS,
    name,
};

/// Roughly how many letter pairs spelling suggestions may compare in one project.
const SUGGESTION_STEPS: usize = 50_000_000;
const MAX_MESSAGE_BYTES: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    pub message: String,
    pub hint: Option<String>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}: {}", self.file, self.line, self.column, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

impl std::error::Error for Problem {}

/// A position; `file` counts the project's files from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct At {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl At {
    pub fn start_of(file: u32) -> Self {
        Self { file, line: 1, column: 1 }
    }

    pub fn mistake(self, message: impl fmt::Display) -> Mistake {
        Mistake { at: self, message: cut(&message.to_string(), MAX_MESSAGE_BYTES), hint: None }
    }

    pub fn invalid(self, error: ValueError) -> Mistake {
        self.mistake(error.message).hint(error.hint)
    }

    /// The value that was parsed here, or its error as a mistake at this position.
    pub fn parsed<T>(self, result: Result<T, ValueError>) -> Read<T> {
        result.map_err(|error| self.invalid(error))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mistake {
    pub at: At,
    message: String,
    hint: Option<String>,
}

impl Mistake {
    pub fn reword(self, message: String) -> Self {
        Self { message, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.maybe_hint(Some(hint.into()))
    }

    pub fn maybe_hint(self, hint: Option<String>) -> Self {
        Self { hint: hint.or(self.hint), ..self }
    }

    pub fn or_hint(self, hint: Option<String>) -> Self {
        Self { hint: self.hint.or(hint), ..self }
    }
}

pub(super) type Read<T> = Result<T, Mistake>;

/// The mistakes found so far. They are sets, because one under an anchor recurs at each alias.
#[derive(Default)]
pub(super) struct Problems {
    errors: BTreeSet<Mistake>,
    warnings: BTreeSet<Mistake>,
    /// Values that could not be filled in. Whatever else is wrong with them follows from that.
    silenced: BTreeSet<At>,
    unlisted: usize,
    suggestion_steps: usize,
}

impl Problems {
    pub fn error(&mut self, mistake: Mistake) {
        if self.silenced.contains(&mistake.at) {
            return;
        }
        if !self.is_full() {
            self.errors.insert(mistake);
        } else if !self.errors.contains(&mistake) {
            self.unlisted += 1;
        }
    }

    /// Drops further errors at this position. The project must already have one.
    pub fn silence(&mut self, at: At) {
        debug_assert!(self.has_errors());
        self.silenced.insert(at);
    }

    pub fn silenced_count(&self) -> usize {
        self.silenced.len()
    }

    pub fn warn(&mut self, mistake: Mistake) {
        if self.warnings.len() < MAX_LISTED_PROBLEMS {
            self.warnings.insert(mistake);
        }
    }

    /// The value, or nothing once the mistake is noted.
    pub fn ok<T>(&mut self, result: Read<T>) -> Option<T> {
        result.map_err(|mistake| self.error(mistake)).ok()
    }

    /// Whether further errors are only counted, and so need no hint.
    pub fn is_full(&self) -> bool {
        self.errors.len() >= MAX_LISTED_PROBLEMS
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// "did you mean …?". Suggestions stop before many mistakes among many names get slow.
    pub fn suggest<'a>(
        &mut self,
        typed: &str,
        known: impl ExactSizeIterator<Item = &'a str>,
    ) -> Option<String> {
        let steps = known.len().saturating_mul((typed.len() + 4).saturating_pow(2));
        // A single letter is one edit from any other, so it gets no suggestion.
        if typed.len() < 2
            || self.is_full()
            || self.suggestion_steps.saturating_add(steps) > SUGGESTION_STEPS
        {
            return None;
        }
        self.suggestion_steps += steps;
        name::suggest(typed, known).map(|name| format!("did you mean `{name}`?"))
    }

    /// The errors if there are any, and otherwise the warnings, in file order.
    pub fn finish(self, paths: &[String]) -> Result<Vec<Problem>, Vec<Problem>> {
        let problem = |Mistake { at, message, hint }| Problem {
            file: paths.get(at.file as usize).cloned().unwrap_or_default(),
            line: at.line as usize,
            column: at.column as usize,
            message,
            hint,
        };
        let Some(last) = self.errors.last() else {
            return Ok(self.warnings.into_iter().map(problem).collect());
        };
        let count = self.unlisted;
        let message =
            format!("at least {count} more mistakes follow the {MAX_LISTED_PROBLEMS} listed");
        let rest = (count > 0).then(|| last.at.mistake(message));
        Err(self.errors.into_iter().chain(rest).map(problem).collect())
    }
}

/// "`a`, `b` or `c`".
pub(super) fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut words: Vec<_> = words.into_iter().map(quoted).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}
