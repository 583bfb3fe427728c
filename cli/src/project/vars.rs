//! `--var` and `--vars`, which every command has that reads a project.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tidegate_model::project::Overrides;

use super::files::read_file;

#[derive(Clone, Default, clap::Args)]
pub struct Vars {
    /// Give one of the project's `vars` another value; may be repeated
    #[arg(id = "var", long, value_name = "NAME=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
    /// Take such values from a YAML file; a later file wins, and --var wins over all
    #[arg(id = "vars", long, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Vars {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.files.is_empty()
    }

    pub fn read(&self) -> Result<Overrides> {
        let files = self.files.iter().map(|path| read_file(path)).collect::<Result<_>>()?;
        Ok(Overrides { files, values: self.values.clone(), may_be_unknown: false })
    }

    /// Such a file is not part of the project, even if its names are those of settings.
    pub fn has_file(&self, path: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        self.files.iter().filter_map(|file| real(file)).any(|file| Some(file) == real(path))
    }
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
