//! Finds and reads a source's files.

use std::{
    collections::BTreeSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use tidegate_model::encoding::decode;

use crate::{
    limits::MAX_FOLDER_ENTRIES,
    place::{Note, Place, Result},
};

/// Folders of installed or generated code, which hold nobody's definitions.
const SKIPPED_FOLDERS: &[&str] = &["__pycache__", "node_modules", "site-packages", "dbt_packages"];

pub struct SourceFile {
    pub path: PathBuf,
    pub place: Place,
}

impl SourceFile {
    /// The file at `path`, cited relative to `root`.
    pub fn within(root: &Path, path: PathBuf) -> Self {
        Self { place: Place::whole(path.strip_prefix(root).unwrap_or(&path)), path }
    }

    pub fn alone(path: &Path) -> Self {
        Self::within(path.parent().unwrap_or(path), path.into())
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
    }

    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// At most the first `count` bytes.
    pub fn head(&self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::File::open(&self.path)
            .and_then(|file| file.take(count as u64).read_to_end(&mut bytes))
            .map_err(|error| self.place.error(format!("cannot be read: {error}")))?;
        Ok(bytes)
    }

    /// The whole file as text, with Unix line ends.
    pub fn text(&self, max_bytes: usize) -> Result<String> {
        // The size is checked before reading and again after, since a pipe has none.
        let is_small = fs::metadata(&self.path).map_or(0, |file| file.len()) <= max_bytes as u64;
        let bytes = is_small.then(|| self.head(max_bytes + 1)).transpose()?;
        let Some(bytes) = bytes.filter(|bytes| bytes.len() <= max_bytes) else {
            return Err(self.place.error(format!("is over the limit of {} MiB", max_bytes >> 20)));
        };
        let text = decode(&bytes).map_err(|error| self.place.error(error))?;
        Ok(text.replace("\r\n", "\n"))
    }
}

/// The file itself, or a folder's files that have one of `extensions`, in name order.
pub fn list(source: &Path, extensions: &[&str]) -> Result<Vec<SourceFile>> {
    let unreadable = |path: &Path, error: std::io::Error| {
        Place::whole(path).error(format!("cannot be read: {error}"))
    };
    if !fs::metadata(source).map_err(|error| unreadable(source, error))?.is_dir() {
        return Ok(vec![SourceFile::alone(source)]);
    }
    let mut files = Vec::new();
    let mut folders = vec![source.to_path_buf()];
    let mut visited = BTreeSet::new();
    let mut entries = 0;
    while let Some(folder) = folders.pop() {
        // Links may lead back to a folder above.
        if !visited.insert(folder.canonicalize().map_err(|error| unreadable(&folder, error))?) {
            continue;
        }
        for entry in fs::read_dir(&folder).map_err(|error| unreadable(&folder, error))? {
            let entry = entry.map_err(|error| unreadable(&folder, error))?;
            entries += 1;
            if entries > MAX_FOLDER_ENTRIES {
                let message = format!("holds more than the limit of {MAX_FOLDER_ENTRIES} files");
                return Err(Place::whole(source).error(message));
            }
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') || SKIPPED_FOLDERS.contains(&name.as_str()) {
                continue;
            }
            let file = SourceFile::within(source, entry.path());
            if file.path.is_dir() {
                folders.push(file.path);
            } else if file.path.is_file() && extensions.iter().any(|one| file.has_extension(one)) {
                files.push(file);
            }
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// Reads every file. One that is refused is noted and the rest go on, unless nothing else is found.
pub fn read_each<T>(
    files: &[SourceFile],
    notes: &mut Vec<Note>,
    mut read: impl FnMut(&SourceFile, &mut Vec<Note>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    let mut first_error = None;
    for file in files {
        match read(file, notes) {
            Ok(items) => found.extend(items),
            Err(error) => {
                notes.push(error.left_out("file"));
                first_error.get_or_insert(error);
            }
        }
    }
    match first_error {
        Some(error) if found.is_empty() => Err(error),
        _ => Ok(found),
    }
}
