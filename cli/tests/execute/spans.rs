//! Which periods `run`, `simulate` and `backfill` take.

use crate::*;

fn pipelines(heads: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, head) in heads {
        let file = format!("pipeline: {name}\nschedule: {head}\njobs: {{a: {{external: true}}}}\n");
        sandbox.write(&format!("{name}.yaml"), file);
    }
    sandbox
}

/// The periods taken of each of these pipelines.
fn taken<const N: usize>(sandbox: &Sandbox, span: &[&str], names: [&str; N]) -> [Vec<String>; N] {
    let summary = sandbox.run(&[&["--json", "run", "."], span].concat()).exits(1).json();
    names.map(|name| {
        let jobs = summary["jobs"].as_array().expect("jobs").iter();
        let ours = jobs.filter(|job| job["pipeline"] == name);
        ours.map(|job| job["period"].as_str().unwrap().into()).collect()
    })
}

#[test]
fn a_span_takes_the_periods_wholly_within_it_in_each_zone() {
    let hourly = "hourly\ntimezone: America/New_York";
    let sandbox = pipelines(&[("h", hourly), ("d", "daily\nsince: 2026-02-20"), ("m", "monthly")]);
    let counts = |span: &[&str]| taken(&sandbox, span, ["h", "d", "m"]).map(|it| it.len());
    assert_eq!(counts(&["--period", "2026-03-08"]), [23, 1, 0]);
    assert_eq!(counts(&["--period", "2026-03-01"]), [24, 1, 0]);
    assert_eq!(counts(&["--period", "2026-03-09T13:00"]), [1, 0, 0]);
    assert_eq!(counts(&["--from", "2026-03-07", "--to", "2026-03-09"]), [71, 3, 0]);
    assert_eq!(counts(&["--period", "2026-02"]), [28 * 24, 9, 1]);
}

#[test]
fn with_none_within_it_takes_those_that_start_there() {
    let sandbox = pipelines(&[("m", "monthly")]);
    assert_eq!(taken(&sandbox, &["--period", DAY], ["m"]), [[DAY]]);
    sandbox
        .run(&["run", ".", "--period", "2026-06-02"])
        .exits(1)
        .says("nearest of m is 2026-06-01");
}

#[test]
fn every_command_includes_the_period_that_ends_a_span() {
    for (schedule, from, to, first, last) in [
        ("weekly", "2026-06-01", "2026-06-15", "2026-06-01", "2026-06-15"),
        ("weekly", "2026-06-02", "2026-06-18", "2026-06-08", "2026-06-08"),
        ("weekly", "2026-06", "2026-06", "2026-06-01", "2026-06-22"),
        ("monthly", "2026-03-01", "2026-05-01", "2026-03-01", "2026-05-01"),
        ("quarterly", "2025-10", "2026-04", "2025-10-01", "2026-04-01"),
        ("'30 6 * * *'", "2026-06-01", "2026-06-03", "2026-06-01T06:30", "2026-06-03T06:30"),
        ("daily\nweekdays: mon-fri", "2026-06-06", "2026-06-14", "2026-06-08", "2026-06-12"),
    ] {
        let sandbox = pipelines(&[("p", schedule)]);
        let span = ["--from", from, "--to", to];
        let [periods] = taken(&sandbox, &span, ["p"]);
        let ends = [&periods[0], &periods[periods.len() - 1]];
        assert!(ends[0].starts_with(first) && ends[1].starts_with(last), "{schedule}: {periods:?}");
        let simulated = sandbox.json(&[&["simulate", "."], &span[..]].concat()).to_string();
        assert!(periods.iter().all(|period| simulated.contains(period)), "{simulated}");
        let backfill = sandbox.run(&[&["backfill", "start", "p"], &span[..]].concat()).success();
        backfill.says(&match ends {
            [first, last] if first == last => format!("covers {first}"),
            [first, last] => format!("covers {first} to {last}"),
        });
    }
}

#[test]
fn a_date_that_ends_a_span_is_only_a_day_where_any_pipeline_has_days() {
    let sandbox = pipelines(&[("d", "daily"), ("w", "weekly")]);
    let [days, weeks] = taken(&sandbox, &["--from", DAY, "--to", "2026-06-15"], ["d", "w"]);
    assert_eq!((days.len(), weeks), (15, vec![DAY.to_owned(), "2026-06-08".into()]));
}

#[test]
fn with_no_span_it_takes_the_slowest_pipelines_latest_period() {
    let east = "daily\ntimezone: Asia/Dubai";
    let sandbox = pipelines(&[("h", "hourly"), ("d", "daily\nstart_after: 50h"), ("east", east)]);
    let [hours, days, east] = taken(&sandbox, &[], ["h", "d", "east"]);
    assert_eq!((hours.len(), days.len(), &east), (24, 1, &days));
    assert!(hours.iter().all(|hour| hour.starts_with(&days[0])), "{hours:?}");
    let [yesterday] = taken(&sandbox, &["--period", "yesterday"], ["d"]);
    assert!(days < yesterday, "{days:?} is not before {yesterday:?}");
}

#[test]
fn a_wrong_span_is_refused_with_its_cause() {
    let sandbox = pipelines(&[("h", "hourly\ntimezone: America/New_York")]);
    for (span, code, cause) in [
        (&["--period", "01/06/2026"][..], 1, "01/06/2026"),
        (&["--period", "2026-11-01T01:00"], 1, "2026-11-01T01:00-05:00"),
        (&["--from", "2026-06-02", "--to", DAY], 1, "is before --from"),
        (&["--from", "2001-01-01", "--to", DAY], 1, "limit of 10000 periods"),
        (&["--from", DAY], 2, "--to"),
    ] {
        sandbox.run(&[&["run", "."], span].concat()).exits(code).says(cause);
    }
    sandbox.run(&["apply", "--list"]).exits(1).says("has no pipelines yet");
}

#[test]
fn an_input_outside_the_span_is_named_and_not_run() {
    let sandbox = project(&["a: {run: NOTE, needs: a@-1}"]);
    sandbox.run(RUN).success();
    sandbox
        .run(&["run", ".", "--period", "2026-06-03"])
        .exits(1)
        .says("p.a 2026-06-02 (not run yet)");
    sandbox.run(&["run", ".", "--period", "2026-06-02"]).success();
    assert_eq!(lines(&sandbox, "ran").len(), 2, "3 June was not asked for again");
}
