//! Kills, signals, rivals, full disks and closed pipes.

use crate::*;

/// Its first attempt never ends, and leaves the id of a grandchild in `pid`.
const STUCK: &str =
    "stuck: {needs: first, run: 'NOTE; [ -e pid ] || { sleep 600 & echo $! > pid; wait; }'}";

#[test]
fn a_killed_run_leaves_no_job_behind_and_resumes_where_it_was() {
    let sandbox = project(&["first: {run: NOTE}", STUCK, "last: {run: NOTE, needs: all}"]);
    let running = sandbox.spawn(RUN);
    let pid = await_lines(&sandbox, "pid", 1).remove(0);
    drop(running);
    sandbox.run(RUN).success();
    assert_eq!(lines(&sandbox, "ran"), ["first", "stuck", "stuck", "last"]);
    wait_until("the first attempt is dead", || is_dead(&pid));
}

#[test]
fn kills_at_any_moment_redo_at_most_the_job_that_was_running() {
    const KILLS: usize = 8;
    let link = |n: usize| format!("j{n}: {{run: NOTE, needs: j{}}}", n - 1);
    let jobs: Vec<_> = ["j0: {run: NOTE}".into()].into_iter().chain((1..150).map(link)).collect();
    let sandbox = project(&jobs.iter().map(String::as_str).collect::<Vec<_>>());
    for kill in 1..=KILLS {
        let _running = sandbox.spawn(RUN);
        await_lines(&sandbox, "ran", kill * 15);
    }
    sandbox.run(RUN).success();
    let mut ran = lines(&sandbox, "ran");
    assert!(ran.len() <= 150 + KILLS, "{ran:?}");
    ran.dedup();
    assert_eq!(ran, (0..150).map(|n| format!("j{n}")).collect::<Vec<_>>());
}

#[test]
fn ctrl_c_hands_work_back_and_spends_no_retry() {
    let sandbox = project(&["first: {run: NOTE}", STUCK]);
    let running = spawn_logged(&sandbox, RUN, "log");
    let pid = await_lines(&sandbox, "pid", 1).remove(0);
    signal(&running, Signal::INT);
    assert_eq!(exit_code(running), Some(1));
    let log = sandbox.read("log");
    assert!(log.contains("was handed back") && log.contains("Interrupted:"), "{log}");
    assert!(!log.contains("failed"), "{log}");
    wait_until("the job is dead", || is_dead(&pid));
    sandbox.run(RUN).success();
}

#[test]
fn a_second_run_waits_for_the_first_and_repeats_nothing() {
    let sandbox = project(&["a: {run: 'NOTE; until [ -e go ]; do sleep 0.05; done'}"]);
    let first = sandbox.spawn(RUN);
    await_lines(&sandbox, "ran", 1);
    let second = spawn_logged(&sandbox, RUN, "log");
    await_text(&sandbox, "log", "Waiting for `tidegate run`");
    sandbox.write("go", "");
    assert_eq!([first, second].map(exit_code), [Some(0); 2]);
    assert_eq!(lines(&sandbox, "ran"), ["a"]);
}

#[test]
fn a_closed_pipe_does_not_stop_the_work() {
    let sandbox = project(&["a: {run: NOTE}", "b: {run: NOTE, needs: a}"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = sandbox.command(RUN).stdout(writer.try_clone().unwrap()).stderr(writer).status();
    assert_eq!(status.unwrap().code(), Some(0));
    assert_eq!(lines(&sandbox, "ran"), ["a", "b"]);
}

#[test]
fn gigabytes_of_output_leave_a_small_log_with_both_ends() {
    let flood = "a: {run: 'echo first; dd if=/dev/zero bs=65536 count=32768 2>/dev/null; echo; echo last; exit 1'}";
    let sandbox = project(&[flood]);
    let outcome = sandbox.run(RUN).exits(1).says("| last");
    assert!(outcome.stdout.len() < 10_000);
    let log = sandbox.read(".tidegate/logs/default/p/2026-06-01/a.1.log");
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 17 << 20);
}

/// A limit on the size of files stands in for a full disk, which a test cannot make.
fn run_with_little_room(sandbox: &Sandbox) -> Outcome {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -f 1000; exec "$@""#, "sh", env!("CARGO_BIN_EXE_tidegate")]);
    shell.args(RUN).env_remove("TIDEGATE_NAMESPACE").current_dir(sandbox.path());
    shell.output().unwrap().into()
}

#[test]
fn a_log_with_no_room_keeps_its_last_lines() {
    let sandbox = project(&["a: {run: seq 1000000}"]);
    run_with_little_room(&sandbox).success();
    let log = sandbox.read(".tidegate/logs/default/p/2026-06-01/a.1.log");
    assert!(
        log.starts_with("1\n") && log.contains("bytes left out: ") && log.ends_with("\n1000000\n")
    );
}

#[test]
fn a_store_with_no_room_ends_the_run_cleanly_and_it_resumes() {
    let jobs: Vec<_> = (0..200).map(|n| format!("j{n}: {{run: NOTE}}")).collect();
    let sandbox = project(&jobs.iter().map(String::as_str).collect::<Vec<_>>());
    run_with_little_room(&sandbox).exits(1).says("the disk may be full");
    assert!((1..200).contains(&lines(&sandbox, "ran").len()));
    sandbox.run(RUN).success();
    assert!((200..=204).contains(&lines(&sandbox, "ran").len()), "only the four running repeat");
}
