//! A set of time spans. They never overlap or touch: adjacent spans are merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_model::{Calendar, Instant, Period};

/// Stretches of time that do not overlap, by start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spans(BTreeMap<Instant, Instant>);

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Period> {
        self.0.iter().map(|(start, end)| Period { start: *start, end: *end })
    }

    pub fn around(&self, at: Instant) -> Option<Period> {
        let (&start, &end) = self.0.range(..=at).next_back()?;
        (at < end).then_some(Period { start, end })
    }

    pub fn add(&mut self, span: Period) {
        self.remove(span);
        let before = self.0.range(..span.start).next_back().filter(|(_, end)| **end == span.start);
        let start = before.map_or(span.start, |(start, _)| *start);
        let end = self.0.remove(&span.end).unwrap_or(span.end);
        self.0.insert(start, end);
        debug_assert!(self.0.range(..start).next_back().is_none_or(|(_, before)| *before < start));
    }

    pub fn remove(&mut self, span: Period) {
        let earlier = self.0.range(..span.end).rev().take_while(|(_, end)| **end > span.start);
        for (start, end) in earlier.map(|(start, end)| (*start, *end)).collect::<Vec<_>>() {
            self.0.remove(&start);
            self.0.extend((start < span.start).then_some((start, span.start)));
            self.0.extend((end > span.end).then_some((span.end, end)));
        }
    }
}

/// So that the days which a schedule leaves out do not split the spans.
pub(super) fn with_gap_before(calendar: &Calendar, period: Period) -> Period {
    Period { start: calendar.previous(period).end.min(period.start), end: period.end }
}
