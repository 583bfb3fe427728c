//! From what users type to runs and jobs, and back to words.

use std::{fmt, sync::Arc};

use serde::Serialize;
use tidegate_analysis::graph::Outline;
use tidegate_engine::{EngineState, Selection, for_shell};
use tidegate_model::{Calendar, Instant, JobIx, Millis, Name, Period, name};
use tidegate_store::{Error, RunId, State, Store, Verdict};

use super::Reader;

/// A job in one period or, with no job, the whole run. Displays as `sales.load 2026-06-01`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Label {
    pub pipeline: Name,
    pub job: Option<Name>,
    pub period: String,
}

impl Label {
    /// `sales.load`
    pub fn target(&self) -> String {
        match &self.job {
            Some(job) => format!("{}.{job}", self.pipeline),
            None => self.pipeline.to_string(),
        }
    }

    /// `tidegate VERB sales.load --period 2026-06-01`, fit for a shell.
    pub fn command(&self, verb: &str) -> String {
        format!("tidegate {verb} {} --period {}", for_shell(self.target()), self.period)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.target(), self.period)
    }
}

/// The first and last start of the periods that lie wholly within `from..to` or, if none does, of
/// those that start there.
pub fn starts_within(calendar: &Calendar, from: Instant, to: Instant) -> Option<(Period, Period)> {
    let first = calendar.overlapping(from, to).find(|period| period.start >= from)?;
    Some((first, if first.end <= to { calendar.last_ended_by(to) } else { first }))
}

/// `40s`, `70 minutes`, `5h10m`
pub(super) fn length(time: Millis) -> String {
    match (time.0 + 30_000) / 60_000 {
        minutes @ 3..180 => format!("{minutes} minutes"),
        _ => time.rounded().to_string(),
    }
}

impl Reader {
    pub fn label(&self, run: &RunId, job: Option<&Name>) -> Label {
        label_of(self.engine(), run, job)
    }

    /// A time in a pipeline's zone, with its date unless that is today.
    pub fn when(&self, pipeline: &str, at: Instant) -> String {
        local_time(self.engine(), pipeline, at)
    }

    /// The active pipelines in file order, and then the retired ones.
    pub fn pipeline_names(&self) -> Vec<Name> {
        let active = self.project().pipelines.iter().map(|pipeline| &pipeline.name);
        let retired =
            self.engine().pipelines().iter().filter(|(_, tracked)| tracked.active.is_none());
        active.chain(retired.map(|(name, _)| name)).cloned().collect()
    }

    /// The jobs that a selection names, in its run's version or, before it opens, the active one.
    pub async fn selected(
        &mut self,
        store: &impl Store,
        selection: &Selection,
    ) -> Result<Result<Vec<Name>, String>, Error> {
        self.session.read(store, |engine| engine.load(&selection.run)).await?;
        let names = |(outline, jobs): (Arc<Outline>, Vec<JobIx>)| {
            jobs.into_iter().map(|job| outline.job(job).name.clone()).collect()
        };
        Ok(selected_jobs(self.engine(), selection).map(names))
    }

    /// The run that someone who names no period most likely means: the newest in which the job is
    /// still owed, or else the latest, or else the first that will open.
    pub async fn likely_run(
        &mut self,
        store: &impl Store,
        pipeline: &Name,
        job: Option<&Name>,
    ) -> Result<Option<RunId>, Error> {
        for run in self.engine().listed(pipeline).into_iter().rev() {
            self.session.read(store, |engine| engine.load(&run)).await?;
            let selection = Selection { run, job: job.cloned() };
            if is_outstanding(self.engine(), &selection) {
                return Ok(Some(selection.run));
            }
        }
        let latest = self.runs(store, pipeline, (None, None), 1).await?.pop();
        Ok(latest.or_else(|| {
            let tracked = self.engine().pipelines().get(pipeline)?;
            let (calendar, delay) =
                (&tracked.progress.calendar, tracked.active.as_ref()?.outline.start_after);
            let period = match tracked.progress.cursor {
                Some(cursor) => calendar
                    .first_ending_after(cursor.max(tracked.progress.since.unwrap_or(cursor))),
                None => calendar.last_ended_by(self.now() - delay),
            };
            Some(RunId::new(pipeline, period.start))
        }))
    }
}

pub(super) fn label_of(engine: &EngineState, run: &RunId, job: Option<&Name>) -> Label {
    Label { pipeline: run.pipeline.clone(), job: job.cloned(), period: engine.period_name(run) }
}

pub(super) fn local_time(engine: &EngineState, pipeline: &str, at: Instant) -> String {
    let Some(calendar) = engine.pipelines().get(pipeline).map(|tracked| &tracked.progress.calendar)
    else {
        return at.to_string();
    };
    calendar.clock_near(at, engine.now())
}

/// The run, if it is open, must be in memory.
pub(super) fn selected_jobs(
    engine: &EngineState,
    selection: &Selection,
) -> Result<(Arc<Outline>, Vec<JobIx>), String> {
    let Selection { run: id, job } = selection;
    let active = engine.active(&id.pipeline).map(|active| &active.outline);
    let outline = engine.run(id).map(|run| &run.outline).or(active);
    let outline = outline.ok_or_else(|| engine.unknown_pipeline(&id.pipeline).to_string())?.clone();
    let Some(job) = job else { return Ok((outline.clone(), outline.job_indexes().collect())) };
    match outline.find(job) {
        found if !found.is_empty() => Ok((outline, found)),
        _ if active.is_some_and(|active| !active.find(job).is_empty()) => {
            let label = label_of(engine, id, None);
            let command = label.command("rerun");
            Err(format!(
                "{label} opened with a version that has no job `{job}`; \
                 `{command} --only-failed --version latest` adds it"
            ))
        }
        _ => Err(name::unknown("job", job, outline.job_names())),
    }
}

/// Whether a selected job has no valid success, and nobody has given up on it.
fn is_outstanding(engine: &EngineState, selection: &Selection) -> bool {
    let (Some(run), Ok((_, jobs))) = (engine.run(&selection.run), selected_jobs(engine, selection))
    else {
        return false;
    };
    jobs.into_iter().any(|job| {
        run.verdict(job) != Verdict::Good
            && !matches!(run.cell(job).state, State::Skipped | State::Cancelled)
    })
}
