//! `tidegate validate`: reports every mistake in a project's files.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tidegate_model::{Pipeline, project::parse};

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
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let files = project::read_files(&args.path)?;
    let outcome = parse(&files);
    project::show(&outcome, &files);
    let parsed = match outcome {
        Ok(parsed) => parsed,
        Err(problems) => {
            note(format_args!("Found {}.", count(problems.len(), "mistake")));
            let report =
                json!({ "valid": false, "problems": problems, "warnings": [], "pipelines": [] });
            output.result(&report, String::new)?;
            return Ok(Exit::Unfinished);
        }
    };
    let pipelines = &parsed.project.pipelines;
    let summaries: Vec<_> = pipelines
        .iter()
        .map(|each| json!({ "pipeline": each.name, "schedule": each.schedule.to_string(), "jobs": each.jobs.len(), "edges": each.edge_count() }))
        .collect();
    let report = json!({ "valid": true, "problems": [], "warnings": parsed.warnings, "pipelines": summaries });
    output.finish(&report, || {
        let rows = pipelines.iter().map(|pipeline| row(pipeline));
        format!("{}Valid: {}.", table(rows), count(pipelines.len(), "pipeline"))
    })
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
