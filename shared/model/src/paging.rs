//! How a project reaches people: the `on_alert` command and the `heartbeat` URL.
//!
//! Either may hold a secret, so neither has a `Display`, and `Debug` shows nothing of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Shell;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paging {
    pub on_alert: Option<AlertCommand>,
    pub heartbeat: Option<Heartbeat>,
}

impl Paging {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// Gets each alert's JSON on standard input.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertCommand {
    pub text: String,
    /// The project's. `None` is the default shell.
    pub shell: Option<Shell>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Heartbeat {
    Url(String),
    /// The name of the environment variable that holds the URL.
    Env(String),
}

impl fmt::Debug for AlertCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AlertCommand(..)")
    }
}

impl fmt::Debug for Heartbeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Heartbeat(..)")
    }
}
