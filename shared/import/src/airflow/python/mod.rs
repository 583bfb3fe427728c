//! Reads DAG files without running them.
//!
//! The reader follows the syntax tree with values of its own: literals, lists, functions, and
//! Airflow's DAGs, groups and tasks. Everything else is `Unknown`. Where an unknown value could
//! shape a DAG, the line is noted and nothing is made up. No call ever leaves the reader.

mod builtins;
mod calls;
mod doubt;
mod export;
mod expressions;
mod graph;
mod library;
mod links;
mod modules;
mod operators;
mod reader;
mod statements;
mod strings;
mod syntax;
mod taskflow;
mod value;

use std::{path::Path, thread};

use super::dag::Dag;
use crate::{
    files::SourceFile,
    limits::MAX_PYTHON_BYTES,
    place::{Note, Place, Result},
};

/// Enough for the deepest tree that the limits let through. Only what is used is ever allocated.
const STACK_BYTES: usize = 256 << 20;

/// Airflow's own test for a file that is worth parsing.
pub fn may_define_dags(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("airflow") && (text.contains("dag") || text.contains("asset"))
}

/// The DAGs of a file, which may import other files under `root`.
pub fn read_file(file: &SourceFile, root: &Path, notes: &mut Vec<Note>) -> Result<Vec<Dag>> {
    let text = file.text(MAX_PYTHON_BYTES)?;
    let lower_case = text.to_lowercase();
    // Wider than Airflow's test, for files that leave the import of Airflow to a factory.
    if !lower_case.contains("dag") && !lower_case.contains("airflow") {
        return Ok(Vec::new());
    }
    read_text(&text, &file.place, &[root, file.path.parent().unwrap_or(root)], notes)
}

/// `folders` are searched for imported modules: the root first, and the file's own folder last.
pub fn read_text(
    text: &str,
    place: &Place,
    folders: &[&Path],
    notes: &mut Vec<Note>,
) -> Result<Vec<Dag>> {
    let read = || {
        let mut reader = reader::Reader::new(text, place, folders);
        if let statements::Flow::Raise = reader.block(&syntax::parse(text, place)?.body) {
            reader.gap(None, place, "the file raises an error, so it was not read to its end");
        }
        reader.export(notes)
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read);
        let thread = thread.map_err(|error| place.error(format!("cannot be read: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
