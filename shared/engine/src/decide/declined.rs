//! How a step refuses an input.

use crate::{Halt, RequestError, Step};

/// Why a step did nothing: it could not yet, or it will not.
pub(super) enum Declined {
    Halt(Halt),
    Refused(String),
}

impl From<Halt> for Declined {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<RequestError> for Declined {
    fn from(error: RequestError) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<String> for Declined {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

/// Makes a refusal a value.
pub(super) fn refusal_as_value<T>(result: Result<T, Declined>) -> Step<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Declined::Refused(reason)) => Ok(Err(reason)),
        Err(Declined::Halt(halt)) => Err(halt),
    }
}
