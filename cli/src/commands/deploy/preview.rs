//! What activating a version changes, as data and in words.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use tidegate_insight::{Reader, blockers::UnopenedInput};
use tidegate_model::{
    Name, Project,
    name::family,
    project::{Action, Change, diff, diff_renamed},
};

use super::activation::Activation;
use crate::{backend::Backend, bundle::check_still_there};

const MAX_CHANGES_SHOWN: usize = 200;

#[derive(Default, Serialize)]
pub struct Applied {
    /// The version that is active afterwards, or would be.
    pub version: u32,
    pub(super) dry_run: bool,
    pub message: String,
    changes: Vec<Change>,
    cut_overs: Vec<CutOver>,
    /// In a dry run: the pipelines that a real one would need `--retire` for.
    pub(super) needs_retire: Vec<Name>,
    /// The pipelines that `run` or `serve` went without, and that are still not back.
    pub(super) missing: Vec<Name>,
    unopened_inputs: Vec<UnopenedInput>,
    /// The version is active already, and there is nothing to retire.
    #[serde(skip)]
    is_idle: bool,
}

/// The period that joins a pipeline's old schedule to its new one.
#[derive(Serialize)]
struct CutOver {
    pipeline: Name,
    period: String,
    start: String,
    end: String,
}

/// Lets the engine carry the command out on a copy, so that what is shown is what will happen.
/// The inner error is its refusal.
pub(super) fn preview(
    backend: &Backend,
    activation: &Activation,
) -> Result<Result<Applied, String>> {
    let mut reader = backend.reader()?;
    let original = reader.project().clone();
    let active = reader.version().map(|version| version.number);
    let reply = activation.suppose(backend, &mut reader)?;
    if !reply.accepted {
        return Ok(Err(reply.message));
    }
    if let Some(stack) = backend.stack().filter(|_| activation.project.is_none()) {
        backend.block_on(check_still_there(stack, backend.namespace(), reader.project()))?;
    }
    let before = original.with_pipeline_names(|name| reader.names().current(name));
    Ok(Ok(Applied {
        version: reply.version,
        is_idle: active == Some(reply.version) && activation.retire.is_empty(),
        changes: diff_renamed(&original, &before, reader.project()),
        missing: reader.missing_pipelines(),
        cut_overs: cut_overs(&before, &reader),
        unopened_inputs: backend.block_on(reader.unopened_inputs(backend))?,
        ..Applied::unchanged()
    }))
}

fn cut_overs(before: &Project, after: &Reader) -> Vec<CutOver> {
    let moved = after.project().pipelines.iter().filter(|pipeline| {
        before.pipeline(&pipeline.name).is_some_and(|old| old.schedule != pipeline.schedule)
    });
    let cut_over = |name: &Name| {
        let calendar = after.calendar(name).ok()?;
        let bridge = calendar.bridge()?;
        let start = calendar.local(bridge.start);
        let end = calendar.local(bridge.end);
        Some(CutOver { pipeline: name.clone(), period: calendar.name(bridge), start, end })
    };
    moved.filter_map(|pipeline| cut_over(&pipeline.name)).collect()
}

/// One for each change, or for each value that changes in the same way in several shards of a job.
fn lines(changes: &[Change]) -> Vec<String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for change in changes {
        let Change { action, what, pipeline, name, key, from, to } = change;
        let name = if *action == Action::Changed { family(name) } else { name };
        groups.entry((*action, what, pipeline, name, key, from, to)).or_default().push(change);
    }
    let line = |alike: &Vec<&Change>| match alike[..] {
        [first, _, ..] => {
            let name = format!("{}[{} shards]", family(&first.name), alike.len()).into();
            format!("{}\n", Change { name, ..first.clone() })
        }
        _ => format!("{}\n", alike[0]),
    };
    groups.values().map(line).collect()
}

impl Applied {
    fn unchanged() -> Self {
        Self { dry_run: true, message: "nothing was changed".into(), ..Self::default() }
    }

    /// For a stack that does not exist yet.
    pub fn first(project: &Project) -> Self {
        Self { version: 1, changes: diff(&Project::default(), project), ..Self::unchanged() }
    }

    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    pub fn changes_text(&self) -> String {
        let lines = lines(&self.changes);
        let mut text = lines[..lines.len().min(MAX_CHANGES_SHOWN)].concat();
        let more = lines.len().saturating_sub(MAX_CHANGES_SHOWN);
        if more > 0 {
            text += &format!("and {more} more; --json lists them all\n");
        }
        if self.changes.is_empty() {
            text += "No changes.\n";
        }
        for CutOver { pipeline, period, start, end } in &self.cut_overs {
            text += &format!(
                "Cut-over of {pipeline}: the period {period} lasts from {start} to {end}; earlier \
                 ones keep the old schedule, and later ones have the new.\n"
            );
        }
        text.extend(self.unopened_inputs.iter().map(|input| format!("{}.\n", input.text)));
        if !self.needs_retire.is_empty() {
            text += &format!(
                "Without `--retire={}`, or a yes at a terminal, this would be refused.\n",
                self.needs_retire.join(",")
            );
        }
        text
    }
}
