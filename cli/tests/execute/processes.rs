//! Signals that reach more than Tidegate, and a state folder that goes away under it.

use crate::*;

/// Its first attempt never ends, and leaves the id of a process in another session in `pid`.
const STUCK: &str = r#"a: {run: 'NOTE; [ -e pid ] || { trap "exit 0" TERM; setsid sleep 600 & echo $! > pid; wait; }'}"#;

/// The id and command line of each descendant of a process, parents first.
fn descendants(running: &Running) -> Vec<(String, String)> {
    let listing =
        Command::new("ps").args(["-eww", "-o", "pid=,ppid=,args="]).output().unwrap().stdout;
    let listing = String::from_utf8_lossy(&listing);
    let rows: Vec<Vec<_>> = listing.lines().map(|row| row.split_whitespace().collect()).collect();
    let mut found = vec![(running.0.id().to_string(), String::new())];
    let mut next = 0;
    while let Some((parent, _)) = found.get(next).cloned() {
        let children = rows.iter().filter(|row| row.get(1) == Some(&&*parent));
        found.extend(children.map(|row| (row[0].into(), row[2..].join(" "))));
        next += 1;
    }
    found.split_off(1)
}

fn send(id: &str, signal: Signal) {
    // It may have ended already, along with its parent.
    let _ = kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), signal);
}

/// A `run` whose job has its watchdog and its guard, and the process that the job waits for.
fn stuck() -> (Sandbox, Running, String) {
    let sandbox = project(&[STUCK, "bi: {run: NOTE, needs: all}"]);
    let running = spawn_logged(&sandbox, RUN, "log");
    let pid = await_lines(&sandbox, "pid", 1).remove(0);
    let helpers = || descendants(&running).iter().filter(|it| it.1.contains("kill_tagged")).count();
    wait_until("both helpers run", || helpers() == 2);
    (sandbox, running, pid)
}

fn kill_with_helpers(running: Running, named: &str) {
    let helpers = descendants(&running).into_iter().filter(|(_, line)| line.contains(named));
    signal(&running, Signal::STOP);
    helpers.for_each(|(id, _)| send(&id, Signal::KILL));
    drop(running);
}

#[test]
fn a_job_dies_when_tidegate_and_its_watchdog_are_killed_together() {
    let (_sandbox, running, pid) = stuck();
    kill_with_helpers(running, "tidegate watchdog");
    wait_until("the job is dead", || is_dead(&pid));
}

#[test]
fn a_job_that_outlives_every_helper_is_killed_before_the_next_attempt() {
    let (sandbox, running, pid) = stuck();
    kill_with_helpers(running, "kill_tagged");
    assert!(!is_dead(&pid));
    rewrite(&sandbox, &["a: {run: 'ps -o stat= -p $(cat pid) > seen || true'}"]);
    sandbox.run(RUN).success();
    assert!(matches!(sandbox.read("seen").trim().chars().next(), None | Some('Z')));
}

#[test]
fn sigterm_to_every_process_hands_the_job_back_in_either_order() {
    for host_first in [true, false] {
        let (sandbox, running, _) = stuck();
        let mut ids: Vec<_> = descendants(&running).into_iter().map(|(id, _)| id).collect();
        ids.insert(if host_first { 0 } else { ids.len() }, running.0.id().to_string());
        ids.iter().for_each(|id| send(id, Signal::TERM));
        assert_eq!(exit_code(running), Some(1));
        let log = sandbox.read("log");
        assert!(log.contains("was handed back") && !log.contains("failed"), "{log}");
        sandbox.run(RUN).success();
        assert_eq!(lines(&sandbox, "ran"), ["a", "a", "bi"]);
    }
}

#[test]
fn without_bash_an_attempt_fails_and_names_the_key() {
    let sandbox = project(&["a: {run: 'true'}", "b: {run: 'true', shell: /bin/sh}"]);
    let outcome: Outcome =
        sandbox.command(RUN).env("PATH", sandbox.path()).output().unwrap().into();
    outcome.exits(1).says("`bash` was not found").says("`shell:`").says("succeeded p.b");
}

#[test]
fn a_host_stops_when_its_state_folder_is_removed_or_replaced() {
    for is_replaced in [false, true] {
        let (sandbox, running, pid) = stuck();
        std::fs::rename(sandbox.path().join(".tidegate"), sandbox.path().join("gone")).unwrap();
        if is_replaced {
            sandbox.run(&["apply", "p.yaml"]).success();
        }
        assert_eq!(exit_code(running), Some(1));
        assert!(sandbox.read("log").contains("was removed or replaced") && is_dead(&pid));
        assert_eq!(lines(&sandbox, "ran"), ["a"]);
    }
}

#[test]
fn an_empty_database_beside_logs_is_damage() {
    let sandbox = project(&["a: {run: 'NOTE; echo printed'}"]);
    sandbox.run(RUN).success();
    sandbox.write(".tidegate/tidegate.db", "");
    for command in [RUN, &["status"], &["serve"]] {
        sandbox.run(command).exits(1).says("damaged");
    }
    assert_eq!(lines(&sandbox, "ran"), ["a"]);
}
