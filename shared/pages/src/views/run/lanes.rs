//! The rows of a run's chart: each job's spans so far, and those that are forecast.

use std::{cmp::Reverse, collections::BTreeMap};

use tidegate_insight::{
    forecast::Bar,
    timeline::{JobSpans, Span, SpanKind},
    view::{JobView, RunView},
};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::Outcome;

use crate::mark::Mark;

const MAX_LANES: usize = 150;
/// Where not all fit, few others are shown, so that trouble and the key path stand out.
const OTHER_LANES: usize = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Ready, and not yet started.
    Wait,
    Ended(Outcome),
    Running,
    ForecastWait,
    Forecast,
}

pub struct Segment {
    pub kind: Kind,
    pub from: Instant,
    pub to: Instant,
    pub title: String,
}

pub struct Lane {
    pub job: Name,
    pub mark: Mark,
    pub key: bool,
    pub segments: Vec<Segment>,
}

impl Lane {
    fn work(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|it| !matches!(it.kind, Kind::Wait | Kind::ForecastWait))
    }
}

/// The time between attempts is left blank.
fn segment(span: Span) -> Option<Segment> {
    let kind = match span.kind {
        SpanKind::Input | SpanKind::Retry | SpanKind::Repair => return None,
        SpanKind::Pool | SpanKind::Held | SpanKind::Ready | SpanKind::Worker => Kind::Wait,
        SpanKind::Running | SpanKind::Report => span.outcome.map_or(Kind::Running, Kind::Ended),
    };
    Some(Segment { kind, from: span.from, to: span.to, title: span.text })
}

pub fn of(run: &RunView, past: Vec<JobSpans>, forecast: &[&Bar], now: Instant) -> Vec<Lane> {
    let forecast: BTreeMap<_, _> = forecast.iter().map(|bar| (&bar.job.job, *bar)).collect();
    let ahead = |kind, from: Instant, to: Instant, what| {
        let [from, to] = [from, to].map(|at| at.max(now));
        Segment { kind, from, to, title: format!("{what} {}", (to - from).rounded()) }
    };
    let lane = |(job, past): (&JobView, JobSpans)| {
        let mut segments: Vec<_> = past.spans.into_iter().filter_map(segment).collect();
        if let Some(&&Bar { ready, start: Some(start), end: Some(end), .. }) =
            forecast.get(&job.name)
        {
            segments.push(ahead(Kind::ForecastWait, ready.unwrap_or(start), start, "will wait"));
            segments.push(ahead(Kind::Forecast, start, end, "will run"));
        }
        Lane { job: job.name.clone(), mark: Mark::of_view(job), key: false, segments }
    };
    run.jobs.iter().zip(past).map(lane).collect()
}

/// Keeps the lanes that matter most, in start order.
pub fn choose(lanes: &mut Vec<Lane>) {
    if lanes.len() > MAX_LANES {
        lanes.sort_by_cached_key(|lane| {
            let length: Millis = lane.work().map(|segment| segment.to - segment.from).sum();
            (lane.mark >= Mark::Blocked, !lane.key, lane.mark != Mark::Running, Reverse(length))
        });
        let notable = lanes.iter().filter(|lane| lane.mark < Mark::Blocked || lane.key).count();
        lanes.truncate((notable + OTHER_LANES).min(MAX_LANES));
    }
    lanes.sort_by_cached_key(|lane| {
        lane.work().map(|segment| segment.from).min().unwrap_or(Instant(i64::MAX))
    });
}
