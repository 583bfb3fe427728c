//! Takes in a forecast: records events, and opens, worsens and closes incidents.

use std::collections::BTreeMap;

use tidegate_analysis::forecast::{Change, Forecast, Incident, Level, Outlook};
use tidegate_engine::{EngineState, MonitorOutput, Step, all};
use tidegate_model::{Alert, Instant, Name};

use super::{
    alert_digest::{alert_on_recovery, alert_on_worsening},
    events::{announce, new_events},
    notice::{AlertFacts, IncidentUpdate, forecast_notice},
};
use crate::{
    baselines::{Alerting, Event, Instance, WatchList, WatchLists},
    forecast::{AtFault, Delay, RuntimeStats, Scenario, at_fault, find_delays},
};

/// Finding the latest time for a retry takes about ten simulations per alert. If tasks times alerts
/// exceeds this, it is estimated from the longest path instead.
const MAX_SEARCHED_TASKS: usize = 50_000;

/// The forecast behind some updates. An update's `source` is its instance's place in it.
struct Basis<'a> {
    scenario: &'a Scenario,
    forecast: &'a Forecast,
    delays: Vec<Option<Delay>>,
    searches: bool,
}

pub(super) fn review(
    state: &EngineState,
    watch_lists: &mut WatchLists,
    stats: &RuntimeStats,
    instances: &[Instance],
    scenario: &Scenario,
    forecast: &Forecast,
    output: &mut MonitorOutput,
) -> Step<()> {
    let events = |(instance, outlook)| new_events(state, instance, &scenario.workload, outlook);
    let events = all(instances.iter().zip(&forecast.outlooks).map(events))?;
    let alerted_level = |instance: &Instance| match &instance.incident {
        _ if instance.alerting == Alerting::Silent => Level::Breached,
        Some(incident) if incident.is_open() => incident.level,
        _ => Level::Safe,
    };
    let delays = find_delays(state, stats, instances, scenario, forecast, alerted_level)?;
    announce_once(state, instances, &events, output);
    let mut updates = BTreeMap::<Name, (WatchList, Vec<IncidentUpdate<usize>>)>::new();
    for (source, (instance, events)) in instances.iter().zip(events).enumerate() {
        let mut instance = instance.clone();
        instance.events.extend(events);
        let change = update_incident(state, &mut instance, scenario, &forecast.outlooks[source]);
        let fresh = || (watch_lists.get(&instance.pipeline), Vec::new());
        let (list, changed) = updates.entry(instance.pipeline.clone()).or_insert_with(fresh);
        changed.extend(change.map(|change| IncidentUpdate {
            instance: instance.clone(),
            change,
            source,
        }));
        list.update(instance);
    }
    let alerts: usize = updates.values().map(|(_, changed)| changed.len()).sum();
    let basis = Basis {
        scenario,
        forecast,
        delays,
        searches: alerts * scenario.workload.len() <= MAX_SEARCHED_TASKS,
    };
    let notice =
        |state: &EngineState, update: &IncidentUpdate<usize>| incident_alert(state, update, &basis);
    for (pipeline, (mut list, changed)) in updates {
        let (good, bad) =
            changed.into_iter().partition(|update| update.change == Change::Recovered);
        alert_on_worsening(state, &pipeline, &mut list, bad, notice, output);
        alert_on_recovery(state, &list, good, notice, output);
        watch_lists.save(&pipeline, list, output);
    }
    Ok(())
}

/// One job may be in the scope of several instances.
fn announce_once(
    state: &EngineState,
    instances: &[Instance],
    events: &[Vec<Event>],
    output: &mut MonitorOutput,
) {
    let mut known: Vec<_> = instances.iter().flat_map(|each| &each.events).collect();
    for (instance, events) in instances.iter().zip(events) {
        for event in events {
            if !known.iter().any(|known| known.is(event)) {
                announce(state, event, instance, output);
                known.push(event);
            }
        }
    }
}

fn update_incident(
    state: &EngineState,
    instance: &mut Instance,
    scenario: &Scenario,
    outlook: &Outlook,
) -> Option<Change> {
    // A period that has not opened gets an incident only if the first job of its key path could
    // already have started.
    let opens = state.active_outline(&instance.pipeline)?.opens(instance.period);
    let first = outlook.own_path().next().map(|step| &scenario.workload[step.task]);
    let early = opens > state.now()
        && state.run(&instance.run()).is_none()
        && first.is_none_or(|task| task.not_before > state.now());
    if instance.alerting == Alerting::Silent || (early && !instance.has_open_incident()) {
        return None;
    }
    let level = instance.level(outlook, state.now());
    let change = Incident::observe(&mut instance.incident, level, state.now());
    if change == Some(Change::Opened) {
        instance.acknowledged = None;
        instance.alerting = Alerting::Own;
    }
    change
}

fn incident_alert(state: &EngineState, update: &IncidentUpdate<usize>, basis: &Basis) -> Alert {
    let instance = &update.instance;
    let outlook = &basis.forecast.outlooks[update.source];
    let level = instance.level(outlook, state.now());
    let delay = basis.delays[update.source].as_ref();
    let cause = at_fault(state, basis.scenario, &basis.forecast.typical, outlook, delay);
    let at_risk = matches!(level, Level::Warning | Level::BreachPredicted);
    let retry_by =
        cause.as_ref().filter(|_| at_risk).and_then(|cause| basis.retry_by(update.source, cause));
    let jobs =
        outlook.own_path().filter_map(|step| basis.scenario.workload[step.task].job.as_ref());
    let key_path = jobs.map(|job| job.name_from(&instance.pipeline)).collect();
    forecast_notice(
        state,
        instance,
        update.change,
        &AlertFacts { level, outlook, cause, retry_by, key_path },
    )
}

impl Basis<'_> {
    fn retry_by(&self, place: usize, cause: &AtFault) -> Option<Instant> {
        let workload = &self.scenario.workload;
        let target = &self.scenario.targets[place];
        let scope = &self.forecast.outlooks[place].scope;
        if self.searches {
            return target.last_start(workload, scope, cause.task);
        }
        Some(scope.latest(workload, cause.task, target.due)?.start).filter(|at| *at >= workload.now)
    }
}
