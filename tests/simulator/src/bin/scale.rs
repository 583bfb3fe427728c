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
    namespaces();
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn resident_mb() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kb =
        status.split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    kb.unwrap_or(f64::NAN) / 1000.0
}

fn open_jobs() {
    let pipelines: String =
        (0..1_000).map(|n| pipeline(&format!("team_pipeline_{n}"), layers(100))).collect();
    let mut bench = Bench::new(&format!("pools: {{default: 200}}\n{pipelines}"));
    let (_, first_day) = timed(|| {
        bench.open_next_day();
        while !bench.out.is_empty() {
            bench.finish(1);
        }
    });
    bench.open_next_day();
    let mut events: Vec<_> = (0..5_000).map(|_| timed(|| bench.finish(1)).1).collect();
    events.sort();
    println!(
        "100,000 jobs open in 1,000 pipelines: an event takes {:.0?} (median), {:.0?} (p99), {:.0?} (mean of a whole day)",
        events[2_500],
        events[4_950],
        first_day / 100_000
    );
    bench.lose_cache();
    let (used, took) = timed(|| bench.turn(vec![Input::Tick]));
    let mb = used.bytes_read as f64 / 1e6;
    println!(
        "a cold start reads {mb:.1} MB in {took:.0?}; this process, its table included, holds {:.0} MB",
        resident_mb()
    );
}

fn history() {
    let mut bench = Bench::new(&pipeline("p", layers(100)));
    for days in [30, 335] {
        let mut last_day = Duration::ZERO;
        for _ in 0..days {
            bench.open_next_day();
            last_day = timed(|| std::iter::repeat_with(|| bench.finish(1)).take(100).count()).1;
        }
        println!("after {days} more days of history an event takes {:.0?}", last_day / 100);
    }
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
