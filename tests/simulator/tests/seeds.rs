use tidegate_engine::Safeguard;
use tidegate_simulator::{Options, Sabotage, Totals, simulate};

const QUICK_SEEDS: u64 = 150;

fn assert_passes(seed: u64) -> Totals {
    simulate(seed, Options::default()).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn the_guarantees_hold_under_faults() {
    let mut totals = Totals::default();
    (0..QUICK_SEEDS).for_each(|seed| totals += assert_passes(seed));
    assert!(totals.faults > 20 * QUICK_SEEDS && totals.attempts > 5 * QUICK_SEEDS, "{totals:?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(assert_passes(7), assert_passes(7));
}

/// A seed that fails without the safeguard, and words of the violation that it must report.
fn witness(sabotage: Sabotage) -> (u64, &'static str) {
    use Safeguard::*;
    match sabotage {
        Sabotage::RevisionCheck => (16, "but the job has not"),
        Sabotage::LeaseCheck => (14, "a result without the lease was accepted"),
        Sabotage::Resend => (1, "holds a slot, and was never sent"),
        Sabotage::StuckAlert => (1, "guarantee 7"),
        Sabotage::KeptTurn | Sabotage::Extension => unreachable!("only the load trial notices it"),
        Sabotage::Rule(rule) => match rule {
            EarlySuccess => (1_000_032_727, "ended within its period"),
            EarlyRun => (24_000_000_091, "began within its period"),
            StoppingAttempt => (172, "released while its input is out"),
            OlderThanInput => (2, "is older than its input"),
            ExternalRedo => (1_000_000_002, "a newer run has reported"),
            RevisionOrder => (12_000_000_167, "a newer run has reported"),
            MissedLookBack => (38_481, "was released without"),
            EarlierPeriod => (24, "counts without"),
            VoidSuccess => (251, "counts without"),
            AddedShard => (143_000_005_674, "counts without"),
            OverlapOnRedo => (16, "was released beside"),
            WithdrawLaunch => (11_000_000_449, "launched after it went stale"),
            RevokeLease => (31_000_000_949, "outlives its attempt"),
            ImportExclusion => (10, "a table was read and written"),
            UnfinishedSource => (1_000_000_048, "reads half of"),
            StartedSource => (47_000_000_013, "reads half of"),
            LateResult => (4_000_002_110, "counts without"),
            Expectation => (2_000_000_017, "counts with no rows"),
            CorrectedToEmpty => (11_000_000_563, "its old rows stay"),
            NewList => (11_000_000_134, "and its list"),
            SharedFailure => (2_000_001_799, "counts, and its work was"),
            FailedRedo => (296, "complete_through"),
        },
    }
}

#[test]
fn a_seed_fails_without_each_safeguard() {
    for sabotage in Sabotage::ALL {
        let (seed, words) = witness(sabotage);
        assert_passes(seed);
        let outcome = simulate(seed, Options { sabotage: Some(sabotage), trace: false });
        assert!(
            outcome.as_ref().is_err_and(|failure| failure.violation.contains(words)),
            "without {sabotage:?}, seed {seed} gives {outcome:?}. If its course has changed, \
             `tidegate-simulator --sabotage 50000 NAME {seed}` finds another"
        );
    }
}

#[test]
fn seeds_that_once_found_a_fault_pass() {
    let seeds = [
        227, 395, 755, 1478, 1720, 1739, 1891, 1905, 2175, 2973, 3135, 4002, 4192, 6000, 6319,
        6380, 6575, 10282, 11578, 12797, 13790, 14201, 14313, 14636, 16041, 16869, 17955, 19536,
        20301, 21110, 25223, 25980, 28154, 48385, 62384, 92698,
    ];
    seeds.into_iter().for_each(|seed| _ = assert_passes(seed));
}
