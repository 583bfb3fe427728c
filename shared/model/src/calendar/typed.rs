//! Dates and times as people type them, before any calendar is involved.

use std::ops::RangeInclusive;

use jiff::civil::{Date, Time};

use super::{
    ScheduleError,
    zone::{DAY, Wall},
};
use crate::{Instant, Millis, text::quoted};

const YEARS: RangeInclusive<i16> = 1970..=2999;
const MAX_TYPED_BYTES: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) enum Typed {
    Date(Date),
    /// A year, a month or an hour.
    Stretch(Wall, Wall),
    /// A date and time with no offset.
    Wall(Wall),
    Instant(Instant),
}

/// Completes a sentence that starts with the typed text.
pub(super) type Cause = &'static str;

const UNREADABLE: Cause = "is not a date or time";

pub(super) fn read(text: &str) -> Result<Typed, Cause> {
    let text = text.trim();
    if text.len() > MAX_TYPED_BYTES || !text.is_ascii() {
        return Err(UNREADABLE);
    }
    let (date, time) = text.split_once(['T', 't', ' ', '_']).unwrap_or((text, ""));
    match (read_date(date)?, time.trim()) {
        (typed, "") => Ok(typed),
        (Typed::Date(date), time) => read_time(date, &time.to_ascii_uppercase()),
        _ => Err(UNREADABLE),
    }
}

fn read_date(text: &str) -> Result<Typed, Cause> {
    let mut fields: Vec<_> = text.split(['-', '/', '.']).collect();
    if !fields.iter().all(|field| is_number(field)) {
        return Err(UNREADABLE);
    }
    if fields.len() == 1 && text.len() == 8 {
        fields = vec![&text[..4], &text[4..6], &text[6..]];
    }
    match fields[..] {
        [first, _, _] if first.len() <= 2 => {
            return Err("is ambiguous, because it does not start with a four-digit year");
        }
        [year, ref rest @ ..]
            if year.len() == 4 && rest.len() <= 2 && rest.iter().all(|n| n.len() <= 2) => {}
        _ => return Err(UNREADABLE),
    }
    let year = fields[0].parse().ok().filter(|year| YEARS.contains(year));
    let year = year.ok_or("is outside the years 1970 to 2999")?;
    let field = |place: usize| fields.get(place).and_then(|n| n.parse().ok()).unwrap_or(1);
    let date = Date::new(year, field(1), field(2)).map_err(|_| "is not a date that exists")?;
    let through = |last: Date| Typed::Stretch(date.into(), Wall::from(last) + DAY);
    Ok(match fields.len() {
        1 => through(date.last_of_year()),
        2 => through(date.last_of_month()),
        _ => Typed::Date(date),
    })
}

fn read_time(date: Date, text: &str) -> Result<Typed, Cause> {
    let in_clock = |c: char| c.is_ascii_digit() || ":.,".contains(c);
    let (clock, offset) = text.split_at(text.find(|c| !in_clock(c)).unwrap_or(text.len()));
    let padding = if clock.find(':').unwrap_or(clock.len()) == 1 { "0" } else { "" };
    let time: Time = format!("{padding}{clock}").parse().map_err(|_| "has no valid time of day")?;
    let wall = Wall::from(date.to_datetime(time));
    match offset.trim_start() {
        "" if clock.len() <= 2 => Ok(Typed::Stretch(wall, wall + Millis::hours(1))),
        "" => Ok(Typed::Wall(wall)),
        offset => read_offset(offset)
            .map(|offset| Typed::Instant(wall.instant(offset)))
            .ok_or("has no valid offset, such as `Z` or `+02:00`"),
    }
}

fn read_offset(text: &str) -> Option<Millis> {
    // Java and Temporal add the zone's name, which says nothing that the offset does not.
    let text = text.strip_suffix(']').and_then(|t| t.split_once('[')).map_or(text, |(t, _)| t);
    if ["Z", "UTC", "GMT"].contains(&text) {
        return Some(Millis::ZERO);
    }
    let digits = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').or_else(|| digits.split_at_checked(2))?;
    let number = |digits: &str, below: i64| {
        digits.parse().ok().filter(|n| digits.len() == 2 && is_number(digits) && *n < below)
    };
    let minutes = if digits.len() == 2 { 0 } else { number(minutes, 60)? };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(Millis::minutes(number(hours, 24)? * 60 + minutes) * sign)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads `2026-06-01`, `2026/06/01` or `20260601`.
pub fn parse_date(text: &str) -> Result<Date, ScheduleError> {
    let cause = match read(text) {
        Ok(Typed::Date(date)) => return Ok(date),
        Ok(_) | Err(UNREADABLE) => "is not a date",
        Err(cause) => cause,
    };
    Err(ScheduleError::new(format!("{} {cause}", quoted(text)), "write it like `2026-06-01`"))
}

/// Reads a date and time that states its offset.
pub(crate) fn parse_instant(text: &str) -> Option<Instant> {
    match read(text) {
        Ok(Typed::Instant(instant)) => Some(instant),
        _ => None,
    }
}
