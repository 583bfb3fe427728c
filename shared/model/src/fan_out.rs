//! Shards that are known only at run time.
//!
//! A definition has one *placeholder* for a job with `shards: {from: LIST}`. A run replaces it with
//! a shard for each name once the job `LIST` has put the names out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    Job, JobIx, Name, Pipeline,
    definition::Shard,
    excerpt::quoted,
    limits::{
        MAX_EDGES_PER_RUN, MAX_EXPANDED_BYTES, MAX_JOBS_PER_RUN, MAX_LISTED_SHARDS,
        MAX_SHARD_NAME_BYTES,
    },
    name,
};

/// The names that each list job has put out. No list is empty.
pub type Lists = BTreeMap<Name, Vec<Name>>;

/// The names in a list job's output, each once and in their order.
pub fn read_list(output: Option<&Value>) -> Result<Vec<Name>, String> {
    let Some(Value::Array(items)) = output else {
        let what = output.map_or("it had no output".into(), |output| {
            format!("its output is {}", quoted(&output.to_string()))
        });
        return Err(format!(
            "it must put out a JSON list of names, such as [\"a.csv\"] or [], but {what}"
        ));
    };
    let mut seen = BTreeMap::new();
    let mut names = Vec::new();
    for (item, place) in items.iter().zip(1..) {
        let text: Name = match item {
            Value::String(text) => text.as_str().into(),
            // Any other number may have been rounded on its way here.
            Value::Number(number) if !number.is_f64() => number.to_string().into(),
            _ => {
                return Err(format!(
                    "item {place} of its list is not text or a whole number of 64 bits"
                ));
            }
        };
        if text.is_empty() {
            return Err(format!("item {place} of its list is empty text, which names nothing"));
        }
        if text.len() > MAX_SHARD_NAME_BYTES {
            return Err(format!(
                "item {place} of its list is over the limit of {MAX_SHARD_NAME_BYTES} bytes"
            ));
        }
        match seen.insert(name::of_shard("", &text), text.clone()) {
            None => names.push(text),
            Some(earlier) if earlier == text => {}
            Some(_) => return Err(format!("item {place} of its list is shown as another one is")),
        }
        if names.len() > MAX_LISTED_SHARDS {
            return Err(format!("its list is over the limit of {MAX_LISTED_SHARDS} names"));
        }
    }
    Ok(names)
}

impl Job {
    /// Whether it stands for shards whose names are not known, or for none. It is never released.
    pub fn is_placeholder(&self) -> bool {
        self.fan_out.is_some() && self.shard.is_none()
    }

    /// The list job that its shards come from.
    pub fn list_job(&self) -> Option<&Name> {
        self.fan_out.as_ref().map(|fan_out| &fan_out.from)
    }

    /// The shard of this job that has that name.
    pub(crate) fn shard_named(&self, value: &Name) -> Self {
        Self {
            name: name::of_shard(&self.name, value),
            renamed_from: self.renamed_from.iter().map(|old| name::of_shard(old, value)).collect(),
            shard: Some(Shard { of: self.name.clone(), value: value.clone() }),
            ..self.clone()
        }
    }

    fn is_joined_to(&self, input: &Self) -> bool {
        self.fan_out.as_ref().is_some_and(|fan_out| fan_out.by_shard.contains(&input.name))
    }
}

impl Pipeline {
    /// The jobs that list shards.
    pub fn list_jobs(&self) -> BTreeSet<&Name> {
        self.jobs.iter().filter_map(Job::list_job).collect()
    }

    /// Refuses lists of these lengths, by list job, if a run would be too large with them.
    pub fn check_size_with(&self, length: impl Fn(&Name) -> usize) -> Result<(), String> {
        let count = |job: &Job| job.list_job().map_or(1, &length).max(1);
        let (mut jobs, mut edges, mut bytes) = (0, 0, 0);
        for job in &self.jobs {
            let inputs = job.needs.iter().map(|input| self.job(*input));
            let inputs = inputs.map(|input| if job.is_joined_to(input) { 1 } else { count(input) });
            jobs += count(job);
            edges += count(job) * (inputs.sum::<usize>() + job.links.len());
            if job.is_placeholder() {
                bytes += count(job) * serde_json::to_string(&job.kind).map_or(0, |it| it.len());
            }
        }
        let limit = if jobs > MAX_JOBS_PER_RUN {
            format!("{MAX_JOBS_PER_RUN} jobs")
        } else if edges > MAX_EDGES_PER_RUN {
            format!("{MAX_EDGES_PER_RUN} edges; `by_shard` joins shard to shard")
        } else if bytes > MAX_EXPANDED_BYTES {
            format!("{} MiB of commands", MAX_EXPANDED_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(format!("with its list, the run would be over the limit of {limit}"))
    }

    /// With a shard for each name in the place of every placeholder whose list is given.
    #[must_use]
    pub fn with_shards(&self, lists: &Lists) -> Self {
        let names = |job: &Job| lists.get(job.list_job()?);
        let mut firsts = vec![0];
        for job in &self.jobs {
            firsts.push(firsts[firsts.len() - 1] + names(job).map_or(1, Vec::len));
        }
        let places = |job: JobIx| firsts[job.index()]..firsts[job.index() + 1];
        let mut jobs = Vec::with_capacity(firsts[self.jobs.len()]);
        for job in &self.jobs {
            let needs = |shard: usize| {
                let inputs = job.needs.iter().flat_map(|input| match places(*input) {
                    all if job.is_joined_to(self.job(*input)) => {
                        all.start + shard..all.start + shard + 1
                    }
                    all => all,
                });
                inputs.map(JobIx::new).collect()
            };
            match names(job) {
                None => jobs.push(Job { needs: needs(0), ..job.clone() }),
                Some(names) => jobs.extend(
                    (0..)
                        .zip(names)
                        .map(|(at, it)| Job { needs: needs(at), ..job.shard_named(it) }),
                ),
            }
        }
        let mut baselines = self.baselines.clone();
        for baseline in &mut baselines {
            baseline.jobs =
                baseline.jobs.iter().flat_map(|it| places(*it)).map(JobIx::new).collect();
        }
        Self { jobs, baselines, ..self.clone() }
    }
}
