//! Times the engine at scale, and models how many jobs a second namespaces can take.

use std::time::{Duration, Instant};

use tidegate_engine::Input;
use tidegate_model::Millis;
use tidegate_simulator::meter::{Bench, layers, pipeline};

/// Assumed: from the inbox to a running function, and the delete afterwards.
const INVOCATION: Millis = Millis(25);
/// A 256 MB function has about this fraction of a core.
const CORE_SHARE: f64 = 256.0 / 1769.0;

fn main() {
    open_jobs();
    history();
    wide_finish();
    namespaces();
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn open_jobs() {
    let mut bench = Bench::with_100_000_open_jobs(std::time::SystemTime::now().into());
    let mut events: Vec<_> = (0..50_000).map(|_| timed(|| bench.finish(1)).1).collect();
    events.sort();
    println!(
        "100,000 jobs open in 1,000 pipelines: an event takes {:.0?} (median), {:.0?} (p99)",
        events[25_000], events[49_500],
    );
    println!("a tick takes {:.1?}", timed(|| bench.turn(vec![Input::Tick])).1);
    bench.lose_cache();
    let (used, took) = timed(|| bench.turn(vec![Input::Tick]));
    println!("a cold start reads {:.1} MB in {took:.0?}", used.bytes_read as f64 / 1e6);
}

/// The two take turns, so that the machine's noise falls on both alike.
fn history() {
    let mut benches = [30, 365].map(|days| {
        let mut bench = Bench::new(&pipeline("p", layers(100)));
        (0..days).for_each(|_| _ = run_a_day(&mut bench));
        (days, bench, Vec::new())
    });
    for _ in 0..5 {
        benches.iter_mut().for_each(|(_, bench, times)| times.push(run_a_day(bench)));
    }
    for (days, _, mut times) in benches {
        times.sort();
        println!("after {days} days of history an event takes {:.0?}", times[2] / 100);
    }
}

fn run_a_day(bench: &mut Bench) -> Duration {
    bench.open_next_day();
    timed(|| (0..100).for_each(|_| _ = bench.finish(1))).1
}

fn wide_finish() {
    let jobs = (0..=10_000).map(|job| Vec::from_iter((job > 0).then_some(0)));
    let mut bench = Bench::new(&pipeline("p", jobs));
    bench.open_next_day();
    bench.now = bench.now + Millis::hours(5);
    let (used, took) = timed(|| bench.finish(1));
    println!("a finish with 10,000 dependants: {} write units, {took:.0?}", used.write_units);
}

/// The inbox is always full, so every turn takes ten results.
fn namespaces() {
    let jobs = pipeline("p", (0..3_000).map(|_| Vec::new()));
    let mut bench = Bench::new(&format!("pools: {{default: 100}}\n{jobs}"));
    bench.open_next_day();
    let (mut seconds, mut units) = (0.0, 0.0);
    for _ in 0..250 {
        let (used, cpu) = timed(|| bench.finish(10));
        seconds += (used.waited + INVOCATION).as_seconds_f64() + cpu.as_secs_f64() / CORE_SHARE;
        units += used.write_units as f64;
    }
    // Namespaces share no item and no message group, so they add up until the account's quotas.
    for count in [1.0, 4.0, 16.0] {
        let (jobs, units) = (count * 2_500.0 / seconds, count * units / seconds);
        println!("{count} namespaces: {jobs:.0} jobs and {units:.0} write units a second (model)");
    }
}
