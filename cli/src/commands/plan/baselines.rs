//! `tidegate baselines`

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use tidegate_analysis::forecast::Status;
use tidegate_engine::Command;
use tidegate_insight::{
    Reader,
    baselines::{Event, EventKind, Instance},
    forecast::WhatIf,
};
use tidegate_model::{Instant, Name};

use super::Chosen;
use crate::{
    backend::{Backend, Target},
    baseline_status::{BaselineStatus, clock},
    output::{Exit, Output},
    words::{one_line, prefixed, relative, seconds, section},
};

const ROWS_SHOWN: usize = 25;
const EVENTS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// PIPELINE or PIPELINE.BASELINE [default: all]
    name: Option<String>,
    /// How many past periods of each baseline make up its record
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(..=10_000))]
    last: u32,
    /// List every error and slow event of those periods
    #[arg(long)]
    events: bool,
    /// Acknowledge the baseline's open incidents: only a real miss and the end are then sent
    #[arg(long, alias = "acknowledge", requires = "name", conflicts_with_all = ["events", "last"])]
    ack: bool,
    /// With --ack: only this period's incident
    #[arg(long, value_name = "P", requires = "ack")]
    period: Option<String>,
    /// With --ack: a note for the record
    #[arg(long, value_name = "TEXT", requires = "ack", value_parser = crate::flags::reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Listing {
    /// The unfinished ones by deadline, and then the past ones, newest first.
    baselines: Vec<BaselineStatus>,
    records: Vec<Record>,
    /// Newest first.
    events: Vec<EventRow>,
}

/// Of the periods whose outcome is known.
#[derive(Serialize)]
struct Record {
    pipeline: Name,
    baseline: Name,
    periods: usize,
    on_time: usize,
    median_margin_s: Option<f64>,
}

#[derive(Serialize)]
struct EventRow {
    at: Instant,
    kind: EventKind,
    pipeline: Name,
    baseline: Name,
    period: String,
    job: String,
    text: String,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let backend = args.target.open()?;
    let mut reader = backend.applied_reader()?;
    let chosen = Chosen::read(&reader, args.name.as_deref())?;
    if args.ack {
        return acknowledge(&args, chosen, &backend, &reader, output);
    }
    let mut forecasts = backend.block_on(reader.forecast(&backend, &WhatIf::default()))?.baselines;
    forecasts.retain(|forecast| chosen.has(&forecast.instance));
    let settled = settled(&backend, &mut reader, &chosen, args.last as usize)?;

    let ahead = forecasts.iter().map(|forecast| BaselineStatus::forecast(&reader, forecast));
    let instances: Vec<_> =
        ahead.chain(settled.iter().map(|each| BaselineStatus::settled(&reader, each))).collect();
    let all = forecasts.iter().map(|forecast| &forecast.instance).chain(&settled);
    let mut events: Vec<_> = all
        .flat_map(|each| each.events.iter().map(|event| event_row(&reader, each, event)))
        .collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.at));
    let listing = Listing { records: records(&instances), baselines: instances, events };
    output.finish(&listing, || prose(&listing, &reader, args.events))
}

fn acknowledge(
    args: &Args,
    chosen: Chosen,
    backend: &Backend,
    reader: &Reader,
    output: Output,
) -> Result<Exit> {
    let (pipeline, baseline) = chosen
        .pipeline
        .zip(chosen.baseline)
        .context("--ack takes one baseline, as PIPELINE.BASELINE")?;
    let calendar = reader.calendar(&pipeline)?;
    let period =
        args.period.as_ref().map(|text| calendar.parse_period(text, reader.now())).transpose()?;
    let command =
        Command::Acknowledge { pipeline, baseline, start: period.map(|period| period.start) };
    let message = backend.submit(command, args.reason.clone())?.message;
    output
        .finish(&serde_json::json!({ "done": true, "message": message }), || format!("{message}."))
}

/// Newest first.
fn settled(
    backend: &Backend,
    reader: &mut Reader,
    chosen: &Chosen,
    periods: usize,
) -> Result<Vec<Instance>> {
    let mut settled = Vec::new();
    for pipeline in
        reader.project().clone().pipelines.iter().filter(|each| chosen.has_pipeline(&each.name))
    {
        let limit = periods * pipeline.baselines.len();
        if limit > 0 {
            settled.extend(backend.block_on(reader.settled_instances(
                backend,
                &pipeline.name,
                limit,
            ))?);
        }
    }
    settled.retain(|instance| chosen.has(instance));
    settled.sort_by_key(|instance| std::cmp::Reverse(instance.due));
    Ok(settled)
}

fn event_row(reader: &Reader, instance: &Instance, event: &Event) -> EventRow {
    EventRow {
        at: event.at,
        kind: event.kind,
        pipeline: instance.pipeline.clone(),
        baseline: instance.baseline.clone(),
        period: reader.period_name(&instance.run()),
        job: event.job.name_from(&instance.pipeline),
        text: event.text.clone(),
    }
}

fn records(instances: &[BaselineStatus]) -> Vec<Record> {
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for each in instances.iter().filter(|each| !each.predicted) {
        known.entry((&each.pipeline, &each.baseline)).or_default().push(each);
    }
    let record = |((pipeline, baseline), known): ((&Name, &Name), Vec<&BaselineStatus>)| {
        let mut margins: Vec<_> =
            known.iter().filter_map(|each| Some(each.alert_at - each.finished_at?)).collect();
        margins.sort_unstable();
        Record {
            pipeline: pipeline.clone(),
            baseline: baseline.clone(),
            periods: known.len(),
            on_time: known.iter().filter(|each| each.status != Status::Breached).count(),
            median_margin_s: margins.get(margins.len() / 2).map(|margin| margin.as_seconds_f64()),
        }
    };
    known.into_iter().map(record).collect()
}

fn prose(listing: &Listing, reader: &Reader, all_events: bool) -> String {
    let event = |row: &EventRow| {
        let name = format!("{}.{}", row.pipeline, row.baseline);
        vec![relative(row.at, reader.now()), row.kind.as_str().into(), name, one_line(&row.text)]
    };
    let events = listing.events.iter().map(event);
    if all_events {
        let text = section("Events", events, usize::MAX);
        return if text.is_empty() {
            "There is no error or slow event in these periods.".into()
        } else {
            text
        };
    }
    if listing.baselines.is_empty() {
        return "No baseline has a period ahead or on record. `baselines:` in a pipeline file declares one.".into();
    }
    let (ahead, past): (Vec<_>, Vec<_>) =
        listing.baselines.iter().partition(|each| each.outlook.is_some());
    let trouble = |each: &&BaselineStatus| {
        let outlook = each.outlook.as_ref()?;
        Some(vec![outlook.cause.clone()?, outlook.command.clone()?])
    };
    let mut troubles: Vec<_> = ahead.iter().filter_map(trouble).collect();
    troubles.dedup();
    let row = |each| row(each, reader);
    [
        section("Unfinished", ahead.into_iter().map(row), ROWS_SHOWN),
        section("At fault", troubles, EVENTS_SHOWN),
        section("Past", past.into_iter().map(row), ROWS_SHOWN),
        section("On-time record", listing.records.iter().map(record_row), ROWS_SHOWN),
        section("Events", events, EVENTS_SHOWN),
    ]
    .concat()
    .trim_end()
    .into()
}

fn row(baseline: &BaselineStatus, reader: &Reader) -> Vec<String> {
    let time = |at| clock(reader, &baseline.pipeline, at, baseline.due);
    let finish = match (&baseline.outlook, baseline.finished_at) {
        (_, Some(at)) => format!("done {}", time(at)),
        (Some(outlook), _) => outlook.expected_finish.map_or("stuck".into(), |at| {
            format!("expected {} ({:.0}% in time)", time(at), outlook.chance * 100.0)
        }),
        _ => "not done".into(),
    };
    let incident = match (baseline.incident_state, &baseline.acknowledged_by) {
        (Some("acknowledged"), Some(actor)) => format!("acknowledged by {}", one_line(actor)),
        (state, _) => prefixed("incident ", state),
    };
    let due = format!("due {}", clock(reader, &baseline.pipeline, baseline.due, reader.now()));
    let margin = format!("margin {}", baseline.margin());
    vec![
        baseline.name(),
        baseline.period.clone(),
        baseline.verdict().into(),
        due,
        finish,
        margin,
        incident,
    ]
}

fn record_row(record: &Record) -> Vec<String> {
    vec![
        format!("{}.{}", record.pipeline, record.baseline),
        format!("{} of {} on time", record.on_time, record.periods),
        prefixed("median margin ", record.median_margin_s.map(seconds)),
    ]
}
