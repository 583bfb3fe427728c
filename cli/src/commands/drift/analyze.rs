//! `tidegate analyze`: reports each pipeline's λ, its critical cycle and what would lower it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde::Serialize;
use tidegate_analysis::drift::{Analysis, Options, Report, Scenario, Statistic, Verdict, WhatIf};
use tidegate_model::Millis;

use super::{definitions::Definitions, durations, prose, what_if};
use crate::{
    flags::Slots,
    output::{Exit, Output, printable},
    project,
};

#[derive(clap::Args)]
pub struct Args {
    /// A project, or an Airflow, dbt or AWS Data Pipeline source
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: project::Vars,
    /// Report on this pipeline only
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Judge against a period of this length instead of the schedule's
    #[arg(long, value_name = "DURATION", value_parser = period)]
    period: Option<Millis>,
    /// Try a change: JOB=45m, JOB=+20m, JOB=50%, 'drop-edge=UPSTREAM->JOB' or allow-overlap=PIPELINE.
    /// May be repeated
    #[arg(long, value_name = "CHANGE", value_parser = what_if::parse)]
    what_if: Vec<what_if::Typed>,
    /// The seed for sampling durations in the "bad week" figures
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    slots: Slots,
    #[command(flatten)]
    durations: durations::Args,
}

fn period(text: &str) -> Result<Millis, String> {
    match text.parse::<Millis>() {
        Ok(period) if period > Millis::ZERO => Ok(period),
        Ok(_) => Err("a period must be longer than zero".into()),
        Err(error) => Err(error.to_string()),
    }
}

#[derive(Serialize)]
struct Document {
    pipelines: Vec<Report>,
    statistic: Statistic,
    what_if: Vec<WhatIfResult>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct WhatIfResult {
    changes: Vec<String>,
    #[serde(flatten)]
    scenario: Scenario,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let mut definitions = Definitions::load(&args.path, &args.vars, args.durations.importer())?;
    args.slots.resize(&mut definitions.project)?;
    let project = &definitions.project;
    if let Some(wanted) = &args.pipeline {
        project::pipeline(project, wanted)?;
    }
    let options = Options { period: args.period, seed: args.seed };
    let mut durations = args.durations.open()?;
    let analysis = durations.analyze(project, options)?;
    let what_if = try_changes(&analysis, &args.what_if)?;
    let mut pipelines = analysis.report();
    pipelines.retain(|report| args.pipeline.as_deref().is_none_or(|name| report.pipeline == name));
    definitions.cite(pipelines.iter_mut().flat_map(Report::edges_mut));
    durations.name_versions(pipelines.iter_mut())?;
    // A delay per run means nothing against a period that the runs did not have.
    if args.period.is_none() {
        durations.observe(project, &mut pipelines)?;
    }
    let notes = definitions.notes.into_iter().chain(durations.note(pipelines.iter())).collect();
    let document = Document { pipelines, statistic: durations.statistic, what_if, notes };
    output.finish(&document, || printable(&document.prose()))
}

/// Each change alone, and then, if there are several, all of them together.
fn try_changes(analysis: &Analysis, typed: &[what_if::Typed]) -> Result<Vec<WhatIfResult>> {
    let attempt = |typed: &[what_if::Typed]| {
        let changes: Vec<WhatIf> = typed.iter().map(|one| one.change.clone()).collect();
        let scenario = analysis.what_if(&changes).map_err(|error| anyhow!("--what-if: {error}"))?;
        Ok(WhatIfResult { changes: typed.iter().map(|one| one.text.clone()).collect(), scenario })
    };
    typed.chunks(1).chain((typed.len() > 1).then_some(typed)).map(attempt).collect()
}

impl Document {
    fn prose(&self) -> String {
        let mut reports: Vec<_> = self.pipelines.iter().collect();
        reports.sort_by_key(|r| (r.verdict != Verdict::Unstable, r.verdict != Verdict::Stable));
        let reports = reports.into_iter().map(|report| prose::report(report, self.statistic));
        let tried = self.what_if.iter().map(|one| prose::scenario(&one.changes, &one.scenario));
        let notes = (!self.notes.is_empty()).then(|| self.notes.join("\n"));
        reports.chain(tried).chain(notes).collect::<Vec<_>>().join("\n\n")
    }
}
