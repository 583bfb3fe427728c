use super::*;

fn between(calendar: &Calendar, from: &str, to: &str) -> Vec<String> {
    names(calendar, calendar.overlapping(at(from), at(to)))
}

#[test]
fn a_cron_that_moves_does_not_run_twice() {
    let moved = calendar("15 1 * * *", "UTC").cut_over(schedule("15 2 * * *", "UTC"), None, now());
    assert_eq!(
        between(&moved, "2026-06-15T00:00Z", "2026-06-17T00:00Z"),
        ["2026-06-14T01:15+00:00", "2026-06-15T01:15+00:00", "2026-06-16T02:15+00:00"]
    );
    let bridge = Period { start: at("2026-06-15T01:15Z"), end: at("2026-06-16T02:15Z") };
    assert_eq!(moved.bridge(), Some(bridge));
}

#[test]
fn hourly_becomes_daily() {
    let daily = calendar("hourly", "UTC").cut_over(schedule("daily", "UTC"), None, now());
    assert_eq!(
        between(&daily, "2026-06-15T11:00Z", "2026-06-17T00:00Z"),
        ["2026-06-15T11:00+00:00", "2026-06-15T12:00+00:00", "2026-06-16"]
    );
    assert_says(daily.parse_period("2026-06-15", now()).unwrap_err(), "more than one period");
}

#[test]
fn periods_that_were_opened_early_are_kept() {
    let keep_until = Some(at("2026-06-18T00:00Z"));
    let hourly = calendar("daily", "UTC").cut_over(schedule("hourly", "UTC"), keep_until, now());
    assert_eq!(
        between(&hourly, "2026-06-17T00:00Z", "2026-06-18T02:00Z"),
        ["2026-06-17", "2026-06-18", "2026-06-18T01:00+00:00"]
    );
}

#[test]
fn a_change_that_is_rolled_back_leaves_the_periods_as_they_were() {
    let daily = calendar("daily", NY);
    assert_eq!(daily.cut_over(schedule("Daily", NY), None, now()), daily);
    let monthly = daily.cut_over(schedule("monthly", NY), None, now());
    let back = monthly.cut_over(schedule("daily", NY), None, now());
    assert_eq!(starting_in(&back, "2026-06"), starting_in(&daily, "2026-06"));
}

#[test]
fn a_date_that_a_change_of_zone_repeats_names_one_period() {
    let early = at("2026-06-15T02:00Z");
    let moved = calendar("daily", "UTC").cut_over(schedule("daily", NY), None, early);
    assert_eq!(
        between(&moved, "2026-06-15T00:00Z", "2026-06-17T00:00Z"),
        ["2026-06-15", "2026-06-15T00:00-04:00", "2026-06-16"]
    );
}

#[test]
fn a_change_on_a_day_off_makes_a_period_only_if_the_new_schedule_has_one() {
    let workdays = Calendar::new(weekdays("daily", "UTC"));
    let saturday = at("2026-06-06T12:00Z");
    let weekend = |to| {
        let changed = workdays.cut_over(to, None, saturday);
        between(&changed, "2026-06-06T00:00Z", "2026-06-08T00:00Z")
    };
    assert_eq!(weekend(schedule("daily", "UTC")), ["2026-06-06", "2026-06-07"]);
    assert_eq!(weekend(weekdays("hourly", "UTC")), [""; 0]);
}
