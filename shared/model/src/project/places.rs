//! The positions of definitions in their files, so that advice can point at a line.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::problem::At;
use crate::{JobIx, Name};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The default has no positions, for a project that was read from a store.
#[derive(Clone, Debug, Default)]
pub struct Places {
    pub(super) paths: Vec<String>,
    pub(super) pipelines: BTreeMap<Name, PipelinePlaces>,
}

#[derive(Clone, Debug)]
pub(super) struct PipelinePlaces {
    pub name: At,
    pub overlap: Option<At>,
    pub jobs: Vec<JobPlaces>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct JobPlaces {
    pub name: At,
    /// Ascending by job.
    pub needs: Vec<(JobIx, At)>,
    pub links: Vec<At>,
}

impl Places {
    pub fn pipeline(&self, pipeline: &str) -> Option<Place> {
        self.place(self.pipelines.get(pipeline)?.name)
    }

    /// The `overlap` key, where the file has one.
    pub fn overlap(&self, pipeline: &str) -> Option<Place> {
        self.place(self.pipelines.get(pipeline)?.overlap?)
    }

    pub fn job(&self, pipeline: &str, job: JobIx) -> Option<Place> {
        self.place(self.of_job(pipeline, job)?.name)
    }

    /// The entry by which `job` needs `upstream` in the same run; it may be the word `all`.
    pub fn edge(&self, pipeline: &str, job: JobIx, upstream: JobIx) -> Option<Place> {
        let needs = &self.of_job(pipeline, job)?.needs;
        let found = needs.binary_search_by_key(&upstream, |(job, _)| *job).ok()?;
        self.place(needs[found].1)
    }

    /// The entry behind `job.links[link]`.
    pub fn link(&self, pipeline: &str, job: JobIx, link: usize) -> Option<Place> {
        self.place(*self.of_job(pipeline, job)?.links.get(link)?)
    }

    fn of_job(&self, pipeline: &str, job: JobIx) -> Option<&JobPlaces> {
        self.pipelines.get(pipeline)?.jobs.get(job.index())
    }

    fn place(&self, at: At) -> Option<Place> {
        let file = self.paths.get(at.file as usize)?.clone();
        Some(Place { file, line: at.line as usize, column: at.column as usize })
    }
}
