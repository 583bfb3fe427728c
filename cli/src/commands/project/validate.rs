//! `tidegate validate`: reports every mistake in a project's files.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tidegate_insight::{Reader, blockers::UnopenedInput};
use tidegate_model::{Pipeline, Project, limits::DEFAULT_NAMESPACE};
use tidegate_store::memory::{MemoryStore, at_once};

use crate::{
    output::{Exit, Output, note, table},
    project,
    words::count,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: project::Vars,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let parsed = match project::parse(&args.path, &args.vars)? {
        Ok(parsed) => parsed,
        Err(problems) => {
            note(format_args!("Found {}.", count(problems.len(), "mistake")));
            let report = json!({ "valid": false, "problems": problems, "warnings": [], "pipelines": [], "unopened_inputs": [] });
            output.result(&report, String::new)?;
            return Ok(Exit::Unfinished);
        }
    };
    crate::paging::describe(&parsed.project.paging);
    let pipelines = &parsed.project.pipelines;
    let summaries: Vec<_> = pipelines
        .iter()
        .map(|each| json!({ "pipeline": each.name, "schedule": each.schedule.to_string(), "jobs": each.jobs.len(), "edges": each.edge_count() }))
        .collect();
    let unopened = unopened_at_first_apply(&parsed.project)?;
    for input in &unopened {
        note(format_args!("note: if this project is first applied now, {}.", input.text));
    }
    let report = json!({ "valid": true, "problems": [], "warnings": parsed.warnings, "pipelines": summaries, "unopened_inputs": unopened });
    output.finish(&report, || {
        let rows = pipelines.iter().map(|pipeline| row(pipeline));
        format!("{}Valid: {}.", table(rows), count(pipelines.len(), "pipeline"))
    })
}

/// `validate` reads no state, so it applies the project to an empty one.
fn unopened_at_first_apply(project: &Project) -> Result<Vec<UnopenedInput>> {
    let store = MemoryStore::default();
    let mut reader =
        at_once(Reader::open(&store, DEFAULT_NAMESPACE, false, tidegate_local::now()))?;
    at_once(reader.suppose_applied(&store, project, true))?;
    Ok(at_once(reader.unopened_inputs(&store))?)
}

fn row(pipeline: &Pipeline) -> Vec<String> {
    let manual = if pipeline.manual { ", manual" } else { "" };
    vec![
        pipeline.name.to_string(),
        format!("{}{manual}", pipeline.schedule),
        count(pipeline.jobs.len(), "job"),
        count(pipeline.edge_count(), "edge"),
    ]
}
