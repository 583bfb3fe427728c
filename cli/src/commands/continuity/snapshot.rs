//! `tidegate snapshot`: writes every namespace, or the one that is named, to one file.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tidegate_engine::Command;
use tidegate_local::now;
use tidegate_model::Millis;
use tidegate_runtime::{Snapshot, SnapshotFile};
use tidegate_store::Error;

use crate::{
    backend::{Backend, Target},
    output::{Exit, Output},
    project,
};

/// The scheduler stops copying its commits by itself, should this command be killed.
const RECORD_FOR: Millis = Millis::hours(6);

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args, output: Output) -> Result<Exit> {
    let file = args.file.display();
    if args.file.exists() && !args.force {
        bail!("{file} exists; give --force to replace it");
    }
    let backend = args.target.open()?;
    let is_named = args.target.named_namespace().is_some();
    let mut snapshots = Vec::new();
    let mut left_out = Vec::new();
    for namespace in backend.namespaces()? {
        let each = args.target.in_namespace(&namespace).open()?;
        let is_applied = each.reader().map(|reader| reader.version().is_some());
        if is_named && namespace != *backend.namespace() {
            // Trouble in another namespace must not keep this one from being saved.
            left_out.extend(is_applied.unwrap_or(true).then_some(namespace));
        } else if is_applied.with_context(|| format!("cannot read {each}"))? {
            snapshots.push(take(&each)?);
        }
    }
    let Some(taken_at) = snapshots.first().map(|first| first.taken_at) else {
        bail!(backend.nothing_applied());
    };
    let namespaces: Vec<_> = snapshots.iter().map(|each| each.namespace.clone()).collect();
    let is_one = namespaces == [backend.namespace().clone()];
    let content =
        if is_one { SnapshotFile::One(snapshots.remove(0)) } else { SnapshotFile::All(snapshots) };
    let bytes = content.to_bytes();
    write_whole(&args.file, &bytes).with_context(|| format!("cannot write {file}"))?;
    let result = serde_json::json!({
        "path": file.to_string(), "bytes": bytes.len(), "taken_at": taken_at,
        "namespaces": namespaces, "left_out": left_out,
    });
    output.finish(&result, || {
        let mut text = format!("Wrote {backend} to {file} ({} bytes).", bytes.len());
        if !is_one {
            text += &format!(" Namespaces: {}.", namespaces.join(", "));
        }
        if !left_out.is_empty() {
            text += &format!(
                "\nNamespaces left out: {}. Without --namespace and TIDEGATE_NAMESPACE, a snapshot \
                 holds them all.",
                left_out.join(", ")
            );
        }
        text
    })
}

fn take(backend: &Backend) -> Result<Snapshot> {
    if backend.folder().is_some_and(|folder| folder.rehearsal_marker().exists()) {
        bail!(
            "{backend} may hold rehearsed jobs, which would pass for real; run it once without --rehearse"
        );
    }
    let attempt = || backend.block_on(Snapshot::take(backend, backend.namespace(), now()));
    // A quiet or broken scheduler need not be asked for anything.
    match attempt() {
        Err(Error::Moved) => {}
        taken => return Ok(taken?),
    }
    backend.submit(Command::Record { until: Some(now() + RECORD_FOR) }, None)?;
    let taken =
        attempt().or_else(|error| if error == Error::Moved { attempt() } else { Err(error) });
    let stopped = backend.submit(Command::Record { until: None }, None);
    let snapshot = taken.context("cannot take a consistent snapshot; is another being taken?")?;
    if let Err(error) = stopped {
        crate::output::note(format_args!(
            "warning: the scheduler may copy its commits for {RECORD_FOR}: {error}"
        ));
    }
    Ok(snapshot)
}

/// Never leaves half a file in place of a good one.
fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(project::parent(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
