//! What `apply` says has changed.

use tidegate_model::project::diff;

use crate::{pipeline, refused, valid};

const SAMPLE: &str = include_str!("sample.yaml");

fn changes(edits: &[(&str, &str)]) -> Vec<String> {
    let edited = edits.iter().fold(SAMPLE.to_owned(), |text, (from, to)| text.replace(from, to));
    diff(&valid(SAMPLE), &valid(&edited)).iter().map(ToString::to_string).collect()
}

#[test]
fn each_edit_is_one_line() {
    for (from, to, line) in [
        (
            "slots: 2",
            "slots: 3",
            "~ pool warehouse: 2 slots, 1 start a second → 3 slots, 1 start a second",
        ),
        ("retention: 90d", "retention: 30d", "~ setting retention: 90d → 30d"),
        (
            "schedule: hourly",
            "schedule: every 30m",
            "~ pipeline clicks: schedule hourly → every 30m",
        ),
        ("2026-12-25", "2026-12-24", "~ pipeline sales: holidays 2026-12-25 → 2026-12-24"),
        ("owner: finance", "", "~ pipeline sales: owner finance → (none)"),
        ("./load.sh", "./load.sh -v", "~ job sales.load: run ./load.sh → ./load.sh -v"),
        ("      - extract\n", "", "- edge sales.load needs extract"),
        (
            "needs: load,",
            "needs: [load, clicks.sessionize@-2],",
            "+ edge sales.tidy needs clicks.sessionize@-2",
        ),
        ("\"06:00\"", "7h", "~ baseline sales.morning: by 06:00 → 7h after the period"),
        (
            "retention: 90d",
            "retention: 90d\n---\n{pipeline: fx, schedule: daily, jobs: {a: {run: x}}}",
            "+ pipeline fx: daily, 1 job",
        ),
    ] {
        assert_eq!(changes(&[(from, to)]), [line]);
    }
}

#[test]
fn a_rename_is_not_also_a_change_of_edges() {
    let edits = [
        ("  load:\n", "  store:\n    renamed_from: load\n"),
        ("load@", "store@"),
        ("needs: load", "needs: store"),
    ];
    assert_eq!(changes(&edits), ["~ job sales.store: renamed from load"]);
}

/// A daily pipeline whose one job has these further keys.
fn document(name: &str, keys: &str, job: &str) -> String {
    pipeline(name, &format!("schedule: daily\n{keys}"), &format!("j: {{run: x, {job}}}")) + "---\n"
}

#[test]
fn a_renamed_pipeline_is_one_change_in_either_direction() {
    let project = |name: &str, keys| {
        let down = document("down", "", &format!("needs: {name}.j"));
        valid(&(document(name, keys, "needs: j@-1") + &down))
    };
    let old = project("old", "");
    let new = project("new", "renamed_from: [older, old]");
    let lines = |from, to| diff(from, to).iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(lines(&old, &new), ["~ pipeline new: renamed from old"]);
    assert_eq!(lines(&new, &old), ["~ pipeline old: renamed from new"]);
}

#[test]
fn an_earlier_name_belongs_to_one_pipeline() {
    for (other, words) in [
        (document("old", "", ""), "still has a pipeline named `old`"),
        (document("twin", "renamed_from: old", ""), "`new` is also renamed from `old`"),
        (document("down", "", "needs: old.j"), "it was renamed to `new`"),
    ] {
        refused(&(document("new", "renamed_from: old", "") + &other), words);
    }
}

#[test]
fn a_job_comes_and_goes_with_the_edges_to_it() {
    assert_eq!(
        changes(&[("  tidy:", "  sweep:")]),
        [
            "- edge sales.bi_import needs tidy",
            "+ edge sales.bi_import needs sweep",
            "+ job sales.sweep",
            "+ edge sales.sweep needs load",
            "- job sales.tidy",
        ]
    );
}

#[test]
fn layout_is_no_change_but_the_order_of_jobs_is() {
    assert_eq!(
        changes(&[
            ("jobs:\n", "# Jobs\n\njobs:\n"),
            ("- extract\n      - score", "- score\n      - extract")
        ]),
        [""; 0]
    );
    let vendor = "  vendor_file: {external: true}\n";
    let moved = changes(&[(vendor, ""), ("  load:\n", &format!("{vendor}  load:\n"))]);
    assert!(
        moved.len() == 1 && moved[0].starts_with("~ pipeline sales: order of jobs vendor_file,"),
        "{moved:?}"
    );
}
