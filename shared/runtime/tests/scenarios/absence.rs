//! Pipelines that go missing or are retired, and come back.

use tidegate_engine::{Command, Host, Input};
use tidegate_model::{Name, Severity, Status};
use tidegate_store::Reply;

use crate::world::World;

const OTHER: &str = "pipeline: other\nschedule: monthly\njobs: {j: {message: 1}}";
const BALANCE: &str = "jobs: {balance: {message: 1, needs: balance@-1}}";

fn both(keys: &str) -> String {
    format!("{OTHER}\n---\npipeline: p\nschedule: daily\nowner: finance\n{keys}")
}

/// `p` has done 1 June.
fn world(yaml: &str) -> World {
    let mut world = World::new("2026-06-01T12:00", yaml);
    world.tick("2026-06-02T00:00");
    world.drain();
    world
}

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().copied().map(Name::from).collect()
}

fn go_without(world: &mut World) {
    let manifest = world.upload(OTHER);
    world.order(Command::ApplyPartial { manifest, open_periods: true });
}

fn retire(world: &mut World, retire: &[&str]) -> Reply {
    let manifest = world.upload(OTHER);
    world.ask(Command::ApplyRetiring { manifest, retire: names(retire) })
}

/// Brings `p` back at noon on 5 June. Returns the days of June that it then runs, up to the 5th.
fn days_after(world: &mut World, come_back: impl FnOnce(&mut World) -> Reply) -> String {
    world.tick("2026-06-05T12:00");
    world.assert_idle();
    come_back(world);
    world.tick("2026-06-05T12:01");
    world.tick("2026-06-06T00:00");
    world.drain().iter().map(|job| &job[job.len() - 1..]).collect()
}

fn roll_back(world: &mut World) -> Reply {
    world.order(Command::Rollback { version: None })
}

fn told(world: &World) -> Vec<(Severity, &str)> {
    let alerts = world.alerts.iter().filter(|alert| alert.kind == "missing_pipeline");
    alerts.map(|alert| (alert.severity, alert.facts["change"].as_str().unwrap())).collect()
}

#[test]
fn no_apply_retires_a_pipeline_unasked_even_one_that_another_has_just_added() {
    let mut world = World::new("2026-06-01T12:00", OTHER);
    let manifest = world.upload(&OTHER.replace("message: 1", "message: 2"));
    world.apply(&both(BALANCE));
    for command in
        [Command::Apply { manifest, open_periods: true }, Command::Rollback { version: None }]
    {
        let reply = world.ask(command);
        assert_eq!((reply.accepted, reply.version), (false, 2));
        assert!(reply.message.contains("add `--retire p`"), "{}", reply.message);
    }
    let reply = world.order(Command::RollbackRetiring { version: None, retire: names(&["p"]) });
    assert!(reply.message.starts_with("version 3 is active, p is retired"), "{}", reply.message);
}

#[test]
fn only_a_known_pipeline_that_the_project_lacks_can_be_retired() {
    let mut world = world(&both(BALANCE));
    for (name, why) in [("other", "still in the project"), ("pp", "did you mean `p`?")] {
        let reply = retire(&mut world, &["p", name]);
        assert!(!reply.accepted && reply.message.contains(why), "{}", reply.message);
    }
    assert_eq!(retire(&mut world, &["p"]).message, "version 2 is active, p is retired");
    assert_eq!(retire(&mut world, &["p"]).message, "version 2 is already active");
}

#[test]
fn a_missing_pipeline_owes_the_periods_between_under_its_catch_up() {
    for (catch_up, days) in [("all", "2345"), ("latest", "45"), ("none", "5")] {
        let yaml = both(&format!("catch_up: {catch_up}\n{BALANCE}"));
        let mut world = world(&yaml);
        go_without(&mut world);
        assert_eq!(days_after(&mut world, |world| world.apply(&yaml)), days);
        assert_eq!(world.log("skipped").len(), usize::from(catch_up != "all"));
    }
}

#[test]
fn a_retired_pipeline_owes_them_only_after_a_rollback_and_its_look_back_goes_on() {
    let yaml = both(BALANCE);
    let [mut undone, mut added_again] = [(); 2].map(|()| world(&yaml));
    assert!(retire(&mut undone, &["p"]).accepted && retire(&mut added_again, &["p"]).accepted);
    assert_eq!(days_after(&mut undone, roll_back), "2345");
    assert_eq!(days_after(&mut added_again, |world| world.apply(&yaml)), "5");
    assert_eq!(
        added_again.log("skipped")[0].text,
        "p: periods 2026-06-02 to 2026-06-04 were skipped, as it was retired"
    );
    assert_eq!((told(&undone), told(&added_again)), (vec![], vec![]));
}

#[test]
fn periods_that_were_still_being_caught_up_survive_an_absence() {
    let yaml = both("jobs: {j: {message: 1}}").replace("daily", "hourly");
    let mut world = World::new("2026-06-01T00:30", &yaml);
    world.tick("2026-06-02T06:00");
    go_without(&mut world);
    let before = world.drain().len();
    assert!(before < 30, "{before}");
    world.tick("2026-06-02T08:00");
    world.apply(&yaml);
    world.tick("2026-06-02T08:01");
    assert_eq!(before + world.drain().len(), 32);
}

#[test]
fn each_disappearance_alerts_once_and_ends_with_a_notice() {
    let yaml = both(BALANCE);
    let mut world = world(&yaml);
    for _ in 0..2 {
        world.apply(&yaml);
        for _ in 0..2 {
            go_without(&mut world);
            world.send(Input::Tick);
        }
    }
    // It stays missing, so an apply that also lacks it loses nothing.
    world.apply(&OTHER.replace("message: 1", "message: 2"));
    assert_eq!(world.reader().missing_pipelines(), ["p"]);
    assert!(retire(&mut world, &["p"]).accepted);
    let missing = (Severity::Critical, "opened");
    assert_eq!(
        told(&world),
        [missing, (Severity::Info, "recovered"), missing, (Severity::Info, "closed")]
    );
    assert_eq!(world.alerts[0].facts["incident"], world.alerts[1].facts["incident"]);
    assert!(world.alerts.iter().all(|alert| alert.owner.as_deref() == Some("finance")));
    assert_eq!(days_after(&mut world, |world| world.apply(&yaml)), "5");
}

#[test]
fn a_host_that_opens_no_periods_leaves_the_alert_to_one_that_does() {
    let mut run = World::with_host("2026-06-01T12:00", &both(BALANCE), Host::passive([7; 32]));
    go_without(&mut run);
    run.send(Input::Tick);
    assert_eq!(run.log("alert"), []);
    let mut serve = World::new("2026-06-01T12:00", OTHER);
    serve.move_to(run.store);
    serve.send(Input::Tick);
    assert_eq!(told(&serve), [(Severity::Critical, "opened")]);
}

#[test]
fn what_external_jobs_report_while_their_pipeline_is_missing_counts() {
    let yaml = both(
        "jobs:
  posted: {external: true}
  uploaded: {external: {s3: 's3://lake/{date}/_SUCCESS'}}
  load: {message: 1, needs: [posted, uploaded]}",
    );
    let mut world = World::new("2026-06-01T12:00", &yaml);
    go_without(&mut world);
    world.tick("2026-06-02T02:00");
    assert_eq!(world.post("p.posted 2026-06-01", Status::Succeeded).rejected, [""; 0]);
    world.send(Input::Native(serde_json::json!({
        "source": "aws.s3", "detail-type": "Object Created", "time": "2026-06-02T01:00:00Z",
        "detail": {"bucket": {"name": "lake"}, "object": {"key": "2026-06-01/_SUCCESS", "sequencer": "01"}},
    })));
    world.apply(&yaml);
    world.tick("2026-06-02T02:01");
    assert_eq!(world.drain(), ["p.load 2026-06-01"]);
}
