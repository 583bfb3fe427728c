//! What each job of a run did and will do, as stretches of time.

use std::{cmp::Reverse, collections::BTreeMap};

use tidegate_insight::{
    baselines::Bar,
    view::{JobState, LiveAttempt, RunView},
};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::{AttemptRecord, Outcome};

use crate::mark::Mark;

const MAX_LANES: usize = 150;
/// Where not all fit, few others are shown, so that trouble and the key path stand out.
const OTHER_LANES: usize = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Ready, and without a slot or a worker.
    Wait,
    Ended(Outcome),
    Running,
    ForecastWait,
    Forecast,
}

pub struct Span {
    pub kind: Kind,
    pub from: Instant,
    pub to: Instant,
}

pub struct Lane {
    pub job: Name,
    pub mark: Mark,
    pub key: bool,
    pub spans: Vec<Span>,
}

impl Lane {
    fn add(&mut self, kind: Kind, from: Instant, to: Instant) {
        if from < to || !matches!(kind, Kind::Wait | Kind::ForecastWait) {
            self.spans.push(Span { kind, from: from.min(to), to });
        }
    }

    fn work(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| !matches!(span.kind, Kind::Wait | Kind::ForecastWait))
    }
}

pub fn of(
    run: &RunView,
    records: &[AttemptRecord],
    live: &[LiveAttempt],
    forecast: &[&Bar],
    now: Instant,
) -> Vec<Lane> {
    let mut lanes = BTreeMap::new();
    for job in &run.jobs {
        let mut lane =
            Lane { job: job.name.clone(), mark: Mark::of_view(job), key: false, spans: Vec::new() };
        if let Some(ready) = job.ready_at.filter(|_| job.state == JobState::Ready) {
            lane.add(Kind::Wait, ready, now);
        }
        lanes.insert(&job.name, lane);
    }
    for record in records {
        let Some(lane) = lanes.get_mut(&record.job) else { continue };
        let external = record.uses.is_empty();
        let start = record.started_at.unwrap_or(if external {
            record.finished_at
        } else {
            record.released_at
        });
        if !external {
            lane.add(Kind::Wait, record.ready_at, start);
        }
        lane.add(Kind::Ended(record.outcome), start, record.finished_at);
    }
    for attempt in live.iter().filter(|attempt| attempt.run == run.id) {
        let Some(lane) = lanes.get_mut(&attempt.job) else { continue };
        let start = attempt.started_at.unwrap_or(now);
        lane.add(Kind::Wait, attempt.ready_at, start);
        if attempt.started_at.is_some() {
            lane.add(Kind::Running, start, now);
        }
    }
    for bar in forecast {
        let (Some(lane), Some(start), Some(end)) =
            (lanes.get_mut(&bar.job.job), bar.start, bar.end)
        else {
            continue;
        };
        lane.add(Kind::ForecastWait, bar.ready.unwrap_or(start).max(now), start);
        lane.add(Kind::Forecast, start.max(now), end.max(now));
    }
    run.jobs.iter().filter_map(|job| lanes.remove(&job.name)).collect()
}

/// Keeps the lanes that matter most, in start order.
pub fn choose(lanes: &mut Vec<Lane>) {
    if lanes.len() > MAX_LANES {
        lanes.sort_by_cached_key(|lane| {
            let length: Millis = lane.work().map(|span| span.to - span.from).sum();
            (lane.mark >= Mark::Blocked, !lane.key, lane.mark != Mark::Running, Reverse(length))
        });
        let notable = lanes.iter().filter(|lane| lane.mark < Mark::Blocked || lane.key).count();
        lanes.truncate((notable + OTHER_LANES).min(MAX_LANES));
    }
    lanes.sort_by_cached_key(|lane| {
        lane.work().map(|span| span.from).min().unwrap_or(Instant(i64::MAX))
    });
}
