use tidegate_analysis::forecast::{Attempt, Holder, Part, Past, Trace, split};
use tidegate_model::Millis;

use crate::{job_run, minute};

/// Attempts are (released, started, ended), in minutes. The last one succeeded.
fn trace(name: &str, inputs: &[usize], ready: i64, attempts: &[(i64, i64, i64)]) -> Trace {
    let attempt = |&(released, started, ended): &(i64, i64, i64)| Attempt {
        released: minute(released),
        started: Some(minute(started)),
        ended: Some(minute(ended)),
    };
    Trace {
        job: job_run(name),
        inputs: inputs.into(),
        pools: vec!["warehouse".into()],
        ready: Some(minute(ready)),
        attempts: attempts.iter().map(attempt).collect(),
        succeeded: Some(minute(attempts.last().map_or(ready, |last| last.2))),
        usual: Millis::minutes(10),
    }
}

fn late_night() -> Past {
    let traces = vec![
        trace("vendor", &[], 120, &[]),
        trace("early", &[], 0, &[(0, 0, 10)]),
        trace("load", &[0, 1], 120, &[(190, 192, 200), (205, 206, 216)]),
        trace("report", &[2], 216, &[(216, 216, 256)]),
        trace("hog", &[], 100, &[(100, 100, 190)]),
    ];
    Past { opened: minute(0), now: minute(540), traces }
}

#[test]
fn every_minute_of_a_late_run_is_put_down_to_one_cause() {
    let split = split(&late_night(), &[3]);
    let causes: [fn(&Part) -> Millis; 6] =
        [|p| p.input, |p| p.slots, |p| p.worker, |p| p.retries, |p| p.usual, |p| p.slow];
    assert_eq!(
        causes.map(|cause| split.total(cause)),
        [120, 70, 3, 13, 20, 30].map(Millis::minutes)
    );
    assert_eq!(split.end, minute(256));
    let holder =
        Holder { job: job_run("hog"), pool: "warehouse".into(), held: Millis::minutes(70) };
    assert_eq!(split.parts[1].holders, [holder]);
}

#[test]
fn a_failure_that_nobody_has_repaired_counts_until_now() {
    let mut past = late_night();
    past.traces[2].succeeded = None;
    past.traces[3] = Trace { ready: None, succeeded: None, ..trace("report", &[2], 0, &[]) };
    let split = split(&past, &[3]);
    assert_eq!((split.end, split.total(|part| part.retries)), (minute(540), Millis::minutes(348)));
}
