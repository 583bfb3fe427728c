//! Which news is told one by one, and which in a digest.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_analysis::forecast::Change;
use tidegate_engine::{EngineState, MonitorOutput};
use tidegate_model::{Alert, Millis, Name};

use super::{
    instance::{Alerting, Instance},
    notice::{caught_up_notice, digest_alert},
    settle::instances_of,
    watch_list::{PauseDigest, WatchList},
};

/// So many periods of one baseline at once make a digest.
const DIGEST_FROM: usize = 3;
/// A pause that makes a baseline late is told this often.
const PAUSE_REMINDER: Millis = Millis::hours(12);

/// Something to tell. Its alert is made only if it is told by itself.
pub(super) struct IncidentUpdate<T> {
    pub instance: Instance,
    pub change: Change,
    pub source: T,
}

fn by_baseline<T>(news: Vec<IncidentUpdate<T>>) -> BTreeMap<Name, Vec<IncidentUpdate<T>>> {
    let mut groups = BTreeMap::<Name, Vec<_>>::new();
    for each in news.into_iter().filter(|each| each.instance.alerting != Alerting::Silent) {
        groups.entry(each.instance.baseline.clone()).or_default().push(each);
    }
    groups
}

/// Incidents that have opened or got worse, and what a pause has saved up.
pub(super) fn alert_on_worsening<T>(
    engine: &EngineState,
    pipeline: &Name,
    list: &mut WatchList,
    news: Vec<IncidentUpdate<T>>,
    notice: impl Fn(&EngineState, &IncidentUpdate<T>) -> Alert,
    output: &mut MonitorOutput,
) {
    let paused = engine.pipelines()[pipeline].progress.paused.is_some();
    let mut groups = by_baseline(news);
    for baseline in list.pause_digests.keys() {
        groups.entry(baseline.clone()).or_default();
    }
    for (baseline, news) in groups {
        let mut periods: BTreeSet<_> = news.iter().map(|each| each.instance.period).collect();
        if let Some(paused_digest) = list
            .pause_digests
            .get_mut(&baseline)
            .filter(|paused_digest| paused && engine.now() < paused_digest.until)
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
                PauseDigest { until: engine.now() + PAUSE_REMINDER, missed: BTreeSet::new() },
            );
        }
        if saved.is_empty() && news.len() < DIGEST_FROM {
            news.iter().for_each(|each| output.alert(notice(engine, each)));
            continue;
        }
        let told =
            |each: &&mut Instance| each.baseline == baseline && periods.contains(&each.period);
        list.instances
            .iter_mut()
            .filter(told)
            .for_each(|instance| instance.alerting = Alerting::Digest);
        let any = periods.first().and_then(|period| {
            instances_of(engine, pipeline, *period).find(|each| each.baseline == baseline)
        });
        if let Some(any) = any {
            output.alert(digest_alert(engine, &any, &periods));
        }
    }
}

/// Incidents that have closed.
pub(super) fn alert_on_recovery<T>(
    engine: &EngineState,
    list: &WatchList,
    news: Vec<IncidentUpdate<T>>,
    notice: impl Fn(&EngineState, &IncidentUpdate<T>) -> Alert,
    output: &mut MonitorOutput,
) {
    for (baseline, news) in by_baseline(news) {
        let (own, digested): (Vec<_>, Vec<_>) =
            news.iter().partition(|each| each.instance.alerting == Alerting::Own);
        own.into_iter().for_each(|each| output.alert(notice(engine, each)));
        let behind = |each: &Instance| {
            each.baseline == baseline
                && each.alerting == Alerting::Digest
                && each.has_open_incident()
        };
        if let Some(last) = digested.last().filter(|_| !list.instances.iter().any(behind)) {
            output.alert(caught_up_notice(engine, &last.instance));
        }
    }
}
