//! Bounds the size of a file with its aliases, variables and defaults written out.

use std::collections::BTreeMap;

use super::{
    problem::{At, Problems},
    yaml::{Node, Size, Value},
};

/// What each file holds so far, by its number.
#[derive(Default)]
pub(super) struct Growth(BTreeMap<u32, Size>);

impl Growth {
    pub fn begin(&mut self, file: u32, size: Size) {
        self.0.insert(file, size);
    }

    /// Counts one more copy of `node` in the file of `at`. False past a limit, which is reported once.
    pub fn copy(&mut self, node: &Node, at: At, problems: &mut Problems) -> bool {
        let size = self.0.entry(at.file).or_default();
        if size.exceeded_limit().is_some() {
            return false;
        }
        add(size, node);
        let Some(limit) = size.exceeded_limit() else { return true };
        let message = format!(
            "the file exceeds the limit of {limit}, counting what `vars` and `defaults` add"
        );
        problems.error(at.mistake(message));
        false
    }
}

fn add(size: &mut Size, node: &Node) {
    size.values += 1;
    match &node.value {
        Value::Scalar { text, .. } => size.bytes += text.len(),
        Value::List(items) => items.iter().for_each(|item| add(size, item)),
        Value::Map(entries) => {
            for entry in entries.iter() {
                size.values += 1;
                size.bytes += entry.key.len();
                add(size, &entry.value);
            }
        }
    }
}
