use tidegate_simulator::{Options, Sabotage, Totals, simulate};

const QUICK_SEEDS: u64 = 150;

#[test]
fn the_guarantees_hold_under_faults() {
    let mut totals = Totals::default();
    for seed in 0..QUICK_SEEDS {
        totals += simulate(seed, Options::default()).unwrap_or_else(|failure| panic!("{failure}"));
    }
    assert!(totals.faults > 20 * QUICK_SEEDS && totals.attempts > 5 * QUICK_SEEDS, "{totals:?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7, Options::default()).unwrap(), simulate(7, Options::default()).unwrap());
}

fn assert_caught(sabotage: Sabotage, as_violation: &str) {
    let options = Options { sabotage: Some(sabotage), trace: false };
    let mut failures = (0..500).filter_map(|seed| simulate(seed, options).err());
    assert!(
        failures.any(|failure| failure.violation.contains(as_violation)),
        "{sabotage:?} went unnoticed"
    );
}

#[test]
fn it_notices_a_missing_revision_check() {
    assert_caught(Sabotage::RevisionCheck, "guarantee");
}

#[test]
fn it_notices_a_missing_lease_check() {
    assert_caught(Sabotage::LeaseCheck, "a result without the lease was accepted");
}

#[test]
fn it_notices_a_missing_resend() {
    assert_caught(Sabotage::Resend, "was never sent");
}

#[test]
fn seeds_that_once_found_a_fault_pass() {
    for seed in [227, 2175, 6319, 20301, 25223, 48385] {
        simulate(seed, Options::default()).unwrap_or_else(|failure| panic!("{failure}"));
    }
}
