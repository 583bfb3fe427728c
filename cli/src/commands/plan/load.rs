//! `tidegate load`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use tidegate_analysis::{
    graph::Graph,
    load::{Collision, Load, Offset, PoolLoad, load},
};
use tidegate_model::{Instant, Millis, Name};

use super::{history, list};
use crate::{
    backend::Target,
    flags::Slots,
    output::{Exit, Output, table},
    project::Vars,
};

const CHART_COLUMNS: usize = 72;
const LEVELS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file, or a folder of them
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    vars: Vars,
    #[command(flatten)]
    slots: Slots,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let project = args.slots.load(&args.path, &args.vars)?.project;
    let runtimes = history(&args.target, &project)?;
    let now = tidegate_local::now();
    let graph = Graph::new(&project);

    let cost = |node| {
        let pipeline = &graph.pipelines[graph.locate(node).0].name;
        super::volume_of(&runtimes, pipeline, graph.job(node), now)
    };
    let midnight = Instant(now.0 - now.0.rem_euclid(Millis::days(1).0));
    let load = load(&project, &graph, &cost, midnight + Millis::days(1));
    output.finish(&document(&load), || prose(&load))
}

fn document(load: &Load) -> Value {
    let peak = |collision: &Collision| {
        json!({
            "pipelines": collision.pipelines,
            "demand": collision.demand,
            "first_at": collision.first_at,
            "times_per_cycle": collision.times,
            "every_s": collision.every.map(Millis::as_seconds_f64),
        })
    };
    let pool = |pool: &PoolLoad| {
        json!({
            "pool": pool.pool,
            "slots": pool.slots,
            "mean_demand": pool.mean,
            "peak_demand": pool.peak,
            "peak_demand_with_offsets": pool.peak_with_offsets,
            "peaks": Vec::from_iter(pool.collisions.iter().map(peak)),
        })
    };
    let offset = |offset: &Offset| {
        json!({
            "pipeline": offset.pipeline,
            "later_by_s": offset.later_by.as_seconds_f64(),
            "start_after": offset.start_after.to_string(),
        })
    };
    json!({
        "from": load.from,
        "cycle_s": load.cycle.as_seconds_f64(),
        "repeats": load.repeats,
        "resolution_s": load.resolution.as_seconds_f64(),
        "pools": Vec::from_iter(load.pools.iter().map(pool)),
        "offsets": Vec::from_iter(load.offsets.iter().map(offset)),
    })
}

fn prose(load: &Load) -> String {
    let used: Vec<_> = load.pools.iter().filter(|pool| pool.peak > 0).collect();
    if used.is_empty() {
        return "No job that takes a slot runs on a schedule.".into();
    }
    let mut text = match load.repeats {
        true => format!("The schedules repeat every {}.\n", often(load.cycle)),
        false => format!("The schedules do not repeat within {}, which were played.\n", load.cycle),
    };
    for pool in &used {
        text += &pool_prose(pool, load);
    }
    if load.offsets.is_empty() {
        let collides = used.iter().any(|pool| !pool.collisions.is_empty());
        return text + if collides { "\nNo offset was found that lowers a peak." } else { "" };
    }
    let lowered = used.iter().filter(|pool| pool.peak_with_offsets < pool.peak);
    let lowered = lowered
        .map(|pool| format!("{} from {} to {}", pool.pool, pool.peak, pool.peak_with_offsets));
    let row = |offset: &Offset| {
        let setting = format!("start_after: {}", offset.start_after);
        vec![format!("  {}", offset.pipeline), setting, format!("({} later)", offset.later_by)]
    };
    text += &format!("\nThese offsets lower the peak of {}:\n", list(lowered));
    text + &table(load.offsets.iter().map(row))
}

fn pool_prose(pool: &PoolLoad, load: &Load) -> String {
    let PoolLoad { pool: name, slots, mean, peak, .. } = pool;
    let over = if peak > slots { ", so jobs wait" } else { "" };
    let mut text = format!(
        "\nPool {name}, of size {slots}: demand is {mean:.2} on average and {peak} at its peak{over}.\n  {}\n",
        chart(pool)
    );
    for collision in &pool.collisions {
        let when = match (collision.every, collision.times) {
            (Some(every), _) => format!("every {}", often(every)),
            (None, 1) => format!("once in {}", often(load.cycle)),
            (None, times) => format!("{times} times in {}", often(load.cycle)),
        };
        let pipelines = list(collision.pipelines.iter().map(Name::to_string));
        let demand = collision.demand;
        let at = collision.first_at;
        text += &format!("  {pipelines} collide {when}, and want {demand} slots (as at {at})\n");
    }
    text
}

/// One cycle, each column as high as the most that is wanted within it.
fn chart(pool: &PoolLoad) -> String {
    let steps = pool.demand.len();
    let column = |column: usize| {
        let first = column * steps / CHART_COLUMNS;
        let within = &pool.demand[first..((column + 1) * steps / CHART_COLUMNS).max(first + 1)];
        let most = u64::from(within.iter().copied().max().unwrap_or(0));
        LEVELS[(most * 8).div_ceil(pool.peak.into()) as usize]
    };
    (0..CHART_COLUMNS).map(column).collect()
}

/// `90 minutes` reads better after "every" than `1h30m`.
fn often(every: Millis) -> String {
    let minutes = every.0 / Millis::minutes(1).0;
    match every == Millis::minutes(minutes) && (2..180).contains(&minutes) {
        true => format!("{minutes} minutes"),
        false => every.to_string(),
    }
}
