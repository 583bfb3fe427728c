//! `tidegate snapshot`: writes the state to one file.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tidegate_engine::Command;
use tidegate_local::now;
use tidegate_model::Millis;
use tidegate_runtime::Snapshot;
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
    backend.applied_reader()?;
    if backend.folder().is_some_and(|folder| folder.rehearsal_marker().exists()) {
        bail!(
            "{backend} may hold rehearsed jobs, which would pass for real; run it once without --rehearse"
        );
    }
    let snapshot = take(&backend)?;
    let bytes = snapshot.to_bytes();
    write_whole(&args.file, &bytes).with_context(|| format!("cannot write {file}"))?;
    let result = serde_json::json!({ "path": file.to_string(), "bytes": bytes.len(), "taken_at": snapshot.taken_at });
    output.finish(&result, || format!("Wrote {backend} to {file} ({} bytes).", bytes.len()))
}

fn take(backend: &Backend) -> Result<Snapshot> {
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
