//! The definitions to analyze, and where each of their edges is written.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use tidegate_analysis::drift::{Dependency, Place};
use tidegate_import::{Import, Note, Origins, Source};
use tidegate_model::{
    Job, JobIx, Name, Project,
    project::{Overrides, Places, Problem, Resemblance, SHARED_FILE_NAMES, SourceFile, parse_with},
};

use super::{
    foreign::{self, Importer},
    git::Commit,
};
use crate::project::{
    self, Vars,
    files::{in_project_order, is_yaml, project_above, resemblance_at},
    ignored::{IGNORE_FILE, Ignored},
};

pub struct Definitions {
    pub project: Project,
    /// What could not be read, and may hide jobs or edges.
    pub notes: Vec<String>,
    written: Written,
}

enum Written {
    Yaml(Places),
    Foreign { source: Source, importer: Importer, origins: Origins, root: PathBuf },
}

/// What a path held in another commit.
pub enum Earlier {
    Found(Project),
    Invalid(String),
    Missing,
}

impl Definitions {
    pub fn load(path: &Path, vars: &Vars, importer: Importer) -> Result<Self> {
        let Some(source) = tidegate_import::detect(path) else {
            let project::Loaded { project, places, .. } = project::load(path, vars)?;
            if importer.durations.is_some() {
                bail!("--durations is for Airflow and dbt sources; use --state or --stack");
            }
            return Ok(Self { project, notes: Vec::new(), written: Written::Yaml(places) });
        };
        if !vars.is_empty() {
            bail!("--var and --vars are for Tidegate's own files");
        }
        let Import { project, origins, notes, .. } = importer.convert(source, path)?;
        let root = foreign::root(path);
        let gap = |note: &Note| {
            let place = foreign::place(&root, &note.place);
            format!("λ may be too low: {place}: {}", note.message.replace('\n', " "))
        };
        let notes = notes.iter().filter(|note| note.incomplete).map(gap).collect();
        Ok(Self { project, notes, written: Written::Foreign { source, importer, origins, root } })
    }

    /// `path` is the one that these definitions were loaded from.
    pub fn earlier(&self, path: &Path, vars: &Vars, commit: &Commit) -> Result<Earlier> {
        let Written::Foreign { source, importer, .. } = &self.written else {
            return yaml_at(path, vars, commit);
        };
        Ok(match importer.convert_at(*source, path, commit)? {
            Some(Ok(import)) => Earlier::Found(import.project),
            Some(Err(error)) => Earlier::Invalid(error.message),
            None => Earlier::Missing,
        })
    }

    /// Gives each edge its file and line.
    pub fn cite<'a>(&self, edges: impl Iterator<Item = &'a mut Dependency>) {
        let mut jobs = Jobs::new();
        for pipeline in &self.project.pipelines {
            for (ix, job) in pipeline.job_indexes().zip(&pipeline.jobs) {
                jobs.entry((&pipeline.name, job.family())).or_insert((ix, job));
            }
        }
        for edge in edges {
            edge.place = match &self.written {
                Written::Yaml(places) => in_yaml(places, &jobs, edge),
                Written::Foreign { origins, root, .. } => {
                    foreign::origin(origins, edge).map(|place| foreign::place(root, place))
                }
            };
        }
    }
}

/// By pipeline and name; for a sharded job, its first shard.
type Jobs<'a> = BTreeMap<(&'a Name, &'a Name), (JobIx, &'a Job)>;

fn in_yaml(places: &Places, jobs: &Jobs, edge: &Dependency) -> Option<Place> {
    let place = if let (Some(job), Some(needs)) = (&edge.job, &edge.needs) {
        let (ix, job) = *jobs.get(&(&edge.pipeline, job))?;
        let link = job.links.iter().position(|link| {
            (&link.pipeline, &link.job, link.back) == (&needs.pipeline, &needs.job, edge.back)
                && link.optional_until.is_none()
        });
        match link {
            Some(link) => places.link(&edge.pipeline, ix, link),
            None => {
                let (first, _) = jobs.get(&(&needs.pipeline, &needs.job))?;
                // With `by_shard`, it may need another than the first shard.
                places.edge(&edge.pipeline, ix, *job.needs.iter().find(|input| *input >= first)?)
            }
        }
    } else {
        places.overlap(&edge.pipeline)
    };
    place.map(|place| Place { file: place.file, line: Some(place.line) })
}

fn yaml_at(path: &Path, vars: &Vars, commit: &Commit) -> Result<Earlier> {
    let is_shared = |file: &Path| SHARED_FILE_NAMES.iter().any(|name| file == Path::new(name));
    let mut files = match path.file_name().filter(|_| !path.is_dir()) {
        Some(own) => {
            let mut files = read_at(commit, false, |file| file == own || is_shared(file))?;
            // A file that had settings beside it then took none from above.
            let had_settings = files.iter().any(|(file, _)| is_shared(file));
            if let Some(above) = project_above(path)?.filter(|_| !had_settings) {
                // A project's folder above the repository has no history.
                files.extend(
                    read_at(&commit.in_folder(above), false, is_shared).unwrap_or_default(),
                );
            }
            files
        }
        None => match folder_at(commit)? {
            Ok(files) => files,
            Err(problem) => return Ok(Earlier::Invalid(problem)),
        },
    };
    if files.iter().all(|(file, _)| is_shared(file)) {
        return Ok(Earlier::Missing);
    }
    files.retain(|(file, _)| !vars.has_file(&path.join(file)));
    Ok(match parse_with(&in_project_order(files), &overrides_at(vars, commit)?) {
        Ok(parsed) => Earlier::Found(parsed.project),
        Err(problems) => {
            Earlier::Invalid(problems.first().map(Problem::to_string).unwrap_or_default())
        }
    })
}

/// A file of variables may be what has changed. One that the commit lacks is taken as it is now.
fn overrides_at(vars: &Vars, commit: &Commit) -> Result<Overrides> {
    let mut overrides = Overrides { may_be_unknown: true, ..vars.read()? };
    for (path, file) in vars.files.iter().zip(&mut overrides.files) {
        let commit = commit.in_folder(std::path::absolute(project::parent(path))?);
        // A folder outside the repository has no history.
        let found = read_at(&commit, false, |it| Some(it.as_os_str()) == path.file_name());
        if let Some((_, earlier)) = found.unwrap_or_default().pop() {
            *file = earlier;
        }
    }
    Ok(overrides)
}

/// Each with its path from the project's folder.
type Files = Vec<(PathBuf, SourceFile)>;

/// The project's files under the commit's own ignore files, or what is wrong with one of those.
fn folder_at(commit: &Commit) -> Result<Result<Files, String>> {
    let mut ignore_files = read_at(commit, true, |file| file.ends_with(IGNORE_FILE))?;
    ignore_files.sort_by_key(|(path, _)| path.components().count());
    let mut ignored = Ignored::default();
    for (path, file) in &ignore_files {
        if let Err(error) = ignored.add(path.parent().unwrap_or(path), file) {
            return Ok(Err(format!("{error:#}")));
        }
    }
    let mut files = read_at(commit, true, |file| is_yaml(file) && !ignored.covers(file))?;
    // A file and a link to it count once.
    let mut seen = BTreeSet::new();
    files.retain(|(path, file)| {
        resemblance_at(path, file) == Resemblance::Full && seen.insert(file.bytes.clone())
    });
    Ok(Ok(files))
}

fn read_at(commit: &Commit, subfolders: bool, wanted: impl Fn(&Path) -> bool) -> Result<Files> {
    let source = |(path, bytes): (PathBuf, _)| {
        let file = SourceFile { path: commit.name(&path), bytes };
        (path, file)
    };
    Ok(commit.files(subfolders, wanted)?.into_iter().map(source).collect())
}
