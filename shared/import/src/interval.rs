//! Schedules for sources that repeat after a fixed length of time.

use jiff::civil::DateTime;
use tidegate_model::Millis;

const DAY_MINUTES: i64 = 24 * 60;

/// The schedule that fires every `length` and at `anchor`; without one, from midnight or Monday.
pub fn schedule(length: Millis, anchor: Option<DateTime>) -> Option<String> {
    let minutes = length.0 / 60_000;
    if minutes <= 0 || Millis::minutes(minutes) != length {
        return None;
    }
    let time = anchor.map_or(0, |at| i64::from(at.hour()) * 60 + i64::from(at.minute()));
    let hour = time % minutes / 60;
    let minute = time % minutes % 60;
    let weekday = anchor.map_or(1, |at| at.weekday().to_sunday_zero_offset());
    Some(match (minutes, time % minutes) {
        (10_080, 0) if weekday == 1 => "weekly".into(),
        (10_080, _) => format!("{minute} {hour} * * {weekday}"),
        _ if DAY_MINUTES % minutes != 0 => return None,
        (DAY_MINUTES, 0) => "daily".into(),
        (DAY_MINUTES, _) => format!("{minute} {hour} * * *"),
        (60, 0) => "hourly".into(),
        (60, _) => format!("{minute} * * * *"),
        (_, 0) => format!("every {length}"),
        _ if minutes % 60 == 0 => format!("{minute} {hour}-23/{} * * *", minutes / 60),
        _ if 60 % minutes == 0 => format!("{minute}-59/{minutes} * * * *"),
        _ => return None,
    })
}
