//! Stored definitions that were overwritten, which the operator's policy allows.

use tidegate_engine::Command;
use tidegate_insight::Reader;
use tidegate_model::{Instant, project::parse_str};
use tidegate_store::{
    Error, Item, Store, Write, chunks, codec, keys,
    memory::{MemoryStore, at_once},
    upload,
};

use crate::dependencies::{daily, world};

/// After the count of further items.
const MARK: usize = 2;
const JOBS: &str = "a: {run: safe}";

fn definitions(store: &MemoryStore) -> Vec<Item> {
    let mut items = at_once(store.dump()).unwrap();
    items.retain(|item| item.key.partition == keys::DEFINITIONS);
    items
}

fn put(store: &MemoryStore, item: Item) {
    at_once(store.write(&[Write::Put(item)])).unwrap();
}

/// Overwrites the only pipeline with a valid one that runs something else.
fn overwrite_pipeline(store: &MemoryStore) {
    let holds_the_command = |item: &Item| item.value.windows(4).any(|part| part == b"safe");
    let key = definitions(store).into_iter().find(holds_the_command).unwrap().key;
    let other = parse_str(&daily(&[("p", "a: {run: other}")])).unwrap();
    put(store, chunks::split(&key, &codec::to_json(&other.pipelines[0]), None).remove(0));
}

#[test]
fn an_overwritten_definition_is_not_read() {
    let world = world(JOBS);
    overwrite_pipeline(&world.store);
    let error = at_once(Reader::open(&world.store, "default", true, world.now)).err().unwrap();
    assert!(matches!(&error, Error::Damaged(why) if why.contains("match its hash")), "{error}");
}

#[test]
fn an_upload_mends_any_change_to_any_item() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || String::from_iter((0..40_000).map(|_| random.alphabetic()));
    let jobs: Vec<_> = (0..20).map(|n| format!("j{n}: {{run: {}}}", noise())).collect();
    let world = world(&jobs.join(", "));
    let project = parse_str(&daily(&[("p", &jobs.join(", "))])).unwrap();
    let sound = definitions(&world.store);
    assert_eq!(sound.len(), 3, "a manifest, and a pipeline in two parts");
    let changes: [fn(&mut Item); 7] = [
        |item| *item.value.last_mut().unwrap() ^= 1,
        |item| item.value[0] ^= 4,
        |item| item.value[MARK] ^= 1,
        |item| item.value[MARK] ^= 4,
        |item| item.value.truncate(1),
        |item| item.version = u64::MAX,
        |item| item.expires_at = Some(Instant(1000)),
    ];
    for (number, change) in changes.iter().enumerate() {
        for mut item in sound.clone() {
            change(&mut item);
            put(&world.store, item);
        }
        at_once(upload(&world.store, &project)).unwrap();
        assert!(definitions(&world.store) == sound, "change {number}");
    }
}

#[test]
fn an_upload_leaves_a_row_of_an_earlier_format_as_it_is() {
    let world = world(JOBS);
    for mut item in definitions(&world.store) {
        item.value[MARK] &= 1;
        put(&world.store, item);
    }
    let before = definitions(&world.store);
    world.upload(&daily(&[("p", JOBS)]));
    assert_eq!(definitions(&world.store), before);
    assert!(at_once(Reader::open(&world.store, "default", true, world.now)).is_ok());
}

#[test]
fn an_overwritten_earlier_version_is_refused_and_stops_nothing_else() {
    let mut world = world(JOBS);
    world.apply(&daily(&[("p", "a: {run: newer}")]));
    world.start("p 2026-06-01");
    world.succeed("p.a 2026-06-01");
    overwrite_pipeline(&world.store);
    world.move_to(world.store.clone());
    let selection = world.select("p 2026-06-01");
    let rerun = Command::Rerun {
        selection,
        only_failed: false,
        exclude: vec![],
        version: Some(1),
        params: Default::default(),
    };
    for command in [Command::Rollback { version: Some(1) }, rerun] {
        let reply = world.ask(command);
        assert!(!reply.accepted && reply.message.contains("match its hash"), "{reply:?}");
    }
    world.start("p 2026-06-02");
    assert_eq!(world.running(), ["p.a 2026-06-02"]);
}
