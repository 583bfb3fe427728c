//! `tidegate periods`: lists each pipeline's coming periods.

use std::{collections::BTreeMap, iter};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tidegate_model::{Calendar, Instant, Name, Period, Pipeline};

use super::Selection;
use crate::output::{Exit, Output, table};

const MAX_LISTED_PERIODS: usize = 500_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// List periods that end after this; without an offset it is read in each pipeline's zone
    /// [default: now]
    #[arg(long, value_name = "INSTANT")]
    from: Option<String>,
    /// How many periods of each pipeline
    #[arg(long, value_name = "N", default_value_t = 5)]
    count: usize,
}

#[derive(Serialize)]
struct Listing {
    periods: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    pipeline: Name,
    period: String,
    start: String,
    end: String,
    opens: String,
    /// When each baseline is due.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    baselines: BTreeMap<Name, String>,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let project = args.selection.load()?;
    let pipelines = args.selection.of(&project)?;
    let per_period: usize = pipelines.iter().map(|it| it.baselines.len().max(1)).sum();
    ensure!(
        args.count.saturating_mul(per_period) <= MAX_LISTED_PERIODS,
        "the list exceeds the limit of {MAX_LISTED_PERIODS} periods and deadlines; lower --count"
    );
    let now = tidegate_local::now();
    let mut periods = Vec::new();
    for pipeline in pipelines {
        periods.extend(rows(pipeline, &args, now)?);
    }
    let listing = Listing { periods };
    output.finish(&listing, || prose(&listing.periods))
}

fn rows(pipeline: &Pipeline, args: &Args, now: Instant) -> Result<Vec<Row>> {
    let calendar = Calendar::new(pipeline.schedule.clone());
    let from = match &args.from {
        Some(text) if !text.eq_ignore_ascii_case("now") => match text.parse() {
            Ok(instant) => instant,
            Err(_) => calendar.parse_span(text, now).context("cannot read --from")?.0,
        },
        _ => now,
    };
    let first = calendar.first_ending_after(from.max(pipeline.since.unwrap_or(from)));
    // At the end of the years that the calendar covers, `next` stops advancing.
    let next = |period: &Period| Some(calendar.next(*period)).filter(|next| next.end > period.end);
    let row = |period: Period| Row {
        pipeline: pipeline.name.clone(),
        period: calendar.name(period),
        start: calendar.local(period.start),
        end: calendar.local(period.end),
        opens: calendar.local(pipeline.opens(period)),
        baselines: (pipeline.baselines.iter())
            .map(|it| (it.name.clone(), calendar.local(pipeline.when(it.by, &calendar, period))))
            .collect(),
    };
    Ok(iter::successors((first.end > from).then_some(first), next)
        .take(args.count)
        .map(row)
        .collect())
}

fn prose(rows: &[Row]) -> String {
    let last = if rows.iter().any(|row| !row.baselines.is_empty()) { "BASELINES DUE" } else { "" };
    let header = ["PIPELINE", "PERIOD", "START", "END", "OPENS", last].map(String::from);
    let cells = |row: &Row| {
        let due = Vec::from_iter(row.baselines.iter().map(|(name, due)| format!("{name} {due}")));
        [&*row.pipeline, &row.period, &row.start, &row.end, &row.opens, &due.join(", ")]
            .map(String::from)
    };
    table(iter::once(header).chain(rows.iter().map(cells)).map(Into::into))
}
