//! Jobs as dense arrays: one pipeline's [`Outline`], and a whole project's [`Graph`].

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, Range},
    sync::Arc,
};

use tidegate_model::{
    Job, JobIx, Name, Pipeline, Project, fan_out,
    graph::{Lists, Ties, topological_order},
    name,
};

/// A pipeline with the look-ups that its definition lacks.
#[derive(Debug)]
pub struct Outline {
    pub pipeline: Arc<Pipeline>,
    /// Current names, family names and earlier names.
    names: BTreeMap<Name, Range<u32>>,
    dependants: Lists<JobIx>,
    imports: Vec<JobIx>,
    /// The jobs that link to each (pipeline, job).
    linked: BTreeMap<Name, BTreeMap<Name, Vec<JobIx>>>,
    /// The same, by the one shard that a link takes, if it does not take all.
    linked_by_shard: BTreeMap<(Name, Name, Option<Name>), Vec<JobIx>>,
    /// The jobs that list shards.
    list_jobs: BTreeSet<Name>,
    /// For a run that has shards from lists: its definition, and those lists.
    fanned_out: Option<(Arc<Outline>, fan_out::Lists)>,
}

impl Outline {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        let mut linked = BTreeMap::<Name, BTreeMap<Name, Vec<JobIx>>>::new();
        let mut linked_by_shard = BTreeMap::<_, Vec<_>>::new();
        let mut edges = Vec::new();
        for (ix, job) in pipeline.job_indexes().zip(&pipeline.jobs) {
            edges.extend(job.needs.iter().map(|input| (input.0, ix)));
            for link in &job.links {
                let jobs = linked.entry(link.pipeline.clone()).or_default();
                jobs.entry(link.job.clone()).or_default().push(ix);
                let target = (link.pipeline.clone(), link.job.clone(), link.shard.clone());
                linked_by_shard.entry(target).or_default().push(ix);
            }
        }
        let imports = pipeline.job_indexes().filter(|ix| pipeline.job(*ix).reads_all_periods());
        let dependants = Lists::new(pipeline.jobs.len(), edges.into_iter());
        let list_jobs = pipeline.list_jobs().into_iter().cloned().collect();
        Self {
            names: places_by_name(&pipeline),
            dependants,
            imports: imports.collect(),
            linked,
            linked_by_shard,
            list_jobs,
            fanned_out: None,
            pipeline,
        }
    }

    /// A run's outline, given its definition's.
    pub fn with_shards(self: &Arc<Self>, lists: fan_out::Lists) -> Arc<Self> {
        let declared = self.declared();
        if lists.is_empty() {
            return declared.clone();
        }
        let own = Self::new(Arc::new(declared.pipeline.with_shards(&lists)));
        Arc::new(Self { fanned_out: Some((declared.clone(), lists)), ..own })
    }

    /// With a placeholder for the shards of each list.
    pub fn declared(self: &Arc<Self>) -> &Arc<Self> {
        self.fanned_out.as_ref().map_or(self, |(declared, _)| declared)
    }

    /// The lists whose shards it has.
    pub fn lists(&self) -> &fan_out::Lists {
        static NONE: fan_out::Lists = BTreeMap::new();
        self.fanned_out.as_ref().map_or(&NONE, |(_, lists)| lists)
    }

    pub fn lists_shards(&self, job: &str) -> bool {
        self.list_jobs.contains(job)
    }

    pub fn list_jobs(&self) -> impl Iterator<Item = &Name> {
        self.list_jobs.iter()
    }

    /// What [`Self::find`] gives, as a range.
    pub fn places(&self, name: &str) -> Range<u32> {
        let typed = || self.names.get(&name::of_typed(name));
        self.names.get(name).or_else(typed).cloned().unwrap_or_default()
    }

    /// The job of that name, or all its shards. Earlier names count. Empty if there is none.
    pub fn find(&self, name: &str) -> Vec<JobIx> {
        self.places(name).map(JobIx).collect()
    }

    /// The first of what [`Self::find`] gives.
    pub fn find_first(&self, name: &str) -> Option<JobIx> {
        self.places(name).next().map(JobIx)
    }

    /// The job or its first shard in this version, given its definition in another.
    pub fn first_of_family(&self, job: &Job) -> Option<JobIx> {
        job.family_names().find_map(|name| self.find_first(name))
    }

    /// The BI imports that read all periods.
    pub fn imports(&self) -> &[JobIx] {
        &self.imports
    }

    /// The same job in this version, given its definition in another.
    pub fn counterpart(&self, job: &Job) -> Option<JobIx> {
        let same = |name: &str| {
            let mut jobs = self.names.get(name)?.clone().map(JobIx);
            let shard = |job: &'_ Job| job.shard.as_ref().map(|shard| shard.value.clone());
            jobs.find(|ix| shard(self.job(*ix)) == shard(job))
        };
        job.names().map(Name::as_str).find_map(same)
    }

    /// As [`Self::counterpart`], but a placeholder also stands for any shard of its job.
    pub fn declaration_of(&self, job: &Job) -> Option<JobIx> {
        let placeholder = || self.first_of_family(job).filter(|it| self.job(*it).is_placeholder());
        self.counterpart(job).or_else(placeholder)
    }

    /// As [`Self::counterpart`], but a placeholder stands for all shards of its job.
    pub fn instances_of(&self, job: &Job) -> Vec<JobIx> {
        let first = self.first_of_family(job);
        match first.map(|first| self.job(first)) {
            Some(first) if job.is_placeholder() || first.fan_out.is_some() => {
                self.find(first.family())
            }
            _ => Vec::from_iter(self.counterpart(job)),
        }
    }

    pub fn job_names(&self) -> impl Iterator<Item = &str> {
        self.jobs.iter().map(|job| job.family().as_str())
    }

    /// The jobs of the same run that need `job`.
    pub fn dependants(&self, job: JobIx) -> &[JobIx] {
        self.dependants.of(job.index())
    }

    /// The jobs with a link to `pipeline`, by the name of the job that they link to.
    pub fn linked_to(&self, pipeline: &str) -> Option<&BTreeMap<Name, Vec<JobIx>>> {
        self.linked.get(pipeline)
    }

    /// The jobs with a link to all of `job` in `pipeline`, or to this shard of it.
    pub fn linked_to_job(
        &self,
        pipeline: &Name,
        job: &str,
        shard: Option<&Name>,
    ) -> impl Iterator<Item = JobIx> {
        let job = self.linked_to(pipeline).and_then(|jobs| Some(jobs.get_key_value(job)?.0));
        let linked = |shard: Option<&Name>| {
            self.linked_by_shard.get(&(pipeline.clone(), job?.clone(), shard.cloned()))
        };
        [linked(None), shard.and_then(|shard| linked(Some(shard)))]
            .into_iter()
            .flatten()
            .flatten()
            .copied()
    }
}

fn places_by_name(pipeline: &Pipeline) -> BTreeMap<Name, Range<u32>> {
    let mut names = Vec::with_capacity(pipeline.jobs.len());
    for (job, place) in pipeline.jobs.iter().zip(0..) {
        for name in job.names() {
            let family = name::family(name);
            names.push((name.clone(), place..place + 1));
            names.extend((family.len() < name.len()).then(|| (family.into(), place..place + 1)));
        }
    }
    // A map is built much faster from sorted entries. Each name's places stay in order.
    names.sort_by(|(a, _), (b, _)| a.cmp(b));
    names.dedup_by(|(name, later), (kept, places)| {
        let is_same = name == kept;
        places.end = if is_same { later.end } else { places.end };
        is_same
    });
    names.into_iter().collect()
}

impl Deref for Outline {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

/// A job's index among all of a project's jobs, in file order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub u32);

impl Node {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One input of a job.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: Node,
    /// In the dependant's own periods.
    pub back: u16,
    /// The index in the dependant's `links`; `None` for one of its `needs`.
    pub link: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub pipelines: Vec<Arc<Outline>>,
    firsts: Vec<u32>,
    inputs: Lists<Edge>,
    order: Vec<Node>,
    readers: BTreeMap<Name, Vec<usize>>,
}

impl Graph {
    pub fn new(project: &Project) -> Self {
        Self::of(
            project.pipelines.iter().map(|each| Arc::new(Outline::new(each.clone()))).collect(),
        )
    }

    /// Links to pipelines or jobs that are not among `pipelines` are left out.
    pub fn of(pipelines: Vec<Arc<Outline>>) -> Self {
        let mut firsts = vec![0];
        for (place, pipeline) in pipelines.iter().enumerate() {
            firsts.push(firsts[place] + JobIx::new(pipeline.jobs.len()).0);
        }
        let places: BTreeMap<_, _> = pipelines.iter().map(|each| &each.name).zip(0..).collect();
        let node = |place: usize, job: JobIx| Node(firsts[place] + job.0);
        let mut edges = Vec::new();
        for (place, pipeline) in pipelines.iter().enumerate() {
            for (ix, job) in pipeline.job_indexes().zip(&pipeline.jobs) {
                let to = node(place, ix).0;
                let need =
                    |input: &JobIx| (to, Edge { from: node(place, *input), back: 0, link: None });
                edges.extend(job.needs.iter().map(need));
                for (link, number) in job.links.iter().zip(0..) {
                    let Some(&upstream) = places.get(&link.pipeline) else { continue };
                    let outline: &Outline = &pipelines[upstream];
                    for input in outline.find(&link.target()) {
                        let from = node(upstream, input);
                        edges.push((to, Edge { from, back: link.back, link: Some(number) }));
                    }
                }
            }
        }
        let count = firsts[pipelines.len()] as usize;
        let same_period = edges.iter().filter(|(_, edge)| edge.back == 0);
        let upstream = Lists::new(count, same_period.map(|(to, edge)| (*to, edge.from.0)));
        let (order, _) = topological_order(&upstream, Ties::FirstReady);
        let order = order.into_iter().map(Node).collect();
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (place, pipeline) in pipelines.iter().enumerate() {
            for upstream in pipeline.linked.keys() {
                readers.entry(upstream.clone()).or_default().push(place);
            }
        }
        Self { pipelines, firsts, inputs: Lists::new(count, edges.into_iter()), order, readers }
    }

    /// The places of the pipelines that have a link to `pipeline`.
    pub fn readers(&self, pipeline: &str) -> &[usize] {
        self.readers.get(pipeline).map_or(&[], Vec::as_slice)
    }

    pub fn len(&self) -> usize {
        self.inputs.key_count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> + use<> {
        (0..self.firsts[self.pipelines.len()]).map(Node)
    }

    /// The node of a job, given its pipeline's index in `pipelines`.
    pub fn node(&self, pipeline: usize, job: JobIx) -> Node {
        Node(self.firsts[pipeline] + job.0)
    }

    pub fn locate(&self, node: Node) -> (usize, JobIx) {
        let pipeline = self.firsts.partition_point(|first| *first <= node.0) - 1;
        (pipeline, JobIx(node.0 - self.firsts[pipeline]))
    }

    pub fn job(&self, node: Node) -> &Job {
        let (pipeline, job) = self.locate(node);
        self.pipelines[pipeline].job(job)
    }

    pub fn inputs(&self, node: Node) -> &[Edge] {
        self.inputs.of(node.index())
    }

    /// Every job comes after all that need it, look-backs aside.
    pub fn sinks_first(&self) -> &[Node] {
        &self.order
    }
}
