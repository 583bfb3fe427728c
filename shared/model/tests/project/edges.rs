//! What `needs` means, and which edges can never be met.

use tidegate_model::{JobIx, Link, Match, Millis, Moment};

use crate::{daily, job, needs, parsed, pipeline, refused, valid};

/// `down.b` needs `need`; `up.a` needs `back`.
fn pair(down: &str, need: &str, up: &str, back: &str) -> String {
    let down =
        pipeline("down", &format!("schedule: {down}"), &format!("b: {{run: x, needs: [{need}]}}"));
    let up = pipeline("up", &format!("schedule: {up}"), &format!("a: {{run: x, needs: [{back}]}}"));
    format!("{down}---\n{up}")
}

fn link(pipeline: &str, job: &str, back: u16) -> Link {
    Link {
        pipeline: pipeline.into(),
        job: job.into(),
        back,
        matching: Match::Covering,
        optional_until: None,
        shard: None,
    }
}

#[test]
fn inputs_become_indexes_or_links_that_know_their_place() {
    let parsed = parsed(include_str!("sample.yaml"));
    let project = &parsed.project;
    let places = &parsed.places;
    assert_eq!(needs(project, "load"), ["extract", "score[eu]", "score[us]"]);
    let optional_until = Some(Moment::LocalTime(Millis::hours(5)));
    let vendor_file = Link { optional_until, ..link("sales", "vendor_file", 0) };
    assert_eq!(
        job(project, "load").links,
        [vendor_file, link("sales", "load", 1), link("clicks", "sessionize", 0)]
    );
    let load = JobIx(4);
    let found = [
        places.pipeline("sales"),
        places.overlap("sales"),
        places.job("sales", load),
        places.edge("sales", load, JobIx(3)),
        places.edge("sales", JobIx(6), load),
        places.link("sales", load, 1),
    ];
    let wanted = ["5:11", "12:1", "30:3", "34:9", "40:41", "36:9"].map(|at| format!("p.yaml:{at}"));
    assert_eq!(found.map(|place| place.unwrap().to_string()), wanted);
    assert_eq!(places.edge("sales", load, JobIx(5)), None);
}

#[test]
fn all_leaves_out_its_peers_and_what_comes_after_them() {
    let project = valid(&daily(
        "a: {run: x}
         bi: {run: x, needs: all}
         tidy: {run: x, needs: [all], always: true}
         mail: {run: x, needs: [bi, a]}
         archive: {run: x, needs: [{job: mail, optional_until: 1h}]}
         next_day: {run: x, needs: bi@-1}",
    ));
    assert_eq!(needs(&project, "bi"), ["a", "next_day"]);
    assert_eq!(needs(&project, "tidy"), ["a", "next_day"]);
    assert_eq!(
        ["bi", "tidy", "mail"].map(|name| job(&project, name).bi_import),
        [true, false, false]
    );
}

#[test]
fn all_leaves_out_what_comes_after_by_way_of_another_pipeline() {
    let own = daily("a: {run: x}\nbi: {run: x, needs: all}\nlast: {run: x, needs: q.relay}");
    let other = pipeline("q", "schedule: daily", "relay: {run: x, needs: p.bi}");
    assert_eq!(needs(&valid(&format!("{own}---\n{other}")), "bi"), ["a"]);
}

#[test]
fn an_input_that_is_both_required_and_optional_is_required() {
    let parsed =
        parsed(&daily("fx: {run: x}\nbi: {run: x, needs: [{job: fx, optional_until: 5h}, all]}"));
    assert_eq!(needs(&parsed.project, "bi"), ["fx"]);
    assert_eq!(job(&parsed.project, "bi").links, []);
    assert!(parsed.warnings[0].message.contains("has no effect"));
}

#[test]
fn shards_look_back_at_their_whole_job_and_keep_their_histories() {
    let project = valid(&daily("s: {run: x, shards: [eu, 2], needs: s@-1, renamed_from: old}"));
    let shard = job(&project, "s[2]");
    assert_eq!((shard.family().as_str(), &shard.links[..]), ("s", &[link("p", "s", 1)][..]));
    assert_eq!(shard.renamed_from, ["old[2]"]);
}

#[test]
fn periods_that_do_not_tile_need_a_match() {
    let berlin = "daily\ntimezone: Europe/Berlin";
    for (down, up) in
        [(berlin, "daily"), ("hourly", "daily"), ("monthly", "weekly"), ("daily", "0 4 * * *")]
    {
        refused(&pair(down, "up.a", up, ""), "{job: up.a, match: covering}");
        for (word, matching) in [("covering", Match::Covering), ("latest", Match::Latest)] {
            let project = valid(&pair(down, &format!("{{job: up.a, match: {word}}}"), up, ""));
            assert_eq!(job(&project, "b").links, [Link { matching, ..link("up", "a", 0) }]);
        }
    }
    for (down, up) in [
        (berlin, "hourly"),
        ("monthly", "daily"),
        ("monthly", "every 1m"),
        ("0 4 * * *", "0 4 * * *"),
    ] {
        assert_eq!(job(&valid(&pair(down, "up.a", up, "")), "b").links, [link("up", "a", 0)]);
    }
}

#[test]
fn cycles_are_refused_with_their_path() {
    refused(
        &daily("a: {run: x, needs: c}\nb: {run: x, needs: a}\nc: {run: x, needs: b}"),
        "a → c → b → a",
    );
    refused(&pair("daily", "up.a", "daily", "down.b"), "down.b → up.a → down.b");
    refused(&daily("a: {run: x, needs: [all, b]}\nb: {run: x, needs: a}"), "a → b → a");
    valid(&pair("daily", "up.a@-1", "daily", "down.b"));
}

#[test]
fn a_look_back_must_leave_the_upstream_period_to_break_a_cycle() {
    let hourly_on_daily = |need: &str, zone: &str| {
        let [down, up] = ["hourly", "daily"].map(|rule| format!("{rule}\ntimezone: {zone}"));
        pair(&down, need, &up, "down.b")
    };
    refused(&hourly_on_daily("{job: up.a@-1, match: covering}", "UTC"), "up.a → down.b → up.a@-1");
    refused(&hourly_on_daily("{job: up.a@-23, match: covering}", "UTC"), "despite the look-back");
    valid(&hourly_on_daily("{job: up.a@-24, match: covering}", "UTC"));
    valid(&hourly_on_daily("{job: up.a@-1, match: latest}", "UTC"));
    // One day a year has 25 hours.
    refused(&hourly_on_daily("{job: up.a@-24, match: covering}", "America/New_York"), "2026-11-01");
    valid(&hourly_on_daily("{job: up.a@-25, match: covering}", "America/New_York"));
}

#[test]
fn edges_that_can_never_be_met_are_refused() {
    for (need, words) in [
        ("retired.a", "no pipeline named `retired`"),
        ("upp.a", "did you mean `up`?"),
        ("up.z", "pipeline `up` has no job named `z`"),
        ("a", "did you mean `up.a`?"),
        ("b", "needs itself"),
        ("up.all", "`all` means this run"),
        ("all@-1", "`all` means this run"),
        ("{job: all, optional_until: 1h}", "`all` takes no `match`"),
        ("'up.a, b'", "as a list"),
        ("'up.a[eu]'", "whole job"),
        ("b@1", "`b@-1`"),
        ("b@-0", "not a look-back"),
        ("b@-401", "limit of 400"),
        ("b@-99999999999999999999", "limit of 400"),
        ("{match: latest}", "`job` is missing"),
        ("{job: up.a, match: newest}", "`covering` or `latest`"),
        ("{job: up.a, optional_until: 1h}, {job: up.a, optional_until: 2h}", "two different times"),
    ] {
        refused(&pair("daily", need, "daily", ""), words);
    }
    refused(&pair("monthly", "up.a", "every 10s", ""), "limit of 45000");
    refused(
        &daily("new: {run: x, renamed_from: old}\nb: {run: x, needs: old}"),
        "renamed to `new`",
    );
    valid(&pair("daily", "b@-400", "daily", ""));
}
