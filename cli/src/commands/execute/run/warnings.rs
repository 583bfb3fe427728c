//! What a `run` does that its user may not expect.

use std::collections::BTreeMap;

use tidegate_insight::{Reader, view::RunView};
use tidegate_model::{Calendar, Job, Kind, Period};
use tidegate_store::RunId;

use crate::words::{missing_warning, some_of};

const NAMED: usize = 3;

/// Such a success may be of another target, such as dev, and `run` will not redo it. The text of a
/// command takes no variable, so an edit of that is left out.
fn has_success_with_other_values(reader: &Reader, view: &RunView) -> bool {
    let Some(now) = reader.project().pipeline(&view.id.pipeline) else { return false };
    let has_other_default = |(name, then)| now.params.0.get(name).is_some_and(|it| it != then);
    let has_other_params = view.pipeline.params.0.iter().any(has_other_default);
    let jobs: BTreeMap<_, _> = now.jobs.iter().map(|job| (&job.name, job)).collect();
    let differs = |then: &Job, now: &Job| {
        let is_command = matches!(then.kind, Kind::Run(_));
        has_other_params
            || (&then.env, &then.dir) != (&now.env, &now.dir)
            || (!is_command && then.kind != now.kind)
    };
    let mut done = view.jobs.iter().filter(|job| job.valid).map(|job| view.pipeline.job(job.index));
    done.any(|then| jobs.get(&then.name).is_some_and(|now| differs(then, now)))
}

/// `reader` has the new project, and `views` the runs as they were before it.
pub fn of(reader: &Reader, runs: &[RunId], views: &[RunView]) -> impl Iterator<Item = String> {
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
    let other_values = views.iter().filter(|view| has_success_with_other_values(reader, view));
    let other_values = other_values.map(|view| reader.label(&view.id, None).to_string()).collect();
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
