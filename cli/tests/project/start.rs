//! The projects that people start from: `init`, and the examples.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, repository};

#[test]
fn init_writes_a_valid_project_that_points_at_its_schemas() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "my project"]).success().says("tidegate run 'my project'");
    assert_eq!(sandbox.json(&["validate", "my project"])["warnings"], json!([]));
    for (file, subject) in [("hello.yaml", "pipeline"), ("tidegate.yaml", "shared")] {
        let text = sandbox.read(&format!("my project/{file}"));
        let (_, schema) = text.lines().next().unwrap().split_once("$schema=").unwrap();
        let written: Value =
            serde_json::from_str(&sandbox.read(&format!("my project/{schema}"))).unwrap();
        assert_eq!(written, sandbox.json(&["schema", subject]));
    }
}

#[test]
fn init_overwrites_nothing() {
    let sandbox = Sandbox::with(&[("a/hello.yaml", "mine"), ("b/.gitignore", "mine")]);
    sandbox.run(&["init", "a"]).exits(1).says("a/hello.yaml already exists");
    assert!(!sandbox.exists("a/tidegate.yaml"));
    sandbox.run(&["init", "b"]).success();
    assert_eq!([sandbox.read("a/hello.yaml"), sandbox.read("b/.gitignore")], ["mine"; 2]);
}

#[test]
fn the_starter_project_runs() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "p"]).success();
    sandbox.run(&["run", "p", "--period", "2026-06-01"]).success();
    let logs = sandbox.json(&["logs", "hello.bi_import", "--period", "2026-06-01"]);
    assert_eq!(logs["text"], "Revenue on 2026-06-01: 200\n");
}

fn warehouse() -> Sandbox {
    example("examples/warehouse", &[".", "jobs", "source"])
}

fn example(path: &str, folders: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in folders {
        for entry in fs::read_dir(repository(path).join(folder)).unwrap() {
            let entry = entry.unwrap();
            if entry.path().is_file() {
                let path = format!("{folder}/{}", entry.file_name().display());
                sandbox.write(&path, fs::read(entry.path()).unwrap());
            }
        }
    }
    sandbox
}

#[test]
fn the_warehouse_adds_up_over_three_nights() {
    let sandbox = warehouse();
    sandbox.run(&["run", ".", "--from", "2026-06-01", "--to", "2026-06-03"]).success();
    let mut total = 0;
    for day in ["2026-06-01", "2026-06-02", "2026-06-03"] {
        let sales = sandbox.read(&format!("out/{day}/sales.csv"));
        let cents = |line: &str| line.rsplit(',').next().unwrap().parse::<u64>().unwrap();
        assert!(sales.lines().count() > 1_000);
        total += sales.lines().skip(1).map(cents).sum::<u64>();
        let dashboard = sandbox.read(&format!("out/{day}/dashboard.txt"));
        assert!(
            dashboard.ends_with(&format!(" {}.{:02}\n", total / 100, total % 100)),
            "{dashboard}"
        );
    }
}

#[test]
fn the_warehouse_shows_no_dashboard_when_a_customer_is_missing() {
    let sandbox = warehouse();
    sandbox.write(
        "source/customers.csv",
        sandbox.read("source/customers.csv").replace("3,east\n", ""),
    );
    sandbox.run(&["run", ".", "--period", "2026-05-01"]).exits(1).says("unknown customer");
    assert!(!sandbox.exists("out/2026-05-01/dashboard.txt"));
}

/// What the retail example must publish for these stores and days of a month, worked out here from
/// the rule by which it makes its orders up.
fn figures(stores: &[&str], days: std::ops::RangeInclusive<u64>, with_cancelled: bool) -> String {
    let mut prices = Vec::new();
    for (store, day) in stores.iter().flat_map(|store| days.clone().map(move |day| (store, day))) {
        let seed = store.bytes().map(u64::from).sum::<u64>() + day;
        let kept = (1..=20 + seed % 10).filter(|number| with_cancelled || number % 7 != 0);
        prices.extend(kept.map(|number| 500 + (seed * 37 + number * 101) % 4500));
    }
    let (stores, orders, cents) = (stores.len(), prices.len(), prices.iter().sum::<u64>());
    format!("{stores} stores, {orders} orders, {}.{:02} EUR\n", cents / 100, cents % 100)
}

#[test]
fn the_retail_example_publishes_the_sum_of_forty_tables_from_under_sixty_lines() {
    let sandbox = example("examples/retail", &[".", "jobs"]);
    let files =
        ["tidegate", "prod", "sales", "close"].map(|it| sandbox.read(&format!("{it}.yaml")));
    assert!(files.concat().lines().count() < 60);
    let summary = sandbox.json(&["run", ".", "--period", "2026-06-02", "--vars", "prod.yaml"]);
    let jobs = summary["jobs"].as_array().unwrap().iter().map(|job| job["job"].as_str().unwrap());
    let stores: Vec<_> =
        jobs.filter_map(|job| job.strip_prefix("clean[")?.strip_suffix(']')).collect();
    assert_eq!((stores.len(), summary["jobs"].as_array().unwrap().len()), (40, 121));
    let expected = format!("2026-06-02: {}", figures(&stores, 2..=2, false));
    assert_eq!(sandbox.read("out/prod/dashboard-2026-06-02.txt"), expected);
    assert!(!sandbox.exists("out/dev"));
}

#[test]
fn its_close_publishes_the_month_with_the_parameters_of_the_run() {
    let sandbox = example("examples/retail", &[".", "jobs"]);
    let args = ["--period=2026-02", "--var=tables=oslo", "--param=count_cancelled=true"];
    sandbox.run(&[&["run", ".", "--only=close.statement"][..], &args].concat()).success();
    let expected = format!("2026-02: {}", figures(&["oslo"], 1..=28, true));
    assert_eq!(sandbox.read("out/dev/statement-2026-02.txt"), expected);
    assert!(!sandbox.exists("out/dev/dashboard-2026-02-01.txt"));

    let periods = sandbox.json(&["periods", "--pipeline=close", "--from=2026-05-10"]);
    let may = &periods["periods"][0];
    assert_eq!(may["opens"], "2026-06-03T06:00:00+02:00");
    assert_eq!(may["baselines"]["books_closed"], "2026-06-03T12:00:00+02:00");
    sandbox.run(&["graph"]).says("j1 -->|\"by shard\"| j2\n  j2 -->|\"by shard\"| j3\n  j3 --> j4");
    sandbox.run(&["apply", "."]).success();
    let preview = sandbox.run(&["apply", ".", "--vars=prod.yaml", "--dry-run"]);
    preview.says("~ job sales.load[40 shards]: env.WAREHOUSE \"../out/dev\" → \"../out/prod\"\n");
}

#[test]
fn the_vendors_file_is_cut_short_and_every_job_exits_with_0_but_the_dashboard_is_not_refreshed() {
    let sandbox = example("examples/vendor", &[".", "jobs"]);
    let night = |day: &str| sandbox.run(&["run", ".", "--period", day]);
    sandbox.run(&["run", ".", "--from", "2026-06-01", "--to", "2026-06-08"]).success();
    let before = sandbox.read("out/dashboard.txt");
    assert!(before.starts_with("Complete through 2026-06-09T00:00:00Z\n"), "{before}");
    assert!(!before.contains("2026-06-07"), "the shops are closed on Sunday");

    night("2026-06-09").exits(1).says("below 50% of the usual").says("mark-done vendor.merge");
    assert_eq!(sandbox.read("out/dashboard.txt"), before);
    let status = sandbox.json(&["status"]);
    assert_eq!(status["bi_imports"][0]["complete_through"], "2026-06-09T00:00:00Z");

    // The next night's refresh is told that the data is complete only up to the short day.
    night("2026-06-10").success();
    assert_eq!(sandbox.read("out/dashboard.txt"), before);

    let again = ["rerun", "vendor.download", "--period=2026-06-09", "--param=resent=true", "--yes"];
    sandbox.run(&again).success();
    night("2026-06-09").success();
    assert!(
        sandbox
            .read("out/dashboard.txt")
            .ends_with("2026-06-09 1090 orders\n2026-06-10 1100 orders\n")
    );

    // Without the one line, nothing fails, and the dashboard shows a tenth of the orders.
    let sandbox = example("examples/vendor", &[".", "jobs"]);
    sandbox.write("vendor.yaml", sandbox.read("vendor.yaml").replace("expect:", "x-expect:"));
    sandbox.run(&["run", ".", "--period", "2026-06-09"]).success();
    assert!(sandbox.read("out/dashboard.txt").ends_with("2026-06-09 109 orders\n"));
}
