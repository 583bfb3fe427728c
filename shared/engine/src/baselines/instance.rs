//! A baseline in one period, and how instances are stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidegate_analysis::forecast::{Incident, JobRun, Status};
use tidegate_model::{Baseline, Calendar, Instant, Name, Period, Pipeline};

use crate::{
    RunId, Signature, codec,
    error::{Step, all},
    ports::Key,
    state::Engine,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub pipeline: Name,
    pub baseline: Name,
    pub period: Period,
    pub alert_at: Instant,
    /// The committed time.
    pub due: Instant,
    /// When its jobs first had all succeeded.
    pub finished_at: Option<Instant>,
    pub incident: Option<Incident>,
    pub acknowledged: Option<Signature>,
    /// Oldest first.
    pub events: Vec<Event>,
    pub(super) voice: Voice,
}

/// How an instance's incident is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Voice {
    Own,
    /// It was part of a digest, so only the last of those tells of its end.
    Digest,
    /// It was started by hand when it was late already.
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Instant,
    pub kind: EventKind,
    pub job: JobRun,
    pub attempt: u32,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Error,
    Slow,
}

impl EventKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Slow => "slow",
        }
    }
}

impl Instance {
    pub(crate) fn new(
        pipeline: &Pipeline,
        baseline: &Baseline,
        calendar: &Calendar,
        period: Period,
    ) -> Self {
        let due = pipeline.when(baseline.by, calendar, period);
        Self {
            pipeline: pipeline.name.clone(),
            baseline: baseline.name.clone(),
            period,
            alert_at: due - baseline.margin,
            due,
            finished_at: None,
            incident: None,
            acknowledged: None,
            events: Vec::new(),
            voice: Voice::Own,
        }
    }

    pub fn run(&self) -> RunId {
        RunId::new(&self.pipeline, self.period.start)
    }

    /// `finish` is `None` for work that cannot finish.
    pub fn status(&self, finish: Option<Instant>) -> Status {
        Status::of(finish, self.alert_at, self.due)
    }

    pub fn has_open_incident(&self) -> bool {
        self.incident.as_ref().is_some_and(Incident::is_open)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        (&self.pipeline, &self.baseline, self.period)
            == (&other.pipeline, &other.baseline, other.period)
    }

    pub(super) fn record_key(&self) -> Key {
        Key::new(records(&self.pipeline), format!("{}#{}", self.period.start, self.baseline))
    }
}

/// What is being watched in one pipeline. It holds no forecast, so it changes only with news.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Book {
    /// Scheduled periods that end after this have yet to be entered.
    pub cursor: Option<Instant>,
    /// Unfinished, oldest first.
    pub instances: Vec<Instance>,
    /// By baseline, while the pipeline is paused.
    pub lulls: BTreeMap<Name, Lull>,
}

impl Book {
    /// An instance whose period has yet to open is entered only once there is something to keep.
    pub(super) fn update(&mut self, instance: Instance) {
        let has_news = instance.incident.is_some() || !instance.events.is_empty();
        match self.instances.iter_mut().find(|known| known.is(&instance)) {
            Some(known) => *known = instance,
            None if has_news => self.instances.push(instance),
            None => {}
        }
    }
}

/// A paused pipeline has been reported, and further misses are saved up for a digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lull {
    pub until: Instant,
    pub missed: BTreeSet<Period>,
}

/// The partition of a pipeline's settled instances.
pub(super) fn records(pipeline: &str) -> String {
    format!("baseline#{pipeline}")
}

fn book_key(pipeline: &str) -> Key {
    Key::new("watch", format!("book#{pipeline}"))
}

/// Names the pipelines that have a book, as they may no longer have a baseline.
fn index_key() -> Key {
    Key::new("watch", "books")
}

impl Engine {
    pub(super) fn load_books(&mut self) -> Step<&BTreeMap<Name, Book>> {
        if self.watch.books.is_none() {
            let names: Vec<Name> = self.rows.json(&index_key())?.unwrap_or_default();
            let books = all(names.iter().map(|name| self.rows.json(&book_key(name))))?;
            let books = names.into_iter().zip(books.into_iter().map(Option::unwrap_or_default));
            self.watch.books = Some(books.collect());
        }
        Ok(self.watch.books.get_or_insert_default())
    }

    /// A copy. The books must have been loaded.
    pub(super) fn book(&self, pipeline: &Name) -> Book {
        self.watch.books.as_ref().and_then(|books| books.get(pipeline)).cloned().unwrap_or_default()
    }

    /// Writes only if the book has changed.
    pub(super) fn save_book(&mut self, pipeline: &Name, book: Book) {
        let books = self.watch.books.get_or_insert_default();
        if *books.get(pipeline).unwrap_or(&Book::default()) == book {
            return;
        }
        let count = books.len();
        if book == Book::default() {
            self.rows.delete(book_key(pipeline));
            books.remove(pipeline);
        } else {
            self.rows.put_json(book_key(pipeline), &book);
            books.insert(pipeline.clone(), book);
        }
        if books.len() != count {
            self.rows.put_json(index_key(), &books.keys().collect::<Vec<_>>());
        }
    }

    pub(super) fn save_record(&mut self, instance: &Instance) {
        let expires_at = self.now + self.project.settings.retention;
        self.rows.put(instance.record_key(), codec::to_json(instance), Some(expires_at));
    }

    pub(crate) fn acknowledge(
        &mut self,
        pipeline: &Name,
        baseline: &Name,
        start: Option<Instant>,
        by: &Signature,
    ) -> Step<Result<String, String>> {
        self.load_books()?;
        let (mut book, mut periods) = (self.book(pipeline), Vec::new());
        for instance in &mut book.instances {
            let named = instance.baseline == *baseline
                && start.is_none_or(|start| start == instance.period.start);
            if let Some(incident) =
                instance.incident.as_mut().filter(|incident| named && incident.is_open())
            {
                incident.acknowledged_at = Some(by.at);
                instance.acknowledged = Some(by.clone());
                periods.push(self.period_name(&instance.run()));
            }
        }
        self.save_book(pipeline, book);
        Ok(match periods.is_empty() {
            true => Err(format!("baseline {pipeline}.{baseline} has no such open incident")),
            false => Ok(format!(
                "acknowledged baseline {pipeline}.{baseline} for {}",
                periods.join(", ")
            )),
        })
    }
}
