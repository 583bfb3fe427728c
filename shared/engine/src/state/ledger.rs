//! What is known about a pipeline across its versions and runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tidegate_analysis::{cost::Means, graph::Outline};
use tidegate_model::{Calendar, Instant, Name, Period};

use super::controls::Signature;

/// Why a run is still listed in its ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listing {
    /// Always in memory.
    Active,
    /// Has long waited for other runs, which will wake it.
    Parked,
    /// Ended, with a job that did not succeed.
    Troubled,
}

/// Stretches of time that do not overlap, by start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spans(BTreeMap<Instant, Instant>);

impl Spans {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Period> {
        self.0.iter().map(|(start, end)| Period { start: *start, end: *end })
    }

    pub(crate) fn around(&self, at: Instant) -> Option<Period> {
        let (&start, &end) = self.0.range(..=at).next_back()?;
        (at < end).then_some(Period { start, end })
    }

    pub(crate) fn add(&mut self, span: Period) {
        self.remove(span);
        let before = self.0.range(..span.start).next_back().filter(|(_, end)| **end == span.start);
        let start = before.map_or(span.start, |(start, _)| *start);
        let end = self.0.remove(&span.end).unwrap_or(span.end);
        self.0.insert(start, end);
    }

    pub(crate) fn remove(&mut self, span: Period) {
        let earlier = self.0.range(..span.end).rev().take_while(|(_, end)| **end > span.start);
        for (start, end) in earlier.map(|(start, end)| (*start, *end)).collect::<Vec<_>>() {
            self.0.remove(&start);
            self.0.extend((start < span.start).then_some((start, span.start)));
            self.0.extend((end > span.end).then_some((span.end, end)));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub created_at: Instant,
    pub calendar: Calendar,
    pub since: Option<Instant>,
    /// Periods that end after this open by themselves. `None` while none does.
    pub cursor: Option<Instant>,
    /// The end of the latest period that anything is stored for; a cut-over leaves those alone.
    pub reach: Option<Instant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<Signature>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Instant>,
    /// Missed periods that are still to be opened.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub owed: Spans,
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub skipped: Spans,
    /// Periods past the cursor that were opened by hand, and so cannot be missed.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub opened_ahead: Spans,
    /// The starts of runs that were opened before their period had ended, and must be done again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub early: BTreeSet<Instant>,
    /// Under `overlap: false`, the start of the one run whose jobs may be released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_run: Option<Instant>,
    /// Every run that has not fully succeeded, by start.
    pub runs: BTreeMap<Instant, Listing>,
    /// The `firsts` row already covers this definition from this start on.
    pub firsts_cover: Option<(String, Instant)>,
    /// How far its versions look back into it, in periods. A run keeps its version after the next.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub look_backs: BTreeSet<u16>,
}

impl Ledger {
    pub(crate) fn new(calendar: Calendar, created_at: Instant) -> Self {
        Self {
            created_at,
            calendar,
            since: None,
            cursor: None,
            reach: None,
            paused: None,
            resumed_at: None,
            owed: Spans::default(),
            skipped: Spans::default(),
            opened_ahead: Spans::default(),
            early: BTreeSet::new(),
            current_run: None,
            runs: BTreeMap::new(),
            firsts_cover: None,
            look_backs: BTreeSet::new(),
        }
    }

    pub(crate) fn precedes_since(&self, period: Period) -> bool {
        self.since.is_some_and(|since| period.start < since)
    }
}

/// The start of each job's earliest run, by family name.
pub(crate) type Firsts = BTreeMap<Name, Instant>;

/// A pipeline in memory.
#[derive(Clone, Debug)]
pub(crate) struct Track {
    pub ledger: Ledger,
    /// `None` once the pipeline is retired.
    pub active: Option<Active>,
    pub means: Means,
    pub firsts: Option<Arc<Firsts>>,
    /// When its next period opens by itself.
    pub due_at: Option<Instant>,
    /// When its old runs were last all looked through, or where that has got to.
    pub swept_at: Option<Instant>,
    pub sweep_from: Option<Instant>,
}

#[derive(Clone, Debug)]
pub(crate) struct Active {
    pub outline: Arc<Outline>,
    pub digest: String,
    /// Its place in the project's graph.
    pub place: usize,
}

impl Track {
    pub(crate) fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            active: None,
            means: Means::default(),
            firsts: None,
            due_at: None,
            swept_at: None,
            sweep_from: None,
        }
    }

    /// Each early run's start, and when it is due to be done again. Soonest first.
    pub(crate) fn early_runs(&self) -> impl Iterator<Item = (Instant, Instant)> {
        self.ledger.early.iter().filter_map(|start| {
            let period = self.ledger.calendar.first_ending_after(*start);
            Some((*start, self.active.as_ref()?.outline.opens(period)))
        })
    }

    pub(crate) fn refresh_due(&mut self) {
        let cursor = self.ledger.cursor.filter(|_| self.ledger.paused.is_none());
        self.due_at = cursor.zip(self.active.as_ref()).map(|(cursor, active)| {
            let from = cursor.max(self.ledger.since.unwrap_or(cursor));
            active.outline.opens(self.ledger.calendar.first_ending_after(from))
        });
    }
}
