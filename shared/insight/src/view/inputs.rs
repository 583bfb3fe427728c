//! A job's inputs, in its own run and in others.

use tidegate_engine::{EngineState, Found, Step};
use tidegate_model::JobIx;
use tidegate_store::RunId;

/// Every job that one needs, of those that exist.
pub(crate) fn inputs_of(
    engine: &mut EngineState,
    id: &RunId,
    job: JobIx,
) -> Step<Vec<(RunId, JobIx)>> {
    let links =
        engine.linked_inputs(id, job)?.into_iter().filter_map(|source| match source.found {
            Found::Job(job) => Some((source.run, job)),
            _ => None,
        });
    let needs = engine.run(id).into_iter().flat_map(|run| &run.outline.job(job).needs);
    Ok(needs.map(|input| (id.clone(), *input)).chain(links).collect())
}
