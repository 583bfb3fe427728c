//! An alert as data. `render` gives its forms for email, chat and queues.

mod render;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Instant, Name};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

/// An alert, as queues and functions receive it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "Tidegate alert")]
pub struct Alert {
    /// Such as drift, baseline, failure, slow or rejected. Each kind adds keys of its own.
    pub kind: String,
    /// Null where no pipeline can be named, as for an unreadable event.
    pub pipeline: Option<Name>,
    pub severity: Severity,
    /// One line.
    pub summary: String,
    /// When the alert was raised.
    pub at: Instant,
    /// The stack that raised it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// The machine that raised it, if no stack did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The namespace that the alert is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    /// The owner of the baseline or pipeline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Name>,
    /// The BI imports, as `pipeline.job`, that wait for what the alert is about. Absent if none does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_imports: Vec<String>,
    /// Further prose, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What to type next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The keys that belong to this kind of alert.
    #[serde(flatten)]
    pub facts: Map<String, Value>,
}

impl Alert {
    pub fn new(kind: &str, severity: Severity, at: Instant, summary: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            pipeline: None,
            severity,
            summary: summary.into(),
            at,
            stack: None,
            host: None,
            namespace: None,
            owner: None,
            blocked_imports: Vec::new(),
            detail: None,
            command: None,
            facts: Map::new(),
        }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.facts.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}
