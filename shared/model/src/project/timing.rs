//! When a pipeline's periods fall and open.

use jiff::civil::Weekday;
use sha2::{Digest, Sha256};

use super::{
    problem::{Mistake, Problems},
    values::{Fields, Read},
    yaml::Node,
};
use crate::{
    Calendar, Instant, Millis, Schedule,
    calendar::{parse_date, parse_weekday},
};

pub(super) struct Timing {
    pub schedule: Schedule,
    pub start_after: Millis,
    pub since: Option<Instant>,
}

pub(super) fn read(fields: &Fields<'_>, name: &str, problems: &mut Problems) -> Option<Timing> {
    let schedule = read_schedule(fields, problems);
    let delay = fields.read("start_after", problems, Node::duration).unwrap_or_default();
    let spread = fields.read("spread", problems, Node::duration).unwrap_or_default();
    let schedule = leave_out_days(schedule, fields, problems)?;
    let since = fields.read("since", problems, |node, what| since(node, what, &schedule));
    Some(Timing { schedule, start_after: delay + offset(name, spread), since })
}

/// The rule and the zone are tried apart, so that a mistake in one does not hide the other.
fn read_schedule(fields: &Fields<'_>, problems: &mut Problems) -> Option<Schedule> {
    let zone = fields.read("timezone", problems, |node, what| {
        let zone = node.text(what)?;
        Schedule::parse("daily", zone)
            .map(|_| zone)
            .map_err(|error| Mistake::in_value(node.at, error))
    });
    let schedule = fields.read("schedule", problems, |node, what| {
        Schedule::parse(node.text(what)?, zone.unwrap_or("UTC"))
            .map_err(|error| Mistake::in_value(node.at, error))
    });
    schedule.filter(|_| zone.is_some() || fields.get("timezone").is_none())
}

fn leave_out_days(
    mut schedule: Option<Schedule>,
    fields: &Fields<'_>,
    problems: &mut Problems,
) -> Option<Schedule> {
    if let Some(node) = fields.get("weekdays") {
        let read: Vec<_> = node.items().iter().map(|item| problems.ok(weekdays(item))).collect();
        let days = read.into_iter().collect::<Option<Vec<_>>>();
        let limited = schedule.zip(days).map(|(schedule, days)| schedule.only_on(&days.concat()));
        schedule = limited.and_then(|result| {
            problems.ok(result.map_err(|error| Mistake::in_value(node.at, error)))
        });
    }
    if let Some(node) = fields.get("holidays") {
        let date = |item: &Node| {
            parse_date(item.text("a holiday")?).map_err(|error| Mistake::in_value(item.at, error))
        };
        let dates: Vec<_> =
            node.items().iter().filter_map(|item| problems.ok(date(item))).collect();
        schedule = problems
            .ok(schedule?.except_on(&dates).map_err(|error| Mistake::in_value(node.at, error)));
    }
    schedule
}

/// `mon`, `mon-fri` or `mon, wed`. A range may run over the weekend, as `sun-thu` does.
fn weekdays(item: &Node) -> Read<Vec<Weekday>> {
    let day = |text| parse_weekday(text).map_err(|error| Mistake::in_value(item.at, error));
    let mut days = Vec::new();
    for part in item.text("a weekday")?.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        days.extend(first.cycle_forward().take_while(|day| *day != last).chain([last]));
    }
    Ok(days)
}

/// The start of the first period that starts at or after the stated time.
fn since(node: &Node, what: &str, schedule: &Schedule) -> Read<Instant> {
    let text = node.text(what)?.trim();
    // `today` would mean another day at each `apply`.
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(node.expected(what, "a date such as `2026-06-01`"));
    }
    let calendar = Calendar::new(schedule.clone());
    // The time only dates the example in an error.
    let example = Instant(1_780_358_400_000);
    let (from, _) =
        calendar.parse_span(text, example).map_err(|error| Mistake::new(node.at, error))?;
    let period = calendar.first_ending_after(from);
    Ok(if period.start < from { calendar.next(period).start } else { period.start })
}

/// Whole seconds below `spread`. A change here would move every spread pipeline.
fn offset(name: &str, spread: Millis) -> Millis {
    let hash =
        Sha256::digest(name).iter().take(7).fold(0, |hash, byte| hash << 8 | i64::from(*byte));
    Millis::seconds(hash % ((spread.0 - 1).max(0) / 1000 + 1))
}
