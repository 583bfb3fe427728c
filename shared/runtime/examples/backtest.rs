//! How well the forecast predicts a run's length at the moment that it opens.
//!
//! `cargo run --release -p tidegate-runtime --example backtest -- FOLDER [NIGHTS]`
//!
//! Each YAML file in FOLDER is one project, whose estimates are taken as the true mean runtimes.
//! Every night each job takes that times lognormal noise. The forecast sees only the 30 nights
//! before, through the engine's own history, and the night itself is played by the dispatcher.

use std::{collections::BTreeMap, f64::consts::TAU, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use tidegate_analysis::{
    cost::Runtimes,
    forecast::{Effort, Forecast, Player, Runtime, Target},
};
use tidegate_insight::simulate::SimulationPlan;
use tidegate_model::{
    Calendar, Instant, Millis, Name, Project, limits::DEFAULT_POOL, project::parse_str,
};
use tidegate_store::RunId;

const SIGMA: f64 = 0.3;
const NIGHTS_OF_HISTORY: i64 = 30;
const FIRST_NIGHT: Instant = Instant(1_780_272_000_000);

/// Errors are shares of the night's real length.
#[derive(Clone, Copy)]
struct Night {
    error: f64,
    plain_error: f64,
    within_p90: bool,
    /// The work per slot is more than the longest path.
    scarce: bool,
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().context("usage: backtest FOLDER [NIGHTS]")?;
    let nights =
        arguments.next().map_or(Ok(40), |nights| nights.parse()).context("NIGHTS is a number")?;
    let entries = fs::read_dir(&folder).with_context(|| format!("cannot read {folder}"))?;
    let mut files: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml"));
    files.sort();
    ensure!(!files.is_empty() && nights > 0, "there must be a YAML file in {folder}, and a night");

    println!("{:<44} {:>6} {:>8} {:>8} {:>8}", "", "nights", "forecast", "plain", "in p90");
    let mut all = BTreeMap::<u32, Vec<Night>>::new();
    for (file, seed) in files.iter().zip(0..) {
        for slots in [4, 8] {
            let tested = backtest(
                &read(file, slots)?,
                nights,
                &mut Rng::with_seed(seed << 8 | u64::from(slots)),
            )?;
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            report(&format!("{name}, {slots} slots"), &tested);
            all.entry(slots).or_default().extend(tested);
        }
    }
    println!();
    all.iter().for_each(|(slots, nights)| report(&format!("all on {slots} slots"), nights));
    let all: Vec<_> = all.into_values().flatten().collect();
    let (scarce, ample): (Vec<_>, Vec<_>) = all.iter().partition(|night| night.scarce);
    report("slots are scarce", &scarce);
    report("slots are ample", &ample);
    report("all", &all);
    Ok(())
}

fn read(file: &Path, slots: u32) -> Result<Project> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut project =
        parse_str(&text).map_err(|problems| anyhow!("{}: {}", file.display(), problems[0]))?;
    project.pools.entry(DEFAULT_POOL.into()).and_modify(|pool| pool.slots = slots);
    Ok(project)
}

fn backtest(project: &Project, nights: i64, rng: &mut Rng) -> Result<Vec<Night>> {
    let mut history = BTreeMap::<Name, Runtimes>::new();
    let mut tested = Vec::new();
    for night in 0..NIGHTS_OF_HISTORY + nights {
        let now = FIRST_NIGHT + Millis::days(night);
        let mut lengths = BTreeMap::new();
        for pipeline in &project.pipelines {
            for job in &pipeline.jobs {
                let mean = job.estimate.with_context(|| format!("{} has no estimate", job.name))?;
                lengths.insert((&pipeline.name, &job.name), noisy(mean, rng));
            }
        }
        if night >= NIGHTS_OF_HISTORY {
            tested.push(test_night(project, &history, &lengths, now)?);
        }
        for pipeline in &project.pipelines {
            let runtimes = history.entry(pipeline.name.clone()).or_default();
            for job in &pipeline.jobs {
                runtimes
                    .history_mut(job)
                    .successes
                    .record(now, lengths[&(&pipeline.name, &job.name)]);
            }
        }
    }
    Ok(tested)
}

/// Drawn here and not by the forecast's own code, so that a fault there cannot cancel out.
fn noisy(mean: Millis, rng: &mut Rng) -> Millis {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    Millis::from_seconds_f64(mean.as_seconds_f64() * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp())
}

fn test_night(
    project: &Project,
    history: &BTreeMap<Name, Runtimes>,
    lengths: &BTreeMap<(&Name, &Name), Millis>,
    now: Instant,
) -> Result<Night> {
    let runs = project.pipelines.iter().map(|pipeline| {
        RunId::new(
            &pipeline.name,
            Calendar::new(pipeline.schedule.clone()).last_ended_by(now).start,
        )
    });
    let mut workload =
        SimulationPlan::new(project, &runs.collect::<Vec<_>>(), history, now)?.workload;
    let opened = workload.now;
    let slots = workload.pools[DEFAULT_POOL].slots;
    let target = Target { tasks: workload.jobs().map(|(task, _)| task).collect(), due: opened };
    // With the scheduler's own effort, which is what alerts are made from.
    let outlook =
        Forecast::new(&Player::new(&workload), std::slice::from_ref(&target), Effort::QUICK)
            .outlooks
            .remove(0);
    let plain = outlook.scope.plain_finish(&workload);
    let work: Millis = workload.tasks().map(|(_, task)| task.runtime.mean).sum();

    for task in workload.tasks_mut() {
        if let Some(job) = &task.job {
            task.runtime = Runtime::fixed(lengths[&(&job.pipeline, &job.job)]);
        }
    }
    let real = Player::new(&workload).typical().finish(&target.tasks, opened);
    let ((real, expected), p90) =
        real.zip(outlook.expected).zip(outlook.p90).context("a job can never start")?;
    let error =
        |guess: Instant| (guess - real).as_seconds_f64().abs() / (real - opened).as_seconds_f64();
    Ok(Night {
        error: error(expected),
        plain_error: error(plain),
        within_p90: real <= p90,
        scarce: work.as_seconds_f64() / f64::from(slots) > (plain - opened).as_seconds_f64(),
    })
}

/// Prints the median errors, and the share of nights that ended by their p90.
fn report(name: &str, nights: &[Night]) {
    if nights.is_empty() {
        return;
    }
    let median = |error: fn(&Night) -> f64| {
        let mut errors: Vec<_> = nights.iter().map(error).collect();
        errors.sort_by(f64::total_cmp);
        errors[errors.len() / 2] * 100.0
    };
    let covered =
        nights.iter().filter(|night| night.within_p90).count() as f64 / nights.len() as f64 * 100.0;
    let error = median(|night| night.error);
    let plain = median(|night| night.plain_error);
    println!("{name:<44} {:>6} {error:>7.1}% {plain:>7.1}% {covered:>7.1}%", nights.len());
}
