//! What is remembered of the runs that succeeded and then passed out of retention.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_model::{Calendar, Instant, Name, Period};

use super::spans::{Spans, with_gap_before};

/// It grows with the pipeline's jobs and with the gaps between its successes, but not with its runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expired {
    periods: Spans,
    /// By family name, the jobs that can still serve as inputs: in all of `periods`, or in those
    /// from a time on. Before that time a run lacked the job, or its output was deleted.
    usable_from: BTreeMap<Name, Option<Instant>>,
    /// When a report for one of `periods` last raised an alert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerted_at: Option<Instant>,
    /// When an alert last said that some of `periods` used an input that has been redone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated_at: Option<Instant>,
}

impl Expired {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the period that begins at `start` succeeded, and has had no run since it expired.
    pub fn contains(&self, start: Instant) -> bool {
        self.periods.around(start).is_some()
    }

    /// Whether the job succeeded in that period, and nothing that its dependants get has been lost.
    pub fn is_usable(&self, start: Instant, family: &str) -> bool {
        let from = self.usable_from.get(family);
        self.contains(start) && from.is_some_and(|from| from.is_none_or(|from| start >= from))
    }

    /// `usable` are the run's jobs that had no output, by family name.
    pub fn add(&mut self, calendar: &Calendar, period: Period, usable: &BTreeSet<Name>) {
        let end = self.periods.iter().last().map(|span| span.end);
        for job in usable {
            self.usable_from.entry(job.clone()).or_insert(end);
        }
        self.usable_from.retain(|job, from| {
            if usable.contains(job) {
                return true;
            }
            *from = (*from).max(Some(period.end));
            *from < end
        });
        self.periods.add(with_gap_before(calendar, period));
    }

    /// Forgets the periods from `start` on, and returns them.
    pub fn take_from(&mut self, start: Instant) -> Vec<Period> {
        let later = self.periods.iter().filter(|span| span.end > start);
        let taken: Vec<_> =
            later.map(|span| Period { start: span.start.max(start), ..span }).collect();
        taken.iter().for_each(|span| self.periods.remove(*span));
        taken
    }

    /// The period has opened again.
    pub fn remove(&mut self, calendar: &Calendar, period: Period) {
        self.periods.remove(with_gap_before(calendar, period));
    }
}
