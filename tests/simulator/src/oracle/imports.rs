//! What a BI import with `reads: all` finds in the tables of its sources, in every period.

use tidegate_insight::view::LiveAttempt;
use tidegate_model::{Instant, Release, limits::CLOCK_SKEW, name::family};

use super::{Check, Oracle, ensure};
use crate::{
    cloud::Cloud,
    facts::Facts,
    project::Reporting,
    warehouse::{Partition, Warehouse, Write, WriteId},
};

/// A job that Tidegate has released begins its work. If it is an import, it reads until that ends.
pub(crate) fn begin_attempt(
    cloud: &Cloud,
    release: &Release,
    killed_at: Option<Instant>,
) -> WriteId {
    let facts = cloud.facts.borrow();
    let mut warehouse = cloud.warehouse();
    let out = facts.out.get(&release.output_id);
    let write = Write {
        partition: Partition {
            job: out.map_or(&release.job, |out| &out.job).clone(),
            run: tidegate_store::RunId::new(&release.pipeline, release.period_start),
            external: false,
        },
        output_id: release.output_id.clone(),
        swaps: out.is_some_and(|out| out.swaps),
        began: cloud.clock.real(),
        ended: None,
        finished: false,
        shown_at_start: cloud.now(),
        killed_at,
    };
    let reads = |import: &Write, source: &Write| {
        let sources = facts.out.get(&import.output_id).map(|out| &out.sources);
        !source.partition.external
            && sources.is_some_and(|sources| sources.contains(family(&source.partition.job)))
    };
    if out.is_none() {
        cloud.violate(format!("guarantee 1: {write:?} began after its attempt had ended"));
    }
    if let Some(other) = warehouse.under_way().find(|it| reads(it, &write) || reads(&write, it)) {
        cloud.violate(format!("guarantee 1: a table was read and written: {write:?}, {other:?}"));
    }
    let id = warehouse.begin(write.clone());
    cloud.trace(|| format!("{id:?} begins: {write:?}"));
    id
}

impl Oracle {
    /// From its release on no source can begin, so this is what the import will read.
    pub(super) fn check_import(&self, cloud: &Cloud, import: &LiveAttempt) -> Check {
        let facts = cloud.facts.borrow();
        let warehouse = cloud.warehouse();
        let sources = &facts.out[&import.output_id].sources;
        for write in warehouse.writes().filter(|it| sources.contains(family(&it.partition.job))) {
            let is_known = !write.partition.external || self.must_be_known(cloud, import, write);
            if !is_known || write.finished || write.swaps || self.is_forgotten(import, write) {
                continue;
            }
            let is_partial = match write.ended {
                Some(_) => is_left_unfinished(cloud, &facts, &warehouse, write),
                None => !write.partition.external || is_waited_for(cloud, &facts, import, write),
            };
            ensure(!is_partial, || format!("guarantee 1: {import:?} reads half of {write:?}"))?;
        }
        Ok(())
    }

    /// An external job that states its times, and was a source whichever version took its reports.
    fn must_be_known(&self, cloud: &Cloud, import: &LiveAttempt, write: &Write) -> bool {
        let plan = &cloud.plan;
        let job = family(&write.partition.job);
        matches!(plan.job(job).reporting, Reporting::Times | Reporting::TimesAndRevision)
            && plan.is_always_external(job)
            && plan.versions.iter().all(|version| version.sources(&import.job).contains(job))
    }

    /// Its run has expired, or it is a shard that the import's version of the job does not have.
    fn is_forgotten(&self, import: &LiveAttempt, write: &Write) -> bool {
        let Partition { run, job, .. } = &write.partition;
        if self.runs.get(run).is_some_and(|it| {
            it.pipeline.jobs.iter().any(|it| it.name == *job && it.fan_out.is_some())
        }) && self.runs[&import.run]
            .declared
            .jobs
            .iter()
            .any(|it| it.name == family(job) && it.is_placeholder())
            && !self.unlisted.contains(&(run.clone(), job.clone()))
        {
            return self.expired.get(run).is_some_and(|at| *at >= write.began);
        }
        let lacks = |id| self.runs.get(id).is_some_and(|run| super::job(run, job).is_none());
        self.expired.get(run).is_some_and(|at| *at >= write.began)
            || self.unlisted.contains(&(run.clone(), job.clone()))
            || (run.pipeline == import.run.pipeline && lacks(&import.run))
    }
}

/// No later success, and no word from the operator, has followed a write that was broken off.
fn is_left_unfinished(cloud: &Cloud, facts: &Facts, warehouse: &Warehouse, write: &Write) -> bool {
    let Partition { run, job, external } = &write.partition;
    let ended = write.ended.unwrap_or(write.began);
    let is_heard =
        !external || facts.heard.get(&write.output_id).is_some_and(|it| it.end.is_some());
    let follows = |later: &Write| {
        let slack = CLOCK_SKEW + cloud.clock.uncertainty();
        let is_redo = *external && later.partition.run == *run && later.began > write.began;
        later.partition.job == *job
            && (is_redo || (later.finished && later.ended.is_some_and(|at| at + slack >= ended)))
    };
    let mut accepting = facts.endings.iter().filter(|ending| ending.accepts);
    is_heard
        && !warehouse.writes().any(follows)
        && !accepting.any(|ending| ending.may_follow(&run.pipeline, job, write.began))
}

/// An external source had reported its start when the import became ready, and has not timed out.
fn is_waited_for(cloud: &Cloud, facts: &Facts, import: &LiveAttempt, write: &Write) -> bool {
    let Partition { run, job, .. } = &write.partition;
    let slack = cloud.clock.uncertainty();
    let heard_at = facts.heard.get(&write.output_id).and_then(|heard| heard.start);
    heard_at.is_some_and(|at| at + slack < import.ready_at)
        && import.released_at + slack < write.shown_at_start + cloud.plan.job(job).timeout
        && !facts.endings.iter().any(|ending| ending.may_follow(&run.pipeline, job, write.began))
}
