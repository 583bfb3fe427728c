//! Drift: λ, the shortest period that a pipeline can hold, and what to do when it is too long.
//!
//! [`Analysis::new`] finds the cycles of a project and [`Analysis::report`] explains them.
//! [`compare`] judges a change, and [`Record`], [`BacklogWatch`] and [`PoolWatch`] decide when to alert.

mod analysis;
mod backlog;
mod capacity;
mod compare;
mod growth;
mod network;
mod notice;
mod observed;
mod plan;
mod pool_watch;
mod report;
pub mod solver;
mod spread;
mod summary;
mod system;
mod timing;
mod unroll;
mod watch;
mod what_if;
pub mod words;

pub use analysis::{Analysis, Options};
pub use backlog::{BacklogWatch, Event, JobDelays};
pub use compare::{Comparison, Gate, NewEdge, Reason, compare};
pub use growth::{DELAY_RUNS, Delay, Delays, Growth, ends_steadily_later};
pub use observed::{Observed, Pattern};
pub use pool_watch::{PoolDemand, PoolWatch};
pub use report::{
    Action, BadWeek, BindingLimit, Change, ChangedJob, Dependency, DependencyKind, Headroom,
    JobRef, OutsideWait, Place, PoolBound, Report, Sources, Step, Verdict,
};
pub use timing::{Origin, Statistic, Timing};
pub use watch::{Condition, Point, Record};
pub use what_if::{Outcome, Scenario, WhatIf, WhatIfError};
