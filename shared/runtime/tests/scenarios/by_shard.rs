//! `by_shard`, in one run, across pipelines and in look-backs.

use tidegate_model::Status;

use crate::world::World;

fn project(shards: &str) -> String {
    format!(
        "
vars: {{t: [{shards}]}}
defaults: {{shards: '{{vars.t}}'}}
pools: {{default: 20}}
---
pipeline: p
schedule: daily
manual: true
jobs:
  get: {{message: 1}}
  load: {{message: 1, needs: [{{job: get, by_shard: true}}, {{job: load@-1, by_shard: true}}]}}
---
pipeline: q
schedule: daily
manual: true
jobs:
  mart: {{message: 1, needs: {{job: p.load, by_shard: true}}}}
  bi: {{message: 1, needs: all, shards: , reads: period}}
"
    )
}

fn sorted(mut jobs: Vec<String>) -> Vec<String> {
    jobs.sort();
    jobs
}

#[test]
fn a_shard_goes_on_while_another_has_failed_and_the_import_waits_for_both() {
    let mut world = World::new("2026-06-10T00:00", &project("a, b"));
    ["p 2026-06-01", "p 2026-06-02", "q 2026-06-01"].iter().for_each(|run| world.start(run));
    world.finish("p.get[b] 2026-06-01", Status::Failed);
    world.drain();
    let done = |world: &World, job: &str| world.job(job).valid;
    assert!(done(&world, "p.load[a] 2026-06-02") && done(&world, "q.mart[a] 2026-06-01"));
    assert!(!done(&world, "p.load[b] 2026-06-02") && !done(&world, "q.bi 2026-06-01"));
    assert_eq!(world.blockers("q.mart[b] 2026-06-01").len(), 1);

    world.rerun("p.get[b] 2026-06-01");
    let redone = |shard: &str| {
        let jobs = [
            "p.get[] 2026-06-01",
            "p.load[] 2026-06-01",
            "p.load[] 2026-06-02",
            "q.bi 2026-06-01",
            "q.mart[] 2026-06-01",
        ];
        jobs.map(|job| job.replace("[]", &format!("[{shard}]")))
    };
    assert_eq!(sorted(world.drain()), redone("b"));
    world.rerun("p.get[a] 2026-06-01");
    assert_eq!(sorted(world.drain()), redone("a"));
}

#[test]
fn a_new_shard_has_no_past_to_wait_for_until_an_earlier_run_gains_it() {
    let mut world = World::new("2026-06-10T00:00", &project("a"));
    (1..=2).for_each(|day| world.start(&format!("p 2026-06-0{day}")));
    world.drain();
    world.apply(&project("a, b"));
    world.start("p 2026-06-03");
    assert_eq!(world.drain().len(), 4);

    world.run_again("p 2026-06-02");
    assert_eq!(
        world.drain(),
        ["p.get[b] 2026-06-02", "p.load[b] 2026-06-02", "p.load[b] 2026-06-03"]
    );
}

#[test]
fn a_renamed_input_is_still_followed_by_shard() {
    let mut world = World::new("2026-06-10T00:00", &project("a, b"));
    world.start("p 2026-06-01");
    world.succeed("p.get[a] 2026-06-01");
    world.succeed("p.load[a] 2026-06-01");
    let renamed =
        project("a, b").replace("load", "fill").replace("fill: {", "fill: {renamed_from: load, ");
    world.apply(&renamed);
    world.start("q 2026-06-01");
    assert_eq!(world.running(), ["p.get[b] 2026-06-01", "q.mart[a] 2026-06-01"]);
}

#[test]
fn a_link_to_a_renamed_job_needs_all_its_shards_in_whichever_version_each_run_has() {
    let old = crate::dependencies::daily(&[
        ("p", "load: {message: 1, shards: [a, b]}"),
        ("q", "bi: {message: 1, needs: p.load}"),
    ]);
    let new = old.replace("p.load", "p.fill").replace("load: {", "fill: {renamed_from: load, ");
    for (first, second, job) in [("p", "q", "load"), ("q", "p", "fill")] {
        let mut world = World::new("2026-06-10T00:00", &old);
        world.start(&format!("{first} 2026-06-01"));
        world.apply(&new);
        world.start(&format!("{second} 2026-06-01"));
        world.succeed(&format!("p.{job}[a] 2026-06-01"));
        assert_eq!(world.running(), [format!("p.{job}[b] 2026-06-01")]);
        assert_eq!(world.drain().last().unwrap(), "q.bi 2026-06-01");
    }
}
