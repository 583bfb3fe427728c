//! What a pipeline consumes, by the emulator's own count.

use std::{collections::BTreeMap, time::Duration};

use tidegate_tests::{Proxy, TestStack};

use crate::DAY;

pub fn measure(file: &str) {
    let stack = TestStack::deploy("consumption");
    let proxy = Proxy::before(&stack);
    stack.apply(&[("pipeline.yaml", file)]);
    let project = tidegate_model::project::parse_str(file).expect("a valid pipeline");
    let pipeline = &project.pipelines[0].name;
    let jobs = project.pipelines[0].jobs.len() as f64;
    let _worker = proxy.worker(&stack, "--concurrency 4");
    proxy.take_counts();
    stack.run(&format!("start {pipeline} {DAY}"));
    stack.run(&format!(
        "wait {pipeline}.{} {DAY}",
        project.pipelines[0].jobs.last().expect("a job").name
    ));
    // The run's last commit records its runtimes.
    std::thread::sleep(Duration::from_secs(3));
    let counts = proxy.take_counts();
    let each: BTreeMap<_, _> = counts
        .requests
        .iter()
        .map(|(action, count)| (action, format!("{:.2}", *count as f64 / jobs)))
        .collect();
    println!(
        "{jobs} jobs; per job {:.2} write units, {:.2} read units, {each:?}",
        counts.write_units / jobs,
        counts.read_units / jobs
    );
}
