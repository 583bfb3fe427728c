//! Baselines: which instances there are, how they will end, and who is told.
//!
//! A `survey` turns the engine's state into a workload for the forecast's player. The `watch`
//! keeps each pipeline's book of instances (`roll`), and a `review` of each forecast raises
//! `events` and incidents (`telling`, `notice`).
//! Commands and pages get the same forecast through [`crate::Reader::forecast`].

mod alert_digest;
mod cause;
mod delay;
mod edges;
mod events;
mod explain;
mod instance;
pub(crate) mod monitor;
mod notice;
mod review;
pub(crate) mod runtime_stats;
pub(crate) mod scenario;
pub(crate) mod settle;
mod tasks;
mod view;
mod watch_list;

pub use cause::{Cause, Trouble};
pub use explain::Explanation;
pub use instance::{Event, EventKind, Instance};
pub use view::{Bar, BaselineForecast, Prediction, WhatIf};
