//! Simulated months with noisy runtimes. The tests run a few, and the `drift_alerts` example many.

use std::f64::consts::TAU;

use fastrand::Rng;
use tidegate_model::{Alert, Millis, Severity, Status};

use crate::world::{START, World};

pub const OWN_PAST: &str =
    "pipeline: p\nschedule: hourly\njobs: {a: {run: x, estimate: 42m, needs: a@-1}}";
pub const OVERLAPPING: &str = "pipeline: p\nschedule: hourly\njobs: {a: {run: x, estimate: 100m}}";

/// A slowdown that has no alert after this long is missed.
const GIVE_UP_AFTER_HOURS: i64 = 72;

/// Each job takes its estimate, times `scale` of its period's hour, times log-normal noise of mean 1.
pub fn noisy_world(
    yaml: &str,
    sigma: f64,
    seed: u64,
    scale: impl Fn(i64) -> f64 + 'static,
) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(yaml);
    // The check's minute within the hour is a matter of chance.
    world.pass(Millis::seconds(rng.i64(0..3599)));
    world.outcome = Box::new(move |release, estimate| {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let noise = (sigma * normal - sigma * sigma / 2.0).exp();
        let hour = (release.period_end - START).0 / Millis::hours(1).0;
        (
            Millis::from_seconds_f64(estimate.as_seconds_f64() * scale(hour) * noise),
            Status::Succeeded,
        )
    });
    world
}

pub struct Detection {
    /// How many slow runs had ended by then.
    pub slow_runs: usize,
    pub alert: Alert,
}

/// After `days` at λ = 0.7 periods, λ steps to `lambda`. Returns the critical alerts that follow,
/// up to the one that says `unstable`.
pub fn step(days: i64, lambda: f64, sigma: f64, seed: u64) -> Vec<Detection> {
    let first_slow = days * 24 + (seed % 48) as i64;
    let scale = move |hour| if hour < first_slow { 1.0 } else { lambda / 0.7 };
    let mut world = noisy_world(OWN_PAST, sigma, seed, scale);
    world.pass(Millis::hours(first_slow - 4));
    world.watch(3);
    let mut found = Vec::<Detection>::new();
    for _ in 0..GIVE_UP_AFTER_HOURS {
        for alert in world.watch(1).into_iter().filter(|it| it.severity == Severity::Critical) {
            let slow_runs = world.ended.saturating_sub(first_slow as usize - 1);
            found.push(Detection { slow_runs, alert });
        }
        if found.iter().any(|each| each.alert.facts["reason"] == "unstable") {
            break;
        }
    }
    found
}
