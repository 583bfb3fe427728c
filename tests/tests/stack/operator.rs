//! An operator's night on a stack, with the operator's policy and nothing more.

use rustix::process::{Pid, test_kill_process};
use tidegate_tests::{Role, TestStack, eventually};

const PERIOD: &str = "--period 2025-06-01";
const SALES: &str = "
pipeline: sales
schedule: daily
manual: true
jobs:
  extract:
    run: echo no rows today; test -e mended
  slow:
    run: sleep 600 & echo $! > pid; wait
  bi_import: {run: 'true', needs: all}
";

#[test]
fn an_operator_finds_the_cause_and_repairs_it() {
    let stack = TestStack::deploy_with("operator", "LeaseSeconds=15");
    let exit = |line: &str| stack.cli(Role::Operator, line).output().unwrap().status.code();
    stack.apply(&[("sales.yaml", SALES)]);
    stack.run(&format!("start sales {PERIOD}"));
    let why = stack.json("why sales.bi_import");
    assert_eq!([&why["causes"][0]["kind"], &why["command"]], ["no_worker", "tidegate worker"]);

    let _worker = stack.worker("--slots 2");
    assert_eq!(exit(&format!("wait sales.extract {PERIOD} --timeout 4m")), Some(3));
    assert_eq!(stack.run("logs sales.extract"), "no rows today\n");

    let pid = eventually("the slow job's start", || {
        stack.read("pid").trim().parse().map_err(|_| "no pid".into())
    });
    let pid = Pid::from_raw(pid).unwrap();
    assert!(stack.json("status")["pools"][0]["holders"][0]["worker"].is_string());
    stack.run(&format!("cancel sales.slow {PERIOD} --reason hangs"));
    eventually("the slow job's end", || test_kill_process(pid).err().ok_or("it runs".into()));
    stack.run(&format!("mark-done sales.slow {PERIOD}"));

    stack.write("mended", "");
    let command = stack.json("why sales.bi_import")["command"].take();
    assert_eq!(command, format!("tidegate rerun sales.extract {PERIOD}"));
    stack.run(&format!("rerun sales.extract {PERIOD} --yes"));
    stack.run(&format!("wait sales {PERIOD} --timeout 4m"));
    assert_eq!(stack.json("history sales.extract")["attempts"][1]["outcome"], "succeeded");
    assert!(stack.run("events --kind command").contains("is cancelled, by "));

    stack.run("report --out night.html");
    assert!(stack.read("night.html").contains("bi_import"));

    stack.consumer().publish("<b>not JSON</b>");
    eventually("the rejected event, with its body", || {
        let events = stack.run("events --kind rejected");
        if events.contains("| <b>not JSON</b>") { Ok(()) } else { Err(events) }
    });
    eventually("a stored tick", || {
        let status = stack.json("status");
        if status["scheduler_alive"] == true { Ok(()) } else { Err(status.to_string()) }
    });
}
