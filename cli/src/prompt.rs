//! Questions for a user at a terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;

/// With no terminal, nothing is asked and the answer is no.
pub fn agreed(question: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
