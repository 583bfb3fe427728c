//! Guarantee 1 in terms of the data: a valid result is what its table holds, is the newest that was
//! reported, and was made after its period had ended and from finished inputs.

use tidegate_insight::view::RunView;
use tidegate_model::{Millis, limits::CLOCK_SKEW};
use tidegate_store::AttemptRecord;

use super::{Check, Oracle, ensure};
use crate::{
    cloud::Cloud,
    project::Reporting,
    warehouse::{Warehouse, Write},
};

/// A run of an external job is known by the output that it reports.
fn write_of<'a>(warehouse: &'a Warehouse, result: &AttemptRecord) -> Check<&'a Write> {
    let external = || warehouse.write_of(super::name_of(result)?);
    let write = warehouse.write_of(&result.output_id).or_else(external);
    let finished = write.filter(|write| write.finished);
    finished.ok_or_else(|| format!("guarantee 1: {result:?} counts, and its work was {write:?}"))
}

impl Oracle {
    /// `at_end`: every period has ended, so a run that was started early has been done again.
    pub(super) fn check_results(&self, cloud: &Cloud, at_end: bool) -> Check {
        let warehouse = cloud.warehouse();
        for run in self.runs.values() {
            let valid = run.jobs.iter().filter(|job| job.valid);
            for result in valid.filter_map(|job| self.accepted_result(run, job)) {
                let write = write_of(&warehouse, result)?;
                if write.partition.external {
                    self.check_external(cloud, &warehouse, run, write)?;
                } else {
                    let held = warehouse.read(&write.partition);
                    let is_held = held.is_some_and(|held| held.output_id == write.output_id);
                    ensure(is_held || write.swaps || result.served_by.is_some(), || {
                        format!("guarantee 1: {write:?} counts, and its table holds {held:?}")
                    })?;
                    let saw_period =
                        write.shown_at_start + cloud.clock.uncertainty() >= run.period.end;
                    ensure(saw_period || !at_end, || {
                        format!("guarantee 1: {write:?} counts, and began within its period")
                    })?;
                }
                if result.served_by.is_none() {
                    self.check_given(cloud, result)?;
                }
                self.check_built_on_inputs(cloud, &warehouse, run, write)?;
            }
        }
        Ok(())
    }

    fn check_external(
        &self,
        cloud: &Cloud,
        warehouse: &Warehouse,
        run: &RunView,
        write: &Write,
    ) -> Check {
        let plan = cloud.plan.job(&write.partition.job);
        let facts = cloud.facts.borrow();
        let ended = write.shown_at_start + plan.estimate;
        ensure(
            plan.early || ended + CLOCK_SKEW + cloud.clock.uncertainty() >= run.period.end,
            || format!("guarantee 1: {write:?} counts, and ended within its period"),
        )?;
        // Without times nothing orders two reports, and a version without the job rejects them.
        if plan.reporting == Reporting::Bare
            || !cloud.plan.is_always_external(&plan.name)
            || self.expired.contains_key(&run.id)
        {
            return Ok(());
        }
        let replaces = |newer: &&Write| {
            newer.partition == write.partition
                && facts.heard.contains_key(&newer.output_id)
                && write.ended.is_some_and(|end| end + cloud.clock.uncertainty() < newer.began)
        };
        let newer = warehouse.writes().find(replaces);
        ensure(newer.is_none(), || {
            format!("guarantee 1: {write:?} counts, although a newer run has reported: {newer:?}")
        })
    }

    fn check_built_on_inputs(
        &self,
        cloud: &Cloud,
        warehouse: &Warehouse,
        run: &RunView,
        write: &Write,
    ) -> Check {
        for input in self.required(cloud, run, &write.partition.job) {
            if self.expired.contains_key(&input.run) {
                continue;
            }
            let name = &input.plan.name;
            let lacks =
                || format!("guarantee 1: {write:?} counts without {name} of {:?}", input.run);
            let Some((run, job)) = input.found else {
                ensure(input.looks_back, lacks)?;
                continue;
            };
            ensure(job.valid, lacks)?;
            let Some(result) = self.accepted_result(run, job) else { continue };
            let read = write_of(warehouse, result)?;
            let lead = known_lead(cloud, write, read, result);
            ensure(lead.is_none_or(|lead| lead <= cloud.clock.uncertainty()), || {
                format!("guarantee 1: {write:?} counts, and is older than its input {read:?}")
            })?;
        }
        Ok(())
    }
}

/// By how much a job ran too soon for an input, as far as the reports of both can show it.
fn known_lead(cloud: &Cloud, own: &Write, input: &Write, result: &AttemptRecord) -> Option<Millis> {
    let input_ended = input.ended?;
    if !own.partition.external {
        return Some(input_ended - own.began);
    }
    let input_plan = cloud.plan.job(&input.partition.job);
    match cloud.plan.job(&own.partition.job).reporting {
        Reporting::Times | Reporting::TimesAndRevision => {
            (!result.finish_unknown).then_some(input_ended - own.began - CLOCK_SKEW)
        }
        // Every job that states a start says that it took its estimate.
        Reporting::Marker | Reporting::Bare => {
            result.started_at.and(Some(input_ended - input_plan.estimate - own.ended?))
        }
    }
}
