//! A stack takes over the table of another, with attempts out.

use tidegate_engine::{Command, Host, Releases};
use tidegate_model::{Millis, Report, Status};
use tidegate_runtime::Snapshot;
use tidegate_store::{
    Capacity, Outcome, Queues,
    memory::{MemoryStore, at_once},
};

use crate::world::{LEASE, World, at};

const OLD: &str = "2026-05-01T00:00";
const NEW: &str = "2026-06-02T12:01";

/// The stacks have the same name, and so differ only in when they were made.
fn stack(created: &str) -> Host {
    let queues = Queues { inbox_url: "inbox".into(), created_at: at(created), table: "t".into() };
    Host { leases: true, releases: Releases::All, queues: Some(queues), ..Host::passive([7; 32]) }
}

fn started_on(host: Host, jobs: &str) -> World {
    let yaml = format!(
        "pools: {{default: 9}}\n---\n{{pipeline: p, schedule: daily, manual: true, jobs: {{{jobs}}}}}"
    );
    let mut world = World::with_host("2026-06-02T12:00", &yaml, host);
    world.start("p 2026-06-01");
    world
}

/// Gives the next tick to that stack. Returns the jobs that it sent.
fn tick_on(world: &mut World, created: &str, after: Millis) -> Vec<String> {
    world.out.clear();
    world.change_host(stack(created));
    world.wait(after);
    world.out.iter().map(|release| release.job.to_string()).collect()
}

fn outcomes(world: &World, job: &str) -> Vec<Outcome> {
    world.attempts(&format!("p.{job} 2026-06-01")).iter().map(|it| it.outcome).collect()
}

#[test]
fn each_kind_of_attempt_is_sent_again_once_with_its_token() {
    // A release that stored format 1 did not record its queues.
    for old in [stack(OLD), Host { queues: None, ..stack(OLD) }] {
        let mut world = started_on(old, "a: {run: x}, b: {message: 1}, c: {lambda: f}");
        let tokens =
            |world: &World| world.out.iter().map(|it| it.token.clone()).collect::<Vec<_>>();
        let before = tokens(&world);
        assert_eq!(tick_on(&mut world, NEW, Millis::minutes(6)), ["a", "b", "c"]);
        assert_eq!(tokens(&world), before);
        assert!(!world.alert_kinds().contains(&"undeliverable"));
        world.wait(Millis::minutes(1));
        assert_eq!(world.drain().len(), 3);
        assert!(world.run("p 2026-06-01").unwrap().succeeded);
        assert_eq!(world.log("takeover").len(), 1);
    }
}

#[test]
fn a_stack_that_is_upgraded_in_place_sends_nothing_again() {
    let mut world = started_on(Host { queues: None, ..stack(OLD) }, "a: {message: 1}");
    assert_eq!(tick_on(&mut world, OLD, Millis::minutes(1)), [""; 0]);
}

#[test]
fn a_claimed_job_runs_again_only_when_its_lease_has_run_out_and_spends_no_retry() {
    let mut world = started_on(stack(OLD), "a: {run: x, retries: 0}");
    world.now = at(NEW);
    world.lease(&world.out[0], "old worker").unwrap();
    tick_on(&mut world, NEW, Millis::seconds(10));
    let again = world.take("p.a 2026-06-01");
    assert_eq!(
        world.lease(&again, "new worker"),
        Err("another worker has claimed the attempt".into())
    );
    world.wait(LEASE * 10);
    assert_eq!(world.succeed("p.a 2026-06-01").attempt, 2);
    assert_eq!(outcomes(&world, "a"), [Outcome::Returned, Outcome::Succeeded]);
}

#[test]
fn a_message_is_not_repeated_if_its_consumer_has_started_or_its_queue_is_the_users() {
    let mut world = started_on(stack(OLD), "a: {message: 1}, b: {message: 1, queue: mine}");
    world.send(Report::for_token(&world.out[0].token, Status::Started));
    assert_eq!(tick_on(&mut world, NEW, Millis::minutes(2)), [""; 0]);
}

#[test]
fn what_timed_out_between_the_stacks_is_handed_back() {
    let jobs = "a: {run: x, retries: 0, timeout: 1h}, b: {message: 1, retries: 0, timeout: 1h}";
    let mut world = started_on(stack(OLD), jobs);
    assert_eq!(tick_on(&mut world, NEW, Millis::hours(5)), ["a", "b"]);
    assert_eq!([outcomes(&world, "a"), outcomes(&world, "b")], [[Outcome::Returned]; 2]);
}

#[test]
fn a_launched_job_that_was_being_stopped_is_stopped_again() {
    let mut world = started_on(stack(OLD), "a: {lambda: f}");
    world.order(Command::Cancel(world.select("p.a 2026-06-01")));
    assert_eq!(tick_on(&mut world, NEW, Millis::minutes(2)), [""; 0]);
    assert_eq!(world.stopped, ["p.a 2026-06-01"; 2]);
}

#[test]
fn the_earlier_of_two_stacks_sends_nothing_until_the_later_is_gone() {
    let minute = Millis::minutes(1);
    let chain = "a: {message: 1}, b: {message: 1, needs: a}, c: {message: 1, needs: b}";
    let mut world = started_on(stack(OLD), chain);
    assert_eq!(tick_on(&mut world, NEW, minute * 2), ["a"]);
    world.change_host(stack(OLD));
    world.succeed("p.a 2026-06-01");
    world.assert_idle();
    assert_eq!(tick_on(&mut world, NEW, minute), ["b"]);
    world.change_host(stack(OLD));
    world.succeed("p.b 2026-06-01");
    assert_eq!(tick_on(&mut world, OLD, minute * 9), [""; 0]);
    assert_eq!(tick_on(&mut world, OLD, minute), ["c"]);
}

#[test]
fn a_snapshot_restored_into_an_earlier_stack_runs_at_once() {
    let mut world = started_on(stack("2026-06-01T00:00"), "a: {message: 1}");
    let snapshot = at_once(Snapshot::take(&world.store, &"default".into(), world.now)).unwrap();
    let store = MemoryStore::new(Capacity::DYNAMODB);
    at_once(snapshot.restore(&store, [9; 32], world.now)).unwrap();
    world.move_to(store);
    assert_eq!(tick_on(&mut world, OLD, Millis::minutes(1)), ["a"]);
}
