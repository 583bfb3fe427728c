//! AWS Data Pipeline: a definition as a pipeline for each of its schedules.

mod activity;
mod definition;
mod expression;
mod schedule;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use tidegate_model::words::prefixed;

use crate::{
    draft::{Job, Need, Pipeline, Project, Work},
    files::{self, SourceFile},
    json::Json,
    names::{self, Names},
    place::{Place, Result},
};
use definition::{Definition, Object};

pub fn import(location: &Path, parameters: &BTreeMap<String, String>) -> Result<Project> {
    let mut notes = Vec::new();
    let mut names = Names::default();
    let is_folder = location.is_dir();
    let pipelines =
        files::read_each(&files::list(location, &["json"])?, &mut notes, |file, notes| {
            let json = Json::read(file)?;
            if is_folder && definition::objects_of(&json).is_none() {
                notes.push(file.place.note("the file was left out: it has no `objects`"));
                return Ok(Vec::new());
            }
            translate(&Definition::read(&json, &file.place, parameters)?, file, &mut names)
        })?;
    Ok(Project { pools: BTreeMap::new(), pipelines, notes })
}

fn translate(
    definition: &Definition,
    file: &SourceFile,
    names: &mut Names,
) -> Result<Vec<Pipeline>> {
    let activities: Vec<_> =
        definition.objects.iter().filter(|object| definition.is_activity(object)).collect();
    if activities.is_empty() {
        return Err(file.place.error("has no activity"));
    }
    let mut by_schedule = BTreeMap::<_, Vec<_>>::new();
    for activity in &activities {
        let schedule =
            definition.references(activity, "schedule")?.first().map(|(schedule, _)| schedule.id);
        by_schedule.entry(schedule).or_default().push(*activity);
    }
    let mut graph = Graph::new(definition, &activities)?;
    let mut pipelines = Vec::new();
    for (schedule, members) in &by_schedule {
        let suffix = prefixed("_", schedule.filter(|_| by_schedule.len() > 1));
        let mut pipeline = Pipeline::new(names.claim(&(file.stem() + &suffix)), file.place.clone());
        schedule::apply(definition, members, &mut pipeline)?;
        graph
            .pipeline_of
            .extend(members.iter().map(|activity| (activity.id, pipeline.name.clone())));
        pipelines.push(pipeline);
    }
    for (pipeline, members) in pipelines.iter_mut().zip(by_schedule.values()) {
        graph.fill(pipeline, members)?;
    }
    Ok(pipelines)
}

/// What activities wait for.
struct Graph<'a> {
    definition: &'a Definition<'a>,
    /// The rest are by object id.
    names: BTreeMap<&'a str, String>,
    producers: BTreeMap<&'a str, Vec<&'a Object<'a>>>,
    pipeline_of: BTreeMap<&'a str, String>,
}

impl<'a> Graph<'a> {
    fn new(definition: &'a Definition<'a>, activities: &[&'a Object<'a>]) -> Result<Self> {
        let mut producers = BTreeMap::<_, Vec<_>>::new();
        for activity in activities {
            for (node, _) in definition.references(activity, "output")? {
                producers.entry(node.id).or_default().push(*activity);
            }
        }
        let names = names::assign(definition.objects.iter().map(|object| object.id));
        Ok(Self { definition, names, producers, pipeline_of: BTreeMap::new() })
    }

    fn fill(&self, pipeline: &mut Pipeline, activities: &[&'a Object<'a>]) -> Result<()> {
        let mut awaited = BTreeMap::new();
        let mut jobs = Vec::new();
        for activity in activities {
            let mut job =
                activity::job(self.definition, activity, &self.names[activity.id], pipeline);
            for (input, place) in self.inputs(activity)? {
                let other = self.pipeline_of.get(input.id).filter(|other| **other != pipeline.name);
                let need = Need::new(&self.names[input.id], 0, &place);
                job.needs.push(Need {
                    pipeline: other.cloned(),
                    matching: other.map(|_| "covering"),
                    ..need
                });
                if !self.pipeline_of.contains_key(input.id) {
                    awaited.insert(input.id, input);
                }
            }
            jobs.push(job);
        }
        pipeline.jobs =
            awaited.into_values().map(|object| self.external(object)).chain(jobs).collect();
        Ok(())
    }

    /// The activities that one waits for, its preconditions, and the data that no activity makes.
    fn inputs(&self, activity: &'a Object<'a>) -> Result<Vec<(&'a Object<'a>, Place)>> {
        let mut inputs = Vec::new();
        let mut pending = vec![activity];
        let mut seen = BTreeSet::new();
        while let Some(object) = pending.pop() {
            for key in ["dependsOn", "input", "precondition"] {
                for (input, place) in self.definition.references(object, key)? {
                    if !seen.insert(input.id) {
                        continue;
                    }
                    if self.definition.kind(input).ends_with("DataNode") {
                        pending.push(input);
                    }
                    let makers = self.producers.get(input.id).into_iter().flatten().copied();
                    let makers: Vec<_> = makers.filter(|maker| maker.id != activity.id).collect();
                    let sources = if makers.is_empty() { vec![input] } else { makers };
                    inputs.extend(sources.into_iter().map(|source| (source, place.clone())));
                }
            }
        }
        Ok(inputs)
    }

    fn external(&self, object: &Object) -> Job {
        let mut job = Job::new(self.names[object.id].clone(), object.place.clone(), Work::External);
        // A precondition or a data node accepts data that arrived before the period's end.
        job.early = true;
        let kind = self.definition.kind(object);
        let message = format!("the `{kind}` is now an external job; have its event posted");
        job.note(&object.place, message);
        job
    }
}
