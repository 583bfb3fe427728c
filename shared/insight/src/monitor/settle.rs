//! Which instances are watched: entering them from the calendar, and settling them.
//! None of this needs a forecast, so it is cheap enough for every turn.

use std::{collections::BTreeSet, iter::successors};

use tidegate_analysis::forecast::{Change, Incident, Level};
use tidegate_engine::{EngineState, Releases, Run, Step, all};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::Verdict;

use super::alert_digest::PAUSE_REMINDER;
use crate::{
    baselines::{Alerting, Instance, WatchList, instances_of, jobs_of},
    blockers::BlockerKind,
    forecast::{PeriodStatus, status_of_period},
};

/// After a long outage, only so many of the periods that were missed are entered.
const MAX_ENTERED_PERIODS: usize = 100;
/// A missed instance is watched for this long, and only so many of them per pipeline.
const OVERDUE_FOR: Millis = Millis::days(7);
const MAX_OVERDUE: usize = 100;

/// A watch list brought up to date, and the instances that have left it.
pub(super) struct ListUpdate {
    pub list: WatchList,
    pub settled: Vec<(Instance, Option<Change>)>,
}

/// Only reads: the caller stores the result.
pub(super) fn update_watch_list(
    state: &mut EngineState,
    pipeline: &Name,
    mut list: WatchList,
    thorough: bool,
) -> Step<ListUpdate> {
    if state.active_outline(pipeline).is_none_or(|outline| outline.baselines.is_empty()) {
        return Ok(ListUpdate { list: WatchList::default(), settled: Vec::new() });
    }
    if state.last_rewind().is_some_and(|rewound| rewound.from > state.now()) {
        rewind(state, pipeline, &mut list);
    }
    let entered_until = list.cursor;
    if thorough {
        redefine(state, pipeline, &mut list);
        enter_scheduled(state, pipeline, &mut list);
    }
    enter_opened(state, pipeline, &mut list, thorough)?;
    list.instances.sort_by_key(|instance| instance.period);
    let period_statuses =
        all(list.instances.iter().map(|each| status_of_period(state, pipeline, each.period)))?;
    let finishes = all(list.instances.iter().map(|instance| {
        // A period that is entered late may have been run by hand, and rerun since.
        let is_new = entered_until.is_some_and(|until| instance.period.end > until);
        let earlier = if is_new { instance.finish_before_rerun(state)? } else { None };
        earlier.map_or_else(|| finish_of(state, instance), |at| Ok(Some(at)))
    }))?;
    let mut overdue = list.instances.iter().filter(|instance| instance.due < state.now()).count();
    let mut settled = Vec::new();
    for ((mut instance, period_status), finish) in
        std::mem::take(&mut list.instances).into_iter().zip(period_statuses).zip(finishes)
    {
        if finish.is_some() {
            let status = instance.status(finish);
            instance.finished_at = finish;
            let alerts = instance.alerting != Alerting::Silent;
            let change =
                alerts.then(|| Incident::finish(&mut instance.incident, status, state.now()));
            settled.push((instance, change.flatten()));
        } else if can_be_dropped(state, &instance, period_status, overdue) {
            overdue -= 1;
            settled.push((instance, None));
        } else if !jobs_of(state, &instance).is_empty() {
            list.instances.push(instance);
        }
    }
    Ok(ListUpdate { list, settled })
}

/// After a clock that was ahead: forgets the periods that are not due after all, and the breaches
/// of deadlines that have not passed.
fn rewind(state: &EngineState, pipeline: &Name, list: &mut WatchList) {
    let now = state.now();
    let Some(outline) = state.active_outline(pipeline) else { return };
    if list.cursor.is_some_and(|cursor| state.is_from_the_future(outline.opens_after(cursor))) {
        let calendar = &state.pipelines()[pipeline].progress.calendar;
        let cursor = calendar.last_ended_by(outline.due_until(now)).end;
        list.cursor = Some(cursor);
        list.instances.retain(|instance| instance.period.end <= cursor);
    }
    for instance in &mut list.instances {
        let is_ahead = state.is_from_the_future(instance.due);
        instance.incident.take_if(|incident| {
            state.is_from_the_future(incident.opened_at)
                || (is_ahead && incident.level == Level::Breached)
        });
    }
    for digest in list.pause_digests.values_mut() {
        digest.until = digest.until.min(now + PAUSE_REMINDER);
        digest.missed.retain(|period| period.end <= now);
    }
}

/// Recomputes each instance's times from the active definition, and drops those whose baseline or
/// period no longer exists.
fn redefine(state: &EngineState, pipeline: &Name, list: &mut WatchList) {
    let Some(outline) = state.active_outline(pipeline) else { return };
    let calendar = &state.pipelines()[pipeline].progress.calendar;
    list.instances.retain_mut(|instance| {
        let same = outline.baselines.iter().find(|each| each.name == instance.baseline);
        let Some(baseline) = same else { return false };
        let new = Instance::new(outline, baseline, calendar, instance.period);
        instance.alert_at = new.alert_at;
        instance.due = new.due;
        calendar.starting_at(instance.period.start) == Some(instance.period)
    });
}

/// Deadlines come from the calendar, whether or not a run has opened.
fn enter_scheduled(state: &EngineState, pipeline: &Name, list: &mut WatchList) {
    let progress = &state.pipelines()[pipeline].progress;
    list.cursor = progress.cursor.map(|cursor| list.cursor.unwrap_or(cursor));
    let Some((cursor, active)) = list.cursor.zip(state.active(pipeline)) else { return };
    if state.host().releases != Releases::All {
        return;
    }
    let latest = progress.calendar.last_ended_by(active.outline.due_until(state.now()));
    list.cursor = Some(cursor.max(latest.end));
    let periods = successors(Some(latest), |period| Some(progress.calendar.previous(*period)));
    let new = periods.take_while(|period| period.end > cursor && !progress.precedes_since(*period));
    for instance in
        new.take(MAX_ENTERED_PERIODS).flat_map(|period| instances_of(state, pipeline, period))
    {
        if !list.instances.iter().any(|known| known.is(&instance)) {
            list.instances.push(instance);
        }
    }
}

/// Runs that the calendar did not enter: started by hand, or older than their baseline.
fn enter_opened(
    state: &EngineState,
    pipeline: &Name,
    list: &mut WatchList,
    thorough: bool,
) -> Step<()> {
    let changed = state.turn().runs.iter().filter(|id| id.pipeline == *pipeline).cloned();
    let listed = if thorough { state.listed(pipeline) } else { Vec::new() };
    let ids: BTreeSet<_> = changed.chain(listed).collect();
    let progress = &state.pipelines()[pipeline].progress;
    let mut new = Vec::new();
    for run in ids.iter().filter_map(|id| state.run(id)).filter(|run| run.opening.origin.is_live())
    {
        let period = run.opening.period;
        let fresh = run.opening.opened_at == state.now();
        let is_latest = run.outline.opens(progress.calendar.next(period)) > state.now();
        // A scheduled period is entered when it falls due, even if it was started early.
        if !(thorough || fresh) || list.cursor.is_some_and(|cursor| period.end > cursor) {
            continue;
        }
        for instance in instances_of(state, pipeline, period) {
            let late = instance.due < state.now();
            if (!late || (fresh && is_latest))
                && !list.instances.iter().any(|known| known.is(&instance))
            {
                new.push(Instance {
                    alerting: if late { Alerting::Silent } else { Alerting::Own },
                    ..instance
                });
            }
        }
    }
    let recorded =
        all(new.iter().map(|instance| Ok(state.rows().bytes(&instance.record_key())?.is_some())))?;
    list.instances.extend(
        new.into_iter().zip(recorded).filter(|(_, recorded)| !recorded).map(|(new, _)| new),
    );
    Ok(())
}

fn finish_of(state: &EngineState, instance: &Instance) -> Step<Option<Instant>> {
    let id = instance.run();
    let jobs = jobs_of(state, instance);
    let done = |run: &&Run| {
        // An early run is done again, and the deadline is for that.
        !run.opening.early
            && !jobs.is_empty()
            && jobs.iter().all(|job| run.verdict(*job) == Verdict::Good)
    };
    if state.run(&id).filter(done).is_none() {
        return Ok(None);
    }
    let records = all(jobs.iter().map(|job| state.accepted_record(&id, *job)))?;
    let records = || records.iter().flatten();
    let ended: BTreeSet<_> =
        state.turn().ended.iter().filter(|it| it.run == id).map(|it| &it.job).collect();
    // Marked done in this turn, or made valid by an input: no record has that time.
    let unrecorded =
        state.turn().runs.contains(&id) && !records().any(|it| ended.contains(&it.job));
    let latest = records().map(|it| it.finished_at).max().filter(|_| !unrecorded);
    Ok(Some(latest.map_or(state.now(), |latest| latest.min(state.now()))))
}

/// Whether to stop watching an overdue instance: it is silent or recorded as breached, and also too
/// old, one of too many, or in a skipped period.
fn can_be_dropped(
    state: &EngineState,
    instance: &Instance,
    period_status: PeriodStatus,
    overdue: usize,
) -> bool {
    let is_known = instance.alerting == Alerting::Silent
        || instance.incident.as_ref().is_some_and(|incident| incident.level == Level::Breached);
    let stale = state.now() - instance.due > OVERDUE_FOR || overdue > MAX_OVERDUE;
    is_known
        && instance.due < state.now()
        && (stale || period_status == PeriodStatus::Stuck(BlockerKind::SkippedPeriod))
}
