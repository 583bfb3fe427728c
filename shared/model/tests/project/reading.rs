//! Keys and values, in every spelling.

use serde_json::json;
use tidegate_model::{Baseline, CatchUp, Job, JobIx, Kind, Millis, Moment, Pool};

use crate::{daily, job, needs, parse, parsed, pipeline, refused, valid};

const SAMPLE: &str = include_str!("sample.yaml");

fn with(keys: &str) -> String {
    pipeline("p", keys, "a: {run: x}")
}

#[test]
fn every_key_reaches_the_definition() {
    let project = valid(SAMPLE);
    assert_eq!(project.pools["warehouse"], Pool { slots: 2, starts_per_second: Some(1) });
    assert_eq!(project.pools["default"].slots, 4);
    assert_eq!(project.settings.retention, Millis::days(90));
    let sales = &project.pipelines[0];
    assert_eq!(
        sales.schedule.to_string(),
        "daily on mon, tue, wed, thu, fri except 1 date (Europe/Berlin)"
    );
    assert_eq!(sales.since, "2026-05-31T22:00:00Z".parse().ok());
    assert_eq!(
        (sales.start_after, sales.overlap, sales.catch_up),
        (Millis::minutes(30), false, CatchUp::Latest)
    );
    assert_eq!(sales.owner.as_deref(), Some("finance"));
    let extract = Job {
        estimate: Some(Millis::minutes(10)),
        retries: 2,
        retry_delay: Millis::seconds(30),
        timeout: Millis::hours(1),
        renamed_from: vec!["pull".into()],
        ..Job::new("extract", Kind::Run("./extract.sh\necho \"done: é\"\n".into()))
    };
    assert_eq!(sales.jobs[0], extract);
    assert_eq!(sales.jobs[1], Job::new("vendor_file", Kind::External { binding: None }));
    let body = json!({"model": "churn", "sizes": [1, 2.5]});
    assert_eq!(
        job(&project, "score[us]").kind,
        Kind::Message { body: body.into(), queue: Some("scoring".into()) }
    );
    assert!(job(&project, "score[us]").safe_to_duplicate && job(&project, "tidy").always);
    assert_eq!(job(&project, "load").uses, [("warehouse".into(), 2)]);
    let morning = Baseline {
        name: "morning".into(),
        jobs: [2, 3, 6].map(JobIx).into(),
        by: Moment::LocalTime(Millis::hours(6)),
        margin: Millis::minutes(30),
        priority: 7,
        owner: Some("bi".into()),
    };
    assert_eq!(sales.baselines, [morning]);
}

#[test]
fn defaults_are_the_documented_ones() {
    let project = valid(&(daily("a: {run: x}") + "baselines: {b: {jobs: a, by: 2h}}"));
    let p = &project.pipelines[0];
    assert_eq!((p.start_after, p.since, p.overlap, p.manual), (Millis::ZERO, None, true, false));
    assert_eq!((p.catch_up, p.schedule.zone_name()), (CatchUp::All, "UTC"));
    assert_eq!(p.jobs, [Job::new("a", Kind::Run("x".into()))]);
    let b = &p.baselines[0];
    assert_eq!((b.by, b.margin, b.priority), (Moment::AfterEnd(Millis::hours(2)), Millis::ZERO, 1));
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let windows = SAMPLE.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let variants: [Vec<u8>; 6] = [
        windows.clone().into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        SAMPLE.replace('\n', "\r").into(),
        format!("%YAML 1.2\n--- # first\n{SAMPLE}...\n---\n").into(),
    ];
    for bytes in variants {
        assert_eq!(parse(&[("p.yaml", &bytes)]).unwrap().project, valid(SAMPLE));
    }
}

#[test]
fn spellings_make_no_difference() {
    for (usual, other) in [
        ("schedule: daily", "schedule: Daily"),
        ("schedule: daily", "schedule: '@daily'"),
        ("schedule: daily", "schedule: @daily # at midnight"),
        ("Europe/Berlin", "europe/berlin"),
        ("mon-fri", "[Monday, tue-thu, FRI]"),
        ("mon-fri", "mon, tue, wed, thu, fri"),
        ("timeout: 1h", "timeout: 60 minutes"),
        ("start_after: 30m", "start_after: PT30M"),
        ("start_after: 30m", "start_after: 0.5h"),
        ("since: 2026-06-01", "since: 2026-05-31T22:00:00Z"),
        ("overlap: false", "overlap: No"),
        ("catch_up: latest", "catch_up: LATEST"),
        ("retries: 2", "retries: '2'"),
        ("by: \"06:00\"", "by: 6:00"),
        ("by: \"06:00\"", "by: 6am"),
        ("needs: load,", "needs: [sales.load, load, {job: load, match: latest}],"),
        ("needs: all", "needs: [load, all]"),
        ("- load@-1", "- {job: sales.load@-1}"),
        ("external: true", "external: yes, needs: , retries: 0, description: any"),
        ("run: ./load.sh", "run: ./load.sh\n    external: false"),
    ] {
        assert!(SAMPLE.contains(usual));
        assert_eq!(valid(&SAMPLE.replace(usual, other)), valid(SAMPLE), "{other}");
    }
}

#[test]
fn words_that_yaml_has_types_for_stay_text() {
    let project = valid(&daily(
        "no: {run: true}\n2024: {run: 1e3, needs: no}\nnull: {run: x}\n007: {run: x, needs: null}\nz: {run: x, needs: [2024, 007]}",
    ));
    assert_eq!(job(&project, "no").kind, Kind::Run("true".into()));
    assert_eq!(job(&project, "2024").kind, Kind::Run("1e3".into()));
    assert_eq!(needs(&project, "007"), ["null"]);
    assert_eq!(needs(&project, "z"), ["2024", "007"]);
}

#[test]
fn a_message_keeps_ids_and_words_as_text() {
    let project = valid(&daily(
        "a: {message: [1, -2.5, '3', 012345678901, 123456789012345678901234, no, true, ~, 2026-06-01, !!str 4, .inf]}",
    ));
    let body = json!([
        1,
        -2.5,
        "3",
        "012345678901",
        "123456789012345678901234",
        "no",
        true,
        null,
        "2026-06-01",
        "4",
        ".inf"
    ]);
    assert_eq!(job(&project, "a").kind, Kind::Message { body: body.into(), queue: None });
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let anchors = "schedule: daily\nx-a: &a {retries: 1, estimate: 1s}\nx-b: &b {retries: 2, timeout: 2s, run: b}";
    let project = valid(&pipeline("p", anchors, "j: {estimate: 3s, <<: [*a, *b]}"));
    let j = job(&project, "j");
    assert_eq!(
        (j.retries, j.estimate, j.timeout),
        (1, Some(Millis::seconds(3)), Millis::seconds(2))
    );
}

#[test]
fn since_is_the_first_period_that_starts_then_or_later() {
    for (keys, start) in [
        ("schedule: monthly\nsince: 2026-06-20", "2026-07-01T00:00:00Z"),
        ("schedule: 0 6 * * *\nsince: 2026-06-01", "2026-06-01T06:00:00Z"),
        ("schedule: hourly\ntimezone: Asia/Tokyo\nsince: 2026-06-01 09:00", "2026-06-01T00:00:00Z"),
        ("schedule: daily\nweekdays: sun-thu\nsince: 2026-06-05", "2026-06-07T00:00:00Z"),
    ] {
        assert_eq!(valid(&with(keys)).pipelines[0].since, start.parse().ok(), "{keys}");
    }
}

#[test]
fn spread_adds_a_stable_whole_offset_below_it() {
    let offset = |name: &str| {
        let yaml = pipeline(name, "schedule: daily\nstart_after: 1h\nspread: 10m", "a: {run: x}");
        valid(&yaml).pipelines[0].start_after - Millis::hours(1)
    };
    let offsets: std::collections::BTreeSet<_> =
        (0..50).map(|n| offset(&format!("p{n}"))).collect();
    assert!(
        offsets.len() > 40
            && offsets.iter().all(|each| (0..600_000).contains(&each.0) && each.0 % 1000 == 0)
    );
    // The first seven bytes of the name's SHA-256, modulo 600.
    assert_eq!(offset("sales"), Millis::seconds(489));
}

#[test]
fn wrong_pipeline_keys_are_refused_with_their_cause() {
    for (keys, words) in [
        ("schedule: */5 * * * *", "`schedule: \"*/5 * * * *\"`"),
        ("owner: @data", "put the value in quotes"),
        ("schedule: 0 10 1-7 * 1", "MON#1"),
        ("schedule:", "`schedule` has no value"),
        ("shedule: daily", "did you mean `schedule`?"),
        ("schedule: daily\nschedule: hourly", "duplicate key `schedule`"),
        ("schedule:\u{a0}daily", "U+00A0"),
        ("schedule: daily\ntimezone: Europe/Berln", "Europe/Berlin"),
        ("schedule: daily\nstart_after: 30", "`30s`, `30m` or `30h`"),
        ("schedule: daily\nsince: 01/06/2026", "ambiguous"),
        ("schedule: daily\nsince: today", "a date such as"),
        ("schedule: daily\nweekdays: []", "no weekday"),
        ("schedule: daily\nweekdays: 1-5", "not a weekday"),
        ("schedule: daily\nholidays: [2026-02-30]", "2026-02-30"),
        ("schedule: daily\noverlap: maybe", "`true` or `false`"),
        ("schedule: daily\ncatch_up: lastest", "did you mean `latest`?"),
        ("schedule: daily\nretention: 1d", "unknown key `retention`"),
        ("schedule: daily\npools: {db: 0}", "from 1 to"),
        ("schedule: daily\nbaselines: {b: {jobs: [], by: 1h}}", "at least one job"),
        ("schedule: daily\nbaselines: {b: {jobs: a}}", "`by` is missing"),
        ("schedule: daily\nbaselines: {b: {jobs: a, by: 6}}", "06:00"),
        ("schedule: daily\nbaselines: {b: {jobs: z, by: 1h}}", "no job named `z`"),
        ("schedule: daily\nbaselines: {b: {jobs: a, by: 1h, priority: 9}}", "from 1 to 8"),
        ("schedule: daily\nx-a: &a [*a]", "inside the value that it names"),
        ("schedule: daily\n# \0\nmanual: true", "NUL"),
    ] {
        refused(&with(keys), words);
    }
}

#[test]
fn wrong_jobs_are_refused_with_their_cause() {
    for (jobs, words) in [
        ("all: {run: x}", "reserved"),
        ("a.b: {run: x}", "it holds '.'"),
        ("- a", "with no `-`"),
        ("a: ./a.sh", "must be a mapping"),
        ("a: {retries: 1}", "does not say what it does"),
        ("a: {run: x, external: true}", "both `run` and `external`"),
        ("a: {run: }", "`run` has no value"),
        ("a: {run: [-f x]}", "quote a command"),
        ("a: {run: ! grep -q error log}", "as a tag"),
        ("a: {run: \"a\\0b\"}", "NUL"),
        ("a: {command: x}", "did you mean `run`?"),
        ("a: {run: x, depends_on: b}", "did you mean `needs`?"),
        ("a: {run: x, retries: -1}", "from 0 to 100"),
        ("a: {run: x, timeout: 0s}", "more than zero"),
        ("a: {run: x, queue: q}", "only a `message` job"),
        ("a: {message: x, queue: a b}", "SQS queue"),
        ("a: {external: true, uses: default}", "cannot have `uses`"),
        ("a: {external: true, retries: 1}", "cannot have `retries`"),
        ("a: {run: x, shards: 4}", "must list"),
        ("a: {run: x, shards: [eu, eu]}", "listed twice"),
        ("a: {run: x, always: true, bi_import: true}", "partial data"),
        ("a: {run: x, uses: {defualt: 1}}", "did you mean `default`?"),
        ("a: {run: x, renamed_from: b}\nb: {run: x}", "still has a job named `b`"),
        ("a: {run: x, renamed_from: c}\nb: {run: x, renamed_from: [c]}", "also renamed"),
        ("a: {run: x}\na: {run: y}", "duplicate key `a`"),
    ] {
        refused(&daily(jobs), words);
    }
}

#[test]
fn a_job_wider_than_its_pool_is_refused_unless_slots_can_resize_it() {
    refused(&(daily("a: {run: x, uses: {db: 3}}") + "pools: {db: 2}"), "could never start");
    let warnings = parsed(&daily("a: {run: x, uses: {default: 8}}")).warnings;
    assert!(warnings[0].to_string().contains("--slots 8"));
}

#[test]
fn a_mistake_in_service_settings_is_placed_at_its_key() {
    let yaml = "pipeline: p\nschedule: daily\njobs:\n  a:\n    glue:\n      job: nightly\n      colour: red\n";
    let problem = refused(yaml, "colour");
    assert_eq!((problem.line, problem.column), (7, 7));
}

#[test]
fn a_mistake_under_an_anchor_is_reported_once() {
    let yaml = pipeline("p", "schedule: daily\nx-a: &a {run: x, timeout: 5}", "a: *a\nb: *a");
    assert_eq!(refused(&yaml, "needs a unit").line, 3);
}

#[test]
fn the_nearest_shell_counts_and_only_for_a_command() {
    let jobs = "own: {run: x, shell: python3}\ninherited: {run: x}\nother: {message: 1}";
    for (keys, inherited) in [("schedule: daily\nshell: zsh", "zsh"), ("schedule: daily", "sh")] {
        let yaml = pipeline("p", keys, jobs);
        let files = [("p.yaml", yaml.as_bytes()), ("tidegate.yaml", b"shell: sh")];
        let project = parse(&files).unwrap().project;
        let shell = |name| job(&project, name).shell.as_ref().map(ToString::to_string);
        assert_eq!(
            ["own", "inherited", "other"].map(shell),
            [Some("python3".into()), Some(inherited.into()), None]
        );
    }
}

#[test]
fn shell_reads_and_early_are_refused_where_they_would_do_nothing() {
    for (job, words) in [
        ("a: {message: 1, shell: sh}", "only a `run` job"),
        ("a: {run: x, shell: '-e'}", "a program, and then its flags"),
        ("a: {run: x, early: true}", "only an external job"),
        ("a: {run: x, reads: period}", "only a BI import"),
        ("a: {run: x, bi_import: true, reads: peroid}", "period"),
    ] {
        refused(&daily(job), words);
    }
}
