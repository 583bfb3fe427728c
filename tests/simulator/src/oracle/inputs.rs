//! Guarantee 1: no job starts without its inputs, and no result stands on data that was replaced.

use tidegate_engine::{
    Outcome, RunId,
    view::{JobState, JobView, LiveAttempt, RunView},
};

use super::{Check, Oracle, ensure, job};
use crate::{
    cloud::{Cloud, EPOCH},
    project::{JobPlan, Need, PIPELINES},
};

impl Oracle {
    /// A job's required inputs: each run, with the names of the job or its shards.
    fn required<'a>(
        cloud: &'a Cloud,
        run: &RunId,
        plan: &'a JobPlan,
    ) -> Vec<(&'a Need, RunId, String)> {
        let mut inputs = Vec::new();
        for need in plan.needs.iter().filter(|need| !need.optional) {
            let upstream = &cloud.plan.jobs[need.job];
            let shards: &[&str] = if upstream.sharded { &["[x]", "[y]"] } else { &[""] };
            for start in
                cloud.plan.inputs(plan, need, run.start).into_iter().filter(|start| *start >= EPOCH)
            {
                let run = RunId::new(&PIPELINES[upstream.pipeline].0.into(), start);
                inputs.extend(
                    shards
                        .iter()
                        .map(|shard| (need, run.clone(), format!("{}{shard}", upstream.name))),
                );
            }
        }
        inputs
    }

    /// The `output_id` of a job's standing result; empty if it was marked done.
    fn standing_result(&self, run: &RunView, job: &JobView) -> Option<&str> {
        let Some(accepted) = job.accepted else {
            return (job.state == JobState::Succeeded).then_some("");
        };
        let record = self.record(&run.id, &job.name, accepted)?;
        (record.outcome == Outcome::Succeeded && record.generation == job.generation)
            .then_some(&record.output_id)
    }

    pub(super) fn check_release(&self, cloud: &Cloud, attempt: &LiveAttempt) -> Check {
        let plan = cloud.plan.job(&attempt.job);
        for (need, id, name) in Self::required(cloud, &attempt.run, plan) {
            let input = self.runs.get(&id).and_then(|run| Some((run, job(run, &name)?)));
            let met = match input {
                Some((_, input)) if plan.always => {
                    !matches!(input.state, JobState::Ready | JobState::Running | JobState::Retrying)
                }
                Some((_, input)) if need.back > 0 && input.state == JobState::Skipped => true,
                Some((run, input)) => input.valid && self.standing_result(run, input).is_some(),
                // Only an operator or a missed period can have skipped it.
                None if cloud.plan.commands > 0 || cloud.plan.may_skip() => {
                    need.back > 0 || plan.always
                }
                None => {
                    need.back > 0
                        && !self
                            .runs
                            .keys()
                            .any(|other| other.pipeline == id.pipeline && *other < id)
                }
            };
            ensure(met, || {
                format!("guarantee 1: {attempt:?} was released without {name} of {id:?}")
            })?;
        }
        Ok(())
    }

    /// Whatever a valid result was given is still the standing result of that input.
    pub(super) fn check_lineage(&self, cloud: &Cloud) -> Check {
        let facts = cloud.facts.borrow();
        for (run, done) in
            self.runs.values().flat_map(|run| run.jobs.iter().map(move |job| (run, job)))
        {
            let Some(output_id) = self.standing_result(run, done).filter(|_| done.valid) else {
                continue;
            };
            for input in facts.given.get(output_id).into_iter().flatten().flatten() {
                let upstream = self.runs.values().find(|run| {
                    run.id.pipeline == input.pipeline && run.period_name == input.period
                });
                let standing =
                    upstream.and_then(|run| self.standing_result(run, job(run, &input.job)?));
                ensure(standing == Some(&input.output_id), || {
                    format!(
                        "guarantee 1: {} of {:?} stands on a replaced result: {input:?}",
                        done.name, run.id
                    )
                })?;
            }
        }
        Ok(())
    }
}
