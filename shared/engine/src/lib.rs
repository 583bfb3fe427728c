//! Tidegate's state machine: inputs in; changed rows and outgoing messages out.
//!
//! - `parts` hold the data, and each keeps one invariant.
//! - `state` joins them into [`EngineState`], and answers questions about it.
//! - `decide` changes it, with a module for each subject.
//!
//! A [`Session`] runs the state machine against a store. A [`ReadSession`] can only read. There is
//! no clock, randomness or I/O here: the caller supplies them.

mod decide;
mod error;
mod host;
mod input;
mod monitor;
mod parts;
mod read_session;
mod remedy;
mod safeguards;
mod session;
mod state;
mod step;

pub use decide::{release::SentMessages, tick::HEARTBEAT};
pub use error::RequestError;
pub use host::{Host, Releases, RunScope, Site};
pub use input::{Command, Envelope, Input, MESSAGE_FORMAT, Request, Selection};
pub use monitor::{Incidents, MonitorOutput};
pub use parts::{
    attempts::Attempts,
    clock::{AttemptSteps, CLOCK_TOLERANCE},
    delays::USUAL_DELAY,
    pipelines::{Active, Pipelines, TrackedPipeline},
    rows::Rows,
    run::{Run, job_named},
    slots::Slots,
};
pub use read_session::ReadSession;
pub use remedy::{Label, Remedy, TargetFlags};
pub use safeguards::{Safeguard, Safeguards};
pub use session::Session;
pub use state::{
    EngineState, TurnLog,
    audit::Finding,
    clock::ClockProblem,
    complete::Completeness,
    imports::HeldBy,
    links::{Found, LinkedInput, OptionalWait},
    queue::NotQueued,
};
pub use step::{Halt, Step, all};
