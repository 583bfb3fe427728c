//! Files at each limit are read, and files past it are refused by its name.

use tidegate_model::{limits::*, project::parse_str};

use crate::{daily, pipeline, refused, valid};

fn chain(jobs: usize, first_needs: &str) -> String {
    let rest: String =
        (1..jobs).map(|n| format!("j{n}: {{run: x, needs: j{}}}\n", n - 1)).collect();
    daily(&format!("j0: {{run: x, needs: [{first_needs}]}}\n{rest}"))
}

fn shards(count: usize) -> String {
    format!("shards: {:?}", (0..count).collect::<Vec<_>>())
}

fn extra(text: &str) -> String {
    daily("a: {run: x}") + text
}

#[test]
fn jobs() {
    assert_eq!(valid(&chain(MAX_JOBS_PER_PIPELINE, "")).pipelines[0].jobs.len(), 20_000);
    refused(
        &daily(&format!("a: {{run: x, {}}}\nb: {{run: x}}", shards(20_000))),
        "limit of 20000 jobs",
    );
}

#[test]
fn the_longest_cycle_is_found_and_shown_by_its_ends() {
    let problem = refused(&chain(MAX_JOBS_PER_PIPELINE, "j19999"), "(19989 more)");
    assert!(problem.message.len() < 200);
}

#[test]
fn edges() {
    let full =
        format!("a: {{run: x, {}}}\nb: {{run: x, needs: all, {}}}", shards(500), shards(400));
    let project = valid(&daily(&full));
    assert_eq!(project.pipelines[0].jobs.iter().map(|job| job.needs.len()).sum::<usize>(), 200_000);
    refused(&daily(&format!("{full}\nc: {{run: x, needs: b}}")), "limit of 200000 edges");
    let own_past = |count| daily(&format!("a: {{run: x, needs: a@-1, {}}}", shards(count)));
    valid(&own_past(400));
    refused(&own_past(500), "limit of 200000 edges");
}

#[test]
fn pipelines() {
    let many = |count| {
        (0..count)
            .map(|n| pipeline(&format!("p{n}"), "schedule: daily", "a: {run: x}") + "---\n")
            .collect::<String>()
    };
    assert_eq!(valid(&many(MAX_PIPELINES)).pipelines.len(), 1000);
    refused(&many(MAX_PIPELINES + 2), "limit of 1000 pipelines");
}

#[test]
fn sizes() {
    refused(&"#".repeat(MAX_FILE_BYTES + 1), "limit of 32 MiB");
    let command = |bytes| daily(&format!("a: {{run: {}}}", "x".repeat(bytes)));
    valid(&command(MAX_PAYLOAD_BYTES));
    refused(&command(MAX_PAYLOAD_BYTES + 1), "limit of 64 KiB");
    refused(&command(MAX_PAYLOAD_BYTES - 1).replace("run", "message"), "limit of 64 KiB");
    let named = |chars| daily(&format!("{}: {{run: x}}", "n".repeat(chars)));
    valid(&named(MAX_NAME_CHARS));
    refused(&named(MAX_NAME_CHARS + 1), "limit of 128 characters");
}

#[test]
fn nesting() {
    let nested = |levels: usize| {
        extra(&format!("x-a: {}{}", "[".repeat(levels - 1), "]".repeat(levels - 1)))
    };
    valid(&nested(MAX_NESTING_LEVELS));
    refused(&nested(MAX_NESTING_LEVELS + 1), "limit of 64 levels");
    refused(&nested(100_000), "limit of 64 levels");
    let by_alias: String = (1..70).map(|n| format!("x-{n}: &a{n} [*a{}]\n", n - 1)).collect();
    refused(&extra(&format!("x-0: &a0 x\n{by_alias}")), "limit of 64 levels");
}

#[test]
fn expansion() {
    let doubling: String =
        (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    refused(&extra(&format!("x-0: &a0 x\n{doubling}")), "limit of 2000000 keys and values");
    let long = "x".repeat(60_000);
    refused(&extra(&format!("x-0: &a0 {long}\n{doubling}")), "limit of 64 MiB");
    refused(&daily(&format!("a: {{run: {long}, {}}}", shards(5_000))), "limit of 256 MiB");
}

#[test]
fn a_flood_of_mistakes_is_counted() {
    let keys: String = (0..1_500).map(|n| format!("key{n}: 1\n")).collect();
    let problems = parse_str(&extra(&keys)).unwrap_err();
    assert_eq!(problems.len(), MAX_LISTED_PROBLEMS + 1);
    assert!(problems[MAX_LISTED_PROBLEMS].message.starts_with("at least 500 more"));
}
