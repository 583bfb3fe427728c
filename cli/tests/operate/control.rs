//! pause, hold and backfill.

use serde_json::{Value, json};

use crate::{Desk, SALES, each, wait_until};

const BALANCE: &str = "
pipeline: p
schedule: daily
manual: true
jobs:
  balance:
    run: echo $TIDEGATE_PERIOD >> ran
    needs: [balance@-1]
";

fn backfill_ends(desk: &Desk, name: &str) -> Value {
    let find = || {
        let list = desk.json("backfill list");
        list["backfills"]
            .as_array()
            .unwrap()
            .iter()
            .find(|each| each["name"] == name)
            .unwrap()
            .clone()
    };
    wait_until("the backfill has finished", || find()["state"] == "finished");
    find()
}

#[test]
fn why_names_each_restraint_and_its_command_lifts_it() {
    let desk = Desk::serving(&[("sales.yaml", SALES), ("mended", "")]);
    desk.ok("pause sales --reason migration");
    desk.ok("hold sales.extract --for 2h --reason 'source is down'");
    desk.ok("hold --pool default --reason vacuum");
    desk.ok("start sales DAY");
    desk.ok("status").says("paused by ada").says("held (ends in").says("pool default");
    for reason in ["migration", "source is down", "vacuum"] {
        desk.ok("why sales.bi_import").says("by ada").says(reason);
        assert_eq!(desk.ran(), [""; 0]);
        desk.obey("sales.bi_import", "");
    }
    desk.ok("wait sales DAY --timeout 2m");
    desk.run("unhold sales.extract").exits(1).says("is not held");
}

#[test]
fn a_hold_ends_by_itself() {
    let desk = Desk::serving(&[("sales.yaml", SALES), ("mended", "")]);
    desk.run("hold sales.extract --until 2020-01-01T00:00Z").exits(1).says("already have ended");
    desk.ok("hold sales.extract --for 2s");
    desk.ok("start sales DAY");
    desk.ok("wait sales DAY --timeout 2m");
    assert_eq!(desk.json("status")["holds"], json!([]));
}

#[test]
fn a_backfill_goes_oldest_first_and_its_mode_says_what_is_redone() {
    let desk = Desk::serving(&[("p.yaml", BALANCE)]);
    let name = desk.json("backfill start p --from 2025-02 --to 2025-02")["name"].take();
    assert_eq!(backfill_ends(&desk, name.as_str().unwrap())["succeeded"], 28);
    let days: String = (1..=28).map(|day| format!("2025-02-{day:02}\n")).collect();
    assert_eq!(desk.sandbox.read("ran"), days);

    desk.ok("backfill start p --from 2025-02-27 --to 2025-03-01 --name more");
    assert_eq!(backfill_ends(&desk, "more")["left_alone"], 2);
    desk.ok(
        "backfill start p --from 2025-02-28 --to 2025-03-01 --name again --mode all --max-runs 2",
    );
    assert_eq!(backfill_ends(&desk, "again")["succeeded"], 2);
    assert_eq!(desk.sandbox.read("ran"), days + "2025-03-01\n2025-02-28\n2025-03-01\n");
    desk.ok("backfill list").says("28 of 28 done");
}

#[test]
fn a_backfill_can_be_paused_resumed_and_cancelled() {
    let desk = Desk::serving(&[("p.yaml", BALANCE)]);
    desk.ok("hold p.balance");
    desk.ok("backfill start p --from 2025-06-01 --to 2025-06-05 --name june --max-runs 2");
    wait_until("two runs are open", || each(&desk.json("status")["runs"], "period").len() == 2);
    desk.ok("backfill pause june");
    desk.ok("unhold p.balance");
    desk.ok("status").says("0 of 5 done, 2 under way");
    desk.ok("why p.balance --period 2025-06-05").says("paused backfill june");
    assert_eq!(desk.ran(), [""; 0]);
    desk.obey("p.balance DAY", "");
    assert_eq!(backfill_ends(&desk, "june")["succeeded"], 5);

    desk.ok("hold p.balance");
    desk.ok("backfill start p --from 2025-06-06 --to 2025-06-30 --name rest");
    desk.run("backfill cancel rst").exits(1).says("did you mean `rest`");
    desk.ok("backfill cancel rest");
    assert_eq!(each(&desk.json("backfill list")["backfills"], "state"), ["finished", "cancelled"]);
    assert_eq!(desk.ran().len(), 5);
}

#[test]
fn a_backfill_includes_the_period_that_ends_it() {
    let desk = Desk::applied(&[("p.yaml", &BALANCE.replace("daily", "weekly"))]);
    desk.ok("backfill start p --from 2025-06-02 --to 2025-06-16")
        .says("covers 2025-06-02 to 2025-06-16")
        .says("`tidegate serve` will do the work");
    desk.run("backfill start p --from 2025-06-16 --to 2025-06-02").exits(1).says("no period");
    desk.run("backfill start p --from 2025-06 --to 2025-06 --name 'a b'").exits(2);
}

#[test]
fn a_backfill_names_the_pause_that_it_waits_for() {
    let desk = Desk::applied(&[("p.yaml", BALANCE)]);
    desk.ok("pause p");
    desk.ok("backfill start p --from 2025-06-01 --to 2025-06-02").says("tidegate resume p");
    desk.ok("backfill list").says("waiting: p is paused");
    assert_eq!(desk.json("backfill list")["backfills"][0]["waits_for"], "paused_pipeline");
}

#[test]
fn a_success_that_has_passed_out_of_retention_still_counts() {
    let mut desk = Desk::applied(&[
        ("p.yaml", &BALANCE.replace("needs: [balance@-1]", "")),
        ("tidegate.yaml", "retention: 1s"),
    ]);
    desk.ok("run . --period 2025-06-01");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    desk.serve = Some(desk.sandbox.spawn(&["serve"]));
    wait_until("the run has expired", || desk.json("why p --period 2025-06-01")["expired"] == true);
    desk.ok("wait p --period 2025-06-01 --timeout 0s").says("has passed out of retention");
}
