//! Nothing follows an attempt while it may still write, and a withdrawn one never begins.

use std::cell::RefCell;

use tidegate_engine::Command;
use tidegate_insight::blockers::BlockerKind;
use tidegate_model::{Millis, Release, Report, Status};
use tidegate_runtime::lease::{LeaseReply, LeaseRequest, Leases};
use tidegate_store::{
    Capacity, Commit, Error, Item, Key, Scan, Store, StoreError, Transaction, Write,
    memory::at_once,
};

use crate::{
    dependencies::{daily, world},
    world::{LEASE, World},
};

const A: &str = "p.a 2026-06-01";

/// A worker has claimed `a`.
fn claimed(mut world: World) -> (World, Release, String) {
    world.start("p 2026-06-01");
    let release = world.take(A);
    let proof = world.lease(&release, "worker").unwrap();
    (world, release, proof)
}

#[test]
fn what_follows_a_job_that_was_ended_by_hand_waits_for_its_attempt() {
    let mark_done: fn(_) -> _ = Command::MarkDone;
    for (command, follower, run) in [
        (mark_done, "b: {run: x, needs: a}", "p 2026-06-01"),
        (mark_done, "b: {run: x, needs: a@-1}", "p 2026-06-02"),
        (Command::Skip, "b: {run: x, needs: a@-1}", "p 2026-06-02"),
        (Command::Skip, "b: {run: x, needs: a, always: true}", "p 2026-06-01"),
        (Command::Cancel, "b: {run: x, needs: a, always: true}", "p 2026-06-01"),
    ] {
        let (mut world, release, proof) = claimed(world(&format!("a: {{run: x}}, {follower}")));
        world.start(run);
        let b = run.replace("p ", "p.b ");
        world.order(command(world.select(A)));
        assert!(!world.running().contains(&b), "{follower}");
        assert!(!world.why(&b).causes.is_empty());
        world.report_with(&release, &proof, Status::Failed);
        assert!(world.running().contains(&b), "{follower}");
    }
}

#[test]
fn a_launched_job_is_waited_for_five_minutes_and_a_message_job_not_at_all() {
    for (kind, minutes) in [("glue: g", 5), ("message: 1", 0)] {
        let mut world = world(&format!("a: {{{kind}}}, b: {{run: x, needs: a}}"));
        world.start("p 2026-06-01");
        world.take(A);
        world.order(Command::MarkDone(world.select(A)));
        for _ in 0..minutes {
            // A restart of the host does not end a job that AWS runs.
            world.order(Command::Reclaim);
            assert_eq!(world.why("p.b 2026-06-01").causes[0].kind, BlockerKind::EarlierAttempt);
            world.wait(Millis::minutes(1));
        }
        assert_eq!(world.running(), ["p.b 2026-06-01"]);
    }
}

#[test]
fn a_clean_up_waits_for_an_attempt_that_has_timed_out() {
    let mut world = world("a: {glue: g, timeout: 1h}, b: {run: x, needs: a, always: true}");
    world.start("p 2026-06-01");
    let release = world.take(A);
    world.wait(Millis::hours(1));
    world.assert_idle();
    world.send(Report::for_token(release.token, Status::Failed));
    assert_eq!(world.running(), ["p.b 2026-06-01"]);
}

#[test]
fn a_successor_under_another_name_waits_for_the_old_attempt() {
    for successor in
        ["new: {run: x, renamed_from: a}", "new: {run: x}", "a: {run: x, shards: [eu]}"]
    {
        let (mut world, release, proof) = claimed(world("a: {run: x}"));
        world.apply(&daily(&[("p", successor)]));
        world.run_again("p 2026-06-01");
        world.assert_idle();
        world.report_with(&release, &proof, Status::Succeeded);
        assert_eq!(world.drain().len(), 1, "{successor}");
        assert!(world.run("p 2026-06-01").unwrap().succeeded);
    }
}

#[test]
fn a_stale_launch_is_withdrawn_unless_its_service_has_accepted_it() {
    for accepted in [false, true] {
        let mut world = world("a: {message: 1}, bi: {quicksight: d, needs: all}");
        world.start("p 2026-06-01");
        world.succeed(A);
        let import = world.take("p.bi 2026-06-01");
        if accepted {
            world.send(Report::for_token(&import.token, Status::Started));
        }
        world.rerun(A);
        assert_eq!((world.withdrawn.len(), world.stopped.len()), (usize::from(!accepted), 0));
        world.assert_idle();
        world.send(Report::for_token(&import.token, Status::Returned));
        assert_eq!(world.drain(), [A, "p.bi 2026-06-01"]);
    }
}

/// Runs the scheduler's turn between a claim's read and its write.
struct Overtaken(RefCell<World>);

impl Store for Overtaken {
    fn capacity(&self) -> Capacity {
        Capacity::DYNAMODB
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        at_once(self.0.borrow().store.get(keys))
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        at_once(self.0.borrow().store.scan(scan))
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        at_once(self.0.borrow().store.dump())
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        self.0.borrow_mut().rerun(A);
        at_once(self.0.borrow().store.commit(transaction))
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        at_once(self.0.borrow().store.write(writes))
    }
}

#[test]
fn a_claim_that_races_with_a_withdrawal_loses() {
    let mut world = world("a: {message: 1}, b: {run: x, needs: a}");
    world.start("p 2026-06-01");
    world.succeed(A);
    let request = LeaseRequest::new(world.take("p.b 2026-06-01").token, "worker");
    let now = world.now;
    let store = Overtaken(world.into());
    let ask = || at_once(Leases::new(LEASE).answer(&store, &request, now));
    assert_eq!(ask(), Err(Error::Moved.into()));
    assert!(matches!(ask(), Ok(LeaseReply::Refused { .. })));
    assert_eq!(store.0.borrow().running(), [A]);
}
