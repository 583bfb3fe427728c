//! What a call to any service can give: a run, an outcome or a fault. Also helpers for JSON replies.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_model::{Instant, Millis, message::FillError};

/// A remote run that an attempt follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: String,
    /// When the attempt started or found it.
    pub since: Instant,
    /// Someone else started it, so it is followed but never stopped.
    #[serde(default)]
    pub is_borrowed: bool,
}

pub(crate) enum Started {
    Running(Run),
    /// The run cannot be polled, and its result will reach the events topic by itself.
    Detached,
    Ended(Outcome),
}

/// The output of a success, or the reason for a failure.
pub(crate) type Outcome = Result<Value, String>;

#[derive(Debug)]
pub(crate) enum Fault {
    /// The call had no effect, and repeating it will not help.
    Refused(String),
    /// The call had no effect, and may work later: not before the wait, if there is one.
    Busy(String, Option<Millis>),
    /// The call may have taken effect.
    Unsure(String),
}

/// What a call to a service gives.
pub(crate) type Answer<T> = Result<T, Fault>;

impl Fault {
    pub fn why(&self) -> &str {
        let (Self::Refused(why) | Self::Busy(why, _) | Self::Unsure(why)) = self;
        why
    }

    pub fn map(self, change: impl FnOnce(&str) -> String) -> Self {
        let why = change(self.why());
        match self {
            Self::Refused(_) => Self::Refused(why),
            Self::Busy(_, wait) => Self::Busy(why, wait),
            Self::Unsure(_) => Self::Unsure(why),
        }
    }
}

impl From<FillError> for Fault {
    fn from(error: FillError) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

/// A failure in words: the state, and whichever reasons the service gave.
pub(crate) fn failure(state: &str, reasons: &[&Value]) -> Option<Outcome> {
    let reasons = reasons.iter().filter_map(|reason| reason.as_str()).filter(|it| !it.is_empty());
    Some(Err([state].into_iter().chain(reasons).collect::<Vec<_>>().join(": ")))
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Drops what is null or empty, so that a request states only what was set.
pub(crate) fn pruned(mut request: Value) -> Value {
    if let Some(map) = request.as_object_mut() {
        map.retain(|_, value| {
            *value = pruned(value.take());
            let is_empty = value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(serde_json::Map::is_empty);
            !value.is_null() && !is_empty
        });
    }
    request
}
