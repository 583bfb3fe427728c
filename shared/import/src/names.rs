//! Turns a source's ids into Tidegate names.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_model::limits::MAX_NAME_CHARS;

/// The nearest valid name. The Airflow listener has the same rule.
pub fn name(id: &str) -> String {
    let valid = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = id.chars().take(MAX_NAME_CHARS).map(valid).collect();
    if name.is_empty() || name == "all" { name + "_" } else { name }
}

/// Hands out names that differ from each other.
#[derive(Default)]
pub struct Names {
    taken: BTreeSet<String>,
    last_suffix: BTreeMap<String, usize>,
}

impl Names {
    pub fn claim(&mut self, id: &str) -> String {
        let wanted = name(id);
        let mut found = wanted.clone();
        while !self.taken.insert(found.clone()) {
            let number = self.last_suffix.entry(wanted.clone()).or_insert(1);
            *number += 1;
            let suffix = format!("_{number}");
            found =
                format!("{}{suffix}", &wanted[..wanted.len().min(MAX_NAME_CHARS - suffix.len())]);
        }
        found
    }
}

/// A name for each id. An id that is a valid name already keeps it.
pub fn assign<'a>(ids: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, String> {
    let ids: BTreeSet<_> = ids.into_iter().collect();
    let (valid, changed): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| name(id) == *id);
    let mut names = Names::default();
    valid.into_iter().chain(changed).map(|id| (id, names.claim(id))).collect()
}
