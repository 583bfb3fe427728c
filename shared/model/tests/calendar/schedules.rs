use tidegate_model::{
    Calendar, Job, Kind, Match, Millis, Moment, Pipeline, Schedule,
    calendar::{parse_date, parse_weekday},
};

use super::*;

#[test]
fn a_fixed_time_in_a_skipped_hour_fires_once_at_the_end_of_the_gap() {
    let nightly = calendar("30 2 * * *", NY);
    assert_eq!(starting_in(&nightly, "2026-03-08"), ["2026-03-08T03:00-04:00"]);
    assert_eq!(period(&nightly, "2026-03-08T02:30").start, at("2026-03-08T07:00Z"));
    assert_eq!(
        starting_in(&calendar("30 2,14 * * *", NY), "2026-03-08"),
        ["2026-03-08T03:00-04:00", "2026-03-08T14:30-04:00"]
    );
}

#[test]
fn a_fixed_time_in_a_repeated_hour_fires_only_the_first_time() {
    let nightly = calendar("30 1 * * *", NY);
    assert_eq!(starting_in(&nightly, "2026-11-01"), ["2026-11-01T01:30-04:00"]);
    assert_eq!(period(&nightly, "2026-11-01T01:30").start, at("2026-11-01T05:30Z"));
}

#[test]
fn short_periods_follow_real_time_and_long_ones_the_clock() {
    for (rule, spring, autumn) in [
        ("hourly", 23, 25),
        ("30 * * * *", 23, 25),
        ("every 15m", 92, 100),
        ("every 2h", 12, 12),
        ("every 6h", 4, 4),
    ] {
        let count = |day| starting_in(&calendar(rule, NY), day).len();
        assert_eq!((count("2026-03-08"), count("2026-11-01")), (spring, autumn), "{rule}");
    }
}

#[test]
fn a_day_needs_as_many_hours_as_it_has() {
    let hourly = calendar("hourly", NY);
    let daily = calendar("daily", NY);
    assert_eq!(hourly.inputs(period(&daily, "2026-03-08"), Match::Covering).len(), 23);
    assert_eq!(hourly.inputs(period(&daily, "2026-11-01"), Match::Covering).len(), 25);
}

#[test]
fn latest_takes_that_mornings_run_on_a_short_day() {
    let a = calendar("0 1 * * *", NY);
    let b = calendar("0 4 * * *", NY);
    let inputs = a.inputs(b.last_ended_by(at("2026-03-08T04:00-04:00")), Match::Latest);
    assert_eq!(Vec::from_iter(inputs.iter().map(|p| p.end)), [at("2026-03-08T01:00-05:00")]);
}

#[test]
fn inputs_across_zones_cadences_and_gaps() {
    let utc = calendar("daily", "UTC");
    let berlin = calendar("daily", BERLIN);
    let day = period(&berlin, "2026-06-07");
    assert_eq!(names(&utc, utc.inputs(day, Match::Covering)), ["2026-06-06", "2026-06-07"]);
    assert_eq!(names(&utc, utc.inputs(day, Match::Latest)), ["2026-06-06"]);
    let monthly = calendar("monthly", BERLIN);
    assert_eq!(names(&monthly, monthly.inputs(day, Match::Latest)), ["2026-05-01"]);
    assert_eq!(names(&monthly, monthly.inputs(day, Match::Covering)), ["2026-06-01"]);
    let workdays = Calendar::new(weekdays("daily", BERLIN));
    assert_eq!(names(&workdays, workdays.inputs(day, Match::Covering)), ["2026-06-05"]);
}

#[test]
fn a_late_start_keeps_the_periods_name_and_moves_its_deadline() {
    let pipeline = Pipeline {
        name: "sales".into(),
        schedule: schedule("daily", "UTC"),
        start_after: Millis::hours(30),
        since: None,
        overlap: true,
        catch_up: Default::default(),
        stuck_after: None,
        manual: false,
        owner: None,
        renamed_from: Vec::new(),
        bundles: None,
        jobs: vec![Job::new("load", Kind::Run("true".into()))],
        baselines: Vec::new(),
        business_holidays: Default::default(),
        business_start: None,
        params: Default::default(),
    };
    let daily = Calendar::new(pipeline.schedule.clone());
    let first = period(&daily, "2026-06-01");
    assert_eq!(pipeline.opens(first), at("2026-06-03T06:00Z"));
    let six = Moment::LocalTime(Millis::hours(6));
    assert_eq!(pipeline.when(six, &daily, first), at("2026-06-04T06:00Z"));
}

#[test]
fn a_period_has_ended_from_its_end_on() {
    let hourly = calendar("hourly", "UTC");
    let ended = |now| hourly.last_ended_by(at(now)).end;
    assert_eq!(ended("2026-06-01T09:59:58Z"), at("2026-06-01T09:00Z"));
    assert_eq!(ended("2026-06-01T10:00Z"), at("2026-06-01T10:00Z"));
    assert_eq!(ended("2026-06-01T10:03Z"), at("2026-06-01T10:00Z"));
}

#[test]
fn odd_days_of_real_zones() {
    assert_eq!(
        starting_in(&calendar("daily", "Pacific/Apia"), "2011-12")[28..],
        ["2011-12-29", "2011-12-31"]
    );
    let no_midnight = period(&calendar("daily", "America/Sao_Paulo"), "2018-11-04");
    assert_eq!(no_midnight.start, at("2018-11-04T01:00-02:00"));
    // British Columbia stopped putting its clocks back; older zone files do not know.
    assert_eq!(starting_in(&calendar("hourly", "America/Vancouver"), "2026-11-01").len(), 24);
}

#[test]
fn local_times_skip_gaps_and_do_not_repeat() {
    let ny = calendar("daily", NY);
    let after = |from, minutes| ny.local_time_after(at(from), Millis::minutes(minutes));
    assert_eq!(after("2026-03-08T00:00-05:00", 150), at("2026-03-08T07:00Z"));
    assert_eq!(after("2026-11-01T00:00-04:00", 90), at("2026-11-01T01:30-04:00"));
    assert_eq!(after("2026-11-01T01:10-05:00", 90), at("2026-11-02T01:30-05:00"));
    assert_eq!(ny.local(at("2026-06-01T12:00Z")), "2026-06-01T08:00:00-04:00");
    assert_eq!(ny.clock(at("2026-06-01T12:00Z")), "08:00");
}

#[test]
fn days_left_out_do_not_stretch_the_others() {
    let holiday = parse_date("2026-06-08").unwrap();
    let days = Calendar::new(weekdays("daily", BERLIN).except_on(&[holiday]).unwrap());
    let friday = period(&days, "2026-06-05");
    assert_eq!(friday.end - friday.start, Millis::days(1));
    assert_eq!(days.name(days.next(friday)), "2026-06-09");
    assert_eq!(days.name(days.back(days.next(friday), 2)), "2026-06-04");
    assert_says(schedule("weekly", NY).except_on(&[holiday]).unwrap_err(), "cannot be left out");
    assert_says(schedule("daily", NY).only_on(&[]).unwrap_err(), "no weekday");
    assert_eq!(parse_weekday("Tues").unwrap(), jiff::civil::Weekday::Tuesday);
    assert!(parse_weekday("1").is_err() && parse_weekday("t").is_err());
}

#[test]
fn spellings_of_one_schedule_are_equal() {
    for (typed, plain) in [
        ("Daily", "daily"),
        ("@daily", "daily"),
        ("every 60 minutes", "hourly"),
        ("Every PT15M", "every 15m"),
        (" 0  6 * * mon ", "0 6 * * MON"),
    ] {
        assert_eq!(schedule(typed, "europe/berlin"), schedule(plain, BERLIN));
    }
    assert_eq!(schedule("daily", "europe/berlin").to_string(), "daily (Europe/Berlin)");
    let sundays = |rule| starting_in(&calendar(rule, "utc"), "2026-06");
    assert_eq!(sundays("0 0 * * 0"), sundays("0 0 * * 7"));
    assert_eq!(sundays("0 0 * * 7")[0], "2026-06-07T00:00+00:00");
}

#[test]
fn bad_schedules_are_refused_with_the_cause() {
    for (rule, says) in [
        ("0 10 1-7 * 1", "`0 10 * * MON#1`"),
        ("0 10 15 * FRI", "ambiguous"),
        ("0 0 30 2 *", "never fires"),
        ("61 * * * *", "not a valid cron rule"),
        ("*/0 * * * *", "not a valid cron rule"),
        ("0 0 6 * * *", "five fields"),
        ("every 7m", "does not divide a day"),
        ("every 1.5s", "whole number of seconds"),
        ("every 0s", "too short"),
        ("every 15", "no unit"),
        ("every 1M", "minutes or months"),
        ("15m", "`every 15m`"),
        ("dayly", "`daily`"),
    ] {
        assert_says(Schedule::parse(rule, "UTC").unwrap_err(), says);
    }
    for (zone, says) in [
        ("Europe/Berln", "`Europe/Berlin`"),
        ("new york", "`America/New_York`"),
        ("PST", "IANA"),
        ("+02:00", "IANA"),
        ("Etc/Unknown", "IANA"),
    ] {
        let error = Schedule::parse("daily", zone).unwrap_err();
        assert_says(error, says);
    }
}

#[test]
fn mean_periods() {
    let mean = |rule| schedule(rule, NY).mean_period();
    assert_eq!(mean("0 6,18 * * *"), Millis::hours(12));
    assert_eq!(mean("0 6 * * MON"), Millis::days(7));
    assert_eq!(mean("0 6 * * 1-5"), weekdays("daily", NY).mean_period());
    assert_eq!(mean("monthly").rounded().to_string(), "30d10h");
}

#[test]
fn tiling() {
    let plain = |text: &str| {
        let (rule, zone) = text.split_once(" in ").unwrap_or((text, BERLIN));
        rule.strip_prefix("weekday ").map_or_else(|| schedule(rule, zone), |r| weekdays(r, zone))
    };
    for (upstream, dependant, tiles) in [
        ("0 6 * * 1-5", "0 6 * * 1-5", true),
        ("hourly", "daily", true),
        ("daily", "hourly", false),
        ("daily", "monthly", true),
        ("weekly", "monthly", false),
        ("every 40m", "hourly", false),
        ("hourly in UTC", "daily", true),
        ("hourly in UTC", "daily in Asia/Kolkata", false),
        ("hourly in UTC", "daily in Australia/Lord_Howe", false),
        ("every 2h in UTC", "daily", false),
        ("daily in UTC", "daily in Europe/London", false),
        ("daily in Europe/Paris", "daily", true),
        ("daily", "weekday daily", true),
        ("weekday hourly", "weekday daily", true),
        ("weekday hourly in UTC", "weekday daily", false),
        ("weekday daily", "daily", false),
        ("weekday daily", "monthly", false),
        ("0 * * * *", "daily", true),
        ("30 * * * *", "30 2 * * *", false),
        ("0 1 * * *", "0 4 * * *", false),
        ("0 0 * * MON", "weekly", true),
        ("monthly", "quarterly", true),
        ("quarterly", "monthly", false),
    ] {
        assert_eq!(
            plain(dependant).is_tiled_by(&plain(upstream)),
            tiles,
            "{upstream}, {dependant}"
        );
    }
    let closed = plain("daily").except_on(&[parse_date("2026-12-25").unwrap()]).unwrap();
    assert!(closed.is_tiled_by(&plain("daily")) && !plain("daily").is_tiled_by(&closed));
}

#[test]
fn the_stored_form_is_readable() {
    let days = weekdays("Daily", BERLIN).except_on(&[parse_date("20261225").unwrap()]).unwrap();
    let json = r#"{"rule":"daily","zone":"Europe/Berlin","only_on":["mon","tue","wed","thu","fri"],"except_on":["2026-12-25"]}"#;
    assert_eq!(serde_json::to_string(&days).unwrap(), json);
    assert_eq!(serde_json::from_str::<Schedule>(json).unwrap(), days);
}
