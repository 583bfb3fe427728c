//! A project in two versions, and what its edges mean, worked out with none of the engine's code.

mod data;
mod random;
mod yaml;

use std::collections::BTreeSet;

use tidegate_insight::view::RunView;
use tidegate_model::{Instant, Millis, name::family};

/// Name and period. The first tiles the second.
pub(crate) const PIPELINES: [(&str, Millis); 2] =
    [("fast", Millis::minutes(1)), ("slow", Millis::minutes(2))];
/// Periods from the plan's `since` on exist, and the first `apply` is this much later.
pub(crate) const HISTORY: Millis = Millis::minutes(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Run,
    Message,
    Launch,
    External,
}

/// What an external job's reports say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reporting {
    /// Its start, and its end with both times.
    Times,
    TimesAndRevision,
    /// Only a success, with its time and a revision, as for an S3 marker.
    Marker,
    /// Only its end, with no time.
    Bare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reads {
    All,
    Period,
}

#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub job: usize,
    pub back: i64,
    pub optional: bool,
    pub by_shard: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    pub name: String,
    pub pipeline: usize,
    pub kind: Kind,
    pub needs: Vec<Need>,
    pub always: bool,
    /// Makes it a BI import.
    pub reads: Option<Reads>,
    /// It writes a copy and swaps that in, so it is safe to duplicate.
    pub swaps: bool,
    pub early: bool,
    pub reporting: Reporting,
    pub estimate: Millis,
    pub timeout: Millis,
    pub data: data::DataPlan,
    shards: usize,
    /// The keys that only a job which Tidegate releases can have.
    options: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PipelinePlan {
    pub catch_up: &'static str,
    pub overlap: bool,
    has_baseline: bool,
}

/// One version's jobs. A job has the same place in both; the first may lack the last.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub jobs: Vec<JobPlan>,
    name: &'static str,
}

/// Why the first periods are missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    NoTicks,
    Paused,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub versions: [Version; 2],
    pub pipelines: [PipelinePlan; 2],
    pub since: Instant,
    /// Of the pools `default` and `side`.
    pub slots: [u32; 2],
    /// While things go wrong. Afterwards runs are kept.
    pub retention: Option<Millis>,
    pub outage: Option<Outage>,
    /// How many commands the operator gives while things go wrong.
    pub commands: usize,
    /// Its jobs have the keys of [`data::DataPlan`].
    pub looks_at_data: bool,
    zone: &'static str,
    starts_per_second: Option<u32>,
}

impl Plan {
    pub(crate) fn version_of(&self, run: &RunView) -> &Version {
        let name = run.pipeline.owner.as_deref();
        self.versions.iter().find(|it| Some(it.name) == name).expect("the owner names the version")
    }

    /// For what the versions have in common.
    pub(crate) fn job(&self, name: &str) -> &JobPlan {
        self.versions[1].job(name)
    }

    pub(crate) fn is_always_external(&self, name: &str) -> bool {
        let jobs = self.versions.iter().filter_map(|version| version.find(name));
        jobs.into_iter().all(|job| job.kind == Kind::External)
    }

    /// Priorities then follow the lengths of recent lists, and so depend on when they are read.
    pub(crate) fn has_lists(&self) -> bool {
        self.versions[1].jobs.iter().any(|job| job.data.shards_from.is_some())
    }

    pub(crate) fn limits_starts(&self) -> bool {
        self.starts_per_second.is_some()
    }

    /// The starts of the upstream periods that a job's period needs.
    pub(crate) fn inputs(&self, job: &JobPlan, need: &Need, start: Instant) -> Vec<Instant> {
        let own = job.period();
        let upstream = self.versions[1].jobs[need.job].period();
        let start = start - own * need.back;
        if upstream <= own {
            return (0..own.0 / upstream.0).map(|part| start + upstream * part).collect();
        }
        let ended = (start + own - self.since).0.div_euclid(upstream.0);
        vec![self.since + upstream * (ended - 1)]
    }
}

impl Version {
    fn find(&self, name: &str) -> Option<&JobPlan> {
        self.jobs.iter().find(|job| job.name == family(name))
    }

    pub(crate) fn job(&self, name: &str) -> &JobPlan {
        self.find(name).expect("every job comes from the plan")
    }

    /// The jobs whose whole tables a job reads. Only a BI import has any.
    pub(crate) fn sources(&self, name: &str) -> BTreeSet<String> {
        let import = self.find(name).filter(|job| job.reads == Some(Reads::All));
        let mut sources = BTreeSet::new();
        let mut unvisited = Vec::from_iter(import);
        while let Some(job) = unvisited.pop() {
            for input in job.needs.iter().filter(|it| !it.optional).map(|it| &self.jobs[it.job]) {
                let is_new = input.name != family(name) && sources.insert(input.name.clone());
                unvisited.extend((is_new && input.pipeline == job.pipeline).then_some(input));
            }
        }
        sources
    }
}

impl JobPlan {
    pub(crate) fn pipeline_name(&self) -> &'static str {
        PIPELINES[self.pipeline].0
    }

    pub(crate) fn period(&self) -> Millis {
        PIPELINES[self.pipeline].1
    }
}
