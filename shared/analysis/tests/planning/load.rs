use tidegate_analysis::{
    load::{Load, load},
    volume::Volume,
};
use tidegate_model::Millis;

use crate::{estimates, project};

fn pipeline(name: &str, schedule: &str, estimate: &str, more: &str) -> String {
    let job = format!("jobs: {{job: {{run: x, estimate: {estimate}}}}}");
    format!("---\npipeline: {name}\nschedule: '{schedule}'\n{job}\n{more}\n")
}

fn load_of(pipelines: &[String]) -> Load {
    let (project, graph) = project(&pipelines.concat());
    load(
        &project,
        &graph,
        &|node| Volume { cost: estimates(&graph)(node), shards: 1 },
        "2026-03-02T00:00Z".parse().unwrap(),
    )
}

#[test]
fn thirty_and_forty_five_minutes_collide_every_ninety_until_the_offset_is_applied() {
    let both = |more: &str| {
        load_of(&[pipeline("a", "every 30m", "5m", ""), pipeline("b", "every 45m", "5m", more)])
    };
    let before = both("");
    let pool = &before.pools[0];
    let collision = &before.pools[0].collisions[0];
    assert_eq!((before.cycle, collision.every), (Millis::minutes(90), Some(Millis::minutes(90))));
    assert_eq!(collision.pipelines, ["a", "b"]);
    assert_eq!((pool.peak, pool.peak_with_offsets), (2, 1));
    assert!((pool.mean - 25.0 / 90.0).abs() < 1e-9);

    let [offset] = &before.offsets[..] else { panic!("{:?}", before.offsets) };
    assert_eq!(offset.pipeline, "b");
    let after = both(&format!("start_after: {}", offset.start_after));
    assert_eq!(
        (after.pools[0].peak, after.pools[0].collisions.len(), after.offsets.len()),
        (1, 0, 0)
    );
}

#[test]
fn the_cycle_comes_from_when_schedules_fire() {
    let cycle = |schedule: &str, more: &str| {
        let load =
            load_of(&[pipeline("a", "hourly", "1m", ""), pipeline("b", schedule, "1m", more)]);
        load.repeats.then(|| load.cycle.to_string())
    };
    assert_eq!(cycle("0 9,17 * * *", "").as_deref(), Some("1d"));
    assert_eq!(cycle("0 9 * * 1-5", "").as_deref(), Some("7d"));
    assert_eq!(cycle("daily", "timezone: America/New_York").as_deref(), Some("1d"));
    assert_eq!(cycle("weekly", "manual: true").as_deref(), Some("1h"));
    assert_eq!(cycle("monthly", ""), None);
}

#[test]
fn runs_that_outlast_their_period_pile_up() {
    assert_eq!(load_of(&[pipeline("a", "hourly", "150m", "")]).pools[0].peak, 3);
}

#[test]
fn no_offset_uses_more_than_a_baselines_margin() {
    let due = |by: &str| format!("baselines: {{report: {{jobs: [job], by: {by}}}}}");
    let offsets = |by: &str| {
        let load = load_of(&[
            pipeline("a", "daily", "1h", &due(by)),
            pipeline("b", "daily", "1h", &due("1h")),
        ]);
        load.offsets
            .iter()
            .map(|each| format!("{} {}", each.pipeline, each.later_by))
            .collect::<Vec<_>>()
    };
    assert_eq!(offsets("2h"), ["a 1h"]);
    assert_eq!(offsets("119m"), [""; 0]);
}

#[test]
fn a_pipeline_does_not_collide_with_the_one_it_waits_for() {
    let after = "---\npipeline: b\nschedule: daily\njobs: {job: {run: x, needs: [a.job]}}\n";
    assert_eq!(load_of(&[pipeline("a", "daily", "1h", ""), after.into()]).pools[0].peak, 1);
}

#[test]
fn runs_that_open_on_business_days_are_played_on_those_days() {
    let opens = |day| format!("start_after: {{business_days: {day}, at: '06:00'}}");
    let load = load_of(&[
        pipeline("d", "daily", "1h", &opens(1)),
        pipeline("m", "monthly", "1h", &opens(3)),
    ]);
    // A Monday has three days' runs, and 4 March is the third business day.
    let pool = &load.pools[0];
    assert_eq!((pool.peak, load.repeats, load.offsets.len()), (3, false, 0));
    assert_eq!(pool.collisions[0].first_at, "2026-03-04T06:00Z".parse().unwrap());
}

#[test]
fn redone_periods_and_listed_shards_count_in_a_pools_mean() {
    let mean = |keys: &str, shards| {
        let jobs =
            format!("list: {{external: true}}, a: {{run: x, {keys}}}, b: {{run: x, needs: a}}");
        let (project, graph) =
            project(&format!("{{pipeline: p, schedule: hourly, jobs: {{{jobs}}}}}"));
        let volume = |node| Volume {
            cost: Millis::minutes(1),
            shards: if graph.job(node).is_placeholder() { shards } else { 1 },
        };
        (load(&project, &graph, &volume, "2026-03-02T00:00Z".parse().unwrap()).pools[0].mean * 60.0)
            .round()
    };
    assert_eq!(
        [mean("", 1), mean("redo_last: 3", 1), mean("shards: {from: list}", 40)],
        [2.0, 8.0, 41.0]
    );
}
