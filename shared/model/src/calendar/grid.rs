//! Applies a rule in a time zone, and handles clock changes.
//!
//! A cut is a boundary between periods, and a cell is the time between two cuts. Every instant lies
//! in exactly one cell.

use super::{
    Period,
    rule::Rule,
    zone::{WallTime, Zone},
};
use crate::{Instant, Millis};

/// The years 100 and 9000. Instants are clamped to them, which keeps every search in range.
pub(super) const EARLIEST: Instant = Instant(-59_011_459_200_000);
pub(super) const LATEST: Instant = Instant(221_845_392_000_000);

#[derive(Clone, Copy)]
pub(super) struct Grid<'a> {
    pub rule: &'a Rule,
    pub zone: &'a Zone,
}

impl Grid<'_> {
    /// The stretch between two cuts that contains `at`.
    pub fn cell(self, at: Instant) -> Period {
        let at = at.clamp(EARLIEST, LATEST);
        let cell = if self.zone.is_utc() {
            let (start, end) = self.rule.around(WallTime(at.0));
            Period { start: Instant(start.0), end: Instant(end.0) }
        } else if self.rule.follows_real_time() {
            Period { start: self.real_cut_by(at), end: self.real_cut_after(at) }
        } else {
            self.fixed_cell(at)
        };
        debug_assert!(cell.start <= at && at < cell.end, "{cell:?} does not contain {at}");
        cell
    }

    pub fn cuts_at(self, at: Instant) -> bool {
        self.cell(at).start == at
    }

    /// Each cut falls when the clock first reaches it.
    fn fixed_cell(self, at: Instant) -> Period {
        let (mut start, mut end) = self.rule.around(self.zone.wall(at));
        loop {
            let ends = self.zone.reaches(end);
            if ends > at {
                return Period { start: self.zone.reaches(start), end: ends };
            }
            // The clock was put back, and has passed this cut once already.
            (start, end) = self.rule.around(end);
        }
    }

    /// A skipped cut moves to the end of the gap, so that each day still starts with a cut.
    /// A cron rule with a wildcard hour only fires when the clock really shows its time.
    fn keeps_skipped_cuts(self) -> bool {
        !matches!(self.rule, Rule::Cron(_))
    }

    fn real_cut_after(self, mut at: Instant) -> Instant {
        loop {
            let offset = self.zone.offset(at);
            let (_, cut) = self.rule.around(WallTime::of(at, offset));
            let change = self.zone.change_after(at);
            let Some(change) = change.filter(|&change| change <= cut.instant(offset)) else {
                return cut.instant(offset);
            };
            let resumes = self.zone.wall(change);
            let skipped = cut < resumes && self.keeps_skipped_cuts();
            if skipped || self.rule.around(resumes).0 == resumes {
                return change;
            }
            at = change;
        }
    }

    fn real_cut_by(self, mut at: Instant) -> Instant {
        loop {
            let offset = self.zone.offset(at);
            let (cut, _) = self.rule.around(WallTime::of(at, offset));
            let change = self.zone.change_by(at).filter(|&change| change > cut.instant(offset));
            let Some(change) = change else { return cut.instant(offset) };
            at = change - Millis(1);
            if cut > self.zone.wall(at) && self.keeps_skipped_cuts() {
                return change;
            }
        }
    }
}
