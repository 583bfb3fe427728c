//! Works out which pipelines a version renames.

use std::{collections::BTreeMap, sync::Arc};

use tidegate_analysis::graph::Outline;
use tidegate_model::Name;
use tidegate_store::Manifest;

use super::Engine;

/// The new name of each pipeline that gets one, by its current name.
pub(super) type Renames = BTreeMap<Name, Name>;

impl Engine {
    /// A pipeline of the version continues the one that has had its name, or one in its
    /// `renamed_from`. So a version from before a rename takes the pipeline back to its old name.
    pub(super) fn renames_in(
        &self,
        manifest: &Manifest,
        outlines: &[Arc<Outline>],
    ) -> Result<Renames, String> {
        let mut new_names = Renames::new();
        for ((name, _), outline) in manifest.pipelines.iter().zip(outlines) {
            let Some(old) = self.predecessor(name, &outline.renamed_from)? else { continue };
            if let Some(other) = new_names.insert(old.clone(), name.clone()) {
                return Err(format!(
                    "`{other}` and `{name}` are both names of the pipeline that is now called \
                     `{old}`, and a history can belong to only one pipeline; give the new pipeline \
                     a name that has not been used"
                ));
            }
        }
        new_names.retain(|old, new| old != new);
        Ok(new_names)
    }

    fn predecessor(&self, name: &Name, renamed_from: &[Name]) -> Result<Option<Name>, String> {
        let names = renamed_from.iter().chain([name]).map(|name| self.state.current_name(name));
        let mut known: Vec<_> = names.filter(|name| self.state.pipelines.contains(name)).collect();
        known.sort_by_key(|it| {
            (self.state.pipelines[it].progress.created_at, it == name, it.clone())
        });
        known.dedup();
        match &known[..] {
            [] | [_] => Ok(known.pop()),
            // The new name was first applied without `renamed_from`, and nothing came of that yet.
            [old, new] if new == name && self.has_no_history(new) => Ok(Some(old.clone())),
            [first, second, ..] => Err(format!(
                "`{name}` cannot continue both `{first}` and `{second}`, as each has a history of \
                 its own; remove `renamed_from`, or to keep only that of `{first}`, choose a name \
                 that has not been used, with `renamed_from: {first}`"
            )),
        }
    }

    fn has_no_history(&self, pipeline: &Name) -> bool {
        self.state.pipelines[pipeline].progress.reach.is_none()
            && self.state.sources.states_of(pipeline).next().is_none()
    }
}
