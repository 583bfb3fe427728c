//! Every alert says where it comes from, and which BI imports it blocks.

use tidegate_engine::{Host, Releases, Site};
use tidegate_model::Status;

use crate::world::World;

const PROJECT: &str = "
pipeline: raw
schedule: hourly
jobs:
  fetch: {run: x}
  land: {run: x, needs: fetch}
  rates: {run: x}
  aside: {run: x}
---
pipeline: mart
schedule: daily
jobs:
  load: {run: x, needs: [raw.land, {job: raw.rates, optional_until: 1h}]}
  bi: {run: x, bi_import: true, shards: [eu, us], needs: load}
---
pipeline: board
schedule: weekly
jobs:
  refresh: {run: x, bi_import: true, needs: mart.load}
";

fn world(site: Site) -> World {
    let host = Host { site, releases: Releases::All, ..Host::passive([7; 32]) };
    let mut world = World::with_host("2026-06-02T00:30", PROJECT, host);
    world.tick("2026-06-02T01:00");
    world
}

#[test]
fn an_alert_names_the_imports_that_require_its_job_in_any_pipeline() {
    let mut world = world(Site::Stack("prod".into()));
    for job in ["fetch", "rates", "aside"] {
        world.finish(&format!("raw.{job} 2026-06-02T00:00+00:00"), Status::Failed);
    }
    world.post("raw.fecth 2026-06-02T00:00", Status::Succeeded);
    let blocked: Vec<_> = world.alerts.iter().map(|it| it.blocked_imports.join(" ")).collect();
    assert_eq!(blocked, ["board.refresh mart.bi", "", "", ""]);
    for text in [world.alerts[0].prose(), world.alerts[0].amazon_q()] {
        for part in ["BI imports board.refresh, mart.bi", "stack: prod", "namespace: default"] {
            assert!(text.contains(part), "{text}");
        }
    }
    assert!(world.alerts[0].sms().ends_with("(prod/default)"));
}

#[test]
fn an_alerts_command_reaches_the_state_that_raised_it() {
    let machine = Site::Machine { name: "etl-1".into(), state: "/srv/my state".into() };
    for (site, stack, host, flag) in [
        (Site::Stack("prod".into()), Some("prod"), None, "--stack prod"),
        (machine, None, Some("etl-1"), "--state '/srv/my state'"),
    ] {
        let mut world = world(site);
        world.finish("raw.fetch 2026-06-02T00:00+00:00", Status::Failed);
        let alert = &world.alerts[0];
        assert_eq!((alert.stack.as_deref(), alert.host.as_deref()), (stack, host));
        let command = format!("tidegate why raw.fetch --period 2026-06-02T00:00+00:00 {flag}");
        assert_eq!(alert.command, Some(command));
    }
}

#[test]
fn a_run_of_an_earlier_version_still_blocks_those_that_use_its_jobs_new_name() {
    let mut world = world(Site::Unnamed);
    let renamed = PROJECT.replace("land: {", "store: {renamed_from: land, ");
    world.apply(&renamed.replace("raw.land", "raw.store"));
    world.finish("raw.fetch 2026-06-02T00:00+00:00", Status::Failed);
    assert_eq!(world.alerts[0].blocked_imports, ["board.refresh", "mart.bi"]);
}
