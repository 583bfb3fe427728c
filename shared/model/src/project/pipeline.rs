//! One pipeline, as written.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    job::{self, JobDraft},
    needs::is_all,
    problem::{At, Mistake, Problems},
    shared::Shared,
    timing::{self, Timing},
    values::{Fields, declared_name},
    yaml::{Entry, Node, Value},
};
use crate::{Baseline, CatchUp, JobIx, Name, Shell, excerpt::quoted, limits};

pub(super) const KEYS: &[&str] = &[
    "pipeline",
    "schedule",
    "timezone",
    "weekdays",
    "holidays",
    "start_after",
    "spread",
    "since",
    "overlap",
    "catch_up",
    "manual",
    "shell",
    "owner",
    "description",
    "pools",
    "jobs",
    "baselines",
];
pub(super) const BASELINE_KEYS: &[&str] =
    &["jobs", "by", "margin", "priority", "owner", "description"];
pub(super) const CATCH_UPS: &[(&str, CatchUp)] =
    &[("all", CatchUp::All), ("latest", CatchUp::Latest), ("none", CatchUp::None)];

pub(super) struct PipelineDraft {
    pub at: At,
    /// Empty if it could not be read.
    pub name: Name,
    pub timing: Option<Timing>,
    pub overlap: bool,
    pub overlap_at: Option<At>,
    pub catch_up: CatchUp,
    pub manual: bool,
    pub shell: Option<Shell>,
    pub owner: Option<Name>,
    pub jobs: Vec<JobDraft>,
    pub baselines: Vec<Baseline>,
    pub by_name: BTreeMap<Name, usize>,
    /// The job that had each earlier name.
    renamed: BTreeMap<Name, usize>,
    /// The index that each job's first shard gets.
    first_indexes: Vec<usize>,
    /// Counting each shard.
    job_count: usize,
}

pub(super) fn read(
    document: &Node,
    shared: &mut Shared,
    problems: &mut Problems,
) -> Option<PipelineDraft> {
    let fields = Fields::new(document, "a pipeline", KEYS, problems)?;
    for (key, example) in
        [("pipeline", "sales"), ("schedule", "daily"), ("jobs", "{load: {run: ./load.sh}}")]
    {
        fields.require(key, example, document.at, problems);
    }
    shared.read_pools(&fields, problems);
    let name = fields.read("pipeline", problems, Node::name).unwrap_or_default();
    let mut pipeline = PipelineDraft {
        at: fields.get("pipeline").unwrap_or(document).at,
        timing: timing::read(&fields, &name, problems),
        name,
        overlap: fields.read("overlap", problems, Node::flag).unwrap_or(true),
        overlap_at: fields.entry("overlap").map(|entry| entry.at),
        catch_up: fields
            .read("catch_up", problems, |node, what| node.choice(what, CATCH_UPS))
            .unwrap_or_default(),
        manual: fields.read("manual", problems, Node::flag).unwrap_or_default(),
        shell: fields.read("shell", problems, Node::shell),
        owner: fields.read("owner", problems, Node::name),
        jobs: Vec::new(),
        baselines: Vec::new(),
        by_name: BTreeMap::new(),
        renamed: BTreeMap::new(),
        first_indexes: Vec::new(),
        job_count: 0,
    };
    let entries = fields.read("jobs", problems, job_entries)?;
    let within_limit = pipeline.read_jobs(entries, problems);
    problems.ok(within_limit)?;
    pipeline.index_earlier_names(problems);
    pipeline.read_baselines(&fields, problems);
    Some(pipeline)
}

fn job_entries<'a>(node: &'a Node, what: &str) -> Result<&'a [Entry], Mistake> {
    match &node.value {
        Value::Map(entries) if entries.is_empty() => {
            Err(Mistake::new(node.at, "a pipeline needs at least one job"))
        }
        _ => node.entries(what).map_err(|mistake| {
            mistake.hint(
                "write each job's name as a key, with no `-` before it: `load: {run: ./load.sh}`",
            )
        }),
    }
}

impl PipelineDraft {
    /// The indexes that a written job's shards get.
    pub fn indexes(&self, job: usize) -> impl Iterator<Item = JobIx> + use<> {
        let first = self.first_indexes[job];
        (first..first + self.jobs[job].count()).map(JobIx::new)
    }

    pub fn find_job(&self, name: &str, at: At, problems: &mut Problems) -> Result<usize, Mistake> {
        if let Some(job) = self.by_name.get(name) {
            return Ok(*job);
        }
        let hint = match self.renamed.get(name) {
            Some(job) => Some(format!("it was renamed to `{}`", self.jobs[*job].job.name)),
            None => problems.suggest(name, self.by_name.keys().map(Name::as_str)),
        };
        let mistake =
            Mistake::new(at, format!("pipeline `{}` has no job named {}", self.name, quoted(name)));
        Err(mistake.maybe_hint(hint))
    }

    fn read_jobs(&mut self, entries: &[Entry], problems: &mut Problems) -> Result<(), Mistake> {
        let names: BTreeSet<&str> = entries.iter().map(|entry| &*entry.key).collect();
        for entry in entries {
            let job = job::read(entry, &names, problems);
            self.by_name.insert(job.job.name.clone(), self.jobs.len());
            self.first_indexes.push(self.job_count);
            self.job_count += job.count();
            self.jobs.push(job);
            if self.job_count > limits::MAX_JOBS_PER_PIPELINE {
                let (name, limit) = (&self.name, limits::MAX_JOBS_PER_PIPELINE);
                let message =
                    format!("pipeline `{name}` passes the limit of {limit} jobs, counting shards");
                return Err(Mistake::new(entry.at, message)
                    .hint("split it into pipelines that need each other"));
            }
        }
        Ok(())
    }

    fn index_earlier_names(&mut self, problems: &mut Problems) {
        for (index, job) in self.jobs.iter().enumerate() {
            for (name, at) in job.job.renamed_from.iter().zip(&job.renamed_at) {
                let why = if self.by_name.contains_key(name) {
                    format!("the pipeline still has a job named `{name}`")
                } else if let Some(other) = self.renamed.insert(name.clone(), index) {
                    format!("job `{}` is also renamed from `{name}`", self.jobs[other].job.name)
                } else {
                    continue;
                };
                problems.error(Mistake::new(*at, why).hint("a history can belong to only one job"));
            }
        }
    }

    fn read_baselines(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        let entries = fields.read("baselines", problems, Node::entries).unwrap_or_default();
        let limit = limits::MAX_BASELINES_PER_PIPELINE;
        if let Some(extra) = entries.get(limit) {
            let message = format!("pipeline `{}` passes the limit of {limit} baselines", self.name);
            return problems.error(Mistake::new(extra.at, message));
        }
        self.baselines =
            entries.iter().filter_map(|entry| self.read_baseline(entry, problems)).collect();
    }

    fn read_baseline(&self, entry: &Entry, problems: &mut Problems) -> Option<Baseline> {
        let name = declared_name(entry, problems);
        let fields = Fields::new(
            &entry.value,
            &format!("baseline {}", quoted(&name)),
            BASELINE_KEYS,
            problems,
        )?;
        fields.require("jobs", "[bi_import]", entry.at, problems);
        fields.require("by", "\"06:00\"", entry.at, problems);
        let priority =
            |node: &Node, what: &str| node.whole(what, 1..=limits::MAX_BASELINE_PRIORITY.into());
        let jobs = fields.get("jobs").map(|jobs| self.baseline_jobs(jobs, problems));
        let by = fields.read("by", problems, Node::moment);
        let margin = fields.read("margin", problems, Node::duration).unwrap_or_default();
        let priority = fields
            .read("priority", problems, priority)
            .and_then(|n| n.try_into().ok())
            .unwrap_or(1);
        let owner = fields.read("owner", problems, Node::name);
        Some(Baseline { name, jobs: jobs?, by: by?, margin, priority, owner })
    }

    fn baseline_jobs(&self, node: &Node, problems: &mut Problems) -> Vec<JobIx> {
        if node.items().is_empty() {
            problems.error(Mistake::new(node.at, "a baseline needs at least one job"));
        }
        let own_prefix = format!("{}.", self.name);
        let mut jobs = BTreeSet::new();
        for item in node.items().iter().filter(|item| !is_all(item)) {
            let Some(text) = problems.ok(item.text("a baseline's job")) else { continue };
            let job =
                self.find_job(text.strip_prefix(&own_prefix).unwrap_or(text), item.at, problems);
            jobs.extend(problems.ok(job));
        }
        if node.items().iter().any(is_all) {
            return (0..self.job_count).map(JobIx::new).collect();
        }
        jobs.into_iter().flat_map(|job| self.indexes(job)).collect()
    }
}
