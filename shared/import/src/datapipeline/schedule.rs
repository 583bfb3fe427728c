//! Translates a `Schedule` object into a schedule.

use jiff::{Span, civil::DateTime, tz::Offset};
use tidegate_model::{Calendar, Instant, Millis, Schedule};

use super::{
    definition::{Definition, Object},
    expression::Expander,
};
use crate::{
    draft::Pipeline,
    interval,
    place::{Place, Result},
    shell::Bound,
};

/// A field's text, if it can be resolved, and its place.
pub fn setting(
    definition: &Definition,
    object: &Object,
    key: &str,
) -> Option<(Option<String>, Place)> {
    let field = definition.field(object, key).first()?;
    Some((Expander::constant(definition, object, field), field.place.clone()))
}

fn schedule_type(definition: &Definition, activity: &Object) -> String {
    setting(definition, activity, "scheduleType")
        .and_then(|(text, _)| text)
        .unwrap_or_default()
        .to_lowercase()
}

/// A time series runs when its interval has ended. Every other kind runs as its interval starts,
/// which in Tidegate is the end of a period.
pub fn scheduled_start(definition: &Definition, activity: &Object) -> Bound {
    if ["cron", "ondemand"].contains(&&*schedule_type(definition, activity)) {
        Bound::End
    } else {
        Bound::Start
    }
}

/// `90 minutes`, `1 Day`.
pub fn length(text: &str) -> Option<Millis> {
    text.parse().ok().filter(|length| *length > Millis::ZERO)
}

/// Sets the schedule that `activities` share.
pub fn apply(
    definition: &Definition,
    activities: &[&Object],
    pipeline: &mut Pipeline,
) -> Result<()> {
    let limits: Vec<_> = activities
        .iter()
        .map(|activity| setting(definition, activity, "maxActiveInstances"))
        .collect();
    let is_serial =
        limits.iter().all(|limit| matches!(limit, Some((Some(count), _)) if count == "1"));
    for (_, place) in limits.into_iter().flatten() {
        if is_serial {
            pipeline.serial.get_or_insert(place);
        } else {
            let message = "`maxActiveInstances` was left out: runs either overlap or do not";
            pipeline.notes.push(place.note(message));
        }
    }
    let schedules = definition.references(activities[0], "schedule")?;
    if let Some((schedule, _)) =
        schedules.first().filter(|_| schedule_type(definition, activities[0]) != "ondemand")
        && let Err(cause) =
            repeat(definition, schedule, scheduled_start(definition, activities[0]), pipeline)
    {
        pipeline.note_untranslated_schedule(&schedule.place, &cause);
    }
    Ok(())
}

fn repeat(
    definition: &Definition,
    schedule: &Object,
    first: Bound,
    pipeline: &mut Pipeline,
) -> Result<(), String> {
    let text = |key: &str| match setting(definition, schedule, key) {
        Some((None, _)) => Err(format!("its `{key}` has no value; give one with `--parameter`")),
        found => Ok(found.and_then(|(text, _)| text)),
    };
    let period = text("period")?.ok_or("it has no `period`")?;
    let start = text("startDateTime")?.map(|text| text.trim_end_matches('Z').parse::<DateTime>());
    let start = start.transpose().map_err(|_| "its `startDateTime` is not a time")?;
    let rule = rule(&period, start)
        .ok_or_else(|| format!("no schedule repeats every {period} from its start"))?;
    let calendar = Calendar::new(Schedule::parse(&rule, "UTC").map_err(|error| error.to_string())?);
    pipeline.schedule = rule;
    let start = start.and_then(|start| Offset::UTC.to_timestamp(start).ok()).map(Instant::from);
    let period = |start| {
        if first == Bound::Start {
            calendar.first_ending_after(start)
        } else {
            calendar.last_ended_by(start)
        }
    };
    pipeline.since = start.filter(|start| start.0 > 0).map(|start| calendar.name(period(start)));
    let end = ["occurrences", "endDateTime"]
        .into_iter()
        .find_map(|key| Some((key, setting(definition, schedule, key)?.1)));
    pipeline.manual = end.is_some();
    match end {
        Some((key, place)) => {
            pipeline.notes.push(place.note(format!(
                "`{}` is `manual`, because `{key}` ends its schedule",
                pipeline.name
            )))
        }
        None if start.is_none() => pipeline.notes.push(
            schedule
                .place
                .note("the schedule counted from its activation, and now counts from midnight UTC"),
        ),
        None => {}
    }
    Ok(())
}

fn rule(period: &str, start: Option<DateTime>) -> Option<String> {
    if let Some(length) = length(period) {
        return interval::schedule(length, start);
    }
    let span: Span = period.trim().to_lowercase().parse().ok()?;
    let count = i64::from(span.get_months());
    if count <= 0 || span.fieldwise() != Span::new().months(count) {
        return None;
    }
    let (minute, hour, day, month) =
        start.map_or((0, 0, 1, 1), |at| (at.minute(), at.hour(), at.day(), at.month()));
    match (count, minute, hour, day) {
        (1, 0, 0, 1) => Some("monthly".into()),
        // Cron would skip the months that lack the day.
        (.., 29..) => None,
        (1, ..) => Some(format!("{minute} {hour} {day} * *")),
        _ => (12 % count == 0).then(|| {
            format!("{minute} {hour} {day} {}-12/{count} *", (i64::from(month) - 1) % count + 1)
        }),
    }
}
