//! Which news is told one by one, and which in a digest.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_analysis::forecast::Change;
use tidegate_model::{Alert, Millis, Name};

use super::{
    Instance,
    instance::{Book, Lull, Voice},
};
use crate::state::Engine;

/// So many periods of one baseline at once make a digest.
const DIGEST_FROM: usize = 3;
/// A pause that makes a baseline late is told this often.
const PAUSE_REMINDER: Millis = Millis::hours(12);

/// Something to tell. Its alert is made only if it is told by itself.
pub(super) struct News<T> {
    pub instance: Instance,
    pub change: Change,
    pub source: T,
}

fn by_baseline<T>(news: Vec<News<T>>) -> BTreeMap<Name, Vec<News<T>>> {
    let mut groups = BTreeMap::<Name, Vec<_>>::new();
    for each in news.into_iter().filter(|each| each.instance.voice != Voice::Silent) {
        groups.entry(each.instance.baseline.clone()).or_default().push(each);
    }
    groups
}

impl Engine {
    /// Incidents that have opened or got worse, and what a pause has saved up.
    pub(super) fn tell_trouble<T>(
        &mut self,
        pipeline: &Name,
        book: &mut Book,
        news: Vec<News<T>>,
        notice: impl Fn(&Self, &News<T>) -> Alert,
    ) {
        let paused = self.tracks[pipeline].ledger.paused.is_some();
        let mut groups = by_baseline(news);
        for baseline in book.lulls.keys() {
            groups.entry(baseline.clone()).or_default();
        }
        for (baseline, news) in groups {
            let mut periods: BTreeSet<_> = news.iter().map(|each| each.instance.period).collect();
            if let Some(lull) =
                book.lulls.get_mut(&baseline).filter(|lull| paused && self.now < lull.until)
            {
                lull.missed.append(&mut periods);
                continue;
            }
            let saved = book.lulls.remove(&baseline).map(|lull| lull.missed).unwrap_or_default();
            periods.extend(&saved);
            if paused && !periods.is_empty() {
                book.lulls.insert(
                    baseline.clone(),
                    Lull { until: self.now + PAUSE_REMINDER, missed: BTreeSet::new() },
                );
            }
            if saved.is_empty() && news.len() < DIGEST_FROM {
                news.iter().for_each(|each| self.alert(notice(self, each)));
                continue;
            }
            let told =
                |each: &&mut Instance| each.baseline == baseline && periods.contains(&each.period);
            book.instances
                .iter_mut()
                .filter(told)
                .for_each(|instance| instance.voice = Voice::Digest);
            let any = periods.first().and_then(|period| {
                self.instances_of(pipeline, *period).find(|each| each.baseline == baseline)
            });
            if let Some(any) = any {
                self.alert(self.digest(&any, &periods));
            }
        }
    }

    /// Incidents that have closed.
    pub(super) fn tell_relief<T>(
        &mut self,
        book: &Book,
        news: Vec<News<T>>,
        notice: impl Fn(&Self, &News<T>) -> Alert,
    ) {
        for (baseline, news) in by_baseline(news) {
            let (own, digested): (Vec<_>, Vec<_>) =
                news.iter().partition(|each| each.instance.voice == Voice::Own);
            own.into_iter().for_each(|each| self.alert(notice(self, each)));
            let behind = |each: &Instance| {
                each.baseline == baseline && each.voice == Voice::Digest && each.has_open_incident()
            };
            if let Some(last) = digested.last().filter(|_| !book.instances.iter().any(behind)) {
                self.alert(self.caught_up_notice(&last.instance));
            }
        }
    }
}
