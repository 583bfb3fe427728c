//! What a `run` does that its user may not expect.

use tidegate_insight::Reader;
use tidegate_model::{Calendar, Period};
use tidegate_store::RunId;

use crate::words::{missing_warning, some_of};

const NAMED: usize = 3;

/// `reader` has the new project.
pub fn of(reader: &Reader, runs: &[RunId]) -> impl Iterator<Item = String> {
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
    let warnings = [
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
