//! Where a job's time went, from the records of its attempts and of the inputs that came last.

use serde::Serialize;
use tidegate_engine::{EngineState, Step, all};
use tidegate_model::{Instant, JobIx, Millis, Name};
use tidegate_store::{AttemptRecord, Error, RunId, Store, keys};

use crate::view::{Label, Reader, inputs::inputs_of, naming::length};

/// The chain of last inputs is followed this far.
const MAX_CHAIN: usize = 200;
/// A shorter wait is the scheduler's own delay.
pub(super) const NOTABLE_WAIT: Millis = Millis::seconds(1);
/// Finding who held a pool reads other pipelines' records, so only the longest waits get it.
const WAITS_TRACED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StretchKind {
    /// Ready, while other attempts held the slots.
    Pool,
    /// Ready, while paused or held.
    Held,
    /// Ready and not released, for no reason that was looked up or found.
    Ready,
    /// Released and not yet claimed.
    Worker,
    Running,
    /// Between a failure and its retry.
    Retry,
    /// From a job's last result to its rerun.
    Repair,
    /// Waiting for an external job's report.
    Report,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stretch {
    pub kind: StretchKind,
    #[serde(flatten)]
    pub label: Label,
    pub from: Instant,
    pub to: Instant,
    pub duration_s: f64,
    /// Such as "70 minutes waiting for the pool warehouse".
    pub text: String,
    pub pool: Option<Name>,
    /// Those that held it longest first.
    pub holders: Vec<PastHolder>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PastHolder {
    #[serde(flatten)]
    pub label: Label,
    /// For how much of the wait.
    pub held_s: f64,
}

/// The attempts of one job on the chain, oldest first.
struct Link {
    records: Vec<AttemptRecord>,
    external: bool,
    opened_at: Instant,
}

impl Stretch {
    pub(super) fn new(
        kind: StretchKind,
        label: &Label,
        (from, to): (Instant, Instant),
        what: &str,
    ) -> Self {
        let (text, duration_s) =
            (format!("{} {what}", length(to - from)), (to - from).as_seconds_f64());
        Self {
            kind,
            label: label.clone(),
            from,
            to,
            duration_s,
            text,
            pool: None,
            holders: Vec::new(),
        }
    }
}

impl Reader {
    /// The stretches that led to the last of `jobs` to finish, and the inputs that it went without.
    pub(super) async fn past(
        &mut self,
        store: &impl Store,
        id: &RunId,
        jobs: &[JobIx],
    ) -> Result<(Vec<Stretch>, Vec<String>), Error> {
        let jobs = jobs.iter().map(|job| (id.clone(), *job)).collect();
        let chain = self.chain(store, jobs).await?;
        let mut waits: Vec<_> = chain.iter().flat_map(|link| &link.records).map(wait_of).collect();
        waits.sort_by_key(|wait| std::cmp::Reverse(*wait));
        let traced_from = waits.iter().take(WAITS_TRACED).next_back().copied().unwrap_or_default();
        let (mut stretches, mut traced) = (Vec::new(), 0);
        for link in chain.iter().rev() {
            for (place, record) in link.records.iter().enumerate() {
                let label = self.label(&record.run, Some(&record.job));
                let earlier = place.checked_sub(1).map(|place| &link.records[place]);
                let since = stretches.last().map_or(link.opened_at, |last: &Stretch| last.to);
                if link.external {
                    let span = (since.min(record.finished_at), record.finished_at);
                    let what = format!("waiting for its report: it {}", record.outcome.describe());
                    stretches.push(Stretch::new(StretchKind::Report, &label, span, &what));
                    continue;
                }
                stretches
                    .extend(earlier.and_then(|earlier| pause_between(&label, earlier, record)));
                let wait = wait_of(record);
                if wait >= NOTABLE_WAIT.max(traced_from) && traced < WAITS_TRACED {
                    traced += 1;
                    stretches.extend(self.trace_wait(store, &label, record).await?);
                } else if wait >= NOTABLE_WAIT {
                    let span = (record.ready_at, record.released_at);
                    stretches.push(Stretch::new(
                        StretchKind::Ready,
                        &label,
                        span,
                        "waiting to be released",
                    ));
                }
                stretches.extend(after_release(&label, record));
            }
        }
        let own = chain.first().and_then(|link| link.records.last());
        Ok((stretches, own.map(|record| record.missing_inputs.clone()).unwrap_or_default()))
    }

    /// The last of `jobs` to finish, then the last of its inputs, and so on while they held it up.
    async fn chain(
        &mut self,
        store: &impl Store,
        mut jobs: Vec<(RunId, JobIx)>,
    ) -> Result<Vec<Link>, Error> {
        let (mut chain, mut window) = (Vec::<Link>::new(), Instant(i64::MIN)..=Instant(i64::MAX));
        while chain.len() < MAX_CHAIN {
            let lasts = |engine: &mut EngineState| {
                all(jobs.iter().map(|(id, job)| last_record(engine, id, *job)))
            };
            let lasts = self.session.read(store, lasts).await?;
            let ended = jobs.iter().zip(lasts).filter_map(|(job, last)| Some((job, last?)));
            let held_up = ended.filter(|(_, last)| window.contains(&last.finished_at));
            let Some(((id, job), last)) = held_up.max_by_key(|(_, last)| last.finished_at) else {
                break;
            };
            let (id, job) = (id.clone(), *job);
            let mut records = self.attempts(store, &id, Some(&last.job)).await?;
            jobs = self.session.read(store, |engine| inputs_of(engine, &id, job)).await?;
            let Some(run) = self.engine().run(&id) else { break };
            let (external, opened_at) = (run.outline.job(job).is_external(), run.opening.opened_at);
            let lasts = |engine: &mut EngineState| {
                all(jobs.iter().map(|(id, job)| last_record(engine, id, *job)))
            };
            let inputs_met = self.session.read(store, lasts).await?.into_iter().flatten();
            let inputs_met = inputs_met
                .map(|input| input.finished_at)
                .filter(|at| *at <= last.finished_at)
                .max();
            // Attempts on inputs that have since been redone are no part of this result's way.
            records.retain(|record| Some(record.finished_at) >= inputs_met);
            window = opened_at..=last.finished_at;
            chain.push(Link { records, external, opened_at });
        }
        Ok(chain)
    }
}

fn last_record(engine: &EngineState, id: &RunId, job: JobIx) -> Step<Option<AttemptRecord>> {
    let Some(run) = engine.run(id).filter(|run| run.cell(job).attempts > 0) else {
        return Ok(None);
    };
    engine.rows().json(&keys::attempt(id, &run.outline.job(job).name, run.cell(job).attempts))
}

fn wait_of(record: &AttemptRecord) -> Millis {
    record.released_at - record.ready_at
}

fn pause_between(label: &Label, earlier: &AttemptRecord, next: &AttemptRecord) -> Option<Stretch> {
    let (kind, what) = match earlier.generation == next.generation {
        true => (StretchKind::Retry, "until its retry"),
        false => (StretchKind::Repair, "until it was made due again"),
    };
    let span = (earlier.finished_at, next.ready_at);
    (span.1 - span.0 >= NOTABLE_WAIT).then(|| Stretch::new(kind, label, span, what))
}

fn after_release(label: &Label, record: &AttemptRecord) -> impl Iterator<Item = Stretch> {
    let (released, finished) = (record.released_at, record.finished_at);
    let started = record.started_at.unwrap_or(released).min(finished);
    let unclaimed = (started - released >= NOTABLE_WAIT).then(|| {
        Stretch::new(StretchKind::Worker, label, (released, started), "waiting for a worker")
    });
    let what = format!("running: attempt {} {}", record.attempt, record.outcome.describe());
    unclaimed.into_iter().chain([Stretch::new(
        StretchKind::Running,
        label,
        (started, finished),
        &what,
    )])
}
