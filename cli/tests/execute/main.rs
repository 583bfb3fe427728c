//! `run`, `serve`, `apply`, `start` and `post`, on the embedded store.

#[path = "../common/mod.rs"]
mod common;
mod data;
mod deploy;
mod environment;
mod failures;
mod follow;
mod only;
mod output;
mod paging;
mod processes;
mod repeats;
mod retiring;
mod run;
mod serve;
mod spans;
mod warnings;

use std::process::{Command, Stdio};

use common::{Outcome, Running, Sandbox, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const DAY: &str = "2026-06-01";
const RUN: &[&str] = &["run", "p.yaml", "--period", DAY];
/// A command that notes in `ran` that it did.
const NOTE: &str = "echo $TIDEGATE_JOB >> ran";

/// A sandbox whose `p.yaml` is the daily pipeline `p`, with these lines as its jobs.
fn project(jobs: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    rewrite(&sandbox, jobs);
    sandbox
}

fn rewrite(sandbox: &Sandbox, jobs: &[&str]) {
    let jobs = jobs.join("\n  ").replace("NOTE", NOTE);
    sandbox.write("p.yaml", format!("pipeline: p\nschedule: daily\njobs:\n  {jobs}\n"));
}

fn run_with(sandbox: &Sandbox, more: &[&str]) -> Outcome {
    sandbox.run(&[RUN, more].concat())
}

fn post(sandbox: &Sandbox, job: &str, more: &[&str]) -> Outcome {
    sandbox.run(&[&["post", job, "--period", DAY, "--status"], more].concat())
}

fn lines(sandbox: &Sandbox, path: &str) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path().join(path)).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

fn await_lines(sandbox: &Sandbox, path: &str, count: usize) -> Vec<String> {
    wait_until(&format!("{path} has {count} lines"), || lines(sandbox, path).len() >= count);
    lines(sandbox, path)
}

fn await_text(sandbox: &Sandbox, path: &str, text: &str) {
    wait_until(&format!("{path} says {text}"), || sandbox.read(path).contains(text));
}

fn job<'a>(summary: &'a Value, name: &str) -> &'a Value {
    summary["jobs"].as_array().unwrap().iter().find(|job| job["job"] == name).unwrap()
}

/// Starts a command, with all that it prints going to the file `log`.
fn spawn_logged(sandbox: &Sandbox, args: &[&str], log: &str) -> Running {
    let file = std::fs::File::create(sandbox.path().join(log)).unwrap();
    let mut command = sandbox.command(args);
    Running(command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap())
}

fn signal(running: &Running, signal: Signal) {
    kill_process(Pid::from_child(&running.0), signal).unwrap();
}

fn exit_code(mut running: Running) -> Option<i32> {
    wait_until("the command has ended", || running.0.try_wait().unwrap().is_some());
    running.0.wait().unwrap().code()
}

fn is_dead(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).stdin(Stdio::null()).output();
    matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}
