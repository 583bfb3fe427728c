//! Reads files of another commit, and leaves the working tree and the index alone.

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail};

/// A commit, seen from one folder of the working tree.
pub struct Commit {
    folder: PathBuf,
    reference: String,
    id: String,
}

impl Commit {
    /// Seen from `path`, or from its folder if it is a file.
    pub fn find(path: &Path, reference: &str) -> Result<Self> {
        let folder = std::path::absolute(path).context("cannot find the project's folder")?;
        let folder = if path.is_dir() { &folder } else { folder.parent().unwrap_or(&folder) };
        git(folder, &["rev-parse", "--show-toplevel"], b"")
            .with_context(|| format!("cannot compare {} with a git reference", path.display()))?;
        let commit = format!("{reference}^{{commit}}");
        let id = git(folder, &["rev-parse", "--verify", "--end-of-options", &commit], b"");
        let id = id.map_err(|_| {
            anyhow!("git knows no commit `{reference}`; in a shallow clone, fetch it first")
        })?;
        let id = String::from_utf8_lossy(&id).trim().to_owned();
        Ok(Self { folder: folder.into(), reference: reference.into(), id })
    }

    /// The same commit, seen from another folder.
    pub fn in_folder(&self, folder: PathBuf) -> Self {
        Self { folder, reference: self.reference.clone(), id: self.id.clone() }
    }

    /// `main:sales.yaml`.
    pub fn name(&self, file: &Path) -> String {
        format!("{}:{}", self.reference, file.display())
    }

    /// The wanted files of the folder, by their paths from it, in name order. Links are followed
    /// as far as they stay within the repository.
    pub fn files(
        &self,
        subfolders: bool,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let mut list = vec!["ls-tree", "-z", "--name-only"];
        list.extend(subfolders.then_some("-r"));
        list.push(&self.id);
        let names = git(&self.folder, &list, b"")?;
        let paths = names
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty() && !name.contains(&b'\n'));
        let plain =
            |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let paths = paths.map(|name| Path::new(OsStr::from_bytes(name)));
        let paths: Vec<_> = paths.filter(|path| plain(path) && wanted(path)).collect();

        let prefix = git(&self.folder, &["rev-parse", "--show-prefix"], b"")?;
        let prefix = prefix.strip_suffix(b"\n").unwrap_or(&prefix);
        let request = |path: &&Path| {
            [self.id.as_bytes(), b":", prefix, path.as_os_str().as_bytes(), b"\n"].concat()
        };
        let requests: Vec<_> = paths.iter().flat_map(request).collect();
        let answers = git(&self.folder, &["cat-file", "--batch", "--follow-symlinks"], &requests)?;
        let mut answers = &answers[..];
        let mut files = Vec::new();
        for path in paths {
            let blob = next_blob(&mut answers)
                .with_context(|| format!("cannot read {}", self.name(path)))?;
            files.extend(blob.map(|bytes| (path.to_owned(), bytes.to_vec())));
        }
        Ok(files)
    }
}

/// Takes one answer of `git cat-file --batch`: `Some(None)` if it is not a file.
fn next_blob<'a>(answers: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (header, rest) = answers.split_at(answers.iter().position(|byte| *byte == b'\n')? + 1);
    let header = String::from_utf8_lossy(header);
    let mut words = header.split_whitespace().rev();
    let Ok(size) = words.next()?.parse::<usize>() else {
        *answers = rest;
        return Some(None);
    };
    let content = rest.get(..size)?;
    *answers = rest.get(size + 1..)?;
    Some((words.next() == Some("blob")).then_some(content))
}

fn git(folder: &Path, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).args(args);
    // A commit hook is given these, and they would make `folder` the top of the working tree.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    let pipes = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = pipes.spawn().context("cannot run git")?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // If git stops reading, its exit status says why.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    });
    let output = output.context("cannot run git")?;
    if !output.status.success() {
        bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(output.stdout)
}
