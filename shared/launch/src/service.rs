//! What the launcher asks of every service.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_model::{Instant, Millis};

use crate::attempt::Attempt;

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

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The call had no effect, and repeating it will not help.
    Refused(String),
    /// The call had no effect, and may work later: not before the wait, if there is one.
    Busy(String, Option<Millis>),
    /// The call may have taken effect.
    Unsure(String),
}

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

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

/// The defaults suit a service whose runs end within their start call.
pub(crate) trait Service {
    /// Whether the service's own event says when a run ends, so that polls can be rare.
    const SENDS_EVENTS: bool = false;

    async fn start(&self, attempt: &Attempt<'_>) -> Result<Started, Fault>;

    /// The run that an earlier start of this attempt made, if that start took effect.
    async fn find(&self, _attempt: &Attempt<'_>) -> Result<Option<Run>, Fault> {
        Ok(None)
    }

    /// `None` until the run has ended. A state that is not known counts as running.
    async fn poll(&self, _attempt: &Attempt<'_>, run: &Run) -> Result<Option<Outcome>, Fault> {
        Err(Fault::Refused(format!("the run {} cannot be followed", run.id)))
    }

    async fn stop(&self, _attempt: &Attempt<'_>, _run: &Run) -> Result<(), Fault> {
        Ok(())
    }

    fn log_link(&self, _attempt: &Attempt, _run: Option<&Run>) -> Option<String> {
        None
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
