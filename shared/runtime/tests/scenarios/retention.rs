//! When runs expire, what is deleted with them, and what is remembered.

use tidegate_engine::Command;
use tidegate_model::{Millis, Report, Status};
use tidegate_store::{BackfillMode, HoldTarget, Store, memory::at_once};

use crate::{
    backfills::{june, row},
    dependencies::daily,
    world::World,
};

fn project(jobs: &str) -> String {
    format!("retention: 10d\n---\n{}", daily(&[("p", jobs)]))
}

fn world(jobs: &str) -> World {
    World::new("2026-07-01T12:00", &project(jobs))
}

fn stored_progress(world: &World) -> Vec<u8> {
    let items = at_once(world.store.dump()).unwrap();
    items.into_iter().find(|item| item.key.sort == "pipeline#p").unwrap().value
}

#[test]
fn retention_counts_from_the_last_change() {
    let mut world = world("a: {message: 1}");
    let pool = HoldTarget::Pool("default".into());
    world.order(Command::Hold { target: pool.clone(), until: None });
    world.start("p 2026-06-01");
    world.wait(Millis::days(15));
    world.order(Command::Unhold(pool));
    world.finish("p.a 2026-06-01", Status::Failed);
    world.wait(Millis::days(9));
    // This changes a run that has ended, without giving it work.
    world.order(Command::MarkDone(world.select("p.a 2026-06-01")));
    world.wait(Millis::days(9));
    assert_eq!(world.periods("p"), ["2026-06-01"]);
    world.wait(Millis::days(2));
    assert_eq!(world.periods("p"), [""; 0]);
}

#[test]
fn nothing_is_left_of_a_period_whose_jobs_were_dropped() {
    let mut world = world("a: {message: 1}, old: {message: 1}, file: {external: true}");
    (1..=3).for_each(|day| world.start(&format!("p 2026-06-0{day}")));
    // The last of these never opens.
    (1..=4).for_each(|day| drop(world.post(&format!("p.file 2026-06-0{day}"), Status::Succeeded)));
    world.drain();
    world.apply(&project("a: {message: 1}"));
    (1..=3).for_each(|day| world.run_again(&format!("p 2026-06-0{day}")));
    world.wait(Millis::days(5));
    world.rerun("p 2026-06-02");
    world.drain();
    let dated_keys = |world: &World| {
        let keys = at_once(world.store.dump()).unwrap().into_iter().map(|item| item.key);
        Vec::from_iter(keys.filter(|key| key.sort.starts_with("2026-06")).map(|key| key.sort))
    };
    world.wait(Millis::days(6));
    let kept = dated_keys(&world);
    assert!(kept.iter().all(|key| key.starts_with("2026-06-02")), "{kept:?}");
    assert!(kept.iter().any(|key| key.contains("#old#")), "{kept:?}");
    world.wait(Millis::days(6));
    assert_eq!(dated_keys(&world), [""; 0]);
}

#[test]
fn a_period_that_expired_is_missing_only_if_it_had_not_succeeded() {
    for (mode, days) in
        [(BackfillMode::Missing, 1), (BackfillMode::Failed, 1), (BackfillMode::All, 3)]
    {
        let mut world = world("a: {message: 1}");
        (1..=3).for_each(|day| world.start(&format!("p 2026-06-0{day}")));
        world.finish("p.a 2026-06-02", Status::Failed);
        world.drain();
        world.wait(Millis::days(11));
        assert_eq!(world.periods("p"), [""; 0]);
        assert!(world.why("p.a 2026-06-01").done && !world.why("p.a 2026-06-02").done);
        let refusal = world.ask(Command::Skip(world.select("p 2026-06-01"))).message;
        assert!(refusal.contains("has passed out of retention"), "{refusal}");
        world.order(june(3, mode));
        let ran = world.drain();
        assert!(ran.len() == days && ran.contains(&"p.a 2026-06-02".into()), "{mode:?} {ran:?}");
        assert_eq!(row(&world).done(), 3);
    }
}

#[test]
fn the_record_of_expired_runs_does_not_grow_with_them() {
    let yaml = project("a: {message: 1}") + "weekdays: [mon, tue, wed, thu, fri]";
    let mut world = World::new("2026-07-01T12:00", &yaml);
    let sizes = [5, 20].map(|last| {
        world.order(june(last, BackfillMode::Missing));
        world.drain();
        world.wait(Millis::days(11));
        assert_eq!(world.periods("p"), [""; 0]);
        stored_progress(&world).len()
    });
    assert_eq!(sizes[0], sizes[1]);
}

/// A week has succeeded, and its first two days have expired since.
fn week_with_expired_days(output: Option<&str>) -> World {
    let week = "---\npipeline: w\nschedule: weekly\nmanual: true
jobs: {total: {message: 1, needs: p.file}, bi: {message: 1, needs: all}}";
    let mut world = World::new("2026-06-02T12:00", &(project("file: {external: true}") + week));
    for day in 1..=7 {
        world.start(&format!("p 2026-06-0{day}"));
        let report = world.external(&format!("p.file 2026-06-0{day}"), Status::Succeeded);
        world.send(Report { revision: Some("1".into()), output: output.map(Into::into), ..report });
        world.wait(Millis::days(1));
    }
    world.start("w 2026-06-01");
    world.drain();
    world.tick("2026-06-14T00:00");
    assert_eq!(world.periods("p")[0], "2026-06-03");
    world
}

#[test]
fn a_correction_is_redone_although_other_inputs_have_expired() {
    let mut world = week_with_expired_days(None);
    world.revise("p.file 2026-06-07", "2");
    assert_eq!(world.drain(), ["w.total 2026-06-01", "w.bi 2026-06-01"]);
    assert_eq!(world.alert_kinds(), [""; 0]);
}

#[test]
fn a_correction_alerts_if_the_outputs_of_other_inputs_are_gone() {
    let mut world = week_with_expired_days(Some("s3://bucket/key"));
    world.revise("p.file 2026-06-07", "2");
    world.wait(Millis::minutes(1));
    world.assert_idle();
    assert_eq!(world.alert_kinds(), ["stale"]);
    assert!(world.alerts[0].summary.contains("p.file 2026-06-01 and 1 more have passed out of"));
    assert_eq!(
        world.why("w.bi 2026-06-01").command.unwrap(),
        "tidegate backfill start p --from 2026-06-01 --to 2026-06-02 --mode all"
    );
}

#[test]
fn a_correction_of_an_expired_period_alerts_and_opening_that_redoes_what_used_it() {
    let mut world = week_with_expired_days(None);
    world.revise("p.file 2026-06-01", "2");
    world.revise("p.file 2026-06-02", "2");
    assert_eq!((world.alert_kinds(), world.log("ignored").len()), (vec!["stale"], 2));
    assert_eq!(world.alerts[0].command.as_deref(), Some("tidegate start p --period 2026-06-01"));
    world.start("p 2026-06-01");
    assert_eq!(world.drain(), ["w.total 2026-06-01", "w.bi 2026-06-01"]);
}

#[test]
fn an_expired_run_does_not_stand_for_a_job_that_it_lacked() {
    let mut world = world("a: {message: 1}");
    world.start("p 2026-06-01");
    world.drain();
    world.wait(Millis::days(11));
    let readers = daily(&[("q", "x: {message: 1, needs: p.a}, y: {message: 1, needs: p.b}")]);
    world.apply(&format!("{}---\n{readers}", project("a: {message: 1}, b: {message: 1}")));
    world.start("q 2026-06-01");
    assert_eq!(world.drain(), ["q.x 2026-06-01"]);
}

#[test]
fn catching_up_passes_over_a_period_that_was_run_by_hand_and_has_expired() {
    let yaml = project("a: {message: 1}").replace("manual: true", "catch_up: all");
    let mut world = World::new("2026-06-01T12:00", &yaml);
    world.now = world.now + Millis::days(1);
    world.start("p 2026-06-01");
    world.drain();
    world.order(Command::Pause("p".into()));
    world.wait(Millis::days(11));
    assert_eq!(world.periods("p"), [""; 0]);
    world.order(Command::Resume("p".into()));
    assert_eq!((world.drain().len(), world.periods("p")[0].as_str()), (11, "2026-06-02"));
}

#[test]
fn redoing_an_expired_period_alerts_if_its_look_back_cannot_be_followed() {
    for (reopened, alerts) in [(vec!["01"], 1), (vec!["01", "02"], 1), (vec!["01", "02", "03"], 0)]
    {
        let mut world = world("a: {message: 1, needs: a@-1}");
        for (days, wait) in [(["01", "02", "03"], 8), (["04", "05", "06"], 3)] {
            days.iter().for_each(|day| world.start(&format!("p 2026-06-{day}")));
            world.drain();
            world.wait(Millis::days(wait));
        }
        assert_eq!(world.periods("p"), ["2026-06-04", "2026-06-05", "2026-06-06"]);
        let runs = reopened.iter().map(|day| world.select(&format!("p 2026-06-{day}")).run);
        world.order(Command::Run(runs.collect()));
        let commands: Vec<_> = world.alerts.iter().filter_map(|it| it.command.clone()).collect();
        let next = reopened.len() + 1;
        let redo =
            format!("tidegate backfill start p --from 2026-06-0{next} --to 2026-06-06 --mode all");
        assert_eq!(commands, vec![redo; alerts]);
        // With no expired period between, the later ones are redone by themselves.
        assert_eq!(world.drain().len(), if alerts == 0 { 6 } else { reopened.len() });
    }
}
