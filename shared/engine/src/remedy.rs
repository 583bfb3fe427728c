//! The commands that alerts, explanations and pages suggest, as data.
//!
//! This is the one place that turns them into text. Invariant: a rendered command can be pasted
//! into a shell as it is. Names are quoted, and each target flag that it takes appears at most once.

use std::{borrow::Cow, fmt};

use serde::Serialize;
use tidegate_model::{Name, Params, limits::DEFAULT_NAMESPACE, runner::Placement, words::prefixed};
use tidegate_store::{BackfillMode, HoldTarget};

/// A job in one period or, with no job, the whole run. Displays as `sales.load 2026-06-01`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Label {
    pub pipeline: Name,
    pub job: Option<Name>,
    pub period: String,
}

impl Label {
    /// `sales.load`
    pub fn target(&self) -> String {
        match &self.job {
            Some(job) => format!("{}.{job}", self.pipeline),
            None => self.pipeline.to_string(),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.target(), self.period)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// With `latest`, the run first moves to the active version. With `yes`, nothing is asked.
    Rerun {
        target: Label,
        only_failed: bool,
        latest: bool,
        yes: bool,
        params: Params,
    },
    /// Reports an external job's success.
    Post(Label),
    Skip(Label),
    MarkDone(Label),
    Start {
        pipeline: Name,
        period: String,
    },
    Backfill {
        pipeline: Name,
        from: String,
        to: String,
    },
    /// A backfill of periods that have run before.
    BackfillAgain {
        pipeline: Name,
        from: String,
        to: String,
        mode: BackfillMode,
        job: Option<Name>,
        params: Params,
    },
    Resume(Name),
    ResumeBackfill(Name),
    Unhold(HoldTarget),
    Apply,
    Serve {
        messages: bool,
    },
    /// For this runner, or the default one.
    StartWorker(Option<Name>),
    /// Checks the project in the working directory against its stack.
    CheckProject,
    Why {
        pipeline: Name,
        job: Name,
        period: String,
    },
    Wait(Label),
    Logs(Label),
    Explain {
        pipeline: Name,
        baseline: Name,
        period: String,
    },
    ShowBaseline {
        pipeline: Name,
        baseline: Name,
    },
    Analyze(Name),
    Status,
    Doctor,
    /// Repairs what an audit of the `last` runs finds, or of the default number.
    Repair {
        last: Option<usize>,
    },
    Redrive,
    AcceptClock,
    ListBackfills,
    ShowRejectedEvents,
}

impl Remedy {
    /// Moves a whole run to the active version, and redoes what has not succeeded.
    pub fn move_to_latest(run: Label) -> Self {
        Self::Rerun {
            target: Label { job: None, ..run },
            only_failed: true,
            latest: true,
            yes: false,
            params: Params::default(),
        }
    }

    /// For an attempt on this runner that nothing has claimed.
    pub fn unclaimed(runner: Option<&Placement>) -> Self {
        match runner {
            Some(runner) if runner.is_serverless() => Self::CheckProject,
            runner => Self::StartWorker(runner.map(|runner| runner.name.clone())),
        }
    }

    /// With no flag but the namespace.
    pub fn command(&self, namespace: &str) -> String {
        self.command_for(&TargetFlags::for_namespace(namespace))
    }

    pub fn command_for(&self, flags: &TargetFlags) -> String {
        let period = |period| option("period", period);
        let on = |verb, label: &Label, more: &str| {
            line(verb, &label.target(), &(option("period", &label.period) + more))
        };
        let words = match self {
            Self::Rerun { target, only_failed, latest, yes, params } => {
                let switches = [
                    (only_failed, " --only-failed"),
                    (latest, " --version latest"),
                    (yes, " --yes"),
                ];
                let switches = switches.into_iter().filter(|(on, _)| **on);
                let switches: String = switches.map(|(_, switch)| switch).collect();
                on("rerun", target, &(param_options(params) + &switches))
            }
            Self::Post(job) => on("post", job, " --status succeeded"),
            Self::Skip(job) => on("skip", job, ""),
            Self::MarkDone(job) => on("mark-done", job, ""),
            Self::Start { pipeline, period: name } => line("start", pipeline, &period(name)),
            Self::Backfill { pipeline, from, to } => {
                line("backfill start", pipeline, &(option("from", from) + &option("to", to)))
            }
            Self::BackfillAgain { pipeline, from, to, mode, job, params } => {
                let mode = match mode {
                    BackfillMode::Missing => "missing",
                    BackfillMode::Failed => "failed",
                    BackfillMode::All => "all",
                };
                let options = option("from", from)
                    + &option("to", to)
                    + &option("mode", mode)
                    + &param_options(params);
                line(
                    "backfill start",
                    &format!("{pipeline}{}", prefixed(".", job.as_ref())),
                    &options,
                )
            }
            Self::Resume(pipeline) => line("resume", pipeline, ""),
            Self::ResumeBackfill(name) => line("backfill resume", name, ""),
            Self::Unhold(HoldTarget::Job(held)) => {
                line("unhold", &format!("{}.{}", held.pipeline, held.job), "")
            }
            Self::Unhold(HoldTarget::Pool(pool)) => format!("unhold{}", option("pool", pool)),
            Self::Apply => "apply .".into(),
            Self::Serve { messages: false } => "serve".into(),
            Self::Serve { messages: true } => "serve --messages messages.jsonl".into(),
            Self::StartWorker(None) => "worker".into(),
            Self::StartWorker(Some(runner)) => format!("worker{}", option("runner", runner)),
            Self::CheckProject => "doctor .".into(),
            Self::Why { pipeline, job, period: name } => {
                line("why", &format!("{pipeline}.{job}"), &period(name))
            }
            Self::Wait(job) => on("wait", job, ""),
            Self::Logs(job) => on("logs", job, ""),
            Self::Explain { pipeline, baseline, period: name } => {
                line("explain", &format!("{pipeline}.{baseline}"), &period(name))
            }
            Self::ShowBaseline { pipeline, baseline } => {
                line("baselines", &format!("{pipeline}.{baseline}"), "")
            }
            Self::Analyze(pipeline) => format!("analyze . --pipeline={}", quoted(pipeline)),
            Self::Status => "status".into(),
            Self::Doctor => "doctor".into(),
            Self::Repair { last: None } => "doctor --repair".into(),
            Self::Repair { last: Some(last) } => format!("doctor --repair --last {last}"),
            Self::AcceptClock => "doctor --accept-clock".into(),
            Self::Redrive => "doctor --redrive".into(),
            Self::ListBackfills => "backfill list".into(),
            Self::ShowRejectedEvents => "events --kind rejected".into(),
        };
        flags.apply_to(&format!("tidegate {words}"))
    }
}

/// The flags that make a suggested command reach the state that it was suggested for. A flag that
/// the user's defaults make needless is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TargetFlags {
    pub state: Option<String>,
    pub stack: Option<String>,
    pub namespace: Option<String>,
}

impl TargetFlags {
    pub fn for_namespace(namespace: &str) -> Self {
        Self {
            namespace: (namespace != DEFAULT_NAMESPACE).then(|| namespace.into()),
            ..Self::default()
        }
    }

    /// Adds these flags to a command. They replace those that the scheduler gave it, if it comes
    /// from an alert.
    pub fn apply_to(&self, command: &str) -> String {
        let (words, operand) = command.split_at(find_unquoted(command, &[" -- "]));
        let words = &words[..find_unquoted(words, &[" --stack", " --state", " --namespace"])];
        // A worker's `--state` is only for logs.
        let state = if words.starts_with("tidegate worker") { &None } else { &self.state };
        let flags = [("stack", &self.stack), ("state", state), ("namespace", &self.namespace)];
        let flags =
            flags.into_iter().filter_map(|(name, value)| Some(option(name, value.as_ref()?)));
        format!("{words}{}{operand}", flags.collect::<String>())
    }
}

/// Where the first of `needles` begins, outside what [`quoted`] has quoted; or else the end.
fn find_unquoted(command: &str, needles: &[&str]) -> usize {
    let is_outside =
        |at: &usize| command[..*at].replace(r"'\''", "").matches('\'').count().is_multiple_of(2);
    let found = needles.iter().flat_map(|needle| command.match_indices(needle));
    found.map(|(at, _)| at).filter(is_outside).min().unwrap_or(command.len())
}

/// A name may begin with `-`, and must then come last, after `--`.
fn line(verb: &str, name: &str, options: &str) -> String {
    match name.starts_with('-') {
        true => format!("{verb}{options} -- {}", quoted(name)),
        false => format!("{verb} {}{options}", quoted(name)),
    }
}

fn option(name: &str, value: &str) -> String {
    format!(" --{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
}

fn param_options(params: &Params) -> String {
    params.assignments().map(|it| option("param", &it)).collect()
}

/// One word for a shell, to which a shard's brackets would be a pattern.
fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.:/".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")).into(),
    }
}
