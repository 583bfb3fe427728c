//! Drift: λ, the shortest period that a pipeline can hold, and what to do when it is too long.
//!
//! [`Analysis::new`] finds the cycles of a project and [`Analysis::report`] explains them.
//! [`compare`] judges a change, and [`Record::update`] decides when to alert.

mod analysis;
mod capacity;
mod compare;
mod network;
mod observed;
mod plan;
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
pub use compare::{Comparison, Gate, NewEdge, Reason, compare};
pub use observed::{Observed, Pattern};
pub use report::{
    Action, BadWeek, BindingLimit, Change, Dependency, DependencyKind, Headroom, JobRef,
    OutsideWait, Place, PoolBound, Report, Sources, Step, Verdict,
};
pub use timing::{Origin, Statistic, Timing};
pub use watch::{Condition, Point, Record};
pub use what_if::{Outcome, Scenario, WhatIf, WhatIfError};
