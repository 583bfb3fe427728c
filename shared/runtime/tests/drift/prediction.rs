//! With ample slots, the engine drifts by λ − T per run.

use fastrand::Rng;
use tidegate_analysis::drift::{Analysis, Options, Report, Timing};
use tidegate_model::Millis;

use crate::{FEATURES, world::World};

const AMPLE: &str = "pools: {default: 1000}\n---\n";

fn predict(world: &World) -> Vec<Report> {
    Analysis::new(&world.project, Options::default(), |_, job| Timing::stated(job, None)).report()
}

/// The growth of a job's delay per run, over its last `runs`.
fn growth_s(world: &World, pipeline: &str, job: &str, runs: usize) -> f64 {
    let delays = world.delays_s(pipeline, job);
    (delays[delays.len() - 1] - delays[delays.len() - 1 - runs]) / runs as f64
}

#[test]
fn each_run_starts_400_s_later() {
    let mut world = World::new(FEATURES);
    world.pass(Millis::hours(12));
    let expected: Vec<_> = (0..10).map(|run| f64::from(run) * 400.0).collect();
    assert_eq!(world.delays_s("features", "build"), expected);
}

#[test]
fn random_pipelines_drift_as_predicted() {
    let mut unstable = 0;
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let overlap = random.u8(..4) > 0;
        let mut yaml = format!("{AMPLE}pipeline: p\nschedule: hourly\noverlap: {overlap}\njobs:\n");
        for job in 0..5 {
            let earlier = (0..job).filter(|_| random.u8(..5) < 2);
            let mut needs: Vec<_> = earlier.map(|input| format!("j{input}")).collect();
            if random.u8(..3) > 0 {
                needs.push(format!("j{}@-{}", random.u8(job..5), random.u8(1..=2)));
            }
            let cost = random.u32(0..8) * 10;
            let needs = needs.join(", ");
            yaml += &format!("  j{job}: {{run: x, estimate: {cost}m, needs: [{needs}]}}\n");
        }
        let mut world = World::new(&yaml);
        let report = predict(&world).remove(0);
        // Delays settle into a pattern that repeats after a divisor of 12 runs.
        world.pass(Millis::from_seconds_f64(report.lambda_s.unwrap_or(0.0).max(3600.0) * 48.0));
        let growth = |job: u8| growth_s(&world, "p", &format!("j{job}"), 12);
        let worst = (0..5).map(growth).fold(0.0, f64::max);
        assert!((worst - report.drift_per_run_s).abs() < 1e-6, "{worst} s in\n{yaml}{report:#?}");
        unstable += usize::from(worst > 0.0);
    }
    assert!((6..20).contains(&unstable), "{unstable}");
}

#[test]
fn a_cycle_across_schedules_drifts_as_predicted() {
    let mut world = World::new(&format!(
        "{AMPLE}pipeline: hours\nschedule: hourly\nsince: 2026-06-01
jobs: {{a: {{run: x, estimate: 55m, needs: [a@-1, {{job: days.b@-1, match: latest}}]}}}}
---\npipeline: days\nschedule: daily\nsince: 2026-06-01
jobs: {{b: {{run: x, estimate: 4h, needs: hours.a}}}}"
    ));
    world.pass(Millis::days(7));
    let seen = [growth_s(&world, "hours", "a", 48), growth_s(&world, "days", "b", 2)];
    let predicted: Vec<_> = predict(&world).iter().map(|report| report.drift_per_run_s).collect();
    assert_eq!((seen, &predicted[..]), ([300.0, 7200.0], &seen[..]));
}

#[test]
fn an_optional_input_bounds_the_delay() {
    let optional =
        FEATURES.replace("[build@-1, train@-1]", "[{job: train@-1, optional_until: 20m}]");
    let mut world = World::new(&optional);
    world.pass(Millis::hours(20));
    assert_eq!(world.delays_s("features", "build").last(), Some(&1200.0));
    assert_eq!(predict(&world)[0].drift_per_run_s, 0.0);
}

#[test]
fn redo_last_counts_in_lambda() {
    let with = |estimate: &str| {
        let job = format!("{{run: x, estimate: {estimate}, needs: sum@-1, redo_last: 2}}");
        World::new(&format!("{AMPLE}{{pipeline: p, schedule: hourly, jobs: {{sum: {job}}}}}"))
    };
    for (estimate, lambda_s, keeps_up) in [("19m", 3420.0, true), ("35m", 6300.0, false)] {
        let mut world = with(estimate);
        assert_eq!(predict(&world)[0].lambda_s, Some(lambda_s));
        world.pass(Millis::hours(48) + Millis::minutes(58));
        let newest = world.starts.iter().map(|(_, release)| release.period_end).max().unwrap();
        assert_eq!(world.now - newest < Millis::hours(1), keeps_up, "{estimate}");
    }
}
