use tidegate_analysis::forecast::{
    Input, Need, Order, Phase, Player, Task, TaskIx, Wait, Workload,
};
use tidegate_model::{Instant, Millis, Pool};

use crate::{add, minute, workload};

fn names(workload: &Workload, tasks: impl IntoIterator<Item = TaskIx>) -> String {
    let name = |task: TaskIx| workload[task].job.as_ref().map(|job| job.job.to_string());
    tasks.into_iter().filter_map(name).collect::<Vec<_>>().join(" ")
}

fn starts(workload: &Workload, order: Order) -> String {
    names(workload, Player::ordered(workload, order).typical().starts().to_vec())
}

fn key_path(workload: &Workload, goal: TaskIx) -> String {
    let path = Player::new(workload).typical().key_path(workload, &[goal]);
    names(workload, path.iter().map(|step| step.task))
}

fn end(workload: &Workload, task: TaskIx) -> Option<Instant> {
    Player::new(workload).typical()[task].end
}

#[test]
fn a_freed_slot_goes_to_the_job_that_the_same_instant_unlocked() {
    let mut work = workload(1);
    let first = add(&mut work, "h1", 5, &[]);
    add(&mut work, "h2", 5, &[first]);
    add(&mut work, "low", 5, &[]);
    assert_eq!(starts(&work, Order::Priority), "h1 h2 low");
    assert_eq!(starts(&work, Order::FirstReady), "h1 low h2");
}

#[test]
fn descendants_are_counted_once_however_many_paths_lead_to_them() {
    let mut work = workload(1);
    let diamond = add(&mut work, "diamond", 1, &[]);
    let sides: Vec<_> = (0..100).map(|_| add(&mut work, "x", 1, &[diamond])).collect();
    add(&mut work, "x", 1, &sides);
    let chain = add(&mut work, "chain", 1, &[]);
    (0..102).fold(chain, |last, _| add(&mut work, "y", 1, &[last]));
    assert!(starts(&work, Order::MostDescendants).starts_with("chain diamond y"));
}

#[test]
fn the_key_path_passes_through_the_job_that_held_the_slot() {
    let mut work = workload(1);
    let first = add(&mut work, "first", 5, &[]);
    add(&mut work, "other", 60, &[]);
    let goal = add(&mut work, "goal", 5, &[first]);
    assert_eq!(key_path(&work, goal), "first other goal");
    let path = Player::new(&work).typical().key_path(&work, &[goal]);
    assert_eq!(path[2].wait, Wait::Slot("default".into()));
    assert_eq!(Vec::from_iter(path.iter().map(|step| step.is_ancestor)), [true, false, true]);
    work.pools.insert("default".into(), Pool { slots: 2, starts_per_second: None });
    assert_eq!(key_path(&work, goal), "first goal");
}

#[test]
fn a_running_job_keeps_its_slot_for_the_time_it_has_left() {
    let mut work = workload(1);
    let better = add(&mut work, "better", 5, &[]);
    let running = add(&mut work, "running", 60, &[]);
    work[running].phase = Phase::Running { since: minute(-40) };
    assert_eq!(end(&work, better), Some(minute(25)));
}

#[test]
fn a_failure_blocks_its_dependants_but_not_the_clean_up_or_the_next_run() {
    let mut work = workload(4);
    let failed = add(&mut work, "failed", 5, &[]);
    work[failed].phase = Phase::Failed;
    let slow = add(&mut work, "slow", 50, &[]);
    let load = add(&mut work, "load", 5, &[slow, failed]);
    let cleanup = add(&mut work, "cleanup", 5, &[]);
    work[cleanup].inputs = vec![Input { task: load, need: Need::End }];
    let ended = [load, cleanup].map(|task| Input { task, need: Need::Turn });
    let gate = work.add(Task::gate(ended.into()));
    let next = add(&mut work, "next", 5, &[gate]);
    assert_eq!(
        [load, cleanup, next].map(|task| end(&work, task)),
        [None, Some(minute(55)), Some(minute(60))]
    );
    assert_eq!(key_path(&work, load), "failed load");
    assert_eq!(key_path(&work, next), "slow load cleanup next");
    let import = add(&mut work, "import", 5, &[cleanup]);
    assert_eq!(key_path(&work, import), "failed load cleanup import");
}

#[test]
fn an_optional_input_is_awaited_until_its_time_and_no_longer() {
    for (phase, start) in [(Phase::Waiting, 20), (Phase::Failed, 30), (Phase::Stalled, 30)] {
        let mut work = workload(4);
        let fx = add(&mut work, "fx", 20, &[]);
        work[fx].phase = phase;
        let report = add(&mut work, "report", 0, &[]);
        work[report].inputs = vec![Input { task: fx, need: Need::Until(minute(30)) }];
        assert_eq!(end(&work, report), Some(minute(start)), "{phase:?}");
    }
}

#[test]
fn a_held_pool_is_where_the_key_path_starts() {
    let mut work = workload(4);
    let first = add(&mut work, "first", 5, &[]);
    work[first].uses.clear();
    let goal = add(&mut work, "goal", 5, &[first]);
    work.held_pools.insert("default".into());
    assert_eq!((end(&work, goal), key_path(&work, goal).as_str()), (None, "goal"));
}

#[test]
fn a_start_rate_spaces_jobs_out() {
    let mut work = workload(0);
    work.pools.insert("default".into(), Pool { slots: 9, starts_per_second: Some(2) });
    let jobs: Vec<_> = (0..5).map(|_| add(&mut work, "call", 1, &[])).collect();
    assert_eq!(end(&work, jobs[4]), Some(minute(1) + Millis::seconds(2)));
}

#[test]
fn in_random_graphs_inputs_and_pool_sizes_hold_and_no_slot_idles() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let slots = rng.u32(1..4);
        let mut work = workload(slots);
        let mut tasks = Vec::new();
        for _ in 0..25 {
            let needs: Vec<_> = tasks.iter().copied().filter(|_| rng.u8(..8) == 0).collect();
            tasks.push(add(&mut work, "job", rng.i64(0..9), &needs));
        }
        let play = Player::new(&work).typical();
        let used =
            |at| tasks.iter().filter(|job| play[**job].start <= at && at < play[**job].end).count();
        for &task in &tasks {
            let ready = work[task].inputs.iter().map(|input| play[input.task].end).max();
            assert_eq!(play[task].ready, ready.unwrap_or(Some(minute(0))), "seed {seed}");
            assert!(used(play[task].start) <= slots as usize, "seed {seed}");
            let waited = play[task].ready < play[task].start;
            assert!(!waited || used(play[task].ready) == slots as usize, "seed {seed}");
        }
        let path = play.key_path(&work, &tasks);
        let length: Millis = path.iter().map(|step| work[step.task].runtime.mean).sum();
        assert_eq!(Some(minute(0) + length), play.end(), "seed {seed}");
    }
}

#[test]
fn after_a_failure_the_key_path_takes_the_longest_way_from_its_root() {
    let mut work = workload(4);
    let extract = add(&mut work, "extract", 20, &[]);
    let short = add(&mut work, "short", 1, &[extract]);
    let load = add(&mut work, "load", 30, &[extract]);
    let import = add(&mut work, "import", 10, &[extract, short, load]);
    work[extract].phase = Phase::Failed;
    assert_eq!(key_path(&work, import), "extract load import");
    work[load].phase = Phase::Failed;
    assert_eq!(key_path(&work, import), "extract load import");
}
