//! Baselines: which instances there are, how they will end, and who is told.
//!
//! A `survey` turns the engine's state into a workload for the forecast's player. The `watch`
//! keeps each pipeline's book of instances (`roll`), and a `review` of each forecast raises
//! `events` and incidents (`telling`, `notice`).
//! Commands and pages get the same forecast through [`crate::Reader::forecast`].

mod cause;
mod delay;
mod events;
mod explain;
mod habits;
mod instance;
mod notice;
mod review;
mod roll;
mod survey;
mod tasks;
mod telling;
mod view;
mod watch;
mod wiring;

pub use cause::{Cause, Trouble};
pub use explain::Explanation;
pub use instance::{Event, EventKind, Instance};
pub use view::{Bar, BaselineForecast, Prediction, WhatIf};
pub(crate) use watch::{Watch, watch};
