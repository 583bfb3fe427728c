//! How well the forecast predicts a run's length, at its opening and half-way through.
//!
//! `cargo run --release -p tidegate-runtime --example backtest -- FOLDER [NIGHTS]`
//!
//! Each YAML file in FOLDER is one project, whose estimates are taken as the true mean runtimes.
//! Every night each job takes that times lognormal noise of its own, times a factor that all of the
//! night's jobs share. The forecast sees only the 30 nights before, through the engine's own
//! history, and what has happened tonight. The night itself is played by the dispatcher.

use std::{collections::BTreeMap, f64::consts::TAU, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use tidegate_analysis::{
    cost::Runtimes,
    forecast::{
        Effort, Forecast, MAX_OBSERVED_JOBS, Observation, Outlook, Phase, Play, Player, Runtime,
        Target, Task, Workload, keep_costliest,
    },
};
use tidegate_insight::simulate::SimulationPlan;
use tidegate_model::{
    Calendar, Instant, Millis, Name, Project, limits::DEFAULT_POOL, project::parse_str,
};
use tidegate_store::RunId;

/// The standard deviation of the logarithm of each job's own noise.
const SIGMA: f64 = 0.3;
const NIGHTS_OF_HISTORY: i64 = 30;
const FIRST_NIGHT: Instant = Instant(1_780_272_000_000);

/// How the shared factor is drawn.
#[derive(Clone, Copy)]
enum Shared {
    /// Every night, with this standard deviation of its logarithm.
    Lognormal(f64),
    /// This value on the night that is forecast, and 1 in all of its history.
    Unforeseen(f64),
}

const CASES: [(&str, Shared); 3] = [
    ("no shared factor", Shared::Lognormal(0.0)),
    ("a shared factor with sigma 0.3", Shared::Lognormal(0.3)),
    ("a night 1.5 times as slow, unlike any before", Shared::Unforeseen(1.5)),
];

#[derive(Clone, Copy)]
struct Score {
    /// As a share of the night's real length.
    error: f64,
    within_p90: bool,
}

/// One moment's forecasts: the real one, and one that takes jobs to be independent.
#[derive(Clone, Copy)]
struct Scores {
    forecast: Score,
    independent: Score,
    plain_error: f64,
}

#[derive(Clone, Copy)]
struct Night {
    opening: Scores,
    /// At half of the length that was forecast at the opening, unless the run had ended by then.
    midway: Option<Scores>,
    /// The work per slot is more than the longest path.
    scarce: bool,
}

type Lengths<'a> = BTreeMap<(&'a Name, &'a Name), Millis>;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().context("usage: backtest FOLDER [NIGHTS]")?;
    let nights =
        arguments.next().map_or(Ok(20), |nights| nights.parse()).context("NIGHTS is a number")?;
    let entries = fs::read_dir(&folder).with_context(|| format!("cannot read {folder}"))?;
    let mut files: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml"));
    files.sort();
    ensure!(!files.is_empty() && nights > 0, "there must be a YAML file in {folder}, and a night");

    for (name, shared) in CASES {
        let mut all = Vec::new();
        for (file, seed) in files.iter().zip(0..) {
            for slots in [4, 8] {
                let mut rng = Rng::with_seed(seed << 8 | u64::from(slots));
                all.extend(backtest(&read(file, slots)?, shared, nights, &mut rng)?);
            }
        }
        println!("{name:<46} nights  forecast  in p90  independent  in p90   plain");
        let (scarce, ample): (Vec<_>, Vec<_>) = all.iter().partition(|night| night.scarce);
        for (slots, nights) in [("all", all), ("scarce slots", scarce), ("ample slots", ample)] {
            report(&format!("at the opening, {slots}"), nights.iter().map(|it| it.opening));
            report(&format!("at mid-run, {slots}"), nights.iter().filter_map(|it| it.midway));
        }
    }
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

fn backtest(project: &Project, shared: Shared, nights: i64, rng: &mut Rng) -> Result<Vec<Night>> {
    let mut history = BTreeMap::<Name, Runtimes>::new();
    let mut tested = Vec::new();
    for night in 0..NIGHTS_OF_HISTORY + nights {
        let now = FIRST_NIGHT + Millis::days(night);
        let (factor, surprise) = match shared {
            Shared::Lognormal(sigma) => (lognormal(sigma, rng), 1.0),
            Shared::Unforeseen(factor) => (1.0, factor),
        };
        let mut lengths = Lengths::new();
        for pipeline in &project.pipelines {
            for job in &pipeline.jobs {
                let mean = job.estimate.with_context(|| format!("{} has no estimate", job.name))?;
                let length = times(mean, factor * lognormal(SIGMA, rng));
                lengths.insert((&pipeline.name, &job.name), length);
            }
        }
        if night >= NIGHTS_OF_HISTORY {
            let tonight = lengths.iter().map(|(job, length)| (*job, times(*length, surprise)));
            tested.push(test_night(project, &history, &tonight.collect(), now)?);
        }
        for pipeline in &project.pipelines {
            let runtimes = history.entry(pipeline.name.clone()).or_default();
            for job in &pipeline.jobs {
                let length = lengths[&(&pipeline.name, &job.name)];
                runtimes.history_mut(job).successes.record(now, length);
            }
        }
    }
    Ok(tested)
}

/// With a mean of 1. Drawn here and not by the forecast's own code, so that a fault there cannot
/// cancel out.
fn lognormal(sigma: f64, rng: &mut Rng) -> f64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}

fn times(length: Millis, factor: f64) -> Millis {
    Millis::from_seconds_f64(length.as_seconds_f64() * factor)
}

fn test_night(
    project: &Project,
    history: &BTreeMap<Name, Runtimes>,
    lengths: &Lengths,
    now: Instant,
) -> Result<Night> {
    let runs = project.pipelines.iter().map(|pipeline| {
        let period = Calendar::new(pipeline.schedule.clone()).last_ended_by(now);
        RunId::new(&pipeline.name, period.start)
    });
    let workload = SimulationPlan::new(project, &runs.collect::<Vec<_>>(), history, now)?.workload;
    let opened = workload.now;
    let target = Target { tasks: workload.jobs().map(|(task, _)| task).collect(), due: opened };

    let mut real = workload.clone();
    for task in real.tasks_mut() {
        if let Some(job) = &task.job {
            task.runtime = Runtime::fixed(lengths[&(&job.pipeline, &job.job)]);
            task.factor = None;
        }
    }
    let night = Player::new(&real).typical();
    let end = night.finish(&target.tasks, opened).context("a job can never start")?;
    let error =
        |guess: Instant| (guess - end).as_seconds_f64().abs() / (end - opened).as_seconds_f64();
    let score = |outlook: &Outlook| Score {
        error: outlook.expected.map_or(f64::INFINITY, error),
        within_p90: Some(end) <= outlook.p90,
    };
    let scores = |workload: &Workload, outlook: &Outlook| {
        let mut independent = workload.clone();
        independent.tasks_mut().for_each(|task| task.factor = None);
        Scores {
            forecast: score(outlook),
            independent: score(&forecast(&independent, &target)),
            plain_error: error(outlook.scope.plain_finish(workload)),
        }
    };

    let first = forecast(&workload, &target);
    let half = opened + times(first.expected.unwrap_or(end) - opened, 0.5);
    let later = (half < end).then(|| as_of(&workload, &night, half));
    let work: Millis = workload.tasks().map(|(_, task)| task.runtime.mean).sum();
    let per_slot = times(work, 1.0 / f64::from(workload.pools[DEFAULT_POOL].slots));
    Ok(Night {
        opening: scores(&workload, &first),
        midway: later.map(|later| scores(&later, &forecast(&later, &target))),
        scarce: per_slot > first.scope.plain_finish(&workload) - opened,
    })
}

/// With the scheduler's own effort, which is what alerts are made from.
fn forecast(workload: &Workload, target: &Target) -> Outlook {
    let targets = std::slice::from_ref(target);
    Forecast::new(&Player::new(workload), targets, Effort::QUICK).outlooks.remove(0)
}

/// What is left of `night` at `now`, and what the scheduler would know of its factor by then.
fn as_of(opened: &Workload, night: &Play, now: Instant) -> Workload {
    let mut workload = opened.clone();
    workload.now = now;
    let mut observations = Vec::new();
    for (ix, _) in opened.jobs() {
        let times = night[ix].start.zip(night[ix].end);
        let Some((since, end)) = times.filter(|(start, _)| *start <= now) else { continue };
        let usual = opened[ix].runtime;
        let finished = end <= now;
        observations.push(Observation { usual, elapsed: end.min(now) - since, finished });
        match finished {
            true => workload[ix] = Task::gate(Vec::new()),
            false => workload[ix].phase = Phase::Running { since },
        }
    }
    keep_costliest(&mut observations, MAX_OBSERVED_JOBS, |observation| observation.usual.mean);
    let usual = opened.tasks().find_map(|(_, task)| task.factor);
    let factor = usual.map(|usual| usual.given(&observations));
    workload.tasks_mut().for_each(|task| task.factor = task.factor.and(factor));
    workload
}

/// Prints the median errors, and the shares of nights that ended by their p90.
fn report(name: &str, nights: impl Iterator<Item = Scores>) {
    let nights: Vec<_> = nights.collect();
    if nights.is_empty() {
        return;
    }
    let median = |error: fn(&Scores) -> f64| {
        let mut errors: Vec<_> = nights.iter().map(error).collect();
        errors.sort_by(f64::total_cmp);
        errors[errors.len() / 2] * 100.0
    };
    let covered = |score: fn(&Scores) -> Score| {
        nights.iter().filter(|it| score(it).within_p90).count() as f64 / nights.len() as f64 * 100.0
    };
    println!(
        "  {name:<44} {:>6} {:>8.1}% {:>6.1}% {:>11.1}% {:>6.1}% {:>6.1}%",
        nights.len(),
        median(|it| it.forecast.error),
        covered(|it| it.forecast),
        median(|it| it.independent.error),
        covered(|it| it.independent),
        median(|it| it.plain_error),
    );
}
