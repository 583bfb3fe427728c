//! Decides which incident updates get an alert of their own, and which share a digest.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_engine::{EngineState, MonitorOutput};
use tidegate_model::{Alert, Millis, Name};

use super::notice::{IncidentUpdate, caught_up_notice, digest_alert};
use crate::baselines::{Alerting, Instance, PauseDigest, WatchList, instances_of};

/// So many periods of one baseline at once make a digest.
const DIGEST_FROM: usize = 3;
/// A pause that makes a baseline late raises an alert this often.
pub(super) const PAUSE_REMINDER: Millis = Millis::hours(12);

fn by_baseline<T>(updates: Vec<IncidentUpdate<T>>) -> BTreeMap<Name, Vec<IncidentUpdate<T>>> {
    let mut groups = BTreeMap::<Name, Vec<_>>::new();
    for each in updates.into_iter().filter(|each| each.instance.alerting != Alerting::Silent) {
        groups.entry(each.instance.baseline.clone()).or_default().push(each);
    }
    groups
}

/// Alerts about incidents that have opened or got worse, and about misses saved up during a pause.
pub(super) fn alert_on_worsening<T>(
    state: &EngineState,
    pipeline: &Name,
    list: &mut WatchList,
    updates: Vec<IncidentUpdate<T>>,
    notice: impl Fn(&EngineState, &IncidentUpdate<T>) -> Alert,
    output: &mut MonitorOutput,
) {
    let paused = state.pipelines()[pipeline].progress.paused.is_some();
    let mut groups = by_baseline(updates);
    for baseline in list.pause_digests.keys() {
        groups.entry(baseline.clone()).or_default();
    }
    for (baseline, updates) in groups {
        let mut periods: BTreeSet<_> = updates.iter().map(|each| each.instance.period).collect();
        if let Some(paused_digest) = list
            .pause_digests
            .get_mut(&baseline)
            .filter(|paused_digest| paused && state.now() < paused_digest.until)
        {
            paused_digest.missed.append(&mut periods);
            continue;
        }
        let saved = list
            .pause_digests
            .remove(&baseline)
            .map(|paused_digest| paused_digest.missed)
            .unwrap_or_default();
        periods.extend(&saved);
        if paused && !periods.is_empty() {
            list.pause_digests.insert(
                baseline.clone(),
                PauseDigest { until: state.now() + PAUSE_REMINDER, missed: BTreeSet::new() },
            );
        }
        if saved.is_empty() && updates.len() < DIGEST_FROM {
            updates.iter().for_each(|each| output.alert(notice(state, each)));
            continue;
        }
        let is_in_digest =
            |each: &&mut Instance| each.baseline == baseline && periods.contains(&each.period);
        for instance in list.instances.iter_mut().filter(is_in_digest) {
            instance.alerting = Alerting::Digest;
        }
        let any = periods.first().and_then(|period| {
            instances_of(state, pipeline, *period).find(|each| each.baseline == baseline)
        });
        if let Some(any) = any {
            output.alert(digest_alert(state, &any, &periods));
        }
    }
}

/// Incidents that have closed.
pub(super) fn alert_on_recovery<T>(
    state: &EngineState,
    list: &WatchList,
    updates: Vec<IncidentUpdate<T>>,
    notice: impl Fn(&EngineState, &IncidentUpdate<T>) -> Alert,
    output: &mut MonitorOutput,
) {
    for (baseline, updates) in by_baseline(updates) {
        let (own, digested): (Vec<_>, Vec<_>) =
            updates.iter().partition(|each| each.instance.alerting == Alerting::Own);
        own.into_iter().for_each(|each| output.alert(notice(state, each)));
        let behind = |each: &Instance| {
            each.baseline == baseline
                && each.alerting == Alerting::Digest
                && each.has_open_incident()
        };
        if let Some(last) = digested.last().filter(|_| !list.instances.iter().any(behind)) {
            output.alert(caught_up_notice(state, &last.instance));
        }
    }
}
