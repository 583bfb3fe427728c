//! The usual value, on calendars that the scenarios do not have.

use tidegate_analysis::usual::Earlier;
use tidegate_model::{Calendar, Instant, Millis, Period, expect::Bounds};

use crate::project;

/// Of the period that ends at `end`, where `value` gives that of each earlier one.
fn usual(keys: &str, end: &str, value: impl Fn(&Calendar, Period) -> f64) -> Option<f64> {
    let (project, _) = project(&format!("{{pipeline: p, {keys}, jobs: {{a: {{run: x}}}}}}"));
    let calendar = &Calendar::new(project.pipelines[0].schedule.clone());
    let end: Instant = end.parse().unwrap();
    let values = |periods: &[Period]| {
        Ok::<_, ()>(periods.iter().map(|it| Some(value(calendar, *it))).collect())
    };
    let first = calendar.last_ended_by(end - Millis::days(400));
    let bounds = Bounds { min_of_usual: Some(50.0), ..Bounds::default() };
    Earlier { calendar, first, values }.usual(calendar.last_ended_by(end), &bounds).unwrap().value
}

#[test]
fn the_same_hour_is_local_across_a_change_of_the_clocks() {
    let by_hour =
        |calendar: &Calendar, period| 100.0 + calendar.name(period)[11..13].parse::<f64>().unwrap();
    let keys = "schedule: hourly, timezone: Europe/Berlin";
    for end in ["2026-03-30T08:00Z", "2026-10-26T09:00Z"] {
        assert_eq!(usual(keys, end, by_hour), Some(109.0));
    }
}

#[test]
fn the_same_weekday_holds_where_some_days_have_no_period() {
    let is_monday = |period: Period| period.start.0.div_euclid(Millis::days(1).0) % 7 == 4;
    let rows = |_: &Calendar, period| if is_monday(period) { 900.0 } else { 100.0 };
    assert_eq!(usual("schedule: daily, weekdays: mon-fri", "2026-06-02T00:00Z", rows), Some(900.0));
}

#[test]
fn a_monthly_job_takes_its_last_seven() {
    let by_month =
        |calendar: &Calendar, period| 100.0 + calendar.name(period)[5..7].parse::<f64>().unwrap();
    assert_eq!(usual("schedule: monthly", "2026-11-01T00:00Z", by_month), Some(106.0));
}
