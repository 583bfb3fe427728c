//! A reader that stops reading.

use std::io::{PipeReader, Read, Write};

use rustix::fs::{OFlags, fcntl_setfl};

use crate::*;

/// `last` runs only if `slow` is timed out, and a release follows that.
const JOBS: [&str; 2] =
    ["slow: {run: sleep 600, timeout: 200ms}", "last: {run: NOTE, needs: slow, always: true}"];

/// Starts a command whose standard output and error go to a pipe that is full of zeros already.
fn spawn_unread(sandbox: &Sandbox, args: &[&str]) -> (Running, PipeReader) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    while writer.write(&[0; 512]).is_ok() {}
    fcntl_setfl(&writer, OFlags::empty()).unwrap();
    let mut command = sandbox.command(args);
    (Running(command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap()), reader)
}

#[test]
fn run_times_out_and_releases_unread_and_then_delivers_everything() {
    let sandbox = project(&JOBS);
    let (running, mut reader) = spawn_unread(&sandbox, RUN);
    await_lines(&sandbox, "ran", 1);
    // It does not keep the folder while it waits for its reader.
    sandbox.run(&["run", "p.yaml", "--period", "2026-05-31"]).exits(1);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(exit_code(running), Some(1));
    let first_words = text.trim_start_matches('\0').lines().map(|line| line.split(' ').next());
    let first_words: Vec<_> = first_words.flatten().filter(|word| !word.is_empty()).collect();
    let expected =
        ["Running", "started", "failed", "started", "succeeded", "Failed:", "Unfinished:"];
    assert_eq!(first_words, expected, "{}", text.trim_start_matches('\0'));
}

#[test]
fn run_and_serve_end_on_a_signal_although_nobody_reads() {
    let [once, served] = [project(&JOBS), project(&JOBS)];
    served.run(&["apply", "p.yaml"]).success();
    served.run(&["start", "p", "--period", DAY]).success();
    let (run, _unread) = spawn_unread(&once, RUN);
    let (serve, _unread) = spawn_unread(&served, &["serve"]);
    for (sandbox, running) in [(&once, &run), (&served, &serve)] {
        await_lines(sandbox, "ran", 1);
        signal(running, Signal::TERM);
    }
    assert_eq!([run, serve].map(exit_code), [Some(1), Some(0)]);
}
