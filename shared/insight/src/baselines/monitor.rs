//! The watch: after a turn has sent its releases, it settles instances and, as far as its
//! allowance goes, forecasts the others.

use std::collections::BTreeSet;

use tidegate_analysis::forecast::{Effort, Forecast, Level, Outlook, Phase, Player};
use tidegate_engine::{EngineState, Incidents, MonitorOutput, Releases, RequestError, Step, all};
use tidegate_model::{Instant, Millis, Name};
use tidegate_store::Attribution;

use super::{
    alert_digest::{IncidentUpdate, alert_on_recovery, alert_on_worsening},
    events::slow_from,
    instance::{Alerting, Instance},
    notice::closing_notice,
    review::review,
    runtime_stats::RuntimeStats,
    scenario::{Scenario, build_scenario},
    settle::{ListUpdate, instances_of, next_period, update_watch_list, watched_pipelines},
    watch_list::WatchLists,
};

/// Forecasts may play so many tasks a second, a few percent of a core, and so many at a stretch.
const TASKS_PER_SECOND: f64 = 30_000.0;
const BURST: Millis = Millis::seconds(3);
/// Surveying a task costs about as much as playing it this often.
const BUILD_COST: usize = 4;
/// How soon and how late the watch asks to look again while it has something to watch.
const MIN_CHECK_INTERVAL: Millis = Millis::seconds(5);
const MAX_CHECK_INTERVAL: Millis = Millis::minutes(1);

/// The monitor's state between turns. It can be lost at any time, and is then read again.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    pub(super) watch_lists: WatchLists,
    pub(super) stats: RuntimeStats,
    /// Whether every pipeline has been checked since the state was loaded.
    has_checked_all: bool,
    /// The forecasts so far have used up the CPU budget until this time.
    spent_until: Instant,
    next_check: Option<Instant>,
    /// Where the next forecast begins, if there are too many instances for one.
    first_instance: usize,
}

impl Monitor {
    /// When the host should tick for the monitor's sake.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_check
    }

    /// Runs once a turn's releases are sent. After a missing row it is called again, so each of its
    /// steps reads before it writes, and changes nothing when it is repeated.
    pub fn check(&mut self, engine: &mut EngineState, output: &mut MonitorOutput) -> Step<()> {
        let commanded = !engine.turn().replies.is_empty();
        let has_lists = self.watch_lists.iter().next().is_some();
        let thorough = commanded || engine.turn().ticked || !self.has_checked_all;
        if !thorough && (!has_lists || engine.turn().runs.is_empty()) {
            return Ok(());
        }
        self.stats.forget_changed(engine);
        if commanded || has_lists || watched_pipelines(engine).next().is_some() {
            self.update_watch_lists(engine, thorough, output)?;
            self.look_ahead(engine, output)?;
        }
        self.has_checked_all = true;
        Ok(())
    }

    /// With `thorough` for every pipeline, and otherwise for those that this turn changed.
    fn update_watch_lists(
        &mut self,
        engine: &mut EngineState,
        thorough: bool,
        output: &mut MonitorOutput,
    ) -> Step<()> {
        self.watch_lists.load(engine.rows())?;

        let pipelines: BTreeSet<Name> = match thorough {
            true => self
                .watch_lists
                .iter()
                .map(|(name, _)| name)
                .chain(watched_pipelines(engine))
                .cloned()
                .collect(),
            false => engine.turn().runs.iter().map(|id| id.pipeline.clone()).collect(),
        };
        let updates = all(pipelines
            .iter()
            .map(|it| update_watch_list(engine, it, self.watch_lists.get(it), thorough)))?;
        for (pipeline, ListUpdate { mut list, settled }) in pipelines.iter().zip(updates) {
            let mut unforeseen = Vec::new();
            let mut closed = Vec::new();
            for (instance, change) in settled {
                let expires_at = engine.now() + engine.project().settings.retention;
                output.put(instance.record_key(), &instance, Some(expires_at));
                let is_new = instance
                    .incident
                    .as_ref()
                    .is_some_and(|it| it.opened_at == engine.now() && it.level == Level::Breached);
                let news = if is_new { &mut unforeseen } else { &mut closed };
                news.extend(change.map(|change| IncidentUpdate { instance, change, source: () }));
            }
            if !unforeseen.is_empty() {
                alert_on_worsening(engine, pipeline, &mut list, unforeseen, closing_notice, output);
            }
            alert_on_recovery(engine, &list, closed, closing_notice, output);
            self.watch_lists.save(pipeline, list, output);
        }
        Ok(())
    }

    fn look_ahead(&mut self, engine: &mut EngineState, output: &mut MonitorOutput) -> Step<()> {
        if engine.host().releases == Releases::None {
            return Ok(());
        }
        if self.spent_until > engine.now() + BURST {
            self.next_check = Some(self.spent_until - BURST);
            return Ok(());
        }
        let instances = instances_to_forecast(engine, &self.watch_lists);
        let next =
            if instances.is_empty() { None } else { self.forecast(engine, instances, output)? };
        let paused = self.watch_lists.iter().filter(|(_, list)| !list.pause_digests.is_empty());
        for pipeline in paused.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let mut list = self.watch_lists.get(&pipeline);
            alert_on_worsening(engine, &pipeline, &mut list, Vec::new(), closing_notice, output);
            self.watch_lists.save(&pipeline, list, output);
        }
        let openings =
            watched_pipelines(engine).filter_map(|pipeline| next_opening(engine, pipeline));
        self.next_check = openings.chain(next).min();
        Ok(())
    }

    /// Returns when to check again.
    fn forecast(
        &mut self,
        engine: &mut EngineState,
        mut instances: Vec<Instance>,
        output: &mut MonitorOutput,
    ) -> Step<Option<Instant>> {
        let first = self.first_instance % instances.len();
        instances.rotate_left(first);
        let scenario = build_scenario(engine, &mut self.stats, &instances)?;
        let forecast =
            Forecast::new(&Player::new(&scenario.workload), &scenario.targets, Effort::QUICK);
        review(
            engine,
            &mut self.watch_lists,
            &self.stats,
            &instances,
            &scenario,
            &forecast,
            output,
        )?;

        let outlooks = &forecast.outlooks;
        let scopes: usize = outlooks.iter().map(|outlook| outlook.scope.tasks().len()).sum();
        let tasks = scenario.workload.len() * (forecast.plays + BUILD_COST) + scopes;
        let spent = Millis::from_seconds_f64(tasks as f64 / TASKS_PER_SECOND);
        self.spent_until = self.spent_until.max(engine.now()) + spent;
        self.first_instance =
            if outlooks.len() == instances.len() { 0 } else { first + outlooks.len() };
        let next = |(instance, outlook)| next_check_of(engine, instance, &scenario, outlook);
        Ok(instances.iter().zip(outlooks).map(next).min())
    }
}

impl Incidents for Monitor {
    fn acknowledge(
        &mut self,
        engine: &EngineState,
        pipeline: &Name,
        baseline: &Name,
        start: Option<Instant>,
        by: &Attribution,
        output: &mut MonitorOutput,
    ) -> Step<Result<String, RequestError>> {
        self.watch_lists.load(engine.rows())?;
        let mut list = self.watch_lists.get(pipeline);
        let mut periods = Vec::new();
        for instance in &mut list.instances {
            let named = instance.baseline == *baseline
                && start.is_none_or(|start| start == instance.period.start);
            if let Some(incident) = instance.incident.as_mut().filter(|it| named && it.is_open()) {
                incident.acknowledged_at = Some(by.at);
                instance.acknowledged = Some(by.clone());
                periods.push(engine.period_name(&instance.run()));
            }
        }
        self.watch_lists.save(pipeline, list, output);
        Ok(match periods.is_empty() {
            true => Err(RequestError::NoOpenIncident {
                pipeline: pipeline.clone(),
                baseline: baseline.clone(),
            }),
            false => Ok(format!(
                "acknowledged baseline {pipeline}.{baseline} for {}",
                periods.join(", ")
            )),
        })
    }
}

/// A paused pipeline opens nothing, but its deadlines still come.
fn next_opening(engine: &EngineState, pipeline: &Name) -> Option<Instant> {
    engine.pipelines()[pipeline]
        .progress
        .cursor
        .filter(|_| engine.host().releases == Releases::All)?;
    Some(engine.active(pipeline)?.outline.opens(next_period(engine, pipeline)?))
}

/// Those in the books, and the next ones of pipelines whose inputs may be in trouble already.
fn instances_to_forecast(engine: &EngineState, watch_lists: &WatchLists) -> Vec<Instance> {
    let mut instances = Vec::new();
    for (pipeline, list) in watch_lists.iter() {
        let linked = engine
            .active(pipeline)
            .is_some_and(|active| active.outline.jobs.iter().any(|job| !job.links.is_empty()));
        let scheduled = list.cursor.is_some() && engine.host().releases == Releases::All;
        let next = next_period(engine, pipeline).filter(|_| linked && scheduled);
        let next = next.into_iter().flat_map(|period| instances_of(engine, pipeline, period));
        let is_open = |each: &&Instance| scheduled || engine.run(&each.run()).is_some();
        instances.extend(list.instances.iter().filter(is_open).cloned());
        // While one period is unfinished, what holds up the next holds it up too.
        let known = |new: &Instance| {
            list.instances
                .iter()
                .any(|each| each.baseline == new.baseline && each.alerting != Alerting::Silent)
        };
        instances.extend(next.filter(|new| !known(new)));
    }
    instances
}

/// The soonest that time alone can change how an instance stands.
fn next_check_of(
    engine: &EngineState,
    instance: &Instance,
    scenario: &Scenario,
    outlook: &Outlook,
) -> Instant {
    let margins = outlook
        .expected
        .into_iter()
        .flat_map(|finish| [instance.alert_at - finish, instance.due - finish]);
    let slow = outlook.own_path().filter_map(|step| match scenario.workload[step.task].phase {
        Phase::Running { since } => {
            Some(since + slow_from(engine, &scenario.workload[step.task]) - engine.now())
        }
        _ => None,
    });
    let waits = margins
        .chain(slow)
        .chain([instance.due - engine.now()])
        .filter(|wait| *wait >= Millis::ZERO);
    engine.now()
        + waits
            .map(|wait| wait + Millis(1))
            .fold(MAX_CHECK_INTERVAL, Millis::min)
            .max(MIN_CHECK_INTERVAL)
}
