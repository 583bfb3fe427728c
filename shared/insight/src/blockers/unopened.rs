//! The inputs of periods that have yet to open, and those among them that never will by themselves.
//!
//! A pipeline's schedule begins when it is applied. So the first month of a monthly job may need
//! days that nothing will open.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidegate_engine::{EngineState, Found, Remedy, Step, all};
use tidegate_model::{JobIx, Link, Name, Period, Pipeline};
use tidegate_store::{BackfillMode, Error, RunId, Store, Verdict};

use super::{Blocker, BlockerKind, find::why_unopened};
use crate::{PeriodRange, Reader, reader::period_ranges};

/// A `since` is looked for this far ahead, which is more than two months of minutes.
const PERIODS_SEARCHED: usize = 100_000;

/// Periods of one pipeline that the next periods of another need, and that no schedule will open.
#[derive(Clone, Debug, Serialize)]
pub struct UnopenedInput {
    pub pipeline: Name,
    /// The first period that would wait.
    pub period: String,
    pub input: Name,
    pub input_periods: Vec<PeriodRange>,
    /// The input's pipeline is manual, so every later period waits for a request too.
    pub manual: bool,
    /// Opens the input's periods, once they are due.
    pub command: String,
    /// With this `since`, no period of `pipeline` needs them.
    pub since: Option<String>,
    pub text: String,
}

impl Reader {
    /// For each pipeline on a schedule, the inputs of its next periods that need a request.
    pub async fn unopened_inputs(
        &mut self,
        store: &impl Store,
    ) -> Result<Vec<UnopenedInput>, Error> {
        let project = self.project().clone();
        let find = |state: &mut EngineState| {
            all(project.pipelines.iter().map(|pipeline| needing_a_request(state, pipeline)))
        };
        let found = self.session.read(store, find).await?;
        Ok(found.into_iter().flatten().filter_map(|it| self.unopened_input(&it)).collect())
    }

    /// `needs` pairs the periods of one input, oldest first, with the first run that needs each.
    fn unopened_input(&self, needs: &BTreeMap<RunId, RunId>) -> Option<UnopenedInput> {
        let state = self.state();
        let reader = needs.values().min()?;
        let last = needs.keys().next_back()?;
        let input = last.pipeline.clone();
        let input_periods = period_ranges(state, needs.keys());
        let expired = needs.keys().any(|id| state.has_expired(id));
        let command = self.command(&backfill(&input, &input_periods[0], expired));
        let manual = is_manual(state, &input);
        let since = since_without(state, reader, last);
        let period = state.period_name(reader);
        let pipeline = reader.pipeline.clone();
        let mut text = format!(
            "{pipeline} {period} will wait for {input} {}, which will not open by itself",
            PeriodRange::describe(&input_periods)
        );
        text += &match (manual, &since) {
            (true, _) => format!(
                ", as {input} is manual. Start each of its periods when it is due: `{command}`"
            ),
            (false, Some(since)) => {
                format!(". Type `{command}`, or give {pipeline} `since: {since}`")
            }
            (false, None) => format!(". Type `{command}`"),
        };
        Some(UnopenedInput { pipeline, period, input, input_periods, manual, command, since, text })
    }
}

/// By upstream pipeline: each period that needs a request, and the first run that waits for it.
fn needing_a_request(
    state: &mut EngineState,
    pipeline: &Pipeline,
) -> Step<Vec<BTreeMap<RunId, RunId>>> {
    let progress = &state.pipelines()[&pipeline.name].progress;
    let Some(cursor) = progress.cursor else { return Ok(Vec::new()) };
    let calendar = progress.calendar.clone();
    let next = calendar.first_ending_after(cursor.max(progress.since.unwrap_or(cursor)));
    let mut seen = BTreeSet::new();
    let links = pipeline.jobs.iter().flat_map(|job| job.required_links());
    let mut steps = Vec::new();
    for link in links.filter(|link| seen.insert((&link.pipeline, link.back, link.matching))) {
        // Later periods look back only to `next` and after.
        let periods = std::iter::successors(Some(next), |period| Some(calendar.next(*period)));
        for period in periods.take(usize::from(link.back) + 1) {
            let reader = RunId::new(&pipeline.name, period.start);
            steps.push(unmet(state, &pipeline.name, period, link).map(|unmet| (reader, unmet)));
        }
    }
    let mut by_input = BTreeMap::<Name, BTreeMap<RunId, RunId>>::new();
    for (reader, blockers) in all(steps)? {
        for blocker in blockers.iter().filter(|blocker| needs_a_request(state, blocker)) {
            let Blocker::Unopened { run, .. } = blocker else { continue };
            let needs = by_input.entry(run.pipeline.clone()).or_default();
            needs.entry(run.clone()).or_insert_with(|| reader.clone());
        }
    }
    Ok(by_input.into_values().collect())
}

/// Whether it is an input whose period opens only if someone asks.
pub(super) fn needs_a_request(state: &EngineState, blocker: &Blocker) -> bool {
    match blocker {
        Blocker::Unopened { kind: BlockerKind::NotOpened, .. } => true,
        Blocker::Unopened { kind: BlockerKind::NotDue, run, .. } => {
            is_manual(state, &run.pipeline) && state.run(run).is_none()
        }
        _ => false,
    }
}

pub(super) fn is_manual(state: &EngineState, pipeline: &str) -> bool {
    state.active_outline(pipeline).is_some_and(|outline| outline.manual)
}

/// The required inputs that a job will lack, as things stand, when its period opens.
pub(super) fn coming_inputs(state: &mut EngineState, id: &RunId, ix: JobIx) -> Step<Vec<Blocker>> {
    let Some(outline) = state.active_outline(&id.pipeline).cloned() else { return Ok(Vec::new()) };
    let period = state.pipelines()[&id.pipeline].progress.calendar.first_ending_after(id.start);
    let job = outline.job(ix);
    let links = all(job.required_links().map(|link| unmet(state, &id.pipeline, period, link)))?;
    let needs = job.needs.iter().map(|input| Blocker::Input {
        run: id.clone(),
        job: outline.job(*input).name.clone(),
        optional_until: None,
    });
    Ok(needs.chain(links.into_iter().flatten()).collect())
}

fn unmet(
    state: &mut EngineState,
    pipeline: &Name,
    period: Period,
    link: &Link,
) -> Step<Vec<Blocker>> {
    let look_back = link.back > 0 && link.pipeline == *pipeline;
    let reach = state.progress(&link.pipeline).and_then(|progress| progress.reach);
    let periods = state.linked_periods(pipeline, period, link);
    let found = all(periods.into_iter().map(|upstream| {
        let run = RunId::new(&link.pipeline, upstream.start);
        // Nothing is stored from `reach` on, which saves a read per period. A look-back into the
        // past must still be resolved, as it is met if the job has no run that early.
        let is_empty = reach.is_none_or(|reach| upstream.start >= reach);
        match is_empty && (!look_back || upstream.end > state.now()) {
            true => Ok(vec![(run, Found::Unopened)]),
            false => state.find(link, upstream, look_back, false),
        }
    }))?;
    let blocker = |(run, found): (RunId, Found)| {
        let job = link.job.clone();
        Some(match found {
            Found::Job(ix) => {
                let upstream = state.run(&run).filter(|it| it.verdict(ix) != Verdict::Good)?;
                Blocker::Input { job: upstream.job(ix).name.clone(), run, optional_until: None }
            }
            Found::SkippedPeriod => Blocker::SkippedPeriod { run, job },
            Found::NoSuchJob => Blocker::NoSuchJob { run, job },
            Found::Unopened => match why_unopened(state, &run) {
                BlockerKind::BeforeSince => return None,
                BlockerKind::SkippedPeriod if look_back => return None,
                kind => Blocker::Unopened { kind, run, job, optional_until: None },
            },
            _ => return None,
        })
    };
    Ok(found.into_iter().flatten().filter_map(blocker).collect())
}

/// The first period of `reader`'s pipeline, after `reader`, that needs nothing up to `input`.
/// `None` if a later one would be no better off.
pub(super) fn since_without(state: &EngineState, reader: &RunId, input: &RunId) -> Option<String> {
    state.progress(&input.pipeline)?.cursor.filter(|_| input.pipeline != reader.pipeline)?;
    let outline = state.active_outline(&reader.pipeline)?;
    let links = outline.jobs.iter().flat_map(|job| job.required_links());
    let links: BTreeMap<_, _> = links
        .filter(|link| link.pipeline == input.pipeline)
        .map(|link| ((link.back, link.matching), link))
        .collect();
    let calendar = state.calendar(&reader.pipeline)?;
    let is_clear = |period: &Period| {
        let first = |link| state.linked_periods(&reader.pipeline, *period, link)[0];
        links.values().all(|link| first(link).start > input.start)
    };
    let own = calendar.first_ending_after(reader.start);
    let later = std::iter::successors(Some(own), |period| Some(calendar.next(*period)));
    Some(calendar.name(later.take(PERIODS_SEARCHED).skip(1).find(is_clear)?))
}

/// Opens the periods of `range`, which have no runs. A backfill passes over those that have
/// `expired`, unless it redoes everything.
pub(super) fn backfill(pipeline: &Name, range: &PeriodRange, expired: bool) -> Remedy {
    let pipeline = pipeline.clone();
    let from = range.from.clone();
    let to = range.to.clone();
    match range.count {
        1 => Remedy::Start { pipeline, period: from },
        _ if expired => Remedy::BackfillAgain {
            pipeline,
            from,
            to,
            mode: BackfillMode::All,
            job: None,
            params: Default::default(),
        },
        _ => Remedy::Backfill { pipeline, from, to },
    }
}
