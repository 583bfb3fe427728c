//! Measures the emulated stack: `stack-bench` the hop, and `stack-bench FILE` what a pipeline consumes.

use std::{collections::BTreeMap, time::Duration};

use tidegate_tests::{Emulator, Proxy, TestStack, eventually};

const CHAIN: usize = 30;
const DAY: &str = "--period 2026-06-01";

fn main() {
    match std::env::args().nth(1) {
        Some(file) => consumption(&std::fs::read_to_string(file).expect("read the pipeline file")),
        None => hop(),
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn hop() {
    let stack = TestStack::deploy("hop");
    let run = r#"'s=$(date +%s%N); echo "$s $(date +%s%N)" >> times'"#;
    let need = |n: usize| n.checked_sub(1).map(|m| format!("j{m}")).unwrap_or_default();
    let jobs: String =
        (0..CHAIN).map(|n| format!("  j{n}: {{run: {run}, needs: [{}]}}\n", need(n))).collect();
    stack.apply(&[(
        "chain.yaml",
        &format!("pipeline: chain\nschedule: daily\nmanual: true\njobs:\n{jobs}"),
    )]);
    let _worker = stack.worker("");
    stack.run(&format!("start chain {DAY}"));
    eventually("the chain", || {
        (stack.read("times").lines().count() == CHAIN).then_some(()).ok_or_else(String::new)
    });
    let times: Vec<f64> =
        stack.read("times").split_whitespace().filter_map(|ns| ns.parse().ok()).collect();
    let hops = times[1..].chunks_exact(2).map(|gap| (gap[1] - gap[0]) / 1e6);
    println!("hop: {:.0} ms", median(hops.collect()));
    let log = std::fs::read_to_string(Emulator::get().log()).unwrap_or_default();
    let turns = log.split("turn_ms").skip(1).filter_map(|rest| {
        rest.trim_start_matches(['=', '"', ':'])
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    });
    println!("the scheduler's turn, its calls included: {:.0} ms", median(turns.collect()));
}

fn consumption(file: &str) {
    let stack = TestStack::deploy("consumption");
    let proxy = Proxy::before(&stack);
    stack.apply(&[("pipeline.yaml", file)]);
    let project = tidegate_model::project::parse_str(file).expect("a valid pipeline");
    let (pipeline, jobs) = (&project.pipelines[0].name, project.pipelines[0].jobs.len() as f64);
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
