//! The check alerts once, whoever else checks and whatever fails.

use std::cell::Cell;

use tidegate_analysis::drift::{Condition, Statistic};
use tidegate_engine::Site;
use tidegate_insight::{
    LogFilter, Reader,
    drift::{self, Checked, Measured},
};
use tidegate_model::{Millis, Status};
use tidegate_store::{
    Capacity, Commit, Item, Key, Outbox, Outgoing, Scan, SendError, Store, StoreError, Transaction,
    Write,
    memory::{MemoryOutbox, MemoryStore, at_once},
};

use crate::{
    FEATURES,
    world::{START, World},
};

fn check_with(world: &World, store: &impl Store, outbox: &impl Outbox) -> Checked {
    at_once(drift::check(store, outbox, "default", &Site::Stack("prod".into()), world.now)).unwrap()
}

/// The reasons of the alerts that a check sends.
fn check(world: &World) -> Vec<String> {
    let outbox = MemoryOutbox::default();
    assert_eq!(check_with(world, &world.store, &outbox).errors, []);
    let reason = |message| match message {
        Outgoing::Alert(alert) => alert.facts["reason"].as_str().unwrap().to_owned(),
        other => panic!("{other:?}"),
    };
    outbox.take().into_iter().map(reason).collect()
}

/// The reasons of the drift alerts in the log, oldest first.
fn logged(world: &World) -> Vec<String> {
    let mut reader = at_once(Reader::open(&world.store, "default", false, world.now)).unwrap();
    let filter = LogFilter { kinds: vec!["drift".into()], ..LogFilter::default() };
    let entries = at_once(reader.search_log(&world.store, &filter, 100)).unwrap();
    entries.iter().rev().map(|entry| entry.body["reason"].as_str().unwrap().to_owned()).collect()
}

struct Down;

impl Outbox for Down {
    async fn send(&self, messages: &[Outgoing]) -> Vec<Result<(), SendError>> {
        vec![Err(SendError::Failed("throttled".into())); messages.len()]
    }
}

/// A store that hands its first commit to `first`.
struct Meddled<'a, F> {
    store: &'a MemoryStore,
    first: Cell<Option<F>>,
}

impl<F: FnOnce(&Transaction) -> Commit> Store for Meddled<'_, F> {
    fn capacity(&self) -> Capacity {
        self.store.capacity()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        self.store.get(keys).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Item>, StoreError> {
        self.store.scan(scan).await
    }

    async fn dump(&self) -> Result<Vec<Item>, StoreError> {
        self.store.dump().await
    }

    async fn commit(&self, transaction: &Transaction) -> Commit {
        match self.first.take() {
            Some(first) => first(transaction),
            None => self.store.commit(transaction).await,
        }
    }

    async fn write(&self, writes: &[Write]) -> Result<(), StoreError> {
        self.store.write(writes).await
    }
}

#[test]
fn measured_costs_raise_one_alert_and_a_cure_ends_it() {
    let hopeful = FEATURES.replace("2000s", "1m");
    let mut world = World::new(&hopeful);
    world.outcome = Box::new(|_, _| (Millis::seconds(2000), Status::Succeeded));
    assert_eq!(check(&world), [""; 0]);

    world.pass(Millis::hours(8));
    let sent = check_with(&world, &world.store, &MemoryOutbox::default()).sent;
    let [alert] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!((alert.owner.as_deref(), alert.namespace.as_deref()), (Some("ml"), Some("default")));
    assert_eq!(alert.facts["lambda_s"], 4000.0);
    assert_eq!(alert.facts["cycle"][0]["source"], "measured");
    assert_eq!(alert.facts["observed"]["growth_per_run_s"], 400.0);

    world.pass(Millis::hours(1));
    assert_eq!(check(&world), [""; 0]);
    world.apply(&hopeful.replace("[build@-1, train@-1]", "[build@-1]"));
    assert_eq!(check(&world), ["recovered"]);
    let record = at_once(drift::record(&world.store, "features")).unwrap();
    let history: Vec<_> = record.history.iter().map(|point| point.lambda.unwrap().0).collect();
    assert_eq!(
        (record.condition, history),
        (Condition::Healthy, vec![120_000, 4_000_000, 2_000_000])
    );
}

#[test]
fn a_renamed_pipeline_keeps_its_open_alert_and_its_measured_costs() {
    let hopeful = FEATURES.replace("2000s", "1m");
    let mut world = World::new(&hopeful);
    world.outcome = Box::new(|_, _| (Millis::seconds(2000), Status::Succeeded));
    world.pass(Millis::hours(8));
    assert_eq!(check(&world).len(), 1);
    let renamed = hopeful.replace("pipeline: features", "pipeline: ml\nrenamed_from: features");
    world.apply(&renamed);
    assert_eq!(check(&world), [""; 0]);
    world.apply(&renamed.replace("[build@-1, train@-1]", "[build@-1]"));
    assert_eq!(check(&world), ["recovered"]);
}

#[test]
fn hourly_runs_of_100_minutes_that_may_overlap_raise_nothing_and_write_nothing() {
    let mut world =
        World::new("pipeline: p\nschedule: hourly\njobs: {a: {run: x, estimate: 100m}}");
    world.pass(Millis::hours(10));
    let before = at_once(world.store.dump());
    assert_eq!(check(&world), [""; 0]);
    assert_eq!(at_once(world.store.dump()), before);
}

#[test]
fn an_empty_namespace_has_nothing_to_check() {
    let checked =
        at_once(drift::check(&MemoryStore::default(), &Down, "default", &Site::Unnamed, START))
            .unwrap();
    assert!(checked.reports.is_empty() && checked.errors.is_empty());
}

#[test]
fn two_checks_at_once_alert_once() {
    let world = World::new(FEATURES);
    let overtake = |transaction: &Transaction| {
        assert_eq!(check(&world), ["unstable"]);
        at_once(world.store.commit(transaction))
    };
    let store = Meddled { store: &world.store, first: Cell::new(Some(overtake)) };
    assert_eq!(check_with(&world, &store, &MemoryOutbox::default()).sent, []);
    assert!(store.first.take().is_none());
    assert_eq!(logged(&world), ["unstable"]);

    let world = World::new(FEATURES);
    let follow = |transaction: &Transaction| {
        let commit = at_once(world.store.commit(transaction));
        assert_eq!(check(&world), [""; 0]);
        commit
    };
    let store = Meddled { store: &world.store, first: Cell::new(Some(follow)) };
    assert_eq!(check_with(&world, &store, &MemoryOutbox::default()).sent.len(), 1);
}

#[test]
fn alerts_that_could_not_be_sent_go_out_later_in_order() {
    let mut world = World::new(FEATURES);
    assert!(check_with(&world, &world.store, &Down).errors[0].to_string().contains("throttled"));
    world.apply(&FEATURES.replace("2000s", "1m"));
    assert_eq!(check(&world), ["unstable", "recovered"]);
    assert_eq!(check(&world), [""; 0]);
    assert_eq!(logged(&world), ["unstable", "recovered"]);
}

#[test]
fn an_alert_whose_commit_lost_its_reply_is_sent_by_a_later_check() {
    let mut world = World::new(FEATURES);
    let lose_reply = |transaction: &Transaction| {
        at_once(world.store.commit(transaction));
        Commit::Unknown(StoreError("timed out".into()))
    };
    let store = Meddled { store: &world.store, first: Cell::new(Some(lose_reply)) };
    assert!(
        check_with(&world, &store, &MemoryOutbox::default()).errors[0]
            .to_string()
            .contains("timed out")
    );
    world.pass(Millis::minutes(3));
    assert_eq!(check(&world), ["unstable"]);
    assert_eq!(logged(&world), ["unstable"]);
}

#[test]
fn a_check_that_died_while_the_clock_was_ahead_holds_up_no_later_one() {
    let mut world = World::new(FEATURES);
    let lose_reply = |transaction: &Transaction| {
        at_once(world.store.commit(transaction));
        Commit::Unknown(StoreError("timed out".into()))
    };
    let store = Meddled { store: &world.store, first: Cell::new(Some(lose_reply)) };
    world.now = START + Millis::days(3650);
    check_with(&world, &store, &MemoryOutbox::default());
    world.now = START + Millis::minutes(1);
    assert_eq!(check(&world), ["unstable"]);
    let history = at_once(drift::record(&world.store, "features")).unwrap().history;
    assert_eq!(history.iter().map(|point| point.at).collect::<Vec<_>>(), [world.now]);
}

#[test]
fn attempts_give_percentiles_and_the_time_lost_to_retries() {
    let yaml = "pipeline: p\nschedule: hourly\njobs: {a: {run: x, estimate: 1m, retries: 1}}";
    let mut world = World::new(yaml);
    // The run that opens at n o'clock fails after 30 s, and then takes n minutes.
    world.outcome = Box::new(|release, _| match release.attempt {
        1 => (Millis::seconds(30), Status::Failed),
        _ => (Millis((release.period_end - START).0 / 60), Status::Succeeded),
    });
    world.pass(Millis::minutes(10 * 60 + 30));
    let project = &world.project;
    let store = &world.store;
    let mut reader = at_once(Reader::open(store, "default", false, world.now)).unwrap();
    let timing = |measured: Measured| {
        let timing = measured.timing(&project.pipelines[0], &project.pipelines[0].jobs[0], None);
        (timing.value.0 / 60_000, timing.runs, timing.lost_to_retries.0 / 1000)
    };
    let mut since = |hours, statistic| {
        let since = START + Millis::hours(hours);
        timing(at_once(Measured::since(&mut reader, store, project, since, statistic)).unwrap())
    };
    assert_eq!(since(0, Statistic::P50), (5, 10, 30));
    assert_eq!(since(0, Statistic::P95), (10, 10, 30));
    assert_eq!(since(8, Statistic::P50), (9, 3, 30));
    assert_eq!(since(11, Statistic::Mean), (1, 0, 0));
    assert_eq!(
        timing(at_once(Measured::recent(&mut reader, store, project)).unwrap()),
        (5, 10, 30)
    );
}
