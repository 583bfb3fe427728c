//! Which periods of a BI import are complete.

use serde::{Deserialize, Serialize};
use tidegate_model::{Calendar, Instant, Period};

use super::spans::{Spans, with_gap_before};

/// It outlives the runs, and grows only with the gaps between complete periods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// The start of the earliest run that has had the import.
    pub first: Option<Instant>,
    pub complete: Spans,
}

impl Imported {
    /// Records how a period that has the import stands.
    pub fn set(&mut self, calendar: &Calendar, period: Period, is_complete: bool) {
        self.first = Some(self.first.map_or(period.start, |first| first.min(period.start)));
        match is_complete {
            true => self.complete.add(with_gap_before(calendar, period)),
            false => self.withdraw(calendar, period),
        }
    }

    pub fn withdraw(&mut self, calendar: &Calendar, period: Period) {
        self.complete.remove(with_gap_before(calendar, period));
    }
}
