//! The watch: after a turn has sent its releases, it settles instances and, as far as its
//! allowance goes, forecasts the others.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_analysis::forecast::{Effort, Forecast, Level, Outlook, Phase, Player};
use tidegate_model::{Instant, Millis, Name};

use super::{
    Instance,
    habits::Habits,
    instance::{Book, Voice},
    roll::Roll,
    survey::Survey,
    telling::News,
};
use crate::{
    Releases,
    error::{Step, all},
    state::Engine,
};

/// Forecasts may play so many tasks a second, a few percent of a core, and so many at a stretch.
const TASKS_PER_SECOND: f64 = 30_000.0;
const BURST: Millis = Millis::seconds(3);
/// Surveying a task costs about as much as playing it this often.
const SURVEY_COST: usize = 4;
/// How soon and how late the watch asks to look again while it has something to watch.
const SOONEST_LOOK: Millis = Millis::seconds(5);
const LATEST_LOOK: Millis = Millis::minutes(1);

/// What the watch remembers between turns. It is lost with the cache.
#[derive(Clone, Debug, Default)]
pub(crate) struct Watch {
    /// `None` until they have been read.
    pub(super) books: Option<BTreeMap<Name, Book>>,
    pub(crate) habits: Habits,
    /// Every pipeline has been rolled since the cache was loaded.
    rolled: bool,
    /// The time that the forecasts so far have used up.
    spent_until: Instant,
    next_look: Option<Instant>,
    /// Where the next forecast begins, if there are too many instances for one.
    first_instance: usize,
}

impl Watch {
    /// When the host should tick for the watch's sake.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.next_look
    }
}

/// Runs once a turn's releases are sent. After a missing row it is called again, so each of its
/// steps reads before it writes, and changes nothing when it is repeated.
pub(crate) fn watch(engine: &mut Engine) -> Step<()> {
    let commanded = !engine.turn.replies.is_empty();
    let has_books = engine.watch.books.as_ref().is_some_and(|books| !books.is_empty());
    let thorough = commanded || engine.turn.ticked || !engine.watch.rolled;
    if !thorough && (!has_books || engine.turn.runs.is_empty()) {
        return Ok(());
    }
    engine.forget_old_habits();
    if commanded || has_books || engine.watched_pipelines().next().is_some() {
        engine.roll_books(thorough)?;
        engine.look_ahead()?;
    }
    engine.watch.rolled = true;
    Ok(())
}

impl Engine {
    pub(super) fn watched_pipelines(&self) -> impl Iterator<Item = &Name> {
        let pipelines = self.project.pipelines.iter();
        pipelines.filter(|pipeline| !pipeline.baselines.is_empty()).map(|pipeline| &pipeline.name)
    }

    fn roll_books(&mut self, thorough: bool) -> Step<()> {
        self.load_books()?;
        let booked = self.watch.books.iter().flat_map(BTreeMap::keys);
        let pipelines: BTreeSet<Name> = match thorough {
            true => booked.chain(self.watched_pipelines()).cloned().collect(),
            false => self.turn.runs.iter().map(|id| id.pipeline.clone()).collect(),
        };
        let rolls = all(pipelines.iter().map(|pipeline| self.roll(pipeline, thorough)))?;
        pipelines.iter().zip(rolls).for_each(|(pipeline, roll)| self.settle(pipeline, roll));
        Ok(())
    }

    fn settle(&mut self, pipeline: &Name, Roll { mut book, settled }: Roll) {
        let (mut unforeseen, mut closed) = (Vec::new(), Vec::new());
        for (instance, change) in settled {
            self.save_record(&instance);
            let incident = instance.incident.as_ref();
            let is_new =
                incident.is_some_and(|it| it.opened_at == self.now && it.level == Level::Breached);
            let news = if is_new { &mut unforeseen } else { &mut closed };
            news.extend(change.map(|change| News { instance, change, source: () }));
        }
        if !unforeseen.is_empty() {
            self.tell_trouble(pipeline, &mut book, unforeseen, Self::closing_notice);
        }
        self.tell_relief(&book, closed, Self::closing_notice);
        self.save_book(pipeline, book);
    }

    fn look_ahead(&mut self) -> Step<()> {
        if self.host.releases == Releases::None {
            return Ok(());
        }
        if self.watch.spent_until > self.now + BURST {
            self.watch.next_look = Some(self.watch.spent_until - BURST);
            return Ok(());
        }
        let instances = self.instances_to_forecast();
        let look = if instances.is_empty() { None } else { self.forecast(instances)? };
        self.end_lulls();
        let openings = self.watched_pipelines().filter_map(|pipeline| self.next_opening(pipeline));
        self.watch.next_look = openings.chain(look).min();
        Ok(())
    }

    /// Returns when to look again.
    fn forecast(&mut self, mut instances: Vec<Instance>) -> Step<Option<Instant>> {
        let first = self.watch.first_instance % instances.len();
        instances.rotate_left(first);
        let survey = self.survey(&instances)?;
        let forecast =
            Forecast::new(&Player::new(&survey.workload), &survey.targets, Effort::QUICK);
        self.review(&instances, &survey, &forecast)?;

        let (outlooks, all) = (&forecast.outlooks, forecast.outlooks.len() == instances.len());
        let scopes: usize = outlooks.iter().map(|outlook| outlook.scope.tasks().len()).sum();
        let tasks = survey.workload.len() * (forecast.plays + SURVEY_COST) + scopes;
        let spent = Millis::from_seconds_f64(tasks as f64 / TASKS_PER_SECOND);
        self.watch.spent_until = self.watch.spent_until.max(self.now) + spent;
        self.watch.first_instance = if all { 0 } else { first + outlooks.len() };
        let look = |(instance, outlook)| self.next_look(instance, &survey, outlook);
        Ok(instances.iter().zip(outlooks).map(look).min())
    }

    /// A paused pipeline opens nothing, but its deadlines still come.
    fn next_opening(&self, pipeline: &Name) -> Option<Instant> {
        self.tracks[pipeline].ledger.cursor.filter(|_| self.host.releases == Releases::All)?;
        Some(self.active(pipeline)?.outline.opens(self.next_period(pipeline)?))
    }

    /// Those in the books, and the next ones of pipelines whose inputs may be in trouble already.
    fn instances_to_forecast(&self) -> Vec<Instance> {
        let mut instances = Vec::new();
        for (pipeline, book) in self.watch.books.iter().flatten() {
            let linked = self
                .active(pipeline)
                .is_some_and(|active| active.outline.jobs.iter().any(|job| !job.links.is_empty()));
            let scheduled = book.cursor.is_some() && self.host.releases == Releases::All;
            let next = self.next_period(pipeline).filter(|_| linked && scheduled);
            let next = next.into_iter().flat_map(|period| self.instances_of(pipeline, period));
            let is_open = |each: &&Instance| scheduled || self.run(&each.run()).is_some();
            instances.extend(book.instances.iter().filter(is_open).cloned());
            // While one period is unfinished, what holds up the next holds it up too.
            let known = |new: &Instance| {
                book.instances
                    .iter()
                    .any(|each| each.baseline == new.baseline && each.voice != Voice::Silent)
            };
            instances.extend(next.filter(|new| !known(new)));
        }
        instances
    }

    /// The soonest that time alone can change how an instance stands.
    fn next_look(&self, instance: &Instance, survey: &Survey, outlook: &Outlook) -> Instant {
        let margins = outlook
            .expected
            .into_iter()
            .flat_map(|finish| [instance.alert_at - finish, instance.due - finish]);
        let slow = outlook.own_path().filter_map(|step| match survey.workload[step.task].phase {
            Phase::Running { since } => {
                Some(since + self.slow_from(&survey.workload[step.task]) - self.now)
            }
            _ => None,
        });
        let waits = margins
            .chain(slow)
            .chain([instance.due - self.now])
            .filter(|wait| *wait >= Millis::ZERO);
        self.now
            + waits.map(|wait| wait + Millis(1)).fold(LATEST_LOOK, Millis::min).max(SOONEST_LOOK)
    }

    fn end_lulls(&mut self) {
        let lulled = self.watch.books.iter().flatten().filter(|(_, book)| !book.lulls.is_empty());
        for (pipeline, mut book) in
            lulled.map(|(name, book)| (name.clone(), book.clone())).collect::<Vec<_>>()
        {
            self.tell_trouble(&pipeline, &mut book, Vec::new(), Self::closing_notice);
            self.save_book(&pipeline, book);
        }
    }
}
