//! Durations and times of day as people write them.

use std::str::FromStr;

use super::Millis;
use crate::text::quoted;

const LONGEST: Millis = Millis::days(36_525);
const EXAMPLES: &str = "write it like `90s`, `10m`, `1h30m` or `2d`";

/// Why a text is not a duration or a time of day, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct DurationError {
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy)]
enum Fault {
    Unreadable,
    Negative,
    NoUnit,
    Months,
    CapitalM,
    Colon,
    Repeated,
    TooLong,
}

impl Fault {
    fn about(self, text: &str) -> DurationError {
        let (cause, hint) = match self {
            Self::NoUnit if text.len() < 12 && text.parse::<f64>().is_ok() => {
                let hint = format!("write `{text}s`, `{text}m` or `{text}h`");
                return DurationError { message: format!("`{text}` has no unit"), hint };
            }
            Self::NoUnit => ("has a number with no unit", EXAMPLES),
            Self::Unreadable => ("is not a duration", EXAMPLES),
            Self::Negative => ("is negative", "a duration is `0s` or longer"),
            Self::Months => ("counts months or years, which vary in length", "use days, as `30d`"),
            Self::CapitalM => ("could mean minutes or months", "use `m` for minutes, or days"),
            Self::Colon => ("could count hours or minutes", "name the units, as `1h30m`"),
            Self::Repeated => ("uses a unit twice", EXAMPLES),
            Self::TooLong => ("is too long", "the limit is 100 years"),
        };
        DurationError { message: format!("{} {cause}", quoted(text)), hint: hint.into() }
    }
}

impl FromStr for Millis {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        let text = text.trim();
        duration(text).map_err(|fault| fault.about(text))
    }
}

fn duration(text: &str) -> Result<Millis, Fault> {
    let lower = text.to_ascii_lowercase();
    let length = if text.starts_with(['-', '−']) {
        return Err(Fault::Negative);
    } else if let Some(iso) = lower.strip_prefix('p') {
        iso_8601(iso)?
    } else if text.contains(':') {
        match clock_fields(text).as_deref() {
            Some(&[hours, minutes, seconds]) => clock_length(hours, minutes, seconds),
            Some(_) => return Err(Fault::Colon),
            None => return Err(Fault::Unreadable),
        }
    } else if text.ends_with('M') && text.matches(char::is_alphabetic).count() == 1 {
        return Err(Fault::CapitalM);
    } else {
        sum_of_parts(lower.strip_prefix('+').unwrap_or(&lower))?
    };
    if length > LONGEST { Err(Fault::TooLong) } else { Ok(length) }
}

fn iso_8601(text: &str) -> Result<Millis, Fault> {
    let text = text.replace(',', ".");
    match text.split_once('t').unwrap_or((&text, "")) {
        (date, _) if date.contains(['y', 'm']) && date.starts_with(char::is_numeric) => {
            Err(Fault::Months)
        }
        (date, time) => sum_of_parts(&format!("{date}{time}")),
    }
}

fn sum_of_parts(mut rest: &str) -> Result<Millis, Fault> {
    let mut units = Vec::new();
    let mut total = Millis::ZERO;
    loop {
        let (number, after) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (word, after) = split_while(after.trim_start(), char::is_alphabetic);
        let number: f64 = number.parse().map_err(|_| Fault::Unreadable)?;
        let unit = match word {
            "" if after.is_empty() => return Err(Fault::NoUnit),
            word => unit(word)?,
        };
        if units.contains(&unit) {
            return Err(Fault::Repeated);
        }
        units.push(unit);
        total += Millis((number * unit.0 as f64).round() as i64);
        if after.is_empty() {
            return Ok(total);
        }
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
        rest = rest.strip_prefix("and ").unwrap_or(rest).trim_start();
    }
}

fn unit(word: &str) -> Result<Millis, Fault> {
    match word {
        "ms" | "msec" | "msecs" | "milli" | "millis" | "millisecond" | "milliseconds" => {
            Ok(Millis(1))
        }
        "s" | "sec" | "secs" | "second" | "seconds" => Ok(Millis::seconds(1)),
        "m" | "min" | "mins" | "minute" | "minutes" => Ok(Millis::minutes(1)),
        "h" | "hr" | "hrs" | "hour" | "hours" => Ok(Millis::hours(1)),
        "d" | "day" | "days" => Ok(Millis::days(1)),
        "w" | "wk" | "wks" | "week" | "weeks" => Ok(Millis::days(7)),
        "mo" | "mos" | "mon" | "month" | "months" | "y" | "yr" | "yrs" | "year" | "years" => {
            Err(Fault::Months)
        }
        _ => Err(Fault::Unreadable),
    }
}

fn split_while(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

/// The numbers of `6`, `6:30` or `06:30:15`.
fn clock_fields(text: &str) -> Option<Vec<i64>> {
    let field = |(place, digits): (usize, &str)| {
        let number = digits.parse().ok().filter(|_| digits.bytes().all(|b| b.is_ascii_digit()))?;
        (place == 0 || (place < 3 && digits.len() == 2 && number < 60)).then_some(number)
    };
    text.split(':').enumerate().map(field).collect()
}

fn clock_length(hours: i64, minutes: i64, seconds: i64) -> Millis {
    Millis::hours(hours) + Millis::minutes(minutes) + Millis::seconds(seconds)
}

/// Reads `06:00`, `6:00`, `06:00:30` or `6pm` as a wall-clock time, counted from 00:00.
pub fn parse_time_of_day(text: &str) -> Result<Millis, DurationError> {
    time_of_day(&text.trim().to_ascii_lowercase()).ok_or_else(|| DurationError {
        message: format!("{} is not a time of day", quoted(text)),
        hint: "write it like `06:00`, from `00:00` to `23:59`".into(),
    })
}

fn time_of_day(text: &str) -> Option<Millis> {
    let (clock, suffix) = split_while(text, |c| c.is_ascii_digit() || c == ':');
    let fields = clock_fields(clock)?;
    let field = |place: usize| fields.get(place).copied().unwrap_or(0);
    let hours = match (field(0), suffix.trim_start()) {
        (hours @ 0..24, "") if fields.len() > 1 => hours,
        (hours @ 1..=12, "am") => hours % 12,
        (hours @ 1..=12, "pm") => hours % 12 + 12,
        _ => return None,
    };
    Some(clock_length(hours, field(1), field(2)))
}
