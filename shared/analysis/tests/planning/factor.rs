//! The factor that a night's jobs share.

use tidegate_analysis::{
    cost::Series,
    forecast::{Effort, Forecast, Observation, Player, Runtime, SharedFactor, Target},
};
use tidegate_model::{Calendar, Millis};

use crate::{add, minute, project, workload};

/// A job that usually takes 100 minutes.
fn took(minutes: i64, spread: f64) -> Observation {
    let usual = Runtime { mean: Millis::minutes(100), spread };
    Observation { usual, elapsed: Millis::minutes(minutes), finished: true }
}

fn running(minutes: i64, spread: f64) -> Observation {
    Observation { finished: false, ..took(minutes, spread) }
}

#[test]
fn one_slow_job_alone_slows_no_other() {
    for (past, spread) in [(0.0, 0.0), (0.0, 0.3), (0.3, 0.35)] {
        let usual = SharedFactor::usual(past);
        for slow in [took(150, spread), took(1000, spread), running(1000, spread)] {
            assert_eq!(usual.given(&[slow]), usual);
            let others = [took(100, spread), took(95, spread), running(5, spread)];
            let factor = usual.given(&[&others[..], &[slow]].concat()).expected();
            assert!(factor < 1.05, "{factor} after {slow:?}");
        }
    }
}

#[test]
fn more_slow_jobs_move_the_factor_further_and_leave_less_doubt() {
    let after = |jobs| SharedFactor::usual(0.2).given(&vec![took(140, 0.35); jobs]);
    let [few, some, many] = [2, 6, 40].map(after);
    let factors = [few, some, many].map(SharedFactor::expected);
    assert!(factors.is_sorted() && factors[0] > 1.1 && factors[0] < 1.3, "{factors:?}");
    assert!((1.35..1.5).contains(&factors[2]), "{factors:?}");
    let doubt = |factor: SharedFactor| factor.applied_to(Runtime::fixed(Millis::hours(1))).spread;
    assert!(doubt(few) > doubt(some) && doubt(some) > doubt(many));
}

#[test]
fn a_night_unlike_any_before_is_believed_only_if_it_is_slow() {
    let factor = |job: Observation| SharedFactor::default().given(&[job; 3]).expected();
    assert!((1.9..2.1).contains(&factor(took(200, 0.0))));
    assert!(factor(running(200, 0.0)) > 2.0, "those that have not ended count too");
    assert_eq!(
        [took(105, 0.0), took(30, 0.0), took(0, 0.0), running(60, 0.0)].map(factor),
        [1.0; 4]
    );
}

#[test]
fn history_shows_whether_jobs_slow_down_together() {
    let (project, _) = project("{pipeline: p, schedule: daily, jobs: {a: {run: x}}}");
    let calendar = Calendar::new(project.pipelines[0].schedule.clone());
    let past_spread = |is_slow: fn(i64, i64) -> bool| {
        let mut jobs = vec![Series::default(); 4];
        for (series, job) in jobs.iter_mut().zip(0..) {
            for day in 0..16 {
                let length = Millis::minutes(if is_slow(day, job) { 120 } else { 80 });
                series.record(minute(day * 1440 + job * 130), length);
            }
        }
        let factor = SharedFactor::measured(&jobs, &calendar, minute(16 * 1440));
        factor.applied_to(Runtime::fixed(Millis::hours(1))).spread
    };
    assert!((0.19..0.24).contains(&past_spread(|day, _| day % 2 == 0)));
    assert_eq!(past_spread(|day, job| (day + job) % 2 == 0), 0.0);
}

#[test]
fn a_shared_factor_does_not_average_out_along_a_chain() {
    let p90 = |factor| {
        let mut work = workload(1);
        let tasks = (0..25).map(|job| add(&mut work, &format!("j{job}"), 4, &[])).collect();
        for task in work.tasks_mut() {
            task.runtime.spread = 0.3;
            task.factor = factor;
        }
        let targets = [Target { tasks, due: minute(0) }];
        Forecast::new(&Player::new(&work), &targets, Effort::THOROUGH).outlooks[0].p90.unwrap()
    };
    assert!((minute(105)..minute(111)).contains(&p90(None)));
    assert!((minute(127)..minute(142)).contains(&p90(Some(SharedFactor::usual(0.25)))));
}
