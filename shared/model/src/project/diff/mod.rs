//! What changes from one version of a project to the next.

mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;

use crate::{Baseline, Job, Link, Match, Name, Pipeline, Project, excerpt::cut, words::look_back};
use words::{
    Values, env_values, job_values, listed, moment, param_values, pipeline_values, pool, settings,
    summary, text,
};

const MAX_SHOWN_BYTES: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Added,
    Removed,
    Renamed,
    Changed,
}

/// One difference. Its display is one line, which starts with `+`, `-` or `~`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub action: Action,
    /// `pipeline`, `job`, `edge`, `baseline`, `pool` or `setting`.
    pub what: &'static str,
    pub pipeline: Option<Name>,
    /// The pipeline, job, baseline, pool or setting; for an edge, the job that needs.
    pub name: Name,
    /// The key of the file whose value changed.
    pub key: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.pipeline {
            Some(pipeline) if self.what != "pipeline" => format!("{pipeline}.{}", self.name),
            _ => self.name.to_string(),
        };
        let skipped =
            self.from.as_ref().zip(self.to.as_ref()).map_or(0, |(a, b)| unchanged_start(a, b));
        let show = |text: &String| {
            let start = if skipped > 0 { "…" } else { "" };
            start.to_owned()
                + &cut(&text[skipped..].trim_end().replace('\n', "\\n"), MAX_SHOWN_BYTES)
        };
        let [from, to] = [&self.from, &self.to].map(|text| text.as_ref().map(show));
        let what = self.what;
        let sign = if self.action == Action::Added { '+' } else { '-' };
        match (self.action, from.as_ref().or(to.as_ref())) {
            (Action::Renamed, Some(from)) => write!(f, "~ {what} {name}: renamed from {from}"),
            (Action::Changed, _) => {
                let key = crate::words::prefixed(" ", self.key.as_ref());
                let [from, to] = [from, to].map(|text| text.unwrap_or_else(|| "(none)".into()));
                write!(f, "~ {what} {name}:{key} {from} → {to}")
            }
            (_, Some(input)) if what == "edge" => write!(f, "{sign} edge {name} needs {input}"),
            (_, Some(detail)) => write!(f, "{sign} {what} {name}: {detail}"),
            (_, None) => write!(f, "{sign} {what} {name}"),
        }
    }
}

/// How many bytes to leave out of two long values, so that their first difference is shown.
fn unchanged_start(old: &str, new: &str) -> usize {
    let same = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let is_hidden = same > MAX_SHOWN_BYTES / 2 && old.len().max(new.len()) > MAX_SHOWN_BYTES;
    if is_hidden { old.floor_char_boundary(same - MAX_SHOWN_BYTES / 4) } else { 0 }
}

/// Empty only if the two are equal.
pub fn diff(old: &Project, new: &Project) -> Vec<Change> {
    diff_renamed(old, &old.with_names_from(new), new)
}

/// For a caller that knows of renames which the files no longer state. `old` is `original` with its
/// pipelines' new names, so that a rename is one change.
pub fn diff_renamed(original: &Project, old: &Project, new: &Project) -> Vec<Change> {
    let sides = old.pipelines.iter().zip(&original.pipelines);
    let old_names: BTreeMap<_, _> = sides.map(|(old, was)| (&old.name, &was.name)).collect();
    let mut changes = Changes::default();
    for (name, old, new) in pairs(&old.pools, &new.pools) {
        changes.value("pool", name, old.map(pool), new.map(pool));
    }
    for ((key, old), (_, new)) in settings(old.settings).into_iter().zip(settings(new.settings)) {
        changes.value("setting", &key.into(), text(old), text(new));
    }
    changes.secret("on_alert", &old.paging.on_alert, &new.paging.on_alert);
    changes.secret("heartbeat", &old.paging.heartbeat, &new.paging.heartbeat);
    let names = [old, new].map(|project| project.pipelines.iter().map(|it| &it.name).collect());
    if let Some([from, to]) = moved(names) {
        changes.value("setting", &"order of pipelines".into(), from, to);
    }
    let renames: Renames = new
        .pipelines
        .iter()
        .filter_map(|each| Some((&each.name, renames(old.pipeline(&each.name)?, each))))
        .collect();
    let [before, after] =
        [old, new].map(|project| project.pipelines.iter().map(|each| (&each.name, &**each)));
    for (name, old, new) in pairs(before, after) {
        changes.pipeline = Some(name.clone());
        match (old, new) {
            (Some(old), Some(new)) => changes.within(old_names[name], old, new, &renames),
            _ => changes.value("pipeline", name, old.map(summary), new.map(summary)),
        }
    }
    changes.list
}

/// For each pipeline, the new name of each job or sharded job that was renamed.
type Renames<'a> = BTreeMap<&'a Name, BTreeMap<&'a Name, &'a Name>>;

#[derive(Default)]
struct Changes {
    pipeline: Option<Name>,
    list: Vec<Change>,
}

impl Changes {
    fn push(
        &mut self,
        action: Action,
        what: &'static str,
        name: &Name,
        key: Option<&str>,
        from: Option<String>,
        to: Option<String>,
    ) {
        let pipeline = self.pipeline.clone();
        self.list.push(Change {
            action,
            what,
            pipeline,
            name: name.clone(),
            key: key.map(Into::into),
            from,
            to,
        });
    }

    fn value(&mut self, what: &'static str, name: &Name, from: Option<String>, to: Option<String>) {
        let action = match (&from, &to) {
            _ if from == to => return,
            (None, _) => Action::Added,
            (_, None) => Action::Removed,
            _ => Action::Changed,
        };
        self.push(action, what, name, None, from, to);
    }

    /// A setting whose value is never shown.
    fn secret<T: PartialEq>(&mut self, name: &str, old: &Option<T>, new: &Option<T>) {
        if old != new {
            let from = old.as_ref().map(|_| "(not shown)".into());
            let to = new.as_ref().map(|_| "(new value, not shown)".into());
            self.value("setting", &name.into(), from, to);
        }
    }

    fn values<K: Ord + Clone + AsRef<str>>(
        &mut self,
        what: &'static str,
        name: &Name,
        old: Vec<(K, Option<String>)>,
        new: Vec<(K, Option<String>)>,
    ) {
        for (key, from, to) in
            pairs(old, new).filter(|(_, from, to)| from.iter().flatten().ne(to.iter().flatten()))
        {
            self.push(
                Action::Changed,
                what,
                name,
                Some(key.as_ref()),
                from.flatten(),
                to.flatten(),
            );
        }
    }

    fn order(&mut self, pipeline: &Name, key: &'static str, names: [Vec<&Name>; 2]) {
        if let Some([from, to]) = moved(names) {
            self.push(Action::Changed, "pipeline", pipeline, Some(key), from, to);
        }
    }

    fn within(&mut self, old_name: &Name, old: &Pipeline, new: &Pipeline, renames: &Renames) {
        let name = &new.name;
        let is_renamed = old_name != name;
        if is_renamed {
            self.push(Action::Renamed, "pipeline", name, None, text(old_name), text(name));
        }
        let [before, after] = [old, new].map(|side| pipeline_values(side, is_renamed));
        self.values("pipeline", name, before, after);
        self.values("pipeline", name, param_values(old), param_values(new));
        let old = Version { pipeline: old, renames: Some(renames) };
        let new = Version { pipeline: new, renames: None };
        let jobs = [old, new].map(|side| side.jobs().map(|(name, _)| name).collect());
        self.order(name, "order of jobs", jobs);
        let baselines = [old, new].map(|side| side.baselines().map(|(name, _)| name).collect());
        self.order(name, "order of baselines", baselines);
        for (name, before, after) in pairs(old.jobs(), new.jobs()) {
            self.job(name, before.map(|job| (old, job)), after.map(|job| (new, job)));
        }
        for (name, before, after) in pairs(old.baselines(), new.baselines()) {
            if let Some((before, after)) = before.zip(after) {
                self.values(
                    "baseline",
                    name,
                    old.baseline_values(before),
                    new.baseline_values(after),
                );
            } else {
                let due = |baseline: &Baseline| format!("by {}", moment(baseline.by));
                self.value("baseline", name, before.map(due), after.map(due));
            }
        }
    }

    fn job(&mut self, name: &Name, old: Option<(Version, &Job)>, new: Option<(Version, &Job)>) {
        let [before, after] = [old, new]
            .map(|side| side.map(|(version, job)| version.inputs(job)).unwrap_or_default());
        match (old, new) {
            (Some((_, old)), Some((_, new))) => {
                let is_renamed = old.name != new.name;
                if is_renamed {
                    self.push(Action::Renamed, "job", name, None, text(&old.name), text(name));
                }
                self.values("job", name, job_values(old, is_renamed), job_values(new, is_renamed));
                if old.env != new.env {
                    self.values("job", name, env_values(old), env_values(new));
                }
            }
            (Some(_), None) => {
                return self.push(Action::Removed, "job", name, None, None, None);
            }
            (None, _) => self.push(Action::Added, "job", name, None, None, None),
        }
        for input in before.difference(&after) {
            self.value("edge", name, text(input), None);
        }
        for input in after.difference(&before) {
            self.value("edge", name, None, text(input));
        }
    }
}

/// One side of the comparison. The old side's jobs go by their new names, so a rename is one change.
#[derive(Clone, Copy)]
struct Version<'a> {
    pipeline: &'a Pipeline,
    renames: Option<&'a Renames<'a>>,
}

impl<'a> Version<'a> {
    fn current(self, pipeline: &Name, job: &'a Name) -> &'a Name {
        self.renames.and_then(|renames| renames.get(pipeline)?.get(job).copied()).unwrap_or(job)
    }

    fn own(self, job: &'a Name) -> &'a Name {
        self.current(&self.pipeline.name, job)
    }

    fn jobs(self) -> impl Iterator<Item = (&'a Name, &'a Job)> {
        self.pipeline.jobs.iter().map(move |job| (self.own(&job.name), job))
    }

    fn baselines(self) -> impl Iterator<Item = (&'a Name, &'a Baseline)> {
        self.pipeline.baselines.iter().map(|baseline| (&baseline.name, baseline))
    }

    fn inputs(self, job: &'a Job) -> BTreeSet<String> {
        let needs =
            job.needs.iter().map(|need| self.own(&self.pipeline.job(*need).name).to_string());
        needs.chain(job.links.iter().map(|link| self.link(link))).collect()
    }

    fn link(self, link: &'a Link) -> String {
        let mut text = link.target_as(self.current(&link.pipeline, &link.job)).to_string()
            + &look_back(link.back);
        if link.pipeline != self.pipeline.name {
            text = format!("{}.{text}", link.pipeline);
        }
        if link.matching == Match::Latest {
            text += " (latest)";
        }
        if let Some(until) = link.optional_until {
            text += &format!(" (optional until {})", moment(until));
        }
        text
    }

    fn baseline_values(self, baseline: &Baseline) -> Values {
        let jobs: BTreeSet<_> =
            baseline.jobs.iter().map(|job| self.own(&self.pipeline.job(*job).name)).collect();
        vec![
            ("jobs", listed(jobs)),
            ("by", Some(moment(baseline.by))),
            ("margin", text(baseline.margin)),
            ("priority", text(baseline.priority)),
            ("owner", listed(&baseline.owner)),
        ]
    }
}

fn renames<'a>(old: &'a Pipeline, new: &'a Pipeline) -> BTreeMap<&'a Name, &'a Name> {
    let before: BTreeMap<_, _> = old.jobs.iter().map(|job| (&job.name, job)).collect();
    let fresh = new.jobs.iter().filter(|job| !before.contains_key(&job.name));
    let renamed = fresh
        .filter_map(|job| Some((*job.renamed_from.iter().find_map(|name| before.get(name))?, job)));
    renamed.flat_map(|(old, new)| [(&old.name, &new.name), (old.family(), new.family())]).collect()
}

/// Every key of either side, in order, with what each side has for it.
fn pairs<K: Ord + Clone, V>(
    old: impl IntoIterator<Item = (K, V)>,
    new: impl IntoIterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    let mut old = BTreeMap::from_iter(old);
    let mut new = BTreeMap::from_iter(new);
    let keys: BTreeSet<K> = old.keys().chain(new.keys()).cloned().collect();
    keys.into_iter().map(move |key| (key.clone(), old.remove(&key), new.remove(&key)))
}

/// The names that both sides have, from the first that has moved. File order matters, because it
/// breaks ties between jobs.
fn moved([mut old, mut new]: [Vec<&Name>; 2]) -> Option<[Option<String>; 2]> {
    let [before, after] = [&old, &new].map(|names| names.iter().copied().collect::<BTreeSet<_>>());
    old.retain(|name| after.contains(name));
    new.retain(|name| before.contains(name));
    let first = old.iter().zip(&new).position(|(old, new)| old != new)?;
    Some([old, new].map(|names| listed(&names[first..])))
}
