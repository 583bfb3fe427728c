//! Decides which YAML files in a project's subfolders are Tidegate's.
//!
//! Subfolders hold many files of other tools, which may share a key or two with a pipeline. So a
//! file there needs more resemblance than one at the top before its mistakes stop the project.

use super::{
    SourceFile,
    file::{Role, is_shared_file, role},
    source::text_of,
    yaml::{self, Node, Value},
};
use crate::name;

/// In ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resemblance {
    /// It is another tool's, and is skipped without a word.
    None,
    /// It is skipped, with this reason as a warning.
    Partial(&'static str),
    /// It is read as part of the project.
    Full,
}

pub fn resemblance(file: &SourceFile) -> Resemblance {
    if is_shared_file(file) {
        return Resemblance::Full;
    }
    match text_of(file, 0).ok().map(|text| (yaml::read(&text, 0), text)) {
        Some((tree, _)) if tree.complete => {
            tree.documents.iter().map(of_document).max().unwrap_or(Resemblance::None)
        }
        Some((_, text)) => of_unreadable(&text),
        // Without its NULs, UTF-16 that has no byte-order mark shows its keys too.
        None => of_unreadable(&String::from_utf8_lossy(&file.bytes).replace('\0', "")),
    }
}

fn of_document(document: &Node) -> Resemblance {
    let Value::Map(entries) = &document.value else { return Resemblance::None };
    let has_about = |key| entries.iter().any(|entry| name::suggest(&entry.key, [key]).is_some());
    let has_pools = document.entry("pools").is_some_and(|it| it.value.entries("").is_ok());
    match role(document) {
        Role::Pipeline if has_about("jobs") => Resemblance::Full,
        Role::Pipeline if has_about("schedule") => Resemblance::Partial("it has no `jobs:`"),
        Role::Shared if has_pools => Resemblance::Full,
        // Another tool's `retention` must not shorten the project's.
        Role::Shared => Resemblance::Partial("shared settings belong in tidegate.yaml"),
        Role::Pipeline | Role::Foreign => Resemblance::None,
    }
}

/// Templates are often not valid YAML, so only keys that are not indented count.
fn of_unreadable(text: &str) -> Resemblance {
    let keys = || text.split(['\n', '\r']).filter_map(|line| Some(line.split_once(':')?.0));
    let has = |key| keys().any(|found| found.trim_end().trim_matches(['"', '\'']) == key);
    match (has("pipeline"), has("schedule"), has("jobs")) {
        (true, _, true) | (_, true, true) => Resemblance::Full,
        (true, ..) => Resemblance::Partial("it is not valid YAML and has no `jobs:`"),
        _ => Resemblance::None,
    }
}
