//! λ and all that is built on it.

mod compare;
mod growth;
mod report;
mod schedules;
mod solver;
mod watch;

use tidegate_analysis::drift::{Analysis, Options, Report, Timing};
use tidegate_model::project::parse_str;

/// Two jobs of 2000 s each, which wait for their own past and for each other.
const FEATURES: &str = "
pipeline: features
schedule: hourly
jobs:
  build: {run: x, estimate: 2000s, needs: [build@-1, train@-1]}
  train: {run: x, estimate: 2000s, needs: [build, train@-1]}
";

fn analysis(yaml: &str) -> Analysis {
    Analysis::new(&parse_str(yaml).unwrap(), Options::default(), |_, job| Timing::stated(job, None))
}

fn report(yaml: &str) -> Report {
    analysis(yaml).report().remove(0)
}

/// An hourly pipeline `p` with these further lines.
fn hourly(rest: &str) -> String {
    format!("pipeline: p\nschedule: hourly\n{rest}\n")
}
