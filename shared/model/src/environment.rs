//! What a `run` job states about the surroundings of its command.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::launch::{Secret, Template};

/// The variables that Tidegate sets for every command, and that `env` therefore cannot.
pub const OWN_VARIABLES: [&str; 15] = [
    "TIDEGATE_PIPELINE",
    "TIDEGATE_JOB",
    "TIDEGATE_SHARD",
    "TIDEGATE_PERIOD",
    "TIDEGATE_PERIOD_START",
    "TIDEGATE_PERIOD_END",
    "TIDEGATE_DATE",
    "TIDEGATE_COMPLETE_THROUGH",
    "TIDEGATE_ATTEMPT",
    "TIDEGATE_OUTPUT_ID",
    "TIDEGATE_INPUTS",
    "TIDEGATE_MISSING_INPUTS",
    "TIDEGATE_INPUTS_FILE",
    "TIDEGATE_OUTPUT",
    "TIDEGATE_PROCESS_TAG",
];

/// A job's `env`, by the name of each variable.
pub type Environment = BTreeMap<String, EnvValue>;

/// Of a secret, only its place is ever stored or sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvValue {
    Text(Template),
    /// In Parameter Store or Secrets Manager.
    Stored(Secret),
    /// A secret in this variable of the process that starts the command.
    Host(String),
}

/// What was read for [`stored_secrets`], by the name of each variable.
pub type SecretValues = BTreeMap<String, String>;

/// The variables whose values must be read from AWS.
pub fn stored_secrets(env: &Environment) -> impl Iterator<Item = (&String, &Secret)> {
    env.iter().filter_map(|(name, value)| match value {
        EnvValue::Stored(secret) => Some((name, secret)),
        _ => None,
    })
}

/// Whether a shell can read a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
