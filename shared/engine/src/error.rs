//! Why a turn or a read can fail.

use crate::ports::{Key, StoreError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the stored state: {0}")]
    Store(StoreError),
    /// Nothing is wrong, and trying again will do.
    #[error("the stored state kept changing; try again")]
    Moved,
    #[error("the stored state is damaged: {0}")]
    Damaged(String),
    #[error(
        "the stored state has format version {0}, and this Tidegate reads up to {known}; upgrade it",
        known = crate::FORMAT_VERSION
    )]
    NewerFormat(u16),
    #[error(
        "this worker is older than its stack, and would run the job in the wrong way; upgrade \
         `tidegate` on it. The job stays in the queue"
    )]
    OutdatedWorker,
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Why the state machine cannot go on by itself.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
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

pub(crate) type Step<T> = Result<T, Halt>;

/// Runs every step, so that all the rows that they lack are fetched in one round.
pub(crate) fn all<T>(steps: impl IntoIterator<Item = Step<T>>) -> Step<Vec<T>> {
    let (mut done, mut missing) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Ok(value) => done.push(value),
            Err(Halt::Missing(keys)) => missing.extend(keys),
            Err(failed) => return Err(failed),
        }
    }
    if missing.is_empty() { Ok(done) } else { Err(Halt::Missing(missing)) }
}
