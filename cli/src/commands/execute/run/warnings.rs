//! What a `run` does that its user may not expect.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_insight::{Reader, view::RunView};
use tidegate_model::{Calendar, Job, Kind, Period};
use tidegate_store::RunId;

use crate::words::{missing_warning, some_of};

const NAMED: usize = 3;

/// Such a success may be of another target, such as dev, and `run` will not redo it. The text of a
/// command takes no variable, so an edit of that is left out.
fn with_other_values<'a>(reader: &Reader, done: &[(&'a RunView, &Job)]) -> BTreeSet<&'a RunId> {
    let pipelines = reader.project().pipelines.iter();
    let jobs =
        pipelines.flat_map(|it| it.jobs.iter().map(move |job| ((&it.name, &job.name), (it, job))));
    let jobs: BTreeMap<_, _> = jobs.collect();
    let differs = |(view, then): &&(&RunView, &Job)| {
        jobs.get(&(&view.id.pipeline, &then.name)).is_some_and(|(pipeline, now)| {
            !pipeline.params.beyond(&view.pipeline.params).is_empty()
                || (&then.env, &then.dir) != (&now.env, &now.dir)
                || (!matches!(then.kind, Kind::Run(_)) && then.kind != now.kind)
        })
    };
    done.iter().filter(differs).map(|(view, _)| &view.id).collect()
}

/// `reader` has the new project, and `done` the jobs that succeeded before it and will not be redone.
pub fn of(
    reader: &Reader,
    runs: &[RunId],
    done: &[(&RunView, &Job)],
) -> impl Iterator<Item = String> {
    let those = |is: &dyn Fn(&RunId, Period) -> bool| {
        let period =
            |run: &RunId| Some(reader.calendar(&run.pipeline).ok()?.first_ending_after(run.start));
        let runs = runs.iter().filter(|run| period(run).is_some_and(|period| is(run, period)));
        runs.map(|run| reader.label(run, None).to_string()).collect::<Vec<_>>()
    };
    let unfinished = those(&|_, period| period.end > reader.now());
    let superseded = those(&|run, period| {
        let schedule =
            reader.project().pipeline(&run.pipeline).map(|pipeline| pipeline.schedule.clone());
        schedule.is_some_and(|schedule| {
            Calendar::new(schedule).starting_at(period.start) != Some(period)
        })
    });
    let with_other_values = with_other_values(reader, done);
    let other_values = those(&|run, _| with_other_values.contains(run));
    let warnings = [
        (
            other_values,
            "jobs that succeeded with other `env`, `params` or settings are not redone; give each target its own --state or --namespace",
        ),
        (unfinished, "these periods have not ended, and will be run again when they are due"),
        (
            superseded,
            "these periods keep an earlier schedule or zone; a new --state folder has only the present one",
        ),
    ];
    let given = warnings.into_iter().filter(|(names, _)| !names.is_empty());
    let given =
        given.map(|(names, warning)| format!("{warning}: {}", some_of(names.into_iter(), NAMED)));
    missing_warning(&reader.missing_pipelines()).into_iter().chain(given)
}
