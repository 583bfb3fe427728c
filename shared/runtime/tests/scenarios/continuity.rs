//! Snapshots, restores and the audit.

use tidegate_engine::Command;
use tidegate_model::{Millis, Report, Status};
use tidegate_runtime::{Snapshot, SnapshotError, SnapshotFile};
use tidegate_store::{
    Capacity, Error, Item, Outcome, Store, Write,
    memory::{MemoryStore, at_once},
};

use crate::{
    dependencies::{daily, world},
    world::World,
};

const CHAIN: &str = "a: {message: 1}, b: {message: 1, needs: a}, c: {message: 1, needs: b}";

fn half_way() -> World {
    let mut world = world(CHAIN);
    world.start("p 2026-06-01");
    world.succeed("p.a 2026-06-01");
    world
}

fn snapshot(world: &World) -> Snapshot {
    at_once(Snapshot::take(&world.store, &"default".into(), world.now)).unwrap()
}

#[test]
fn work_resumes_from_the_last_accepted_result_and_old_tokens_are_refused() {
    let mut world = half_way();
    let file = SnapshotFile::One(snapshot(&world)).to_bytes();
    let store = MemoryStore::new(Capacity::DYNAMODB);
    assert!(!file.windows(32).any(|bytes| bytes == [7; 32]), "the signing key is in the file");
    let read = SnapshotFile::from_bytes(&file).unwrap();
    at_once(read.snapshots()[0].restore(&store, [9; 32], world.now)).unwrap();
    world.move_to(store);
    let old = world.take("p.b 2026-06-01");
    let turn = world.send(Report::for_token(old.token, Status::Succeeded));
    assert_eq!(turn.rejected, ["the token was issued before the state was restored"]);
    assert_eq!(world.drain(), ["p.b 2026-06-01", "p.c 2026-06-01"]);
    let outcomes: Vec<_> =
        world.attempts("p.b 2026-06-01").iter().map(|attempt| attempt.outcome).collect();
    assert_eq!(outcomes, [Outcome::Returned, Outcome::Succeeded]);
}

#[test]
fn a_restore_overwrites_nothing() {
    let world = half_way();
    let before = at_once(world.store.dump()).unwrap();
    assert_eq!(
        at_once(snapshot(&world).restore(&world.store, [9; 32], world.now)),
        Err(SnapshotError::NotEmpty)
    );
    assert_eq!(at_once(world.store.dump()).unwrap(), before);
}

#[test]
fn any_damage_to_a_snapshot_is_noticed() {
    let one = snapshot(&half_way());
    let all = SnapshotFile::All(vec![one.clone(), one.clone()]);
    assert_eq!(SnapshotFile::from_bytes(&all.to_bytes()).as_ref(), Ok(&all));
    let files = [SnapshotFile::One(one).to_bytes(), all.to_bytes()];
    let mut random = fastrand::Rng::with_seed(4);
    for file in files.iter().cycle().take(2000) {
        let mut damaged = file.clone();
        let place = random.usize(..file.len());
        match random.u8(..3) {
            0 => damaged.truncate(place),
            1 => damaged.insert(place, random.u8(..)),
            _ => damaged[place] ^= random.u8(1..),
        }
        assert!(SnapshotFile::from_bytes(&damaged).is_err());
    }
    let [mut newer, _] = files;
    newer[18] = 99;
    assert_eq!(SnapshotFile::from_bytes(&newer), Err(SnapshotError::State(Error::NewerFormat(99))));
}

/// What a point-in-time restore can leave: one partition as it was before the last result.
#[test]
fn an_audit_finds_half_a_transaction_and_a_repair_mends_it() {
    for (partition, problem) in [
        ("page#p", "attempt 1 succeeded, but the job has not"),
        ("head", "attempt 1 holds slots, but it has an outcome"),
        ("attempt#p", "its result is from attempt 1, which has no success on record"),
    ] {
        let mut world = half_way();
        let of_partition = |store: &MemoryStore| {
            at_once(store.dump())
                .unwrap()
                .into_iter()
                .filter(|item| item.key.partition == partition)
        };
        let old: Vec<_> = of_partition(&world.store).collect();
        world.succeed("p.b 2026-06-01");
        let store = world.store.clone();
        let version = world.reader().revision().unwrap();
        let writes = of_partition(&store).map(|item| Write::Delete(item.key));
        let writes: Vec<_> = writes
            .chain(old.into_iter().map(|item| Write::Put(Item { version, ..item })))
            .collect();
        at_once(store.write(&writes)).unwrap();
        world.move_to(store);
        let runs = [world.select("p 2026-06-01").run];
        let audit = |world: &World| at_once(world.reader().audit(&world.store, &runs)).unwrap();
        assert!(
            audit(&world).iter().any(|finding| finding.problem == problem),
            "{:?}",
            audit(&world)
        );
        world.now = world.now + Millis::seconds(1);
        world.order(Command::Repair(runs.to_vec()));
        assert_eq!(audit(&world), [], "{partition}");
        world.drain();
        assert!(world.run("p 2026-06-01").unwrap().succeeded, "{partition}");
    }
}

#[test]
fn old_runs_expire_but_not_while_they_can_be_needed() {
    let yaml = "retention: 10d\n---\npipeline: d\nschedule: daily\njobs: {a: {message: 1}}\n---
pipeline: m\nschedule: monthly\njobs: {ok: {external: true}, b: {message: 1, needs: [d.a, ok]}}";
    let mut world = World::new("2026-06-01T00:10", yaml);
    let days = |world: &mut World, count| {
        for _ in 0..count {
            world.wait(Millis::days(1));
            world.drain();
        }
        world.periods("d")
    };
    assert_eq!(days(&mut world, 29)[0], "2026-06-01", "June's run has yet to open");
    assert_eq!(days(&mut world, 9)[0], "2026-06-01", "June's run has not succeeded");
    world.post("m.ok 2026-06", Status::Succeeded);
    assert_eq!(world.drain(), ["m.b 2026-06-01"]);
    assert_eq!(days(&mut world, 3)[0], "2026-06-30");
    let of_expired_day =
        |item: &Item| item.key.partition.ends_with("#d") && item.key.sort.starts_with("2026-06-01");
    assert!(!at_once(world.store.dump()).unwrap().iter().any(of_expired_day));
}

#[test]
fn a_look_back_keeps_its_past_and_a_rerun_renews_its_run() {
    let yaml = daily(&[("p", "a: {message: 1, needs: a@-1}"), ("q", "b: {message: 1}")]);
    let mut world = World::new("2026-07-01T12:00", &format!("retention: 10d\n---\n{yaml}"));
    for day in 1..=5 {
        world.start(&format!("p 2026-06-0{day}"));
        world.start(&format!("q 2026-06-0{day}"));
    }
    world.drain();
    world.wait(Millis::days(8));
    world.rerun("q.b 2026-06-02");
    world.drain();
    world.wait(Millis::days(8));
    assert_eq!(world.periods("q"), ["2026-06-02"]);
    assert_eq!(world.periods("p"), ["2026-06-04", "2026-06-05"]);
    world.start("p 2026-06-06");
    assert_eq!(world.running(), ["p.a 2026-06-06"]);
}
