//! `--vars FILE` and `--var NAME=VALUE`: values that take the place of a project's own `vars`.

use std::mem::discriminant;

use super::{
    SourceFile, json,
    problem::{At, Problems, Read},
    source::text_of,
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
        let list = match document.entries("") {
            Ok([only]) if &*only.key == "vars" && vars.get("vars").is_none() => &only.value,
            _ => document,
        };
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
        if vars.get(name).is_none() && !self.may_be_unknown {
            vars.report_unknown(name, at, problems);
        }
        vars.get(name)
    }
}

fn documents(file: &SourceFile, index: u32, problems: &mut Problems) -> Vec<Node> {
    let Some(text) = problems.ok(text_of(file, index)) else { return Vec::new() };
    let tree = yaml::read(&text, index);
    tree.mistakes.into_iter().for_each(|mistake| problems.error(mistake));
    tree.documents
}

/// Text stays text, unless the project's own value is a list, a mapping, a number or a flag.
fn typed_value(text: &str, declared: &Node, at: At, problems: &mut Problems) -> Read<Node> {
    let as_yaml = |text: &str, wanted: &str| {
        let is_alike = |node: &Node| discriminant(&node.value) == discriminant(&declared.value);
        let mistake = || at.mistake(format!("this variable takes {wanted}"));
        yaml::read_one(text, at.file).filter(is_alike).ok_or_else(mistake)
    };
    match declared.value {
        Value::List(_) => {
            let list = if text.trim_start().starts_with('[') { text } else { &format!("[{text}]") };
            as_yaml(list, "a list, such as `a,b` or `[a, b]`")
        }
        Value::Map(_) => as_yaml(text, "a mapping, such as `{a: 1}`"),
        Value::Scalar { .. } => {
            let is_fillable = |name: &&str| is_parameter(name) || name.starts_with("vars.");
            if let Some(name) = template::names(text).find(is_fillable) {
                let mistake =
                    at.mistake(format!("`{{{name}}}` stays as it is in a value of `--var`"));
                problems
                    .warn(mistake.hint("to have it filled in, put the value in a `--vars` file"));
            }
            let is_typed = |node: &Node| {
                let json = json::convert(node);
                json.is_number() || json.is_boolean()
            };
            let scalar = |plain| Node::new(at, Value::Scalar { text: text.into(), plain });
            let node = scalar(is_typed(declared) && is_typed(&scalar(true)));
            Ok(Node { template: Some(template::escaped(text).into()), ..node })
        }
    }
}
