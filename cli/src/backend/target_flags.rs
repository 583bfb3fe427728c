//! The flags that make a suggested command reach the state that it was suggested for.

use std::path::Path;

use tidegate_model::limits::DEFAULT_NAMESPACE;

use super::DEFAULT_STATE;

#[derive(Clone, Default)]
pub struct TargetFlags(String);

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl TargetFlags {
    pub(super) fn new(stack: Option<&str>, state: Option<&Path>, namespace: &str) -> Self {
        let usual_stack = variable("TIDEGATE_STACK");
        let usual_namespace = variable("TIDEGATE_NAMESPACE").unwrap_or(DEFAULT_NAMESPACE.into());
        let state = state.map(Path::to_string_lossy);
        let flags = [
            (
                "--state",
                state.as_deref().filter(|it| *it != DEFAULT_STATE || usual_stack.is_some()),
            ),
            ("--stack", stack.filter(|it| Some(*it) != usual_stack.as_deref())),
            ("--namespace", Some(namespace).filter(|it| *it != usual_namespace)),
        ];
        let flag = |(flag, value): (&str, Option<&str>)| {
            Some(format!(" {flag} {}", shlex::try_quote(value?).ok()?))
        };
        Self(flags.into_iter().filter_map(flag).collect())
    }

    pub fn append_to(&self, command: &str) -> String {
        format!("{command}{}", self.0)
    }
}
