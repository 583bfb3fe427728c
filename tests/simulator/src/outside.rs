//! Outside systems, which run external jobs when they see fit, whatever the state of their inputs.

use std::rc::Rc;

use tidegate_model::{Instant, Report, Status, Subject};
use tidegate_store::RunId;

use crate::{
    cloud::Cloud,
    events::publish,
    faults::Fault,
    outputs::with_output,
    project::{JobPlan, Reporting},
    warehouse::{Partition, Write},
};

/// None, one or several runs for a period. Some begin before the period has ended.
pub(crate) async fn deliver(cloud: Rc<Cloud>, job: JobPlan, start: Instant) {
    let lead = if cloud.one_in(3) { job.period().0 } else { 0 };
    let first = start + job.period() - cloud.up_to(lead) + cloud.up_to(30_000);
    cloud.sleep(first - cloud.now()).await;
    for _ in 0..[0, 1, 1, 1, 2, 2, 3][cloud.below(7)] {
        if cloud.faulty.get() {
            run(cloud.clone(), job.clone(), start).await;
            cloud.sleep_up_to(30_000).await;
        }
    }
}

/// Takes exactly the job's estimate, so priorities do not depend on when they are read.
pub(crate) async fn run(cloud: Rc<Cloud>, job: JobPlan, start: Instant) {
    let pipeline = job.pipeline_name().into();
    let name = job.name.as_str().into();
    let partition = Partition { job: name, run: RunId::new(&pipeline, start), external: true };
    if cloud.warehouse().under_way().any(|write| write.partition == partition) {
        return;
    }
    let output = cloud.facts.borrow_mut().next_name();
    let began = cloud.now();
    let subject =
        Subject::External { pipeline, job: partition.job.clone(), period: start.to_string() };
    let write = cloud.warehouse().begin(Write {
        partition,
        output_id: output.clone(),
        swaps: false,
        began: cloud.clock.real(),
        ended: None,
        finished: false,
        shown_at_start: began,
        killed_at: None,
    });
    let tells_start = matches!(job.reporting, Reporting::Times | Reporting::TimesAndRevision);
    let report = |status| Report {
        started_at: tells_start.then_some(began),
        output: Some(output.clone().into()),
        ..Report::new(subject.clone(), status)
    };
    if tells_start {
        publish(&cloud, report(Status::Started).into(), false);
    }
    cloud.sleep(job.estimate).await;
    let finished = cloud.end_write(write, !cloud.strikes(Fault::JobFailure));
    let has_revision = matches!(job.reporting, Reporting::TimesAndRevision | Reporting::Marker);
    let end = Report {
        finished_at: (job.reporting != Reporting::Bare).then(|| cloud.now()),
        revision: (has_revision && finished).then(|| output.clone()),
        ..report(if finished { Status::Succeeded } else { Status::Failed })
    };
    if finished || job.reporting != Reporting::Marker {
        publish(&cloud, with_output(&cloud, &job.name, output.clone(), end).into(), false);
    }
}
