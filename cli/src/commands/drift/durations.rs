//! Where durations come from: the state's history, if there is one, and the user's assumption.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use clap::ValueEnum;
use tidegate_analysis::{
    cost::Runtimes,
    drift::{Analysis, Options, Report, Statistic},
};
use tidegate_insight::{
    Reader,
    drift::{Measured, observe},
};
use tidegate_local::now;
use tidegate_model::{Instant, Millis, Name, Project, limits::COST_WINDOW};

use super::foreign::Importer;
use crate::backend::{Backend, Target};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The duration of each job that has neither history nor an estimate
    #[arg(long, value_name = "DURATION")]
    assume_duration: Option<Millis>,
    /// The statistic of a job's measured runs to use as its duration
    #[arg(long, default_value = "mean", ignore_case = true)]
    statistic: Figure,
    /// Count the runs since a date, an instant or a time ago, such as 7d [default: 30d]
    #[arg(long, value_name = "WHEN", value_parser = crate::flags::since)]
    since: Option<Instant>,
    #[command(flatten)]
    target: Target,
    /// For an Airflow or dbt source: a server, metadata database or run_results.json to take
    /// estimates from. Reads AIRFLOW_TOKEN, or AIRFLOW_USERNAME and AIRFLOW_PASSWORD
    #[arg(long, value_name = "URL|FILE")]
    durations: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Figure {
    Mean,
    P50,
    P95,
}

pub struct Durations {
    pub statistic: Statistic,
    assumed: Option<Millis>,
    since: Option<Instant>,
    state: Option<(Backend, Reader)>,
}

impl Args {
    pub fn importer(&self) -> Importer {
        Importer { durations: self.durations.clone(), assumed: self.assume_duration }
    }

    /// Opens the state if there is one, and never creates it.
    pub fn open(&self) -> Result<Durations> {
        let backend = self.target.open()?;
        let reader = backend.exists().then(|| backend.reader()).transpose()?;
        let statistic = match self.statistic {
            Figure::Mean => Statistic::Mean,
            Figure::P50 => Statistic::P50,
            Figure::P95 => Statistic::P95,
        };
        let state = reader.map(|reader| (backend, reader));
        Ok(Durations { statistic, assumed: self.assume_duration, since: self.since, state })
    }
}

impl Durations {
    /// Costs are stored in one row. Other statistics and windows must read every attempt.
    fn reads_attempts(&self) -> bool {
        self.since.is_some() || self.statistic != Statistic::Mean
    }

    /// Finds the history of pipelines that `project` renames, although it has not been applied.
    pub fn follow_renames(&mut self, project: &Project) -> Result<()> {
        let Some((backend, reader)) = &mut self.state else { return Ok(()) };
        Ok(backend.block_on(reader.suppose_renamed(backend, project))?)
    }

    pub fn analyze(&mut self, project: &Project, options: Options) -> Result<Analysis> {
        self.follow_renames(project)?;
        let since = self.since.unwrap_or(now() - COST_WINDOW);
        let measured = match (self.reads_attempts(), &mut self.state) {
            (_, None) => Measured::default(),
            (false, Some((backend, reader))) => {
                backend.block_on(Measured::recent(reader, backend, project))?
            }
            (true, Some((backend, reader))) => backend.block_on(Measured::since(
                reader,
                backend,
                project,
                since,
                self.statistic,
            ))?,
        };
        Ok(Analysis::new(project, options, |pipeline, job| {
            measured.timing(pipeline, job, self.assumed)
        }))
    }

    /// What a simulation needs: the project with assumed durations filled in, and its history.
    pub fn costs(&mut self, project: &Project) -> Result<(Project, BTreeMap<Name, Runtimes>)> {
        self.follow_renames(project)?;
        let mut project = project.clone();
        let mut history = BTreeMap::new();
        for pipeline in project.pipelines.iter_mut().map(Arc::make_mut) {
            for job in &mut pipeline.jobs {
                job.estimate = job.estimate.or(self.assumed);
            }
            if let Some((backend, reader)) = &mut self.state {
                let runtimes = backend.block_on(reader.runtimes(backend, &pipeline.name))?;
                history.insert(pipeline.name.clone(), runtimes);
            }
        }
        Ok((project, history))
    }

    /// Adds the start delays that runs really had.
    pub fn observe(&mut self, project: &Project, reports: &mut [Report]) -> Result<()> {
        let Some((backend, reader)) = &mut self.state else { return Ok(()) };
        for report in reports {
            if let Some(pipeline) = project.pipeline(&report.pipeline) {
                backend.block_on(observe(reader, backend, pipeline, report))?;
            }
        }
        Ok(())
    }

    /// Adds the version that was applied around each lasting change.
    pub fn name_versions<'a>(
        &mut self,
        reports: impl Iterator<Item = &'a mut Report>,
    ) -> Result<()> {
        let Some((backend, reader)) = &mut self.state else { return Ok(()) };
        let shifts = reports.flat_map(Report::shifts_mut).collect();
        backend.block_on(reader.name_versions(backend, shifts))?;
        Ok(())
    }

    /// Says so if options about measured runs found none to work on.
    pub fn note<'a>(&self, mut reports: impl Iterator<Item = &'a Report>) -> Option<String> {
        let unused = self.reads_attempts() && reports.all(|report| report.durations.measured == 0);
        unused.then(|| {
            "--statistic and --since found no measured run; see --state and --stack.".into()
        })
    }
}
