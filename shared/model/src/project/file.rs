//! Sorts a project's files into pipelines, shared settings and YAML that is meant for other tools.

use std::collections::BTreeMap;

use super::{
    SHARED_FILE_NAMES, SourceFile,
    growth::Growth,
    keys::is_extension,
    overrides::Overrides,
    pipeline::{self, PipelineDraft},
    problem::{At, Mistake, Problems},
    shared::{Shared, SharedKeys},
    source::text_of,
    vars::Vars,
    yaml::{self, Node, Value},
};
use crate::{
    Name,
    encoding::{DecodeError, decode},
    limits::{MAX_FILE_BYTES, MAX_PIPELINES},
    name,
};

/// Shared settings whose names other tools use too, so that they do not make a file Tidegate's.
const COMMON_KEYS: [&str; 3] = ["defaults", "shell", "vars"];

#[derive(Default)]
pub(super) struct Draft {
    pub shared: Shared,
    pub vars: Vars,
    pub pipelines: Vec<PipelineDraft>,
    pub by_name: BTreeMap<Name, usize>,
    /// The pipeline that had each earlier name.
    pub renamed: BTreeMap<Name, Name>,
    /// Something could not be read, so unknown pipelines and pools are not reported as well.
    pub is_incomplete: bool,
    pub own_files: Vec<String>,
    /// Of each file.
    paths: Vec<String>,
    growth: Growth,
    /// Those that are yet to be read, as any of them may declare a variable.
    documents: Vec<(Node, Role)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Pipeline,
    Shared,
    Foreign,
}

pub(super) fn read_all(
    files: &[SourceFile],
    overrides: &Overrides,
    problems: &mut Problems,
) -> Draft {
    let paths = files.iter().map(|file| file.path.clone()).collect();
    let mut draft = Draft { paths, ..Draft::default() };
    let mut skipped = Vec::new();
    for (index, file) in (0..).zip(files) {
        match text_of(file, index) {
            Ok(text) => skipped.extend(draft.take_file(file, &text, index, problems)),
            Err(mistake) if is_foreign_in_other_encoding(file) => {
                problems.warn(ignored(index, "it is not UTF-8 and has no `pipeline:`"));
                skipped.push(mistake);
            }
            Err(mistake) => {
                problems.error(mistake);
                draft.is_incomplete = true;
            }
        }
    }
    draft.vars.is_incomplete |= draft.is_incomplete;
    overrides.apply(&mut draft.vars, files.len() as u32, problems);
    draft.read_documents(problems);
    draft.index_earlier_names(problems);
    if draft.pipelines.is_empty() && !problems.has_errors() {
        // With no pipeline anywhere, a file that could not be read was probably meant as one.
        problems.error(skipped.into_iter().next().unwrap_or_else(|| no_pipeline(files)));
    }
    draft
}

fn no_pipeline(files: &[SourceFile]) -> Mistake {
    let last = files.len().saturating_sub(1) as u32;
    let hint = if files.last().is_some_and(is_shared_file) {
        "this file holds only what pipelines share; give the folder that holds them too"
    } else {
        "a pipeline file has `pipeline:`, `schedule:` and `jobs:`; `tidegate init` writes one"
    };
    At::start_of(last).mistake("the project has no pipeline").hint(hint)
}

pub(super) fn is_shared_file(file: &SourceFile) -> bool {
    SHARED_FILE_NAMES.contains(&file.path.rsplit(['/', '\\', ':']).next().unwrap_or_default())
}

fn is_foreign_in_other_encoding(file: &SourceFile) -> bool {
    file.bytes.len() <= MAX_FILE_BYTES
        && !is_shared_file(file)
        && matches!(decode(&file.bytes), Err(DecodeError::Invalid { encoding: "UTF-8", .. }))
        && !mentions_our_keys(&String::from_utf8_lossy(&file.bytes))
}

impl Draft {
    /// Returns the syntax error of a file that was skipped as another tool's.
    fn take_file(
        &mut self,
        file: &SourceFile,
        text: &str,
        index: u32,
        problems: &mut Problems,
    ) -> Option<Mistake> {
        let is_shared_file = is_shared_file(file);
        let tree = yaml::read(text, index);
        let documents: Vec<_> = tree.documents.iter().filter(|each| !each.is_null()).collect();
        let roles: Vec<_> = documents.iter().map(|document| role(document)).collect();
        let is_ours = is_shared_file
            || roles.iter().any(|role| *role != Role::Foreign)
            || (!tree.complete && mentions_our_keys(text));
        if !is_ours {
            if let Some(why) = skip_warning(&documents, tree.complete) {
                problems.warn(ignored(index, why));
            }
            return tree.mistakes.into_iter().next_back().filter(|_| !tree.complete);
        }
        self.own_files.push(file.path.clone());
        self.is_incomplete |= !tree.complete;
        tree.mistakes.into_iter().for_each(|mistake| problems.error(mistake));
        self.growth.begin(index, tree.size);
        for (document, role) in documents.into_iter().zip(roles) {
            let role = match role {
                Role::Foreign if is_shared_file || has_only_common_keys(document) => Role::Shared,
                Role::Foreign => Role::Pipeline,
                own => own,
            };
            self.vars.declare(document, problems);
            self.documents.push((document.clone(), role));
        }
        None
    }

    /// Shared settings come first, since pipelines take their `defaults`.
    fn read_documents(&mut self, problems: &mut Problems) {
        let mut documents = std::mem::take(&mut self.documents);
        documents.sort_by_key(|(_, role)| *role != Role::Shared);
        for (document, role) in documents {
            let document = self.vars.fill(&document, &mut self.growth, problems);
            match role {
                Role::Shared => self.shared.read(&document, problems),
                _ => self.read_pipeline(&document, problems),
            }
        }
    }

    fn read_pipeline(&mut self, document: &Node, problems: &mut Problems) {
        if self.pipelines.len() >= MAX_PIPELINES {
            if !std::mem::replace(&mut self.is_incomplete, true) {
                let message = format!("the project exceeds the limit of {MAX_PIPELINES} pipelines");
                problems.error(document.at.mistake(message));
            }
            return;
        }
        let Some(pipeline) = pipeline::read(document, &mut self.shared, &mut self.growth, problems)
        else {
            self.is_incomplete = true;
            return;
        };
        if pipeline.name.is_empty() {
            self.is_incomplete = true;
        } else if let Some(other) = self.by_name.get(&pipeline.name) {
            let message = format!("the project already has a pipeline named `{}`", pipeline.name);
            let other = &self.paths[self.pipelines[*other].at.file as usize];
            let hint =
                format!("the other is in {other}; rename one, or name the copy in .tidegateignore");
            problems.error(pipeline.at.mistake(message).hint(hint));
        } else {
            self.by_name.insert(pipeline.name.clone(), self.pipelines.len());
        }
        self.pipelines.push(pipeline);
    }

    fn index_earlier_names(&mut self, problems: &mut Problems) {
        for pipeline in &self.pipelines {
            for (name, at) in &pipeline.renamed_from {
                let why = if self.by_name.contains_key(name) {
                    format!("the project still has a pipeline named `{name}`")
                } else if let Some(other) = self.renamed.insert(name.clone(), pipeline.name.clone())
                {
                    format!("pipeline `{other}` is also renamed from `{name}`")
                } else {
                    continue;
                };
                problems.error(at.mistake(why).hint("a history can belong to only one pipeline"));
            }
        }
    }
}

/// A pipeline with a misspelt or missing `pipeline:` still counts as one: skipping it would
/// hide the mistake.
pub(super) fn role(document: &Node) -> Role {
    let Value::Map(entries) = &document.value else { return Role::Foreign };
    let has = |key| document.entry(key).is_some();
    let has_about = |key| entries.iter().any(|entry| name::suggest(&entry.key, [key]).is_some());
    let is_named = document
        .entry("pipeline")
        .is_some_and(|entry| matches!(entry.value.value, Value::Scalar { .. }));
    let mut keys = entries.iter().map(|entry| &*entry.key).filter(|key| !is_extension(key));
    if is_named
        || (has("jobs") && has("schedule"))
        || ((has("jobs") || has("schedule")) && has_about("pipeline"))
    {
        Role::Pipeline
    } else if keys.clone().any(|key| !COMMON_KEYS.contains(&key))
        && keys.all(|key| SharedKeys::KEYS.contains(&key))
    {
        Role::Shared
    } else {
        Role::Foreign
    }
}

fn has_only_common_keys(document: &Node) -> bool {
    let is_known = |it: &yaml::Entry| COMMON_KEYS.contains(&&*it.key) || is_extension(&it.key);
    document.entries("").is_ok_and(|entries| entries.iter().all(is_known))
}

/// For a file that is not valid YAML: whether it has the keys of a pipeline.
fn mentions_our_keys(text: &str) -> bool {
    let has = |key: &str| {
        text.match_indices(key).any(|(start, _)| {
            let after = text[start + key.len()..].trim_start_matches([' ', '"', '\'']);
            after.starts_with(':')
                && !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '-')
        })
    };
    has("pipeline") || has("pools") || (has("schedule") && has("jobs"))
}

/// Why to warn of a file that is skipped although it may have been meant for Tidegate.
fn skip_warning(documents: &[&Node], is_yaml: bool) -> Option<&'static str> {
    let has = |key| documents.iter().any(|document| document.entry(key).is_some());
    Some(if !is_yaml {
        "it is not valid YAML and has no `pipeline:`"
    } else if documents.is_empty() {
        "it is empty"
    } else if has("pools") {
        "it has `pools:` among keys that are not Tidegate's"
    } else if has("defaults") && documents.iter().all(|document| has_only_common_keys(document)) {
        "`defaults` belong in tidegate.yaml or in a pipeline"
    } else if has("pipeline") || has("baselines") || (has("jobs") && !has("on") && !has("version"))
    {
        "it does not name a pipeline with `pipeline:`"
    } else {
        return None;
    })
}

fn ignored(index: u32, why: &str) -> Mistake {
    At::start_of(index).mistake(format!("this file is ignored: {why}"))
}
