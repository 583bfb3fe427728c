//! `tidegate restore`: loads a snapshot.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tidegate_engine::Command;
use tidegate_host::client::entropy;
use tidegate_local::now;
use tidegate_runtime::Snapshot;

use crate::{
    backend::Target,
    output::{Exit, Output},
};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let read = || Ok::<_, anyhow::Error>(Snapshot::from_bytes(&std::fs::read(&args.file)?)?);
    let snapshot = read().with_context(|| format!("cannot read {}", args.file.display()))?;
    let backend = args.target.create()?;
    let restored = backend.block_on(snapshot.restore(&backend, entropy()?, now()));
    restored.with_context(|| format!("cannot restore into {backend}"))?;
    let reader = backend.applied_reader()?;
    let version = reader.version().cloned().unwrap_or_default();
    // Applying what is active changes nothing, but has a stack tick the namespace and resume it.
    let resume = Command::Apply { manifest: version.manifest, open_periods: false };
    let reason = format!("restored from a snapshot of {}", snapshot.taken_at);
    backend
        .submit(resume, Some(reason))
        .context("the state is restored, but work has not resumed")?;
    let pipelines = reader.project().pipelines.len();
    let unfinished = reader.unfinished_runs().len();
    let result = serde_json::json!({
        "taken_at": snapshot.taken_at, "version": version.number, "pipelines": pipelines, "unfinished_runs": unfinished,
    });
    output.finish(&result, || {
        format!(
            "Restored {backend} as of {}. Pipelines: {pipelines}. Unfinished runs: {unfinished}.\n\
             Jobs that were running then will run again. Pause or delete the source, or both will run them.",
            snapshot.taken_at
        )
    })
}
