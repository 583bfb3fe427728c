//! Finds the time after which all schedules repeat.

use tidegate_model::{Calendar, Instant, Millis, Schedule};

use crate::graph::Graph;

const LONGEST: Millis = Millis::days(35);
/// Long enough to see a week repeat.
const SAMPLE: Millis = Millis::days(15);
/// A week in minutes.
const MAX_STEPS: i64 = 10_080;

#[derive(Clone, Copy)]
pub struct Cycle {
    pub from: Instant,
    pub length: Millis,
    pub repeats: bool,
    pub step: Millis,
}

impl Cycle {
    pub fn common(graph: &Graph, from: Instant) -> Self {
        let mut schedules = Vec::new();
        for pipeline in graph.pipelines.iter().filter(|pipeline| !pipeline.manual) {
            if !schedules.contains(&&pipeline.schedule) {
                schedules.push(&pipeline.schedule);
            }
        }
        let common = schedules.into_iter().try_fold(Millis::seconds(1), |common, schedule| {
            let own = own_cycle(schedule, from)?;
            Some(common * (own.0 / gcd(common.0, own.0))).filter(|common| *common <= LONGEST)
        });
        // Holidays move an opening that counts business days, so it has no cycle.
        let mut scheduled = graph.pipelines.iter().filter(|pipeline| !pipeline.manual);
        let common = common.filter(|_| scheduled.all(|it| it.business_start.is_none()));
        let length = common.unwrap_or(LONGEST);
        let fits = |step: &Millis| length.0 % step.0 == 0 && length.0 / step.0 <= MAX_STEPS;
        let steps = [1, 5, 15, 60, 300].map(Millis::seconds);
        let step = steps.into_iter().find(fits).unwrap_or(Millis::minutes(1));
        Self { from, length, repeats: common.is_some(), step }
    }

    pub fn steps(self) -> usize {
        (self.length.0 / self.step.0).max(1) as usize
    }
}

/// A clock change or a holiday spoils one sample, so up to three are tried.
fn own_cycle(schedule: &Schedule, from: Instant) -> Option<Millis> {
    let calendar = Calendar::new(schedule.clone());
    (0..3).map(|sample| from + SAMPLE * sample).find_map(|from| {
        let ends: Vec<_> = calendar.overlapping(from, from + SAMPLE).map(|each| each.end).collect();
        let first = *ends.first()?;
        let last = *ends.last()?;
        let repeats = |cycle: &Millis| {
            let found = |at: Instant| at < first || at > last || ends.binary_search(&at).is_ok();
            first + *cycle <= last
                && ends.iter().all(|end| found(*end + *cycle) && found(*end - *cycle))
        };
        let gap = *ends.get(1)? - first;
        let mut cycles = [gap, Millis::hours(1), Millis::days(1), Millis::days(7)].into_iter();
        cycles.find(|cycle| *cycle <= Millis::days(7) && repeats(cycle))
    })
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
