//! Why a turn or a read can fail.

use crate::{Key, StoreError};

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
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub fn damaged(key: &Key, why: &str) -> Error {
    Error::Damaged(format!("{}/{}: {why}", key.partition, key.sort))
}
