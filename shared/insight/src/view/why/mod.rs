//! Why a job has not succeeded: its blockers, followed to their roots.

mod past;
mod roots;
mod waits;
mod words;

use std::collections::BTreeMap;

use serde::Serialize;
use tidegate_engine::{Command, EngineState, Selection, Step, all};
use tidegate_model::Name;
use tidegate_store::{Error, LogEntry, RunId, Store};

use self::{
    roots::{Root, Walk},
    words::put_in_words,
};
use super::{
    Reader,
    events::LogFilter,
    jobs::JobState,
    naming::{Label, selected_jobs},
    overview::{Holder, JobRow},
};

pub use self::past::{PastHolder, Stretch, StretchKind};

/// So many causes of each kind are spelled out, and the rest counted.
const CAUSES_PER_KIND: usize = 10;
/// Who ended a job is looked for among this many of the newest commands.
const COMMANDS_SEARCHED: usize = 1_000;

/// What stands at the end of a chain of blockers. Those that need a person come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Failed,
    /// An external job past its timeout.
    Missing,
    Stale,
    Cancelled,
    Skipped,
    /// A BI import whose source may have left its table half written, in whatever period.
    UnfinishedSource,
    SkippedPeriod,
    /// The input's run has a version without that job.
    NoSuchJob,
    /// The period is past and will not open by itself.
    NotOpened,
    BeforeSince,
    Paused,
    Held,
    BackfillPaused,
    NoWorker,
    /// It could go ahead, and no scheduler has acted on that.
    NoScheduler,
    /// An external job that has not reported yet.
    Report,
    NotDue,
    /// A catch-up or a backfill will open the period.
    Queued,
    Retry,
    /// `overlap: false`.
    PreviousRun,
    /// A BI import that waits for a source to stop writing.
    Source,
    /// A source that waits for a BI import to stop reading.
    Import,
    Pool,
    EarlierAttempt,
    Running,
}

/// Consecutive periods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PeriodRange {
    pub from: String,
    pub to: String,
    pub count: usize,
}

/// One job, in all the periods in which it holds things up in the same way.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub pipeline: Name,
    pub job: Name,
    pub periods: Vec<PeriodRange>,
    /// A sentence. Its particulars are those of the oldest period.
    pub text: String,
    /// The jobs from the one asked about down to this one, both left out.
    pub via: Vec<Label>,
    /// Who has the slots, for a job in line.
    pub holders: Vec<Holder>,
    /// The end of a failed attempt's output.
    pub log_tail: Option<String>,
    /// What to type, unless waiting will do.
    pub command: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Why {
    #[serde(flatten)]
    pub label: Label,
    /// `None` if the period has not opened. Of several jobs, that of the worst off.
    pub state: Option<JobState>,
    /// Everything asked about has a valid success.
    pub done: bool,
    /// The run was started before its period had ended, and has yet to be done again.
    pub early: bool,
    /// An earlier result is out of date, and there is no new one yet.
    pub stale: bool,
    pub causes: Vec<Cause>,
    /// Causes beyond the ten of each kind that are spelled out.
    pub more: BTreeMap<CauseKind, usize>,
    /// Optional inputs that it went without.
    pub missing_inputs: Vec<String>,
    /// Where the time went, along the inputs that came last, oldest first.
    pub past: Vec<Stretch>,
    /// The commands that ended these jobs, or their causes, by hand; oldest first.
    pub by_hand: Vec<LogEntry>,
    /// The first of the causes' commands.
    pub command: Option<String>,
}

impl Reader {
    /// The inner error is a name that the run does not have.
    pub async fn why(
        &mut self,
        store: &impl Store,
        selection: &Selection,
    ) -> Result<Result<Why, String>, Error> {
        let id = &selection.run;
        let run = self.view(store, std::slice::from_ref(id)).await?.pop();
        let (outline, jobs) = match selected_jobs(self.engine(), selection) {
            Ok(selected) => selected,
            Err(unknown) => return Ok(Err(unknown)),
        };
        let mut walk = match &run {
            Some(_) => Walk::from_jobs(id, &jobs),
            None => {
                let first = jobs.first().map(|job| outline.job(*job).name.clone());
                Walk::from_unopened(
                    self.engine(),
                    id,
                    selection.job.clone().or(first).unwrap_or_default(),
                )
            }
        };
        while self.session.read(store, |engine| walk.step(engine)).await? {}
        let (groups, more) = group(&walk.roots);
        let live = self.live_attempts(store).await?;
        let explain = |engine: &mut EngineState| {
            all(groups.iter().map(|roots| build_cause(engine, roots, &walk, &live)))
        };
        let causes = self.session.read(store, explain).await?;
        let rows: Vec<_> = (run.iter())
            .flat_map(|run| jobs.iter().map(|job| JobRow::new(run, &run.jobs[job.index()])))
            .collect();
        let by_hand = [CauseKind::Cancelled, CauseKind::Skipped, CauseKind::SkippedPeriod];
        let ended = groups.iter().map(|roots| roots[0]).filter(|root| by_hand.contains(&root.kind));
        let marked = rows.iter().filter(|row| row.marked_done).take(CAUSES_PER_KIND);
        let ended =
            ended.map(|root| (&root.run, &root.job)).chain(marked.map(|row| (id, &row.job)));
        let by_hand = self.ended_by_hand(store, &ended.collect::<Vec<_>>()).await?;
        let (past, missing_inputs) = self.past(store, id, &jobs).await?;
        Ok(Ok(Why {
            label: self.label(id, selection.job.as_ref()),
            state: rows.iter().map(|row| row.state).min_by_key(|state| seriousness(*state)),
            early: run.as_ref().is_some_and(|run| run.early),
            done: run.is_some() && rows.iter().all(|row| row.valid),
            stale: rows.iter().any(|row| row.stale),
            command: causes.iter().find_map(|cause| cause.command.clone()),
            causes,
            more,
            missing_inputs,
            past,
            by_hand,
        }))
    }

    /// For each job, the last command that cancelled, skipped or marked it.
    async fn ended_by_hand(
        &mut self,
        store: &impl Store,
        jobs: &[(&RunId, &Name)],
    ) -> Result<Vec<LogEntry>, Error> {
        // A skipped period has no run, and the whole log is too much to read for it.
        let lately = self.now() - tidegate_model::Millis::days(30);
        let opened = |(id, _): &(&RunId, _)| {
            self.engine().run(id).map_or(lately, |run| run.opening.opened_at)
        };
        let since @ Some(_) = jobs.iter().map(opened).min() else { return Ok(Vec::new()) };
        let filter = LogFilter { kinds: vec!["command".into()], since, ..LogFilter::default() };
        let (mut log, mut unexplained) =
            (self.search_log(store, &filter, COMMANDS_SEARCHED).await?, jobs.to_vec());
        log.retain(|entry| {
            let Ok(Command::Cancel(ended) | Command::Skip(ended) | Command::MarkDone(ended)) =
                serde_json::from_value(entry.body.clone())
            else {
                return false;
            };
            let names = |job: &Name| {
                ended.job.as_ref().is_none_or(|name| {
                    name == job || tidegate_model::name::family(job) == name.as_str()
                })
            };
            unexplained.extract_if(.., |(run, job)| **run == ended.run && names(job)).count() > 0
        });
        log.reverse();
        Ok(log)
    }
}

fn seriousness(state: JobState) -> u8 {
    match state {
        JobState::Failed | JobState::Missing => 0,
        JobState::Stale | JobState::Cancelled | JobState::Skipped => 1,
        JobState::Running | JobState::Retrying => 2,
        JobState::Ready => 3,
        JobState::Waiting => 4,
        JobState::Succeeded => 5,
    }
}

/// The roots by kind and job, each group oldest first; and how many groups were left out.
fn group(roots: &[Root]) -> (Vec<Vec<&Root>>, BTreeMap<CauseKind, usize>) {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<&Root>>::new());
    for root in roots {
        let place =
            *places.entry((root.kind, &root.run.pipeline, &root.job)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(root);
    }
    for group in &mut groups {
        group.sort_by_key(|root| root.run.start);
        group.dedup_by_key(|root| root.run.start);
    }
    groups.sort_by_key(|group| group[0].kind);
    let (mut shown, mut more) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    groups.retain(|group| {
        let count = shown.entry(group[0].kind).or_default();
        *count += 1;
        if *count > CAUSES_PER_KIND {
            *more.entry(group[0].kind).or_default() += 1;
        }
        *count <= CAUSES_PER_KIND
    });
    (groups, more)
}

fn build_cause(
    engine: &mut EngineState,
    roots: &[&Root],
    walk: &Walk,
    live: &[super::LiveAttempt],
) -> Step<Cause> {
    let (root, runs) = (roots[0], roots.iter().map(|root| &root.run));
    let mut cause = Cause {
        kind: root.kind,
        pipeline: root.run.pipeline.clone(),
        job: root.job.clone(),
        periods: period_ranges(engine, runs),
        text: String::new(),
        via: walk.path(engine, root),
        holders: Vec::new(),
        log_tail: None,
        command: None,
    };
    put_in_words(engine, &mut cause, root, live)?;
    Ok(cause)
}

/// `runs` are of one pipeline, oldest first.
pub(super) fn period_ranges<'a>(
    engine: &EngineState,
    runs: impl Iterator<Item = &'a RunId>,
) -> Vec<PeriodRange> {
    let (mut ranges, mut end) = (Vec::<PeriodRange>::new(), None);
    for run in runs {
        let name = engine.period_name(run);
        match ranges.last_mut().filter(|_| end == Some(run.start)) {
            Some(range) => (range.to, range.count) = (name, range.count + 1),
            None => ranges.push(PeriodRange { from: name.clone(), to: name, count: 1 }),
        }
        let tracked = engine.pipelines().get(&run.pipeline);
        end = tracked.map(|tracked| tracked.progress.calendar.first_ending_after(run.start).end);
    }
    ranges
}

impl PeriodRange {
    /// `2026-06-01 to 2026-06-03, 2026-06-07 (4 periods)`, naming at most a few ranges.
    pub fn describe(ranges: &[Self]) -> String {
        const NAMED: usize = 6;
        let name = |range: &Self| match range.count {
            1 => range.from.clone(),
            _ => format!("{} to {}", range.from, range.to),
        };
        let named: Vec<_> = ranges.iter().take(NAMED).map(name).collect();
        let rest = if ranges.len() > NAMED { ", …" } else { "" };
        match ranges.iter().map(|range| range.count).sum::<usize>() {
            0 | 1 => named.concat(),
            count => format!("{}{rest} ({count} periods)", named.join(", ")),
        }
    }
}
