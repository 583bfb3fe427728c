//! One job, as written.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{
    json,
    needs::{self, Needs},
    problem::{At, Mistake, Problems, one_of},
    values::{Fields, Read, checked_name, declared_name},
    yaml::{Entry, Node, Value},
};
use crate::{
    Job, Kind, Name, Reads,
    excerpt::quoted,
    launch::{Binding, Launch, SERVICES, SettingError},
    limits,
};

const OWN_KINDS: &[&str] = &["run", "external", "message"];
const OPTIONS: &[&str] = &[
    "needs",
    "uses",
    "estimate",
    "timeout",
    "retries",
    "retry_delay",
    "queue",
    "always",
    "safe_to_duplicate",
    "bi_import",
    "reads",
    "shell",
    "early",
    "renamed_from",
    "shards",
    "description",
];
pub(super) const READS: &[(&str, Reads)] = &[("all", Reads::All), ("period", Reads::Period)];
pub(super) static KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| [OWN_KINDS, OPTIONS, SERVICES].concat());

/// A JSON value takes up to about this many times its length in memory.
const JSON_GROWTH: usize = 32;

pub(super) struct JobDraft {
    pub at: At,
    /// Everything but its inputs and its shard.
    pub job: Job,
    pub needs: Needs,
    pub shards: Vec<Name>,
    /// Beside `job.uses`, where the file states them.
    pub uses_at: Vec<At>,
    /// Beside `job.renamed_from`.
    pub renamed_at: Vec<At>,
    /// Roughly the memory that one more copy of the job's command or settings takes.
    pub copy_bytes: usize,
}

impl JobDraft {
    /// How many jobs this becomes.
    pub fn count(&self) -> usize {
        self.shards.len().max(1)
    }
}

/// A job with mistakes is still returned, so that those that need it raise no more.
pub(super) fn read(entry: &Entry, siblings: &BTreeSet<&str>, problems: &mut Problems) -> JobDraft {
    let name = declared_name(entry, problems);
    let fields = fields_of(entry, problems);
    let kind = fields.as_ref().and_then(|fields| read_kind(fields, entry, problems));
    let (kind, copy_bytes) = kind.unwrap_or((Kind::Run(String::new()), 0));
    let mut draft = JobDraft {
        at: entry.at,
        job: Job::new(name, kind),
        needs: Needs::default(),
        shards: Vec::new(),
        uses_at: Vec::new(),
        renamed_at: Vec::new(),
        copy_bytes,
    };
    let Some(fields) = fields else { return draft };
    if let Some(Entry { value, .. }) = fields.entry("needs")
        && (!value.is_null() || value.plain_text().is_some_and(|text| siblings.contains(text)))
    {
        draft.needs = needs::read(value, problems);
    }
    draft.read_options(&fields, problems);
    draft.read_uses(&fields, problems);
    draft.read_names(&fields, problems);
    draft.refuse_options_of_other_kinds(&fields, problems);
    draft
}

fn fields_of<'a>(entry: &'a Entry, problems: &mut Problems) -> Option<Fields<'a>> {
    let what = format!("job {}", quoted(&entry.key));
    if matches!(entry.value.value, Value::Map(_)) {
        return Fields::new(&entry.value, &what, &KEYS, problems);
    }
    let hint = "indent its keys below its name, starting with `run: ./script.sh`";
    problems.error(entry.value.expected(&what, "a mapping").hint(hint));
    None
}

fn read_kind(fields: &Fields<'_>, job: &Entry, problems: &mut Problems) -> Option<(Kind, usize)> {
    let is_off = |entry: &&Entry| &*entry.key == "external" && entry.value.flag("") == Ok(false);
    let mut stated: Vec<_> =
        OWN_KINDS.iter().chain(SERVICES).filter_map(|key| fields.entry(key)).collect();
    stated.retain(|entry| !is_off(entry));
    // An empty key beside another kind switches off what a merge brought in.
    if stated.iter().any(|entry| !entry.value.is_null()) {
        stated.retain(|entry| !entry.value.is_null());
    }
    stated.sort_by_key(|entry| entry.at);
    let name = quoted(&job.key);
    let mistake = match stated[..] {
        [entry] if !entry.value.is_null() => return kind_from(entry, fields, problems),
        [entry] => Mistake::new(entry.at, format!("`{}` has no value", entry.key)),
        [first, second, ..] => Mistake::new(
            second.at,
            format!("job {name} has both `{}` and `{}`", first.key, second.key),
        )
        .hint("a job is of one kind; make these two jobs"),
        [] if fields.has_unknown => return None,
        [] => Mistake::new(job.at, format!("job {name} does not say what it does"))
            .hint(format!("give it {}", one_of(OWN_KINDS.iter().chain(SERVICES).copied()))),
    };
    problems.error(mistake);
    None
}

fn kind_from(entry: &Entry, fields: &Fields<'_>, problems: &mut Problems) -> Option<(Kind, usize)> {
    let (key, node) = (&*entry.key, &entry.value);
    if key == "run" {
        let command = problems.ok(command(node))?;
        return Some((Kind::Run(command.into()), command.len()));
    }
    if key == "external" && !matches!(node.value, Value::Map(_)) {
        problems.ok(node.flag(key).map_err(|_| {
            node.expected("`external`", "`true`, or a mapping that names an event")
        }))?;
        return Some((Kind::External { binding: None }, 0));
    }
    let (json, bytes) = problems.ok(json::payload(node, key))?;
    let kind: Result<Kind, Vec<SettingError>> = match key {
        "message" => {
            Ok(Kind::Message { body: json.into(), queue: fields.read("queue", problems, queue) })
        }
        "external" => Binding::parse(json).map(|binding| Kind::External { binding: Some(binding) }),
        service => Launch::parse(service, json).map(Kind::Launch),
    };
    match kind {
        Ok(kind) => Some((kind, bytes * JSON_GROWTH)),
        Err(errors) => {
            errors
                .into_iter()
                .for_each(|error| problems.error(json::locate(error, node, entry.at)));
            None
        }
    }
}

fn command(node: &Node) -> Read<&str> {
    let text = node.text("`run`").map_err(|_| {
        node.expected("`run`", "a shell command").hint(
            "quote a command that starts with `[` or `{`; put several on the lines below `run: |`",
        )
    })?;
    if text.contains('\0') {
        return Err(Mistake::new(node.at, "a command cannot hold a NUL character"));
    }
    json::check_size(text.len(), node.at, "run")?;
    Ok(text)
}

fn queue(node: &Node, what: &str) -> Read<String> {
    let text = node.text(what)?.trim();
    let url = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let name = url.and_then(|url| url.rsplit_once('/')).map_or(text, |(_, name)| name);
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    let is_name = (1..=80).contains(&name.len())
        && stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_name && text.len() <= 512 && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(text.into())
    } else {
        Err(node.expected(what, "the name or URL of an SQS queue"))
    }
}

impl JobDraft {
    fn read_options(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        let job = &mut self.job;
        let retries = |node: &Node, what: &str| node.whole(what, 0..=limits::MAX_RETRIES);
        job.estimate = fields.read("estimate", problems, Node::duration);
        job.timeout =
            fields.read("timeout", problems, Node::positive_duration).unwrap_or(job.timeout);
        job.retries = fields.read("retries", problems, retries).unwrap_or_default();
        job.retry_delay =
            fields.read("retry_delay", problems, Node::duration).unwrap_or(job.retry_delay);
        job.always = fields.read("always", problems, Node::flag).unwrap_or_default();
        job.safe_to_duplicate =
            fields.read("safe_to_duplicate", problems, Node::flag).unwrap_or_default();
        job.shell = fields.read("shell", problems, Node::shell);
        job.early = fields.read("early", problems, Node::flag).unwrap_or_default();
        job.reads = fields
            .read("reads", problems, |node, what| node.choice(what, READS))
            .unwrap_or_default();
        let refreshes = matches!(&job.kind, Kind::Launch(launch) if launch.is_bi_import());
        let stated = fields.read("bi_import", problems, Node::flag);
        job.bi_import = refreshes || stated.unwrap_or(self.needs.all.is_some() && !job.always);
        if let Some(always) = fields.get("always").filter(|_| job.always && job.bi_import) {
            let mistake = Mistake::new(
                always.at,
                "a BI import cannot be `always`: it would show partial data",
            );
            problems.error(
                mistake.hint("make the inputs that it can do without `optional_until` a time"),
            );
        }
    }

    /// A mapping of pools to slots, or the names of pools to take one slot in.
    fn read_uses(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        let Some(node) = fields.get("uses") else { return };
        let mut uses: Vec<(Name, u32, At)> = match &node.value {
            Value::Map(entries) => {
                let read = |entry: &Entry| {
                    let slots =
                        entry.value.whole("a number of slots", 1..=limits::MAX_POOL_SLOTS)?;
                    Ok((checked_name(&entry.key, entry.at)?, slots, entry.at))
                };
                entries.iter().filter_map(|entry| problems.ok(read(entry))).collect()
            }
            _ => distinct_names(node, "a pool", problems)
                .into_iter()
                .map(|(pool, at)| (pool, 1, at))
                .collect(),
        };
        uses.sort();
        (self.job.uses, self.uses_at) =
            uses.into_iter().map(|(pool, slots, at)| ((pool, slots), at)).unzip();
    }

    fn read_names(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        if let Some(node) = fields.get("renamed_from") {
            (self.job.renamed_from, self.renamed_at) =
                distinct_names(node, "an earlier name", problems).into_iter().unzip();
        }
        let Some(node) = fields.get("shards") else { return };
        if !matches!(&node.value, Value::List(items) if !items.is_empty()) {
            let mistake = Mistake::new(node.at, "`shards` must list at least one name");
            return problems.error(
                mistake.hint("write, for example, `shards: [eu, us]` or `shards: [0, 1, 2]`"),
            );
        }
        self.shards =
            distinct_names(node, "a shard", problems).into_iter().map(|(name, _)| name).collect();
    }

    fn refuse_options_of_other_kinds(&mut self, fields: &Fields<'_>, problems: &mut Problems) {
        if let Some(queue) = fields.get("queue").filter(|_| fields.entry("message").is_none()) {
            problems.error(Mistake::new(queue.at, "only a `message` job has a `queue`"));
        }
        let job = &self.job;
        let misplaced = [
            ("shell", !matches!(job.kind, Kind::Run(_)), "only a `run` job has a `shell`"),
            ("early", job.early && !job.is_external(), "only an external job can be `early`"),
            ("reads", !job.bi_import, "only a BI import has `reads`; add `bi_import: true`"),
        ];
        for (key, _, message) in misplaced.into_iter().filter(|(_, is_wrong, _)| *is_wrong) {
            if let Some(node) = fields.get(key) {
                problems.error(Mistake::new(node.at, message));
            }
        }
        if !self.job.is_external() {
            return;
        }
        let job = &mut self.job;
        let stated = [
            ("uses", !std::mem::take(&mut job.uses).is_empty(), "takes no slot"),
            ("retries", job.retries > 0, "is not retried by Tidegate"),
            ("safe_to_duplicate", job.safe_to_duplicate, "is not started by Tidegate"),
        ];
        for (key, _, why) in stated.into_iter().filter(|(_, is_set, _)| *is_set) {
            let at = fields.entry(key).map_or(self.at, |entry| entry.at);
            let message = format!("external job `{}` cannot have `{key}`", job.name);
            problems.error(Mistake::new(at, message).hint(format!("it runs elsewhere, and {why}")));
        }
    }
}

fn distinct_names(node: &Node, what: &str, problems: &mut Problems) -> Vec<(Name, At)> {
    let mut seen = BTreeSet::new();
    let mut read = |item: &Node| match item.name(what)? {
        name if seen.insert(name.clone()) => Ok((name, item.at)),
        name => Err(Mistake::new(item.at, format!("`{name}` is listed twice"))),
    };
    node.items().iter().filter_map(|item| problems.ok(read(item))).collect()
}
