//! What every [`Store`] must do. The same suite runs on SQLite, DynamoDB and the simulated store.

use tidegate_model::Instant;
use tidegate_store::{Commit, Item, Key, MAX_ITEM_BYTES, Scan, Store, Transaction, Write};

/// Panics at the first broken promise.
///
/// `open(namespace)` gives a new handle on one backing store, which starts out empty. Two handles
/// for the same namespace share their items.
pub async fn check<S: Store>(mut open: impl AsyncFnMut(&str) -> S) {
    items_come_back_as_written(&open("items").await).await;
    reads_and_writes_take_any_number_of_keys(&open("many").await).await;
    scans_follow_byte_order(&open("order").await).await;
    scans_keep_to_their_bounds(&open("bounds").await).await;
    large_items_do_not_cut_answers_short(&open("large").await).await;
    the_guard_decides_the_whole_commit(&open("guard").await).await;
    a_commit_may_be_as_large_as_stated(&open("full").await).await;
    one_of_two_writers_wins(&open("race").await, &open("race").await).await;
    namespaces_share_nothing(&open("team").await, &open("team-b").await).await;
}

fn item(partition: &str, sort: &str, version: u64) -> Item {
    let value = format!("{partition}/{sort}@{version}").into_bytes();
    Item { key: Key::new(partition, sort), version, value, expires_at: None }
}

fn puts(items: &[Item]) -> Vec<Write> {
    items.iter().cloned().map(Write::Put).collect()
}

fn keys(items: &[Item]) -> Vec<Key> {
    items.iter().map(|item| item.key.clone()).collect()
}

fn guarded(version: u64, expected: Option<u64>, writes: Vec<Write>) -> Transaction {
    Transaction { guard: item("head", "head", version), expected, writes }
}

async fn put(store: &impl Store, items: &[Item]) {
    store.write(&puts(items)).await.expect("write");
}

async fn everything(store: &impl Store) -> Vec<Item> {
    let mut items = store.dump().await.expect("dump");
    items.sort_by(|a, b| a.key.cmp(&b.key));
    items
}

async fn sorts(store: &impl Store, scan: Scan) -> Vec<String> {
    store.scan(&scan).await.expect("scan").into_iter().map(|item| item.key.sort).collect()
}

async fn items_come_back_as_written(store: &impl Store) {
    assert_eq!(everything(store).await, [], "a new namespace is empty");
    let year_2100 = Some(Instant(4_102_444_800_000));
    let items = [
        Item { value: (0..=255).collect(), ..item("p", "binary", 0) },
        Item { expires_at: year_2100, ..item("p", "expiring", 1) },
        item("p", "last version", u64::MAX),
        item("p#'\"%_/é", "#'\"%_/\\ 😀", 2),
    ];
    put(store, &items).await;
    assert_eq!(store.get(&keys(&items)).await, Ok(items.clone().map(Some).into()));
    assert_eq!(everything(store).await, items);

    let replaced = item("p", "expiring", 0);
    put(store, std::slice::from_ref(&replaced)).await;
    let found = store.get(std::slice::from_ref(&replaced.key)).await;
    assert_eq!(found, Ok(vec![Some(replaced)]), "a put replaces version and expiry too");
}

async fn reads_and_writes_take_any_number_of_keys(store: &impl Store) {
    assert_eq!(store.get(&[]).await, Ok(vec![]));
    assert_eq!(store.write(&[]).await, Ok(()));
    let items: Vec<_> = (0..260).rev().map(|n| item("p", &format!("{n:03}"), n)).collect();
    put(store, &items).await;

    let absent = Key::new("p", "absent");
    let mut asked = keys(&items);
    let mut expected: Vec<_> = items.iter().cloned().map(Some).collect();
    asked.splice(1..1, [absent.clone(), items[0].key.clone()]);
    expected.splice(1..1, [None, Some(items[0].clone())]);
    assert_eq!(store.get(&asked).await, Ok(expected), "one answer per key, in order");

    let deletes = keys(&items[1..]).into_iter().chain([absent]).map(Write::Delete);
    store.write(&deletes.collect::<Vec<_>>()).await.expect("deleting what is absent is fine");
    assert_eq!(everything(store).await, items[..1]);
}

async fn scans_follow_byte_order(store: &impl Store) {
    // The last two are the other way round in UTF-16.
    let mut ordered = ["10", "9", "Z", "a", "a b", "a#", "ab", "é", "\u{ff5e}", "😀"];
    ordered.reverse();
    put(store, &ordered.map(|sort| item("p", sort, 1))).await;
    assert_eq!(sorts(store, Scan { descending: true, ..Scan::partition("p") }).await, ordered);
    ordered.reverse();
    assert_eq!(sorts(store, Scan::partition("p")).await, ordered);
    assert_eq!(sorts(store, Scan::prefix("p", "a")).await, ["a", "a b", "a#", "ab"]);
}

async fn scans_keep_to_their_bounds(store: &impl Store) {
    put(store, &["a", "b", "c", "d"].map(|sort| item("p", sort, 1))).await;
    put(store, &[item("p2", "b", 1), item("o", "b", 1)]).await;
    let cases = [
        (Some("b"), Some("c"), false, None, "bc"),
        (Some("b"), Some("b"), false, None, "b"),
        (Some("bb"), None, false, None, "cd"),
        (None, Some("b"), true, None, "ba"),
        (None, None, false, Some(3), "abc"),
        (None, Some("c"), true, Some(2), "cb"),
        (None, None, false, Some(9), "abcd"),
        (None, None, false, Some(0), ""),
        (Some("e"), None, false, None, ""),
        (Some("c"), Some("b"), false, None, ""),
    ];
    for (from, to, descending, limit, expected) in cases {
        let (from, to) = (from.map(String::from), to.map(String::from));
        let scan = Scan { partition: "p".into(), from, to, descending, limit };
        assert_eq!(sorts(store, scan.clone()).await.concat(), expected, "{scan:?}");
    }
    assert_eq!(store.scan(&Scan::partition("absent")).await, Ok(vec![]));
}

/// DynamoDB ends a page at 1 MB, whatever the limit.
async fn large_items_do_not_cut_answers_short(store: &impl Store) {
    let large = |n: u8| Item { value: vec![n; MAX_ITEM_BYTES], ..item("p", &n.to_string(), 1) };
    let items: Vec<_> = (0..6).map(large).collect();
    put(store, &items).await;
    let limited = Scan { limit: Some(5), ..Scan::partition("p") };
    // Not `assert_eq`, which would print megabytes.
    assert!(store.scan(&Scan::partition("p")).await.expect("scan") == items, "whole scan");
    assert!(store.scan(&limited).await.expect("scan") == items[..5], "limited scan");
    assert!(everything(store).await == items, "dump");
    let found = store.get(&keys(&items)).await.expect("get");
    assert!(found.into_iter().eq(items.into_iter().map(Some)), "get");
}

async fn the_guard_decides_the_whole_commit(store: &impl Store) {
    let first = guarded(1, None, puts(&[item("p", "a", 1), item("q", "b", 1)]));
    let too_early = Transaction { expected: Some(0), ..first.clone() };
    assert_eq!(store.commit(&too_early).await, Commit::Refused, "absent is not version 0");
    assert_eq!(everything(store).await, []);
    assert_eq!(store.commit(&first).await, Commit::Applied);
    let after_first = [item("head", "head", 1), item("p", "a", 1), item("q", "b", 1)];
    assert_eq!(everything(store).await, after_first);

    let writes = vec![Write::Put(item("p", "a", 2)), Write::Delete(Key::new("q", "b"))];
    for expected in [None, Some(0), Some(2)] {
        assert_eq!(store.commit(&guarded(2, expected, writes.clone())).await, Commit::Refused);
        assert_eq!(store.commit(&guarded(2, expected, vec![])).await, Commit::Refused);
        assert_eq!(everything(store).await, after_first, "a refused commit writes nothing");
    }
    assert_eq!(store.commit(&guarded(2, Some(1), writes)).await, Commit::Applied);
    assert_eq!(store.commit(&guarded(3, Some(2), vec![])).await, Commit::Applied);
    assert_eq!(everything(store).await, [item("head", "head", 3), item("p", "a", 2)]);
}

async fn a_commit_may_be_as_large_as_stated(store: &impl Store) {
    let count = store.capacity().items.min(500);
    let items: Vec<_> = (1..count).map(|n| item("p", &format!("{n:03}"), 1)).collect();
    assert_eq!(store.commit(&guarded(1, None, puts(&items))).await, Commit::Applied);
    assert_eq!(store.scan(&Scan::partition("p")).await, Ok(items));
}

async fn one_of_two_writers_wins<S: Store>(left: &S, right: &S) {
    assert_eq!(left.commit(&guarded(1, None, vec![])).await, Commit::Applied);
    let from = |writer| guarded(2, Some(1), puts(&[item("p", writer, 2)]));
    assert_eq!(right.commit(&from("right")).await, Commit::Applied);
    assert_eq!(left.commit(&from("left")).await, Commit::Refused);
    assert_eq!(sorts(left, Scan::partition("p")).await, ["right"]);
}

async fn namespaces_share_nothing<S: Store>(one: &S, other: &S) {
    let (ours, theirs) = (item("p", "a", 1), item("p", "a", 7));
    assert_eq!(
        one.commit(&guarded(1, None, vec![Write::Put(ours.clone())])).await,
        Commit::Applied
    );
    assert_eq!(other.get(std::slice::from_ref(&ours.key)).await, Ok(vec![None]));
    assert_eq!(other.scan(&Scan::partition("p")).await, Ok(vec![]));
    assert_eq!(other.commit(&guarded(7, None, puts(&[theirs]))).await, Commit::Applied);
    other.write(&[Write::Delete(ours.key.clone())]).await.expect("write");
    assert_eq!(everything(one).await, [item("head", "head", 1), ours]);
    assert_eq!(everything(other).await, [item("head", "head", 7)]);
}
