//! Small commits, whose rows the head carries until they are written to their own items.

use std::cell::RefCell;

use tidegate_engine::{Envelope, Host, Input, Releases};
use tidegate_model::{Report, Status};
use tidegate_runtime::{Scheduler, Snapshot};
use tidegate_store::{
    Commit, Store, StoreError, Table, Transaction, keys,
    memory::{MemoryOutbox, at_once},
};

use crate::{dependencies::world, sent_marks::Intercepted, world::World};

const CHAIN: &str = "a: {message: 1}, b: {message: 1, needs: a}, c: {message: 1, needs: b}";

fn states(world: &World) -> String {
    let run = world.run("p 2026-06-01").unwrap();
    format!("{:?}", Vec::from_iter(run.jobs.iter().map(|job| job.state)))
}

/// Another process takes the success of `a`, and only its first commit lands. Returns the writes
/// that it tried after that, which may yet arrive.
fn succeed_and_stall(world: &mut World) -> Vec<Transaction> {
    world.start("p 2026-06-01");
    let report = Report::for_token(world.take("p.a 2026-06-01").token, Status::Succeeded);
    let tried = RefCell::new(Vec::new());
    let commit = |transaction: &Transaction| {
        tried.borrow_mut().push(transaction.clone());
        match tried.borrow().len() {
            1 => at_once(world.store.commit(transaction)),
            _ => Commit::Unknown(StoreError("timed out".into())),
        }
    };
    let host = Host { leases: true, releases: Releases::All, ..Host::passive([7; 32]) };
    let (store, inputs) =
        (Intercepted(&world.store, &commit), [Envelope::new(report.into(), world.now)]);
    at_once(Scheduler::new(host).turn(&store, &MemoryOutbox::default(), &inputs, world.now))
        .unwrap();
    let mut tried = tried.take();
    assert_eq!(tried.remove(0).writes, [], "a result takes no transaction");
    world.move_to(world.store.clone());
    tried
}

fn stored_records(world: &World) -> usize {
    let items = at_once(world.store.dump()).unwrap();
    items.iter().filter(|item| item.key.partition == keys::attempts("p")).count()
}

#[test]
fn a_commit_counts_for_readers_and_snapshots_before_its_rows_are_in_place() {
    let mut world = world(CHAIN);
    succeed_and_stall(&mut world);
    assert_eq!((stored_records(&world), &*states(&world)), (0, "[Succeeded, Running, Waiting]"));
    let snapshot = at_once(Snapshot::take(&world.store, &"default".into(), world.now)).unwrap();
    world.move_to(snapshot.store());
    assert!(stored_records(&world) > 0 && states(&world).starts_with("[Succeeded,"));
}

#[test]
fn the_next_writer_puts_the_rows_in_place_and_a_late_write_undoes_nothing() {
    let mut world = world(CHAIN);
    let late = succeed_and_stall(&mut world);
    assert!(late.iter().any(|it| it.guard.key.partition == "page#p"));
    world.send(Input::Tick);
    assert_eq!(stored_records(&world), 1);
    world.succeed("p.b 2026-06-01");
    for transaction in late {
        assert_eq!(at_once(world.store.commit(&transaction)), Commit::Refused);
    }
    assert_eq!(states(&world), "[Succeeded, Succeeded, Running]");
}

#[test]
fn a_record_that_a_late_write_brings_back_does_not_hold_up_the_next_writer() {
    let mut world = world(CHAIN);
    let late = succeed_and_stall(&mut world);
    let record = late.iter().find(|it| it.guard.key.partition == "attempt#p").unwrap();
    world.send(Input::Tick);
    let (store, now) = (&world.store, world.now);
    let mut table = at_once(Table::open(store, now, false)).unwrap();
    let body = postcard::to_stdvec(&table.body().unwrap().unwrap()).unwrap();
    at_once(table.commit(store, body, [(record.guard.key.clone(), None)].into(), now)).unwrap();
    assert_eq!(at_once(store.commit(record)), Commit::Applied);
    at_once(Table::open(store, now, false)).unwrap();
}
