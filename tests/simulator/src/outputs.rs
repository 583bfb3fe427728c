//! What a job says that it has found: how many rows, which files, or nothing at all.

use serde_json::json;
use tidegate_model::{Report, Status};

use crate::cloud::Cloud;

/// The second could not be part of a stored key as it is.
const FILES: [&str; 3] = ["a.csv", "in/b #1\n", "c]"];

/// Gives a report its output. `name` is unique to the report, and is found again by `facts::name_in`.
pub(crate) fn with_output(cloud: &Cloud, job: &str, name: String, mut report: Report) -> Report {
    let data = &cloud.plan.job(job).data;
    let is_odd =
        |odds| cloud.faulty.get() && report.status == Status::Succeeded && cloud.one_in(odds);
    report.output = Some(if data.lists {
        report.message = Some(name);
        FILES.iter().filter(|_| !cloud.one_in(3)).copied().collect()
    } else if data.expects {
        // Only 0 is sure to be a breach. Whether 30 is depends on the job's history.
        let rows = if is_odd(5) { [0, 30][cloud.below(2)] } else { 100 };
        json!({ "name": name, "rows": if cloud.faulty.get() { rows } else { 100 } })
    } else {
        name.into()
    });
    if data.may_be_empty && is_odd(2) {
        report.status = Status::Empty;
    }
    report
}
