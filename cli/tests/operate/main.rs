//! The operator's commands, through the real binary and mostly beside a real `serve`.

mod clock;
#[path = "../common/mod.rs"]
mod common;
mod control;
mod look;
mod repair;

use common::{Outcome, Running, Sandbox, wait_until};
use serde_json::Value;

const DAY: &str = "2025-06-01";

/// `extract` fails until the file `mended` exists. Every job that succeeds notes that in `ran`.
const SALES: &str = r#"
pipeline: sales
schedule: daily
manual: true
jobs:
  extract:
    run: echo "reading $TIDEGATE_ATTEMPT"; test -e mended && echo extract >> ran
  load: {run: echo load >> ran, needs: [extract]}
  costly: {run: echo costly >> ran, needs: [extract]}
  bi_import: {run: echo bi_import >> ran, needs: [load], bi_import: true}
"#;

struct Desk {
    /// First, so that it ends before its folder goes.
    serve: Option<Running>,
    sandbox: Sandbox,
}

impl Desk {
    fn applied(files: &[(&str, &str)]) -> Self {
        let desk = Self { serve: None, sandbox: Sandbox::with(files) };
        desk.ok("apply .");
        desk
    }

    fn serving(files: &[(&str, &str)]) -> Self {
        let mut desk = Self::applied(files);
        desk.serve = Some(desk.sandbox.spawn(&["serve"]));
        wait_until("serve is at work", || desk.json("status")["scheduler_alive"] == true);
        desk
    }

    /// The line is split as a shell would, and `DAY` stands for `--period 2025-06-01`.
    fn run(&self, line: &str) -> Outcome {
        let words = shlex::split(&line.replace("DAY", &format!("--period {DAY}"))).unwrap();
        let mut command =
            self.sandbox.command(&words.iter().map(String::as_str).collect::<Vec<_>>());
        command.env("TIDEGATE_ACTOR", "ada").output().unwrap().into()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Outcome {
        self.run(line).success()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.ok(&format!("{line} --json")).json()
    }

    /// Types the command that `why` advises, with `more` added.
    #[track_caller]
    fn obey(&self, why: &str, more: &str) {
        let command = self.json(&format!("why {why}"))["command"].take();
        self.ok(&format!(
            "{} {more}",
            command.as_str().unwrap().strip_prefix("tidegate ").unwrap()
        ));
    }

    #[track_caller]
    fn job(&self, name: &str) -> Value {
        let status = self.json("status DAY");
        status["jobs"].as_array().unwrap().iter().find(|job| job["job"] == name).unwrap().clone()
    }

    #[track_caller]
    fn until(&self, job: &str, state: &str) {
        wait_until(&format!("{job} is {state}"), || self.job(job)["state"] == state);
    }

    /// The lines of `ran`, sorted.
    fn ran(&self) -> Vec<String> {
        let text =
            if self.sandbox.exists("ran") { self.sandbox.read("ran") } else { String::new() };
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    }
}

/// One key of each element of a JSON list.
fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}
