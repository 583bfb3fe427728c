//! Which jobs of which periods a `run` takes, and with which parameters.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::executor::block_on;
use tidegate_engine::{Command, RunScope, Selection};
use tidegate_insight::{Reader, view::JobState};
use tidegate_model::{Name, Params, name};
use tidegate_store::{RunId, Store};

use super::Args;
use crate::{backend::select, project, span};

/// The scope, and the jobs that `--only` names in each period.
pub fn of(args: &Args, reader: &Reader, store: &impl Store) -> Result<(RunScope, Vec<Selection>)> {
    let named =
        args.only.iter().map(|typed| job(reader, typed, args.again)).collect::<Result<Vec<_>>>()?;
    let runs = args
        .span
        .runs(reader, |it| named.is_empty() || named.iter().any(|(name, _)| name == it))?;
    if !args.early {
        runs.iter().try_for_each(|run| reader.check_ended(run))?;
    }
    let select = |run: &RunId| {
        let own = named.iter().filter(|(pipeline, _)| *pipeline == run.pipeline);
        Vec::from_iter(own.map(|(_, job)| Selection { run: run.clone(), job: Some(job.clone()) }))
    };
    let wanted: Vec<_> = runs.iter().flat_map(select).collect();
    let runs: BTreeMap<_, _> = if named.is_empty() {
        runs.into_iter().map(|run| (run, None)).collect()
    } else {
        for (pipeline, _) in &named {
            ensure!(
                runs.iter().any(|run| run.pipeline == *pipeline),
                "no period of {pipeline} lies within that span"
            );
        }
        let may_open = |run: &RunId| args.early || reader.check_ended(run).is_ok();
        let lacking = block_on(reader.lacking(store, &wanted, args.again, may_open))?;
        span::check_count(lacking.len())?;
        lacking.into_iter().map(|(run, jobs)| (run, Some(jobs))).collect()
    };
    let pipelines = runs.keys().map(|run| &run.pipeline).collect();
    let params = params_by_pipeline(reader, pipelines, &args.params.given())?;
    Ok((RunScope { runs, params }, wanted))
}

fn job(reader: &Reader, typed: &str, again: bool) -> Result<(Name, Name)> {
    let (pipeline, job) = select::split(reader, typed)?;
    let jobs = &project::pipeline(reader.project(), &pipeline)?.jobs;
    let job = job.with_context(|| {
        format!("--only takes a job, such as `{pipeline}.{}`", jobs[0].family())
    })?;
    let names = || jobs.iter().flat_map(|it| [it.family(), &it.name]).map(Name::as_str);
    ensure!(names().any(|it| job == it), name::unknown("job", &job, names()));
    let is_external = jobs.iter().any(|it| it.is_external() && it.family() == name::family(&job));
    ensure!(
        !(again && is_external),
        "{typed} is external, so `run` cannot redo it; `tidegate rerun` withdraws its report"
    );
    Ok((pipeline, job))
}

/// Each pipeline takes those that it declares, and each name must be taken by one.
fn params_by_pipeline(
    reader: &Reader,
    names: BTreeSet<&Name>,
    given: &Params,
) -> Result<BTreeMap<Name, Params>> {
    let mut declared = Params::default();
    let mut taken = BTreeMap::new();
    for pipeline in reader.project().pipelines.iter().filter(|it| names.contains(&it.name)) {
        let mut own = given.clone();
        own.0.retain(|name, _| pipeline.params.0.contains_key(name));
        taken.insert(pipeline.name.clone(), pipeline.params.check(&pipeline.name, &own)?);
        declared.0.extend(pipeline.params.0.clone());
    }
    let mut unknown = given.clone();
    unknown.0.retain(|name, _| !declared.0.contains_key(name));
    if !unknown.is_empty() {
        let whose = names.first().filter(|_| names.len() == 1);
        declared.check(&whose.map_or("this run".into(), |it| Name::clone(it)), &unknown)?;
    }
    Ok(taken)
}

/// Adds what an earlier `redo_last` has left to do. Returns the runs in which that has failed, if
/// this `run` is a repeat, and so should try them again.
pub fn add_unfinished_redos(
    scope: &mut RunScope,
    reader: &Reader,
    store: &impl Store,
) -> Result<Vec<RunId>> {
    let mut reader = reader.clone();
    let wanted = Vec::from_iter(scope.runs.keys().cloned());
    let is_repeat = block_on(reader.view(store, &wanted))?.len() == wanted.len();
    let newest = wanted.iter().map(|run| run.start).max();
    let mut earlier = reader.unfinished_runs();
    earlier.retain(|run| Some(run.start) <= newest && !scope.runs.contains_key(run));
    let mut retried = Vec::new();
    for run in block_on(reader.view(store, &earlier))? {
        let is_redo = run.redoing || run.jobs.iter().any(|job| job.redoing);
        let retries = is_repeat && run.jobs.iter().any(|job| job.state == JobState::Failed);
        if is_redo && (retries || !run.ended) {
            let left = run.jobs.iter().filter(|job| !job.valid);
            scope.runs.insert(
                run.id.clone(),
                Some(left.map(|job| name::family(&job.name).into()).collect()),
            );
            retried.extend(retries.then_some(run.id));
        }
    }
    Ok(retried)
}

/// Adds the jobs of earlier periods that `redo_last` redoes when `open` is carried out.
pub fn add_redone(
    scope: &mut RunScope,
    reader: &Reader,
    store: &impl Store,
    open: Command,
) -> Result<()> {
    let mut copy = reader.clone();
    let (_, mut changed) = block_on(copy.suppose(store, open))?;
    changed.retain(|run| scope.runs.get(run).is_none_or(Option::is_some));
    let before = block_on(reader.clone().view(store, &changed))?;
    let after = block_on(copy.view(store, &changed))?;
    let pairs = before.iter().zip(&after).filter(|(before, after)| before.id == after.id);
    for (before, after) in pairs {
        let jobs = before.jobs.iter().zip(&after.jobs);
        let redone = jobs
            .filter(|(old, new)| new.generation > old.generation || (old.blocked && !new.blocked));
        let names = BTreeSet::from_iter(redone.map(|(_, job)| Name::from(name::family(&job.name))));
        if !names.is_empty() {
            scope.runs.entry(after.id.clone()).or_default().get_or_insert_default().extend(names);
        }
    }
    Ok(())
}
