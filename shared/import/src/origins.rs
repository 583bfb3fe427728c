//! From a generated job or edge back to the source.

use std::collections::BTreeMap;

use crate::{draft, place::Place};

/// Where each part of an imported project comes from, by its Tidegate names.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    pipelines: BTreeMap<String, PipelineOrigins>,
}

#[derive(Clone, Debug)]
struct PipelineOrigins {
    place: Place,
    overlap: Option<Place>,
    jobs: BTreeMap<String, JobOrigins>,
}

#[derive(Clone, Debug)]
struct JobOrigins {
    place: Place,
    /// By upstream pipeline, upstream job and look-back.
    edges: BTreeMap<(String, String, u16), Place>,
}

impl Origins {
    pub(crate) fn of(pipelines: &[draft::Pipeline]) -> Self {
        let of_pipeline = |pipeline: &draft::Pipeline| {
            let of_need = |need: &draft::Need| {
                let upstream = need.pipeline.as_ref().unwrap_or(&pipeline.name);
                ((upstream.clone(), need.job.clone(), need.back), need.place.clone())
            };
            let of_job = |job: &draft::Job| {
                let edges = job.needs.iter().map(of_need).collect();
                (job.name.clone(), JobOrigins { place: job.place.clone(), edges })
            };
            let origins = PipelineOrigins {
                place: pipeline.place.clone(),
                overlap: pipeline.serial.clone(),
                jobs: pipeline.jobs.iter().map(of_job).collect(),
            };
            (pipeline.name.clone(), origins)
        };
        Self { pipelines: pipelines.iter().map(of_pipeline).collect() }
    }

    pub fn pipeline(&self, pipeline: &str) -> Option<&Place> {
        Some(&self.pipelines.get(pipeline)?.place)
    }

    /// What became `overlap: false`.
    pub fn overlap(&self, pipeline: &str) -> Option<&Place> {
        self.pipelines.get(pipeline)?.overlap.as_ref()
    }

    pub fn job(&self, pipeline: &str, job: &str) -> Option<&Place> {
        Some(&self.pipelines.get(pipeline)?.jobs.get(job)?.place)
    }

    /// The edge by which a job needs `upstream`, `back` periods earlier. Both are (pipeline, job).
    pub fn edge(&self, of: (&str, &str), upstream: (&str, &str), back: u16) -> Option<&Place> {
        let job = self.pipelines.get(of.0)?.jobs.get(of.1)?;
        job.edges.get(&(upstream.0.into(), upstream.1.into(), back))
    }
}
