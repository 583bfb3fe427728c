//! Judges a reported success by its output: against the job's `expect`, or as a list of shards.

use serde_json::Value;
use tidegate_analysis::usual::{Earlier, Usual};
use tidegate_model::{
    Job, JobIx, Name, Period, Report, Status,
    expect::{self, Bounds, Check, PeriodValue},
    fan_out::read_list,
    message::REHEARSED,
};
use tidegate_store::{AttemptRecord, Outcome, RunId};

use super::EngineState;
use crate::{Run, Safeguard, Step, all};

/// The key under which a list's length is recorded.
const LIST_KEY: &str = "names";
const RECENT_SHOWN: usize = 5;
/// Most names from a list never come again, so a longer search would seldom find anything.
const PERIODS_FOR_LISTED_SHARD: u16 = 56;

impl EngineState {
    /// Whether the job's output decides if a success counts.
    pub fn is_judged(&self, id: &RunId, job: &Job) -> bool {
        !job.expect.is_empty() || self.lists_shards(id, &job.name)
    }

    /// By the run's version or, if the period has not opened, the latest one.
    pub(crate) fn lists_shards(&self, id: &RunId, job: &Name) -> bool {
        let outline = self.run(id).map(|run| &run.outline).or(self.latest_outline(&id.pipeline));
        outline.is_some_and(|outline| outline.lists_shards(job))
    }

    /// The report with its checks. A success becomes a failure if one is breached, and `empty` if
    /// its list is.
    pub(crate) fn judge(&self, id: &RunId, ix: JobIx, mut report: Report) -> Step<Report> {
        let is_rehearsed = report.message.as_ref().is_some_and(|it| it.starts_with(REHEARSED));
        let run = self.run(id).filter(|_| report.status == Status::Succeeded && !is_rehearsed);
        let Some(run) = run else { return Ok(report) };
        let job = run.job(ix);
        let output = report.output.as_ref();
        report.checks = if run.outline.lists_shards(&job.name) {
            vec![check_list(run, job, output)]
        } else {
            let expected = job.expect.iter().filter(|_| self.has(Safeguard::Expectation));
            all(expected.map(|(key, bounds)| self.check(run, job, key, bounds, output)))?
        };
        let breaches: Vec<_> = report.checks.iter().filter_map(|it| it.breach.clone()).collect();
        if !breaches.is_empty() {
            report.status = Status::Failed;
            let dropped = report.output_dropped.as_ref().and(report.message.clone());
            report.message = Some(Vec::from_iter(breaches.into_iter().chain(dropped)).join("; "));
            report.output.take_if(|_| job.expect.is_empty());
        } else if job.expect.is_empty() && report.checks.iter().any(|it| it.value == Some(0.0)) {
            report.status = Status::Empty;
        }
        Ok(report)
    }

    fn check(
        &self,
        run: &Run,
        job: &Job,
        key: &str,
        bounds: &Bounds,
        output: Option<&Value>,
    ) -> Step<Check> {
        let absolute = bounds.check(key, output, None);
        // Earlier values are read only if they decide, or if an alert will show them.
        if !bounds.is_relative() && absolute.breach.is_none() {
            return Ok(absolute);
        }
        let Usual { value, recent } = self.usual(run, job, key, bounds)?;
        let mut check = bounds.check(key, output, value);
        if let Some(now) = check.value.filter(|_| check.breach.is_some()) {
            let records = self
                .accepted_records(&RunId::new(&run.outline.name, run.opening.period.start), job)?;
            let by_hand = records.iter().filter(|it| it.accepted_by_hand);
            let mut accepted = by_hand.filter_map(|it| expect::value_of(it.output.as_ref()?, key));
            check.breach.take_if(|_| accepted.any(|then| bounds.is_no_worse(now, then, value)));
        }
        let calendar = &self.pipelines[&run.outline.name].progress.calendar;
        let shown = recent.into_iter().take(RECENT_SHOWN).rev().filter(|_| check.breach.is_some());
        check.recent =
            shown.map(|(it, value)| PeriodValue { period: calendar.name(it), value }).collect();
        Ok(check)
    }

    fn usual(&self, run: &Run, job: &Job, key: &str, bounds: &Bounds) -> Step<Usual> {
        let pipeline = &run.outline.name;
        let period = run.opening.period;
        let calendar = &self.pipelines[pipeline].progress.calendar;
        let mut first =
            calendar.first_ending_after(self.first_run_of(pipeline, job)?.unwrap_or(period.start));
        if job.fan_out.is_some() {
            first = first.max(calendar.back(period, PERIODS_FOR_LISTED_SHARD));
        }
        let values = |periods: &[Period]| {
            all(periods
                .iter()
                .map(|it| self.accepted_value(&RunId::new(pipeline, it.start), job, key)))
        };
        Earlier { calendar, first, values }.usual(period, bounds)
    }

    /// From the last result that was accepted in the period, even if that is being redone. So no
    /// run has to be loaded, and a verdict does not depend on how far a redo has come.
    fn accepted_value(&self, id: &RunId, job: &Job, key: &str) -> Step<Option<f64>> {
        let record =
            self.accepted_records(id, job)?.pop().filter(|it| it.outcome != Outcome::Empty);
        Ok(record.and_then(|record| expect::value_of(&record.output?, key)))
    }

    /// Of all generations, oldest first.
    fn accepted_records(&self, id: &RunId, job: &Job) -> Step<Vec<AttemptRecord>> {
        let mut records = Vec::new();
        for first in (1..).step_by(2) {
            let pair = all([first, first + 1].map(|number| self.attempt_record(id, job, number)))?;
            let is_last = pair[1].is_none();
            records.extend(
                pair.into_iter().flatten().filter(|it| it.is_accepted() && !it.is_rehearsed()),
            );
            if is_last {
                break;
            }
        }
        Ok(records)
    }
}

/// The names in a list job's output, if the run can have a shard for each.
pub(crate) fn listed_names(
    run: &Run,
    list_job: &Name,
    output: Option<&Value>,
) -> Result<Vec<Name>, String> {
    let names = read_list(output)?;
    let others = run.outline.lists();
    let length = |job: &Name| {
        if job == list_job { names.len() } else { others.get(job).map_or(0, Vec::len) }
    };
    run.outline.declared().check_size_with(length)?;
    Ok(names)
}

fn check_list(run: &Run, job: &Job, output: Option<&Value>) -> Check {
    let length = listed_names(run, &job.name, output).map(|names| names.len() as f64);
    Check {
        key: LIST_KEY.into(),
        value: length.clone().ok(),
        usual: None,
        breach: length.err(),
        recent: Vec::new(),
    }
}
