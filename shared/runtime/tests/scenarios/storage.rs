//! What the state costs to store and to read.

use tidegate_engine::Input;
use tidegate_model::{Millis, Status};
use tidegate_store::{Store, memory::at_once};

use crate::dependencies::world;

#[test]
fn an_idle_tick_writes_nothing() {
    let mut world = world("a: {message: 1}, b: {external: true}");
    world.start("p 2026-06-01");
    world.send(Input::Tick);
    let before = at_once(world.store.dump()).unwrap();
    (0..9).for_each(|_| drop(world.wait(Millis::minutes(1))));
    assert_eq!(at_once(world.store.dump()).unwrap(), before);
}

#[test]
fn a_commit_larger_than_a_transaction_lands_whole_and_leaves_no_journal() {
    let leaves: String =
        (0..15_000).map(|n| format!("j{n}: {{message: 1, needs: root}}, ")).collect();
    let mut world = world(&format!("{leaves} root: {{external: true}}"));
    world.start("p 2026-06-01");
    world.post("p.root 2026-06-01", Status::Succeeded);
    let run = world.run("p 2026-06-01").unwrap();
    assert_eq!(
        (world.out.len(), run.jobs.iter().filter(|job| job.unmet_inputs > 0).count()),
        (4, 0)
    );
    assert!(
        at_once(world.store.dump()).unwrap().iter().all(|item| item.key.partition != "journal")
    );
}

#[test]
fn a_definition_larger_than_an_item_is_stored_in_parts() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || String::from_iter((0..40_000).map(|_| random.alphabetic()));
    let jobs: Vec<_> = (0..20).map(|n| format!("j{n}: {{run: {}}}", noise())).collect();
    let mut world = world(&jobs.join(", "));
    assert!(at_once(world.store.dump()).unwrap().iter().any(|item| item.key.sort.ends_with("~1")));
    world.start("p 2026-06-01");
    assert_eq!(world.out.len(), 4);
}
