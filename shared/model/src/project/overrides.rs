//! `--vars FILE` and `--var NAME=VALUE`: values that take the place of a project's own `vars`.

use serde_json::Value as Json;

use super::{
    SourceFile, json,
    keys::is_extension,
    problem::{At, Problems, Read},
    source::text_of,
    values::flag,
    vars::Vars,
    yaml::{self, Node, Value},
};
use crate::launch::template::{self, is_parameter};

/// A later one wins over an earlier one, and `values` win over `files`.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub files: Vec<SourceFile>,
    pub values: Vec<(String, String)>,
    /// For an earlier revision of a project, which may lack a variable.
    pub may_be_unknown: bool,
}

impl Overrides {
    /// What problems refer to: the files, and then each value as a file of its own.
    pub fn sources(&self) -> impl Iterator<Item = SourceFile> {
        let source = |(name, value): &(String, String)| SourceFile {
            path: format!("--var {name}"),
            bytes: format!("{name}={value}").into(),
        };
        self.files.iter().cloned().chain(self.values.iter().map(source))
    }

    /// `first` is the number of the first of [`Self::sources`].
    pub(super) fn apply(&self, vars: &mut Vars, first: u32, problems: &mut Problems) {
        for (index, file) in (first..).zip(&self.files) {
            let documents = documents(file, index, problems);
            for document in &documents {
                self.apply_document(document, vars, problems);
            }
        }
        for (index, (name, text)) in (first + self.files.len() as u32..).zip(&self.values) {
            let at = At::start_of(index);
            let Some(declared) = self.declared(name, at, vars, problems) else { continue };
            let value = typed_value(text, declared, at, problems);
            problems.ok(value).into_iter().for_each(|value| vars.set(name, value));
        }
    }

    /// The names are at the top, or under `vars:` as in `tidegate.yaml`.
    fn apply_document(&self, document: &Node, vars: &mut Vars, problems: &mut Problems) {
        let wrapped = document.entry("vars").filter(|_| vars.get("vars").is_none());
        let list = wrapped.map_or(document, |entry| &entry.value);
        let others =
            document.entries("").unwrap_or_default().iter().filter(|it| &*it.key != "vars");
        for other in others.filter(|it| wrapped.is_some() && !is_extension(&it.key)) {
            let mistake = other.at.mistake("a file of variables holds nothing but `vars`");
            problems
                .error(mistake.hint("put this in the project, with a variable for what differs"));
        }
        let entries = (!list.is_null()).then(|| problems.ok(list.entries("a file of variables")));
        for entry in entries.flatten().unwrap_or_default() {
            if self.declared(&entry.key, entry.at, vars, problems).is_some() {
                vars.set(&entry.key, entry.value.clone());
            }
        }
    }

    fn declared<'a>(
        &self,
        name: &str,
        at: At,
        vars: &'a Vars,
        problems: &mut Problems,
    ) -> Option<&'a Node> {
        if let Some((whole, _)) =
            name.split_once('.').filter(|(whole, _)| vars.get(whole).is_some())
        {
            problems.error(
                at.mistake(format!("variable `{whole}` is replaced whole, and not by its keys")),
            );
        } else if vars.get(name).is_none() && !self.may_be_unknown {
            vars.report_unknown(name, at, problems);
        }
        vars.get(name)
    }
}

fn documents(file: &SourceFile, index: u32, problems: &mut Problems) -> Vec<Node> {
    let Some(text) = problems.ok(text_of(file, index)) else { return Vec::new() };
    let tree = yaml::read(&text, index);
    if tree.complete && tree.documents.iter().all(Node::is_null) {
        let mistake = At::start_of(index).mistake("this file of variables is empty");
        problems
            .warn(mistake.hint("the project's own values are used; if that is meant, write `{}`"));
    }
    tree.mistakes.into_iter().for_each(|mistake| problems.error(mistake));
    tree.documents
}

/// Text stays text, unless the project's own value is a list, a mapping, a number or a flag.
fn typed_value(text: &str, declared: &Node, at: At, problems: &mut Problems) -> Read<Node> {
    let takes = |wanted: &str| at.mistake(format!("this variable takes {wanted}"));
    let scalar = |text: &str, plain| Node::new(at, Value::Scalar { text: text.into(), plain });
    let list =
        || yaml::read_list(text, at.file).ok_or_else(|| takes("a list, such as `a,b` or `[a, b]`"));
    match json::convert(declared) {
        Json::Array(_) => list(),
        Json::Null if text.starts_with('[') => list(),
        Json::Object(_) => {
            let mapping = yaml::read_one(text, at.file).filter(|node| node.entries("").is_ok());
            mapping.ok_or_else(|| takes("a mapping, such as `{a: 1}`"))
        }
        Json::Bool(_) => {
            let flag = flag(&scalar(text, true)).ok_or_else(|| takes("`true` or `false`"))?;
            Ok(scalar(&flag.to_string(), true))
        }
        Json::Number(_) if json::convert(&scalar(text, true)).is_number() => Ok(scalar(text, true)),
        _ => {
            if let Some(message) = looks_like_more_than_text(text) {
                problems.warn(
                    at.mistake(message).hint("to have it read as YAML, put it in a `--vars` file"),
                );
            }
            Ok(Node { template: Some(template::escaped(text).into()), ..scalar(text, false) })
        }
    }
}

fn looks_like_more_than_text(text: &str) -> Option<String> {
    if let Some(name) = template::names(text).find(|it| is_parameter(it) || it.starts_with("vars."))
    {
        return Some(format!("`{{{name}}}` stays as it is in a value of `--var`"));
    }
    let node = yaml::read_one(text, 0)?;
    let names_secret =
        ["ssm", "secrets_manager", "env"].iter().any(|key| node.entry(key).is_some());
    names_secret.then(|| "this value is text, and not the place of a secret".into())
}
