//! `tidegate restore`: loads a snapshot.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use tidegate_engine::Command;
use tidegate_host::client::entropy;
use tidegate_insight::Reader;
use tidegate_local::now;
use tidegate_model::{Name, name};
use tidegate_runtime::{Snapshot, SnapshotFile};

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output},
};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Restore only this namespace of FILE: into --namespace, or else under its own name
    #[arg(long, value_name = "NAME", value_parser = name::parse)]
    from: Option<Name>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let read = || Ok::<_, anyhow::Error>(SnapshotFile::from_bytes(&std::fs::read(&args.file)?)?);
    let file = read().with_context(|| format!("cannot read {}", args.file.display()))?;
    let mut restores = Vec::new();
    for (snapshot, target) in destinations(&args, &file)? {
        restores.push((snapshot, target.create()?));
    }
    // A restored namespace starts its jobs, so one that is in use must be found before any is.
    for (snapshot, backend) in restores.iter().skip(1) {
        let checked = backend.block_on(snapshot.check_empty(backend, entropy()?, now()));
        checked.with_context(|| format!("cannot restore into {backend}"))?;
    }
    let mut readers = Vec::new();
    let mut lines = Vec::new();
    for (place, (snapshot, backend)) in restores.iter().enumerate() {
        let reader = restore(snapshot, backend).map_err(|error| match place {
            0 => error,
            _ => error.context(format!(
                "restored {}, but not {}; restore each of those with --from",
                names(restores[..place].iter().map(|(each, _)| *each)).join(", "),
                names(restores[place..].iter().map(|(each, _)| *each)).join(", "),
            )),
        })?;
        lines.push(format!(
            "Restored {backend} as of {}. Pipelines: {}. Unfinished runs: {}.",
            snapshot.taken_at,
            reader.project().pipelines.len(),
            reader.unfinished_runs().len()
        ));
        readers.push(reader);
    }
    let mut left_out = names(file.snapshots());
    left_out.retain(|name| restores.iter().all(|(each, _)| each.namespace != *name));
    if !left_out.is_empty() {
        lines.push(format!("Namespaces in the file that were left out: {}.", left_out.join(", ")));
    }
    lines.push(
        "Jobs that were running then will run again. Pause or delete the source, or both will run them."
            .into(),
    );
    let total = |count: fn(&Reader) -> usize| readers.iter().map(count).sum::<usize>();
    let result = serde_json::json!({
        "taken_at": restores[0].0.taken_at,
        "version": readers[0].version().map_or(0, |version| version.number),
        "pipelines": total(|reader| reader.project().pipelines.len()),
        "unfinished_runs": total(|reader| reader.unfinished_runs().len()),
        "namespaces": restores.iter().map(|(_, backend)| backend.namespace()).collect::<Vec<_>>(),
        "left_out": left_out,
    });
    output.finish(&result, || lines.join("\n"))
}

/// The snapshots to restore, at least one, and where each goes.
fn destinations<'a>(args: &Args, file: &'a SnapshotFile) -> Result<Vec<(&'a Snapshot, Target)>> {
    let named = args.target.named_namespace();
    let place = |snapshot: &'a Snapshot| {
        (snapshot, args.target.in_namespace(named.unwrap_or(&snapshot.namespace)))
    };
    let wanted = match (file, &args.from, named) {
        (SnapshotFile::One(snapshot), None, _) => return Ok(vec![(snapshot, args.target.clone())]),
        (SnapshotFile::All(all), None, None) => return Ok(all.iter().map(place).collect()),
        (_, Some(wanted), _) | (_, None, Some(wanted)) => wanted,
    };
    let Some(snapshot) = file.snapshots().iter().find(|each| each.namespace == *wanted) else {
        bail!(
            "{} has no namespace `{wanted}`; choose one of {} with --from",
            args.file.display(),
            names(file.snapshots()).join(", ")
        );
    };
    Ok(vec![place(snapshot)])
}

fn names<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Vec<Name> {
    snapshots.into_iter().map(|snapshot| snapshot.namespace.clone()).collect()
}

/// Returns the state as it was restored.
fn restore(snapshot: &Snapshot, backend: &Backend) -> Result<Reader> {
    let restored = backend.block_on(snapshot.restore(backend, entropy()?, now()));
    restored.with_context(|| format!("cannot restore into {backend}"))?;
    let reader = backend.applied_reader()?;
    let version = reader.version().cloned().unwrap_or_default();
    // Applying what is active changes nothing, but has a stack tick the namespace and resume it.
    let resume = Command::Apply { manifest: version.manifest, open_periods: false };
    let reason = format!("restored from a snapshot of {}", snapshot.taken_at);
    backend
        .submit(resume, Some(reason))
        .context("the state is restored, but work has not resumed")?;
    Ok(reader)
}
