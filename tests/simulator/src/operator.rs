//! The people, who meddle while things go wrong.

use std::rc::Rc;

use tidegate_engine::{Command, Selection};
use tidegate_insight::Reader;
use tidegate_model::{Millis, Name};
use tidegate_runtime::Snapshot;
use tidegate_store::{
    BackfillMode, BackfillSpec, Error, HoldTarget, JobRef, RunId, Store,
    memory::{MemoryStore, at_once},
};

use crate::{
    cloud::Cloud,
    commands::{apply, order},
    faults::Fault,
    functions::crowd_out,
    oracle, outside,
    project::{HISTORY, Kind, Outage, PIPELINES},
    recovery::recover,
    store::connect,
};

const FAULTY_FOR: Millis = Millis::seconds(190);

pub(crate) async fn operate(cloud: Rc<Cloud>) {
    cloud.trace(|| format!("\n{}\n{}", cloud.plan.yaml(0, false), cloud.plan.yaml(1, false)));
    cloud.sleep(HISTORY + cloud.up_to(59_000)).await;
    apply(&cloud, 0, false);
    while cloud.reader().is_ok_and(|reader| reader.version().is_none()) {
        cloud.sleep(Millis::seconds(5)).await;
    }
    cloud.facts.borrow_mut().scheduled_from = Some(cloud.now() + cloud.clock.uncertainty());
    let outage = match cloud.plan.outage {
        // A period is only missed once it is five minutes late.
        Some(Outage::NoTicks) => Millis::minutes(7),
        Some(Outage::Paused) => Millis::minutes(3),
        None => Millis::ZERO,
    };
    for job in cloud.plan.versions[0].jobs.iter().filter(|job| job.kind == Kind::External) {
        let starts = (0..).map(|n| cloud.plan.since + HISTORY + job.period() * n);
        let until = cloud.now() + outage + FAULTY_FOR;
        for start in starts.take_while(|start| *start + job.period() < until) {
            cloud.spawn(outside::deliver(cloud.clone(), job.clone(), start));
        }
    }
    miss_periods(&cloud, outage).await;
    if cloud.one_in(4) {
        cloud.spawn(back_up(cloud.clone()));
    }
    for _ in 0..cloud.plan.commands {
        cloud.spawn(meddle(cloud.clone()));
    }
    cloud.spawn(step_clocks(cloud.clone()));
    cloud.spawn(run_other_functions(cloud.clone()));
    cloud.provision();
    cloud.sleep(FAULTY_FOR).await;
    cloud.faulty.set(false);
    cloud.capacity.take();
    cloud.trace(|| "the faults stop".into());
    if let Err(violation) = recover(&cloud).await {
        cloud.violate(violation.0);
    }
    cloud.finished.set(true);
}

async fn miss_periods(cloud: &Rc<Cloud>, outage: Millis) {
    let paused = PIPELINES.iter().filter(|_| cloud.plan.outage == Some(Outage::Paused));
    paused.clone().for_each(|(pipeline, _)| order(cloud, Command::Pause((*pipeline).into())));
    cloud.ticks.set(cloud.plan.outage != Some(Outage::NoTicks));
    cloud.sleep(outage).await;
    cloud.ticks.set(true);
    paused.for_each(|(pipeline, _)| order(cloud, Command::Resume((*pipeline).into())));
}

async fn run_other_functions(cloud: Rc<Cloud>) {
    let start = cloud.up_to(FAULTY_FOR.0);
    cloud.sleep(start).await;
    if cloud.limits.concurrency < usize::MAX && cloud.strikes(Fault::Crowding) {
        crowd_out(cloud.clone(), cloud.up_to((FAULTY_FOR - start).0)).await;
    }
}

/// Not while an external job runs, whose two stated times must stay its estimate apart.
async fn step_clocks(cloud: Rc<Cloud>) {
    cloud.sleep_up_to(FAULTY_FOR.0).await;
    while cloud.warehouse().under_way().any(|write| write.partition.external) {
        cloud.sleep(Millis::seconds(1)).await;
    }
    if cloud.strikes(Fault::ClockStep) {
        let by = if cloud.one_in(2) { cloud.up_to(120_000) } else { cloud.up_to(20_000) * -1 };
        cloud.trace(|| format!("the clocks step by {} ms", by.0));
        cloud.clock.step(by);
    }
}

/// Takes snapshots beside the running scheduler. Each must restore to a state that is whole.
async fn back_up(cloud: Rc<Cloud>) {
    cloud.sleep_up_to(FAULTY_FOR.0 / 2).await;
    order(&cloud, Command::Record { until: Some(cloud.now() + cloud.up_to(FAULTY_FOR.0)) });
    for _ in 0..3 {
        cloud.sleep_up_to(30_000).await;
        let snapshot = match Snapshot::take(&connect(&cloud), &"default".into(), cloud.now()).await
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
        if let Err(violation) =
            reader.and_then(|mut reader| oracle::audit(&cloud, &mut reader, &store))
        {
            cloud.violate(format!("a snapshot is torn: {violation}"));
        }
    }
}

async fn meddle(cloud: Rc<Cloud>) {
    cloud.sleep_up_to(FAULTY_FOR.0).await;
    let pick = || {
        let jobs = &cloud.plan.versions[1].jobs;
        let job = &jobs[cloud.below(jobs.len())];
        (
            JobRef { pipeline: job.pipeline_name().into(), job: job.name.as_str().into() },
            job.period(),
        )
    };
    let (job, period) = pick();
    let since = cloud.plan.since;
    let elapsed = ((cloud.now() - since).0 / period.0) as usize;
    let numbered = |number: usize| RunId::new(&job.pipeline, since + period * number as i64);
    let run = numbered(elapsed - 1 - cloud.below(elapsed).min(cloud.below(elapsed)));
    let current = numbered(elapsed);
    let selection =
        Selection { run: run.clone(), job: (!cloud.one_in(4)).then(|| job.job.clone()) };
    let pipeline = job.pipeline.clone();
    let name = Name::from("fill");
    let held =
        if cloud.one_in(2) { HoldTarget::Job(job) } else { HoldTarget::Pool("default".into()) };
    let (command, undo) = match cloud.below(18) {
        0..=3 => {
            let exclude = Vec::from_iter(cloud.one_in(4).then(|| pick().0));
            let version = cloud.one_in(3).then(|| 1 + cloud.below(2) as u32);
            (
                Command::Rerun {
                    selection,
                    only_failed: cloud.one_in(4),
                    exclude,
                    version,
                    params: Default::default(),
                },
                None,
            )
        }
        4 => (Command::Cancel(selection), None),
        5 => (Command::Skip(selection), None),
        6 => (Command::MarkDone(selection), None),
        7 => (Command::Pause(pipeline.clone()), Some(Command::Resume(pipeline))),
        8 => {
            // The longest third are forgotten.
            let length = Some(cloud.up_to(90_000)).filter(|it| *it < Millis::minutes(1));
            cloud.facts.borrow_mut().held.extend(length.is_none().then(|| held.clone()));
            (Command::Hold { target: held, until: length.map(|it| cloud.now() + it) }, None)
        }
        9 => (Command::Start(run), None),
        10 => (Command::Run(vec![run]), None),
        11 => {
            let mode =
                [BackfillMode::Missing, BackfillMode::Failed, BackfillMode::All][cloud.below(3)];
            let spec = BackfillSpec {
                name: name.clone(),
                pipeline,
                from: since,
                to: cloud.now(),
                mode,
                max_runs: 1 + cloud.below(2) as u32,
                job: selection.job,
                params: Default::default(),
            };
            let undo = [
                None,
                Some(Command::PauseBackfill(name.clone())),
                Some(Command::CancelBackfill(name)),
            ];
            (Command::Backfill(spec), undo[cloud.below(3)].clone())
        }
        12 if cloud.one_in(4) => (Command::Skip(Selection { run: current, job: None }), None),
        12 => {
            let mut facts = cloud.facts.borrow_mut();
            facts.early_until = facts.early_until.max(current.start + period);
            (Command::StartEarly(current), None)
        }
        13 | 14 => return apply(&cloud, 1, false),
        _ => {
            apply(&cloud, 1, false);
            cloud.sleep_up_to(5_000).await;
            (Command::Run(vec![run]), None)
        }
    };
    if !cloud.faulty.get() {
        return;
    }
    order(&cloud, command);
    cloud.sleep_up_to(60_000).await;
    undo.into_iter().filter(|_| cloud.faulty.get()).for_each(|command| order(&cloud, command));
}
