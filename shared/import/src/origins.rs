//! Maps a generated job or edge back to its line in the source.

use std::collections::BTreeMap;

use crate::{draft, place::Place};

/// Where each part of an imported project comes from, by its Tidegate names.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    overlaps: BTreeMap<String, Place>,
    /// By `pipeline.job`.
    jobs: BTreeMap<String, Place>,
    /// By the `pipeline.job` of the job and of its input, and the look-back.
    edges: BTreeMap<(String, String, u16), Place>,
}

impl Origins {
    pub(crate) fn of(pipelines: &[draft::Pipeline]) -> Self {
        let mut origins = Self::default();
        for draft::Pipeline { name, serial, jobs, .. } in pipelines {
            origins.overlaps.extend(serial.clone().map(|place| (name.clone(), place)));
            for job in jobs {
                let own = id((name, &job.name));
                origins.jobs.insert(own.clone(), job.place.clone());
                for need in &job.needs {
                    let input = id((need.pipeline.as_ref().unwrap_or(name), &need.job));
                    origins.edges.insert((own.clone(), input, need.back), need.place.clone());
                }
            }
        }
        origins
    }

    /// What became `overlap: false`.
    pub fn overlap(&self, pipeline: &str) -> Option<&Place> {
        self.overlaps.get(pipeline)
    }

    pub fn job(&self, pipeline: &str, job: &str) -> Option<&Place> {
        self.jobs.get(&id((pipeline, job)))
    }

    /// The edge by which a job needs `upstream`, `back` periods earlier. Both are (pipeline, job).
    pub fn edge(&self, of: (&str, &str), upstream: (&str, &str), back: u16) -> Option<&Place> {
        self.edges.get(&(id(of), id(upstream), back))
    }
}

fn id((pipeline, job): (&str, &str)) -> String {
    format!("{pipeline}.{job}")
}
