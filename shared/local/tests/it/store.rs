//! The SQLite store and the state folder.

use std::{fs, thread};

use futures::executor::block_on;
use tidegate_local::{SqliteStore, StateFolder};
use tidegate_model::Instant;
use tidegate_store::{Commit, Item, Key, Store, Transaction, Write};

fn item(sort: &str, version: u64, expires_at: Option<i64>) -> Item {
    Item { key: Key::new("p", sort), version, value: vec![1], expires_at: expires_at.map(Instant) }
}

fn refusal(folder: &StateFolder) -> String {
    folder.create().err().expect("a refusal").0
}

#[test]
fn sqlite_keeps_the_store_contract() {
    let dir = tempfile::tempdir().unwrap();
    let open = async |namespace: &str| StateFolder::new(dir.path(), namespace).create().unwrap();
    block_on(tidegate_simulator::contract::check(open));
}

#[test]
fn writers_that_start_together_lose_no_update() {
    let dir = tempfile::tempdir().unwrap();
    let folder = StateFolder::new(dir.path().join("new"), "default");
    let count = |store: &SqliteStore| block_on(store.get(&[Key::new("p", "n")])).unwrap().remove(0);
    let add_25 = || {
        let store = folder.create().unwrap();
        let mut added = 0;
        while added < 25 {
            let expected = count(&store).map(|item| item.version);
            let guard = item("n", expected.unwrap_or(0) + 1, None);
            match block_on(store.commit(&Transaction { guard, expected, writes: vec![] })) {
                Commit::Applied => added += 1,
                Commit::Refused => {}
                Commit::Unknown(error) => panic!("{error}"),
            }
        }
    };
    thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(add_25))));
    assert_eq!(count(&folder.create().unwrap()).unwrap().version, 150);
}

#[test]
fn a_sweep_drops_only_what_has_expired() {
    let dir = tempfile::tempdir().unwrap();
    let store = StateFolder::new(dir.path(), "default").create().unwrap();
    let items = [item("a", 1, Some(1000)), item("b", 1, Some(3000)), item("c", 1, None)];
    block_on(store.write(&items.clone().map(Write::Put))).unwrap();
    assert_eq!(store.sweep(Instant(2000)), Ok(1));
    assert_eq!(block_on(store.dump()).unwrap(), items[1..]);
}

#[test]
fn looking_creates_nothing() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path().join("absent"), dir.path().into()] {
        let folder = StateFolder::new(path, "default");
        assert!(folder.open().unwrap().is_none());
        assert!(!folder.wake_host());
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn what_is_not_ours_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let folder = StateFolder::new(dir.path(), "default");
    let file = dir.path().join("tidegate.db");
    fs::write(&file, "my notes, long enough to be taken for a header").unwrap();
    assert!(refusal(&folder).contains("is not a Tidegate store"));
    assert!(refusal(&StateFolder::new(&file, "default")).contains("it is a file"));

    fs::remove_file(&file).unwrap();
    rusqlite::Connection::open(&file).unwrap().execute_batch("CREATE TABLE mine (x)").unwrap();
    let before = fs::read(&file).unwrap();
    assert!(refusal(&folder).contains("another program's database"));
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn a_newer_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let folder = StateFolder::new(dir.path(), "default");
    folder.create().unwrap();
    let database = rusqlite::Connection::open(dir.path().join("tidegate.db")).unwrap();
    database.pragma_update(None, "user_version", 3).unwrap();
    assert!(refusal(&folder).contains("has format 3, and this Tidegate reads format 2"));
}

#[test]
fn a_namespace_has_one_host_and_others_can_wake_it() {
    let dir = tempfile::tempdir().unwrap();
    let folder = StateFolder::new(dir.path(), "default");
    let lock = folder.try_lock_host("serve").unwrap().unwrap();
    let holder = folder.try_lock_host("run").unwrap().unwrap_err().unwrap();
    assert_eq!((holder.command.as_str(), holder.pid), ("serve", std::process::id()));
    assert!(StateFolder::new(dir.path(), "other").try_lock_host("run").unwrap().is_ok());

    let pipe = folder.listen(&lock).unwrap();
    assert!(folder.has_host() && !pipe.was_woken());
    assert!(folder.wake_host() && folder.wake_host());
    assert!(pipe.was_woken() && !pipe.was_woken());
}
