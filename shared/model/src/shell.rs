//! Which program runs a `run` job's text, and how the text reaches it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// Stops at the first command that fails, in a pipe too.
const DEFAULT: &str = "bash -e -o pipefail";
const MAX_BYTES: usize = 1 << 10;
/// These run the text that follows `-c`. To Perl, Ruby and Node it means "only check the syntax".
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish"];
const PYTHONS: [&str; 2] = ["python", "pypy"];

/// The value of `shell:`: a program and its flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Shell(Arc<str>);

/// A command line that lacks only its last argument.
#[derive(Debug)]
pub struct Invocation {
    pub program: String,
    pub flags: Vec<String>,
    pub last: LastArgument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastArgument {
    Text,
    /// The path of a file that holds the text.
    ScriptFile,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("`shell` is over the limit of {MAX_BYTES} bytes")]
    TooLong,
    #[error("`shell` has a quote that is not closed")]
    OpenQuote,
    #[error("`shell` must be one line: a program, and then its flags")]
    NotACommand,
    #[error("`shell` takes no `{{0}}`: the job's text is added at the end")]
    Placeholder,
}

impl Shell {
    pub fn parse(text: &str) -> Result<Self, ShellError> {
        let text = text.trim();
        if text.len() > MAX_BYTES {
            return Err(ShellError::TooLong);
        }
        let words = shlex::split(text).ok_or(ShellError::OpenQuote)?;
        let has_program = words.first().is_some_and(|it| !it.is_empty() && !it.starts_with('-'));
        if !has_program || text.contains(['\0', '\n']) {
            return Err(ShellError::NotACommand);
        }
        if words.iter().any(|word| word == "{0}") {
            return Err(ShellError::Placeholder);
        }
        Ok(Self(text.into()))
    }

    /// How to run `text`. A first line that begins with `#!` overrides the shell.
    pub fn invocation(&self, text: &str) -> Invocation {
        if let Some(line) = text.strip_prefix("#!") {
            // As Linux reads it: an interpreter, and the rest of the line as one argument.
            let line = line.lines().next().unwrap_or_default().trim();
            let (program, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            let flags = Vec::from_iter((!rest.is_empty()).then(|| rest.trim().into()));
            return Invocation { program: program.into(), flags, last: LastArgument::ScriptFile };
        }
        let mut words = shlex::split(&self.0).unwrap_or_default().into_iter();
        let program = words.next().unwrap_or_default();
        let mut flags: Vec<_> = words.collect();
        let takes_c = |word: &String| {
            let name = word.rsplit('/').next().unwrap_or_default();
            SHELLS.contains(&name) || PYTHONS.iter().any(|it| name.starts_with(it))
        };
        // In `env bash -e` the flag is the shell's own, and takes no text.
        let is_wrapped = matches!(&flags[..], [before @ .., last] if ["-e", "-E"].contains(&last.as_str()) && before.iter().any(takes_c));
        let takes_c = takes_c(&program) || is_wrapped;
        let last = match flags.last().map(String::as_str) {
            Some("-c") => LastArgument::Text,
            _ if takes_c => {
                flags.push("-c".into());
                LastArgument::Text
            }
            Some("-e" | "-E" | "--eval") => LastArgument::Text,
            _ => LastArgument::ScriptFile,
        };
        Invocation { program, flags, last }
    }
}

impl Default for Shell {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(shell: &Shell, text: &str) -> String {
        let Invocation { program, flags, last } = shell.invocation(text);
        format!("{program}|{}|{last:?}", flags.join(","))
    }

    #[test]
    fn each_program_gets_the_text_in_the_way_that_runs_it() {
        assert_eq!(line(&Shell::default(), "x"), "bash|-e,-o,pipefail,-c|Text");
        for (shell, expected) in [
            ("sh", "sh|-c|Text"),
            ("/bin/sh -e", "/bin/sh|-e,-c|Text"),
            ("/usr/bin/env bash -e", "/usr/bin/env|bash,-e,-c|Text"),
            ("bash -c", "bash|-c|Text"),
            ("'my env/python3.12' -u", "my env/python3.12|-u,-c|Text"),
            ("perl", "perl||ScriptFile"),
            ("node -e", "node|-e|Text"),
            ("psql -v ON_ERROR_STOP=1 -f", "psql|-v,ON_ERROR_STOP=1,-f|ScriptFile"),
        ] {
            assert_eq!(line(&Shell::parse(shell).unwrap(), "x"), expected);
        }
    }

    #[test]
    fn a_first_line_names_the_interpreter() {
        let shell = Shell::parse("sh").unwrap();
        assert_eq!(line(&shell, "#!/bin/bash\nx"), "/bin/bash||ScriptFile");
        assert_eq!(
            line(&shell, "#! /usr/bin/env -S python3 -u\r\nx"),
            "/usr/bin/env|-S python3 -u|ScriptFile"
        );
    }

    #[test]
    fn a_shell_that_could_not_be_run_is_refused() {
        for text in ["", "-e", "sh '", "bash {0}", "sh\nrm x", "''"] {
            assert!(Shell::parse(text).is_err(), "{text:?}");
        }
    }
}
