//! What an attempt needs before it starts: its secrets, and a new folder with its own version's bundle.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use tidegate_launch::secrets::read_for_command;
use tidegate_local::archive::unpack;
use tidegate_model::{Release, environment::SecretValues};

use super::{Event, Shared};

/// Each try is itself a few requests.
const DOWNLOAD_TRIES: u32 = 4;

/// Dropping it deletes the attempt's folder.
pub struct Workspace {
    /// `None` is a worker's own working directory.
    folder: Option<TempDir>,
    pub search_paths: Vec<(&'static str, PathBuf)>,
    pub secrets: SecretValues,
}

impl Workspace {
    pub(super) async fn prepare(shared: &Shared, release: &Release) -> Result<Self, String> {
        let secrets = read_for_command(shared.stack.signed(), &release.env).await?;
        let mut search_paths = Vec::new();
        if !shared.uses_bundles {
            return Ok(Self { folder: None, search_paths, secrets });
        }
        let Some(bundle) = &release.code.bundle else {
            return Err(format!(
                "version {} has no bundle; `tidegate apply` the project's folder, and \
                 `rerun --version latest`",
                release.version
            ));
        };
        let folder = TempDir::with_prefix("tidegate-")
            .map_err(|error| format!("cannot make a folder for the attempt: {error}"))?;
        fetch(shared, release, bundle, folder.path()).await?;
        if let Some((packages, cache)) =
            release.code.packages.as_ref().zip(shared.packages.as_ref())
        {
            let installed = install(shared, release, packages, cache).await?;
            search_paths.extend([("PATH", installed.join("bin")), ("PYTHONPATH", installed)]);
        }
        Ok(Self { folder: Some(folder), search_paths, secrets })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(TempDir::path)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // On its own thread: deleting a job's files must not delay a report, or a renewal.
        if let Some(folder) = self.folder.take() {
            tokio::task::spawn_blocking(move || drop(folder));
        }
    }
}

/// The cache keeps one set of packages, for the next attempt of a warm function.
async fn install(
    shared: &Shared,
    release: &Release,
    digest: &str,
    cache: &Path,
) -> Result<PathBuf, String> {
    let installed = cache.join(tidegate_store::digest(digest.as_bytes()));
    if !installed.is_dir() {
        let _ = fs::remove_dir_all(cache);
        let unfinished = cache.join("unfinished");
        fetch(shared, release, digest, &unfinished).await?;
        fs::rename(unfinished, &installed).map_err(cannot_unpack)?;
    }
    Ok(installed)
}

async fn fetch(shared: &Shared, release: &Release, digest: &str, to: &Path) -> Result<(), String> {
    let bundles = shared.stack.bundles(&release.namespace).map_err(|error| error.message)?;
    let mut tries = 1;
    let zip = loop {
        match bundles.get(digest).await {
            Ok(zip) => break zip?,
            Err(error) if tries == DOWNLOAD_TRIES => return Err(error.message),
            Err(error) => shared.notify(Event::Retrying(&error)),
        }
        tokio::time::sleep(Duration::from_millis(500 << tries)).await;
        tries += 1;
    };
    let to = to.to_owned();
    let unpacked = tokio::task::spawn_blocking(move || {
        fs::create_dir_all(&to).and_then(|()| unpack(&zip, &to))
    });
    unpacked.await.map_err(io::Error::other).flatten().map_err(cannot_unpack)
}

fn cannot_unpack(error: io::Error) -> String {
    let is_full = error.kind() == io::ErrorKind::StorageFull;
    let advice = if is_full { "; give the runner more `storage`" } else { "" };
    format!("cannot unpack its code: {error}{advice}")
}
