//! Reads a job's `needs`. The names in it are looked up later, by `resolve`.

use serde_json::json;

use super::{
    keys::{Syntax, mapping, nested, one_or_more, syntax},
    problem::{At, Problems, Read},
    timing::Deadline,
    values::{Flag, SCALAR, checked_name, choice, choice_schema},
    yaml::{Node, Value},
};
use crate::{Match, Moment, Name, excerpt::quoted, limits::MAX_LOOK_BACK_PERIODS};

const MATCHES: &[(&str, Match)] = &[("covering", Match::Covering), ("latest", Match::Latest)];

mapping! {
    struct NeedKeys requires ["job": "sales.load"] {
        /// The input: job, pipeline.job or job@-1.
        job: Reference,
        /// Which upstream periods are needed: all that overlap, or the latest that have ended.
        r#match: MatchWord,
        /// true: each shard needs only the input's shard of the same name.
        by_shard: Flag,
        /// A local time, a duration from the period's end, or a time on a business day.
        /// From then on the job goes ahead without this input, marked degraded.
        optional_until: Deadline,
    }
}

syntax!(MatchWord -> Match, choice_schema(MATCHES), |node, what, _| choice(node, what, MATCHES));

syntax!(
    /// Gives `None` for `all`.
    Reference -> Option<Need>,
    json!({ "type": SCALAR }),
    |node, what, _| {
        let text = node.text(what)?.trim();
        (text != "all").then(|| reference(text, node.at)).transpose()
    }
);

syntax!(
    NeedList -> Needs,
    one_or_more(json!({ "anyOf": [Reference::schema(), nested::<NeedKeys>()] })),
    |node, _, problems| Ok(read(node, problems))
);

#[derive(Default)]
pub(super) struct Needs {
    /// Where the job says `all`, if it does.
    pub all: Option<At>,
    pub named: Vec<Need>,
    /// They come from `defaults`, and so may name the job itself.
    pub are_default: bool,
}

pub(super) struct Need {
    pub at: At,
    pub pipeline: Option<Name>,
    pub job: Name,
    pub back: u16,
    pub matching: Option<Match>,
    pub by_shard: bool,
    pub optional_until: Option<Moment>,
}

pub(super) fn read(node: &Node, problems: &mut Problems) -> Needs {
    let mut needs = Needs::default();
    for item in node.items() {
        match read_entry(item, problems) {
            Some(Some(need)) => needs.named.push(need),
            Some(None) => needs.all = Some(item.at),
            None => {}
        }
    }
    needs
}

/// As [`Reference`], but the entry may also be a mapping. `None` after a mistake.
fn read_entry(item: &Node, problems: &mut Problems) -> Option<Option<Need>> {
    let what = "an entry of `needs`";
    if !matches!(item.value, Value::Map(_)) {
        let need = Reference::read(item, what, problems);
        return problems.ok(need);
    }
    let keys = NeedKeys::read(item, what, item.at, problems)?;
    let matching = keys.r#match.value;
    let optional_until = keys.optional_until.value;
    let need = keys.job.value?;
    let by_shard = keys.by_shard.value.unwrap_or_default();
    if need.is_none() && (matching.is_some() || optional_until.is_some() || by_shard) {
        problems.error(item.at.mistake("`all` takes no `match`, `by_shard` or `optional_until`"));
    }
    Some(need.map(|need| Need { matching, by_shard, optional_until, ..need }))
}

/// `job`, `pipeline.job`, and either with `@-n`.
fn reference(text: &str, at: At) -> Read<Need> {
    let refuse =
        |hint: &str| Err(at.mistake(format!("{} does not name a job", quoted(text))).hint(hint));
    let (path, back) = match text.split_once('@') {
        Some((path, back)) => (path.trim_end(), Some(back.trim_start())),
        None => (text, None),
    };
    let (pipeline, job) = path.split_once('.').map_or((None, path), |(p, job)| (Some(p), job));
    if text.contains(',') || path.contains(' ') {
        return refuse("write several jobs as a list: `[extract, clean]`");
    } else if job == "all" {
        return refuse(
            "`all` means this run of this pipeline; otherwise name a job that itself needs `all`",
        );
    } else if job.contains('[') {
        return refuse(
            "name the whole job, which stands for all its shards; `by_shard: true` joins shard to shard",
        );
    }
    Ok(Need {
        at,
        pipeline: pipeline.map(|name| checked_name(name, at)).transpose()?,
        job: checked_name(job, at)?,
        back: back.map_or(Ok(0), |back| look_back(back, path, at))?,
        matching: None,
        by_shard: false,
        optional_until: None,
    })
}

fn look_back(text: &str, path: &str, at: At) -> Read<u16> {
    let digits = text.strip_prefix('-').unwrap_or_default();
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) || digits.bytes().all(|byte| byte == b'0')
    {
        let mistake = at.mistake(format!("{} is not a look-back", quoted(&format!("@{text}"))));
        return Err(mistake.hint(format!(
            "write `{path}@-1` for one period earlier, or `{path}` for the same period"
        )));
    }
    digits.parse().ok().filter(|back| *back <= MAX_LOOK_BACK_PERIODS).ok_or_else(|| {
        let message = format!("the look-back exceeds the limit of {MAX_LOOK_BACK_PERIODS} periods");
        at.mistake(message)
    })
}
