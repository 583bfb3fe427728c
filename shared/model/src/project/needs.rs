//! A job's `needs`, as written.

use super::{
    problem::{At, Mistake, Problems},
    values::{Fields, Read, checked_name},
    yaml::{Node, Value},
};
use crate::{Match, Moment, Name, excerpt::quoted, limits::MAX_LOOK_BACK_PERIODS};

pub(super) const KEYS: &[&str] = &["job", "match", "optional_until"];
pub(super) const MATCHES: &[(&str, Match)] =
    &[("covering", Match::Covering), ("latest", Match::Latest)];

#[derive(Default)]
pub(super) struct Needs {
    /// Where the job says `all`, if it does.
    pub all: Option<At>,
    pub named: Vec<Need>,
}

pub(super) struct Need {
    pub at: At,
    pub pipeline: Option<Name>,
    pub job: Name,
    pub back: u16,
    pub matching: Option<Match>,
    pub optional_until: Option<Moment>,
}

pub(super) fn read(node: &Node, problems: &mut Problems) -> Needs {
    let mut needs = Needs::default();
    for item in node.items() {
        if matches!(item.value, Value::Map(_)) {
            needs.read_mapping(item, problems);
        } else if is_all(item) {
            needs.all = Some(item.at);
        } else {
            needs.named.extend(problems.ok(reference(item, "an entry of `needs`")));
        }
    }
    needs
}

impl Needs {
    fn read_mapping(&mut self, item: &Node, problems: &mut Problems) {
        let Some(fields) = Fields::new(item, "an entry of `needs`", KEYS, problems) else { return };
        fields.require("job", "sales.load", item.at, problems);
        let matching = fields.read("match", problems, |node, what| node.choice(what, MATCHES));
        let optional_until = fields.read("optional_until", problems, Node::moment);
        if fields.get("job").is_some_and(is_all) {
            if matching.is_some() || optional_until.is_some() {
                problems.error(Mistake::new(
                    item.at,
                    "`all` takes neither `match` nor `optional_until`",
                ));
            }
            self.all = Some(item.at);
        } else if let Some(need) = fields.read("job", problems, reference) {
            self.named.push(Need { matching, optional_until, ..need });
        }
    }
}

pub(super) fn is_all(node: &Node) -> bool {
    matches!(&node.value, Value::Scalar { text, .. } if text.trim() == "all")
}

/// `job`, `pipeline.job`, and either with `@-n`.
fn reference(node: &Node, what: &str) -> Read<Need> {
    let (at, text) = (node.at, node.text(what)?.trim());
    let refuse = |hint: &str| {
        Err(Mistake::new(at, format!("{} does not name a job", quoted(text))).hint(hint))
    };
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
        return refuse("name the whole job, which stands for all its shards");
    }
    Ok(Need {
        at,
        pipeline: pipeline.map(|name| checked_name(name, at)).transpose()?,
        job: checked_name(job, at)?,
        back: back.map_or(Ok(0), |back| look_back(back, path, at))?,
        matching: None,
        optional_until: None,
    })
}

fn look_back(text: &str, path: &str, at: At) -> Read<u16> {
    let digits = text.strip_prefix('-').unwrap_or_default();
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) || digits.bytes().all(|byte| byte == b'0')
    {
        let mistake =
            Mistake::new(at, format!("{} is not a look-back", quoted(&format!("@{text}"))));
        return Err(mistake.hint(format!(
            "write `{path}@-1` for one period earlier, or `{path}` for the same period"
        )));
    }
    digits.parse().ok().filter(|back| *back <= MAX_LOOK_BACK_PERIODS).ok_or_else(|| {
        Mistake::new(
            at,
            format!("the look-back passes the limit of {MAX_LOOK_BACK_PERIODS} periods"),
        )
    })
}
