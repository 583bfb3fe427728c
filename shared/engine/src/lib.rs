//! Tidegate's state machine, and the turn that loads, decides, commits and sends.
//!
//! A host feeds [`Envelope`]s to [`Scheduler::turn`], and sends a tick whenever
//! [`Turn::next_deadline`] has passed. [`Reader`] looks at the same state without changing it.
//! The caller supplies time, randomness and I/O, through [`Host`] and the traits in [`ports`].

pub mod baselines;
pub mod codec;
mod decide;
mod definitions;
pub mod drift;
mod error;
mod input;
mod keys;
pub mod lease;
pub mod memory;
pub mod ports;
mod records;
mod safeguards;
pub mod simulate;
mod snapshot;
mod state;
mod table;
mod token;
mod turn;
mod upgrade;
pub mod view;

pub use codec::FORMAT_VERSION;
pub use decide::audit::Finding;
pub use definitions::{Version, upload};
pub use error::Error;
pub use input::{
    BackfillMode, BackfillSpec, Command, Envelope, HoldTarget, Input, JobRef, MESSAGE_FORMAT,
    Reply, Request, Selection,
};
pub use records::{AttemptRecord, LogEntry, Outcome, Refusal};
pub use safeguards::{Safeguard, Safeguards};
pub use snapshot::{Snapshot, SnapshotError};
pub use state::{
    Host, Releases,
    controls::{Backfill, BackfillState, Hold, Signature},
    run::{Origin, RunId},
};
pub use token::namespace_of;
pub use turn::{Scheduler, Turn};
pub use view::Reader;
