//! The dispatcher's rule, case by case.

use super::*;

const NOW: Instant = Instant(0);

fn dispatcher(pools: &[(&str, u32)]) -> Dispatcher<&'static str> {
    let pool =
        |&(name, slots): &(&str, u32)| (name.into(), Pool { slots, starts_per_second: None });
    Dispatcher::new(&pools.iter().map(pool).collect())
}

fn offer(
    to: &mut Dispatcher<&'static str>,
    job: &'static str,
    place: u32,
    uses: &[(&str, u32)],
) -> Demand {
    let uses: Vec<_> = uses.iter().map(|&(pool, slots)| (pool.into(), slots)).collect();
    let demand = to.demand(&uses, &Access::default());
    to.offer(demand, Rank { file_order: place, ..Rank::default() }, job);
    demand
}

#[test]
fn a_cpu_job_runs_beside_a_warehouse_job_instead_of_its_twin() {
    let mut pools = dispatcher(&[("cpu", 1), ("default", 3), ("warehouse", 1)]);
    offer(&mut pools, "train", 0, &[("cpu", 1), ("default", 1)]);
    let twin = offer(&mut pools, "score", 1, &[("cpu", 1), ("default", 1)]);
    offer(&mut pools, "load", 2, &[("default", 1), ("warehouse", 1)]);
    assert_eq!([(); 3].map(|()| pools.release(NOW)), [Some("train"), Some("load"), None]);
    assert_eq!(pools.obstacle(twin, NOW), Some((&"cpu".into(), Obstacle::NoSlot)));
}

#[test]
fn a_job_that_can_never_fit_keeps_no_slot() {
    let mut pools = dispatcher(&[("default", 2)]);
    let huge = offer(&mut pools, "huge", 0, &[("default", 3)]);
    offer(&mut pools, "small", 1, &[("default", 1)]);
    assert_eq!(pools.release(NOW), Some("small"));
    assert_eq!(pools.obstacle(huge, NOW), Some((&"default".into(), Obstacle::TooSmall)));
}

#[test]
fn a_start_rate_holds_in_any_one_second() {
    let mut pools = dispatcher(&[]);
    pools.resize(&"api".into(), Pool { slots: 9, starts_per_second: Some(2) });
    for (job, place) in ["a", "b", "c", "d"].into_iter().zip(0..) {
        offer(&mut pools, job, place, &[("api", 1)]);
    }
    let starts = [0, 600, 999, 1000, 1599, 1600].map(|at| pools.release(Instant(at)));
    assert_eq!(starts, [Some("a"), Some("b"), None, Some("c"), None, Some("d")]);
}

const TABLE: SourceSet = SourceSet(0);

/// Offers a job that is an import if its name begins with `bi`, and a source if with `load`.
fn offer_in_pool(
    to: &mut Dispatcher<&'static str>,
    job: &'static str,
    place: u32,
    pool: &str,
) -> Demand {
    let sets = |prefix| Vec::from_iter(job.starts_with(prefix).then_some(TABLE));
    let demand =
        to.demand(&[(pool.into(), 1)], &Access { reads: sets("bi"), writes: sets("load") });
    to.offer(demand, Rank { file_order: place, ..Rank::default() }, job);
    demand
}

fn released(from: &mut Dispatcher<&'static str>, at: i64) -> Vec<&'static str> {
    std::iter::from_fn(|| from.release(Instant(at))).collect()
}

#[test]
fn an_import_that_is_next_in_line_reserves_its_sources_and_no_slot() {
    let mut pools = dispatcher(&[("default", 2)]);
    let load = offer_in_pool(&mut pools, "load 2", 2, "default");
    assert_eq!(released(&mut pools, 0), ["load 2"]);
    let bi = offer_in_pool(&mut pools, "bi 1", 1, "default");
    offer_in_pool(&mut pools, "load 3", 3, "default");
    offer_in_pool(&mut pools, "other", 4, "default");
    assert_eq!(released(&mut pools, 1), ["other"]);
    assert_eq!(pools.conflict(load, NOW).unwrap().reserved_by, Some("bi 1"));
    pools.vacate(load);
    assert_eq!(released(&mut pools, 2), ["bi 1"]);
    pools.vacate(bi);
    assert_eq!(released(&mut pools, 3), ["load 3"]);
}

#[test]
fn an_import_whose_pool_is_held_reserves_nothing() {
    let mut pools = dispatcher(&[("bi", 1), ("default", 1)]);
    pools.hold(&"bi".into(), true);
    offer_in_pool(&mut pools, "bi 1", 1, "bi");
    offer_in_pool(&mut pools, "load 2", 2, "default");
    assert_eq!(released(&mut pools, 0), ["load 2"]);
}

#[test]
fn worse_imports_start_with_a_better_one_but_cannot_starve_a_source() {
    let mut pools = dispatcher(&[("default", 9)]);
    offer_in_pool(&mut pools, "bi live", 1, "default");
    offer_in_pool(&mut pools, "load", 2, "default");
    offer_in_pool(&mut pools, "bi backfill", 3, "default");
    assert_eq!(released(&mut pools, 0), ["bi live", "bi backfill"]);
    offer_in_pool(&mut pools, "bi later", 4, "default");
    assert_eq!(released(&mut pools, 1), [""; 0]);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "vacated more than was occupied")]
fn vacating_twice_is_caught() {
    let mut pools = dispatcher(&[("default", 1)]);
    let load = offer_in_pool(&mut pools, "load", 0, "default");
    assert_eq!(released(&mut pools, 0), ["load"]);
    pools.vacate(load);
    pools.vacate(load);
}
