//! How many short nights `min_of_usual: 50%` catches, and how many good ones it stops.
//!
//! `tests/bench/expectations` runs this. The real engine plays a daily job on a simulated clock. It
//! exits 1 if a target is missed.

#[allow(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/scenarios/world.rs"]
mod world;

use std::{f64::consts::TAU, process::ExitCode};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::json;
use tidegate_engine::Command;
use tidegate_model::Millis;
use world::{World, at};

const USAGE: &str = "usage: expectations [HISTORIES], a whole number from 1";
const PROJECT: &str = "
pipeline: p
schedule: daily
jobs:
  load: {message: 1, expect: {rows: {min_of_usual: 50%}}}
  bi: {message: 1, needs: all}";
/// From Monday.
const WEEK: [f64; 7] = [1.0, 1.05, 1.0, 0.95, 0.9, 0.55, 0.35];
const GROWTH_PER_YEAR: f64 = 1.6;
const NOISE: f64 = 0.1;
const SHORT_ONE_IN: u32 = 20;
/// Until each weekday has three values, a day is compared with all days.
const FIRST_DAYS: i64 = 21;
const YEARS: i64 = 2;

#[derive(Default)]
struct Counts {
    short: u32,
    caught: u32,
    stopped: u32,
}

fn main() -> Result<ExitCode> {
    let histories: u64 = std::env::args().nth(1).map_or(Ok(50), |it| it.parse()).context(USAGE)?;
    ensure!(histories > 0, USAGE);
    let uniform: fn(&mut Rng) -> f64 = |random| 2.0 * random.f64() - 1.0;
    let normal =
        |random: &mut Rng| (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
    let mut met = true;
    for (name, noise, must_catch_all) in
        [("within ±10%", uniform, true), ("normal, σ = 10%", normal, false)]
    {
        let [mut first, mut later] = [Counts::default(), Counts::default()];
        (0..histories)
            .for_each(|seed| play(&mut Rng::with_seed(seed), noise, &mut first, &mut later));
        let years = (histories as i64 * YEARS) as f64;
        let false_per_year = f64::from(later.stopped) / years;
        println!("Noise {name}");
        println!(
            "  {years} years: {} of {} short nights caught, {false_per_year:.3} false stops a year",
            later.caught, later.short
        );
        println!(
            "  The three weeks before each history: {} of {} caught, {:.1} false stops in each",
            first.caught,
            first.short,
            f64::from(first.stopped) / histories as f64
        );
        met &= false_per_year < 1.0 && (later.caught == later.short || !must_catch_all);
    }
    println!("{}", if met { "met" } else { "MISSED" });
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A short night that is stopped is loaded again in full. A good one that is stopped is accepted.
fn play(random: &mut Rng, noise: fn(&mut Rng) -> f64, first: &mut Counts, later: &mut Counts) {
    let mut world = World::new("2026-06-01T12:00", PROJECT);
    for day in 0..FIRST_DAYS + YEARS * 365 {
        let counts = if day < FIRST_DAYS { &mut *first } else { &mut *later };
        world.now = at("2026-06-02T00:00") + Millis::days(day);
        world.wait(Millis::ZERO);
        let job = world.running().remove(0);
        let level = 100_000.0 * WEEK[day as usize % 7] * GROWTH_PER_YEAR.powf(day as f64 / 365.0);
        let rows = level * (1.0 + NOISE * noise(random));
        let is_stopped = |world: &mut World, rows: f64| {
            world.succeed_with(&job, json!({ "rows": rows.round() }));
            world.drain().is_empty()
        };
        if random.u32(..SHORT_ONE_IN) == 0 {
            counts.short += 1;
            if !is_stopped(&mut world, rows / 3.0) {
                continue;
            }
            counts.caught += 1;
            world.rerun(&job);
        }
        if is_stopped(&mut world, rows) {
            counts.stopped += 1;
            world.order(Command::MarkDone(world.select(&job)));
            world.drain();
        }
    }
}
