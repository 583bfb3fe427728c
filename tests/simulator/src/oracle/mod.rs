//! The guarantees, checked against every committed state.

mod facts;
mod inputs;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use tidegate_engine::{
    AttemptRecord, Outcome, Reader, RunId,
    memory::{MemoryStore, at_once},
    view::{Blocker, JobState, JobView, LiveAttempt, RunView},
};
use tidegate_model::{Instant, Name};

pub(crate) use self::facts::Facts;
use crate::{
    cloud::{Cloud, MAX_SKEW},
    project::{Kind, PIPELINES},
};

type Check<T = ()> = Result<T, String>;

#[derive(Default)]
pub(crate) struct Oracle {
    runs: BTreeMap<RunId, RunView>,
    unfinished: Vec<RunId>,
    live: Vec<LiveAttempt>,
    /// The `output_id` of every attempt that was ever committed.
    issued: BTreeMap<(RunId, Name, u32), String>,
    records: BTreeMap<(RunId, Name), Vec<AttemptRecord>>,
}

fn ensure(holds: bool, violation: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(violation()) }
}

fn read<T>(future: impl Future<Output = Result<T, tidegate_engine::Error>>) -> Check<T> {
    at_once(future).map_err(|error| error.to_string())
}

impl Oracle {
    pub(crate) fn check(&mut self, cloud: &Cloud) -> Check {
        let (store, mut reader) =
            (&cloud.disk.truth, cloud.reader().map_err(|error| error.to_string())?);
        let live = read(reader.live_attempts(store))?;
        let before = std::mem::replace(&mut self.unfinished, reader.unfinished_runs());
        let touched: BTreeSet<_> = before.into_iter().chain(self.unfinished.clone()).collect();
        let ended = self.live.iter().filter(|old| {
            !live.iter().any(|new| new.output_id == old.output_id && new.counts == old.counts)
        });
        let mut changed: BTreeSet<_> =
            ended.map(|attempt| (attempt.run.clone(), attempt.job.clone())).collect();
        // An event or a command can take a run from ended to ended within one commit.
        let named = cloud.facts.borrow().named.clone();
        for run in read(reader.view(store, &Vec::from_iter(touched.union(&named).cloned())))? {
            let accepted = |run: &RunView, name: &Name| job(run, name).and_then(|job| job.accepted);
            let differs = |job: &&JobView| {
                job.accepted != self.runs.get(&run.id).and_then(|old| accepted(old, &job.name))
            };
            changed.extend(
                run.jobs.iter().filter(differs).map(|job| (run.id.clone(), job.name.clone())),
            );
            self.runs.insert(run.id.clone(), run);
        }
        for (run, job) in changed {
            let records = read(reader.attempts(store, &run, Some(&job)))?;
            self.check_records(cloud, (run, job), records)?;
        }
        let new: Vec<_> = live
            .iter()
            .filter(|new| !self.live.iter().any(|old| old.output_id == new.output_id))
            .cloned()
            .collect();
        let old = std::mem::replace(&mut self.live, live);
        self.check_slots(cloud, &old)?;
        for attempt in &new {
            cloud.totals.borrow_mut().attempts += 1;
            let key = (attempt.run.clone(), attempt.job.clone(), attempt.attempt);
            ensure(self.issued.insert(key, attempt.output_id.clone()).is_none(), || {
                format!("guarantee 5: {attempt:?} reuses a number")
            })?;
            self.check_release(cloud, attempt)?;
        }
        self.check_order(cloud, &mut reader, &new)?;
        if cloud.one_in(10) {
            audit(&mut reader, store)?;
        }
        self.check_lineage(cloud)
    }

    fn record(&self, run: &RunId, job: &Name, attempt: u32) -> Option<&AttemptRecord> {
        self.records
            .get(&(run.clone(), job.clone()))?
            .iter()
            .find(|record| record.attempt == attempt)
    }

    /// Guarantee 3.
    fn check_slots(&self, cloud: &Cloud, before: &[LiveAttempt]) -> Check {
        for (pool, size) in ["default", "side"].into_iter().zip(cloud.plan.slots) {
            let uses = self.live.iter().flat_map(|attempt| &attempt.uses);
            let used: u32 = uses.filter(|(name, _)| *name == pool).map(|(_, slots)| slots).sum();
            ensure(used <= size, || {
                format!("guarantee 3: pool {pool} has {used} of {size} slots in use")
            })?;
        }
        for gone in
            before.iter().filter(|old| !self.live.iter().any(|new| new.output_id == old.output_id))
        {
            let recorded = self
                .record(&gone.run, &gone.job, gone.attempt)
                .is_some_and(|record| record.output_id == gone.output_id);
            ensure(recorded, || {
                format!("guarantee 3: {gone:?} gave up its slots with no outcome")
            })?;
        }
        for (run, job) in
            self.runs.values().flat_map(|run| run.jobs.iter().map(move |job| (run, job)))
        {
            let out = self
                .live
                .iter()
                .any(|each| each.counts && each.run == run.id && each.job == job.name);
            let agrees = out == (job.state == JobState::Running)
                || cloud.plan.job(&job.name).kind == Kind::External;
            ensure(agrees, || {
                format!(
                    "guarantee 3: {} of {:?} is {}, which its attempts deny",
                    job.name, run.id, job.state
                )
            })?;
        }
        Ok(())
    }

    /// Guarantee 4, and that no slot lies idle.
    fn check_order(&self, cloud: &Cloud, reader: &mut Reader, released: &[LiveAttempt]) -> Check {
        let rank = |run: &RunView, job: &JobView| {
            let latest_start =
                if job.baseline_priority == 0 { run.period.end - job.priority } else { Instant(0) };
            (!run.origin.is_live(), Reverse(job.baseline_priority), latest_start)
        };
        for run in self.unfinished.iter().map(|id| &self.runs[id]) {
            for ready in run.jobs.iter().filter(|job| job.state == JobState::Ready) {
                let blockers = read(reader.blockers(&cloud.disk.truth, &run.id, ready.index))?;
                let [Blocker::Pool { obstacle, .. }] = blockers[..] else { continue };
                ensure(obstacle.is_some() || cloud.plan.limits_starts(), || {
                    format!("guarantee 3: {} of {:?} fits, and waits", ready.name, run.id)
                })?;
                let fits = |attempt: &&LiveAttempt| {
                    run.pipeline
                        .job(ready.index)
                        .uses
                        .iter()
                        .all(|uses| attempt.uses.contains(uses))
                };
                for attempt in released.iter().filter(fits) {
                    let other = &self.runs[&attempt.run];
                    let fair = job(other, &attempt.job)
                        .is_some_and(|job| rank(other, job) <= rank(run, ready));
                    ensure(fair, || {
                        format!(
                            "guarantee 4: {attempt:?} went before {} of {:?}",
                            ready.name, run.id
                        )
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Guarantee 5, and guarantee 2 for results.
    fn check_records(
        &mut self,
        cloud: &Cloud,
        key: (RunId, Name),
        records: Vec<AttemptRecord>,
    ) -> Check {
        let facts = cloud.facts.borrow();
        for old in self.records.get(&key).into_iter().flatten() {
            let kept = records
                .iter()
                .any(|new| AttemptRecord { refused: old.refused.clone(), ..new.clone() } == *old);
            ensure(kept, || format!("guarantee 5: an outcome was rewritten: {old:?}"))?;
        }
        let mut generations = BTreeSet::new();
        for record in &records {
            let on_time = facts
                .succeeded_at
                .get(&record.output_id)
                .is_some_and(|at| *at + MAX_SKEW * 2 < record.finished_at);
            ensure(!(on_time && record.outcome == Outcome::TimedOut), || {
                format!("guarantee 2: a success was lost: {record:?}")
            })?;
            if record.outcome != Outcome::Succeeded {
                continue;
            }
            ensure(generations.insert(record.generation), || {
                format!("guarantee 5: a second result was accepted: {record:?}")
            })?;
            let result =
                record.output.as_ref().and_then(|output| facts.results.get(output.as_str()?));
            let entitled = result
                .is_some_and(|result| result.entitled && result.output_id == record.output_id);
            let external = cloud.plan.job(&record.job).kind == Kind::External;
            ensure(entitled || external, || {
                format!("guarantee 5: a result without the lease was accepted: {record:?}")
            })?;
        }
        self.records.insert(key, records);
        Ok(())
    }

    pub(crate) fn check_end(&mut self, cloud: &Cloud) -> Check {
        let (store, mut reader) =
            (&cloud.disk.truth, cloud.reader().map_err(|error| error.to_string())?);
        self.check(cloud)?;
        for (pipeline, _) in PIPELINES {
            let ids = read(reader.runs(store, &pipeline.into(), (None, None), usize::MAX))?;
            for run in read(reader.view(store, &ids))? {
                ensure(run.succeeded, || {
                    format!("guarantee 6: {:?} has not succeeded, and is not listed", run.id)
                })?;
                self.runs.insert(run.id.clone(), run);
            }
        }
        self.check_lineage(cloud)?;
        audit(&mut reader, store)?;
        let facts = cloud.facts.borrow();
        let committed: BTreeSet<_> = self.issued.values().collect();
        ensure(facts.given.keys().all(|sent| committed.contains(sent)), || {
            "guarantee 5: an attempt was sent and never committed".into()
        })?;
        for ((run, name), revisions) in facts.posted.iter().filter(|_| cloud.plan.commands == 0) {
            let records = self.records.get(&(run.clone(), name.clone())).into_iter().flatten();
            let counted = records.filter(|record| record.outcome == Outcome::Succeeded).count();
            let independent = cloud.plan.job(name).needs.is_empty();
            ensure(counted <= revisions.len() || !independent, || {
                format!("guarantee 2: a report of {name} of {run:?} counted twice")
            })?;
        }
        Ok(())
    }
}

/// What `doctor` would say of every run.
pub(crate) fn audit(reader: &mut Reader, store: &MemoryStore) -> Check {
    let mut runs = Vec::new();
    for (pipeline, _) in PIPELINES {
        runs.extend(read(reader.runs(store, &pipeline.into(), (None, None), usize::MAX))?);
    }
    let findings = read(reader.audit(store, &runs))?;
    ensure(findings.is_empty(), || format!("the audit finds {findings:?}"))
}

fn job<'a>(run: &'a RunView, name: &str) -> Option<&'a JobView> {
    run.jobs.iter().find(|job| job.name == name)
}
