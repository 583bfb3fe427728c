//! Parses durations and times of day with `jiff`, and refuses spellings that could be misread.

use std::str::FromStr;

use jiff::{Span, SpanRelativeTo, civil::Time};

use super::Millis;
use crate::ValueError;

const LONGEST: Millis = Millis::days(36_525);
const EXAMPLES: &str = "write it like `90s`, `1.5h`, `1h30m` or `2d`, with the largest unit first";

impl FromStr for Millis {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let text = text.trim();
        let refuse = |cause, hint: &str| Err(ValueError::about(text, cause, hint));
        let too_long = || refuse("is too long", "the limit is 100 years");
        let lower = text.to_ascii_lowercase();
        // `jiff` takes a comma for a decimal point, so it would read `1,500s` as 1.5 seconds.
        let has_decimal_comma = text.replace(", ", "").contains(',') && !lower.starts_with('p');
        let span = lower.parse::<Span>().ok().or_else(|| fractional_days(&lower));
        let Some(span) = span.filter(|_| !has_decimal_comma) else {
            return if text.len() < 12 && text.parse::<f64>().is_ok() {
                refuse("has no unit", &format!("write `{text}s`, `{text}m` or `{text}h`"))
            } else if text.matches(':').count() == 1 {
                refuse("could count hours or minutes", "name the units, as `1h30m`")
            } else if text.ends_with(|c: char| c.is_ascii_digit()) {
                refuse("has a number with no unit", EXAMPLES)
            } else if text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 6) {
                too_long()
            } else {
                refuse("is not a duration", EXAMPLES)
            };
        };
        if span.is_negative() {
            return refuse("is negative", "a duration is `0s` or longer");
        }
        if text.ends_with('M') && text.matches(char::is_alphabetic).count() == 1 {
            return refuse("could mean minutes or months", "use `m` for minutes, or days");
        }
        let Ok(exact) = span.to_duration(SpanRelativeTo::days_are_24_hours()) else {
            return refuse("counts months or years, which vary in length", "use days, as `30d`");
        };
        let length = Self::from_seconds_f64(exact.as_secs_f64());
        if length > LONGEST { too_long() } else { Ok(length) }
    }
}

/// `1.5d` or `0.5 weeks`: `jiff` allows a fraction only of hours or less.
fn fractional_days(text: &str) -> Option<Span> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let days = match unit.trim() {
        "d" | "day" | "days" => 1.0,
        "w" | "week" | "weeks" => 7.0,
        _ => return None,
    };
    format!("{:.9}h", number.parse::<f64>().ok()? * days * 24.0).parse().ok()
}

/// Reads `06:00`, `6:00`, `06:00:30` or `6pm` as a wall-clock time, counted from 00:00.
pub fn parse_time_of_day(text: &str) -> Result<Millis, ValueError> {
    time_of_day(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
        let hint = "write it like `06:00`, from `00:00` to `23:59`";
        ValueError::about(text, "is not a time of day", hint)
    })
}

fn time_of_day(text: &str) -> Option<Millis> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
    let time = parse_clock(text.strip_suffix(suffix)?)?;
    let hour = match (time.hour(), suffix.trim_start()) {
        (hour, "") if text.contains(':') => hour,
        (hour @ 1..=12, "am") => hour % 12,
        (hour @ 1..=12, "pm") => hour % 12 + 12,
        _ => return None,
    };
    let time = time.with().hour(hour).build().ok()?;
    Some(Millis::seconds(time.duration_since(Time::midnight()).as_secs()))
}

/// An ISO 8601 time whose hour may have a single digit.
pub(crate) fn parse_clock(text: &str) -> Option<Time> {
    let padding = if text.find(':').unwrap_or(text.len()) == 1 { "0" } else { "" };
    format!("{padding}{text}").parse().ok()
}
