//! The commands that alerts and explanations suggest, as data.
//!
//! [`Remedy::command`] is the one place that turns them into text for a shell.

use tidegate_model::{Name, limits::DEFAULT_NAMESPACE};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    Why { pipeline: Name, job: Name, period: String },
    Start { pipeline: Name, period: String },
    Status,
    Doctor,
    StartWorker,
    ShowRejectedEvents,
}

impl Remedy {
    pub fn command(&self, namespace: &str) -> String {
        let words = match self {
            Self::Why { pipeline, job, period } => {
                format!("why {} --period {period}", for_shell(format!("{pipeline}.{job}")))
            }
            Self::Start { pipeline, period } => format!("start {pipeline} --period {period}"),
            Self::Status => "status".into(),
            Self::Doctor => "doctor".into(),
            Self::StartWorker => "worker".into(),
            Self::ShowRejectedEvents => "events --kind rejected".into(),
        };
        match namespace {
            DEFAULT_NAMESPACE => format!("tidegate {words}"),
            _ => format!("tidegate {words} --namespace {namespace}"),
        }
    }
}

/// A job's name as one word of a command: a shard's brackets would be a pattern.
pub fn for_shell(target: String) -> String {
    if target.contains('[') { format!("'{target}'") } else { target }
}
