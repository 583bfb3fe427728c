//! The error for a single value that cannot be parsed.

/// Why a text is not a valid schedule, duration or template, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct ValueError {
    pub message: String,
    pub hint: String,
}

impl ValueError {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }

    /// `cause` completes a sentence that starts with the quoted text.
    pub(crate) fn about(text: &str, cause: &str, hint: impl Into<String>) -> Self {
        Self::new(format!("{} {cause}", crate::excerpt::quoted(text)), hint)
    }
}
