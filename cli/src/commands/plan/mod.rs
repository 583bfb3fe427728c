//! Commands about time: what will happen, what did, and whether baselines are met.

pub mod baselines;
pub mod cost;
pub mod explain;
pub mod forecast;
mod gantt;
pub mod load;
pub mod simulate;
mod what_if;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use tidegate_analysis::{
    cost::{Cost, Runtimes},
    volume::Volume,
};
use tidegate_insight::{Reader, baselines::Instance};
use tidegate_model::{Instant, Job, Name, Project, name};

use crate::backend::Target;

/// The measured runtimes of a project's pipelines. With no state there are none.
fn history(target: &Target, project: &Project) -> Result<BTreeMap<Name, Runtimes>> {
    let backend = target.open()?;
    let mut history = BTreeMap::new();
    let mut reader = backend.reader()?;
    backend.block_on(reader.suppose_renamed(&backend, project))?;
    for pipeline in &project.pipelines {
        if reader.calendar(&pipeline.name).is_ok() {
            let runtimes = backend.block_on(reader.runtimes(&backend, &pipeline.name))?;
            history.insert(pipeline.name.clone(), runtimes);
        }
    }
    Ok(history)
}

fn cost_of(history: &BTreeMap<Name, Runtimes>, pipeline: &Name, job: &Job, now: Instant) -> Cost {
    history.get(pipeline).map_or(Cost::stated(job), |runtimes| runtimes.cost(job, now))
}

fn volume_of(
    history: &BTreeMap<Name, Runtimes>,
    pipeline: &Name,
    job: &Job,
    now: Instant,
) -> Volume {
    let shards = history.get(pipeline).map_or(1, |runtimes| runtimes.shard_count(job, now));
    Volume { cost: cost_of(history, pipeline, job, now).value, shards }
}

/// What `PIPELINE`, `PIPELINE.BASELINE` or a bare `BASELINE` names. The default is everything.
#[derive(Default)]
struct Chosen {
    pipeline: Option<Name>,
    baseline: Option<Name>,
}

impl Chosen {
    fn read(reader: &Reader, typed: Option<&str>) -> Result<Self> {
        let Some(typed) = typed else { return Ok(Self::default()) };
        // The pipeline may go by an earlier name.
        let (first, rest) = typed.split_at(typed.find('.').unwrap_or(typed.len()));
        let typed = &format!("{}{rest}", reader.current_name(&first.into()))[..];
        if reader.calendar(typed).is_ok() {
            return Ok(Self { pipeline: Some(typed.into()), baseline: None });
        }
        let pipelines = &reader.project().pipelines;
        let all: Vec<_> = (pipelines.iter())
            .flat_map(|each| each.baselines.iter().map(|it| (&each.name, &it.name)))
            .map(|(pipeline, baseline)| (pipeline, baseline, format!("{pipeline}.{baseline}")))
            .collect();
        let named: Vec<_> =
            all.iter().filter(|(_, short, full)| *short == typed || full == typed).collect();
        match named[..] {
            [(pipeline, baseline, _)] => Ok(Self {
                pipeline: Some((*pipeline).clone()),
                baseline: Some((*baseline).clone()),
            }),
            [] => {
                let baselines =
                    all.iter().flat_map(|(_, short, full)| [short.as_str(), full.as_str()]);
                let known = baselines.chain(pipelines.iter().map(|each| each.name.as_str()));
                bail!(name::unknown("pipeline or baseline", typed, known))
            }
            _ => bail!(
                "several baselines are named `{typed}`: {}",
                list(named.iter().map(|each| each.2.clone()))
            ),
        }
    }

    fn has_pipeline(&self, pipeline: &Name) -> bool {
        self.pipeline.as_ref().is_none_or(|chosen| chosen == pipeline)
    }

    fn has(&self, instance: &Instance) -> bool {
        self.has_pipeline(&instance.pipeline)
            && self.baseline.as_ref().is_none_or(|chosen| *chosen == instance.baseline)
    }
}

/// `a, b and c`
fn list(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let mut names: Vec<_> = names.collect();
    if names.len() > SHOWN {
        let more = names.split_off(SHOWN - 1).len();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
