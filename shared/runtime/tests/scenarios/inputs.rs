//! The list of inputs that a job is given is whole, or the job fails.

use serde_json::json;
use tidegate_engine::{Command, Host, Releases};
use tidegate_model::{Report, Status};
use tidegate_runtime::lease::{LeaseReply, LeaseRequest, Leases};
use tidegate_store::memory::at_once;

use crate::world::{LEASE, World};

const SHARDS: usize = 200;
const TOTAL: &str = "p.total 2026-06-01";

/// The outputs are 400 KB together.
fn released(total: &str, leases: bool) -> World {
    let shards = json!(Vec::from_iter(0..SHARDS));
    let yaml = format!(
        "{{pipeline: p, schedule: daily, manual: true, jobs: {{small: {{external: true}},
          part: {{external: true, shards: {shards}}}, total: {{{total}, needs: [small, part]}}}}}}"
    );
    let host = Host { leases, releases: Releases::All, ..Host::passive([7; 32]) };
    let mut world = World::with_host("2026-07-01T12:00", &yaml, host);
    for (job, bytes) in
        (0..SHARDS).map(|n| (format!("part[{n}]"), 2000)).chain([("small".into(), 1)])
    {
        let report = world.external(&format!("p.{job} 2026-06-01"), Status::Succeeded);
        world.send(Report { output: Some("x".repeat(bytes).into()), ..report });
    }
    world.order(Command::Start(world.select(TOTAL).run));
    world
}

#[test]
fn a_command_on_this_machine_gets_every_input() {
    let release = released("run: x", false).take(TOTAL);
    assert_eq!((release.inputs.len(), release.input_pages), (SHARDS + 1, None));
}

#[test]
fn a_worker_fetches_every_input_in_pages() {
    let mut world = released("run: x", true);
    let release = world.take(TOTAL);
    assert_eq!((release.inputs.len(), release.input_pages), (0, Some(2)));
    let page = |page| {
        let request =
            LeaseRequest { input_page: Some(page), ..LeaseRequest::new(&release.token, "") };
        match at_once(Leases::new(LEASE).answer(&world.store, &request, world.now)).unwrap() {
            LeaseReply::Inputs(inputs) => inputs,
            other => panic!("{other:?}"),
        }
    };
    let jobs: Vec<_> = (0..2).flat_map(page).map(|input| input.job.to_string()).collect();
    let expected = ["small".into()].into_iter().chain((0..SHARDS).map(|n| format!("part[{n}]")));
    assert_eq!(jobs, Vec::from_iter(expected));
    assert!(world.lease(&release, "worker").is_ok(), "fetching claims nothing");
}

#[test]
fn a_job_whose_message_cannot_hold_its_inputs_fails_and_says_why() {
    for total in ["message: 1", "lambda: {function: f, payload: {all: '{inputs.part.output}'}}"] {
        let world = released(total, true);
        world.assert_idle();
        assert_eq!(world.alert_kinds(), ["failure"]);
        assert!(world.alerts[0].summary.contains("a queue message holds 120 KiB"), "{total}");
    }
}

#[test]
fn a_launched_job_carries_only_the_inputs_that_it_uses() {
    let total = "lambda: {function: f, payload: {one: '{inputs.small.output}'}}";
    assert_eq!(released(total, true).take(TOTAL).inputs.len(), 1);
}

#[test]
fn an_output_that_was_dropped_is_among_the_inputs_and_cannot_be_filled_in() {
    let mut world = crate::dependencies::world(
        "a: {lambda: f}, b: {lambda: {function: f, payload: {rows: '{inputs.a.output}'}}, needs: a}",
    );
    world.start("p 2026-06-01");
    let report = Report::for_token(world.take("p.a 2026-06-01").token, Status::Succeeded);
    let published = json!(report.with_service_output(&json!("x".repeat(3000)))).to_string();
    let [tidegate_model::event::Event::Report(report)] =
        &tidegate_model::event::parse(published.as_bytes()).unwrap()[..]
    else {
        panic!("not a report")
    };
    world.send(report.clone());
    let release = world.take("p.b 2026-06-01");
    assert_eq!(release.inputs[0].output_dropped.as_deref(), Some("it is over 2048 bytes"));
    let template: tidegate_model::launch::Template =
        serde_json::from_value(json!("{inputs.a.output}")).unwrap();
    assert!(
        template
            .fill(&release)
            .unwrap_err()
            .to_string()
            .contains("was dropped: it is over 2048 bytes")
    );
}
