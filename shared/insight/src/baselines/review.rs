//! Takes in a forecast: records events, and opens, worsens and closes incidents.

use std::collections::BTreeMap;

use tidegate_analysis::forecast::{Change, Forecast, Incident, Level, Outlook};
use tidegate_engine::{EngineState, MonitorOutput, Step, all};
use tidegate_model::{Alert, Instant, Name};

use super::{
    alert_digest::{IncidentUpdate, alert_on_recovery, alert_on_worsening},
    cause::{Cause, at_fault},
    delay::{Delay, find_delays},
    events::{announce, new_events},
    instance::{Alerting, Event, Instance},
    notice::{Reading, forecast_notice},
    runtime_stats::RuntimeStats,
    scenario::Scenario,
    watch_list::{WatchList, WatchLists},
};

/// Finding the last moment for a retry takes about ten plays per alert. Past this many tasks times
/// alerts, the longest path stands in.
const MAX_SEARCHED_TASKS: usize = 50_000;

/// The forecast that news came from. A piece of news has its instance's place in it.
struct Basis<'a> {
    scenario: &'a Scenario,
    forecast: &'a Forecast,
    delays: Vec<Option<Delay>>,
    searches: bool,
}

pub(super) fn review(
    engine: &EngineState,
    watch_lists: &mut WatchLists,
    stats: &RuntimeStats,
    instances: &[Instance],
    scenario: &Scenario,
    forecast: &Forecast,
    output: &mut MonitorOutput,
) -> Step<()> {
    let events = |(instance, outlook)| new_events(engine, instance, &scenario.workload, outlook);
    let events = all(instances.iter().zip(&forecast.outlooks).map(events))?;
    let told = |instance: &Instance| match &instance.incident {
        _ if instance.alerting == Alerting::Silent => Level::Breached,
        Some(incident) if incident.is_open() => incident.level,
        _ => Level::Safe,
    };
    let delays = find_delays(engine, stats, instances, scenario, forecast, told)?;
    announce_once(engine, instances, &events, output);
    let mut updates = BTreeMap::<Name, (WatchList, Vec<IncidentUpdate<usize>>)>::new();
    for (source, (instance, events)) in instances.iter().zip(events).enumerate() {
        let mut instance = instance.clone();
        instance.events.extend(events);
        let change = update_incident(engine, &mut instance, scenario, &forecast.outlooks[source]);
        let fresh = || (watch_lists.get(&instance.pipeline), Vec::new());
        let (list, news) = updates.entry(instance.pipeline.clone()).or_insert_with(fresh);
        news.extend(change.map(|change| IncidentUpdate {
            instance: instance.clone(),
            change,
            source,
        }));
        list.update(instance);
    }
    let alerts: usize = updates.values().map(|(_, news)| news.len()).sum();
    let basis = Basis {
        scenario,
        forecast,
        delays,
        searches: alerts * scenario.workload.len() <= MAX_SEARCHED_TASKS,
    };
    let notice =
        |engine: &EngineState, news: &IncidentUpdate<usize>| incident_alert(engine, news, &basis);
    for (pipeline, (mut list, news)) in updates {
        let (good, bad) = news.into_iter().partition(|news| news.change == Change::Recovered);
        alert_on_worsening(engine, &pipeline, &mut list, bad, notice, output);
        alert_on_recovery(engine, &list, good, notice, output);
        watch_lists.save(&pipeline, list, output);
    }
    Ok(())
}

/// One job may be in the scope of several instances.
fn announce_once(
    engine: &EngineState,
    instances: &[Instance],
    events: &[Vec<Event>],
    output: &mut MonitorOutput,
) {
    let mut known: Vec<_> = instances.iter().flat_map(|each| &each.events).collect();
    for (instance, events) in instances.iter().zip(events) {
        for event in events {
            if !known.iter().any(|known| known.is(event)) {
                announce(engine, event, instance, output);
                known.push(event);
            }
        }
    }
}

fn update_incident(
    engine: &EngineState,
    instance: &mut Instance,
    scenario: &Scenario,
    outlook: &Outlook,
) -> Option<Change> {
    // A period that has yet to open is in trouble only through work that should be under way.
    let opens = engine.active(&instance.pipeline)?.outline.opens(instance.period);
    let first = outlook.own_path().next().map(|step| &scenario.workload[step.task]);
    let early = opens > engine.now()
        && engine.run(&instance.run()).is_none()
        && first.is_none_or(|task| task.not_before > engine.now());
    if instance.alerting == Alerting::Silent || (early && !instance.has_open_incident()) {
        return None;
    }
    let level = Level::of(outlook.expected, instance.alert_at, instance.due, engine.now());
    let change = Incident::observe(&mut instance.incident, level, engine.now());
    if change == Some(Change::Opened) {
        (instance.acknowledged, instance.alerting) = (None, Alerting::Own);
    }
    change
}

fn incident_alert(engine: &EngineState, news: &IncidentUpdate<usize>, basis: &Basis) -> Alert {
    let (instance, outlook) = (&news.instance, &basis.forecast.outlooks[news.source]);
    let level = Level::of(outlook.expected, instance.alert_at, instance.due, engine.now());
    let delay = basis.delays[news.source].as_ref();
    let cause = at_fault(engine, basis.scenario, &basis.forecast.typical, outlook, delay);
    let at_risk = matches!(level, Level::Warning | Level::BreachPredicted);
    let retry_by =
        cause.as_ref().filter(|_| at_risk).and_then(|cause| basis.retry_by(news.source, cause));
    let jobs =
        outlook.own_path().filter_map(|step| basis.scenario.workload[step.task].job.as_ref());
    let key_path = jobs.map(|job| job.name_from(&instance.pipeline)).collect();
    forecast_notice(
        engine,
        instance,
        news.change,
        &Reading { level, outlook, cause, retry_by, key_path },
    )
}

impl Basis<'_> {
    fn retry_by(&self, place: usize, cause: &Cause) -> Option<Instant> {
        let (workload, target) = (&self.scenario.workload, &self.scenario.targets[place]);
        let scope = &self.forecast.outlooks[place].scope;
        if self.searches {
            return target.last_start(workload, scope, cause.task);
        }
        Some(scope.latest(workload, cause.task, target.due)?.start).filter(|at| *at >= workload.now)
    }
}
