//! How far a BI import is complete.

use serde_json::Value;
use tidegate_engine::Command;
use tidegate_model::{Millis, Status};
use tidegate_store::{Item, Store, chunks, codec, keys, memory::at_once};

use crate::{
    formats::{MARK, put},
    world::{World, at},
};

const SALES: &str = "
pipeline: p
schedule: daily
manual: true
jobs:
  load: {message: 1}
  bi: {message: 1, needs: all, reads: period}
";

/// Returns what the import was told.
fn import(world: &mut World, day: u32) -> String {
    world.start(&format!("p 2026-06-0{day}"));
    assert_eq!(world.succeed(&format!("p.load 2026-06-0{day}")).complete_through, None);
    world.succeed(&format!("p.bi 2026-06-0{day}")).complete_through.unwrap().to_string()
}

#[test]
fn it_stops_at_a_gap_and_the_import_that_fills_it_is_told_the_far_side() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    assert_eq!(world.complete_through(), None);
    assert_eq!([1, 3, 4].map(|day| import(&mut world, day)), ["2026-06-02T00:00:00Z"; 3]);
    assert_eq!(
        world.why("p.bi 2026-06-04").notes,
        ["The BI import bi is complete through 2026-06-01, and lacks 2026-06-02."]
    );
    assert_eq!(import(&mut world, 2), "2026-06-05T00:00:00Z");
    assert_eq!(world.complete_through().unwrap(), "2026-06-04");
}

#[test]
fn it_falls_back_on_a_rerun_and_passes_a_skip_but_not_a_failure_or_a_cancel() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    (1..=4).for_each(|day| _ = import(&mut world, day));
    world.rerun("p.load 2026-06-02");
    assert_eq!(world.complete_through().unwrap(), "2026-06-01");
    world.finish("p.load 2026-06-02", Status::Failed);
    world.order(Command::Cancel(world.select("p 2026-06-02")));
    assert_eq!(world.complete_through().unwrap(), "2026-06-01");
    world.order(Command::Skip(world.select("p 2026-06-02")));
    world.order(Command::Skip(world.select("p 2026-06-05")));
    assert_eq!(world.complete_through().unwrap(), "2026-06-05");
}

#[test]
fn while_its_first_period_is_lacking_the_import_is_told_that_periods_start() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    world.start("p 2026-06-01");
    world.finish("p.load 2026-06-01", Status::Failed);
    assert_eq!(
        (import(&mut world, 2), world.complete_through()),
        ("2026-06-01T00:00:00Z".into(), None)
    );
}

#[test]
fn an_early_run_does_not_count() {
    let mut world = World::new("2026-06-02T12:00", SALES);
    import(&mut world, 1);
    world.order(Command::StartEarly(world.select("p 2026-06-02").run));
    world.succeed("p.load 2026-06-02");
    assert_eq!(world.succeed("p.bi 2026-06-02").complete_through, Some(at("2026-06-02T00:00")));
    world.tick("2026-06-03T12:00");
    assert_eq!(world.complete_through().unwrap(), "2026-06-01");
}

#[test]
fn it_crosses_weekends_a_rename_and_retention() {
    let yaml = format!(
        "retention: 2d\n---{}",
        SALES.replace("manual: true", "weekdays: mon-fri\ntimezone: Europe/Berlin")
    );
    let mut world = World::new("2026-06-01T12:00", &yaml);
    for day in 0..21 {
        if day == 10 {
            world.apply(&yaml.replace("bi: {", "board: {renamed_from: bi, "));
        }
        world.now = at("2026-06-01T22:00") + Millis::days(day);
        world.wait(Millis::ZERO);
        world.drain();
    }
    assert!(world.periods("p").len() < 5);
    let row = at_once(world.reader().bi_imports(&world.store)).unwrap().remove(0);
    assert_eq!((&*row.job, row.complete_through), ("board", Some(at("2026-06-19T22:00"))));
}

#[test]
fn state_that_has_no_record_of_it_gets_one_from_its_runs() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    [1, 2, 4].into_iter().for_each(|day| _ = import(&mut world, day));
    world.start("p 2026-06-03");
    world.finish("p.load 2026-06-03", Status::Failed);
    let key = keys::progress("p");
    let item = at_once(world.store.dump()).unwrap().into_iter().find(|it| it.key == key).unwrap();
    let mut progress: Value = codec::from_json(&key, &item.value[MARK..]).unwrap();
    progress.as_object_mut().unwrap().remove("imports").unwrap();
    let value = chunks::split(&key, &codec::to_json(&progress), None).remove(0).value;
    put(&world, Item { value, ..item });
    world.move_to(world.store.clone());
    assert_eq!(world.complete_through().unwrap(), "2026-06-02");
    world.rerun("p.load 2026-06-03");
    world.succeed("p.load 2026-06-03");
    assert_eq!(world.succeed("p.bi 2026-06-03").complete_through, Some(at("2026-06-05T00:00")));
}

#[test]
fn an_import_that_was_removed_begins_anew_and_claims_no_period_that_it_lacked() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    import(&mut world, 1);
    world.apply(&SALES.replace("  bi:", "  #"));
    world.start("p 2026-06-02");
    world.drain();
    world.apply(SALES);
    assert_eq!(world.complete_through(), None);
    assert_eq!(import(&mut world, 3), "2026-06-04T00:00:00Z");
}

#[test]
fn an_import_that_begins_anew_does_not_pass_an_older_run_in_which_it_has_failed() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    world.start("p 2026-06-01");
    world.succeed("p.load 2026-06-01");
    world.finish("p.bi 2026-06-01", Status::Failed);
    world.apply(&SALES.replace("  bi:", "  #"));
    world.start("p 2026-06-02");
    world.drain();
    world.apply(SALES);
    assert_eq!(import(&mut world, 3), "2026-06-01T00:00:00Z");
    assert_eq!(world.complete_through(), None);

    world.rerun("p.bi 2026-06-01");
    world.drain();
    assert_eq!(
        world.why("p.bi 2026-06-03").notes,
        ["The BI import bi is complete through 2026-06-01, and lacks 2026-06-02."]
    );
    let (selection, (exclude, params)) = (world.select("p 2026-06-02"), Default::default());
    world.order(Command::Rerun { selection, only_failed: true, exclude, version: Some(3), params });
    world.drain();
    assert_eq!(world.complete_through().unwrap(), "2026-06-03");
}

#[test]
fn why_says_that_skipping_an_input_does_not_give_the_period_up() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    world.start("p 2026-06-01");
    world.order(Command::Skip(world.select("p.load 2026-06-01")));
    assert!(world.why("p.bi 2026-06-01").notes[1].contains("or the whole run, is skipped too"));
}

#[test]
fn an_import_is_not_told_of_one_that_runs_beside_it_and_may_yet_fail() {
    let mut world = World::new("2026-06-10T00:00", SALES);
    for day in ["2026-06-01", "2026-06-02"] {
        world.start(&format!("p {day}"));
        world.succeed(&format!("p.load {day}"));
    }
    let told = Vec::from_iter(world.out.iter().map(|it| it.complete_through));
    assert_eq!(told, ["2026-06-02T00:00", "2026-06-01T00:00"].map(|it| Some(at(it))));
    world.drain();
    assert_eq!(world.complete_through().unwrap(), "2026-06-02");
}
