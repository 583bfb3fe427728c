//! How the engine reads rows without doing I/O.
//!
//! A step that lacks a row returns [`Halt::Missing`] before it has changed anything. The session
//! fetches the row and runs the same step again.

use tidegate_store::{Error, Key};

/// Why the state machine cannot go on by itself.
#[derive(Clone, Debug)]
pub enum Halt {
    /// It needs these rows. It has changed nothing, so the same step can be tried again.
    Missing(Vec<Key>),
    /// A row cannot be read.
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Step<T> = Result<T, Halt>;

/// Runs every step, so that all the rows that they lack are fetched in one round.
pub fn all<T>(steps: impl IntoIterator<Item = Step<T>>) -> Step<Vec<T>> {
    let mut done = Vec::new();
    let mut missing = Vec::new();
    for step in steps {
        match step {
            Ok(value) => done.push(value),
            Err(Halt::Missing(keys)) => missing.extend(keys),
            Err(failed) => return Err(failed),
        }
    }
    if missing.is_empty() { Ok(done) } else { Err(Halt::Missing(missing)) }
}
