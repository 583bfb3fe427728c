//! `.airflowignore`, whose lines are regular expressions in Airflow 2 and globs in Airflow 3.

use std::path::Path;

use regex_lite::{Regex, escape};

use crate::{files::SourceFile, place::Result};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_PATTERNS: usize = 1_000;

/// The patterns of the file in `folder`, for paths relative to it.
pub fn patterns(folder: &Path) -> Result<Vec<Regex>> {
    let file = SourceFile::alone(&folder.join(".airflowignore"));
    let text = if file.path.is_file() { file.text(MAX_FILE_BYTES)? } else { String::new() };
    let lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).take(MAX_PATTERNS).filter_map(pattern).collect())
}

/// A line is a glob unless it has something that only a regular expression would.
fn pattern(line: &str) -> Option<Regex> {
    if line.contains(".*") || line.contains(['\\', '^', '$', '|', '(', '[', '+']) {
        return Regex::new(line).ok();
    }
    let glob = escape(line.trim_matches('/')).replace(r"\*\*/", "(?:.+/)?").replace(r"\*", "[^/]*");
    Regex::new(&format!("(?:^|/){}(?:/|$|\\.py$)", glob.replace(r"\?", "[^/]"))).ok()
}
