//! The user's own changes, tried on a copy of the project.

use std::sync::Arc;

use serde::Serialize;
use tidegate_model::{Name, Project, name, words::prefixed};

use super::{Analysis, JobRef, Timing, Verdict};
use crate::runtime_change::RuntimeChange;

/// Jobs are named `job` or `pipeline.job`.
#[derive(Clone, Debug, PartialEq)]
pub enum WhatIf {
    Runtime {
        job: String,
        runtime: RuntimeChange,
    },
    /// `to` no longer needs `from`: `back` periods earlier, or with `None` at all.
    DropEdge {
        from: String,
        back: Option<u16>,
        to: String,
    },
    AllowOverlap {
        pipeline: String,
    },
}

#[derive(Debug, Serialize)]
pub struct Scenario {
    /// The pipelines that were edited or whose λ changes.
    pub pipelines: Vec<Outcome>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub pipeline: Name,
    pub lambda_s: Option<f64>,
    pub verdict: Verdict,
    pub drift_per_run_s: f64,
    pub critical_cycle: Vec<String>,
    pub rests_on_guesses: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WhatIfError {
    /// No pipeline or job has the name. The message suggests one that is close.
    #[error("{0}")]
    UnknownName(String),
    #[error("`{job}` is ambiguous: say `{one}.{job}` or `{other}.{job}`")]
    AmbiguousJob { job: String, one: Name, other: Name },
    #[error("`{job}` does not need `{input}`")]
    NoSuchEdge { job: String, input: String },
}

impl Analysis {
    /// Makes all the changes together.
    pub fn what_if(&self, changes: &[WhatIf]) -> Result<Scenario, WhatIfError> {
        let mut project = self.project.clone();
        let mut timings = self.timings.clone();
        let mut edited = Vec::new();
        for change in changes {
            edited.push(self.make(change, &mut project, &mut timings)?);
        }
        let mut timings = timings.into_iter();
        let after = Self::new(&project, self.options, |_, job| {
            timings.next().unwrap_or_else(|| Timing::stated(job, None))
        });

        let changed = (0..project.pipelines.len())
            .filter(|place| edited.contains(place) || self.lambda(*place) != after.lambda(*place));
        let outcome = |place| {
            let report = after.verdict(place);
            Outcome {
                pipeline: report.pipeline,
                lambda_s: report.lambda_s,
                verdict: report.verdict,
                drift_per_run_s: report.drift_per_run_s,
                critical_cycle: report.critical_cycle,
                rests_on_guesses: report.rests_on_guesses,
            }
        };
        Ok(Scenario { pipelines: changed.map(outcome).collect() })
    }

    /// Gives the place of the pipeline that it edited.
    fn make(
        &self,
        change: &WhatIf,
        project: &mut Project,
        timings: &mut [Timing],
    ) -> Result<usize, WhatIfError> {
        match change {
            WhatIf::Runtime { job, runtime } => {
                let nodes = self.resolve(job, None)?;
                for &node in &nodes {
                    let timing = &mut timings[node as usize];
                    timing.value = runtime.apply(timing.value);
                    if let RuntimeChange::Takes(_) = runtime {
                        timing.origin = super::Origin::Assumed;
                    }
                }
                Ok(self.network.place(nodes[0]))
            }
            WhatIf::DropEdge { from, back, to } => self.drop_edge(project, from, *back, to),
            WhatIf::AllowOverlap { pipeline } => {
                let names = || self.project.pipelines.iter().map(|each| each.name.as_str());
                let place = names().position(|name| name == pipeline);
                let place = place.ok_or_else(|| {
                    WhatIfError::UnknownName(name::unknown("pipeline", pipeline, names()))
                })?;
                Arc::make_mut(&mut project.pipelines[place]).overlap = true;
                Ok(place)
            }
        }
    }

    fn drop_edge(
        &self,
        project: &mut Project,
        from: &str,
        back: Option<u16>,
        to: &str,
    ) -> Result<usize, WhatIfError> {
        let graph = &self.network.graph;
        let dependants = self.resolve(to, None)?;
        let place = self.network.place(dependants[0]);
        let inputs = self.resolve(from, Some(place))?;
        let JobRef { pipeline, job: input } = self.network.name(inputs[0]);
        let jobs = &mut Arc::make_mut(&mut project.pipelines[place]).jobs;
        let mut dropped = 0;
        for node in dependants {
            let job = &mut jobs[graph.locate(crate::graph::Node(node)).1.index()];
            let before = job.needs.len() + job.links.len();
            let fits = |edge_back: u16| back.is_none_or(|back| back == edge_back);
            job.needs.retain(|need| !(fits(0) && inputs.contains(&graph.node(place, *need).0)));
            job.links.retain(|l| !(fits(l.back) && l.pipeline == pipeline && l.job == input));
            dropped += before - job.needs.len() - job.links.len();
        }
        let back = prefixed("@-", back);
        (dropped > 0).then_some(place).ok_or_else(|| WhatIfError::NoSuchEdge {
            job: to.into(),
            input: format!("{from}{back}"),
        })
    }

    /// The job's nodes: one, or all its shards. A bare name is looked for in `near` first.
    fn resolve(&self, typed: &str, near: Option<usize>) -> Result<Vec<u32>, WhatIfError> {
        let graph = &self.network.graph;
        let within = |place: usize, job: &str| -> Vec<u32> {
            let jobs = graph.pipelines[place].find(job);
            jobs.into_iter().map(|job| graph.node(place, job).0).collect()
        };
        if let Some(nodes) = near.map(|near| within(near, typed)).filter(|nodes| !nodes.is_empty())
        {
            return Ok(nodes);
        }
        let found = graph.pipelines.iter().enumerate().map(|(place, pipeline)| {
            let bare = typed.strip_prefix(&*pipeline.name).and_then(|rest| rest.strip_prefix('.'));
            within(place, bare.unwrap_or(typed))
        });
        let mut found: Vec<_> = found.filter(|nodes| !nodes.is_empty()).collect();
        if let [one, other, ..] = &found[..] {
            let [one, other] =
                [one, other].map(|nodes| self.network.pipeline(nodes[0]).name.clone());
            return Err(WhatIfError::AmbiguousJob { job: typed.into(), one, other });
        }
        found.pop().ok_or_else(|| {
            let jobs = graph.pipelines.iter().flat_map(|pipeline| pipeline.job_names());
            let job = typed.rsplit('.').next().unwrap_or(typed);
            WhatIfError::UnknownName(name::unknown("job", job, jobs))
        })
    }
}
