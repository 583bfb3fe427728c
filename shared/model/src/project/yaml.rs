//! YAML as a tree with positions. Scalars keep their text, because only the key says what they mean.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use granit_parser::{Event, Parser, ScalarStyle, Span, Tag};

use super::{
    problem::{At, Mistake, Read},
    syntax::{position, syntax_mistake, too_deep},
};
use crate::excerpt::quoted;
use crate::limits::{MAX_ALIASED_BYTES, MAX_FILE_VALUES, MAX_LISTED_PROBLEMS, MAX_NESTING_LEVELS};

/// Cheap to clone, so an alias shares what its anchor holds.
#[derive(Clone)]
pub(super) struct Node {
    pub at: At,
    pub value: Value,
    /// For text that holds a variable's value: its spelling for keys that take `{parameters}`.
    pub template: Option<Rc<str>>,
}

#[derive(Clone)]
pub(super) enum Value {
    /// `plain` is without quotes, so that `null` or `1` may be more than text.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    /// Keys are distinct scalars, and merge keys have been applied.
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key: Rc<str>,
    pub at: At,
    pub value: Node,
}

/// `what` names the value in messages, such as "`retries`" or "a job".
impl Node {
    pub fn new(at: At, value: Value) -> Self {
        Self { at, value, template: None }
    }

    /// How deep its lists and mappings nest.
    pub fn levels(&self) -> usize {
        let below = match &self.value {
            Value::Scalar { .. } => return 0,
            Value::List(items) => items.iter().map(Self::levels).max(),
            Value::Map(entries) => entries.iter().map(|entry| entry.value.levels()).max(),
        };
        1 + below.unwrap_or(0)
    }

    pub fn expected(&self, what: &str, wanted: &str) -> Mistake {
        let found = match &self.value {
            Value::Scalar { text, .. } if text.trim().is_empty() => "empty".into(),
            Value::Scalar { text, .. } => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        self.at.mistake(format!("{what} must be {wanted}, but is {found}"))
    }

    pub fn entries(&self, what: &str) -> Read<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected(what, "a mapping")),
        }
    }

    /// A list's items; anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn text(&self, what: &str) -> Read<&str> {
        match &self.value {
            Value::Scalar { text, .. } if !text.trim().is_empty() => Ok(text),
            _ => Err(self.expected(what, "text")),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain_text(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn plain_text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, plain: true } => Some(text),
            _ => None,
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.value {
            Value::Map(entries) => entries.iter().find(|entry| &*entry.key == key),
            _ => None,
        }
    }
}

/// A file's documents; none unless it could be read to its end.
pub(super) struct Tree {
    pub documents: Vec<Node>,
    pub mistakes: Vec<Mistake>,
    pub complete: bool,
    pub size: Size,
}

pub(super) fn read(text: &str, file: u32) -> Tree {
    let mut builder = Builder { file, ..Builder::default() };
    let options = granit_parser::options! { emit_comments: false };
    let outcome = Parser::new_from_str_with_options(text, options).try_for_each(|event| {
        let (event, span) = event.map_err(|error| syntax_mistake(&error, text, file))?;
        builder.take(event, span)
    });
    let complete = outcome.is_ok();
    if let Err(mistake) = outcome {
        // What came before may have been misread, and would only add noise.
        builder.documents.clear();
        builder.mistakes.push(mistake);
    }
    Tree { documents: builder.documents, mistakes: builder.mistakes, complete, size: builder.size }
}

/// A value from the command line, unless it is not one YAML value.
pub(super) fn read_one(text: &str, file: u32) -> Option<Node> {
    let mut tree = read(text, file);
    tree.documents.pop().filter(|_| tree.documents.is_empty() && tree.mistakes.is_empty())
}

/// `[a, b]`, or `a,b` as the command line spells a list.
pub(super) fn read_list(text: &str, file: u32) -> Option<Node> {
    let list = if text.trim_start().starts_with('[') { text } else { &format!("[{text}]") };
    read_one(list, file).filter(|node| matches!(node.value, Value::List(_)))
}

/// The size of a node with its aliases written out.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub values: usize,
    pub bytes: usize,
}

impl Size {
    pub fn exceeded_limit(self) -> Option<String> {
        if self.values > MAX_FILE_VALUES {
            return Some(format!("{MAX_FILE_VALUES} keys and values"));
        }
        (self.bytes > MAX_ALIASED_BYTES).then(|| format!("{} MiB of text", MAX_ALIASED_BYTES >> 20))
    }
}

#[derive(Clone)]
struct Anchored {
    node: Node,
    size: Size,
    levels: usize,
}

/// A list or mapping whose end has not come yet.
#[derive(Default)]
struct Open {
    at: At,
    anchor: usize,
    size_before: Size,
    levels_below: usize,
    children: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    file: u32,
    open: Vec<Open>,
    anchors: BTreeMap<usize, Anchored>,
    size: Size,
    documents: Vec<Node>,
    mistakes: Vec<Mistake>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, span: Span) -> Read<()> {
        let at = position(&span.start, self.file);
        if let Some(tag) = event.tag().filter(|tag| !is_harmless(tag) && self.has_room()) {
            let at = span.tag_start().map_or(at, |start| position(&start, self.file));
            let message = format!(
                "YAML reads {} as a tag, which has no meaning here",
                quoted(&tag.original())
            );
            self.note(at.mistake(message).hint("put the whole value in quotes"));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_text;
                let text = match style {
                    ScalarStyle::Plain { implicit: true, .. } => "",
                    _ => &value,
                };
                let size = Size { values: 1, bytes: text.len() };
                self.grow(size, 0, at)?;
                let node = Node::new(at, Value::Scalar { text: text.into(), plain });
                self.add(Anchored { node, size, levels: 0 }, anchor_id);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let size_before = self.size;
                self.grow(Size { values: 1, bytes: 0 }, 1, at)?;
                self.open.push(Open { at, anchor: anchor_id, size_before, ..Open::default() });
            }
            Event::SequenceEnd { .. } => self.close(|_, children| Value::List(children.into())),
            Event::MappingEnd { .. } => self.close(Self::mapping),
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, at)?,
            _ => {}
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.mistakes.len() < MAX_LISTED_PROBLEMS
    }

    fn note(&mut self, mistake: Mistake) {
        if self.has_room() {
            self.mistakes.push(mistake);
        }
    }

    fn alias(&mut self, anchor: usize, at: At) -> Read<()> {
        let Some(copy) = self.anchors.get(&anchor).cloned() else {
            return Err(at.mistake("this alias is inside the value that it names"));
        };

        self.grow(copy.size, copy.levels, at)?;
        self.add(copy, 0);
        Ok(())
    }

    fn grow(&mut self, by: Size, levels: usize, at: At) -> Read<()> {
        self.size.values += by.values;
        self.size.bytes += by.bytes;
        if self.open.len() + levels > MAX_NESTING_LEVELS {
            return Err(too_deep(at));
        }
        let Some(limit) = self.size.exceeded_limit() else { return Ok(()) };
        let message =
            format!("the file exceeds the limit of {limit}, counting what aliases repeat");
        Err(at.mistake(message))
    }

    fn close(&mut self, build: fn(&mut Self, Vec<Node>) -> Value) {
        let Some(open) = self.open.pop() else { return };
        let size = Size {
            values: self.size.values - open.size_before.values,
            bytes: self.size.bytes - open.size_before.bytes,
        };
        let node = Node::new(open.at, build(self, open.children));
        self.add(Anchored { node, size, levels: open.levels_below + 1 }, open.anchor);
    }

    fn add(&mut self, done: Anchored, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, done.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.levels_below = parent.levels_below.max(done.levels);
                parent.children.push(done.node);
            }
            None => self.documents.push(done.node),
        }
    }

    /// A mapping's own keys win over merged ones, and an earlier merge over a later one.
    fn mapping(&mut self, children: Vec<Node>) -> Value {
        let own = self.distinct_entries(&children);
        let mut taken = BTreeSet::new();
        if own.iter().any(|(_, is_merge)| *is_merge) {
            taken.extend(own.iter().map(|(entry, _)| entry.key.clone()));
        }
        let mut entries = Vec::with_capacity(own.len());
        for (entry, is_merge) in own {
            if is_merge {
                let merged = self.merged_entries(&entry.value).into_iter();
                entries.extend(merged.filter(|entry| taken.insert(entry.key.clone())));
            } else {
                entries.push(entry);
            }
        }
        Value::Map(entries.into())
    }

    /// Each entry, and whether its key is the merge key.
    fn distinct_entries(&mut self, children: &[Node]) -> Vec<(Entry, bool)> {
        let mut seen = BTreeMap::new();
        let mut entries = Vec::with_capacity(children.len() / 2);
        for [key, value] in children.as_chunks().0 {
            let Value::Scalar { text, plain } = &key.value else {
                let mistake = key.at.mistake("a key must be text");
                self.note(mistake.hint("put a value that starts with `{` in quotes"));
                continue;
            };
            if let Some(first) = seen.insert(text, key.at) {
                let mistake = key.at.mistake(format!("duplicate key {}", quoted(text)));
                self.note(mistake.hint(format!("it is also on line {}", first.line)));
                continue;
            }
            // An absent value has no position of its own.
            let at = if value.plain_text() == Some("") { key.at } else { value.at };
            let value = Node::new(at, value.value.clone());
            entries
                .push((Entry { key: text.clone(), at: key.at, value }, *plain && &**text == "<<"));
        }
        entries
    }

    fn merged_entries(&mut self, value: &Node) -> Vec<Entry> {
        let mut merged = Vec::new();
        for source in value.items() {
            match &source.value {
                Value::Map(entries) => merged.extend(entries.iter().cloned()),
                _ => self.note(source.at.mistake("`<<` merges only mappings")),
            }
        }
        merged
    }
}

/// Any other tag would be dropped in silence, as the `!` of `run: ! grep -q error log` would.
fn is_harmless(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null" | "seq" | "map"))
}
