//! Decides whether one schedule's periods fit exactly into another's.

use std::{collections::BTreeSet, iter};

use jiff::civil::{Date, Weekday};

use super::{
    Schedule, cron,
    rule::Rule,
    zone::{DAY, WallTime, Zone},
};
use crate::{Instant, Millis};

/// Zones are compared from 2025 to 2035: the answer must not depend on when it is asked, and
/// offsets that were abolished long ago must not count.
const COMPARED_FROM: Instant = Instant(1_735_689_600_000);
const COMPARED_UNTIL: Instant = Instant(2_051_222_400_000);

impl Schedule {
    /// Whether every period of this schedule is exactly one or more whole periods of `upstream`.
    pub fn is_tiled_by(&self, upstream: &Self) -> bool {
        if !self.avoids_gaps_of(upstream) {
            return false;
        }
        let both_calendar = ![self, upstream].iter().any(|s| matches!(*s.rule, Rule::Cron(_)));
        if self.zone == upstream.zone && (both_calendar || self.rule == upstream.rule) {
            return cuts_within(&self.rule, &upstream.rule, Millis::ZERO);
        }
        let changes: BTreeSet<_> = changes(&self.zone).chain(changes(&upstream.zone)).collect();
        let shift = |&at| upstream.zone.offset(at) - self.zone.offset(at);
        let shifts: BTreeSet<_> = changes.iter().chain([&COMPARED_FROM]).map(shift).collect();
        shifts.into_iter().all(|shift| {
            (shift == Millis::ZERO || !upstream.has_gaps())
                && cuts_within(&self.rule, &upstream.rule, shift)
        }) && changes.into_iter().all(|change| self.agrees_around(change, upstream))
    }

    fn avoids_gaps_of(&self, upstream: &Self) -> bool {
        !upstream.has_gaps()
            || self.weekdays & !upstream.weekdays == 0
                && upstream.holidays.iter().all(|&date| !self.has_periods_on(date))
    }

    /// Rules that agree on the wall clock can still treat a skipped or repeated hour differently.
    fn agrees_around(&self, change: Instant, upstream: &Self) -> bool {
        let cell = self.grid().cell(change);
        upstream.grid().cuts_at(cell.start) && upstream.grid().cuts_at(cell.end)
    }
}

fn changes(zone: &Zone) -> impl Iterator<Item = Instant> {
    iter::successors(zone.change_after(COMPARED_FROM), |&at| zone.change_after(at))
        .take_while(|&at| at < COMPARED_UNTIL)
}

/// Whether each cut of `rule` is also a cut of `upstream`, whose clock is `shift` ahead.
fn cuts_within(rule: &Rule, upstream: &Rule, shift: Millis) -> bool {
    if rule == upstream && shift == Millis::ZERO {
        return true;
    }
    if let Some((step, fine)) = rule.step().zip(upstream.step()) {
        return step.0 % fine.0 == 0 && shift.0 % fine.0 == 0;
    }
    let mut day_shifts = BTreeSet::new();
    let times_agree = times(rule).into_iter().all(|time| {
        let there = WallTime(0) + time + shift;
        day_shifts.insert(Millis(there.floor(DAY).0));
        cuts_at_time(upstream, there.time_of_day())
    });
    let cut_there = |date: Date, days: Millis| match days {
        Millis::ZERO => cuts_on(upstream, date),
        days => cuts_on(upstream, (WallTime::from(date) + days).date()),
    };
    times_agree
        && (cuts_every_day(upstream)
            || cron::cycle()
                .filter(|&date| cuts_on(rule, date))
                .all(|date| day_shifts.iter().all(|&days| cut_there(date, days))))
}

fn times(rule: &Rule) -> Vec<Millis> {
    match rule {
        Rule::Cron(cron) => cron.times.clone(),
        Rule::Every(step) => (0..DAY.0 / step.0).map(|n| *step * n).collect(),
        _ => vec![Millis::ZERO],
    }
}

fn cuts_at_time(rule: &Rule, time: Millis) -> bool {
    match rule {
        Rule::Cron(cron) => cron.times.binary_search(&time).is_ok(),
        _ => time.0 % rule.step().unwrap_or(DAY).0 == 0,
    }
}

fn cuts_every_day(rule: &Rule) -> bool {
    rule.step().is_some() || matches!(rule, Rule::Cron(cron) if cron.every_day)
}

fn cuts_on(rule: &Rule, date: Date) -> bool {
    match rule {
        Rule::Every(_) | Rule::Daily => true,
        Rule::Weekly => date.weekday() == Weekday::Monday,
        Rule::Monthly => date.day() == 1,
        Rule::Cron(cron) => cron.fires_on(date),
    }
}
