//! Guarantee 1 in the scheduler's own terms: no job is released without its inputs, or beside an
//! attempt that it must wait for.

use tidegate_insight::view::{JobState, JobView, LiveAttempt, RunView};
use tidegate_model::name::family;
use tidegate_store::{AttemptRecord, Origin, RunId};

use super::{Check, Oracle, ensure, job};
use crate::{cloud::Cloud, project::JobPlan};

/// One job that another needs, in one period.
pub(super) struct Required<'a> {
    pub run: RunId,
    pub plan: &'a JobPlan,
    pub looks_back: bool,
    /// The job or one of its shards; `None` if the period has no run.
    pub found: Option<(&'a RunView, &'a JobView)>,
}

impl Oracle {
    /// By the version of the job's run. A look-back steps over periods in which its job is skipped.
    pub(super) fn required<'a>(
        &'a self,
        cloud: &'a Cloud,
        run: &RunView,
        name: &str,
    ) -> Vec<Required<'a>> {
        let version = cloud.plan.version_of(run);
        let mut inputs = Vec::new();
        let own = version.job(name);
        for need in own.needs.iter().filter(|need| !need.optional) {
            let plan = &version.jobs[need.job];
            let looks_back = need.back > 0;
            let mut starts = cloud.plan.inputs(own, need, run.id.start);
            while let Some(start) = starts.pop().filter(|start| *start >= cloud.plan.since) {
                let run = RunId::new(&plan.pipeline_name().into(), start);
                let input = |found| Required { run: run.clone(), plan, looks_back, found };
                let Some(view) = self.runs.get(&run) else {
                    inputs.push(input(None));
                    continue;
                };
                let is_partner = |job: &&JobView| {
                    !need.by_shard || job.name.ends_with(&name[family(name).len()..])
                };
                let shards = view
                    .jobs
                    .iter()
                    .filter(|job| family(&job.name) == plan.name)
                    .filter(is_partner);
                if looks_back && shards.clone().all(|job| job.state == JobState::Skipped) {
                    starts.push(start - plan.period());
                } else {
                    inputs.extend(shards.map(|job| input(Some((view, job)))));
                }
            }
        }
        inputs
    }

    /// A job that was marked done has none.
    pub(super) fn accepted_result(&self, run: &RunView, job: &JobView) -> Option<&AttemptRecord> {
        let record = self.record(&run.id, &job.name, job.accepted?)?;
        (record.outcome.is_success() && record.generation == job.generation).then_some(record)
    }

    pub(super) fn check_release(&self, cloud: &Cloud, attempt: &LiveAttempt) -> Check {
        let run = &self.runs[&attempt.run];
        let plan = cloud.plan.version_of(run).job(&attempt.job);
        for input in self.required(cloud, run, &attempt.job) {
            let met = match input.found {
                Some((_, job)) if plan.always => {
                    !matches!(job.state, JobState::Ready | JobState::Running | JobState::Retrying)
                }
                Some((run, job)) => {
                    let has_no_attempt = job.accepted.is_none();
                    job.valid && (has_no_attempt || self.accepted_result(run, job).is_some())
                }
                None if self.expired_successes.contains(&input.run) => true,
                None => self.may_go_without(cloud, run, plan, &input),
            };
            let name = &input.plan.name;
            let id = &input.run;
            ensure(met, || {
                format!("guarantee 1: {attempt:?} was released without {name} of {id:?}")
            })?;
            let is_it = |job: &str| match input.found {
                Some((run, found)) if super::job(run, job).is_some() => found.name == job,
                _ => family(job) == name,
            };
            let writing = self.live.iter().find(|it| it.run == *id && is_it(&it.job));
            ensure(writing.is_none(), || {
                format!("guarantee 1: {attempt:?} was released while its input is out: {writing:?}")
            })?;
        }
        let beside = |other: &&LiveAttempt| {
            other.run.pipeline == attempt.run.pipeline
                && other.run != attempt.run
                && other.served_by.is_none()
                && attempt.served_by.is_none()
        };
        let other = self.live.iter().find(beside);
        ensure(cloud.plan.pipelines[plan.pipeline].overlap || other.is_none(), || {
            format!("overlap: {attempt:?} was released beside {other:?}")
        })
    }

    /// Whether an input whose period has no run may have been skipped, or never been due.
    fn may_go_without(
        &self,
        cloud: &Cloud,
        run: &RunView,
        job: &JobPlan,
        input: &Required,
    ) -> bool {
        let facts = cloud.facts.borrow();
        let id = &input.run;
        let may_be_skipped = cloud.plan.pipelines[input.plan.pipeline].catch_up != "all"
            || facts.endings.iter().any(|it| it.skips && it.selection.run == *id);
        let is_owed =
            facts.scheduled_from.is_some_and(|from| id.start + input.plan.period() > from)
                && matches!(run.origin, Origin::Schedule)
                && !facts.is_settled
                && !self.expired.contains_key(id);
        let mut known = self.runs.keys();
        let is_first = !known.any(|other| other.pipeline == id.pipeline && other < id);
        (may_be_skipped && (input.looks_back || job.always))
            || (input.looks_back && is_first && !is_owed)
    }

    /// Whatever a valid result was given is still the accepted result of that input.
    pub(super) fn check_given(&self, cloud: &Cloud, result: &AttemptRecord) -> Check {
        let facts = cloud.facts.borrow();
        for input in facts.given.get(&result.output_id).into_iter().flatten().flatten() {
            let upstream = self
                .runs
                .values()
                .find(|run| run.id.pipeline == input.pipeline && run.period_name == input.period);
            let Some(upstream) = upstream.filter(|run| !self.expired.contains_key(&run.id)) else {
                continue;
            };
            // A version that drops an input or a shard leaves what was built on it as it is.
            let own = cloud.plan.version_of(&self.runs[&result.run]);
            let needs = own.job(&result.job).needs.iter();
            let is_needed = needs.into_iter().any(|it| own.jobs[it.job].name == family(&input.job));
            let Some(job) = job(upstream, &input.job).filter(|_| is_needed) else { continue };
            // `mark-done` hands on the output of a breach.
            let by_hand = || {
                self.record(&upstream.id, &job.name, job.attempts)
                    .filter(|_| job.valid && job.accepted.is_none())
            };
            let accepted = self
                .accepted_result(upstream, job)
                .or_else(by_hand)
                .map(|record| &record.output_id);
            ensure(accepted == Some(&input.output_id), || {
                format!("guarantee 1: {result:?} stands on a replaced result: {input:?}")
            })?;
        }
        Ok(())
    }
}
