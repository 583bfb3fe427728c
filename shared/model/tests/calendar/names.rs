use super::*;

#[test]
fn a_name_may_leave_out_what_is_not_needed() {
    for (rule, typed, name) in [
        ("daily", "20260601", "2026-06-01"),
        ("daily", " 2026/6/1 ", "2026-06-01"),
        ("daily", "2026-06-01T04:00:00.000Z", "2026-06-01"),
        ("daily", "2026-06-01 00:00:00", "2026-06-01"),
        ("daily", "2026-06-01 06:00:00 +0200", "2026-06-01"),
        ("daily", "2026-06-01T00:00-04:00[America/New_York]", "2026-06-01"),
        ("daily", "Today", "2026-06-15"),
        ("daily", "yesterday", "2026-06-14"),
        ("monthly", "2026-06", "2026-06-01"),
        ("hourly", "2026-06-01T14", "2026-06-01T14:00-04:00"),
        ("hourly", "2026-06-01 9:00", "2026-06-01T09:00-04:00"),
        ("hourly", "20260601T180000Z", "2026-06-01T14:00-04:00"),
        ("15 6 * * *", "2026-06-01", "2026-06-01T06:15-04:00"),
        ("every 10s", "2026-06-01T00:00:10", "2026-06-01T00:00:10-04:00"),
    ] {
        let calendar = calendar(rule, NY);
        assert_eq!(calendar.name(period(&calendar, typed)), name, "{typed}");
    }
}

#[test]
fn what_could_be_misread_is_refused() {
    for (rule, typed, says) in [
        ("hourly", "2026-11-01T01:00", "`2026-11-01T01:00-04:00` or `2026-11-01T01:00-05:00`"),
        ("hourly", "2026-11-01T01", "`2026-11-01T01:00-04:00` or `2026-11-01T01:00-05:00`"),
        ("hourly", "2026-03-08T02:00", "`2026-03-08T01:00-05:00` and `2026-03-08T03:00-04:00`"),
        ("hourly", "2026-06-01", "more than one period"),
        ("daily", "2026-06", "more than one period"),
        ("daily", "01/06/2026", "ambiguous"),
        ("daily", "26-06-01", "ambiguous"),
        ("daily", "2026-06-01T00:00Z", "`2026-05-31` and `2026-06-01`"),
        ("weekly", "2026-06-03", "`2026-06-01` and `2026-06-08`"),
        ("daily", "2026-02-30", "not a date that exists"),
        ("daily", "1969-12-31", "1970 to 2999"),
        ("daily", "3000-01-01", "1970 to 2999"),
        ("daily", "2026-06-01T00:00 EST", "no valid offset"),
        ("daily", "1780272000", "like `2026-06-14`"),
        ("daily", "", "not a date"),
    ] {
        assert_says(calendar(rule, NY).parse_period(typed, now()).unwrap_err(), says);
    }
}

#[test]
fn a_span_is_the_stretch_that_was_typed() {
    for (rule, typed, from, to) in [
        ("hourly", "2026-06-01", "2026-06-01T00:00Z", "2026-06-02T00:00Z"),
        ("monthly", "2026-06-01", "2026-06-01T00:00Z", "2026-06-02T00:00Z"),
        ("0 6 1 * *", "2026-06", "2026-06-01T00:00Z", "2026-07-01T00:00Z"),
        ("every 6h", "2026-06-01T06:00", "2026-06-01T06:00Z", "2026-06-01T12:00Z"),
        ("every 6h", "2026-06-01T07:00", "2026-06-01T07:00Z", "2026-06-01T07:00Z"),
        ("every 15m", "2026-06-01T07", "2026-06-01T07:00Z", "2026-06-01T08:00Z"),
    ] {
        assert_eq!(calendar(rule, "UTC").parse_span(typed, now()), Ok((at(from), at(to))));
    }
    let repeated = calendar("hourly", NY).parse_span("2026-11-01T01:00", now());
    assert_says(repeated.unwrap_err(), "more than one period");
}
