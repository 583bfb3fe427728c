//! Damage to the database is named, and what the first format stored is given checksums.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use futures::executor::block_on;
use rusqlite::Connection;
use tempfile::TempDir;
use tidegate_local::SqliteStore;
use tidegate_model::Instant;
use tidegate_store::{Item, Key, Scan, Store, StoreError, Write, digest};

fn copy_of_first_format() -> (TempDir, PathBuf) {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/1/tidegate.db");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tidegate.db");
    fs::write(&path, fs::read(sample).unwrap()).unwrap();
    (folder, path)
}

fn open(path: &Path) -> Result<SqliteStore, StoreError> {
    SqliteStore::open(path, "default")
}

fn edit(path: &Path, sql: &str) {
    Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn the_first_format_is_upgraded_once_and_keeps_every_row_of_every_namespace() {
    let (_folder, path) = copy_of_first_format();
    edit(&path, "INSERT INTO items VALUES ('east', 'p', 's', 7, 5000, x'01')");
    let rows = || -> Vec<String> {
        let sql = "SELECT concat_ws(' ', namespace, part, sort, version, expires_at, hex(value))
                   FROM items ORDER BY 1";
        let database = Connection::open(&path).unwrap();
        let mut query = database.prepare(sql).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let before = rows();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| open(&path).unwrap().verify().unwrap())));
    });
    assert_eq!(rows(), before);
    let store = open(&path).unwrap();
    assert_eq!(store.namespaces().unwrap(), ["default", "east"]);
    assert_eq!(block_on(store.dump()).unwrap().len(), before.len() - 1);
}

#[test]
fn a_damaged_file_of_the_first_format_is_not_given_checksums() {
    let (_folder, path) = copy_of_first_format();
    let mut bytes = fs::read(&path).unwrap();
    // The table and the index then differ, whichever copies of the key are in free space.
    let places: Vec<_> =
        (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"headhead")).collect();
    places.into_iter().zip(b'e'..).for_each(|(place, letter)| bytes[place + 7] = letter);
    fs::write(&path, &bytes).unwrap();
    assert!(open(&path).err().unwrap().0.contains("is damaged"));
    assert_eq!(fs::read(&path).unwrap(), bytes);
}

#[test]
fn a_change_to_any_field_is_named_and_no_sweep_acts_on_it() {
    for change in ["sort = 'heal'", "version = 99", "expires_at = 1", "value = x'00'"] {
        let (_folder, path) = copy_of_first_format();
        let store = open(&path).unwrap();
        edit(&path, &format!("UPDATE items SET {change} WHERE part = 'head'"));
        assert_eq!(store.sweep(Instant(2)).is_err(), change.starts_with("expires_at"));
        let error = block_on(store.scan(&Scan::partition("head"))).unwrap_err().0;
        assert!(error.contains("is damaged: the row head/hea"), "{change}: {error}");
        assert!(store.verify().is_err());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    /// Every read gave what was stored.
    Harmless,
    /// Some read was refused, and all others gave what was stored.
    Named,
    /// Some read gave something else.
    Unnoticed,
}

/// The sample's rows, and enough more for each index to have several pages.
struct Trial {
    folder: TempDir,
    bytes: Vec<u8>,
    items: Vec<Item>,
}

impl Trial {
    fn new() -> Self {
        let (folder, path) = copy_of_first_format();
        let store = open(&path).unwrap();
        let row = |number: usize| Item {
            key: Key::new("attempt#sales", format!("2026-05-01T00:00:00Z#load#{number:06}")),
            version: number as u64,
            value: vec![number as u8; if number == 0 { 5000 } else { 100 }],
            expires_at: number.is_multiple_of(2).then_some(Instant(1 << 41)),
        };
        block_on(store.write(&(0..100).map(row).map(Write::Put).collect::<Vec<_>>())).unwrap();
        let items = block_on(store.dump()).unwrap();
        drop(store);
        // Free pages would make a flip harmless too often.
        edit(&path, "VACUUM");
        Self { folder, bytes: fs::read(path).unwrap(), items }
    }

    /// Each kind of read is judged alone, so that one that notices cannot cover for another.
    fn flip(&self, bit: usize) -> Effect {
        let folder = tempfile::tempdir_in(&self.folder).unwrap();
        let path = folder.path().join("tidegate.db");
        let mut bytes = self.bytes.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, bytes).unwrap();
        let Ok(store) = open(&path) else { return Effect::Named };
        let judge = |read: Result<Vec<Item>, StoreError>, stored: Vec<Item>| match read {
            Ok(read) if read == stored => Effect::Harmless,
            Ok(_) => Effect::Unnoticed,
            Err(error) => {
                assert!(error.0.contains("is damaged"), "bit {bit}: {error}");
                Effect::Named
            }
        };
        let mut effects = vec![judge(block_on(store.dump()), self.items.clone())];
        for item in &self.items {
            let found = block_on(store.get(std::slice::from_ref(&item.key)));
            let found = found.map(|found| found.into_iter().flatten().collect());
            effects.push(judge(found, vec![item.clone()]));
        }
        for partition in self.items.iter().map(|it| &it.key.partition).collect::<BTreeSet<_>>() {
            let scan = Scan::partition(partition);
            let stored = || self.items.iter().filter(|item| scan.contains(&item.key)).cloned();
            effects.push(judge(block_on(store.scan(&scan)), stored().collect()));
            let newest = block_on(store.scan(&scan.clone().newest(3)));
            effects.push(judge(newest, stored().rev().take(3).collect()));
        }
        effects.into_iter().max().unwrap()
    }

    /// Prints how many had each effect, and fails if any went unnoticed.
    fn flip_each(&self, bits: impl Iterator<Item = usize>) -> BTreeMap<Effect, usize> {
        let mut counts = BTreeMap::new();
        for bit in bits {
            let effect = self.flip(bit);
            assert_ne!(effect, Effect::Unnoticed, "bit {bit}");
            *counts.entry(effect).or_default() += 1;
        }
        println!("In {} rows and {} bytes: {counts:?}", self.items.len(), self.bytes.len());
        counts
    }

    fn random_bits(&self, count: u32) -> impl Iterator<Item = usize> {
        let random = |seed: u32| usize::from_str_radix(&digest(&seed.to_le_bytes())[..8], 16);
        (0..count).map(move |seed| random(seed).unwrap() % (self.bytes.len() * 8))
    }
}

#[test]
fn none_of_150_flipped_bits_goes_unnoticed() {
    let trial = Trial::new();
    assert!(trial.flip_each(trial.random_bits(150))[&Effect::Named] > 50);
}

#[test]
fn a_row_that_is_hidden_from_an_index_is_not_taken_for_absent() {
    let trial = Trial::new();
    let key = b"defaultheadhead";
    let places = trial.bytes.windows(key.len()).enumerate().filter(|(_, text)| text == key);
    let counts = trial.flip_each(places.map(|(place, _)| (place + key.len() - 1) * 8));
    assert!(counts[&Effect::Named] >= 2, "the key is in each index");
}

/// The first bytes of a page hold its number of rows, and where each is.
#[test]
#[ignore = "takes minutes"]
fn no_flipped_bit_in_a_long_trial_or_in_a_page_header_goes_unnoticed() {
    let trial = Trial::new();
    trial.flip_each(trial.random_bits(5000));
    let is_in_header = |bit: &usize| bit / 8 % 4096 < 16 || bit / 8 < 116;
    trial.flip_each((0..trial.bytes.len() * 8).filter(is_in_header));
}
