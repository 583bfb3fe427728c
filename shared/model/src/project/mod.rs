//! Reads pipeline files into a checked [`Project`].
//!
//! Each file becomes a tree with positions (`yaml`), in which variables are filled in (`vars`,
//! `overrides`). Each document becomes a draft (`file`, `pipeline`, `job`, `defaults`, `env`, `needs`,
//! `expectations`, `shared`, `runners`). The drafts are then joined by name (`resolve`), checked (`cycles`,
//! `parameters`, `placements`, `late_data`) and written out as definitions (`expand`). Every step continues after
//! a mistake, so that all are reported at once. To add a key, add a field to the `mapping!` in the
//! module that reads it.

mod cycles;
mod defaults;
mod diff;
mod env;
mod expand;
mod expectations;
mod file;
mod given_params;
mod growth;
mod job;
mod json;
mod keys;
mod late_data;
mod needs;
mod overrides;
mod parameters;
mod pipeline;
mod placements;
mod places;
mod problem;
mod resolve;
mod runners;
mod shared;
mod source;
mod subfolder;
mod syntax;
mod timing;
mod values;
mod vars;
mod yaml;

pub use diff::{Action, Change, diff, diff_renamed};
pub use given_params::ParamError;
pub use overrides::Overrides;
pub use pipeline::PipelineKeys;
pub use places::{Place, Places};
pub use problem::Problem;
use problem::Problems;
pub use shared::SharedKeys;
pub use subfolder::{Resemblance, resemblance};

use crate::{Project, runner::Runners};

/// The names of the file that holds what pipelines share.
pub const SHARED_FILE_NAMES: [&str; 2] = ["tidegate.yaml", "tidegate.yml"];

#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    /// As problems should name it.
    pub path: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub struct Parsed {
    pub project: Project,
    pub runners: Runners,
    pub places: Places,
    /// The paths of the files that are Tidegate's, and not another tool's.
    pub own_files: Vec<String>,
    pub warnings: Vec<Problem>,
}

/// Reads a project's files, in the order given. YAML that is meant for other tools is skipped.
pub fn parse(files: &[SourceFile]) -> Result<Parsed, Vec<Problem>> {
    parse_with(files, &Overrides::default())
}

/// As [`parse`], with other values for some of the project's `vars`.
pub fn parse_with(files: &[SourceFile], overrides: &Overrides) -> Result<Parsed, Vec<Problem>> {
    let own_paths = files.iter().map(|file| file.path.clone());
    let paths: Vec<String> = own_paths.chain(overrides.sources().map(|it| it.path)).collect();
    let mut problems = Problems::default();
    let draft = file::read_all(files, overrides, &mut problems);
    let graph = resolve::resolve(&draft, &mut problems);
    cycles::check(&draft, &graph, &mut problems);
    placements::check(&draft, &mut problems);
    late_data::check(&draft, &graph, &mut problems);
    let warnings = problems.finish(&paths)?;
    let (project, places) = expand::expand(&draft, &graph, paths);
    let runners = draft.shared.runners.all();
    Ok(Parsed { project, runners, places, own_files: draft.own_files, warnings })
}

/// Reads a project from one text, in which `---` separates pipelines and shared settings.
pub fn parse_str(yaml: &str) -> Result<Project, Vec<Problem>> {
    let file = SourceFile { path: "project.yaml".into(), bytes: yaml.into() };
    parse(&[file]).map(|parsed| parsed.project)
}
