//! Tidegate on one machine: the state folder, its SQLite store, and the runner of shell jobs.

mod folder;
pub mod runner;
mod store;

pub use folder::{Bell, Floor, Holder, HostLock, Identity, StateFolder};
pub use store::SqliteStore;

/// The wall clock. The engine has none of its own.
pub fn now() -> tidegate_model::Instant {
    std::time::SystemTime::now().into()
}
