//! `start_after` and `by` in business days.

use tidegate_model::{Calendar, Instant, Millis, Pipeline};

use crate::{pipeline, refused, valid};

fn read(shared: &str, keys: &str) -> (Pipeline, Calendar) {
    let project = valid(&format!("{shared}\n---\n{}", pipeline("p", keys, "a: {run: x}")));
    let pipeline = Pipeline::clone(&project.pipelines[0]);
    let calendar = Calendar::new(pipeline.schedule.clone());
    (pipeline, calendar)
}

#[test]
fn a_close_opens_and_is_due_on_business_days_less_both_lists_of_holidays() {
    let keys = "schedule: monthly\ntimezone: Europe/Berlin\nbusiness_holidays: 2027-01-04
start_after: {business_days: 3, at: '06:00'}
baselines: {b: {jobs: a, by: {business_days: 5, at: '6pm'}}}";
    let (close, calendar) = read("business_holidays: [2027-01-01]", keys);
    for (month, opens, due) in [
        ("2026-05-01", "2026-06-03T06:00:00+02:00", "2026-06-05T18:00:00+02:00"),
        // August begins on a Saturday.
        ("2026-07-01", "2026-08-05T06:00:00+02:00", "2026-08-07T18:00:00+02:00"),
        ("2026-12-01", "2027-01-07T06:00:00+01:00", "2027-01-11T18:00:00+01:00"),
    ] {
        let period = calendar.parse_period(month, Instant(0)).unwrap();
        assert_eq!(calendar.local(close.opens(period)), opens);
        assert_eq!(calendar.local(close.when(close.baselines[0].by, &calendar, period)), due);
    }
    let stored = serde_json::to_string(&close).unwrap();
    assert_eq!(serde_json::from_str::<Pipeline>(&stored).unwrap(), close);
}

#[test]
fn holidays_are_no_part_of_a_pipeline_that_counts_no_business_days() {
    assert_eq!(
        read("business_holidays: 2027-01-01", "schedule: daily"),
        read("", "schedule: daily")
    );
}

#[test]
fn a_period_is_due_exactly_from_its_opening_and_never_before_its_end() {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..200 {
        let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
        let keys = format!(
            "schedule: {}\ntimezone: {}\nspread: {}\nstart_after: {{business_days: {}, at: '{}'}}",
            pick(&["hourly", "daily", "weekly", "monthly", "0 7 * * *"]),
            pick(&["UTC", "Africa/Cairo", "America/Santiago", "Asia/Tehran", "Pacific/Auckland"]),
            pick(&["0s", "10m"]),
            pick(&["1", "2", "7"]),
            pick(&["00:00", "00:30", "07:00", "23:30"]),
        );
        let (pipeline, calendar) = read("business_holidays: [2026-04-27, 2026-10-30]", &keys);
        for _ in 0..20 {
            let at = Instant(1_767_225_600_000) + Millis::hours(random.i64(0..9_000));
            let period = calendar.first_ending_after(at);
            let opens = pipeline.opens(period);
            assert!(opens >= period.end, "{keys} at {at}");
            assert!(pipeline.due_until(opens) >= period.end, "{keys} at {at}");
            assert!(pipeline.due_until(opens - Millis(1)) < period.end, "{keys} at {at}");
        }
    }
}

#[test]
fn a_wrong_business_time_is_a_mistake() {
    for (keys, words) in [
        ("start_after: {business_days: 0}", "from 1 to 270"),
        ("start_after: {at: '06:00'}", "`business_days` is missing"),
        ("start_after: {business_days: 1, at: '25:00'}", "25:00"),
        ("baselines: {b: {jobs: a, by: {business_days: 3}}}", "needs the time of day"),
        ("business_holidays: [2026-02-30]", "2026-02-30"),
    ] {
        refused(&pipeline("p", &format!("schedule: monthly\n{keys}"), "a: {run: x}"), words);
    }
}

#[test]
fn day_one_is_one_date_whatever_the_time_and_a_deadline_before_the_opening_is_warned_of() {
    let keys = |by: &str| {
        format!(
            "schedule: 0 8 * * *\nstart_after: {{business_days: 1, at: '06:00'}}\nbaselines: {{b: {{jobs: a, by: {by}}}}}"
        )
    };
    let (pipeline, calendar) = read("", &keys("{business_days: 1, at: '12:00'}"));
    let ends_on_monday = calendar.parse_period("2026-05-31", Instant(0)).unwrap();
    let due = pipeline.when(pipeline.baselines[0].by, &calendar, ends_on_monday);
    assert_eq!(pipeline.opens(ends_on_monday).to_string(), "2026-06-02T06:00:00Z");
    assert_eq!(due.to_string(), "2026-06-02T12:00:00Z");
    for (by, warnings) in
        [("{business_days: 1, at: '05:00'}", 1), ("12h", 1), ("'09:00'", 0), ("5d", 0)]
    {
        let parsed = crate::parsed(&crate::pipeline("p", &keys(by), "a: {run: x}"));
        assert_eq!(parsed.warnings.len(), warnings, "{by}");
    }
}
