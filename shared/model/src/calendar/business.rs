//! Times that are counted in business days: Monday to Friday, less holidays.

use std::{collections::BTreeSet, fmt, iter};

use jiff::civil::{Date, Weekday};
use serde::{Deserialize, Serialize};

use super::{
    Schedule,
    grid::{EARLIEST, LATEST},
    typed::parse_date,
    zone::{DAY, WallTime},
};
use crate::{Instant, Millis, ValueError, time::time_of_day};

/// A time on the `day`th business day that begins no earlier than a period's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BusinessTime {
    /// Counted from 1.
    pub day: u16,
    /// From 00:00.
    pub at: Millis,
}

impl fmt::Display for BusinessTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on business day {}", time_of_day(self.at), self.day)
    }
}

/// The dates that are not business days, besides weekends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct BusinessHolidays(pub BTreeSet<Date>);

impl BusinessHolidays {
    /// When `time` falls for a period that ends at `end`.
    pub(crate) fn after(&self, end: Instant, time: BusinessTime, schedule: &Schedule) -> Instant {
        let mut days = self.days(end, 1, time.at, schedule).filter(|(start, _)| *start >= end);
        days.nth(time.day.saturating_sub(1).into()).map_or(LATEST, |(_, at)| at)
    }

    /// The latest `end` for which [`Self::after`] is no later than `now`.
    pub(crate) fn before(&self, now: Instant, time: BusinessTime, schedule: &Schedule) -> Instant {
        let mut days = self.days(now, -1, time.at, schedule).filter(|(_, at)| *at <= now);
        days.nth(time.day.saturating_sub(1).into()).map_or(EARLIEST, |(start, _)| start)
    }

    /// When each business day begins and when it is `at`, going by `step` days from that of `from`.
    fn days(
        &self,
        from: Instant,
        step: i64,
        at: Millis,
        Schedule { zone, .. }: &Schedule,
    ) -> impl Iterator<Item = (Instant, Instant)> {
        let first = zone.wall(from.clamp(EARLIEST, LATEST)).floor(DAY);
        let is_business_day = |day: &WallTime| {
            let date = day.date();
            !matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday)
                && !self.0.contains(&date)
        };
        iter::successors(Some(first), move |day| Some(*day + DAY * step))
            .take_while(|day| (EARLIEST..=LATEST).contains(&Instant(day.0)))
            .filter(is_business_day)
            .map(move |day| (zone.reaches(day), zone.reaches(day + at)))
    }
}

impl From<BusinessHolidays> for Vec<String> {
    fn from(holidays: BusinessHolidays) -> Self {
        holidays.0.iter().map(Date::to_string).collect()
    }
}

impl TryFrom<Vec<String>> for BusinessHolidays {
    type Error = ValueError;

    fn try_from(dates: Vec<String>) -> Result<Self, ValueError> {
        dates.iter().map(|date| parse_date(date)).collect::<Result<_, _>>().map(Self)
    }
}
