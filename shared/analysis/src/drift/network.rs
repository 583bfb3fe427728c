//! A project's precedence network: an arc for every dependency that can delay a job without limit.

use tidegate_model::{Job, JobIx, Link, Match, Pipeline, Project};

use super::{Dependency, DependencyKind, JobRef};
use crate::graph::{Graph, Node};

/// An edge of the network, and what in the definitions made it. The solver's edges are copies of
/// arcs, one for each period.
#[derive(Clone, Copy, PartialEq)]
pub struct NetworkArc {
    pub from: u32,
    pub to: u32,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Need,
    /// The index in the dependant's `links`.
    Link(u32),
    /// With `overlap: false`: from a last job to the run's end.
    RunEnd,
    /// With `overlap: false`: from the run's end to a first job of the next run.
    NextRun,
}

/// The arcs that one line of a file adds: those of all shards, or of `overlap: false`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    from: u32,
    to: u32,
    cause: Cause,
}

/// The nodes are the project's jobs, and after them one for the end of each pipeline's run.
pub struct Network {
    pub graph: Graph,
    pub arcs: Vec<NetworkArc>,
    pipelines: Vec<u32>,
    /// For each node, the first shard of its job; otherwise itself.
    families: Vec<u32>,
    /// External jobs that only wait for data from outside.
    outside: Vec<bool>,
}

impl Network {
    pub fn new(project: &Project) -> Self {
        let graph = Graph::new(project);
        let mut pipelines = Vec::new();
        let mut families = Vec::new();
        let mut outside = Vec::new();
        for (pipeline, place) in project.pipelines.iter().zip(0..) {
            // Where every job is external, another scheduler runs them all, and they are the work.
            let shadowed = pipeline.jobs.iter().all(Job::is_external);
            for family in pipeline.jobs.chunk_by(|a, b| a.family() == b.family()) {
                let first = families.len() as u32;
                for job in family {
                    pipelines.push(place);
                    families.push(first);
                    let free = job.needs.is_empty() && job.links.is_empty();
                    outside.push(job.is_external() && free && !shadowed);
                }
            }
        }
        for place in 0..project.pipelines.len() as u32 {
            pipelines.push(place);
            families.push(families.len() as u32);
        }
        let mut network = Self { graph, arcs: Vec::new(), pipelines, families, outside };
        network.add_inputs();
        for (place, _) in project.pipelines.iter().enumerate().filter(|(_, each)| !each.overlap) {
            network.add_no_overlap(place);
        }
        network
    }

    /// An optional input is left out: its dependant goes ahead at a set time, however late it is.
    fn add_inputs(&mut self) {
        for node in self.graph.nodes() {
            let links = &self.graph.job(node).links;
            for input in self.graph.inputs(node) {
                if input.link.is_none_or(|link| links[link as usize].optional_until.is_none()) {
                    let cause = input.link.map_or(Cause::Need, Cause::Link);
                    self.arcs.push(NetworkArc { from: input.from.0, to: node.0, cause });
                }
            }
        }
    }

    /// Outside data does not wait for the previous run, so its jobs get no such arcs.
    fn add_no_overlap(&mut self, place: usize) {
        let pipeline = &self.graph.pipelines[place];
        let end = (self.graph.len() + place) as u32;
        let outside = |job: JobIx| self.outside[self.graph.node(place, job).index()];
        for job in pipeline.job_indexes().filter(|job| !outside(*job)) {
            let node = self.graph.node(place, job).0;
            if pipeline.job(job).needs.iter().all(|input| outside(*input)) {
                self.arcs.push(NetworkArc { from: end, to: node, cause: Cause::NextRun });
            }
            if pipeline.dependants(job).is_empty() {
                self.arcs.push(NetworkArc { from: node, to: end, cause: Cause::RunEnd });
            }
        }
    }

    pub fn nodes(&self) -> usize {
        self.pipelines.len()
    }

    pub fn is_job(&self, node: u32) -> bool {
        (node as usize) < self.graph.len()
    }

    pub fn is_outside_data(&self, node: u32) -> bool {
        self.outside[node as usize]
    }

    pub fn family(&self, node: u32) -> u32 {
        self.families[node as usize]
    }

    /// The index of the node's pipeline in the project.
    pub fn place(&self, node: u32) -> usize {
        self.pipelines[node as usize] as usize
    }

    pub fn pipeline(&self, node: u32) -> &Pipeline {
        &self.graph.pipelines[self.place(node)]
    }

    pub fn jobs(&self, place: usize) -> impl Iterator<Item = (u32, &Job)> {
        (self.graph.node(place, JobIx(0)).0..).zip(&self.graph.pipelines[place].jobs)
    }

    pub fn job(&self, node: u32) -> &Job {
        self.graph.job(Node(node))
    }

    /// For a shard, the whole job.
    pub fn name(&self, node: u32) -> JobRef {
        JobRef { pipeline: self.pipeline(node).name.clone(), job: self.job(node).family().clone() }
    }

    pub fn link(&self, arc: NetworkArc) -> Option<&Link> {
        match arc.cause {
            Cause::Link(link) => self.job(arc.to).links.get(link as usize),
            _ => None,
        }
    }

    /// In the dependant's own periods.
    pub fn back(&self, arc: NetworkArc) -> u16 {
        self.link(arc).map_or(u16::from(arc.cause == Cause::NextRun), |link| link.back)
    }

    /// `match: latest` reaches earlier periods without saying `@-n`.
    pub fn looks_back(&self, arc: NetworkArc) -> bool {
        self.back(arc) > 0 || self.link(arc).is_some_and(|link| link.matching == Match::Latest)
    }

    pub fn rule(&self, NetworkArc { from, to, cause }: NetworkArc) -> Rule {
        let to = if cause == Cause::NextRun { from } else { to };
        Rule { from: self.family(from), to: self.family(to), cause }
    }

    /// `arc` leads to a job, not to the end of a run.
    pub fn dependency(&self, arc: NetworkArc) -> Dependency {
        debug_assert!(self.is_job(arc.to));
        let pipeline = self.pipeline(arc.to).name.clone();
        let back = self.back(arc);
        let kind = if arc.cause == Cause::NextRun {
            DependencyKind::NoOverlap
        } else if self.place(arc.from) != self.place(arc.to) {
            DependencyKind::OtherPipeline
        } else if back == 0 {
            DependencyKind::SameRun
        } else if self.family(arc.from) == self.family(arc.to) {
            DependencyKind::OwnPast
        } else {
            DependencyKind::EarlierRun
        };
        let names_jobs = kind != DependencyKind::NoOverlap;
        let job = names_jobs.then(|| self.name(arc.to).job);
        let needs = names_jobs.then(|| self.name(arc.from));
        Dependency { kind, pipeline, job, needs, back, place: None }
    }
}
