//! `tidegate cost`

use std::path::PathBuf;

use anyhow::Result;
use tidegate_analysis::bill::{self, Bill, Deployment};
use tidegate_model::{Job, Kind, Pipeline};

use crate::{
    backend::Target,
    output::{Exit, Output, table},
    project,
};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Workers and consumers that poll all month [default: one each, if any job needs it]
    #[arg(long, value_name = "N")]
    pollers: Option<u16>,
    /// The table is billed per request
    #[arg(long)]
    on_demand: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let project = project::load(&args.path)?.project;
    let history = super::history(&args.target, &project)?;
    let now = tidegate_local::now();
    let cost =
        |pipeline: &Pipeline, job: &Job| super::cost_of(&history, &pipeline.name, job, now).value;
    let any = |is: fn(&Kind) -> bool| {
        project.pipelines.iter().flat_map(|each| &each.jobs).any(|job| is(&job.kind))
    };
    let needed = u32::from(any(|kind| matches!(kind, Kind::Run(_))))
        + u32::from(any(|kind| matches!(kind, Kind::Message { .. })));
    let deployment =
        Deployment { pollers: args.pollers.map_or(needed, u32::from), on_demand: args.on_demand };
    let bill = bill::estimate(&project, cost, deployment);
    output.finish(&bill, || prose(&bill))
}

fn amount(quantity: f64) -> String {
    match quantity {
        1e6.. => format!("{:.1}M", quantity / 1e6),
        1e3.. => format!("{:.0}k", quantity / 1e3),
        10.0.. => format!("{quantity:.0}"),
        _ => format!("{quantity:.2}"),
    }
}

fn prose(bill: &Bill) -> String {
    let mut rows = vec![["Service", "Item", "A month", "Free", "Bill"].map(String::from).to_vec()];
    rows.extend(bill.lines.iter().map(|line| {
        vec![
            line.service.into(),
            line.item.into(),
            amount(line.quantity),
            amount(line.free),
            format!("${:.2}", line.dollars),
        ]
    }));
    let times = bill.free_up_to_times;
    let limit = bill.first_limit;
    let room = match times {
        1.0.. => format!("It stays free up to {times:.1} times this work; then {limit} run out."),
        _ => format!(
            "It is past the free tier: {limit} run out at {:.0}% of this work.",
            times * 100.0
        ),
    };
    format!(
        "${:.2} a month for {:.0} jobs a day. {room}\n\n{}\nPast the allowances, a million such jobs cost ${:.2}.\n\
         This is a model of Tidegate's own requests at us-east-1 list prices, without the jobs themselves.\n\
         It assumes that nothing else in the account uses the allowances.",
        bill.dollars,
        bill.jobs_per_day,
        table(rows),
        bill.dollars_per_million_jobs
    )
}
