//! The precedence constraints of a project: every edge that can delay a job without limit.

use tidegate_model::{Job, JobIx, Link, Match, Pipeline, Project};

use super::{Dependency, DependencyKind, JobRef};
use crate::graph::{Graph, Node};

/// An edge, and what in the definitions made it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Constraint {
    pub from: u32,
    pub to: u32,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    #[default]
    Need,
    /// The index in the dependant's `links`.
    Link(u32),
    /// With `overlap: false`: from a last job to the run's end.
    RunEnd,
    /// With `overlap: false`: from the run's end to a first job of the next run.
    NextRun,
}

/// The constraints that one line of a file adds: those of all shards, or of `overlap: false`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    from: u32,
    to: u32,
    cause: Cause,
}

/// The nodes are the project's jobs, and after them one for the end of each pipeline's run.
pub struct Network {
    pub graph: Graph,
    pub constraints: Vec<Constraint>,
    pipelines: Vec<u32>,
    /// For each node, the first shard of its job; otherwise itself.
    families: Vec<u32>,
    /// External jobs that only wait for data from outside.
    outside: Vec<bool>,
}

impl Network {
    pub fn new(project: &Project) -> Self {
        let graph = Graph::new(project);
        let (mut pipelines, mut families, mut outside) = (Vec::new(), Vec::new(), Vec::new());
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
        let mut network = Self { graph, constraints: Vec::new(), pipelines, families, outside };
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
                    self.constraints.push(Constraint { from: input.from.0, to: node.0, cause });
                }
            }
        }
    }

    /// Nothing holds outside data back until the previous run ends, so it is on no cycle.
    fn add_no_overlap(&mut self, place: usize) {
        let pipeline = &self.graph.pipelines[place];
        let end = (self.graph.len() + place) as u32;
        let outside = |job: JobIx| self.outside[self.graph.node(place, job).index()];
        for job in pipeline.job_indexes().filter(|job| !outside(*job)) {
            let node = self.graph.node(place, job).0;
            if pipeline.job(job).needs.iter().all(|input| outside(*input)) {
                self.constraints.push(Constraint { from: end, to: node, cause: Cause::NextRun });
            }
            if pipeline.dependants(job).is_empty() {
                self.constraints.push(Constraint { from: node, to: end, cause: Cause::RunEnd });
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

    pub fn link(&self, constraint: Constraint) -> Option<&Link> {
        match constraint.cause {
            Cause::Link(link) => self.job(constraint.to).links.get(link as usize),
            _ => None,
        }
    }

    /// In the dependant's own periods.
    pub fn back(&self, constraint: Constraint) -> u16 {
        self.link(constraint)
            .map_or(u16::from(constraint.cause == Cause::NextRun), |link| link.back)
    }

    /// `match: latest` reaches earlier periods without saying `@-n`.
    pub fn looks_back(&self, constraint: Constraint) -> bool {
        self.back(constraint) > 0
            || self.link(constraint).is_some_and(|link| link.matching == Match::Latest)
    }

    pub fn rule(&self, Constraint { from, to, cause }: Constraint) -> Rule {
        let to = if cause == Cause::NextRun { from } else { to };
        Rule { from: self.family(from), to: self.family(to), cause }
    }

    /// `constraint` leads to a job, not to the end of a run.
    pub fn dependency(&self, constraint: Constraint) -> Dependency {
        debug_assert!(self.is_job(constraint.to));
        let (pipeline, back) = (self.pipeline(constraint.to).name.clone(), self.back(constraint));
        if constraint.cause == Cause::NextRun {
            return Dependency {
                kind: DependencyKind::NoOverlap,
                pipeline,
                job: None,
                needs: None,
                back,
                place: None,
            };
        }
        let kind = if self.place(constraint.from) != self.place(constraint.to) {
            DependencyKind::OtherPipeline
        } else if back == 0 {
            DependencyKind::SameRun
        } else if self.family(constraint.from) == self.family(constraint.to) {
            DependencyKind::OwnPast
        } else {
            DependencyKind::EarlierRun
        };
        let job = Some(self.job(constraint.to).family().clone());
        Dependency {
            kind,
            pipeline,
            job,
            needs: Some(self.name(constraint.from)),
            back,
            place: None,
        }
    }
}
