//! Tells what kind of source a path is.

use std::path::{Path, PathBuf};

use crate::{
    Source,
    files::{self, SourceFile},
};

pub const SQLITE_MAGIC: &str = "SQLite format 3";
pub const DBT_PROJECT_FILE: &str = "dbt_project.yml";
/// How much of a file is searched for the words that show its kind.
const HEAD_BYTES: usize = 256 << 10;

/// The kind of source at `path`. `None` for a Tidegate project, even one that lies beside
/// DAG files or a dbt project, and for anything unknown.
pub fn detect(path: &Path) -> Option<Source> {
    if is_url(path) {
        return Some(Source::Airflow);
    }
    let files = files::list(path, &["py", "json", "yaml", "yml"]).ok()?;
    let is_yaml = |file: &&SourceFile| file.has_extension("yaml") || file.has_extension("yml");
    if files.iter().filter(is_yaml).any(holds_a_pipeline) {
        return None;
    }
    if path.is_dir() && (manifest_in(path).is_some() || path.join(DBT_PROJECT_FILE).is_file()) {
        return Some(Source::Dbt);
    }
    let kinds: Vec<_> = files.iter().filter(|file| !is_yaml(file)).filter_map(kind).collect();
    // A folder of DAGs often carries the manifest of a dbt project that one of them runs.
    kinds.iter().find(|kind| **kind == Source::Airflow).or(kinds.first()).copied()
}

pub fn is_url(location: &Path) -> bool {
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    location.to_string_lossy().split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

pub fn manifest_in(folder: &Path) -> Option<PathBuf> {
    ["manifest.json", "target/manifest.json"]
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

/// Airflow's own test for a file that is worth parsing.
fn may_define_dags(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("airflow") && (text.contains("dag") || text.contains("asset"))
}

fn holds_a_pipeline(file: &SourceFile) -> bool {
    let text = head(file);
    let has_key =
        |key| text.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with(key));
    has_key("pipeline") && has_key("jobs")
}

fn kind(file: &SourceFile) -> Option<Source> {
    let text = head(file);
    let has = |words: &[&str]| words.iter().all(|word| text.contains(word));
    if file.has_extension("py") {
        may_define_dags(&text).then_some(Source::Airflow)
    } else if has(&["schemas.getdbt.com", "manifest"]) {
        Some(Source::Dbt)
    } else if text.starts_with(SQLITE_MAGIC)
        || has(&["\"task_id\"", "\"tasks\""])
        || has(&["\"__version\"", "\"dag\""])
    {
        Some(Source::Airflow)
    } else if has(&["\"objects\"", "\"id\""]) || has(&["\"pipelineObjects\""]) {
        Some(Source::DataPipeline)
    } else {
        None
    }
}

/// The ASCII bytes of a file's start. A file in an unsupported encoding is thus still recognised,
/// and gets an error from its importer instead of being skipped.
fn head(file: &SourceFile) -> String {
    let bytes = file.head(HEAD_BYTES).unwrap_or_default();
    bytes.into_iter().filter(|byte| (1..128).contains(byte)).map(char::from).collect()
}
