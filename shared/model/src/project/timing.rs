//! Reads the keys that say when a pipeline's periods fall and open, and when their deadlines are.

use jiff::civil::{Date, Weekday};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    keys::{Key, OneOrMore, mapping, nested, one_or_more, syntax},
    problem::{At, Problems, Read},
    values::{Duration, Text, Whole},
    yaml::{Node, Value},
};
use crate::{
    Calendar, Instant, Millis, Moment, Schedule,
    calendar::{BusinessTime, parse_date, parse_weekday},
    limits::MAX_BUSINESS_DAYS,
    time::parse_time_of_day,
};

pub(super) struct Timing {
    pub schedule: Schedule,
    pub start_after: Millis,
    pub business_start: Option<BusinessTime>,
    pub since: Option<Instant>,
}

mapping! {
    struct BusinessKeys requires ["business_days": "3"] {
        /// Which business day after the period's end: 1 is the first.
        business_days: Whole<1, MAX_BUSINESS_DAYS>,
        /// The local time on that day. For start_after the default is 00:00.
        at: TimeOfDay,
    }
}

syntax!(TimeOfDay -> Millis, json!({ "type": "string", "examples": ["06:00"] }), |node, what, _| {
    node.at.parsed(parse_time_of_day(&node.text(what)?.trim().to_ascii_lowercase()))
});

/// After a mistake, which has then been reported, the result means nothing.
fn business_time(node: &Node, what: &str, problems: &mut Problems) -> BusinessTime {
    let keys = BusinessKeys::read(node, what, node.at, problems);
    let (day, at) = keys.map(|keys| (keys.business_days.value, keys.at.value)).unwrap_or_default();
    BusinessTime { day: day.unwrap_or(1) as u16, at: at.unwrap_or_default() }
}

syntax!(
    StartAfter -> (Millis, Option<BusinessTime>),
    json!({ "anyOf": [Duration::schema(), nested::<BusinessKeys>()] }),
    |node, what, problems| match node.value {
        Value::Map(_) => Ok((Millis::ZERO, Some(business_time(node, what, problems)))),
        _ => Ok((Duration::read(node, what, problems)?, None)),
    }
);

syntax!(
    Deadline -> Moment,
    json!({ "anyOf": [{ "type": "string", "examples": ["06:00", "6h"] }, nested::<BusinessKeys>()] }),
    |node, what, problems| {
        if matches!(node.value, Value::Map(_)) {
            let time = business_time(node, what, problems);
            // Midnight would be a day earlier than "by the third business day" sounds.
            let mistake = node.at.mistake(format!("{what} needs the time of day"));
            return match node.entry("at").filter(|entry| !entry.value.is_null()) {
                Some(_) => Ok(Moment::Business(time)),
                None => Err(mistake.hint("write, for example, `{business_days: 3, at: \"18:00\"}`")),
            };
        }
        let text = node.text(what)?.trim().to_ascii_lowercase();
        if text.contains(':') || text.ends_with("am") || text.ends_with("pm") {
            return TimeOfDay::read(node, what, problems).map(Moment::LocalTime);
        }
        Duration::read(node, what, problems).map(Moment::AfterEnd).map_err(|mistake| {
            mistake.hint("write a local time such as `\"06:00\"`, or a duration from the period's end such as `6h`")
        })
    }
);

syntax!(
    ScheduleRule -> String,
    json!({
        "type": "string",
        "examples": ["hourly", "daily", "weekly", "monthly", "every 15m", "30 2 * * *"],
    }),
    Text::read
);

syntax!(TimeZone -> String, Text::schema(), |node, what, _| {
    let zone = node.text(what)?;
    node.at.parsed(Schedule::parse("daily", zone))?;
    Ok(zone.into())
});

syntax!(Weekdays -> Vec<Weekday>, one_or_more(Text::schema()), |node, _, problems| {
    let days: Vec<_> = node.items().iter().map(weekdays).collect();
    days.iter().filter_map(|item| item.clone().err()).for_each(|mistake| problems.error(mistake));
    Ok(days.into_iter().collect::<Read<Vec<_>>>()?.concat())
});

syntax!(Holiday -> Date, json!({ "type": ["string", "integer"] }), |node, what, _| {
    node.at.parsed(parse_date(node.text(what)?))
});

syntax!(Since -> String, Holiday::schema(), |node, what, _| {
    // `today` would mean another day at each `apply`.
    match node.text(what)?.trim() {
        text if text.starts_with(|c: char| c.is_ascii_digit()) => Ok(text.into()),
        _ => Err(node.expected(what, "a date such as `2026-06-01`")),
    }
});

/// `None` after a mistake. A wrong zone does not hide a wrong rule.
pub(super) fn schedule(
    rule: Key<ScheduleRule>,
    zone: Key<TimeZone>,
    weekdays: Key<Weekdays>,
    holidays: Key<OneOrMore<Holiday>>,
    problems: &mut Problems,
) -> Option<Schedule> {
    let mut checked = |result, at: At| problems.ok(at.parsed(result));
    let parsed = Schedule::parse(&rule.value?, zone.value.as_deref().unwrap_or("UTC"));
    let mut schedule = checked(parsed, rule.at?)?;
    if zone.at.is_some() && zone.value.is_none() {
        return None;
    }
    if let Some(at) = weekdays.at {
        schedule = checked(schedule.only_on(&weekdays.value?), at)?;
    }
    if let Some(at) = holidays.at {
        schedule = checked(schedule.except_on(&Vec::from_iter(holidays.items())), at)?;
    }
    Some(schedule)
}

/// `mon`, `mon-fri` or `mon, wed`. A range may run over the weekend, as `sun-thu` does.
fn weekdays(item: &Node) -> Read<Vec<Weekday>> {
    let mut days = Vec::new();
    for part in item.text("a weekday")?.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let first = item.at.parsed(parse_weekday(first))?;
        let last = item.at.parsed(parse_weekday(last))?;
        days.extend(first.cycle_forward().take_while(|day| *day != last).chain([last]));
    }
    Ok(days)
}

/// The start of the first period that starts at or after the stated time.
pub(super) fn since(text: &str, at: At, schedule: &Schedule) -> Read<Instant> {
    let calendar = Calendar::new(schedule.clone());
    // This time is used only for the example period in an error message.
    let example = Instant(1_780_358_400_000);
    let (from, _) = calendar.parse_span(text, example).map_err(|error| at.mistake(error))?;
    Ok(calendar.first_starting_from(from).start)
}

/// Whole seconds below `spread`. Changing the hash would move every pipeline that uses `spread`.
pub(super) fn offset(name: &str, spread: Millis) -> Millis {
    let hash =
        Sha256::digest(name).iter().take(7).fold(0, |hash, byte| hash << 8 | i64::from(*byte));
    Millis::seconds(hash % ((spread.0 - 1).max(0) / 1000 + 1))
}
