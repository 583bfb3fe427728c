//! Playing a project on its costs alone.

use std::collections::BTreeMap;

use fastrand::Rng;
use tidegate_analysis::forecast::Order;
use tidegate_engine::{Command, Envelope};
use tidegate_insight::simulate::{Simulation, SimulationPlan};
use tidegate_model::{Instant, Millis, Report, Status, project::parse_str};
use tidegate_store::RunId;

use crate::{embedded, world::at};

const OPENS: &str = "2026-06-02T00:00";

fn runs(yaml: &str) -> Vec<RunId> {
    let pipelines = parse_str(yaml).unwrap().pipelines;
    pipelines.iter().map(|pipeline| RunId::new(&pipeline.name, at("2026-06-01T00:00"))).collect()
}

fn rehearsal(yaml: &str) -> SimulationPlan {
    SimulationPlan::new(&parse_str(yaml).unwrap(), &runs(yaml), &BTreeMap::new(), at(OPENS))
        .unwrap()
}

/// Three pipelines with edges between them, two pools, wide jobs, BI imports and baselines.
fn random_project(rng: &mut Rng) -> String {
    let mut yaml = format!("pools: {{default: {}, db: 2}}\n", rng.u32(2..5));
    let mut earlier = Vec::<String>::new();
    for pipeline in ["p", "q", "r"] {
        yaml += &format!("---\npipeline: {pipeline}\nschedule: daily\njobs:\n");
        for job in 0..8 {
            let needs: Vec<_> = earlier.iter().filter(|_| rng.u8(..8) == 0).cloned().collect();
            let uses = ["default: 1", "default: 1", "default: 2", "db: 1", "db: 1, default: 1"]
                [rng.usize(..5)];
            let estimate = rng.u32(0..6);
            let needs = needs.join(", ");
            let is_import = rng.u8(..5) == 0;
            yaml += &format!(
                "  j{job}: {{run: x, bi_import: {is_import}, estimate: {estimate}m, uses: {{{uses}}}, needs: [{needs}]}}\n"
            );
            earlier.push(format!("{pipeline}.j{job}"));
        }
        if rng.bool() {
            let job = rng.u32(..8);
            let by = rng.u32(1..9);
            let priority = rng.u32(1..3);
            yaml +=
                &format!("baselines: {{b: {{jobs: [j{job}], by: {by}h, priority: {priority}}}}}\n");
        }
    }
    yaml
}

/// What the real engine releases and when, if every job takes its estimate.
fn real_starts(yaml: &str) -> Vec<(String, Instant)> {
    let project = parse_str(yaml).unwrap();
    let mut world = embedded(OPENS, yaml);
    world.order(Command::Run(runs(yaml)));
    let mut starts = Vec::new();
    let mut ends = BTreeMap::<Instant, Vec<_>>::new();
    loop {
        for release in world.out.drain(..) {
            let jobs = &project.pipeline(&release.pipeline).unwrap().jobs;
            let end = world.now
                + jobs.iter().find(|job| job.name == release.job).unwrap().estimate.unwrap();
            starts.push((format!("{}.{}", release.pipeline, release.job), world.now));
            ends.entry(end).or_default().push(Envelope::new(
                Report::for_token(&release.token, Status::Succeeded).into(),
                end,
            ));
        }
        let Some((end, reports)) = ends.pop_first() else { return starts };
        world.now = end;
        world.deliver(&reports);
    }
}

fn starts(simulation: &Simulation) -> Vec<(String, Instant)> {
    simulation.jobs.iter().map(|job| (job.job.name_from(""), job.start)).collect()
}

#[test]
fn the_real_engine_releases_the_same_jobs_at_the_same_times() {
    for seed in 0..25 {
        let yaml = random_project(&mut Rng::with_seed(seed));
        let simulated = starts(&rehearsal(&yaml).play(Order::Priority));
        assert_eq!(simulated.len(), 24);
        assert_eq!(simulated, real_starts(&yaml), "seed {seed}");
    }
}

#[test]
fn an_input_outside_the_periods_is_taken_to_be_there_and_is_named() {
    let rehearsal = rehearsal(
        "{pipeline: p, schedule: daily, jobs: {a: {run: x}}}\n---
{pipeline: q, schedule: daily, start_after: 1h, jobs: {b: {run: x, needs: [p.a@-1, b@-1]}}}",
    );
    assert_eq!(rehearsal.play(Order::Priority).makespan, Millis::minutes(61));
    let assumed = rehearsal.assumed.iter().map(|job| (job.name_from("q"), job.period.start));
    assert_eq!(assumed.collect::<Vec<_>>(), [("p.a".into(), at("2026-05-31T00:00"))]);
}

/// The longest time from a period's end to its import's, over the first `hours` periods.
fn longest_delay(yaml: &str, hours: i64) -> Millis {
    let project = parse_str(yaml).unwrap();
    let start = |hour| at("2026-06-01T00:00") + Millis::hours(hour);
    let runs: Vec<_> = (0..hours).map(|hour| RunId::new(&"p".into(), start(hour))).collect();
    let rehearsal = SimulationPlan::new(&project, &runs, &BTreeMap::new(), start(hours)).unwrap();
    let simulation = rehearsal.play(Order::Priority);
    let imports = simulation.jobs.iter().filter(|played| played.job.job == "bi");
    assert_eq!(imports.clone().count(), runs.len());
    imports.map(|played| played.end - played.job.period.end).max().unwrap()
}

#[test]
fn the_delay_of_an_hourly_import_stays_bounded_although_its_runs_last_three_hours() {
    let one_job = "c: {run: x, estimate: 175m}";
    let three_jobs = "a: {run: x, estimate: 1h}, b: {run: x, estimate: 1h, needs: a},
        c: {run: x, estimate: 55m, needs: b}";
    for (jobs, minutes) in [(one_job, 360), (three_jobs, 255)] {
        let yaml = |reads| {
            let import = format!("bi: {{run: x, estimate: 5m, needs: all, reads: {reads}}}");
            format!("{{pipeline: p, schedule: hourly, jobs: {{{jobs}, {import}}}}}")
        };
        assert_eq!(longest_delay(&yaml("period"), 48), Millis::hours(3));
        for hours in [48, 240] {
            assert_eq!(longest_delay(&yaml("all"), hours), Millis::minutes(minutes));
        }
    }
}
