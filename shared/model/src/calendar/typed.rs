//! Parses dates and times as people type them. `naming` then finds their period.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::zone::{DAY, WallTime};
use crate::{Instant, Millis, ValueError, time::parse_clock};

const YEARS: RangeInclusive<i16> = 1970..=2999;
const MAX_TYPED_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub(super) enum Typed {
    Date(Date),
    /// A year, a month or an hour.
    Stretch(WallTime, WallTime),
    /// A date and time with no offset.
    WallTime(WallTime),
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
    let through = |last: Date| Typed::Stretch(date.into(), WallTime::from(last) + DAY);
    Ok(match fields.len() {
        1 => through(date.last_of_year()),
        2 => through(date.last_of_month()),
        _ => Typed::Date(date),
    })
}

fn read_time(date: Date, text: &str) -> Result<Typed, Cause> {
    let in_clock = |c: char| c.is_ascii_digit() || ":.,".contains(c);
    let (clock, offset) = text.split_at(text.find(|c| !in_clock(c)).unwrap_or(text.len()));
    let time = date.to_datetime(parse_clock(clock).ok_or("has no valid time of day")?);
    let wall = WallTime::from(time);
    let offset = match offset.trim_start() {
        "" if clock.len() <= 2 => return Ok(Typed::Stretch(wall, wall + Millis::hours(1))),
        "" => return Ok(Typed::WallTime(wall)),
        "UTC" | "GMT" => "Z",
        offset => offset,
    };
    let instant =
        format!("{time:.3}{offset}").parse().ok().filter(|_| !offset.starts_with(in_clock));
    instant.map(Typed::Instant).ok_or("has no valid offset, such as `Z` or `+02:00`")
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads `2026-06-01`, `2026/06/01` or `20260601`.
pub fn parse_date(text: &str) -> Result<Date, ValueError> {
    let cause = match read(text) {
        Ok(Typed::Date(date)) => return Ok(date),
        Ok(_) | Err(UNREADABLE) => "is not a date",
        Err(cause) => cause,
    };
    Err(ValueError::about(text, cause, "write it like `2026-06-01`"))
}

/// Reads a date and time that states its offset.
pub(crate) fn parse_instant(text: &str) -> Option<Instant> {
    match read(text) {
        Ok(Typed::Instant(instant)) => Some(instant),
        _ => None,
    }
}
