//! Shards whose names come from a job's output.

use serde_json::{Value, json};
use tidegate_engine::Command;
use tidegate_insight::view::JobState;
use tidegate_model::{Millis, Report, Status, limits::MAX_LISTED_SHARDS};
use tidegate_store::{HoldTarget, JobRef};

use crate::world::World;

const FILES: &str = "
pools: {default: 3}
---
pipeline: p
schedule: daily
manual: true
jobs:
  list: {message: 1}
  get: {message: 1, shards: {from: list}, retries: 1}
  load: {message: 1, shards: {from: list}, needs: {job: get, by_shard: true}}
  bi: {message: 1, needs: all}
";

fn listed(yaml: &str, names: Value) -> World {
    let mut world = World::new("2026-06-10T00:00", yaml);
    world.start("p 2026-06-01");
    world.succeed_with("p.list 2026-06-01", names);
    world
}

fn of_the_day<const N: usize>(jobs: [&str; N]) -> [String; N] {
    jobs.map(|job| format!("p.{job} 2026-06-01"))
}

#[test]
fn each_name_has_its_own_slot_and_retries_and_by_shard_chains_them() {
    let mut world = listed(FILES, json!(["a", "b", "a", 7, "d"]));
    assert_eq!(world.running(), of_the_day(["get[a]", "get[b]", "get[7]"]));
    world.finish("p.get[a] 2026-06-01", Status::Failed);
    world.succeed_with("p.get[b] 2026-06-01", json!("only b's"));
    world.succeed("p.get[7] 2026-06-01");
    let load = world.succeed("p.load[b] 2026-06-01");
    assert_eq!(Vec::from_iter(load.inputs.iter().map(|it| &it.output)), ["only b's"]);
    assert_eq!(world.drain().len(), 3);
    world.wait(Millis::minutes(1));
    assert_eq!(world.drain(), of_the_day(["get[a]", "load[a]", "bi"]));
    assert!(world.why("p.get 2026-06-01").notes[0].contains("has 4 shards, from the list of list"));
}

#[test]
fn until_the_list_is_known_nothing_after_it_starts() {
    let mut world = World::new("2026-06-10T00:00", FILES);
    world.start("p 2026-06-01");
    assert_eq!(
        world.why("p.get 2026-06-01").notes,
        ["get gets a shard for each name that list lists."]
    );
    world.finish("p.list 2026-06-01", Status::Failed);
    world.assert_idle();
    assert!(world.job("p.bi 2026-06-01").blocked);
}

#[test]
fn an_empty_list_is_an_empty_period() {
    let world = listed(FILES, json!([]));
    assert!(world.run("p 2026-06-01").unwrap().jobs.iter().all(|job| job.state == JobState::Empty));
    assert_eq!((world.released.len(), world.complete_through().unwrap()), (1, "2026-06-01".into()));
}

#[test]
fn what_is_no_usable_list_fails_the_list_job() {
    let cases = [
        (json!({"files": []}), "must put out a JSON list"),
        (json!("a.csv"), "must put out a JSON list"),
        (json!(["a", null]), "item 2 of its list is not text"),
        (json!([1.1]), "or a whole number"),
        (json!([""]), "item 1 of its list is empty text"),
        (json!(["x".repeat(2049)]), "over the limit of 2048 bytes"),
        (Value::from_iter(0..=MAX_LISTED_SHARDS), "over the limit of 10000 names"),
    ];
    for (output, words) in cases {
        let world = listed(FILES, output);
        world.assert_idle();
        assert!(world.alerts[0].summary.contains(words), "{:?}", world.alerts);
    }
}

#[test]
fn another_list_withdraws_what_was_built_on_the_old_one() {
    let mut world = listed(FILES, json!(["a", "b"]));
    world.drain();
    world.rerun("p.list 2026-06-01");
    assert_eq!(world.complete_through(), None);
    world.succeed_with("p.list 2026-06-01", json!(["b", "c"]));
    assert_eq!(world.drain(), of_the_day(["get[b]", "get[c]", "load[b]", "load[c]", "bi"]));
    assert!(world.run("p 2026-06-01").unwrap().jobs.iter().all(|job| !job.name.contains("[a]")));

    world.rerun("p.list 2026-06-01");
    world.succeed_with("p.list 2026-06-01", json!(["a"]));
    assert_eq!(world.succeed("p.get[a] 2026-06-01").attempt, 2, "its first is still on record");
    world.drain();
    world.rerun("p.list 2026-06-01");
    world.succeed_with("p.list 2026-06-01", json!([]));
    assert_eq!(world.drain(), of_the_day(["bi"]), "the old rows must go");
}

#[test]
fn a_shard_that_is_still_running_when_its_name_is_dropped_holds_the_import_back() {
    let mut world = listed(FILES, json!(["a"]));
    let old = world.take("p.get[a] 2026-06-01");
    world.rerun("p.list 2026-06-01");
    world.succeed_with("p.list 2026-06-01", json!(["b"]));
    assert!(!world.drain().contains(&"p.bi 2026-06-01".into()));
    world.send(Report::for_token(&old.token, Status::Succeeded));
    assert_eq!(world.drain().last().unwrap(), "p.bi 2026-06-01");
}

#[test]
fn names_are_data_whatever_they_hold() {
    let long = "é".repeat(900);
    let names =
        ["in/a b.csv", "x]", "[", "a#1", "a\n", "a\t", "{date}", "$(id)", "../..", "all", &long];
    let mut world = listed(FILES, json!(names));
    let mut got = Vec::new();
    while let Some(release) = world.out.pop() {
        got.extend(release.shard.iter().filter(|_| release.job == "load").map(|it| it.to_string()));
        world.send(Report::for_token(&release.token, Status::Succeeded));
    }
    got.sort();
    let mut sorted = names;
    sorted.sort_unstable();
    assert_eq!(got, sorted);
    for name in names {
        let mut selection = world.select("p 2026-06-01");
        selection.job = Some(format!("load[{name}]").into());
        world.order(Command::rerun(selection));
        assert_eq!(
            world.out.iter().map(|it| it.shard.as_deref()).collect::<Vec<_>>(),
            [Some(name)]
        );
        assert_eq!(world.drain().len(), 2);
    }
}

#[test]
fn a_list_of_ten_thousand_is_a_run_of_twenty_thousand_jobs() {
    let mut world =
        listed(FILES, Value::from_iter((0..MAX_LISTED_SHARDS).map(|it| format!("part-{it}"))));
    assert_eq!(world.run("p 2026-06-01").unwrap().jobs.len(), 2 * MAX_LISTED_SHARDS + 2);
    world.succeed("p.get[part-0] 2026-06-01");
    assert_eq!(world.job("p.load[part-0] 2026-06-01").state, JobState::Ready);
}

#[test]
fn only_a_list_job_may_have_a_large_output() {
    let mut world = listed(FILES, json!(["a"]));
    world.succeed_with("p.get[a] 2026-06-01", Value::from_iter(0..2000));
    assert!(world.alerts[0].summary.contains("over the limit of 2048"), "{:?}", world.alerts);
    assert_eq!(world.job("p.get[a] 2026-06-01").state, JobState::Running);
}

#[test]
fn another_pipeline_needs_all_shards_of_each_period() {
    let reader = "---\n{pipeline: q, schedule: daily, manual: true, jobs: {sum: {message: 1, needs: p.load}}}";
    let files = FILES.replace("bi: {message: 1, needs: all}", "");
    let mut world = World::new("2026-06-10T00:00", &format!("{files}{reader}"));
    ["q 2026-06-01", "p 2026-06-01"].iter().for_each(|run| world.start(run));
    world.succeed_with("p.list 2026-06-01", json!(["a", "b"]));
    let slow = world.take("p.get[b] 2026-06-01");
    assert_eq!(world.drain(), of_the_day(["get[a]", "load[a]"]));
    world.send(Report::for_token(&slow.token, Status::Succeeded));
    assert!(world.drain().contains(&"q.sum 2026-06-01".into()));
    world.rerun("p.list 2026-06-01");
    world.succeed_with("p.list 2026-06-01", json!(["c"]));
    assert!(world.drain().contains(&"q.sum 2026-06-01".into()));
}

#[test]
fn an_external_job_can_list_and_correct_its_list() {
    let mut world = World::new(
        "2026-06-10T00:00",
        &FILES.replace("list: {message: 1}", "list: {external: true}"),
    );
    world.start("p 2026-06-01");
    for name in ["a", "b"] {
        world.now = world.now + Millis::minutes(1);
        world.send(Report {
            output: Some(json!([name])),
            ..world.external("p.list 2026-06-01", Status::Succeeded)
        });
        assert_eq!(
            world.drain(),
            of_the_day([&format!("get[{name}]"), &format!("load[{name}]"), "bi"])
        );
    }
}

#[test]
fn priority_uses_the_length_of_recent_lists_until_the_list_is_known() {
    let yaml = "
pools: {default: 1}
---
pipeline: p
schedule: daily
manual: true
jobs:
  other: {message: 1, estimate: 30m}
  list: {message: 1, estimate: 1m}
  get: {message: 1, shards: {from: list}, estimate: 10m}";
    let mut world = World::new("2026-06-10T00:00", yaml);
    world.start("p 2026-06-01");
    while let Some(job) = world.running().pop() {
        let minutes =
            [("other", 30), ("list", 1), ("get", 10)].into_iter().find(|it| job.contains(it.0));
        world.now = world.now + Millis::minutes(minutes.unwrap().1);
        world.succeed_with(&job, json!([1, 2, 3, 4, 5]));
    }
    assert_eq!(world.released[0], "p.other 2026-06-01");
    world.wait(Millis::hours(1));
    world.start("p 2026-06-02");
    let first = world.take("p.list 2026-06-02");
    assert_eq!(first.priority_s, 51.0 * 60.0);
}

#[test]
fn an_empty_shard_makes_only_its_own_chain_empty() {
    let mut world = listed(FILES, json!(["a", "b"]));
    world.finish("p.get[a] 2026-06-01", Status::Empty);
    assert_eq!(world.drain(), of_the_day(["get[b]", "load[b]", "bi"]));

    let with_rates = FILES.replace("retries: 1}", "needs: rates}\n  rates: {external: true}");
    let mut world = listed(&with_rates, json!(["a"]));
    world.post("p.rates 2026-06-01", Status::Empty);
    assert_eq!(world.drain(), of_the_day(["get[a]", "load[a]", "bi"]));
}

#[test]
fn one_shard_can_be_held() {
    let mut world = listed(FILES, json!(["a.csv", "b.csv"]));
    let job = JobRef { pipeline: "p".into(), job: "load[a.csv]".into() };
    world.order(Command::Hold { target: HoldTarget::Job(job), until: None });
    assert_eq!(world.drain(), of_the_day(["get[a.csv]", "get[b.csv]", "load[b.csv]"]));
}
