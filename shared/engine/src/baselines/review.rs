//! Takes in a forecast: records events, and opens, worsens and closes incidents.

use std::collections::BTreeMap;

use tidegate_analysis::forecast::{Change, Forecast, Incident, Level, Outlook};
use tidegate_model::{Alert, Instant, Name};

use super::{
    Cause, Event, Instance,
    delay::Delay,
    instance::{Book, Voice},
    notice::Reading,
    survey::Survey,
    telling::News,
};
use crate::{
    error::{Step, all},
    state::Engine,
};

/// Finding the last moment for a retry takes about ten plays per alert. Past this many tasks times
/// alerts, the longest path stands in.
const MAX_SEARCHED_TASKS: usize = 50_000;

/// The forecast that news came from. A piece of news has its instance's place in it.
struct Basis<'a> {
    survey: &'a Survey,
    forecast: &'a Forecast,
    delays: Vec<Option<Delay>>,
    searches: bool,
}

impl Engine {
    pub(super) fn review(
        &mut self,
        instances: &[Instance],
        survey: &Survey,
        forecast: &Forecast,
    ) -> Step<()> {
        let events = |(instance, outlook)| self.new_events(instance, &survey.workload, outlook);
        let events = all(instances.iter().zip(&forecast.outlooks).map(events))?;
        let told = |instance: &Instance| match &instance.incident {
            _ if instance.voice == Voice::Silent => Level::Breached,
            Some(incident) if incident.is_open() => incident.level,
            _ => Level::Safe,
        };
        let delays = self.delays(instances, survey, forecast, told)?;
        self.announce_once(instances, &events);
        let mut updates = BTreeMap::<Name, (Book, Vec<News<usize>>)>::new();
        for (source, (instance, events)) in instances.iter().zip(events).enumerate() {
            let mut instance = instance.clone();
            instance.events.extend(events);
            let change = self.observe(&mut instance, survey, &forecast.outlooks[source]);
            let fresh = || (self.book(&instance.pipeline), Vec::new());
            let (book, news) = updates.entry(instance.pipeline.clone()).or_insert_with(fresh);
            news.extend(change.map(|change| News { instance: instance.clone(), change, source }));
            book.update(instance);
        }
        let alerts: usize = updates.values().map(|(_, news)| news.len()).sum();
        let basis = Basis {
            survey,
            forecast,
            delays,
            searches: alerts * survey.workload.len() <= MAX_SEARCHED_TASKS,
        };
        let notice = |engine: &Self, news: &News<usize>| engine.notice(news, &basis);
        for (pipeline, (mut book, news)) in updates {
            let (good, bad) = news.into_iter().partition(|news| news.change == Change::Recovered);
            self.tell_trouble(&pipeline, &mut book, bad, notice);
            self.tell_relief(&book, good, notice);
            self.save_book(&pipeline, book);
        }
        Ok(())
    }

    /// One job may be in the scope of several instances.
    fn announce_once(&mut self, instances: &[Instance], events: &[Vec<Event>]) {
        let mut known: Vec<_> = instances.iter().flat_map(|each| &each.events).collect();
        for (instance, events) in instances.iter().zip(events) {
            for event in events {
                if !known.iter().any(|known| known.is(event)) {
                    self.announce(event, instance);
                    known.push(event);
                }
            }
        }
    }

    fn observe(
        &self,
        instance: &mut Instance,
        survey: &Survey,
        outlook: &Outlook,
    ) -> Option<Change> {
        // A period that has yet to open is in trouble only through work that should be under way.
        let opens = self.active(&instance.pipeline)?.outline.opens(instance.period);
        let first = outlook.own_path().next().map(|step| &survey.workload[step.task]);
        let early = opens > self.now
            && self.run(&instance.run()).is_none()
            && first.is_none_or(|task| task.not_before > self.now);
        if instance.voice == Voice::Silent || (early && !instance.has_open_incident()) {
            return None;
        }
        let level = Level::of(outlook.expected, instance.alert_at, instance.due, self.now);
        let change = Incident::observe(&mut instance.incident, level, self.now);
        if change == Some(Change::Opened) {
            (instance.acknowledged, instance.voice) = (None, Voice::Own);
        }
        change
    }

    fn notice(&self, news: &News<usize>, basis: &Basis) -> Alert {
        let (instance, outlook) = (&news.instance, &basis.forecast.outlooks[news.source]);
        let level = Level::of(outlook.expected, instance.alert_at, instance.due, self.now);
        let delay = basis.delays[news.source].as_ref();
        let cause = self.at_fault(basis.survey, &basis.forecast.typical, outlook, delay);
        let at_risk = matches!(level, Level::Warning | Level::BreachPredicted);
        let retry_by =
            cause.as_ref().filter(|_| at_risk).and_then(|cause| basis.retry_by(news.source, cause));
        let jobs =
            outlook.own_path().filter_map(|step| basis.survey.workload[step.task].job.as_ref());
        let key_path = jobs.map(|job| job.name_from(&instance.pipeline)).collect();
        self.forecast_notice(
            instance,
            news.change,
            &Reading { level, outlook, cause, retry_by, key_path },
        )
    }
}

impl Basis<'_> {
    fn retry_by(&self, place: usize, cause: &Cause) -> Option<Instant> {
        let (workload, target) = (&self.survey.workload, &self.survey.targets[place]);
        let scope = &self.forecast.outlooks[place].scope;
        if self.searches {
            return target.last_start(workload, scope, cause.task);
        }
        Some(scope.latest(workload, cause.task, target.due)?.start).filter(|at| *at >= workload.now)
    }
}
