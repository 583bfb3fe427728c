//! The people and outside systems: they meddle while things go wrong, and repair afterwards.

use std::rc::Rc;

use tidegate_engine::{
    BackfillMode, BackfillSpec, Command, Error, HoldTarget, JobRef, Reader, Request, RunId,
    Selection, Snapshot,
    memory::{MemoryStore, at_once},
    ports::Store,
    upload,
    view::{Blocker, JobState, RunView},
};
use tidegate_model::{Instant, Millis, Name, Report, Status, Subject, project::parse_str};

use crate::{
    cloud::{Cloud, EPOCH, publish},
    faults::Fault,
    oracle,
    project::{HISTORY, JobPlan, Kind, PIPELINES},
    store::SimulatedStore,
    workers::timed,
};

const FAULTY_FOR: Millis = Millis::seconds(190);
const MAX_REPAIR_ROUNDS: usize = 40;

pub(crate) async fn operate(cloud: Rc<Cloud>) {
    cloud.trace(|| cloud.plan.yaml(2, false));
    cloud.sleep(HISTORY + cloud.up_to(59_000)).await;
    apply(&cloud, 1, false);
    while cloud.reader().is_ok_and(|reader| reader.version().is_none()) {
        cloud.sleep(Millis::seconds(5)).await;
    }
    if cloud.one_in(4) {
        cloud.spawn(back_up(cloud.clone()));
    }
    for _ in 0..cloud.plan.commands {
        cloud.spawn(meddle(cloud.clone()));
    }
    for job in cloud.plan.jobs.iter().filter(|job| job.kind == Kind::External && !job.late) {
        let period = PIPELINES[job.pipeline].1;
        let starts = (0..).map(|n| EPOCH + HISTORY + period * n);
        for start in starts.take_while(|start| *start + period < cloud.now() + FAULTY_FOR) {
            cloud.spawn(deliver(cloud.clone(), job.clone(), start));
        }
    }
    cloud.sleep(FAULTY_FOR).await;
    cloud.faulty.set(false);
    cloud.trace(|| "the faults stop".into());
    if let Err(violation) = recover(&cloud).await {
        cloud.violate(violation.0);
    }
    cloud.finished.set(true);
}

fn order(cloud: &Rc<Cloud>, command: Command) {
    cloud.totals.borrow_mut().commands += 1;
    let id = cloud.facts.borrow_mut().next_name();
    publish(cloud, Request { id, actor: "simulator".into(), reason: None, command }.into(), false);
}

fn apply(cloud: &Rc<Cloud>, version: u32, manual: bool) {
    let project =
        parse_str(&cloud.plan.yaml(version, manual)).expect("the plan is a valid project");
    let manifest = at_once(upload(&cloud.disk.truth, &project)).expect("memory does not fail");
    order(cloud, Command::Apply { manifest, open_periods: true });
}

fn post(
    cloud: &Rc<Cloud>,
    job: &JobPlan,
    start: Instant,
    status: Status,
    revision: Option<String>,
) {
    let subject = Subject::External {
        pipeline: PIPELINES[job.pipeline].0.into(),
        job: job.name.as_str().into(),
        period: start.to_string(),
    };
    let report = Report { revision, output: Some("data".into()), ..Report::new(subject, status) };
    publish(cloud, timed(cloud, report, &job.name).into(), false);
}

/// An outside system's reports for one period, some of them before the period opens.
async fn deliver(cloud: Rc<Cloud>, job: JobPlan, start: Instant) {
    cloud.sleep(start - cloud.now() + cloud.up_to(PIPELINES[job.pipeline].1.0 + 40_000)).await;
    let failure = cloud.strikes(Fault::JobFailure).then_some(Status::Failed);
    for status in [Status::Started].into_iter().chain(failure) {
        post(&cloud, &job, start, status, None);
        cloud.sleep_up_to(3_000).await;
    }
    for revision in 0..[0, 1, 1, 1, 1, 2, 3][cloud.below(7)] {
        post(&cloud, &job, start, Status::Succeeded, Some(revision.to_string()));
        cloud.sleep_up_to(30_000).await;
    }
}

/// Takes snapshots beside the running scheduler. Each must restore to a state that is whole.
async fn back_up(cloud: Rc<Cloud>) {
    cloud.sleep_up_to(FAULTY_FOR.0 / 2).await;
    order(&cloud, Command::Record { until: Some(cloud.now() + cloud.up_to(FAULTY_FOR.0)) });
    for _ in 0..3 {
        cloud.sleep_up_to(30_000).await;
        let snapshot = match Snapshot::take(
            &SimulatedStore::new(&cloud),
            &"default".into(),
            cloud.now(),
        )
        .await
        {
            Ok(snapshot) => snapshot,
            Err(Error::Moved | Error::Store(_)) => continue,
            Err(error) => return cloud.violate(format!("a snapshot is torn: {error}")),
        };
        let store = MemoryStore::new(cloud.disk.truth.capacity());
        let restored = at_once(snapshot.restore(&store, [1; 32], cloud.now()))
            .map_err(|error| error.to_string());
        let reader = restored.and_then(|()| {
            at_once(Reader::open(&store, "default", true, cloud.now()))
                .map_err(|error| error.to_string())
        });
        if let Err(violation) = reader.and_then(|mut reader| oracle::audit(&mut reader, &store)) {
            cloud.violate(format!("a snapshot is torn: {violation}"));
        }
    }
}

async fn meddle(cloud: Rc<Cloud>) {
    cloud.sleep_up_to(FAULTY_FOR.0).await;
    let pick = || {
        let job = &cloud.plan.jobs[cloud.below(cloud.plan.jobs.len())];
        (
            JobRef { pipeline: PIPELINES[job.pipeline].0.into(), job: job.name.as_str().into() },
            PIPELINES[job.pipeline].1,
        )
    };
    let (job, period) = pick();
    let elapsed = ((cloud.now() - EPOCH).0 / period.0) as usize;
    let run = RunId::new(
        &job.pipeline,
        EPOCH + period * (elapsed - 1 - cloud.below(elapsed).min(cloud.below(elapsed))) as i64,
    );
    let selection =
        Selection { run: run.clone(), job: (!cloud.one_in(4)).then(|| job.job.clone()) };
    cloud.facts.borrow_mut().named.insert(run.clone());
    let (pipeline, name) = (job.pipeline.clone(), Name::from("fill"));
    let held =
        if cloud.one_in(2) { HoldTarget::Job(job) } else { HoldTarget::Pool("default".into()) };
    let (command, undo) = match cloud.below(14) {
        0..=3 => {
            let exclude = Vec::from_iter(cloud.one_in(4).then(|| pick().0));
            let version = cloud.one_in(3).then(|| 1 + cloud.below(2) as u32);
            (Command::Rerun { selection, only_failed: cloud.one_in(4), exclude, version }, None)
        }
        4 => (Command::Cancel(selection), None),
        5 => (Command::Skip(selection), None),
        6 => (Command::MarkDone(selection), None),
        7 => (Command::Pause(pipeline.clone()), Some(Command::Resume(pipeline))),
        8 => (Command::Hold { target: held, until: Some(cloud.now() + cloud.up_to(90_000)) }, None),
        9 => (Command::Start(run), None),
        10 => (Command::Run(vec![run]), None),
        11 => {
            let mode =
                [BackfillMode::Missing, BackfillMode::Failed, BackfillMode::All][cloud.below(3)];
            let spec = BackfillSpec {
                name: name.clone(),
                pipeline,
                from: EPOCH,
                to: cloud.now(),
                mode,
                max_runs: 1 + cloud.below(2) as u32,
            };
            let undo = [
                None,
                Some(Command::PauseBackfill(name.clone())),
                Some(Command::CancelBackfill(name)),
            ];
            (Command::Backfill(spec), undo[cloud.below(3)].clone())
        }
        _ => return apply(&cloud, 2, false),
    };
    order(&cloud, command);
    cloud.sleep_up_to(60_000).await;
    undo.into_iter().filter(|_| cloud.faulty.get()).for_each(|command| order(&cloud, command));
}

struct Violation(String);

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

/// Once faults stop, every job must finish or name what it waits for; and when that is supplied, succeed.
async fn recover(cloud: &Rc<Cloud>) -> Result<(), Violation> {
    while cloud.facts.borrow().in_transit > 0 {
        cloud.sleep(Millis::seconds(5)).await;
    }
    apply(cloud, 2, true);
    order(cloud, Command::ResumeBackfill("fill".into()));
    PIPELINES.iter().for_each(|(pipeline, _)| order(cloud, Command::Resume((*pipeline).into())));
    cloud.sleep(Millis::seconds(30)).await;
    for _ in 0..MAX_REPAIR_ROUNDS {
        let runs = come_to_rest(cloud).await?;
        if runs.is_empty() {
            return Ok(());
        }
        let mut repairs = 0;
        for run in &runs {
            repairs += repair(cloud, run)?;
        }
        if repairs == 0 {
            return Err(Violation(format!(
                "guarantee 6: {:?} only waits for other waiting jobs",
                runs[0].id
            )));
        }
    }
    Err(Violation("guarantee 6: repairs did not bring every run to success".into()))
}

/// Waits until nothing more happens by itself. Returns the runs that have not succeeded.
async fn come_to_rest(cloud: &Rc<Cloud>) -> Result<Vec<RunView>, Violation> {
    let (store, mut looked_again) = (&cloud.disk.truth, false);
    loop {
        cloud.sleep(Millis::seconds(20)).await;
        if !cloud.inbox_is_empty() || cloud.facts.borrow().in_transit > 0 {
            continue;
        }
        let mut reader = cloud.reader()?;
        let live = at_once(reader.live_attempts(store))?;
        let settled = live
            .iter()
            .filter(|each| each.counts && each.released_at + Millis::seconds(20) < cloud.now());
        if let Some(attempt) =
            settled.into_iter().find(|each| !cloud.facts.borrow().was_sent(&each.output_id))
        {
            return Err(Violation(format!(
                "guarantee 6: {} of {:?} holds a slot, and was never sent",
                attempt.job, attempt.run
            )));
        }
        let unfinished = reader.unfinished_runs();
        let runs = at_once(reader.view(store, &unfinished))?;
        let mut busy = !live.is_empty();
        for (run, job) in runs.iter().flat_map(|run| run.jobs.iter().map(move |job| (run, job))) {
            let blockers = at_once(reader.blockers(store, &run.id, job.index))?;
            // An optional input's time may have come a moment before the tick that acts on it.
            let unexplained = job.state == JobState::Waiting && blockers.is_empty();
            busy |= unexplained && !std::mem::replace(&mut looked_again, true);
            busy |= blockers.iter().any(|blocker| {
                matches!(blocker, Blocker::Retry { .. } | Blocker::Held(_) | Blocker::Pool { .. })
            });
        }
        if !busy {
            return Ok(runs);
        }
    }
}

/// Supplies what a run says that it lacks. Returns how many things that was.
fn repair(cloud: &Rc<Cloud>, run: &RunView) -> Result<usize, Violation> {
    let (mut reader, mut repairs) = (cloud.reader()?, 0);
    for job in run.jobs.iter().filter(|job| !job.valid) {
        if matches!(
            job.state,
            JobState::Failed | JobState::Cancelled | JobState::Skipped | JobState::Stale
        ) {
            let selection = Selection { run: run.id.clone(), job: Some(job.name.clone()) };
            order(
                cloud,
                Command::Rerun {
                    selection,
                    only_failed: false,
                    exclude: Vec::new(),
                    version: None,
                },
            );
            repairs += 1;
            continue;
        }
        let mut blockers = at_once(reader.blockers(&cloud.disk.truth, &run.id, job.index))?;
        if job.state == JobState::Running && cloud.plan.job(&job.name).kind == Kind::External {
            blockers.push(Blocker::Report);
        }
        if blockers.is_empty() {
            return Err(Violation(format!(
                "guarantee 6: {} of {:?} is {} and cannot say why",
                job.name, run.id, job.state
            )));
        }
        for blocker in blockers {
            match blocker {
                Blocker::Report => {
                    post(cloud, cloud.plan.job(&job.name), run.id.start, Status::Succeeded, None)
                }
                Blocker::Unopened { run, .. } | Blocker::SkippedPeriod { run, .. } => {
                    order(cloud, Command::Start(run))
                }
                // Waiting for it is not a deadlock, as it ends by itself.
                Blocker::Input { optional_until: Some(_), .. } => {}
                _ => continue,
            }
            repairs += 1;
        }
    }
    Ok(repairs)
}
