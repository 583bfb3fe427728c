//! How soon the drift check alerts on a slowdown, and how often it alerts on none.
//!
//! `tests/bench/drift-alerts` runs this. The real engine plays hourly pipelines on a simulated
//! clock, and the real check runs every hour. It exits 1 if a target is missed.

#[path = "../tests/drift/trial.rs"]
mod trial;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/drift/world.rs"]
mod world;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tidegate_model::Severity;

use trial::{Detection, OVERLAPPING, OWN_PAST, noisy_world, step};

const USAGE: &str = "usage: drift_alerts [STEPS] [YEARS], both whole numbers from 1";
const SIGMAS: [f64; 3] = [0.0, 0.1, 0.3];
/// The thresholds were not tuned on these.
const FIRST_SEED: u64 = 500_000;
const HOURS_PER_YEAR: usize = 365 * 24;

fn main() -> Result<ExitCode> {
    let argument =
        |place, default| std::env::args().nth(place).map_or(Ok(default), |it| it.parse());
    let steps: u64 = argument(1, 51).context(USAGE)?;
    let years: u64 = argument(2, 10).context(USAGE)?;
    ensure!(steps > 0 && years > 0, USAGE);

    let mut met = true;
    println!("Slow runs until an alert, as median and p90 of {steps} months");
    for (lambda, most_runs) in [(1.5, 4), (1.2, 8)] {
        for sigma in SIGMAS {
            met &= report_step(lambda, sigma, most_runs, steps);
        }
    }
    println!("\nAlerts per year with no change");
    for (name, yaml) in [("λ = 0.7", OWN_PAST), ("overlapping runs of 100m", OVERLAPPING)] {
        for sigma in SIGMAS {
            // False alerts are rare, so the time goes where there is most noise.
            let years = if sigma == 0.3 { years } else { years.div_ceil(10) };
            let rate = report_steady(name, yaml, sigma, years, |_| 1.0);
            met &= verdict(rate < 1.0, "under 1 critical");
        }
    }
    for sigma in SIGMAS {
        let busy = |hour: i64| if hour % 24 < 8 { 1.1 / 0.7 } else { 0.5 / 0.7 };
        report_steady("λ = 1.1 for 8 hours a day, else 0.5", OWN_PAST, sigma, 1, busy);
        println!("no target");
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn verdict(met: bool, target: &str) -> bool {
    println!("{}: {target}", if met { "met" } else { "MISSED" });
    met
}

/// The median and the 90th percentile.
fn percentiles(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2], values[values.len() * 9 / 10])
}

fn report_step(lambda: f64, sigma: f64, most_runs: u32, steps: u64) -> bool {
    let trials: Vec<_> =
        (0..steps).map(|seed| step(30, lambda, sigma, FIRST_SEED + seed)).collect();
    let runs = |found: Option<&Detection>| found.map_or(f64::INFINITY, |it| it.slow_runs as f64);
    let is_unstable = |found: &&Detection| found.alert.facts["reason"] == "unstable";
    let first = percentiles(trials.iter().map(|found| runs(found.first())));
    let unstable = percentiles(trials.iter().map(|found| runs(found.iter().find(is_unstable))));
    let error = |found: &Vec<Detection>| {
        let stated = found.first().and_then(|it| it.alert.facts["drift_per_run_s"].as_f64());
        stated.map_or(f64::INFINITY, |stated| (stated / ((lambda - 1.0) * 3600.0) - 1.0).abs())
    };
    let (error, _) = percentiles(trials.iter().map(error));
    print!(
        "  λ to {lambda}, σ = {sigma:.1}: critical {first:?}, unstable {unstable:?}, drift off by {:.0}%; ",
        error * 100.0
    );
    let met = first.0 <= f64::from(most_runs) && (sigma > 0.0 || error <= 0.2);
    verdict(met, &format!("{most_runs} runs, and 20% without noise"))
}

/// Returns the critical alerts per year. Each year begins with no history.
fn report_steady(name: &str, yaml: &str, sigma: f64, years: u64, scale: fn(i64) -> f64) -> f64 {
    let year = |seed| noisy_world(yaml, sigma, FIRST_SEED + seed, scale).watch(HOURS_PER_YEAR);
    let alerts: Vec<_> = (0..years).flat_map(year).collect();
    let rate = |severity| {
        alerts.iter().filter(|alert| alert.severity == severity).count() as f64 / years as f64
    };
    let critical = rate(Severity::Critical);
    let warning = rate(Severity::Warning);
    print!("  {name}, σ = {sigma:.1}, {years} y: {critical:.2} critical, {warning:.2} warning; ");
    critical
}
