//! From one job's end to the next one's start, and who spends that time.

use std::collections::BTreeMap;

use rustix::process::{Pid, getpgid};
use tidegate_tests::{Emulator, TestStack, eventually};

use crate::{cpu_ms, median};

const CHAIN: usize = 30;
const ROUNDS: usize = 5;

pub fn measure() {
    let stack = TestStack::deploy("hop");
    let run = r#"'s=$(date +%s%N); echo "$s $(date +%s%N)" >> times'"#;
    let need = |n: usize| n.checked_sub(1).map(|m| format!("j{m}")).unwrap_or_default();
    let jobs: String =
        (0..CHAIN).map(|n| format!("  j{n}: {{run: {run}, needs: [{}]}}\n", need(n))).collect();
    let pipeline = format!("pipeline: chain\nschedule: daily\nmanual: true\njobs:\n{jobs}");
    stack.apply(&[("chain.yaml", &pipeline)]);
    let worker = stack.worker("");
    // This one starts the functions' processes.
    run_chain(&stack, 1);
    let before = cpu_by_part(worker.id());
    let hops: Vec<_> = (0..ROUNDS).flat_map(|round| run_chain(&stack, round + 2)).collect();
    println!("hop: {:.0} ms", median(hops));
    for (part, ms) in cpu_by_part(worker.id()) {
        println!("CPU per hop in {part}: {:.1} ms", (ms - before[part]) / (ROUNDS * CHAIN) as f64);
    }
}

fn run_chain(stack: &TestStack, day: usize) -> Vec<f64> {
    stack.write("times", "");
    stack.run(&format!("start chain --period 2026-06-{day:02}"));
    let times = eventually("the chain", || {
        let times = stack.read("times");
        if times.lines().count() == CHAIN { Ok(times) } else { Err(times) }
    });
    let times: Vec<f64> = times.split_whitespace().filter_map(|ns| ns.parse().ok()).collect();
    times[1..].chunks_exact(2).map(|gap| (gap[1] - gap[0]) / 1e6).collect()
}

fn cpu_by_part(worker: u32) -> BTreeMap<&'static str, f64> {
    let emulator = Emulator::get().id();
    let group = |id: u32| getpgid(Pid::from_raw(id.cast_signed())).ok();
    let processes = std::fs::read_dir("/proc").expect("list processes").flatten();
    let functions = processes
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&id| id != emulator && group(id) == group(emulator));
    BTreeMap::from([
        ("the emulator", cpu_ms(emulator)),
        ("the functions", functions.map(cpu_ms).sum()),
        ("the worker", cpu_ms(worker)),
    ])
}
