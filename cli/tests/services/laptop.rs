//! Launched jobs and rehearsals under `run` and `serve`.

use std::{sync::mpsc, thread, time::Duration};

use tiny_http::{Response, Server};

use crate::common::Sandbox;

/// A project whose jobs call a loopback server, and the paths that the server is asked for.
fn project() -> (Sandbox, mpsc::Receiver<String>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let pipeline = format!(
        "
pipeline: sales
schedule: daily
jobs:
  export: {{http: 'http://{0}/export/{{date}}'}}
  load: {{http: 'http://{0}/load/{{inputs.export.output.file}}', needs: [export]}}
",
        server.server_addr()
    );
    let (sender, paths) = mpsc::channel();
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let _ = sender.send(request.url().to_owned());
            let _ = request.respond(Response::from_string(r#"{"file": "a b"}"#));
        }
    });
    (Sandbox::with(&[("sales.yaml", &pipeline)]), paths)
}

const RUN: [&str; 4] = ["run", "sales.yaml", "--period", "2026-06-01"];

#[test]
fn run_starts_launched_jobs_and_hands_their_outputs_on() {
    let (sandbox, paths) = project();
    sandbox.run(&RUN).success();
    assert_eq!(Vec::from_iter(paths.try_iter()), ["/export/2026-06-01", "/load/a%20b"]);
}

#[test]
fn a_launched_job_gets_variables_and_parameters_as_data() {
    let (sandbox, paths) = project();
    let yaml = sandbox.read("sales.yaml").replace("{date}", "{vars.v}/{params.p}");
    sandbox.write("sales.yaml", yaml + "vars: {v: x}\nparams: {p: x}");
    sandbox.run(&[&RUN[..], &["--var=v=prod", "--param=p=a/{date}"]].concat()).success();
    assert_eq!(paths.recv().unwrap(), "/export/prod/a%2F%7Bdate%7D");
}

#[test]
fn a_rehearsal_calls_nothing() {
    let (sandbox, paths) = project();
    sandbox.run(&[&RUN[..], &["--rehearse"]].concat()).success();
    assert_eq!(paths.try_iter().count(), 0);
}

#[test]
fn a_rehearsal_is_no_measurement_and_does_not_outlast_a_real_run_of_any_period() {
    let (sandbox, paths) = project();
    sandbox.run(&[&RUN[..], &["--rehearse"]].concat()).success();
    assert_eq!(sandbox.json(&["history", "sales"])["jobs"][0]["source"], "guess");
    sandbox.run(&["run", "sales.yaml", "--period", "2026-06-02"]).success();
    sandbox.run(&["wait", "sales", "--period", "2026-06-01", "--timeout", "0s"]).exits(4);
    sandbox.run(&RUN).success();
    let exports = paths.try_iter().filter(|path| path.starts_with("/export"));
    assert_eq!(Vec::from_iter(exports), ["/export/2026-06-02", "/export/2026-06-01"]);
}

#[test]
fn a_rehearsed_job_is_redone_as_it_is_defined_now_or_not_at_all() {
    let (sandbox, paths) = project();
    let rehearse = |period| sandbox.run(&["run", ".", "--period", period, "--rehearse"]).success();
    rehearse("2026-06-01");
    sandbox.run(&["snapshot", "copy"]).exits(1).says("rehearsed");
    sandbox.write("sales.yaml", sandbox.read("sales.yaml").replace("/export/", "/mended/"));
    let serve = sandbox.spawn(&["serve", "."]);
    assert_eq!(paths.recv_timeout(Duration::from_secs(120)).unwrap(), "/mended/2026-06-01");
    sandbox.run(&["wait", "sales", "--period", "2026-06-01", "--timeout", "2m"]).success();
    drop(serve);

    rehearse("2026-06-02");
    sandbox.write("sales.yaml", "pipeline: other\nschedule: daily\njobs: {a: {run: 'true'}}");
    sandbox.run(&["run", "."]).success();
    let jobs = sandbox.json(&["status", "sales", "--period", "2026-06-02"])["jobs"].take();
    assert_eq!([&jobs[0]["state"], &jobs[1]["state"]], ["cancelled", "cancelled"]);
}

#[test]
fn a_list_of_hosts_holds_on_a_laptop_too() {
    let (sandbox, paths) = project();
    let other = Server::http("127.0.0.1:0").unwrap();
    let mut command = sandbox.command(&RUN);
    command.env("TIDEGATE_ALLOWED_HOSTS", format!("http://{}", other.server_addr()));
    crate::common::Outcome::from(command.output().unwrap()).exits(1).says("not an allowed host");
    assert_eq!(paths.try_iter().count(), 0);
}
