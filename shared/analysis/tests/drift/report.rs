//! The verdict, the plan and the figures beside them.

use fastrand::Rng;
use tidegate_analysis::drift::{
    Analysis, BindingLimit, Change, Options, Origin, Pattern, Report, Statistic, Timing, Verdict,
    WhatIf, words,
};
use tidegate_analysis::runtime_change::RuntimeChange;
use tidegate_model::{Instant, Millis, project::parse_str};

use crate::{FEATURES, analysis, hourly, report};

fn plan(report: &Report) -> Vec<(String, Option<f64>, bool)> {
    let actions = report.plan.iter();
    actions
        .map(|a| (words::change(&a.change, &report.pipeline), a.lambda_s, a.sustainable))
        .collect()
}

/// Every job has run for these many seconds, after failures that took `failed_s` in all.
fn measured(yaml: &str, runs_s: &[i64], failed_s: i64, seed: u64) -> Report {
    let runs: Vec<_> = runs_s.iter().map(|&s| (Instant(0), Millis::seconds(s))).collect();
    let timing = Timing::of_attempts(&runs, Millis::seconds(failed_s), Statistic::Mean).unwrap();
    let options = Options { seed, ..Options::default() };
    Analysis::new(&parse_str(yaml).unwrap(), options, |_, _| timing.clone()).report().remove(0)
}

#[test]
fn two_jobs_that_wait_for_each_other_drift_by_400_s() {
    let report = report(FEATURES);
    assert_eq!((report.lambda_s, report.period_s), (Some(4000.0), 3600.0));
    assert_eq!((report.verdict, report.drift_per_run_s), (Verdict::Unstable, 400.0));
    assert_eq!(report.runs_to_an_hour_of_backlog, Some(9));
    assert_eq!(report.critical_cycle, ["build", "train"]);
    let expected = [
        ("Remove `build needs train@-1`".into(), Some(2000.0), true),
        ("Halve build to 1000 s".into(), Some(3000.0), true),
        ("Halve train to 1000 s".into(), Some(3000.0), true),
    ];
    assert_eq!(plan(&report), expected);
    assert_eq!(report.plan[0].takes_over.as_ref().map(Vec::len), Some(1));
    assert_eq!(report.plan[1].takes_over, None);
}

#[test]
fn no_cycle_is_not_zero_and_zero_is_not_no_cycle() {
    let long = report(&hourly("jobs: {a: {run: x, estimate: 100m}, b: {run: x, needs: a@-1}}"));
    assert_eq!((long.verdict, long.lambda_s), (Verdict::NotApplicable, None));
    let free = report(&hourly("jobs: {a: {run: x, estimate: 0s, needs: a@-1}}"));
    assert_eq!((free.verdict, free.lambda_s), (Verdict::Stable, Some(0.0)));
}

#[test]
fn the_verdict_is_exact_at_the_limit() {
    let with =
        |cost| report(&hourly(&format!("jobs: {{a: {{run: x, estimate: {cost}, needs: a@-3}}}}")));
    assert_eq!(with("3h").verdict, Verdict::Stable);
    assert_eq!(with("10800001ms").verdict, Verdict::Unstable);
    assert_eq!(with("10800001ms").runs_to_an_hour_of_backlog, Some(10_800_000));
    let headroom = with("1h").headroom.unwrap();
    assert_eq!((headroom.more_runs_per_day, headroom.fresher_by_s), (Some(48), 2400.0));
}

#[test]
fn without_overlap_the_longest_path_is_a_cycle() {
    let report = report(&hourly(
        "overlap: false\njobs:
  a: {run: x, estimate: 10m}
  b: {run: x, estimate: 55m, needs: a}
  c: {run: x, estimate: 60m}",
    ));
    assert_eq!(
        (report.lambda_s, &report.critical_cycle[..]),
        (Some(3900.0), &["a", "b"].map(String::from)[..])
    );
    assert_eq!(plan(&report)[0], ("Remove `overlap: false`".into(), None, true));
    assert_eq!(report.plan[1].takes_over, Some(vec!["c".into()]));
}

#[test]
fn a_second_cycle_of_the_same_length_leaves_no_gain() {
    let jobs =
        "jobs: {a: {run: x, estimate: 2h, needs: a@-1}, b: {run: x, estimate: 2h, needs: b@-1}}";
    let report = report(&hourly(jobs));
    assert_eq!(report.plan.len(), 2);
    for action in &report.plan {
        assert_eq!((action.lambda_s, action.sustainable), (Some(7200.0), false));
        assert_eq!(action.takes_over, Some(vec!["b".into()]));
    }
}

#[test]
fn shards_run_side_by_side_and_are_changed_together() {
    let report =
        report(&hourly("jobs: {a: {run: x, estimate: 80m, shards: [eu, us], needs: a@-1}}"));
    assert_eq!((report.lambda_s, report.critical_cycle.join(" ")), (Some(4800.0), "a".into()));
    let expected = [
        ("Remove `a needs a@-1`".into(), None, true),
        ("Halve a to 2400 s".into(), Some(2400.0), true),
    ];
    assert_eq!(plan(&report), expected);
}

#[test]
fn an_optional_input_closes_no_cycle() {
    let jobs = "jobs: {a: {run: x, estimate: 2h, needs: [{job: a@-1, optional_until: 30m}]}}";
    assert_eq!(report(&hourly(jobs)).verdict, Verdict::NotApplicable);
}

#[test]
fn waiting_for_outside_data_is_not_work() {
    let file = "overlap: false\njobs:\n  file: {external: true, estimate: 50m}\n";
    let own = report(&hourly(&format!("{file}  load: {{run: x, estimate: 20m, needs: file}}")));
    assert_eq!((own.lambda_s, own.outside_waits[0].duration_s), (Some(1200.0), 3000.0));

    let shadowed = format!("{file}  load: {{external: true, estimate: 20m, needs: file}}");
    assert_eq!(report(&hourly(&shadowed)).lambda_s, Some(4200.0));

    let round_trip = report(&hourly(
        "jobs:
  send: {run: x, estimate: 20m, needs: reply@-1}
  reply: {external: true, estimate: 50m, needs: send}",
    ));
    assert_eq!(round_trip.lambda_s, Some(4200.0));
    assert_eq!(round_trip.lambda_without_external_s, Some(1200.0));
}

#[test]
fn a_verdict_says_when_a_guess_could_turn_it() {
    let with = |a: &str| {
        report(&hourly(&format!(
            "jobs: {{a: {{run: x, estimate: {a}, needs: b@-1}}, b: {{run: x, needs: a}}, c: {{run: x}}}}"
        )))
    };
    assert_eq!(with("10m").guessed, ["b"]);
    assert_eq!(with("10m").cycle[1].source, Origin::Guess);
    for (a, verdict, rests) in [
        ("10m", Verdict::Stable, true),
        ("1h", Verdict::Unstable, true),
        ("2h", Verdict::Unstable, false),
    ] {
        assert_eq!((with(a).verdict, with(a).rests_on_guesses), (verdict, rests), "{a}");
    }
}

#[test]
fn a_pipeline_inherits_the_delay_of_what_it_needs() {
    let others = "---\npipeline: use\nschedule: daily\njobs: {a: {run: x, needs: features.train}}
---\npipeline: apart\nschedule: daily\njobs: {a: {run: x}}";
    let reports = analysis(&format!("{FEATURES}{others}")).report();
    let held: Vec<_> = reports.iter().map(|report| report.held_back_by.as_deref()).collect();
    assert_eq!(held, [None, Some("features"), None]);
}

#[test]
fn capacity_counts_widths_retries_and_other_pipelines() {
    let yaml = "pools: {db: 2}
---\npipeline: p\nschedule: hourly\njobs: {a: {run: x, uses: {db: 2}, needs: a@-1}}
---\npipeline: q\nschedule: every 30m\njobs: {a: {run: x, uses: {db: 1}}}
---\npipeline: rare\nschedule: every 1m\nmanual: true\njobs: {a: {run: x, uses: {db: 1}}}";
    let report = measured(yaml, &[1500, 1500], 1000, 0);
    let db = &report.pools[0];
    assert_eq!((db.slot_seconds, db.retry_slot_seconds), (4000.0, 1000.0));
    assert_eq!((db.other_slot_seconds, db.bound_s, db.slots_needed), (4000.0, 4000.0, 3));
    assert_eq!((report.verdict, report.binds), (Verdict::Stable, Some(BindingLimit::Capacity)));
    assert_eq!(crate::report(FEATURES).binds, Some(BindingLimit::Structure));
}

#[test]
fn a_bad_week_draws_from_five_or_more_runs() {
    let yaml = hourly("jobs: {a: {run: x, needs: a@-1}}");
    let runs = [1000, 1000, 1000, 1000, 5000];
    let week = measured(&yaml, &runs, 0, 1).bad_week.unwrap();
    assert_eq!((week.lambda_p50_s, week.lambda_p95_s), (1000.0, 5000.0));
    assert!((week.share_above_period - 0.2).abs() < 0.05, "{week:?}");
    assert_eq!(measured(&yaml, &runs, 0, 1).bad_week, Some(week));
    assert_ne!(measured(&yaml, &runs, 0, 2).bad_week, Some(week));
    assert_eq!(measured(&yaml, &runs[1..], 0, 1).bad_week, None);
}

#[test]
fn percentiles_are_runs_that_happened() {
    let runs: Vec<_> = (1..=20).rev().map(|s| (Instant(0), Millis::seconds(s))).collect();
    let of = |statistic| Timing::of_attempts(&runs, Millis::ZERO, statistic).unwrap().value.0;
    assert_eq!([Statistic::Mean, Statistic::P50, Statistic::P95].map(of), [10_500, 10_000, 19_000]);
}

#[test]
fn a_constant_delay_is_told_from_a_growing_one() {
    let observed = |delays_s: &[i64]| {
        let opens = (0..).map(|hour| Instant(0) + Millis::hours(hour));
        let starts: Vec<_> =
            opens.zip(delays_s).map(|(at, &s)| (at, at + Millis::seconds(s))).collect();
        let mut report = report(FEATURES);
        report.observe(&starts);
        report.observed.map(|seen| (seen.pattern, seen.growth_per_run_s))
    };
    assert_eq!(observed(&[0, 400, 800, 1200, 1600]), Some((Pattern::Growing, 400.0)));
    assert_eq!(observed(&[2900, 2900, 9000, 2900, 2900]), Some((Pattern::Constant, 0.0)));
    assert_eq!(observed(&[3000, 2000, 1000]), Some((Pattern::Shrinking, -1000.0)));
    assert_eq!(observed(&[900, 910, 920, 930, 940, 950]), Some((Pattern::Growing, 10.0)));
    assert_eq!(observed(&[2, 2, 2]), Some((Pattern::OnTime, 0.0)));
    assert_eq!(observed(&[0, 400]), None);
}

#[test]
fn what_ifs_name_what_does_not_exist() {
    let analysis = analysis(FEATURES);
    let drop =
        |from: &str, back, to: &str| WhatIf::DropEdge { from: from.into(), back, to: to.into() };
    let lambda = |changes: &[WhatIf]| analysis.what_if(changes).map(|s| s.pipelines[0].lambda_s);
    let faster = WhatIf::Runtime {
        job: "features.train".into(),
        runtime: RuntimeChange::Takes(Millis::seconds(500)),
    };
    assert_eq!(lambda(std::slice::from_ref(&faster)), Ok(Some(2500.0)));
    assert_eq!(lambda(&[drop("build", None, "train")]), Ok(Some(2000.0)));
    let all = [faster, drop("train", Some(1), "build"), drop("build", None, "build")];
    assert_eq!(lambda(&all), Ok(Some(500.0)));
    let refusal = |change| lambda(&[change]).unwrap_err().to_string();
    assert_eq!(refusal(drop("train", Some(2), "build")), "`build` does not need `train@-2`");
    assert!(refusal(drop("trian", None, "build")).contains("did you mean `train`"));
}

/// The plan starts from the known solution and solves one system; a what-if starts from nothing.
#[test]
fn each_action_gives_what_making_the_change_gives() {
    let mut actions = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut yaml = hourly(&format!("overlap: {}\njobs:", random.u8(..4) > 0));
        for job in 0..8 {
            let mut needs: Vec<_> =
                (0..job).filter(|_| random.u8(..4) == 0).map(|up| format!("j{up}")).collect();
            if random.bool() {
                needs.push(format!("j{}@-{}", random.u8(..8), random.u8(1..3)));
            }
            let cost = random.u32(..3000);
            let needs = needs.join(", ");
            yaml += &format!("  j{job}: {{run: x, estimate: {cost}s, needs: [{needs}]}}\n");
        }
        let analysis = analysis(&yaml);
        for action in &analysis.report()[0].plan {
            let change = match &action.change {
                Change::HalveJob { job, .. } => {
                    WhatIf::Runtime { job: job.job.to_string(), runtime: RuntimeChange::Times(0.5) }
                }
                Change::RemoveEdge { edge } => match (&edge.needs, &edge.job) {
                    (Some(from), Some(to)) => WhatIf::DropEdge {
                        from: from.job.to_string(),
                        back: Some(edge.back),
                        to: to.to_string(),
                    },
                    _ => WhatIf::AllowOverlap { pipeline: "p".into() },
                },
            };
            let made = analysis.what_if(&[change]).unwrap();
            assert_eq!(action.lambda_s, made.pipelines[0].lambda_s, "seed {seed}: {action:?}");
            actions += 1;
        }
    }
    assert!(actions > 300);
}

#[test]
fn a_very_long_cycle_has_its_costliest_jobs_tried() {
    let mut yaml = hourly("overlap: false\njobs:\n  j0: {run: x, estimate: 1s}");
    for job in 1..300 {
        yaml += &format!("  j{job}: {{run: x, estimate: {job}s, needs: j{}}}\n", job - 1);
    }
    let report = report(&yaml);
    assert_eq!((report.plan.len(), report.plan_untried), (200, 101));
    assert_eq!(plan(&report)[1].0, "Halve j299 to 149.5 s");
}

#[test]
fn a_cure_reaches_the_cycle_of_every_shard() {
    let yaml = |needs| {
        hourly(&format!("jobs: {{c: {{run: x, shards: [x, y], estimate: 90m, needs: {needs}}}}}"))
    };
    let by_shard = plan(&report(&yaml("{job: c@-1, by_shard: true}")));
    assert_eq!(by_shard, plan(&report(&yaml("c@-1"))));
    assert!(by_shard.len() == 2 && by_shard.iter().all(|(.., is_enough)| *is_enough));
}
