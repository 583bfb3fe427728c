//! `tidegate apply`: shows what a version changes, and activates it in one step.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;
use tidegate_engine::Command;
use tidegate_insight::{Reader, blockers::UnopenedInput};
use tidegate_model::{
    Name, Project,
    project::{Change, diff},
};
use tidegate_store::upload;

use crate::{
    backend::{Backend, Target},
    flags::Slots,
    output::{Exit, Output, printable, table},
};

const MAX_CHANGES_SHOWN: usize = 200;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// A pipeline file, or a folder of them: the whole project
    #[arg(group = "what")]
    path: Option<PathBuf>,
    /// Activate an earlier version's definitions again [default: the one before the active one]
    #[arg(long, value_name = "VERSION", group = "what", conflicts_with = "slots")]
    rollback: Option<Option<u32>>,
    /// List the versions, and change nothing
    #[arg(long, group = "what", conflicts_with = "slots")]
    list: bool,
    /// Show the changes, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    slots: Slots,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = crate::flags::reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Applied {
    /// The version that is active afterwards, or would be.
    version: u32,
    dry_run: bool,
    message: String,
    changes: Vec<Change>,
    cut_overs: Vec<CutOver>,
    unopened_inputs: Vec<UnopenedInput>,
}

/// The period that joins a pipeline's old schedule to its new one.
#[derive(Serialize)]
struct CutOver {
    pipeline: Name,
    period: String,
    start: String,
    end: String,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    // First, so that a project with a mistake touches nothing.
    let project = args.path.map(|path| args.slots.load(&path)).transpose()?;
    let mut project = project.map(|loaded| loaded.project);
    let creates = project.is_some() && !args.dry_run;
    let backend = if creates { args.target.create()? } else { args.target.open()? };
    if args.list {
        return list(&backend, output);
    }
    if let Some(project) = project.as_mut().filter(|_| backend.stack().is_some()) {
        project.paging = crate::paging::for_stack(&project.paging);
    }
    let rollback = Command::Rollback { version: args.rollback.flatten() };
    let mut applied = preview(&backend, project.as_ref(), &rollback)?;
    if !args.dry_run {
        let command = match &project {
            Some(project) => Command::Apply {
                manifest: backend.block_on(upload(&backend, project))?,
                open_periods: true,
            },
            None => rollback,
        };
        let reply = backend.submit(command, args.reason)?;
        applied =
            Applied { version: reply.version, dry_run: false, message: reply.message, ..applied };
    }
    output.finish(&applied, || applied.prose(&backend))
}

/// Lets the engine carry the command out on a copy, so that what is shown is what will happen.
fn preview(backend: &Backend, project: Option<&Project>, rollback: &Command) -> Result<Applied> {
    let mut reader = backend.reader()?;
    let before = reader.project().clone();
    let reply = match project {
        Some(project) => backend.block_on(reader.suppose_applied(backend, project, true))?,
        None => backend.block_on(reader.suppose(backend, rollback.clone()))?.0,
    };
    if !reply.accepted {
        bail!(reply.message);
    }
    Ok(Applied {
        version: reply.version,
        dry_run: true,
        message: "nothing was changed".into(),
        changes: diff(&before, reader.project()),
        cut_overs: cut_overs(&before, &reader),
        unopened_inputs: backend.block_on(reader.unopened_inputs(backend))?,
    })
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

impl Applied {
    fn prose(&self, backend: &Backend) -> String {
        let shown = self.changes.iter().take(MAX_CHANGES_SHOWN);
        let mut text: String = shown.map(|change| format!("{change}\n")).collect();
        let more = self.changes.len().saturating_sub(MAX_CHANGES_SHOWN);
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
        text += &format!("In {backend}, {}.", self.message);
        if !self.dry_run {
            text += super::idle_hint(backend);
        }
        printable(&text)
    }
}

fn list(backend: &Backend, output: Output) -> Result<Exit> {
    let versions = backend.block_on(backend.applied_reader()?.versions(backend))?;
    let mut rows = vec![["VERSION", "APPLIED", "BY", "REASON"].map(String::from).to_vec()];
    rows.extend(versions.iter().map(|version| {
        let reason = version.reason.as_deref().unwrap_or_default();
        vec![
            version.number.to_string(),
            version.applied_at.to_string(),
            printable(&version.actor),
            printable(reason),
        ]
    }));
    output.finish(&serde_json::json!({ "versions": versions }), || table(rows))
}
