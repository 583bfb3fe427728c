//! `tidegate check`: refuses a change that makes drift or a baseline worse than in a git commit.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use tidegate_analysis::drift::{Gate, Options, compare};
use tidegate_local::now;
use tidegate_model::Project;

use super::{
    baselines,
    comment::{self, Findings},
    definitions::{Definitions, Earlier},
    durations,
    git::Commit,
    what_if,
};
use crate::{
    flags::Slots,
    output::{Exit, Output, printable},
    project::Vars,
};

#[derive(clap::Args)]
pub struct Args {
    /// A project, or an Airflow, dbt or AWS Data Pipeline source, in a git working tree
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: Vars,
    /// The branch, tag or commit to compare with
    #[arg(long, value_name = "GIT_REF")]
    against: String,
    /// Also refuse any new look-back
    #[arg(long)]
    fail_on_new_edge: bool,
    /// Also refuse a λ that grows by more than this
    #[arg(long, value_name = "PERCENT", value_parser = what_if::percent)]
    max_increase: Option<f64>,
    /// Write the result as Markdown, for a pull request. Nothing is posted
    #[arg(long, value_name = "FILE")]
    comment_file: Option<PathBuf>,
    #[command(flatten)]
    slots: Slots,
    #[command(flatten)]
    durations: durations::Args,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let mut definitions = Definitions::load(&args.path, &args.vars, args.durations.importer())?;
    args.slots.resize(&mut definitions.project)?;
    let mut notes = definitions.notes.clone();
    let mut earlier = earlier(&args, &definitions, &mut notes)?;
    args.slots.resize(&mut earlier)?;
    let mut durations = args.durations.open()?;
    durations.follow_renames(&definitions.project)?;
    let before = durations.analyze(&earlier, Options::default())?;
    let after = durations.analyze(&definitions.project, Options::default())?;
    let gate =
        Gate { fail_on_new_edge: args.fail_on_new_edge, max_increase_percent: args.max_increase };
    let mut pipelines = compare(&before, &after, gate);
    durations.name_versions(
        pipelines.iter_mut().flat_map(|one| one.before.iter_mut().chain([&mut one.after])),
    )?;
    definitions.cite(pipelines.iter_mut().flat_map(|one| {
        one.new_edges.iter_mut().map(|new| &mut new.edge).chain(one.after.edges_mut())
    }));
    notes.extend(durations.note(pipelines.iter().map(|one| &one.after)));
    let baselines = baselines::compare(&earlier, &definitions.project, &mut durations, now())?;
    let passed = pipelines.iter().all(|one| one.reasons.is_empty())
        && !baselines.iter().any(|one| one.refused);
    let findings = Findings { passed, against: args.against, pipelines, baselines, notes };
    if let Some(file) = &args.comment_file {
        fs::write(file, comment::markdown(&findings))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    output.result(&findings, || printable(&comment::plain(&findings)))?;
    Ok(if passed { Exit::Done } else { Exit::Refused })
}

/// A change that adds or repairs the project is judged as if all of it were new.
fn earlier(args: &Args, definitions: &Definitions, notes: &mut Vec<String>) -> Result<Project> {
    let commit = Commit::find(&args.path, &args.against)?;
    let why = match definitions.earlier(&args.path, &args.vars, &commit)? {
        Earlier::Found(project) => return Ok(project.with_names_from(&definitions.project)),
        Earlier::Invalid(problem) => {
            format!("The definitions in {} are not valid ({problem})", args.against)
        }
        Earlier::Missing => {
            format!("{} has no definitions at {}", args.against, args.path.display())
        }
    };
    notes.push(format!("{why}, so every pipeline counts as new."));
    Ok(Project::default())
}
