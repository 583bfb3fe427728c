//! Five-field cron rules, on the wall clock. `croner` reads them and picks the days; clock changes
//! are left to [`super::grid`], so that every kind of rule treats them alike.

use std::iter;

use croner::{CronPattern, Weekday, parser::CronParser};
use jiff::civil::Date;

use super::zone::{DAY, WallTime};
use crate::{Millis, ValueError};

/// Dates and weekdays repeat after 28 years.
pub(super) const CYCLE_DAYS: usize = 10_227;
/// The rarest rule, a fifth weekday in February, waits 40 years across some centuries.
const LONGEST_WAIT_DAYS: usize = 41 * 366;

pub(super) struct Cron {
    pub text: String,
    /// Ascending, and never empty.
    pub times: Vec<Millis>,
    pub every_day: bool,
    pub wildcard_hour: bool,
    pattern: CronPattern,
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Cron {
    pub fn parse(fields: [&str; 5]) -> Result<Self, ValueError> {
        let text = fields.join(" ").to_ascii_uppercase();
        let refuse = |cause: &str, hint: &str| ValueError::about(&text, cause, hint);
        let parser = CronParser::builder().sloppy_ranges(true).build();
        let pattern = parser.parse(&text).map(|cron| cron.pattern).map_err(|error| {
            let cause = error.to_string().replace(char::is_control, " ");
            refuse(
                &format!("is not a valid cron rule: {}", cause.trim_end_matches('.')),
                "the fields are minute (0-59), hour (0-23), day (1-31), month and weekday (0-7)",
            )
        })?;
        let any_date = pattern.is_dom_wildcard();
        let any_weekday = pattern.is_dow_wildcard();
        if !any_date && !any_weekday && !pattern.matches_dom_and_dow() {
            let cause =
                "is ambiguous: it could mean the day of the month AND the weekday, or either (OR)";
            return Err(refuse(cause, &ambiguity_hint(fields)));
        }
        let hours: Vec<_> = (0..24).filter(|&h| pattern.hour_match(h).unwrap_or(false)).collect();
        let minutes = || (0..60).filter(|&m| pattern.minute_match(m).unwrap_or(false));
        let times = hours.iter().flat_map(|hour| minutes().map(move |m| hour * 60 + m));
        let cron = Self {
            text: text.clone(),
            times: times.map(|minute| Millis::minutes(minute.into())).collect(),
            every_day: any_date && any_weekday && fields[3] == "*",
            wildcard_hour: fields[1].contains('*') || hours.len() == 24,
            pattern,
        };
        if cron.times.is_empty() || !cycle().any(|date| cron.fires_on(date)) {
            return Err(refuse("never fires", "no such date exists; `L` is a month's last day"));
        }
        Ok(cron)
    }

    pub fn fires_on(&self, date: Date) -> bool {
        let month = date.month() as u32;
        let day = date.day() as u32;
        self.every_day
            || self.pattern.month_match(month).unwrap_or(false) && {
                let weekday =
                    Weekday::from_days_from_sunday(date.weekday().to_sunday_zero_offset() as u32);
                self.pattern.day_match(date.year().into(), month, day, weekday).unwrap_or(false)
            }
    }

    /// The last firing at or before `wall`, and the first after it.
    pub fn around(&self, wall: WallTime) -> (WallTime, WallTime) {
        let midnight = wall.floor(DAY);
        let date = wall.date();
        let today = if self.fires_on(date) { &self.times[..] } else { &[] };
        let (past, coming) = today.split_at(today.partition_point(|&t| t <= wall.time_of_day()));
        let before = past.last().map_or_else(
            || self.nearest_day(date, Date::yesterday) + self.times[self.times.len() - 1],
            |&time| midnight + time,
        );
        let after = coming.first().map_or_else(
            || self.nearest_day(date, Date::tomorrow) + self.times[0],
            |&time| midnight + time,
        );
        (before, after)
    }

    fn nearest_day(&self, mut date: Date, step: fn(Date) -> Result<Date, jiff::Error>) -> WallTime {
        for _ in 0..LONGEST_WAIT_DAYS {
            date = step(date).unwrap_or(date);
            if self.fires_on(date) {
                break;
            }
        }
        date.into()
    }

    pub fn mean_period(&self) -> Millis {
        let days = if self.every_day {
            CYCLE_DAYS
        } else {
            cycle().filter(|&date| self.fires_on(date)).count()
        };
        Millis(DAY.0 * CYCLE_DAYS as i64 / (days * self.times.len()).max(1) as i64)
    }
}

/// Days that hold every combination of date and weekday, in their usual proportions.
pub(super) fn cycle() -> impl Iterator<Item = Date> {
    iter::successors(Some(Date::constant(2024, 1, 1)), |date| date.tomorrow().ok()).take(CYCLE_DAYS)
}

fn ambiguity_hint([minute, hour, days, month, weekday]: [&str; 5]) -> String {
    const NAMES: [&str; 8] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
    let nth = ["1-7", "8-14", "15-21", "22-28"].iter().position(|week| *week == days);
    let named = || NAMES.iter().find(|name| name.eq_ignore_ascii_case(weekday));
    let name = weekday.parse().ok().and_then(|n: usize| NAMES.get(n)).or_else(named);
    match nth.zip(name) {
        Some((nth, name)) => {
            format!(
                "for that one day a month, write `{minute} {hour} * {month} {name}#{}`",
                nth + 1
            )
        }
        None => "put `*` in one of the two; `MON#1` is the first Monday of the month".into(),
    }
}
